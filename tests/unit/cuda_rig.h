/* Plans and geometries for tests of the CUDA worker's parts that need no GPU. */
#ifndef KILN_TESTS_CUDA_RIG_H
#define KILN_TESTS_CUDA_RIG_H

#include "daemon/cuda/codegen/geometry.h"
#include "daemon/plan/planner.h"

#include <setjmp.h>
#include <stdarg.h>

#undef fail
#include <cmocka.h>

/* The program sees the C-contiguous matrices a, b and c, and the scalar s. */
struct plan *rig_plan(const char *program, enum dtype dtype, int64_t rows, int64_t columns);
/* With the shipped policy, on a card of 132 multiprocessors. */
struct geometry rig_geometry(const struct phase *phase, uint32_t architecture, const char *variant);

#endif
