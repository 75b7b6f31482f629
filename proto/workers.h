/* What kilnd and `kiln doctor` both know of the workers' programs, which they start. */
#ifndef KILN_PROTO_WORKERS_H
#define KILN_PROTO_WORKERS_H

#include "proto/failure.h"

#include <limits.h>

enum {
    WORKER_START_SECONDS = 60,
    WORKER_EXIT_CANNOT_LOAD = 127, /* the dynamic loader's, when a library or a symbol is missing */
};

/* The program of a backend, "cpu" or "cuda", that was built or installed with this one. */
enum status worker_find(const char *backend, char path[PATH_MAX], struct failure *failure);

/*
 * Turns what the loader said of the CUDA worker into a cause and a cure. Gives STATUS_NOT_FOUND if
 * the machine has no GPU to miss, and otherwise STATUS_DEVICE.
 */
enum status worker_explain_loader(const char *complaint, struct failure *failure);

/*
 * A worker started with --examine prints lines of a verdict, a subject and a detail, with tabs
 * between. With no subject, the line is about the device that the worker opened.
 */
#define FINDING_OK "ok"
#define FINDING_MISSING "missing" /* and Kiln does without it */
#define FINDING_WARNING "warning"
#define FINDING_FAILED "failed"
#define FINDING_LISTED "listed" /* a device's name, and its UUID as the detail */

#endif
