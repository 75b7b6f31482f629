#include "tests/fuzz/backend.h"

#include "daemon/common/list.h"
#include "daemon/worker/estimates.h"
#include "tests/unit/lang_promises.h"
#include "tests/unit/lang_rig.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

enum {
    MEMORY_BYTES = 1 << 30,
    TILE_ROWS = 4,
    TILE_WIDTH = 256,
    ALIGNMENT = 256,
    SLACK = 15,
};

atomic_bool launches_are_held;

struct region {
    struct memory memory;
    bool read_only;
    struct list link;
};

struct backend {
    pthread_mutex_t lock;
    struct list regions;
    uint64_t last_address;
};

/* An allocation, so that ASan sees one that is lost or used for too long. */
struct workspace {
    const struct executable *executable;
    uint64_t launched[PLAN_MAX_PHASES]; /* tiles */
};

struct checked_executable {
    struct executable base;
    struct tiling tilings[PLAN_MAX_PHASES];
    struct kernel_traits kernels[PLAN_MAX_PHASES];
};

#define UNUSED __attribute__((unused))

static enum status open_backend(UNUSED const struct backend_config *config,
                                struct backend **backend, struct backend_traits *traits,
                                UNUSED struct failure *failure)
{
    *backend = malloc(sizeof **backend);
    **backend = (struct backend){.lock = PTHREAD_MUTEX_INITIALIZER};
    list_init(&(*backend)->regions);
    *traits = (struct backend_traits){
        .device = {.name = "cpu", .memory_bytes = MEMORY_BYTES},
        .lanes = 2,
        .slice_bytes = 1 << 14,
        .host_slice_bytes = 1 << 13,
    };
    return STATUS_OK;
}

static void close_backend(struct backend *backend)
{
    assert_true(list_is_empty(&backend->regions));
    free(backend);
}

static enum status add_region(struct backend *backend, UNUSED int fd, uint64_t size, bool host,
                              bool read_only, struct memory **memory,
                              UNUSED struct failure *failure)
{
    struct region *region = malloc(sizeof *region);
    pthread_mutex_lock(&backend->lock);
    backend->last_address += (uint64_t)1 << 36;
    *region = (struct region){{backend->last_address, size, host}, .read_only = read_only};
    list_append(&backend->regions, &region->link);
    pthread_mutex_unlock(&backend->lock);
    *memory = &region->memory;
    return STATUS_OK;
}

static enum status allocate_region(struct backend *backend, uint64_t size, struct memory **memory,
                                   int *fd, struct failure *failure)
{
    *fd = memfd_create("device", MFD_CLOEXEC);
    return add_region(backend, *fd, size, false, false, memory, failure);
}

static void remove_region(struct backend *backend, struct memory *memory)
{
    struct region *region = container_of(memory, struct region, memory);
    pthread_mutex_lock(&backend->lock);
    list_remove(&region->link);
    pthread_mutex_unlock(&backend->lock);
    free(region);
}

static enum status cut_into_tiles(UNUSED struct backend *backend, const struct plan *plan,
                                  const char *variant, struct executable **executable,
                                  struct failure *failure)
{
    if (variant) {
        failure_set(failure, STATUS_INVALID, "there is no variant '%s'", variant);
        return STATUS_INVALID;
    }
    struct checked_executable *made = malloc(sizeof *made);
    made->base = (struct executable){
        .plan = plan, .tilings = made->tilings, .kernels = made->kernels, .variant = "checked"};
    for (uint32_t p = 0; p < plan->phase_count; p++) {
        enum skeleton skeleton = plan->phases[p].skeleton;
        made->tilings[p] = tiling_make(&plan->phases[p], TILE_ROWS, TILE_WIDTH);
        made->tilings[p].rows_first = skeleton == SKELETON_COLUMNS;
        made->tilings[p].slack = skeleton == SKELETON_MAP ? SLACK : 0;
        made->kernels[p] = (struct kernel_traits){
            .code = &plan->phases[p], .max_parts = 4, .cost = estimate_cost(&plan->phases[p], 1)};
    }
    *executable = &made->base;
    return STATUS_OK;
}

static void free_executable(UNUSED struct backend *backend, struct executable *executable)
{
    free(executable);
}

static enum status make_workspace(UNUSED struct backend *backend,
                                  const struct executable *executable, struct workspace **workspace,
                                  UNUSED struct failure *failure)
{
    *workspace = calloc(1, sizeof **workspace);
    (*workspace)->executable = executable;
    return STATUS_OK;
}

/* Temporaries start with what another user left, so no tile may be missed before a later phase. */
static void check_phases_ran(const struct workspace *workspace, uint32_t count)
{
    for (uint32_t p = 0; p < count; p++)
        assert_int_equal(workspace->launched[p], tiling_count(&workspace->executable->tilings[p]));
}

static void free_workspace(UNUSED struct backend *backend, struct workspace *workspace,
                           bool finished)
{
    if (finished && workspace->launched[0])
        check_phases_ran(workspace, workspace->executable->plan->phase_count);
    free(workspace);
}

static void check_access(struct backend *backend, uint64_t address, uint64_t bytes, bool stores)
{
    bool allowed = false;
    pthread_mutex_lock(&backend->lock);
    list_for_each (link, &backend->regions) {
        const struct region *region = container_of(link, struct region, link);
        uint64_t offset = address - region->memory.address;
        allowed |= offset < region->memory.size && bytes <= region->memory.size - offset &&
                   !(stores && region->read_only);
    }
    pthread_mutex_unlock(&backend->lock);
    assert_true(allowed);
}

static void check_position(struct backend *backend, const struct job *job,
                           const struct phase *phase, uint64_t row, uint64_t position)
{
    for (uint32_t i = 0; i < phase->operand_count; i++) {
        const struct operand *operand = &phase->operands[i];
        if (operand->home != HOME_ARGUMENT || position >= touched_positions(phase, operand))
            continue;
        uint64_t size = dtype_size(operand->dtype);
        uint64_t address = job->addresses[operand->argument] +
                           (uint64_t)operand_element(phase, operand, row, position) * size;
        assert_int_equal(address % size, 0);
        check_access(backend, address, size, operand->stored);
        address += (uint64_t)((operand->index_length - 1) * operand->index_stride) * size;
        check_access(backend, address, size, operand->stored);
    }
}

static uint64_t slack_taken(const struct part *part, const struct phase *phase)
{
    for (uint32_t i = 0; i < phase->operand_count; i++) {
        const struct operand *operand = &phase->operands[i];
        if (operand->stored && operand->home == HOME_ARGUMENT &&
            (part->job->addresses[operand->argument] + (uint64_t)operand->offset) % ALIGNMENT)
            return part->job->executable->tilings[part->phase].slack;
    }
    return 0;
}

static void check_corners(struct backend *backend, const struct part *part, uint64_t tile)
{
    const struct phase *phase = &part->job->executable->plan->phases[part->phase];
    const struct tiling *tiling = &part->job->executable->tilings[part->phase];
    assert_true(tile < tiling_count(tiling));
    struct area area = tile_area(phase, tiling, tile, slack_taken(part, phase));
    for (uint32_t corner = 0; corner < 4; corner++)
        check_position(backend, part->job, phase, corner & 1 ? area.top : area.bottom - 1,
                       corner & 2 ? area.left : area.right - 1);
}

static void check_part(struct backend *backend, const struct part *part)
{
    assert_true(part->job->workspace->executable == part->job->executable);
    assert_true(part->phase < part->job->executable->plan->phase_count);
    assert_in_range(part->tile_count, 1, INT32_MAX);
    check_corners(backend, part, part->first_tile);
    check_corners(backend, part, part->first_tile + part->tile_count - 1);
}

static enum status check_launch(struct backend *backend, struct launch *launch,
                                UNUSED struct failure *failure)
{
    for (struct part *part = launch->parts; part < launch->parts + launch->part_count; part++) {
        check_part(backend, part);
        check_phases_ran(part->job->workspace, part->phase);
        part->job->workspace->launched[part->phase] += part->tile_count;
    }
    return STATUS_OK;
}

/* Its memory must still be there. */
static enum status end_launch(struct backend *backend, struct launch *launch, bool *ended,
                              UNUSED struct failure *failure)
{
    *ended = !launches_are_held;
    launch->kernel_ns = 1000;
    for (uint32_t i = 0; *ended && i < launch->part_count; i++)
        check_part(backend, &launch->parts[i]);
    return STATUS_OK;
}

static enum status check_measurement(struct backend *backend, const struct job *job,
                                     uint64_t copy_bytes, uint64_t *ns,
                                     UNUSED struct failure *failure)
{
    *ns = 1000;
    for (uint32_t i = 0; copy_bytes && i < 2; i++)
        check_access(backend, job->addresses[i], copy_bytes, i == 1);
    for (uint32_t p = 0; !copy_bytes && p < job->executable->plan->phase_count; p++) {
        struct part part = {.job = job, .phase = p};
        check_corners(backend, &part, 0);
        check_corners(backend, &part, tiling_count(&job->executable->tilings[p]) - 1);
    }
    return STATUS_OK;
}

static struct executable *recall_small(struct backend *backend, const struct plan *plan,
                                       const char *variant)
{
    struct executable *executable = NULL;
    struct failure unused;
    if (plan->phase_count < 2)
        cut_into_tiles(backend, plan, variant, &executable, &unused);
    return executable;
}

static enum status find_no_routine(struct backend *backend, enum routine_kind kind,
                                   struct failure *failure)
{
    (void)backend;
    failure_set(failure, STATUS_NOT_FOUND, "this backend lacks routine %u", kind);
    return STATUS_NOT_FOUND;
}

const struct backend_table watchful_backend = {
    .open = open_backend,
    .close = close_backend,
    .allocate = allocate_region,
    .attach = add_region,
    .detach = remove_region,
    .compile = cut_into_tiles,
    .recall = recall_small,
    .find_routine = find_no_routine,
    .measure = check_measurement,
    .discard = free_executable,
    .reserve = make_workspace,
    .unreserve = free_workspace,
    .launch = check_launch,
    .poll = end_launch,
};
