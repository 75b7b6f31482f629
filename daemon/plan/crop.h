/* Spares a client the copying of elements that an update does not touch. */
#ifndef KILN_PLAN_CROP_H
#define KILN_PLAN_CROP_H

#include "daemon/ir/plan.h"

/* The contiguous argument `output` updates `input` in place. Leaves the input with no bytes, and
   the output, unless it is to stay `whole`, with those from the first to the last that are used. */
void plan_crop(struct plan *plan, uint32_t input, uint32_t output, bool whole);

#endif
