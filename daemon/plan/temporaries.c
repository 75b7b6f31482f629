#include "daemon/plan/temporaries.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    TEMPORARY_ALIGNMENT = 256,
    MAX_TEMPORARY_BYTES_LOG2 = 56,
};

struct temporary {
    uint32_t number;
    uint32_t first_phase;
    uint32_t last_phase;
    int64_t bytes; /* 0 where fusion has left no operand in it */
    int64_t offset;
    struct temporary *next; /* of those that are placed, by offset */
};

static void find_uses(const struct plan *plan, struct temporary *temporaries)
{
    for (uint32_t p = 0; p < plan->phase_count; p++) {
        const struct phase *phase = &plan->phases[p];
        for (uint32_t i = 0; i < phase->operand_count; i++) {
            const struct operand *operand = &phase->operands[i];
            if (operand->home != HOME_TEMPORARIES)
                continue;
            struct temporary *temporary = &temporaries[operand->argument];
            int64_t end = roundup(operand_reach(phase, operand).high, (int64_t)TEMPORARY_ALIGNMENT);
            temporary->first_phase = MIN(temporary->first_phase, p);
            temporary->last_phase = p;
            temporary->bytes = MAX(temporary->bytes, end);
        }
    }
}

static int largest_first(const void *left, const void *right)
{
    const struct temporary *a = left, *b = right;
    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    if (a->first_phase != b->first_phase)
        return a->first_phase < b->first_phase ? -1 : 1;
    return a->number < b->number ? -1 : 1;
}

/* In the lowest gap that stays free through all of its phases. */
static void place(struct temporary *temporary, struct temporary **placed)
{
    for (const struct temporary *other = *placed; other; other = other->next) {
        if (other->offset >= temporary->offset + temporary->bytes)
            break;
        if (other->first_phase <= temporary->last_phase &&
            temporary->first_phase <= other->last_phase)
            temporary->offset = MAX(temporary->offset, other->offset + other->bytes);
    }
    while (*placed && (*placed)->offset < temporary->offset)
        placed = &(*placed)->next;
    temporary->next = *placed;
    *placed = temporary;
}

/* The largest go first, so that no small one splits the room that a large one needs. */
static void place_all(struct plan *plan, struct temporary *temporaries, uint32_t count,
                      int64_t *offsets, struct diagnostic *report)
{
    struct temporary *placed = NULL;
    qsort(temporaries, count, sizeof *temporaries, largest_first);
    for (uint32_t i = 0; i < count && temporaries[i].bytes && !report->failed; i++) {
        struct temporary *temporary = &temporaries[i];
        place(temporary, &placed);
        offsets[temporary->number] = temporary->offset;
        plan->temporary_bytes =
            MAX(plan->temporary_bytes, (uint64_t)(temporary->offset + temporary->bytes));
        if (plan->temporary_bytes >> MAX_TEMPORARY_BYTES_LOG2)
            report_failure(report, STATUS_LIMIT,
                           "the program's temporaries are past the limit of 2^%d bytes",
                           MAX_TEMPORARY_BYTES_LOG2);
    }
}

static void move_operands(struct plan *plan, const int64_t *offsets)
{
    for (uint32_t p = 0; p < plan->phase_count; p++) {
        for (uint32_t i = 0; i < plan->phases[p].operand_count; i++) {
            struct operand *operand = &plan->phases[p].operands[i];
            if (operand->home == HOME_TEMPORARIES)
                operand->offset += offsets[operand->argument];
        }
    }
}

void temporaries_place(struct plan *plan, uint32_t count, struct diagnostic *report)
{
    if (count == 0)
        return;
    struct temporary *temporaries = calloc(count, sizeof *temporaries);
    int64_t *offsets = calloc(count, sizeof *offsets);
    if (temporaries && offsets) {
        for (uint32_t i = 0; i < count; i++)
            temporaries[i] = (struct temporary){.number = i, .first_phase = UINT32_MAX};
        find_uses(plan, temporaries);
        place_all(plan, temporaries, count, offsets, report);
        move_operands(plan, offsets);
    } else {
        report_no_memory(report);
    }
    free(offsets);
    free(temporaries);
}
