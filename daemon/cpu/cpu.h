/* The CPU backend. */
#ifndef KILN_CPU_CPU_H
#define KILN_CPU_CPU_H

#include "daemon/worker/backend.h"

extern const struct backend_table cpu_backend;

#endif
