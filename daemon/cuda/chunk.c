#include "daemon/cuda/chunk.h"

#include "daemon/cuda/codegen/geometry.h"

#include <sys/param.h>

struct positions {
    uint64_t first;
    uint64_t end;
};

/* Whether each tile touches only the positions that the tiling gives it. A map with a misaligned
   output does not: it first peels off a head, which shifts every tile along the row. */
static bool has_exact_edges(const struct phase *phase, const struct job *job)
{
    for (uint32_t i = 0; i < phase->operand_count; i++) {
        const struct operand *operand = &phase->operands[i];
        uint64_t base = operand->home != HOME_ARGUMENT ? 0 : job->addresses[operand->argument];
        if (operand->stored && (base + operand_start(operand, job->parameters)) % CHUNK_ALIGNMENT)
            return false;
    }
    return phase->skeleton == SKELETON_MAP;
}

static struct positions reach_of(const struct part *part, const struct phase *phase, bool exact)
{
    const struct tiling *tiling = &part->job->executable->tilings[part->phase];
    uint64_t first = part->first_tile * tiling->tile_width;
    uint64_t end = first + part->tile_count * tiling->tile_width;
    uint64_t slack = exact ? 0 : tiling->slack;
    return (struct positions){first, MIN(end + slack, phase->width)};
}

/* Finds one range of host bytes that covers all operands of the transfer's argument. False if the
   argument is to be used in place: a download would overwrite bytes that these tiles do not write,
   or an upload would copy more than they read. */
static bool find_range(struct transfer *transfer, const struct phase *phase, const struct job *job,
                       struct positions reach, bool exact)
{
    uint64_t low = UINT64_MAX, high = 0, needed = 0;
    uint32_t uses = 0;

    for (uint32_t i = 0; i < phase->operand_count; i++) {
        const struct operand *operand = &phase->operands[i];
        if (operand->home != HOME_ARGUMENT || operand->argument != transfer->argument)
            continue;
        struct positions own = operand_varies(phase, operand) ? reach : (struct positions){0, 1};
        uint64_t base = job->addresses[operand->argument] + operand_start(operand, job->parameters);
        uint64_t size = dtype_size(operand->dtype);
        low = MIN(low, base + own.first * size);
        high = MAX(high, base + own.end * size);
        needed += operand_varies(phase, operand) ? (own.end - own.first) * size : 0;
        transfer->download |= operand->stored;
        uses++;
    }
    transfer->host = low;
    transfer->bytes = high - low;
    if (!needed)
        return false;
    return transfer->download ? exact && uses == 1 : transfer->bytes <= needed;
}

void chunk_plan(struct chunk *chunk, const struct part *part, uint64_t capacity)
{
    const struct job *job = part->job;
    const struct phase *phase = &job->executable->plan->phases[part->phase];
    chunk->count = 0;
    if (!phase_is_contiguous(phase))
        return;

    bool exact = has_exact_edges(phase, job);
    struct positions reach = reach_of(part, phase, exact);
    uint64_t used = 0;
    for (uint64_t bits = job->whole_on_host; bits; bits &= bits - 1) {
        struct transfer transfer = {.argument = (uint32_t)__builtin_ctzll(bits)};
        if (!find_range(&transfer, phase, job, reach, exact))
            continue;
        transfer.offset =
            roundup(used, (uint64_t)CHUNK_ALIGNMENT) + transfer.host % CHUNK_ALIGNMENT;
        if (transfer.offset + transfer.bytes > capacity)
            continue;
        used = transfer.offset + transfer.bytes;
        chunk->transfers[chunk->count++] = transfer;
    }
}

void chunk_relocate(const struct chunk *chunk, uint64_t bounce, struct job *job)
{
    for (uint32_t i = 0; i < chunk->count; i++) {
        const struct transfer *transfer = &chunk->transfers[i];
        job->addresses[transfer->argument] += bounce + transfer->offset - transfer->host;
    }
}
