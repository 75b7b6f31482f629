/* Loss functions, and the merging of partial attention results. */
#include "daemon/operators/parameters.h"

static enum status check_labels(const struct operator_argument *arguments, struct failure *failure)
{
    const struct shape *x = &arguments[0].shape;
    if (x->rank == 0)
        return fail(failure, STATUS_INVALID, "'x' needs a dimension for the classes");
    struct shape samples = shape_without(x, x->rank > 1 ? 2 : 1);
    if (shape_equal(&samples, &arguments[1].shape))
        return STATUS_OK;
    return fail(failure, STATUS_INVALID,
                "'target' must have shape %s, which is x's %s without the classes, but has %s",
                shape_format(&samples).text, shape_format(x).text,
                shape_format(&arguments[1].shape).text);
}

static enum status check_keys(const struct operator_argument *arguments, struct failure *failure)
{
    int64_t keys = 0;
    if (__builtin_mul_overflow(arguments[0].shape.dims[2], arguments[3].integer, &keys))
        return fail(failure, STATUS_LIMIT, "the blocks' keys are past the limit of 2^63");
    return STATUS_OK;
}

const struct operator_entry loss_operators[] = {
    {
        .name = "cross_entropy",
        .summary = "Gives each sample's loss: minus the log_softmax of its true class.",
        .parameters =
            {
                {"x", PARAMETER_ARRAY, "the scores: (classes) or (batch, classes, ...)",
                 .dtypes = DTYPES_FLOAT},
                {"target", PARAMETER_ARRAY, "each sample's class; one out of range fails the call",
                 .dtypes = DTYPES_INTEGER},
            },
        .outputs = {{"y", "of target's shape and x's dtype"}},
        .program = "z = moveaxis(x, int(x.ndim > 1), -1)\n"
                   "classes = z.shape[-1]\n"
                   "valid = require((target >= 0) & (target < classes),\n"
                   "                \"cross_entropy: a label in 'target' is out of range\")\n"
                   "s = z - max(z, axis=-1, keepdims=True, initial=-inf)\n"
                   "chosen = sum(where(arange(classes) == target[..., None], s, 0), axis=-1)\n"
                   "total = sum(exp2(s * 1.4426950408889634), axis=-1)  # exp(s), in fewer steps\n"
                   "y = where(valid, log(total) - chosen, nan)",
        .check = check_labels,
        .example = "x=[[1,2,3],[1,1,1]]:float32 target=[2,0]",
    },
    {
        .name = "kl_div",
        .aliases = "kl_divergence",
        .summary = "Gives each row's Kullback-Leibler divergence.",
        .parameters =
            {
                {"x", PARAMETER_ARRAY, "the model's log-probabilities", .dtypes = DTYPES_FLOAT,
                 .shape = "... n"},
                {"target", PARAMETER_ARRAY, "the true probabilities; a zero adds nothing",
                 .dtypes = DTYPES_FLOAT, .shape = "... n"},
            },
        .outputs = {{"y", "one for each row, in the dtype that the two promote to"}},
        .program = "y = sum(where(target == 0, 0, target * (log(target) - x)), axis=-1)",
        .example = "x=[-0.5,-1,-4]:float32 target=[0.5,0.5,0]:float32",
    },
    {
        .name = "flash_decode",
        .summary = "Merges the partial results of attention over blocks of keys.",
        .parameters =
            {
                {"x", PARAMETER_ARRAY, "each block's result", .dtypes = DTYPES_FLOAT,
                 .shape = "batch heads blocks width"},
                {"lse", PARAMETER_ARRAY, "the logarithm of each block's sum of exponentials",
                 .dtypes = DTYPES_FLOAT, .shape = "batch heads blocks"},
                {"lengths", PARAMETER_ARRAY,
                 "how many keys each sequence has; the blocks past them may hold anything",
                 .dtypes = DTYPES_INTEGER, .shape = "batch"},
                {"block", PARAMETER_COUNT, "the keys in a block", .fallback = "128"},
            },
        .outputs = {{"y", "(batch, heads, width), of x's dtype; zeros for a length of 0"}},
        .program = "n, blocks = lengths[:, None, None], x.shape[2]\n"
                   "valid = require((n >= 0) & (n <= blocks * block),\n"
                   "                \"flash_decode: one of 'lengths' is negative or past the "
                   "blocks\")\n"
                   "s = where(arange(blocks) * block < n, lse, -inf)[..., None]\n"
                   "top = max(s, axis=2, keepdims=True, initial=-inf)\n"
                   "w = broadcast_to(where(s == -inf, 0, exp(s - top)), x.shape)\n"
                   "total = sum(where(s == -inf, 0, w * x), axis=2)\n"
                   "y = where(valid, total / maximum(sum(w, axis=2), 1), nan).astype(x.dtype)",
        .check = check_keys,
        .example = "x=[[[[1],[3],[nan]]]]:float32 lse=[[[0,0,nan]]]:float32 lengths=[200]",
    },
    {0},
};
