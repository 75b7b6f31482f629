/* What a measurement needs besides the job itself. Both block until the pool has done the work. */
#ifndef KILN_CPU_MEASURE_H
#define KILN_CPU_MEASURE_H

#include "daemon/cpu/memory.h"
#include "daemon/cpu/pool.h"

/* Pushes everything out of the caches, by writing more than the last level holds. */
enum status measure_evict(struct thread_pool *pool, struct memory_claims *claims,
                          struct failure *failure);

/* The nanoseconds that all the threads take to copy `bytes` > 0 bytes. */
uint64_t measure_copy(struct thread_pool *pool, void *to, const void *from, uint64_t bytes);

#endif
