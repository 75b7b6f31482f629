/* Passes before and after turn values into unsigned keys and back. That puts NaNs of either sign
   last, which CUB does not, and leaves the library one sort for each size of key. */
#include "daemon/cuda/routines/radix_sort.h"

#include "daemon/common/log.h"
#include "daemon/common/vendor.h"
#include "daemon/cuda/codegen/print.h"
#include "daemon/cuda/routines/alignment.h"
#include "daemon/cuda/shim/cub_sort.h"
#include "kernels/routines/ranking_abi.h"

#include <libgen.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/param.h>
#include <uv.h>

static struct {
    VENDOR_MEMBER(kiln_cub_load)
    VENDOR_MEMBER(kiln_cub_sort)
} cub;

static const struct vendor_symbol symbols[] = {VENDOR_SYMBOL(cub, kiln_cub_load)
                                                   VENDOR_SYMBOL(cub, kiln_cub_sort){0}};
static char path[PATH_MAX];
static struct vendor_library library = VENDOR_LIBRARY(path, symbols);

/* Beside the worker. $ORIGIN would mean a sanitizer's folder, where one intercepts dlopen(). */
static void find_path(void)
{
    char own[PATH_MAX - NAME_MAX];
    size_t length = sizeof own;
    snprintf(path, sizeof path, "%s/kiln-cub.so",
             uv_exepath(own, &length) == 0 ? dirname(own) : "/proc/self/exe");
}

bool radix_sort_is_faster(const struct ranking *ranking)
{
    /* Each row takes launches of its own, which merging shares among all. */
    uint32_t size = dtype_size(ranking->dtype);
    uint64_t least_width = MIN(ranking->rows, 4) << (size <= 2 ? 17 : 19);
    return ranking->gives == RANKING_VALUES && size <= 8 && ranking->width >= least_width;
}

static enum status cub_status(const char *error, struct failure *failure)
{
    return error ? fail(failure, STATUS_SYSTEM, "CUB cannot sort: %s", error) : STATUS_OK;
}

enum status radix_sort_find(struct failure *failure)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_path);
    return vendor_load(&library, failure) ? failure->status
                                          : cub_status(cub.kiln_cub_load(), failure);
}

/* The library may be missing, or built for a newer driver or for other cards. */
bool radix_sort_suits(const struct ranking *ranking)
{
    static atomic_flag has_warned = ATOMIC_FLAG_INIT;
    struct failure failure;
    if (!radix_sort_is_faster(ranking))
        return false;
    enum status status = radix_sort_find(&failure);
    if (status && !atomic_flag_test_and_set(&has_warned))
        log_warning("long rows are sorted by merging, which is slower: %s", failure.message);
    return !status;
}

/* The elements of the widest access that is aligned in every row. */
static uint32_t vector_of(const struct ranking *r)
{
    uint32_t most = VECTOR_ALIGNMENT / dtype_size(r->dtype);
    return r->rows == 1 ? most : common_power(r->width, most);
}

/* The working memory has two rows of keys, and then CUB's own. The output cannot be one of the two:
   its owner may change it at any moment, and CUB writes out of bounds if keys change on the way. */
static uint64_t key_bytes(const struct ranking *r)
{
    return work_part_bytes((uint64_t)r->width * dtype_size(r->dtype));
}

static enum status prepare(struct routine_build *build, struct failure *failure)
{
    struct ranking r = ranking_of(build->routine);
    struct cub_sort sort = {.key_bytes = dtype_size(r.dtype), .count = r.width};
    if (cub_status(cub.kiln_cub_sort(&sort), failure))
        return failure->status;
    build->tile_count = r.rows;
    build->work_bytes = 2 * key_bytes(&r) + sort.work_bytes;
    snprintf(build->description, sizeof build->description, "sort: CUB");
    return routine_add_kernel(
        build, "kiln_ranking_recode", 0, failure,
        "#define Element %s\n#define DESCENDING %d\n#define INDEX_BITS 0\n"
        "#define VECTOR %u\n#include \"kernels/routines/ranking_recode.cuh\"\n",
        stored_type(r.dtype), r.descends, vector_of(&r));
}

static enum status queue(const struct routine_run *run, struct failure *failure)
{
    struct ranking r = ranking_of(run->build->routine);
    uint32_t block_keys = RANKING_RECODE_THREADS * RANKING_RECODE_PACKETS * vector_of(&r);
    struct routine_grid grid = {{howmany(r.width, block_keys)}, .threads = RANKING_RECODE_THREADS};
    for (uint64_t row = run->first_tile; row < run->first_tile + run->tile_count; row++) {
        uint64_t offset = row * r.width * dtype_size(r.dtype);
        struct ranking_step step = {.x = run->arrays[0] + offset,
                                    .values = run->arrays[1] + offset,
                                    .to = run->work,
                                    .width = r.width};
        struct cub_sort sort = {
            .key_bytes = dtype_size(r.dtype),
            .count = r.width,
            .keys = step.to,
            .spare = run->work + key_bytes(&r),
            .work = run->work + 2 * key_bytes(&r),
            .work_bytes = run->build->work_bytes - 2 * key_bytes(&r),
            .stream = run->stream,
        };
        if (routine_launch(run, 0, &grid, &step, failure) ||
            cub_status(cub.kiln_cub_sort(&sort), failure))
            return failure->status;
        step.from = sort.keys;
        if (routine_launch(run, 0, &grid, &step, failure))
            return failure->status;
    }
    return STATUS_OK;
}

const struct cuda_routine cuda_radix_sort = {.prepare = prepare, .queue = queue};
