#include "daemon/cpu/routine_phase.h"

#include <pthread.h>
#include <string.h>
#include <sys/param.h>

enum {
    COST_PER_BYTE = 200, /* picoseconds, like a program's costs */
    COST_PER_OPERATION = 1000,
    CONVERTED_AT_ONCE = 512,
};

static atomic_bool found[ROUTINE_COUNT];

enum status routine_find(enum routine_kind kind, struct failure *failure)
{
    const struct cpu_routine *code = cpu_routine_of(kind);
    enum status status = code->find ? code->find(failure) : STATUS_OK;
    found[kind] = !status;
    return status;
}

bool routine_is_found(enum routine_kind kind)
{
    return found[kind];
}

enum status routine_phase_build(struct program *program, struct failure *failure)
{
    const struct routine *routine = program->phase->routine;
    const struct cpu_routine *code = cpu_routine_of(routine->kind);
    if ((code->admit && code->admit(routine, failure)) || routine_find(routine->kind, failure))
        return failure->status;
    code->prepare(routine, &program->cut);

    double cost = COST_PER_BYTE * routine_bytes(routine) + COST_PER_OPERATION * routine->operations;
    program->tiling = tiling_of_routine(program->cut.tile_count);
    program->tiling.copying_tiles = program->cut.copying_tiles;
    program->partial_bytes = MAX(program->cut.shared_bytes, 1); /* so that it gets `arrivals` */
    program->tile_cost = (uint64_t)MIN(cost / (double)program->cut.tile_count, 1e18);
    if (program->cut.tile_ns)
        program->tile_cost = 1000 * program->cut.tile_ns;
    return STATUS_OK;
}

void routine_phase_run(const struct program *program, const struct tile_args *call, uint64_t tile,
                       void *scratch)
{
    const struct phase *phase = program->phase;
    struct routine_tile work = {
        .routine = phase->routine,
        .cut = &program->cut,
        .index = tile,
        .shared = call->partials,
        .scratch = scratch,
        .arrivals = call->arrivals,
        .verdict = call->verdict,
    };
    for (uint32_t i = 0; i < phase->operand_count; i++)
        work.arrays[i] = pointer_to(call_address(call, &phase->operands[i]));
    for (uint32_t i = 0; i < ROUTINE_MAX_NUMBERS; i++)
        work.numbers[i] = routine_number(phase->routine, i, call->parameters);
    cpu_routine_of(phase->routine->kind)->run(&work);
}

static struct loops best_loops;

static void find_loops(void)
{
    loops_init(&best_loops, isa_best());
}

const struct loops *routine_loops(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_loops);
    return &best_loops;
}

/* The loops that lead from one stored dtype to another, in order; some may be NULL. */
static void find_route(loop_fn *route[4], enum dtype to, enum dtype from)
{
    const struct loops *loops = routine_loops();
    enum dtype computed = dtype_computed_as(from), wide = dtype_computed_as(to);
    bool is_narrow = wide != to;
    if (is_narrow && dtype_size(computed) >= 4 && computed != DTYPE_FLOAT32)
        wide = DTYPE_FLOAT64; /* so that it is rounded only once */
    route[0] = loops->element[OP_LOAD][from];
    route[1] = computed == wide ? NULL : loops->cast[computed][wide];
    route[2] = is_narrow && wide == DTYPE_FLOAT64 ? loops->element[OP_NARROW][wide] : NULL;
    route[3] = is_narrow ? loops->element[OP_NARROW][to] : NULL;
}

void routine_convert(void *to, enum dtype to_dtype, const void *from, enum dtype from_dtype,
                     uint64_t count)
{
    size_t to_size = dtype_size(to_dtype), from_size = dtype_size(from_dtype);
    if (to_dtype == from_dtype) {
        memcpy(to, from, count * to_size);
        return;
    }
    loop_fn *route[4];
    find_route(route, to_dtype, from_dtype);

    /* Loops read and write past their count, up to a multiple of LOOP_GRAIN. So they work between
       two buffers, and not on the arrays. */
    union scalar buffers[2][CONVERTED_AT_ONCE];
    for (uint64_t done = 0; done < count; done += CONVERTED_AT_ONCE) {
        size_t length = MIN(count - done, CONVERTED_AT_ONCE), at = 0;
        memcpy(buffers[0], (const char *)from + done * from_size, length * from_size);
        for (size_t i = 0; i < 4; i++) {
            if (!route[i])
                continue;
            route[i](buffers[!at], buffers[at], buffers[at], buffers[at], length);
            at = !at;
        }
        memcpy((char *)to + done * to_size, buffers[at], length * to_size);
    }
}
