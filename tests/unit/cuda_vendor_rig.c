/* Stands in for cuBLASLt and CUB, which need a GPU, so that the routines that call them get as far
   as their own kernels. Linked with --wrap for each of these functions. */
#include "daemon/common/vendor.h"
#include "daemon/cuda/routines/cublas.h"
#include "daemon/cuda/shim/cub_sort.h"

#include <string.h>

static const char *load_nothing(void)
{
    return NULL;
}

static const char *sort_nothing(struct cub_sort *sort)
{
    (void)sort;
    return NULL;
}

/* NOLINTBEGIN(bugprone-reserved-identifier) */
enum status __real_vendor_load(struct vendor_library *library, struct failure *failure);

enum status __wrap_vendor_load(struct vendor_library *library, struct failure *failure)
{
    if (strcmp(library->symbols[0].name, "kiln_cub_load") != 0)
        return __real_vendor_load(library, failure);
    *(__typeof__(kiln_cub_load) **)library->symbols[0].pointer = load_nothing;
    *(__typeof__(kiln_cub_sort) **)library->symbols[1].pointer = sort_nothing;
    return STATUS_OK;
}

enum status __wrap_cublas_prepare(struct routine_build *build, const struct product *product,
                                  enum dtype operands, enum dtype result, struct cublas_plan **plan,
                                  struct failure *failure)
{
    (void)product, (void)operands, (void)result, (void)plan, (void)failure;
    build->tile_count = 1;
    return STATUS_OK;
}

enum status __wrap_cublas_queue(const struct cublas_plan *plan, const struct routine_run *run,
                                const struct cublas_addresses *at, struct failure *failure)
{
    (void)plan, (void)run, (void)at, (void)failure;
    return STATUS_OK;
}
/* NOLINTEND(bugprone-reserved-identifier) */
