/* A backend that computes nothing, and aborts where a job would reach outside its buffers. */
#ifndef KILN_TESTS_FUZZ_BACKEND_H
#define KILN_TESTS_FUZZ_BACKEND_H

#include "daemon/worker/backend.h"

#include <stdatomic.h>

extern const struct backend_table watchful_backend;
/* While this is set, no launch ends. */
extern atomic_bool launches_are_held;

#endif
