#include "daemon/lang/functions/capacity.h"

#include "daemon/ir/routines/histogram.h"
#include "daemon/lang/functions/shorthand.h"
#include "daemon/lang/keyed.h"
#include "daemon/lang/selection.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

enum {
    MOST_SEARCHED_REPEATS = 255,
    MOST_SEARCHED_ELEMENTS = 1 << 16, /* of the result; fewer are not worth more passes */
};

static int64_t read_capacity(struct front *front)
{
    int64_t capacity = CAPACITY_DEFAULT;
    value_as_count(front, front->capacity.given, "the input " CAPACITY_NAME, &capacity);
    return MAX(capacity, 1);
}

/* The mask that keeps the first `length` of `capacity` elements. */
static term_id first_elements(struct front *front, struct value length, int64_t capacity)
{
    return term_op2(&front->graph, OP_LESS, term_counter(&front->graph, capacity), length.id);
}

/* Notes that the call needs a capacity of `length`, an int64, and gives that with a check of it.
   No capacity can be above `limit`. */
static struct value within_capacity(const struct call_site *call, struct value length,
                                    int64_t capacity, int64_t limit)
{
    struct front *front = call->front;
    struct graph *graph = &front->graph;
    term_id *needed = &front->capacity.needed;
    if (front->report->failed)
        return (struct value){0};
    *needed = *needed ? term_op2(graph, OP_MAXIMUM, *needed, length.id) : length.id;
    if (front->capacity.is_asked_for)
        return length;

    struct verdict verdict;
    (void)snprintf(verdict.message, sizeof verdict.message,
                   capacity == limit ? "%s gives more than its limit of %" PRId64 " elements"
                                     : "%s gives more than the call's capacity of %" PRId64
                                       "; pass the input " CAPACITY_NAME
                                       " as the result of that name says",
                   call->name, capacity);
    term_id most = scalars_size_term(&front->scalars, capacity, 0);
    term_id fits = term_require_as_before(graph, term_op2(graph, OP_LESS_EQUAL, length.id, most),
                                          word_of(verdict.message));
    return value_array(term_op3(graph, OP_WHERE, fits, length.id, length.id), DTYPE_INT64);
}

/* An int that is not compiled in. */
static struct value size_of(struct front *front, int64_t size)
{
    return value_scalar(front,
                        scalars_extent(&front->scalars, term_counter(&front->graph, size), 1));
}

struct value bincount_of_any_length(const struct call_site *call, struct value x)
{
    struct front *front = call->front;
    struct value length = FORMULA(front, "x",
                                  "top = max(x, initial=0)\n"
                                  "where(size(x) > 0, int64(minimum(uint64(top), 2**62)) + 1, 0)",
                                  x);
    int64_t bins = x.dtype == DTYPE_BOOL ? 2 : 0;
    if (dtype_is_integer(x.dtype) && dtype_size(x.dtype) <= 2)
        bins = (int64_t)dtype_greatest(x.dtype) + 1;
    if (bins == 0) {
        int64_t limit = (int64_t)1 << HISTOGRAM_MAX_BINS_LOG2;
        bins = MIN(read_capacity(front), limit);
        length = within_capacity(call, length, bins, limit);
        if (front->capacity.is_asked_for)
            x = FORMULA(front, "x n", "minimum(x, n - 1)", x, size_of(front, bins));
    }
    struct value counts = FORMULA(front, "x weights n", "bincount(x, weights, minlength=n)", x,
                                  call->args[1], size_of(front, bins));
    return value_selected(front, counts, first_elements(front, length, bins));
}

/* The sum of a list of ints, which is known before the call; or -1 for anything else. */
static int64_t listed_total(struct front *front, struct value repeats, int64_t length)
{
    int64_t total = value_is_sequence(repeats) && repeats.count == length ? 0 : -1;
    for (uint32_t i = 0; total >= 0 && i < repeats.count; i++) {
        struct value item = value_item(front, repeats, i);
        int64_t count = 0;
        if (item.kind != VALUE_SCALAR || !value_as_count(front, item, "repeats", &count))
            return -1;
        total = MIN(total + count, (int64_t)1 << 61);
    }
    return total;
}

/* Leaves two arrays, of which `repeats` has one int64 for each element along the axis. */
static bool read_repeats(const struct call_site *call, struct value *x, struct value *repeats,
                         uint32_t *axis)
{
    struct front *front = call->front;
    if (x->kind == VALUE_SELECTION && repeats->kind == VALUE_SELECTION &&
        selection_shape(front, *x).rank == 1 &&
        selection_check_partner(front, *x, *repeats, call->name)) {
        *x = call_within_unary(call, "ravel", selection_whole(*x));
        *repeats = call_within_unary(call, "ravel", selection_filled(front, *repeats, 0));
    }
    if (!value_as_array(front, x, call->name) || !value_as_array(front, repeats, call->name))
        return false;
    if (!value_is_given(call->args[2]) || value_shape(front, *x).rank == 0)
        *x = call_within_unary(call, "ravel", *x);
    struct shape shape = value_shape(front, *x), own = value_shape(front, *repeats);
    if (value_is_given(call->args[2]) && !value_as_axis(front, call->args[2], shape.rank, axis))
        return false;
    struct shape along = {.dims = {shape.dims[*axis]}, .rank = 1};
    if ((dtype_is_inexact(repeats->dtype) || repeats->dtype == DTYPE_INT128) &&
        shape_size(&own) > 0)
        report_mistake(front->report, "repeats must be integers of up to 64 bits, not %s",
                       dtype_name(repeats->dtype));
    if (!shape_broadcasts_to(&own, &along))
        report_mistake(front->report, "repeats of shape %s do not broadcast to the axis's %s",
                       shape_format(&own).text, shape_format(&along).text);
    if (!front->report->failed)
        *repeats = value_array(
            term_broadcast(&front->graph, value_promote(front, *repeats, DTYPE_INT64), &along),
            DTYPE_INT64);
    return !front->report->failed;
}

/* The source of each of the result's first `capacity` elements. A few search the running sums of
   `repeats` for it. For more, each source marks its first element, and a scan spreads the marks. */
static struct value find_sources(struct front *front, struct value repeats, int64_t capacity)
{
    struct shape shape = value_shape(front, repeats), marks = {.dims = {capacity}, .rank = 1};
    if (shape.dims[0] <= MOST_SEARCHED_REPEATS || capacity <= MOST_SEARCHED_ELEMENTS ||
        shape.dims[0] > UINT32_MAX)
        return FORMULA(front, "r n", "searchsorted(cumsum(r)[:-1], arange(n), 'right')", repeats,
                       size_of(front, capacity));
    struct value firsts = FORMULA(front, "r", "where(r > 0, cumsum(r) - r, -1)", repeats);
    struct value numbers = FORMULA(front, "r", "uint32(arange(len(r)))", repeats);
    struct keys keys = {marks, shape, {.length = capacity, .stride = 1}, firsts.id};
    if (front->report->failed)
        return (struct value){0};
    return FORMULA(
        front, "marks", "int64(maximum.accumulate(marks))",
        value_array(keyed_totals(&front->graph, &keys, numbers.id, COMBINE_NONE), DTYPE_UINT32));
}

struct value repeat_by_array(const struct call_site *call)
{
    struct front *front = call->front;
    struct value x = call->args[0], repeats = call->args[1];
    uint32_t axis = 0;
    if (!read_repeats(call, &x, &repeats, &axis))
        return (struct value){0};
    int64_t length = value_shape(front, x).dims[axis];
    int64_t total = listed_total(front, call->args[1], length);
    if (length == 0)
        return x;
    if (total < 0 && axis > 0)
        return refuse(front, "%s by an array works only along axis 0; move that axis first",
                      call->name);

    int64_t capacity = total < 0 ? read_capacity(front) : total;
    struct value repeated = value_pick(front, x, axis, find_sources(front, repeats, capacity));
    if (total >= 0)
        return repeated;
    /* With one verdict, repeats by the same counts have the same mask. */
    struct value valid = FORMULA(front, "r", "min(r) >= 0", repeats);
    valid.id =
        term_require_as_before(&front->graph, valid.id, word_of("repeat(): a count is negative"));
    struct value sum =
        FORMULA(front, "r valid", "where(valid, int64(minimum(sum(r, dtype=int128), 2**62)), 0)",
                repeats, valid);
    sum = within_capacity(call, sum, capacity, INT64_MAX);
    return value_selected(front, repeated, first_elements(front, sum, capacity));
}
