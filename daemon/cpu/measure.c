#include "daemon/cpu/measure.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    PIECE_BYTES = 256 << 10,
    LEAST_EVICTION_BYTES = 64 << 20, /* some processors do not tell the size of their caches */
};

struct timed_copy {
    char *to;
    const char *from; /* NULL: any bytes will do */
    uint64_t bytes;
};

static void transfer_piece(const struct batch *batch, uint64_t task, void *scratch, bool fresh)
{
    const struct timed_copy *transfer = batch->data;
    uint64_t offset = task * PIECE_BYTES;
    size_t bytes = MIN(PIECE_BYTES, transfer->bytes - offset);

    (void)scratch;
    (void)fresh;
    if (transfer->from) {
        memmove(transfer->to + offset, transfer->from + offset, bytes);
        return;
    }
    /* Not memset(), which may go around the caches. */
    for (size_t i = 0; i < bytes; i += 64)
        transfer->to[offset + i] = 1;
}

static uint64_t run_transfer(struct thread_pool *pool, struct timed_copy transfer)
{
    struct batch batch = {
        .run = transfer_piece,
        .data = &transfer,
        .task_count = howmany(transfer.bytes, PIECE_BYTES),
    };

    pool_submit(pool, &batch);
    pool_wait(pool, &batch);
    return batch.elapsed_ns;
}

enum status measure_evict(struct thread_pool *pool, struct memory_claims *claims,
                          struct failure *failure)
{
    long cache_bytes = sysconf(_SC_LEVEL3_CACHE_SIZE);
    uint64_t bytes = (uint64_t)MAX(cache_bytes + cache_bytes / 2, LEAST_EVICTION_BYTES);
    enum status status = memory_claim(claims, bytes, failure);

    if (status != STATUS_OK)
        return status;
    char *filler = memory_private(bytes);
    if (filler)
        run_transfer(pool, (struct timed_copy){.to = filler, .bytes = bytes});
    else
        status = fail_no_memory(failure);
    free(filler);
    memory_unclaim(claims, bytes);
    return status;
}

uint64_t measure_copy(struct thread_pool *pool, void *to, const void *from, uint64_t bytes)
{
    return run_transfer(pool, (struct timed_copy){to, from, bytes});
}
