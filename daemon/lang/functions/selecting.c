/* The functions that give selections no longer than their arguments. */
#include "daemon/lang/functions/masks.h"
#include "daemon/lang/functions/shorthand.h"
#include "daemon/lang/keyed.h"

enum {
    GIVES_INDEX = 1,
    GIVES_INVERSE = 2,
    GIVES_COUNTS = 4,
};

static bool read_mask(const struct call_site *call, struct value *mask)
{
    *mask = call->args[0];
    return value_as_array_of(call->front, mask, DTYPE_BOOL, call->name);
}

static struct value call_nonzero(const struct call_site *call)
{
    struct value mask;
    if (!read_mask(call, &mask) || !call_read_array(call, &mask, 1))
        return (struct value){0};
    return mask_positions(call->front, mask);
}

static struct value call_flatnonzero(const struct call_site *call)
{
    struct value mask;
    if (!read_mask(call, &mask))
        return (struct value){0};
    return FORMULA(call->front, "m", "arange(m.size).reshape(m.shape)[m]", mask);
}

static struct value call_argwhere(const struct call_site *call)
{
    struct front *front = call->front;
    struct value mask, columns[LIMIT_DIMS];
    if (!read_mask(call, &mask))
        return (struct value){0};
    uint32_t rank = value_shape(front, mask).rank;
    if (rank == 0)
        return FORMULA(front, "m", "zeros(0, int64)[m]", mask);
    struct value positions = mask_positions(front, mask);
    if (!front_check_rank(front, rank + 1))
        return (struct value){0};
    for (uint32_t d = 0; d < rank; d++)
        columns[d] = selection_whole(value_item(front, positions, d));
    return value_selected(front, values_stack(front, columns, rank, rank, call->name), mask.id);
}

/* As in NumPy, a short condition leaves out the rest, and a long one must be false past the end. */
static struct value compressed(const struct call_site *call, struct value mask, struct value x)
{
    struct front *front = call->front;
    if (front->report->failed)
        return (struct value){0};
    if (value_shape(front, mask).dims[0] <= value_shape(front, x).dims[0])
        return FORMULA(front, "m x", "x[:len(m)][m]", mask, x);
    return FORMULA(
        front, "m x",
        "n = len(x)\n"
        "x[m[:n] & require(~any(m[n:]), 'the condition is true past the end of the array')]",
        mask, x);
}

static struct value call_compress(const struct call_site *call)
{
    struct front *front = call->front;
    struct value mask, x = call->args[1];
    uint32_t axis = 0;
    if (!read_mask(call, &mask) || !value_as_array(front, &x, call->name))
        return (struct value){0};
    if (value_shape(front, mask).rank != 1)
        return refuse(front, "%s needs a condition of 1 dimension", call->name);
    if (!value_is_given(call->args[2]))
        x = call_within_unary(call, "ravel", x);
    else if (value_as_axis(front, call->args[2], value_shape(front, x).rank, &axis) && axis > 0)
        return refuse(front, "%s selects only along axis 0; move that axis first", call->name);
    return compressed(call, mask, x);
}

static struct value call_extract(const struct call_site *call)
{
    struct value mask, x = call->args[1];
    if (!read_mask(call, &mask) || !value_as_array(call->front, &x, call->name))
        return (struct value){0};
    return compressed(call, call_within_unary(call, "ravel", mask),
                      call_within_unary(call, "ravel", x));
}

/* Puts each of the uint32 `items` back in the place that the permutation `order` took it from. */
static struct value unsorted(struct front *front, struct value items, struct value order)
{
    struct shape shape = value_shape(front, items);
    struct keys keys = {shape, shape, {.length = shape.dims[0], .stride = 1}, order.id};
    if (front->report->failed || shape.dims[0] < 2)
        return items;
    return value_array(keyed_totals(&front->graph, &keys, items.id, COMBINE_NONE), DTYPE_UINT32);
}

/* Whether each element of a sorted vector ends a run of equal ones, or with a `step` of -1, starts
   one. NaNs come last. */
static struct value ends_a_run(struct front *front, struct value sorted, int step, bool joins_nans)
{
    struct value next =
        FORMULA(front, "s step", "arange(len(s)) + step", sorted, value_int(front, step));
    struct value other = value_pick(front, sorted, 0, next); /* past an end, it is not used */
    struct value differs = FORMULA(front, "a b", joins_nans ? "(a != b) & ~isnan(a)" : "a != b",
                                   step > 0 ? sorted : other, step > 0 ? other : sorted);
    return FORMULA(front, "d i", step > 0 ? "d | (i == len(d))" : "d | (i < 0)", differs, next);
}

/* Sorts, and selects the last element of each run of equal ones. The sort is stable, so the run's
   first element is the one that came first. */
static struct value unique(const struct call_site *call, uint32_t gives, bool equal_nan)
{
    struct front *front = call->front;
    struct value x = call->args[0];
    if (!value_as_array(front, &x, call->name))
        return (struct value){0};
    struct value flat = call_within_unary(call, "ravel", x), order = {0};
    struct value sorted = call_within_unary(call, "sort", flat);
    if (gives & (GIVES_INDEX | GIVES_INVERSE)) {
        sorted = FORMULA(front, "x", "topk(x, len(x), largest=False)[0]", flat);
        order = FORMULA(front, "x", "topk(x, len(x), largest=False)[1]", flat);
    }
    bool joins_nans = equal_nan && dtype_is_inexact(x.dtype);
    struct value last = ends_a_run(front, sorted, 1, joins_nans);
    struct value first = ends_a_run(front, sorted, -1, joins_nans);
    struct value start =
        FORMULA(front, "f", "maximum.accumulate(where(f, arange(len(f), dtype=int32), 0))", first);

    struct value parts[4] = {value_selected(front, sorted, last.id)};
    uint32_t count = 1;
    if (gives & GIVES_INDEX)
        parts[count++] =
            FORMULA(front, "order start last", "order[start][last]", order, start, last);
    if (gives & GIVES_INVERSE)
        parts[count++] = FORMULA(
            front, "x runs", "int64(runs).reshape(x.shape)", x,
            unsorted(front, FORMULA(front, "f", "cumsum(f, dtype=uint32) - 1", first), order));
    if (gives & GIVES_COUNTS)
        parts[count++] =
            FORMULA(front, "start last", "(arange(len(last)) + 1 - start)[last]", start, last);
    return count == 1 ? parts[0] : value_sequence(front, VALUE_TUPLE, parts, count);
}

static struct value call_unique(const struct call_site *call)
{
    static const char *const flags[] = {"return_index", "return_inverse", "return_counts"};
    struct front *front = call->front;
    struct value x = call->args[0];
    uint32_t gives = 0, axis = 0;
    bool equal_nan = true, sorts = true;
    for (uint32_t i = 0; i < 3; i++) {
        bool flag = false;
        value_as_flag(front, call->args[1 + i], flags[i], &flag);
        gives |= (uint32_t)flag << i;
    }
    if (value_is_given(call->args[4]) && value_as_array(front, &x, call->name)) {
        if (value_shape(front, x).rank > 1)
            return refuse(front,
                          "%s compares single elements, so it takes an axis only for 1 "
                          "dimension",
                          call->name);
        value_as_axis(front, call->args[4], value_shape(front, x).rank, &axis);
    }
    value_as_flag(front, call->args[5], "equal_nan", &equal_nan);
    value_as_flag(front, call->args[6], "sorted", &sorts);
    return unique(call, gives, equal_nan);
}

/* The Array API's, whose tuples have named items. */
static struct value call_named_unique(const struct call_site *call)
{
    static const char *const fields[] = {
        [GIVES_INVERSE] = "values inverse_indices",
        [GIVES_COUNTS] = "values counts",
        [GIVES_INDEX | GIVES_INVERSE | GIVES_COUNTS] = "values indices inverse_indices counts",
    };
    struct value made = unique(call, call->function->options, false);
    made.text = fields[call->function->options];
    return made;
}

const struct function selecting_functions[] = {
    {"nonzero", "a", 1, .call = call_nonzero},
    {"flatnonzero", "a", 1, .call = call_flatnonzero},
    {"argwhere", "a", 1, .call = call_argwhere},
    {"compress", "condition a axis out", 2, .call = call_compress},
    {"extract", "condition arr", 2, .call = call_extract},
    {"unique", "ar return_index return_inverse return_counts axis equal_nan sorted", 1,
     .call = call_unique},
    {"unique_values", "x", 1, .call = call_named_unique},
    {"unique_counts", "x", 1, call_named_unique, .options = GIVES_COUNTS},
    {"unique_inverse", "x", 1, call_named_unique, .options = GIVES_INVERSE},
    {"unique_all", "x", 1, call_named_unique,
     .options = GIVES_INDEX | GIVES_INVERSE | GIVES_COUNTS},
    {0},
};
