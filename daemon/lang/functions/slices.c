#include "daemon/lang/functions/slices.h"

#include "daemon/lang/sizes.h"

#include <stdlib.h>
#include <sys/param.h>

/* One end of a slice, once it has been wrapped and clamped. */
struct slice_end {
    int64_t place;
    uint32_t scalar; /* that gives the place in each call; 0 if it is the same in all */
};

static struct value bool_as_int(struct front *front, struct value value)
{
    if (value.kind != VALUE_SCALAR || value.dtype != DTYPE_BOOL)
        return value;
    return value_compute(front, OP_CAST, "int()", value, value);
}

static uint32_t scalar_of(struct scalars *scalars, struct slice_end end)
{
    return end.scalar ? end.scalar : scalars_literal(scalars, weak_int(end.place));
}

/* Places run from `low`, which is 0 or -1. The plan holds for bounds that wrap and clamp alike. */
static bool read_end(struct front *front, struct value bound, int64_t length, int64_t low,
                     struct slice_end *end)
{
    struct scalars *scalars = &front->scalars;
    int64_t high = length + low;
    int128_t given = 0;
    bound = bool_as_int(front, bound);
    if (!value_as_weak_int(front, &bound, "a slice's bound") ||
        !scalars_sample(scalars, bound.id, "a slice's bound", &given))
        return false;

    bool wraps = given < 0;
    int128_t place = wraps ? given + length : given;
    end->place = (int64_t)MAX(MIN(place, high), low);
    if (scalars_step(scalars, bound.id).origin != ORIGIN_CALL)
        return true;
    if (place > high) {
        scalars_confine(scalars, bound.id, high, INT64_MAX);
    } else if (place < low) {
        scalars_confine(scalars, bound.id, INT64_MIN, low - length);
    } else if (wraps) {
        scalars_confine(scalars, bound.id, low - length, -1);
        end->scalar = scalars_compute(scalars, OP_ADD, DTYPE_INT128, bound.id,
                                      scalars_literal(scalars, weak_int(length)));
    } else {
        scalars_confine(scalars, bound.id, 0, high);
        end->scalar = bound.id;
    }
    return !front->report->failed;
}

static void keep_count(struct scalars *scalars, const struct slice_end ends[2],
                       const struct slice_range *range)
{
    uint32_t lower = scalar_of(scalars, ends[range->step < 0]);
    uint32_t upper = scalar_of(scalars, ends[range->step > 0]);
    uint32_t span = scalars_compute(scalars, OP_SUBTRACT, DTYPE_INT128, upper, lower);
    int64_t most = range->count * labs(range->step);
    scalars_confine(scalars, span, range->count ? most - labs(range->step) + 1 : INT64_MIN, most);
}

bool read_slice(struct front *front, struct value slice, int64_t length, bool may_slide,
                struct slice_range *range)
{
    const struct value *parts = &front->items[slice.id];
    int64_t step = 1;
    if (value_is_given(parts[2]) &&
        !value_as_integer(front, bool_as_int(front, parts[2]), "a slice's step", &step))
        return false;
    if (step == 0) {
        report_mistake(front->report, "a slice's step cannot be zero");
        return false;
    }
    int64_t low = step > 0 ? 0 : -1;
    int64_t high = length + low;
    struct slice_end ends[2] = {{.place = step > 0 ? low : high}, {.place = step > 0 ? high : low}};
    for (uint32_t i = 0; i < 2; i++)
        if (value_is_given(parts[i]) && !read_end(front, parts[i], length, low, &ends[i]))
            return false;

    int64_t count = (ends[1].place - ends[0].place + step - (step > 0 ? 1 : -1)) / step;
    *range = (struct slice_range){count > 0 ? ends[0].place : 0, step, .count = MAX(count, 0)};
    if (ends[0].scalar || ends[1].scalar)
        keep_count(&front->scalars, ends, range);
    if (ends[0].scalar && count > 0) {
        bool has_room = (count - 1) * labs(step) + 1 < length && (ends[1].scalar || labs(step) > 1);
        if (may_slide && has_room && !front->fixes_slices)
            range->sliding_start = ends[0].scalar;
        else
            scalars_confine(&front->scalars, ends[0].scalar, range->start, range->start);
    }
    return !front->report->failed;
}
