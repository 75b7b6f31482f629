/* Reads and checks the arguments that describe a sliding window. */
#ifndef KILN_LANG_ROUTINES_WINDOW_H
#define KILN_LANG_ROUTINES_WINDOW_H

#include "daemon/ir/routines/window.h"
#include "daemon/lang/functions/function.h"

/* Each of these is false after any failure. */

/* Fills `settings` from one int for all axes, or one for each, none below `least`. Leaves them as
   they are if the argument was not given. */
bool window_read_setting(const struct call_site *call, struct value argument, const char *name,
                         int64_t least, uint32_t axes, int64_t *settings);
bool window_check_side(const struct call_site *call, int64_t side);
/* Sets `output`. To `round_up` is to let a last window overhang, as PyTorch's ceil_mode does. */
bool window_count_outputs(const struct call_site *call, struct window_axis *axis, bool round_up);

#endif
