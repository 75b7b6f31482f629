/* What a worker tells `kiln doctor`, on standard output. proto/workers.h has the verdicts. */
#ifndef KILN_WORKER_FINDINGS_H
#define KILN_WORKER_FINDINGS_H

#include "daemon/worker/backend.h"
#include "proto/workers.h"

void finding(const char *verdict, const char *subject, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* The path of a loaded library whose file's name has `part` in it, or else `part`. */
const char *loaded_library(const char *part);

/* Of a library that Kiln can do without, at that `cost`. `status` is how loading it went. */
void library_finding(const char *subject, const char *file, const char *cost, enum status status,
                     const struct failure *failure);

/* These two give the worker's exit status. */
int examine_list(const struct backend_table *table);
int examine_device(const struct backend_table *table, const char *uuid);

#endif
