/* A plan's executable and the storing one that it may own, which are made and replaced together. */
#ifndef KILN_WORKER_EXECUTABLES_H
#define KILN_WORKER_EXECUTABLES_H

#include "daemon/worker/backend.h"

struct worker;

struct executable_order {
    const struct plan *plan;
    const struct plan *storing; /* or NULL */
    const char *variant;        /* or NULL */
    bool is_final;              /* a provisional one will not do */
};

/* From any thread. NULL where it would have to wait. */
struct executable *executable_recall(const struct worker *worker, struct executable_order order);
/* Off the loop. */
enum status executable_compile(const struct worker *worker, struct executable_order order,
                               struct executable **executable, struct failure *failure);
/* NULL unless a kernel that it lacks has been loaded. The old one stays the caller's. */
struct executable *executable_renew(const struct worker *worker,
                                    const struct executable *executable);
/* Takes NULL. */
void executable_discard(const struct worker *worker, struct executable *executable);

#endif
