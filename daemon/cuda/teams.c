#include "daemon/cuda/teams.h"

#include "daemon/cuda/program.h"
#include "daemon/cuda/workspaces.h"
#include "proto/clock.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
    LINE_CELLS = 4, /* a message is whole cache lines, so the next post disturbs no read of it */
    POLLS_PER_CLOCK = 16,
    FIRST_TEAM_BLOCKS = 64,
};

_Static_assert((int)MAIL_RECEIPTS >= (int)LANE_MAX_DEPTH &&
                   MAIL_RECEIPTS * MAIL_MAX_BYTES <= MAIL_RING_CELLS * MAIL_CELL_BYTES,
               "a lane's launches in flight do not fit its mailbox");
_Static_assert(MAIL_MAX_BYTES % (LINE_CELLS * MAIL_CELL_BYTES) == 0 &&
                   sizeof(struct mail_label) + TASK_MAX_WORDS * sizeof(uint64_t) <= MAIL_MAX_BYTES,
               "a message must hold any task, in whole lines");
_Static_assert(sizeof((struct mail_receipt *)0)->verdicts >= LAUNCH_MAX_PARTS, "too few verdicts");

/* A message in flight. */
struct posting {
    struct mail_receipt *receipt;
    uint32_t arrivals; /* that its receipt will show */
};

struct team {
    struct mailbox *mailbox;
    CUdeviceptr relay;
    uint32_t blocks;
    uint32_t position;        /* of the next message */
    uint32_t arrivals;        /* once all that is posted has run */
    uint32_t generation;      /* of the kernel that was launched last */
    uint32_t next_generation; /* the first that may take the next message */
    uint32_t next_receipt;
    uint32_t idle_polls;
    uint64_t check_at; /* 0 until the oldest message has been waited for a while */
    struct posting postings[MAIL_RECEIPTS];
};

struct teams {
    uint32_t count;
    bool may_be_present; /* one has been launched since they were dismissed */
    _Atomic uint32_t bars;
    struct team each[TEAMS];
    uint64_t message[MAIL_MAX_BYTES / sizeof(uint64_t)];
};

/* A client that calls alone has the first team, which is the largest. Together they leave a quarter
   of the room for such blocks to ordinary launches. */
static void size_teams(struct teams *teams, const struct gpu_limits *limits)
{
    uint32_t each = gpu_shared_bytes(limits) >= 2 * RESIDENT_MOST_BYTES ? 2 : 1;
    uint32_t room = limits->multiprocessors * each * 3 / 4;
    for (uint32_t blocks = MIN(FIRST_TEAM_BLOCKS, room / 2);
         blocks && blocks <= room && teams->count < TEAMS; blocks = TEAM_BLOCKS) {
        teams->each[teams->count++].blocks = blocks;
        room -= blocks;
    }
}

enum status teams_open(struct backend *backend, struct backend_traits *traits,
                       struct failure *failure)
{
    struct teams *teams = backend->teams = calloc(1, sizeof *teams);
    if (!teams)
        return fail_no_memory(failure);
    struct mailbox *mailboxes;
    CUdeviceptr relays;
    CUresult result =
        cuMemHostAlloc((void **)&mailboxes, TEAMS * sizeof *mailboxes, CU_MEMHOSTALLOC_DEVICEMAP);
    if (!result)
        result = cuMemAlloc(&relays, TEAMS * sizeof(struct mail_relay));
    if (!result)
        result = cuMemsetD8Async(relays, 0, TEAMS * sizeof(struct mail_relay), backend->service);
    if (!result)
        result = cuStreamSynchronize(backend->service);
    if (result)
        return driver_status(result, "prepare for small calls", failure);

    size_teams(teams, &backend->limits);
    for (uint32_t i = 0; i < teams->count; i++) {
        struct team *team = &teams->each[i];
        team->mailbox = memset(&mailboxes[i], 0, sizeof *mailboxes);
        team->relay = relays + i * sizeof(struct mail_relay);
        team->position = MAIL_RING_CELLS; /* so that no cell of zeros has come */
        team->mailbox->departure = MAIL_PAIR(0, team->position);
    }
    traits->resident_lanes = teams->count;
    traits->resident_bytes = MAIL_MAX_BYTES;
    return STATUS_OK;
}

void teams_send_away(struct backend *backend)
{
    teams_bar(backend);
    for (uint32_t i = 0; i < backend->teams->count; i++)
        cuStreamSynchronize(backend->lanes[LANES + i]);
    teams_lift_bar(backend);
}

static void add_bars(struct teams *teams, uint32_t more)
{
    if (!teams) /* the device is still being opened */
        return;
    teams->bars += more;
    for (uint32_t i = 0; i < teams->count; i++)
        __atomic_fetch_add(&teams->each[i].mailbox->bars, more, __ATOMIC_SEQ_CST);
}

void teams_bar(struct backend *backend)
{
    add_bars(backend->teams, 1);
}

void teams_lift_bar(struct backend *backend)
{
    add_bars(backend->teams, -1U);
}

bool teams_are_welcome(struct backend *backend)
{
    return backend->interpreter->is_ready && !backend->teams->bars;
}

void teams_dismiss(struct backend *backend)
{
    struct teams *teams = backend->teams;
    for (uint32_t i = 0; teams->may_be_present && i < teams->count; i++)
        __atomic_store_n(&teams->each[i].mailbox->dismissed, teams->each[i].generation,
                         __ATOMIC_RELAXED);
    teams->may_be_present = false;
}

static struct team *team_of(const struct backend *backend, uint32_t lane)
{
    return &backend->teams->each[lane - LANES];
}

void team_renew(struct backend *backend, uint32_t lane)
{
    struct team *team = team_of(backend, lane);
    team->next_generation = team->generation + 1;
}

/* Launches the team, if it has left with messages unread. It may leave just as one is posted, so
   each poll comes here too. */
static CUresult summon(struct backend *backend, uint32_t lane)
{
    struct team *team = team_of(backend, lane);
    uint64_t departure = __atomic_load_n(&team->mailbox->departure, __ATOMIC_RELAXED);
    if (departure >> 32 != team->generation || (uint32_t)departure == team->position)
        return CUDA_SUCCESS;

    const struct interpreter *interpreter = backend->interpreter;
    team->next_generation = ++team->generation;
    struct team_start start = {.mailbox = (uintptr_t)team->mailbox,
                               .relay = team->relay,
                               .generation = team->generation,
                               .position = (uint32_t)departure};
    struct table table;
    table.header = (struct launch_header){0};
    memcpy(table.words, &start, sizeof start);
    backend->teams->may_be_present = true;
    return cuLaunchKernel(interpreter->kernel->handle, team->blocks, 1, 1, RESIDENT_THREADS, 1, 1,
                          RESIDENT_OWN_BYTES + interpreter->target.plane_bytes,
                          backend->lanes[lane], (void *[]){&table}, NULL);
}

static uint64_t tiles_of(const struct part *part)
{
    return tiling_count(&kernel_of_part(part)->script->tiling);
}

static enum mail_ending ending_of(const struct part *part, const struct part *last)
{
    if (part == last)
        return ENDING_RECEIPT;
    return tiles_of(part) == 1 && tiles_of(part + 1) == 1 ? ENDING_BLOCK : ENDING_TEAM;
}

/* Gives the number of its cells. */
static uint32_t write_message(uint64_t *words, struct team *team, const struct launch *launch)
{
    const struct part *last = &launch->parts[launch->part_count - 1];
    struct mail_label label = {.generation = team->next_generation,
                               .receipt = (uint8_t)team->next_receipt};
    uint32_t bytes = 0;
    for (const struct part *part = launch->parts; part <= last; part++) {
        bytes += part->job->executable->kernels[part->phase].resident_bytes;
        label.touches_host |= part->job->touches_host;
    }
    label.cell_count = (uint16_t)(howmany(bytes, LINE_CELLS * MAIL_CELL_BYTES) * LINE_CELLS);

    const uint8_t *verdict = team->mailbox->receipts[label.receipt].verdicts;
    for (const struct part *part = launch->parts; part <= last; part++) {
        const struct kernel *kernel = kernel_of_part(part);
        struct part whole = {part->job, part->phase, 0, tiles_of(part)};
        struct call_memory memory = workspace_memory(part->job, verdict++);
        label.task_bytes = (uint16_t)(kernel->script->word_count * sizeof *words);
        label.ending = (uint16_t)ending_of(part, last);
        label.arrivals = team->arrivals += label.ending == ENDING_BLOCK ? 0 : team->blocks;
        memcpy(words, &label, sizeof label);
        words += sizeof label / sizeof *words;
        script_write_task(words, kernel->script, &whole, &kernel->geometry, &memory);
        if (whole.tile_count > 1 || launch->part_count == 1)
            script_spread_task(words, team->blocks);
        words += kernel->script->word_count;
    }
    return label.cell_count;
}

/* From the last cell to the first, so that a kernel never waits for the rest of a message. */
static void post(struct team *team, const void *message, uint32_t cell_count)
{
    for (uint32_t i = cell_count; i--;) {
        struct mail_cell *cell = &team->mailbox->cells[(team->position + i) % MAIL_RING_CELLS];
        memcpy(cell->words, (const char *)message + (size_t)i * MAIL_CELL_BYTES, MAIL_CELL_BYTES);
        __atomic_store_n(&cell->position, team->position + i, __ATOMIC_RELEASE);
    }
    team->position += cell_count;
}

/* A message cannot be taken back, so no error is the call's alone. */
static enum status team_status(CUresult result, struct failure *failure)
{
    if (!result)
        return STATUS_OK;
    driver_status(result, "run a kernel", failure);
    return failure->status = STATUS_DEVICE;
}

enum status team_launch(struct backend *backend, struct launch *launch, struct failure *failure)
{
    struct teams *teams = backend->teams;
    struct team *team = team_of(backend, launch->lane);
    for (uint32_t i = 0; i < launch->part_count; i++) {
        struct workspace *workspace = launch->parts[i].job->workspace;
        if (!workspace || !workspace->is_new)
            continue;
        team_renew(backend, launch->lane);
        if (driver_status(workspace_await(backend, workspace, backend->lanes[launch->lane]),
                          "launch a kernel", failure))
            return failure->status;
    }
    if (teams->bars) /* or messages that keep coming would keep the kernel */
        team_renew(backend, launch->lane);

    post(team, teams->message, write_message(teams->message, team, launch));
    struct posting *posting = launch->backend_data = &team->postings[team->next_receipt];
    *posting = (struct posting){.receipt = &team->mailbox->receipts[team->next_receipt],
                                .arrivals = team->arrivals};
    team->next_receipt = (team->next_receipt + 1) % MAIL_RECEIPTS;
    return team_status(summon(backend, launch->lane), failure);
}

static CUresult check_for_fault(struct team *team, CUstream stream)
{
    if (++team->idle_polls % POLLS_PER_CLOCK)
        return CUDA_SUCCESS;
    uint64_t now = clock_ns();
    if (now < team->check_at)
        return CUDA_SUCCESS;
    CUresult result = team->check_at ? cuStreamQuery(stream) : CUDA_SUCCESS;
    team->check_at = now + FAULT_CHECK_NS;
    return result == CUDA_ERROR_NOT_READY ? CUDA_SUCCESS : result;
}

enum status team_poll(struct backend *backend, struct launch *launch, bool *ended,
                      struct failure *failure)
{
    struct team *team = team_of(backend, launch->lane);
    const struct posting *posting = launch->backend_data;
    uint64_t stamp = __atomic_load_n(&posting->receipt->stamp, __ATOMIC_ACQUIRE);
    *ended = stamp >> 32 == posting->arrivals;
    if (*ended) {
        launch->kernel_ns = (uint32_t)stamp;
        launch_take_verdicts(launch, posting->receipt->verdicts);
        team->check_at = 0;
        return STATUS_OK;
    }
    CUresult result = summon(backend, launch->lane);
    return team_status(result ? result : check_for_fault(team, backend->lanes[launch->lane]),
                       failure);
}
