#include "daemon/lang/routines/arguments.h"

bool check_real_scalar(struct front *front, struct value value, const char *what)
{
    if (value.kind != VALUE_SCALAR || dtype_is_complex(value.dtype))
        report_mistake(front->report, "%s must be an int or a float, not %s", what,
                       value_description(value));
    return !front->report->failed;
}

struct value call_with_axes(const struct call_site *call, const char *name, struct value array,
                            uint32_t first, uint32_t second)
{
    struct front *front = call->front;
    if (front->report->failed || first == second)
        return array;
    struct position at = front->report->at;
    struct argument arguments[] = {
        {.at = at, .value = array},
        {.at = at, .value = value_literal(front, weak_int(first))},
        {.at = at, .value = value_literal(front, weak_int(second))},
    };
    return library_call(front, library_find(front, word_of(name)), arguments, 3);
}
