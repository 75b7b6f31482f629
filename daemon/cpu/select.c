/* A tile packs what it keeps into its own memory. The tiles then take turns to claim their places
   in the outputs, and copy there side by side. */
#include "daemon/cpu/select.h"

#include "daemon/cpu/routines/turns.h"

#include <string.h>
#include <sys/param.h>

/* Of the tile's memory for one store. */
static size_t packed_bytes(const struct program *program, uint32_t store)
{
    const struct operand *operand =
        &program->phase->operands[program->phase->stores[store].operand];
    return operand->level == LEVEL_ELEMENT ? program->tiling.tile_width * dtype_size(operand->dtype)
                                           : 0;
}

size_t select_bytes(const struct program *program)
{
    if (program->phase->skeleton != SKELETON_SELECT)
        return 0;
    size_t bytes = program->block * sizeof(uint16_t);
    for (uint32_t i = 0; i < program->phase->store_count; i++)
        bytes += packed_bytes(program, i);
    return bytes;
}

/* Reads the mask once, since it may lie in an array that a client is changing. */
static size_t find_kept(const uint8_t *mask, size_t count, uint16_t *kept)
{
    size_t found = 0;
    for (size_t i = 0; i < count;) {
        uint64_t next = 1;
        size_t end = MIN(i + sizeof next, count);
        if (end == i + sizeof next)
            memcpy(&next, mask + i, sizeof next);
        for (; next && i < end; i++) {
            kept[found] = (uint16_t)i;
            found += mask[i] != 0;
        }
        i = end;
    }
    return found;
}

/* Always inlined with a constant `size`, which turns each memcpy() into one move. */
__attribute__((always_inline)) static inline void
pack_sized(char *to, const char *from, const uint16_t *kept, size_t count, size_t size)
{
    for (size_t i = 0; i < count; i++)
        memcpy(to + i * size, from + kept[i] * size, size);
}

static void pack(char *to, const char *from, const uint16_t *kept, size_t count, uint32_t size)
{
    if (size == 1)
        pack_sized(to, from, kept, count, 1);
    else if (size == 2)
        pack_sized(to, from, kept, count, 2);
    else if (size == 4)
        pack_sized(to, from, kept, count, 4);
    else if (size == 8)
        pack_sized(to, from, kept, count, 8);
    else
        pack_sized(to, from, kept, count, 16);
}

/* Runs the steps that the mask does not need. Their checks count only at kept positions. */
static void run_values(struct runner *runner, struct walk_range range, const uint16_t *kept,
                       size_t count)
{
    const struct program *program = runner->program;
    for (uint32_t s = program->mask_steps; s < program->level_starts[LEVEL_ELEMENT + 1]; s++) {
        struct step step = program->steps[s];
        uint8_t verdict = step.verdict;
        step.verdict = 0;
        runner_run_step(runner, &step, range);
        const uint8_t *holds = runner->views[step.out];
        for (size_t i = 0; verdict && i < count; i++) {
            if (!holds[kept[i]])
                atomic_store(runner->call.verdict, verdict);
        }
    }
}

/* Packs a block after the `before` positions that the tile has kept, and gives how many it keeps.
 */
static size_t select_block(struct runner *runner, struct walk_range range, size_t before)
{
    const struct program *program = runner->program;
    const struct phase *phase = program->phase;
    uint16_t *kept = (uint16_t *)runner->reduction_space;
    for (uint32_t s = program->level_starts[LEVEL_ELEMENT]; s < program->mask_steps; s++)
        runner_run_step(runner, &program->steps[s], range);
    size_t count = find_kept(runner->views[program->mask], range.count, kept);
    if (count == 0)
        return 0;

    run_values(runner, range, kept, count);
    char *packed = (char *)(kept + program->block);
    for (uint32_t i = 0; i < phase->store_count; packed += packed_bytes(program, i++)) {
        uint32_t size = dtype_size(phase->operands[phase->stores[i].operand].dtype);
        if (packed_bytes(program, i))
            pack(packed + before * size, runner->views[program->stored[i]], kept, count, size);
    }
    return count;
}

static void store_packed(const struct runner *runner, uint64_t before, size_t kept, bool is_last)
{
    const struct program *program = runner->program;
    const struct phase *phase = program->phase;
    const char *packed = runner->reduction_space + program->block * sizeof(uint16_t);
    int64_t length = (int64_t)((before + kept) / phase->unit);
    if (before + kept > phase->room) {
        atomic_store(runner->call.verdict, (uint8_t)phase->lack_of_room);
        return;
    }
    for (uint32_t i = 0; i < phase->store_count; packed += packed_bytes(program, i++)) {
        uint32_t operand = phase->stores[i].operand;
        struct walk_range range = {runner->bases[operand], before, kept};
        if (phase->operands[operand].level == LEVEL_ELEMENT && kept > 0)
            walk_scatter(&program->walks[operand], range, packed);
        if (phase->operands[operand].level == LEVEL_ROW && is_last)
            memcpy(pointer_to(range.base), &length, sizeof length);
    }
}

void select_tile(struct runner *runner)
{
    const struct program *program = runner->program;
    const struct routine_cut cut = {.tile_count = tiling_count(&program->tiling)};
    const struct routine_tile turns = {.cut = &cut, .arrivals = runner->call.arrivals};
    uint64_t *kept_so_far = (uint64_t *)runner->call.partials;

    uint64_t tile = turn_draw(&turns);
    uint64_t first = tile * program->tiling.tile_width;
    uint64_t end = MIN(first + program->tiling.tile_width, program->phase->width);
    size_t kept = 0;
    for (; first < end; first += program->block) {
        struct walk_range range = {.first = first, .count = MIN(program->block, end - first)};
        kept += select_block(runner, range, kept);
    }

    turn_await(&turns, tile);
    uint64_t before = tile > 0 ? *kept_so_far : 0;
    *kept_so_far = before + kept;
    turn_end(&turns);
    store_packed(runner, before, kept, tile + 1 == cut.tile_count);
}
