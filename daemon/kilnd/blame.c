#include "daemon/kilnd/blame.h"

#include "daemon/common/log.h"
#include "proto/clock.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* Each further fault makes the trial longer, so that a few good calls do not clear a bad program.
 */
static const uint32_t TRIAL_CALLS[] = {8, 64, 512, 4096};

enum {
    TRIAL_LENGTHS = sizeof TRIAL_CALLS / sizeof *TRIAL_CALLS
};

struct witnesses {
    size_t count;
    fingerprint programs[BOARD_LAUNCHES * BOARD_LAUNCH_PARTS + BOARD_BUILDS];
    fingerprint on_trial; /* or 0 */
};

static void gather_launches(const struct board *board, struct witnesses *witnesses)
{
    for (const struct board_launch *launch = board->launches;
         launch < board->launches + BOARD_LAUNCHES; launch++) {
        for (uint32_t i = 0; i < MIN(launch->part_count, BOARD_LAUNCH_PARTS); i++)
            witnesses->programs[witnesses->count++] = launch->programs[i];
        if (launch->part_count && launch->is_trial)
            witnesses->on_trial = launch->programs[0];
    }
}

static void gather_builds(const struct board *board, struct witnesses *witnesses)
{
    fingerprint on_trial = 0;
    for (const struct board_build *build = board->builds; build < board->builds + BOARD_BUILDS;
         build++) {
        if (!build->program)
            continue;
        witnesses->programs[witnesses->count++] = build->program;
        if (build->is_trial)
            on_trial = build->program;
    }
    /* If one suspect was running alone and another was compiling alone, neither can be blamed. */
    if (on_trial && on_trial != witnesses->on_trial)
        witnesses->on_trial = witnesses->on_trial ? 0 : on_trial;
}

static bool was_being_built(const struct board *board, fingerprint program)
{
    for (uint32_t i = 0; i < BOARD_BUILDS; i++) {
        if (board->builds[i].program == program)
            return true;
    }
    return false;
}

static int compare_programs(const void *a, const void *b)
{
    fingerprint left = *(const fingerprint *)a, right = *(const fingerprint *)b;
    return (left > right) - (left < right);
}

/*
 * Returns the program's record. A new one reuses the record that expires first, if that has expired
 * or the table is full.
 */
static struct suspect *open_record(struct board *board, fingerprint program, uint64_t now_ns)
{
    struct suspect *record = board_find_suspect(board, program);
    if (record && record->until_ns > now_ns)
        return record;

    uint32_t count = MIN(board->suspect_count, BOARD_SUSPECTS);
    if (!record) {
        record = board->suspects;
        for (uint32_t i = 1; i < count; i++) {
            if (board->suspects[i].until_ns < record->until_ns)
                record = &board->suspects[i];
        }
        if (!count || (record->until_ns > now_ns && count < BOARD_SUSPECTS)) {
            record = &board->suspects[count];
            board->suspect_count = count + 1;
        }
    }
    *record = (struct suspect){.program = program};
    return record;
}

static void accuse(struct board *board, const char *device, const struct worker_end *end,
                   uint64_t refuse_seconds)
{
    struct witnesses witnesses = {0};
    gather_launches(board, &witnesses);
    if (end->cause == END_CRASH)
        gather_builds(board, &witnesses);
    qsort(witnesses.programs, witnesses.count, sizeof *witnesses.programs, compare_programs);

    uint64_t now_ns = clock_ns();
    for (size_t i = 0; i < witnesses.count; i++) {
        fingerprint program = witnesses.programs[i];
        if (i && program == witnesses.programs[i - 1])
            continue;
        struct suspect *record = open_record(board, program, now_ns);
        record->until_ns = now_ns + refuse_seconds * 1000000000;
        record->trials_left = TRIAL_CALLS[MIN(record->faults, TRIAL_LENGTHS - 1)];
        record->faults++;
        record->is_built_alone |= end->cause == END_CRASH && was_being_built(board, program);
        if (program != witnesses.on_trial)
            continue;
        record->is_refused = true;
        (void)snprintf(record->reason, sizeof record->reason, "%s", end->reason);
        log_warning("%s: program %08" PRIx32 " of user %" PRIu32
                    " faulted alone, and is refused for %" PRIu64 " s",
                    device, (uint32_t)program, fingerprint_uid(program), refuse_seconds);
    }
}

void blame_worker_end(struct board *board, const char *device, const struct worker_end *end,
                      uint64_t refuse_seconds)
{
    if (end->cause != END_BLAMELESS && refuse_seconds)
        accuse(board, device, end, refuse_seconds);

    memset(board->launches, 0, sizeof board->launches);
    memset(board->builds, 0, sizeof board->builds);
    board->total.workspace_bytes = 0;
    for (uint32_t i = 0; i < board->account_count && i < BOARD_ACCOUNTS; i++)
        board->accounts[i].workspace_bytes = 0;
}
