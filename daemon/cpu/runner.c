#include "daemon/cpu/runner.h"

#include "daemon/cpu/reduce.h"
#include "daemon/cpu/scatter.h"
#include "daemon/cpu/segments.h"
#include "daemon/cpu/select.h"

#include <string.h>
#include <sys/param.h>

enum {
    REGISTER_ALIGNMENT = 64
};

static size_t registers_offset(const struct program *program)
{
    return roundup(sizeof(struct runner) + program->register_count * sizeof(void *),
                   (size_t)REGISTER_ALIGNMENT);
}

static uint32_t scatter_count(const struct phase *phase)
{
    return phase_scatters(phase) ? phase->store_count : 0;
}

size_t runner_bytes(const struct program *program)
{
    return registers_offset(program) + program->register_count * program->register_bytes +
           program->reduction_count * program->reduction_bytes +
           scatter_count(program->phase) * sizeof(struct scatter_cache) + select_bytes(program);
}

/* The block's address in the array, or NULL if it must go through a register. A loop touches at
   least LOOP_GRAIN elements, so it would overrun a shorter block. */
static void *find_in_place(const struct runner *runner, uint32_t operand, struct walk_range range)
{
    return range.count >= LOOP_GRAIN ? walk_find(&runner->program->walks[operand], range) : NULL;
}

static const void *run_load(const struct runner *runner, const struct step *step,
                            struct walk_range range)
{
    /* With several stores, an input that is also an output is copied to its register. Otherwise the
       first store could overwrite values that a later one still needs. */
    bool at_risk = runner->shared[step->index] && runner->program->phase->store_count > 1;
    char *home = runner_register(runner, step->out);

    range.base = runner->bases[step->index];
    const void *array = at_risk ? NULL : find_in_place(runner, step->index, range);
    if (array)
        return array;
    walk_gather(&runner->program->walks[step->index], range, home);
    return home;
}

static const void *run_loop(const struct runner *runner, const struct step *step,
                            struct walk_range range)
{
    const void **views = runner->views;
    struct loop_call call = {
        .loop = step->loop,
        .args = {views[step->args[0]], views[step->args[1]], views[step->args[2]]},
        .sizes = step->sizes,
    };

    if (step->index != NO_OPERAND && !runner->shared[step->index]) {
        range.base = runner->bases[step->index];
        call.out = find_in_place(runner, step->index, range);
    }
    if (!call.out)
        call.out = runner_register(runner, step->out);
    loop_run(&call, range.count);
    if (step->verdict && memchr(call.out, 0, range.count))
        atomic_store(runner->call.verdict, step->verdict);
    return call.out;
}

static const void *run_gather(const struct runner *runner, const struct step *step, size_t count)
{
    char *home = runner_register(runner, step->out);

    walk_pick(&runner->program->phase->operands[step->index], runner->views[step->args[0]],
              runner->views[step->args[1]], count, home);
    return home;
}

static struct scatter_target target_of(const struct runner *runner, uint32_t store)
{
    return scatter_target_of(runner->program->phase, store,
                             (struct scatter_cache *)runner->reduction_space + store);
}

static void run_scatter(const struct runner *runner, const struct step *step, size_t count)
{
    struct scatter_target target = target_of(runner, step->index);

    scatter_block(&target, runner->views[step->args[0]], runner->views[step->args[1]],
                  runner->views[step->args[2]], count);
}

static void for_each_target(const struct runner *runner, void (*act)(const struct scatter_target *))
{
    for (uint32_t i = 0; i < scatter_count(runner->program->phase); i++) {
        struct scatter_target target = target_of(runner, i);

        act(&target);
    }
}

static const void *run_scalar(const struct runner *runner, const struct step *step)
{
    const union scalar *value = step->kind == STEP_PARAMETER
                                    ? &runner->call.parameters[step->index]
                                    : &runner->program->phase->nodes[step->index].value;

    return memcpy(runner_register(runner, step->out), value, step->sizes[0]);
}

static void run_store(const struct runner *runner, uint32_t operand, const void *values,
                      struct walk_range range)
{
    const struct walk *walk = &runner->program->walks[operand];

    range.base = runner->bases[operand];
    if (walk_find(walk, range) != values)
        walk_scatter(walk, range, values);
}

void runner_run_step(struct runner *runner, const struct step *step, struct walk_range range)
{
    if (step->kind == STEP_LOOP)
        runner->views[step->out] = run_loop(runner, step, range);
    else if (step->kind == STEP_LOAD)
        runner->views[step->out] = run_load(runner, step, range);
    else if (step->kind == STEP_GATHER)
        runner->views[step->out] = run_gather(runner, step, range.count);
    else if (step->kind == STEP_SCATTER)
        run_scatter(runner, step, range.count);
    else
        runner->views[step->out] = run_scalar(runner, step);
}

void runner_run_block(struct runner *runner, enum level level, uint64_t first, size_t count)
{
    const struct program *program = runner->program;
    const struct phase *phase = program->phase;
    const struct step *end = program->steps + program->level_starts[level + 1];
    struct walk_range range = {.first = first, .count = count};

    for (const struct step *step = program->steps + program->level_starts[level]; step < end;
         step++)
        runner_run_step(runner, step, range);
    for (uint32_t i = scatter_count(phase); i < phase->store_count; i++) {
        uint32_t operand = phase->stores[i].operand;

        if (phase->operands[operand].level == level)
            run_store(runner, operand, runner->views[program->stored[i]], range);
    }
}

static void locate_operands(struct runner *runner)
{
    const struct phase *phase = runner->program->phase;

    for (uint32_t i = 0; i < phase->operand_count; i++) {
        runner->bases[i] = call_address(&runner->call, &phase->operands[i]);
        runner->shared[i] = false;
    }
    /* Operands overlap exactly or not at all, so comparing their first addresses is enough. */
    for (uint32_t store = 0; store < phase->store_count; store++) {
        uint32_t stored = phase->stores[store].operand;

        for (uint32_t i = 0; i < phase->operand_count; i++) {
            if (i != stored && runner->bases[i] == runner->bases[stored])
                runner->shared[i] = runner->shared[stored] = true;
        }
    }
}

static void spread_call_values(const struct runner *runner)
{
    const struct program *program = runner->program;
    const struct phase *phase = program->phase;
    uint64_t width = MAX(phase->width, (uint64_t)phase->segments.count);
    size_t count = MIN(program->block, phase->rows * MAX(width, 1));

    for (uint32_t i = 0; i < program->level_starts[LEVEL_CALL + 1]; i++) {
        const struct step *step = &program->steps[i];
        char *home = runner_register(runner, step->out);

        if (step->spread)
            copy_strided(home, 1, home, 0, count, step->sizes[0]);
    }
}

void runner_start(struct runner *runner, const struct program *program,
                  const struct tile_args *call)
{
    runner->program = program;
    runner->call = *call;
    runner->views = (const void **)(runner + 1);
    runner->registers = (char *)runner + registers_offset(program);
    runner->reduction_space = runner_register(runner, program->register_count);
    for (uint32_t i = 0; i < program->reduction_count; i++) {
        uint32_t out = program->reductions[i].out;
        runner->views[out] = runner_register(runner, out);
    }
    locate_operands(runner);
    runner_run_block(runner, LEVEL_CALL, 0, 1);
    spread_call_values(runner);
}

void runner_run_span(struct runner *runner, uint64_t first, uint64_t end)
{
    size_t block = runner->program->block;

    for (; first < end; first += block)
        runner_run_block(runner, LEVEL_ELEMENT, first, MIN(block, end - first));
}

/* Goes down the tile in narrow strips, so that a transposed operand's cache lines are used whole
   before they are evicted. */
static void run_strips(struct runner *runner, uint64_t first, uint64_t end)
{
    uint64_t line = runner->program->strip_line;
    size_t width = STRIP_WIDTH;

    for (uint64_t column = 0; column < line; column += width) {
        for (uint64_t start = first - first % line + column; start < end; start += line)
            runner_run_span(runner, MAX(start, first), MIN(start + MIN(width, line - column), end));
    }
}

void runner_run_tile(struct runner *runner, uint64_t tile)
{
    const struct program *program = runner->program;

    if (program->phase->skeleton == SKELETON_SELECT) {
        select_tile(runner);
        return;
    }
    if (program->phase->segments.count) {
        segments_run_tile(runner);
        return;
    }
    if (program->reduction_count > 0) {
        reduce_tile(runner, tile);
        return;
    }

    uint64_t first = tile * program->tiling.tile_width;
    uint64_t end = MIN(first + program->tiling.tile_width, program->phase->width);
    for_each_target(runner, scatter_begin);
    if (program->strip_line)
        run_strips(runner, first, end);
    else
        runner_run_span(runner, first, end);
    for_each_target(runner, scatter_end);
}
