#ifndef KILN_LANG_ROUTINES_RANKING_H
#define KILN_LANG_ROUTINES_RANKING_H

#include "daemon/lang/functions/function.h"

/* An array with its last axis sorted; or where that is quicker, with only the two middle elements
   of each row, and the last. */
struct value value_about_median(const struct call_site *call, struct value x);

#endif
