/*
 * A program, through the planner, plan_bind() and the feed. An input is a line of arguments, as
 * try_plan() reads them, and then the program or an operator's name.
 */
#include "daemon/operators/resolve.h"
#include "daemon/plan/bind.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/lang_promises.h"
#include "tests/unit/lang_rig.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

enum {
    TEMPORARIES = 2, /* the arguments are spread over the memories before this one */
    MAX_TRACED_BYTES = 16384,
    MAX_TRACED_ACCESSES = 2048,
    SHORT_WORK = 64,
};

struct bound_plan {
    const struct plan *plan;
    struct binding bindings[LIMIT_ARGUMENTS];
    struct plan_needs needs;
    /* For each byte of each memory, the step that has last stored it, or 0. See step_of(). */
    uint32_t (*writers)[MAX_TRACED_BYTES];
    uint64_t shifts[MAX_TRACED_ACCESSES]; /* of the temporaries */
};

static bool is_small(const struct plan *plan)
{
    uint128_t accesses = 0;
    for (uint32_t p = 0; p < plan->phase_count; p++) {
        const struct phase *phase = &plan->phases[p];
        accesses += (uint128_t)phase->rows * phase->width * phase->operand_count;
    }
    return accesses <= MAX_TRACED_ACCESSES;
}

static union scalar roll_scalar(struct dice *dice, enum dtype dtype)
{
    static const double reals[] = {0, -0.0, 1, -1, 0.5, 1e300, 0x1p127, -0x1p127, INFINITY, NAN};
    int128_t power = (int128_t)((uint128_t)1 << roll(dice, 128));
    const int128_t integers[] = {0, 1, -1, 2, 3, power, ~power, (int128_t)((uint128_t)power - 1)};
    /* A client may put any bytes there. */
    if (dtype == DTYPE_BOOL || dtype == DTYPE_INT128)
        return (union scalar){.i128 = PICK(dice, integers)};
    return (union scalar){.c128 = {PICK(dice, reals), PICK(dice, reals)}};
}

/* Mostly places that fit, but only just, and often on or near those of other arguments. */
static void roll_bindings(struct dice *dice, struct bound_plan *call)
{
    const struct plan *plan = call->plan;
    uint32_t count = plan->input_count + plan->output_count;
    uint64_t sizes[TEMPORARIES] = {0};
    for (uint32_t i = 0; i < count; i++) {
        const struct plan_argument *argument = &plan->arguments[i];
        struct binding *binding = &call->bindings[i];
        uint64_t memory = roll(dice, TEMPORARIES);
        uint64_t size = dtype_size(argument->layout.dtype);
        uint64_t start = (sizes[memory] + size - 1) / size * size;
        const uint64_t starts[] = {start, start, start, 0, size, start - size, roll(dice, 64)};
        *binding = (struct binding){
            .memory = memory,
            .offset = PICK(dice, starts) - (uint64_t)argument->low,
            .read_only = roll(dice, 32) == 0,
            .scalar = roll_scalar(dice, argument->layout.dtype),
        };
        for (uint32_t j = 0; j < i; j++)
            if (strcmp(plan->arguments[j].name, argument->name) == 0 && roll(dice, 2))
                *binding = call->bindings[j];
        memory = binding->memory;
        if (binding->offset + (uint64_t)argument->high > sizes[memory])
            sizes[memory] = binding->offset + (uint64_t)argument->high;
    }
    sizes[0] -= roll(dice, 8) == 0;
    for (uint32_t i = 0; i < count; i++)
        call->bindings[i].memory_size = sizes[call->bindings[i].memory];
}

static void check_bounds(const struct bound_plan *call, const struct phase *phase,
                         const struct operand *operand)
{
    const struct binding *binding = &call->bindings[operand->argument];
    struct reach reach = reach_by_strides(phase, operand);
    if (reach.low == reach.high)
        return;
    assert_true(binding->offset + reach.low >= 0);
    assert_true(binding->offset + reach.high <= binding->memory_size);
    assert_int_equal(binding->offset % dtype_size(operand->dtype), 0);
    assert_false(operand->stored && binding->read_only);
}

/* Rises with the phase. Within one, the steps are a map's positions or a reduction's rows. */
static uint32_t step_of(const struct bound_plan *call, const struct phase *phase, uint64_t position)
{
    uint64_t step = phase->skeleton >= SKELETON_REDUCE ? position / phase->width : position;
    return (uint32_t)((phase - call->plan->phases + 1) * MAX_TRACED_ACCESSES + (int64_t)step);
}

/* Of all the stores to one temporary. */
static struct byte_range stored_range(const struct plan *plan, uint32_t temporary)
{
    struct byte_range all = {INT64_MAX, INT64_MIN};
    for (const struct phase *phase = plan->phases; phase < plan->phases + plan->phase_count;
         phase++) {
        for (const struct operand *store = phase->operands;
             store < phase->operands + phase->operand_count; store++) {
            if (!store->stored || store->home != HOME_TEMPORARIES || store->argument != temporary)
                continue;
            struct byte_range range = operand_reach(phase, store);
            all = (struct byte_range){MIN(all.low, range.low), MAX(all.high, range.high)};
        }
    }
    return all.low <= all.high ? all : (struct byte_range){0};
}

/* Temporaries share memory, which check_plan() vouches for. Here each has bytes of its own. The
   plan is small, so it has no more temporaries than accesses. */
static uint64_t spread_temporaries(const struct plan *plan, uint64_t *shifts)
{
    uint64_t total = 0;
    for (uint32_t temporary = 0; temporary < MAX_TRACED_ACCESSES; temporary++) {
        struct byte_range range = stored_range(plan, temporary);
        shifts[temporary] = total - (uint64_t)range.low;
        total += (uint64_t)(range.high - range.low);
    }
    return total;
}

static bool is_in_place(const struct plan *plan, uint32_t argument)
{
    return (plan->binder->in_place >> argument & 1) || plan->arguments[argument].cropped_twin;
}

/* A phase's loads are traced twice: before its stores are made, and after. */
enum trace_visit {
    VISIT_LOADS_BEFORE,
    VISIT_STORES,
    VISIT_LOADS_AFTER,
};

/* The operand is traced as if it lay `shift` elements further on. */
static void trace(struct bound_plan *call, const struct phase *phase, const struct operand *operand,
                  int64_t shift, enum trace_visit visit)
{
    struct binding temporaries = {.memory = TEMPORARIES};
    temporaries.offset = operand->home == HOME_TEMPORARIES ? call->shifts[operand->argument] : 0;
    bool is_input = operand->home == HOME_ARGUMENT && operand->argument < call->plan->input_count;
    bool starts_filled =
        is_input || (operand->home == HOME_ARGUMENT && is_in_place(call->plan, operand->argument));
    const struct binding *binding =
        operand->home != HOME_ARGUMENT ? &temporaries : &call->bindings[operand->argument];
    uint32_t size = dtype_size(operand->dtype);
    uint32_t this_phase = step_of(call, phase, 0);
    for (uint64_t position = 0; position < touched_positions(phase, operand);
         position += operand->level == LEVEL_ROW ? phase->width : 1) {
        int64_t element = operand_element(phase, operand, 0, position) + shift;
        uint64_t at = binding->offset + (uint64_t)element * size;
        uint32_t *writer = &call->writers[binding->memory][at];
        uint32_t step = step_of(call, phase, position);
        bool sound = true;
        for (uint32_t *end = writer + size; writer < end; writer++) {
            if (visit == VISIT_STORES && operand->access == ACCESS_INDEXED) {
                /* It may come to an element often or never, so that has a value already. */
                sound &= *writer || starts_filled;
                *writer = step;
            } else if (visit == VISIT_STORES) {
                sound &= *writer < this_phase;
                *writer = step;
            } else if (is_input && call->needs.copy_outputs) {
                continue;
            } else if (visit == VISIT_LOADS_BEFORE) {
                sound &= is_input ? !*writer : *writer || starts_filled;
            } else {
                sound &= *writer < this_phase || (*writer == step && operand_is_affine(operand) &&
                                                  phase->skeleton != SKELETON_SELECT);
            }
        }
        assert_true(sound);
    }
}

static void for_operands(struct bound_plan *call, const struct phase *phase, enum trace_visit visit)
{
    for (uint32_t i = 0; i < phase->operand_count; i++) {
        const struct operand *operand = &phase->operands[i];
        if (operand->home == HOME_ARGUMENT)
            check_bounds(call, phase, operand);
        if (operand->stored != (visit == VISIT_STORES) || !call->writers ||
            operand->home == HOME_NONE)
            continue;
        /* A row's first position stands for its first segment, unless it is also the last. */
        int64_t results = operand->level == LEVEL_ROW ? MAX(phase->segments.count, 1) : 1;
        int64_t first = phase->width == 1 ? 1 - results : 0;
        for (int64_t k = first; k < first + results; k++)
            trace(call, phase, operand, k * operand->strides[phase->segments.axis], visit);
        /* Operands that slide together are sound only at one index. */
        if (operand->access == ACCESS_INDEXED)
            trace(call, phase, operand, (operand->index_length - 1) * operand->index_stride, visit);
    }
}

/* No phase but a scatter stores a byte twice, or loads one that it stores at another position. No
   temporary or output is loaded before it is stored, and no input after. */
static void try_call(struct bound_plan *call)
{
    const struct plan *plan = call->plan;
    union scalar *parameters = calloc(plan->parameter_count, sizeof *parameters);
    struct failure failure;
    if (plan_bind(plan, call->bindings, 0, parameters, &call->needs, &failure) == STATUS_OK) {
        bool traced = is_small(plan) && !call->needs.updated_in_place &&
                      spread_temporaries(plan, call->shifts) <= MAX_TRACED_BYTES;
        for (uint32_t p = 0; p < plan->phase_count; p++)
            traced &= !plan->phases[p].routine;
        for (uint32_t i = 0; i < plan->input_count + plan->output_count; i++)
            traced &= call->bindings[i].memory_size <= MAX_TRACED_BYTES;
        call->writers = traced ? calloc(TEMPORARIES + 1, sizeof *call->writers) : NULL;
        for (uint32_t p = 0; p < plan->phase_count; p++)
            for (enum trace_visit visit = VISIT_LOADS_BEFORE; visit <= VISIT_LOADS_AFTER; visit++)
                for_operands(call, &plan->phases[p], visit);
        free(call->writers);
    } else {
        call->needs = (struct plan_needs){0};
    }
    free(parameters);
}

static void try_calls(struct dice *dice, const struct plan *plan, const char *program,
                      const char *arguments)
{
    struct bound_plan call = {.plan = plan};
    struct plan *in_place = NULL;
    struct failure failure;
    roll_bindings(dice, &call);
    try_call(&call);
    if (!call.needs.updated_in_place ||
        try_plan_in_place(plan_program_or_operator, program, arguments, call.needs.updated_in_place,
                          &in_place, &failure))
        return;
    check_plan(in_place);
    call.plan = in_place;
    try_call(&call);
    assert_int_equal(call.needs.updated_in_place, 0);
    plan_destroy(in_place);
}

static void try_feed(struct dice *dice, const struct plan *plan)
{
    uint64_t scale = is_small(plan) ? 4 : 16;
    struct tiling tilings[PLAN_MAX_PHASES];
    for (uint32_t p = 0; p < plan->phase_count; p++) {
        tilings[p] = tiling_make(&plan->phases[p], 1 + roll(dice, 1U << roll(dice, scale)),
                                 1 + roll(dice, 2U << roll(dice, scale)));
        tilings[p].rows_first = roll(dice, 2);
        tilings[p].slack = roll(dice, 4) ? 0 : 15;
        if (plan->phases[p].skeleton == SKELETON_ROW_PROGRAM)
            tilings[p] = tiling_make(&plan->phases[p], tilings[p].tile_rows, plan->phases[p].width);
    }
    struct feed feed;
    feed_init(&feed, plan, tilings, roll(dice, 4) ? UINT64_MAX : roll(dice, 256),
              (uint64_t)1 << roll(dice, 4 * scale));
    if (is_small(plan) && feed.piece_count <= 64) {
        check_feed(&feed, plan, tilings);
        return;
    }
    check_piece_corners(&feed, plan, tilings, roll(dice, feed.piece_count));
    check_piece_corners(&feed, plan, tilings, feed.piece_count - 1);
}

static uint64_t most_work;

static enum status plan_in_time(const struct plan_request *request, struct plan **plan,
                                struct failure *failure)
{
    struct plan_request bounded = *request;
    bounded.most_work = most_work;
    return plan_program_or_operator(&bounded, plan, failure);
}

/* Planning may be stopped anywhere. A short plan is stopped at each step, a long one at some. */
static void try_haste(struct dice *dice, const char *program, const char *arguments, uint64_t work)
{
    uint64_t stride = work <= SHORT_WORK ? 1 : work / 4;
    for (most_work = 1 + roll(dice, stride); most_work <= work; most_work += stride) {
        struct plan *plan = NULL;
        struct failure failure;
        assert_int_equal(try_plan_with(plan_in_time, program, arguments, &plan, &failure),
                         most_work < work ? STATUS_TIMEOUT : STATUS_OK);
        plan_destroy(plan);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *arguments = strndup((const char *)data, size);
    char *program = arguments;
    (void)strsep(&program, "\n");
    struct plan *plan = NULL;
    struct failure failure = {0};
    if (try_plan_with(plan_program_or_operator, program, arguments, &plan, &failure) == STATUS_OK) {
        struct dice dice = dice_of(data, size);
        check_plan(plan);
        if (plan->storing)
            check_plan(plan->storing);
        for (int round = 0; round < 3; round++)
            try_calls(&dice, plan, program, arguments);
        try_feed(&dice, plan);
        try_haste(&dice, program, arguments, plan->work);
    } else {
        assert_true(!plan && failure.message[0]);
    }
    plan_destroy(plan);
    free(arguments);
    return 0;
}

/* In these, $ is the name that is replaced, @ an input of the seeds and # a number. */
static const char *const wrappers[] = {
    "($+@)",
    "(@*$)",
    "($//#)",
    "($**#)",
    "($<@)",
    "($<<#)",
    "where($>#,@,$)",
    "$.T",
    "$[#]",
    "$[#:#]",
    "$[#:#:#]",
    "$[@:@+#]",
    "$[...,abs(@)+#:min(@,#):-#]",
    "$[...,::#]",
    "$[:,#:]",
    "$[int8(@)]",
    "$[:,arange(#)]",
    "$[int64(@),...,arange(#)]",
    "@[argmax($,#)]",
    "bincount(int8(@),$,#)",
    "take($,int32(@),#,'clip')",
    "take_along_axis($,int64(@),#)",
    "$[None]",
    "$[...,None]",
    "$.ravel()",
    "$.reshape(#,-1)",
    "$.reshape(-1,#,#)",
    "flip($,#)",
    "swapaxes($,#,#)",
    "moveaxis($,#,#)",
    "broadcast_to($,(#,#,#))",
    "squeeze($)",
    "sum($)",
    "sum($,#)",
    "max($,#,keepdims=True)",
    "argmin($,#)",
    "var($,(#,#))",
    "nanmean($,#)",
    "any($,#)",
    "float16($)",
    "int8($)",
    "complex64($)",
    "$.size",
    "$.shape[#]",
    "round($,#)",
    "zeros_like($)",
    "arange(#,#,#)",
    "repeat($,#,#)",
    "stack([$,@],#)",
    "array([[$,#],[@,$]])",
    "full((#,#),$)",
    "eye(#,#,#)",
    "linspace($,@,#)",
    "arange(#,#,#/3)",
    "triu($,#)",
    "meshgrid($,@)[#]",
    "concatenate([$,@,$],#)",
    "vstack([$,@])",
    "pad($,(#,#))",
    "pad($,#,'reflect')",
    "roll($,#,#)",
    "tile($,(#,#))",
    "array_split($,#,#)[#]",
    "diff($,#,#,@)",
    "diag($,#)",
    "trace($,#,#,#)",
    "dot($,@)",
    "tensordot($,@,(#,#))",
    "einsum('...ij,...kj',$,@)",
    "einsum('i...i',$)",
    "linalg.norm($,#,#)",
    "linalg.cholesky($)",
    "linalg.solve($,$)",
    "linalg.inv($)",
    "cov($,@)",
    "median($,#)",
    "quantile($,@,#)",
    "searchsorted($,@)",
    "isin($,@)",
    "require($,'no')",
    "cumsum($,#)",
    "argsort($,#)",
    "topk($,#,#)[#]",
    "moe_topk_gating($,#)[#]",
    "bincount($,None,#)",
    "histogram($,#)[#]",
    "index_copy($,@,@)",
    "max_pool2d($,#,#,#,#)",
    "conv1d($,@,None,#,#,#)",
    "jacobi_stencil_2d($)",
    "matmul($,@)",
    "linear_attention($,@,@)",
    "scaled_dot_product_attention($,@,@,@>#)",
    "gelu($,#)",
    "softmax($,#)",
    "layer_norm($,@,None,#)",
    "add_rms_norm($,@)[#]",
    "batch_norm($,@)",
    "cross_entropy($,@)",
    "weight_dequant($,@,#)",
    "flash_decode($,@,@,#)",
    "rope($,@,@)",
};

static size_t expand(struct dice *dice, char name, char *out)
{
    static const char *const numbers[] = {
        "0", "0",  "0", "1", "1",  "1",     "-1",    "-1",      "-1",     "2",
        "2", "-2", "3", "5", "64", "2**24", "2**62", "2**63-1", "-2**63", "2**100",
    };
    char *end = out;
    for (const char *c = PICK(dice, wrappers); *c; c++) {
        if (*c == '#')
            end = stpcpy(end, PICK(dice, numbers));
        else if (*c == '@')
            *end++ = "xyzs"[roll(dice, 4)];
        else
            *end++ = (char)(*c == '$' ? name : *c);
    }
    return (size_t)(end - out);
}

static bool is_letter(const uint8_t *data, size_t size, size_t at)
{
    return at < size && data[at] >= 'a' && data[at] <= 'z';
}

/* Sizes must agree between arguments, so a digit that stands alone changes wherever it is. */
static size_t resize(struct dice *dice, uint8_t *data, size_t size, size_t max_size)
{
    const uint64_t power = (uint64_t)1 << roll(dice, roll(dice, 2) ? 33 : 64);
    const uint64_t sizes[] = {0, 1, power - 1, power, power, power + 1};
    char text[24];
    size_t length = (size_t)sprintf(text, "%" PRIu64, PICK(dice, sizes));
    uint64_t digit = '1' + roll(dice, 9);
    for (size_t at = size; at-- > 1 && size - 1 + length <= max_size;) {
        if (data[at] != digit || isalnum(data[at - 1]) || (at + 1 < size && isalnum(data[at + 1])))
            continue;
        memmove(data + at + length, data + at + 1, size - at - 1);
        memcpy(data + at, text, length);
        size += length - 1;
    }
    return size;
}

/* Changing bytes seldom leaves a valid program, so mostly a size changes or a one-letter name is
   wrapped. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    struct dice dice = dice_of(&seed, sizeof seed);
    if (roll(&dice, 3) == 0)
        return resize(&dice, data, size, max_size);
    const uint8_t *line_end = memchr(data, '\n', size);
    for (uint64_t tries = line_end ? roll(&dice, 2) * 32 : 0; tries > 0; tries--) {
        size_t at = size - roll(&dice, size - (size_t)(line_end - data));
        if (!is_letter(data, size, at) || is_letter(data, size, at - 1) ||
            is_letter(data, size, at + 1))
            continue;
        char text[128];
        size_t length = expand(&dice, (char)data[at], text);
        if (size - 1 + length > max_size)
            break;
        memmove(data + at + length, data + at + 1, size - at - 1);
        memcpy(data + at, text, length);
        return size - 1 + length;
    }
    return LLVMFuzzerMutate(data, size, max_size);
}
