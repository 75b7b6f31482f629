#include "daemon/ir/routines/attention.h"

#include "daemon/lang/functions/shorthand.h"
#include "daemon/lang/routines/apply.h"
#include "daemon/lang/routines/arguments.h"

#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

enum {
    DEFAULT_BLOCK = 64,
    /* Where copying the inputs into wider rows repays its launches, and takes little memory. */
    PADDING_LEAST_OPERATIONS = 1 << 24,
    PADDING_MOST_ELEMENTS = 1 << 27,
};

struct attention {
    const struct call_site *call;
    struct front *front;
    struct shape query, key, value; /* with the batch dimensions broadcast */
    struct application application;
};

#define reject(a, ...) (report_mistake((a)->front->report, __VA_ARGS__), false)

static bool read_arrays(struct attention *a)
{
    struct shape *shapes[] = {&a->query, &a->key, &a->value};
    struct value *inputs = a->application.inputs;
    const char *name = a->call->name;
    for (uint32_t i = 0; i < 3; i++) {
        inputs[i] = a->call->args[i];
        if (!value_as_array(a->front, &inputs[i], name))
            return false;
        *shapes[i] = term_shape(&a->front->graph, inputs[i].id);
    }
    enum dtype dtype = inputs[ATTENTION_QUERY].dtype;
    if (inputs[ATTENTION_KEY].dtype != dtype || inputs[ATTENTION_VALUE].dtype != dtype)
        return reject(a, "%s needs query, key and value of one dtype, not %s, %s and %s", name,
                      dtype_name(dtype), dtype_name(inputs[ATTENTION_KEY].dtype),
                      dtype_name(inputs[ATTENTION_VALUE].dtype));
    if (!dtype_is_float16_or_wider(dtype))
        return reject(a, "%s takes float16, bfloat16, float32 or float64, not %s", name,
                      dtype_name(dtype));
    return true;
}

/* What the shapes would need in order to fit together, or NULL if they do. */
static const char *shape_fault(const struct attention *a)
{
    if (a->query.rank < 2 || a->key.rank != a->query.rank || a->value.rank != a->query.rank)
        return "query, key and value of one rank, as (..., heads, length, width) or (length, "
               "width)";
    if (attention_width(&a->query) != attention_width(&a->key) || attention_width(&a->key) == 0)
        return "queries and keys of one width, which is not 0";
    if (attention_length(&a->key) != attention_length(&a->value) ||
        attention_heads(&a->key) != attention_heads(&a->value))
        return "a value for each key, in as many heads";
    if (attention_heads(&a->query) &&
        (!attention_heads(&a->key) || attention_heads(&a->query) % attention_heads(&a->key)))
        return "a number of key heads that divides the number of query heads";
    return NULL;
}

static const char *limit_fault(const struct attention *a)
{
    if (attention_width(&a->key) > ATTENTION_MAX_WIDTH ||
        attention_width(&a->value) > ATTENTION_MAX_WIDTH)
        return "widths of at most 4096";
    if (attention_length(&a->query) > ATTENTION_MAX_LENGTH ||
        attention_length(&a->key) > ATTENTION_MAX_LENGTH)
        return "lengths of at most 2**30";
    return NULL;
}

static bool broadcast_batches(struct attention *a)
{
    struct shape *shapes[] = {&a->query, &a->key, &a->value};
    uint32_t rank = a->query.rank;
    uint32_t inner = rank > 3 ? 7U << (rank - 3) : shape_all_axes(&a->query);
    struct shape batch = {0};
    for (uint32_t i = 0; i < 3; i++) {
        struct shape own = shape_without(shapes[i], inner);
        if (!shape_broadcast(&batch, &own, &batch))
            return false;
    }
    for (uint32_t i = 0; i < 3; i++) {
        struct value *input = &a->application.inputs[i];
        for (uint32_t d = 0; d < batch.rank; d++)
            shapes[i]->dims[d] = batch.dims[d];
        input->id = term_broadcast(&a->front->graph, input->id, shapes[i]);
    }
    return true;
}

static bool check_shapes(struct attention *a)
{
    const char *fault = shape_fault(a);
    if (!fault && !broadcast_batches(a))
        fault = "batch dimensions that broadcast together";
    enum status status = fault ? STATUS_PROGRAM : STATUS_LIMIT;
    if (!fault)
        fault = limit_fault(a);
    if (fault)
        report_failure(a->front->report, status, "%s needs %s; the shapes are %s, %s and %s",
                       a->call->name, fault, shape_format(&a->query).text,
                       shape_format(&a->key).text, shape_format(&a->value).text);
    return !a->front->report->failed;
}

static bool read_options(struct attention *a, struct value is_causal, bool causal,
                         struct value scale)
{
    if (!value_is_given(scale))
        scale = value_literal(a->front, weak_float(1 / sqrt((double)attention_width(&a->key))));
    else if (!check_real_scalar(a->front, scale, "scale"))
        return false;
    a->application.numbers[0] = scale;
    bool valid = value_as_flag(a->front, is_causal, "is_causal", &causal);
    a->application.options[ATTENTION_CAUSAL] = causal;
    return valid;
}

/* How many pairs of a query and a key that it may see there are in one head. */
static double dense_pairs(const struct attention *a)
{
    double queries = (double)attention_length(&a->query), keys = (double)attention_length(&a->key);
    double side = fmin(queries, keys);
    if (!a->application.options[ATTENTION_CAUSAL])
        return queries * keys;
    return side * (side + 1) / 2 + (queries - side) * keys;
}

/* Whether the input is a view of something shaped (..., length, heads, width). */
static bool has_heads_in_rows(const struct attention *a, enum attention_input which)
{
    int64_t strides[LIMIT_DIMS];
    uint32_t rank = a->query.rank;
    term_viewed_strides(&a->front->graph, a->application.inputs[which].id, strides);
    return attention_heads(&a->query) > 1 && attention_length(&a->query) > 1 &&
           strides[rank - 3] > 0 && strides[rank - 3] < strides[rank - 2];
}

/* A program that takes its heads out of rows nearly always puts them back. So, as in PyTorch, the
   result then lies that way too. */
static void choose_layouts(struct attention *a)
{
    struct application *application = &a->application;
    uint64_t queries = (uint64_t)attention_length(&a->query);
    uint64_t group = (uint64_t)(attention_heads(&a->query) / attention_heads(&a->key));
    if (application->kind == ROUTINE_ATTENTION && !application->inputs[ATTENTION_MASK].kind &&
        attention_suits_library(application->outputs[0].dtype, queries, application->operations))
        return;
    application->takes_strides[ATTENTION_KEY] = attention_takes_strides;
    application->takes_strides[ATTENTION_VALUE] = attention_takes_strides;
    if (attention_may_fold(group, queries))
        return;
    application->takes_strides[ATTENTION_QUERY] = attention_takes_strides;
    application->options[ATTENTION_HEADS_IN_ROWS] =
        has_heads_in_rows(a, ATTENTION_QUERY) || has_heads_in_rows(a, ATTENTION_VALUE);
}

/* Gives the routine's output of this shape, as a view of one with its heads in rows. */
static struct value apply_in_rows(struct attention *a, const struct shape *shape)
{
    struct index_map swap = {0};
    uint32_t heads = shape->rank - 3, rows = heads + 1;
    for (uint32_t d = 0; d < shape->rank; d++) {
        uint32_t axis = d == heads ? rows : d == rows ? heads : d;
        a->application.outputs[0].shape.dims[axis] = shape->dims[d];
        index_map_follow(&swap, d, axis, 1);
    }
    struct value result = routine_apply(a->front, &a->application);
    if (!a->front->report->failed)
        result.id = term_view(&a->front->graph, result.id, shape, &swap);
    return result;
}

/* Tensor cores are many times faster, but take only rows of whole 16-byte chunks. Zeros at the
   rows' ends change no score, and only add columns to the result. */
static void pad_rows(struct attention *a)
{
    struct front *front = a->front;
    struct shape *shapes[] = {&a->query, &a->key, &a->value};
    enum dtype dtype = a->application.inputs[ATTENTION_QUERY].dtype;
    int64_t grain = ROUTINE_ALIGNMENT / dtype_size(dtype);
    bool pays = a->application.operations >= PADDING_LEAST_OPERATIONS;
    for (uint32_t i = 0; i < 3; i++)
        pays &= attention_width(shapes[i]) <= attention_tensor_width(dtype) &&
                shape_size(shapes[i]) / attention_width(shapes[i]) <=
                    PADDING_MOST_ELEMENTS / roundup(attention_width(shapes[i]), grain);
    for (uint32_t i = 0; pays && i < 3; i++) {
        struct value *x = &a->application.inputs[i];
        uint32_t last = shapes[i]->rank - 1;
        int64_t width = shapes[i]->dims[last];
        if (width % grain == 0)
            continue;
        shapes[i]->dims[last] = roundup(width, grain);
        struct value places =
            FORMULA(front, "n", "arange(n)", value_int(front, shapes[i]->dims[last]));
        struct value most = value_int(front, width - 1);
        if (width > 1)
            *x = value_pick(front, *x, last,
                            FORMULA(front, "i most", "minimum(i, most)", places, most));
        *x = FORMULA(front, "i most x", "where(i <= most, x, 0)", places, most, *x);
    }
}

static struct value apply(struct attention *a, double pairs)
{
    enum dtype dtype = a->application.inputs[ATTENTION_QUERY].dtype;
    struct shape shape = a->query;
    shape.dims[shape.rank - 1] = attention_width(&a->value);
    if (!graph_check_size(&a->front->graph, &shape))
        return (struct value){0};
    if (shape_size(&shape) == 0 || attention_length(&a->key) == 0)
        return value_zeros(a->front, dtype, &shape);
    int64_t heads = shape_size(&shape) / attention_length(&shape) / attention_width(&shape);
    a->application.operations =
        (double)heads * pairs * (double)(attention_width(&a->key) + attention_width(&a->value));
    pad_rows(a);
    struct shape padded = shape;
    padded.dims[shape.rank - 1] = attention_width(&a->value);
    a->application.outputs[0].dtype = dtype;
    a->application.outputs[0].shape = padded;
    choose_layouts(a);
    struct value result = a->application.options[ATTENTION_HEADS_IN_ROWS]
                              ? apply_in_rows(a, &padded)
                              : routine_apply(a->front, &a->application);
    return routine_first_columns(a->front, result, &shape);
}

static bool is_known_zero(const struct front *front, struct value value)
{
    if (value.kind != VALUE_SCALAR)
        return false;
    struct scalar_step step = scalars_step(&front->scalars, value.id);
    return step.origin != ORIGIN_CALL &&
           weak_as_element(scalar_step_value(step), DTYPE_FLOAT64).f64 == 0;
}

/* Routines broadcast a mask's last three dimensions, and its batch dimensions only all at once. */
static term_id with_whole_batch(struct attention *a, term_id mask, struct shape own)
{
    int64_t inner = attention_heads(&own) * attention_length(&own) * attention_width(&own);
    if (shape_size(&own) == inner)
        return mask;
    struct shape shape = a->query;
    for (uint32_t d = 1; d <= 3; d++)
        shape.dims[shape.rank - d] = own.dims[own.rank - d];
    return term_broadcast(&a->front->graph, mask, &shape);
}

static bool read_mask(struct attention *a, struct value mask)
{
    if (!value_is_given(mask))
        return true;
    if (!value_as_array(a->front, &mask, "attn_mask"))
        return false;
    if (mask.dtype != DTYPE_BOOL && dtype_kind(mask.dtype) != KIND_FLOAT)
        return reject(a,
                      "attn_mask must be bools, true where a key is seen, or floats to add to the "
                      "scores, not %s",
                      dtype_name(mask.dtype));
    struct shape shape = term_shape(&a->front->graph, mask.id), scores = a->query;
    scores.dims[scores.rank - 1] = attention_length(&a->key);
    if (!shape_broadcasts_to(&shape, &scores))
        return reject(a, "attn_mask has shape %s, which does not broadcast to the scores' %s",
                      shape_format(&shape).text, shape_format(&scores).text);
    enum dtype dtype = a->application.inputs[ATTENTION_QUERY].dtype;
    if (mask.dtype != DTYPE_BOOL && mask.dtype != dtype)
        mask = value_convert(a->front, mask, dtype_computed_as(dtype));
    mask.id = with_whole_batch(a, mask.id, shape);
    a->application.inputs[ATTENTION_MASK] = mask;
    return !a->front->report->failed;
}

static struct value call_dense(const struct call_site *call)
{
    enum {
        MASK = 3,
        DROPOUT,
        IS_CAUSAL,
        SCALE,
        ENABLE_GQA
    };
    struct attention a = {.call = call, .front = call->front};
    bool grouped = true; /* the shapes say whether it is */
    if (value_is_given(call->args[DROPOUT]) && !is_known_zero(a.front, call->args[DROPOUT]))
        return refuse(a.front, "%s takes no dropout_p but 0", call->name);
    if (!read_arrays(&a) || !check_shapes(&a) || !read_mask(&a, call->args[MASK]) ||
        !read_options(&a, call->args[IS_CAUSAL], false, call->args[SCALE]) ||
        !value_as_flag(a.front, call->args[ENABLE_GQA], "enable_gqa", &grouped))
        return (struct value){0};
    a.application.kind = ROUTINE_ATTENTION;
    a.application.options[ATTENTION_LAYOUTS] = 1;
    a.application.options[ATTENTION_BLOCK] = ATTENTION_MAX_LENGTH;
    return apply(&a, dense_pairs(&a));
}

static bool read_block(struct attention *a, struct value value)
{
    int64_t block = DEFAULT_BLOCK;
    if (value_is_given(value) && !value_as_integer(a->front, value, "block", &block))
        return false;
    if (block < 1 || block > ATTENTION_MAX_LENGTH)
        return reject(a, "block must be from 1 to 2**30, not %" PRId64, block);
    int64_t count = howmany(attention_length(&a->key), block);
    if (count > ATTENTION_MAX_KEY_BLOCKS)
        report_failure(a->front->report, STATUS_LIMIT,
                       "%s takes at most %d blocks of keys, not %" PRId64 "; use a larger block",
                       a->call->name, ATTENTION_MAX_KEY_BLOCKS, count);
    a->application.options[ATTENTION_BLOCK] = block;
    return !a->front->report->failed;
}

static bool read_indices(struct attention *a, enum attention_input which, const char *what,
                         struct shape *shape)
{
    struct value *indices = &a->application.inputs[which];
    *indices = a->call->args[which];
    if (!value_as_array(a->front, indices, what))
        return false;
    if (!dtype_is_index(indices->dtype))
        return reject(a, "%s must be integers of up to 64 bits, not %s", what,
                      dtype_name(indices->dtype));
    *shape = term_shape(&a->front->graph, indices->id);
    if (shape->rank < 1 || shape->rank > 2)
        return reject(a, "%s must have one dimension, or a row for each layout; its shape is %s",
                      what, shape_format(shape).text);
    return true;
}

static bool check_layouts(struct attention *a, const struct shape *starts,
                          const struct shape *columns)
{
    int64_t *options = a->application.options;
    int64_t rows = howmany(attention_length(&a->query), options[ATTENTION_BLOCK]);
    if (attention_width(starts) != rows + 1)
        return reject(a,
                      "%" PRId64 " queries in blocks of %" PRId64 " need %" PRId64
                      " row_starts in each layout, not %" PRId64,
                      attention_length(&a->query), options[ATTENTION_BLOCK], rows + 1,
                      attention_width(starts));
    int64_t layouts =
        attention_length(starts) == 1 ? attention_length(columns) : attention_length(starts);
    if (attention_length(columns) != 1 && attention_length(columns) != layouts)
        return reject(a, "row_starts has %" PRId64 " layouts, but columns has %" PRId64, layouts,
                      attention_length(columns));
    if (attention_heads(&a->query) && (layouts < 1 || layouts > attention_heads(&a->query)))
        return reject(a, "%" PRId64 " heads take from 1 to %" PRId64 " layouts, not %" PRId64,
                      attention_heads(&a->query), attention_heads(&a->query), layouts);
    options[ATTENTION_LAYOUTS] = layouts;
    options[ATTENTION_COLUMN_COUNT] = attention_width(columns);
    return true;
}

static bool read_layouts(struct attention *a)
{
    struct shape starts_shape, columns_shape;
    if (!read_indices(a, ATTENTION_ROW_STARTS, "row_starts", &starts_shape) ||
        !read_indices(a, ATTENTION_COLUMNS, "columns", &columns_shape) ||
        !check_layouts(a, &starts_shape, &columns_shape))
        return false;
    struct value *starts = &a->application.inputs[ATTENTION_ROW_STARTS];
    struct value *columns = &a->application.inputs[ATTENTION_COLUMNS];
    /* A uint64 that wraps around is negative, and so still out of range. */
    enum dtype dtype =
        starts->dtype == DTYPE_INT32 && columns->dtype == DTYPE_INT32 ? DTYPE_INT32 : DTYPE_INT64;
    struct shape one = {.dims = {1}, .rank = 1};
    *starts = value_cast(a->front, *starts, dtype);
    *columns = shape_size(&columns_shape) ? value_cast(a->front, *columns, dtype)
                                          : value_zeros(a->front, dtype, &one);
    return true;
}

static struct value call_sparse(const struct call_site *call)
{
    enum {
        BLOCK = 5,
        SCALE,
        IS_CAUSAL
    };
    struct attention a = {.call = call, .front = call->front};
    if (!read_arrays(&a) || !check_shapes(&a) || !read_block(&a, call->args[BLOCK]) ||
        !read_layouts(&a) || !read_options(&a, call->args[IS_CAUSAL], true, call->args[SCALE]))
        return (struct value){0};
    a.application.kind = ROUTINE_SPARSE_ATTENTION;
    a.application.checks[ATTENTION_CHECK_STARTS] =
        "block_sparse_attention(): row_starts must not decrease, and must lie from 0 to the "
        "number of columns";
    a.application.checks[ATTENTION_CHECK_COLUMNS] =
        "block_sparse_attention(): a column is negative, or past the last block of keys";
    double block = (double)a.application.options[ATTENTION_BLOCK];
    double listed = (double)a.application.options[ATTENTION_COLUMN_COUNT] * block * block;
    return apply(&a, fmin(listed, dense_pairs(&a)));
}

const struct function attention_functions[] = {
    {"scaled_dot_product_attention",
     "query key value attn_mask dropout_p is_causal scale enable_gqa", 3, .call = call_dense},
    {0},
};

const struct function sparse_attention_functions[] = {
    {"block_sparse_attention", "query key value row_starts columns block scale is_causal", 5,
     .call = call_sparse},
    {0},
};
