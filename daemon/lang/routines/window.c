#include "daemon/lang/routines/window.h"

#include <inttypes.h>

bool window_read_setting(const struct call_site *call, struct value argument, const char *name,
                         int64_t least, uint32_t axes, int64_t *settings)
{
    struct front *front = call->front;
    uint32_t length = value_length(argument);
    if (!value_is_given(argument))
        return !front->report->failed;
    if (length != 1 && length != axes) {
        report_mistake(front->report, "%s slides along %u %s, but its %s has %u numbers",
                       call->name, axes, axes == 1 ? "axis" : "axes", name, length);
        return false;
    }
    for (uint32_t k = 0; k < axes; k++) {
        if (!value_as_integer(front, value_item(front, argument, k % length), name, &settings[k]))
            return false;
        if (settings[k] < least || settings[k] > WINDOW_MAX_EXTENT)
            report_mistake(front->report, "%s takes a %s from %" PRId64 " to 2**30, not %" PRId64,
                           call->name, name, least, settings[k]);
    }
    return !front->report->failed;
}

bool window_check_side(const struct call_site *call, int64_t side)
{
    struct diagnostic *report = call->front->report;
    if (side > WINDOW_MAX_EXTENT)
        report_failure(report, STATUS_LIMIT, "%s takes sides of at most 2**30 elements",
                       call->name);
    return !report->failed;
}

bool window_count_outputs(const struct call_site *call, struct window_axis *axis, bool round_up)
{
    struct diagnostic *report = call->front->report;
    if (!window_check_side(call, axis->input) || !window_check_side(call, axis->size))
        return false;
    int64_t padded = axis->input + 2 * axis->padding;
    int64_t room = padded - window_span(axis) + (round_up ? axis->stride - 1 : 0);
    axis->output = room / axis->stride + 1;
    if (round_up && (axis->output - 1) * axis->stride >= axis->input + axis->padding)
        axis->output--;
    if (axis->input == 0)
        report_mistake(report, "%s cannot slide along an empty axis", call->name);
    else if (room < 0)
        report_mistake(report,
                       "%s has a window that spans %" PRId64 " elements, but the side has %" PRId64
                       " with its padding",
                       call->name, window_span(axis), padded);
    else if (axis->output > WINDOW_MAX_EXTENT)
        report_failure(report, STATUS_LIMIT, "%s gives sides of at most 2**30 elements",
                       call->name);
    return !report->failed;
}
