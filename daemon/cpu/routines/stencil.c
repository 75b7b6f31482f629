/* Works on a run of one output row at a time, from stretches of input that it has widened. Each of
   those is a step. A tile is some whole runs or, of a large window, some steps of one run. */
#include "daemon/ir/routines/stencil.h"
#include "daemon/cpu/routines/turns.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

enum {
    /* The most input elements that a run's outputs span, and likewise a group of a row's taps. */
    REACH = 4096,
    STRETCH_BYTES = 2 * REACH * sizeof(double),
    TILE_TAPS = 1 << 19,
    STEP_TAPS = 64, /* that take as long as starting a step */
    TAPS_PER_NS = 2,
    LEAST_COLUMNS = 128, /* of a run, if the rows have as many */
    BAND_RUNS = 256,     /* that go through a large window together */
};

enum {
    SETTING_RUN_COLUMNS,
    SETTING_TILE_RUNS,
    SETTING_TILE_STEPS,
};

struct stencil_scratch {
    char results[STRETCH_BYTES];
    char weights[STRETCH_BYTES];
    char rows[3][STRETCH_BYTES];
};

struct stencil_rows {
    const struct stencil *stencil;
    const struct row_loops *loops;
    struct stencil_scratch *scratch;
    const char *plane;
    const char *weight;
    union scalar outside;       /* the value that lies around a plane */
    int64_t row, column, count; /* of the outputs */
};

/* In the dtype that the work is done in. */
struct row_loops {
    enum dtype dtype;
    void (*fill)(void *to, int64_t count, const union scalar *value);
    void (*raise)(void *results, const void *row, int64_t stride, int64_t count);
    void (*weigh)(void *results, const void *row, const void *weights, int64_t taps, int64_t count);
    void (*average)(struct stencil_scratch *scratch, int64_t first, int64_t end);
};

/* NOLINTBEGIN(bugprone-macro-parentheses): T is a type */
#define ORDER_LOOPS(T, is_nan)                                                           \
    static void fill_##T(void *to, int64_t count, const union scalar *value)             \
    {                                                                                    \
        for (int64_t i = 0; i < count; i++)                                              \
            ((T *)to)[i] = *(const T *)value;                                            \
    }                                                                                    \
    static void raise_##T(void *results, const void *row, int64_t stride, int64_t count) \
    {                                                                                    \
        T *restrict best = results;                                                      \
        const T *restrict x = row;                                                       \
        for (int64_t i = 0; i < count; i++) {                                            \
            T value = x[i * stride], so_far = best[i];                                   \
            best[i] = value <= so_far || is_nan(so_far) ? so_far : value;                \
        }                                                                                \
    }

#define FLOAT_LOOPS(T)                                                                       \
    ORDER_LOOPS(T, isnan)                                                                    \
    static void weigh_##T(void *results, const void *row, const void *weights, int64_t taps, \
                          int64_t count)                                                     \
    {                                                                                        \
        T *restrict sums = results;                                                          \
        const T *restrict x = row, *restrict w = weights;                                    \
        for (int64_t v = 0; v < taps; v++)                                                   \
            for (int64_t i = 0; i < count; i++)                                              \
                sums[i] += x[i + v] * w[v];                                                  \
    }                                                                                        \
    static void average_##T(struct stencil_scratch *scratch, int64_t first, int64_t end)     \
    {                                                                                        \
        T *y = (T *)scratch->results;                                                        \
        const T *up = (T *)scratch->rows[0], *mid = (T *)scratch->rows[1];                   \
        const T *down = (T *)scratch->rows[2];                                               \
        for (int64_t i = first; i < end; i++)                                                \
            y[i] = (up[i + 1] + down[i + 1] + mid[i] + mid[i + 2]) * (T)0.25;                \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

#define NEVER(value) false
ORDER_LOOPS(int64_t, NEVER)
ORDER_LOOPS(uint64_t, NEVER)
FLOAT_LOOPS(float)
FLOAT_LOOPS(double)

static const struct row_loops *loops_for(enum dtype dtype)
{
    static const struct row_loops all[] = {
        {DTYPE_INT64, fill_int64_t, raise_int64_t, NULL, NULL},
        {DTYPE_UINT64, fill_uint64_t, raise_uint64_t, NULL, NULL},
        {DTYPE_FLOAT32, fill_float, raise_float, weigh_float, average_float},
        {DTYPE_FLOAT64, fill_double, raise_double, weigh_double, average_double},
    };
    if (dtype_is_integer(dtype))
        return &all[dtype_kind(dtype) == KIND_UNSIGNED];
    return &all[dtype == DTYPE_FLOAT64 ? 3 : 2];
}

/* For a pool, the least value of the stored dtype: a window may hold nothing else. */
static union scalar outside_of(const struct stencil *stencil)
{
    enum dtype dtype = stencil->dtype;
    if (stencil->operation != STENCIL_MAX_POOL || dtype_kind(dtype) == KIND_UNSIGNED)
        return (union scalar){0};
    if (dtype_is_integer(dtype))
        return (union scalar){.u64 = UINT64_MAX << (8 * dtype_size(dtype) - 1)};
    return dtype == DTYPE_FLOAT64 ? (union scalar){.f64 = -INFINITY}
                                  : (union scalar){.f32 = -INFINITY};
}

static void fill_outside(const struct stencil_rows *run, void *to, int64_t count)
{
    run->loops->fill(to, count, &run->outside);
}

/* Reads `count` elements of a row. Any of them may lie outside the plane. */
static void read_stretch(const struct stencil_rows *run, char *to, int64_t row, int64_t column,
                         int64_t count)
{
    const struct stencil *stencil = run->stencil;
    int64_t size = dtype_size(run->loops->dtype), width = stencil->across.input;
    int64_t first = MAX(-column, 0), end = MIN(width - column, count);
    if (row < 0 || row >= stencil->down.input || first >= end) {
        fill_outside(run, to, count);
        return;
    }
    fill_outside(run, to, first);
    routine_convert(to + first * size, run->loops->dtype,
                    run->plane + (row * width + column + first) * dtype_size(stencil->dtype),
                    stencil->dtype, (uint64_t)(end - first));
    fill_outside(run, to + end * size, count - end);
}

/* Takes in `taps` taps of the window's row `u`, from the tap `first` on. */
static void take_taps(const struct stencil_rows *run, int64_t u, int64_t first, int64_t taps)
{
    const struct window_axis *down = &run->stencil->down, *across = &run->stencil->across;
    struct stencil_scratch *scratch = run->scratch;
    enum dtype stored = run->stencil->dtype, wide = run->loops->dtype;
    read_stretch(run, scratch->rows[0],
                 run->row * down->stride - down->padding + u * down->dilation,
                 run->column * across->stride - across->padding + first * across->dilation,
                 (run->count - 1) * across->stride + (taps - 1) * across->dilation + 1);
    if (run->stencil->operation == STENCIL_BLUR) {
        routine_convert(scratch->weights, wide,
                        run->weight + (u * across->size + first) * dtype_size(stored), stored,
                        (uint64_t)taps);
        run->loops->weigh(scratch->results, scratch->rows[0], scratch->weights, taps, run->count);
        return;
    }
    for (int64_t v = 0; v < taps; v++)
        run->loops->raise(scratch->results,
                          scratch->rows[0] + v * across->dilation * dtype_size(wide),
                          across->stride, run->count);
}

/* The taps of a window's row that one step takes. */
static int64_t step_taps(const struct window_axis *across)
{
    return MIN(MAX(REACH / across->dilation, 1), across->size);
}

static int64_t step_count(const struct stencil *stencil)
{
    return stencil->down.size * howmany(stencil->across.size, step_taps(&stencil->across));
}

static void slide(const struct stencil_rows *run, int64_t step, int64_t end)
{
    const struct window_axis *across = &run->stencil->across;
    int64_t group = step_taps(across), groups = howmany(across->size, group);
    if (step == 0)
        fill_outside(run, run->scratch->results, run->count);
    for (; step < end; step++) {
        int64_t first = step % groups * group;
        take_taps(run, step / groups, first, MIN(group, across->size - first));
    }
}

static void relax(const struct stencil_rows *run)
{
    const struct stencil *stencil = run->stencil;
    read_stretch(run, run->scratch->results, run->row, run->column, run->count);
    if (run->row == 0 || run->row == stencil->down.input - 1)
        return;
    for (int64_t r = 0; r < 3; r++)
        read_stretch(run, run->scratch->rows[r], run->row + r - 1, run->column - 1, run->count + 2);
    run->loops->average(run->scratch, run->column == 0,
                        MIN(run->count, stencil->across.input - 1 - run->column));
}

static int64_t run_count(const struct stencil *stencil, const struct routine_cut *cut)
{
    return stencil->planes * stencil->down.output *
           howmany(stencil->across.output, cut->settings[SETTING_RUN_COLUMNS]);
}

/* Moves to run number `index`, and gives the address of its outputs. */
static char *find_run(const struct routine_tile *tile, struct stencil_rows *run, int64_t index)
{
    const struct stencil *stencil = run->stencil;
    int64_t size = dtype_size(stencil->dtype), width = stencil->across.output;
    int64_t columns = tile->cut->settings[SETTING_RUN_COLUMNS], across = howmany(width, columns);
    int64_t line = index / across, plane = line / stencil->down.output;
    run->plane =
        (char *)tile->arrays[0] + plane * stencil->down.input * stencil->across.input * size;
    run->row = line % stencil->down.output;
    run->column = index % across * columns;
    run->count = MIN(columns, width - run->column);
    return (char *)tile->arrays[tile->routine->input_count] + (line * width + run->column) * size;
}

static void store_run(const struct stencil_rows *run, char *y)
{
    routine_convert(y, run->stencil->dtype, run->scratch->results, run->loops->dtype,
                    (uint64_t)run->count);
}

/* Turns go by band, then by part of the window, then by run. */
static void take_turn(const struct routine_tile *tile, struct stencil_rows *run)
{
    int64_t steps = step_count(run->stencil), each = tile->cut->settings[SETTING_TILE_STEPS];
    int64_t turn = (int64_t)turn_draw(tile), band_turns = BAND_RUNS * howmany(steps, each);
    int64_t first = turn / band_turns * BAND_RUNS;
    int64_t runs = MIN(BAND_RUNS, run_count(run->stencil, tile->cut) - first);
    int64_t step = turn % band_turns / runs * each, place = turn % band_turns % runs;
    char *y = find_run(tile, run, first + place);
    double *kept = (double *)tile->shared + place * tile->cut->settings[SETTING_RUN_COLUMNS];
    size_t bytes = (size_t)run->count * dtype_size(run->loops->dtype);

    turn_await(tile, (uint64_t)(turn - place));
    if (step)
        memcpy(run->scratch->results, kept, bytes);
    slide(run, step, MIN(step + each, steps));
    if (step + each < steps)
        memcpy(kept, run->scratch->results, bytes);
    else
        store_run(run, y);
    turn_end(tile);
}

static void run_tile(const struct routine_tile *tile)
{
    struct stencil stencil = stencil_of(tile->routine);
    struct stencil_rows run = {&stencil, loops_for(stencil.dtype), tile->scratch,
                               .weight = tile->arrays[1], .outside = outside_of(&stencil)};
    if (tile->cut->shared_bytes) {
        take_turn(tile, &run);
        return;
    }
    int64_t runs = tile->cut->settings[SETTING_TILE_RUNS], first = (int64_t)tile->index * runs;
    int64_t end = MIN(first + runs, run_count(&stencil, tile->cut)), steps = step_count(&stencil);
    for (int64_t index = first; index < end; index++) {
        char *y = find_run(tile, &run, index);
        if (stencil.operation == STENCIL_JACOBI)
            relax(&run);
        else
            slide(&run, 0, steps);
        store_run(&run, y);
    }
}

static void prepare(const struct routine *routine, struct routine_cut *cut)
{
    struct stencil stencil = stencil_of(routine);
    const struct window_axis *across = &stencil.across;
    int64_t columns = MAX(TILE_TAPS / (stencil.down.size * across->size), LEAST_COLUMNS);
    columns = MIN(MIN(columns, across->output), MAX(REACH / across->stride, 1));
    /* A tap takes about as long for one column as for eight. */
    int64_t step_cost = MAX(columns, 8) * step_taps(across) + STEP_TAPS;
    int64_t steps = step_count(&stencil), each = MIN(howmany(2 * TILE_TAPS, step_cost), steps);
    cut->settings[SETTING_RUN_COLUMNS] = columns;
    int64_t runs = run_count(&stencil, cut);
    int64_t tile_runs = MIN(howmany(TILE_TAPS, each * step_cost), runs);
    cut->settings[SETTING_TILE_RUNS] = tile_runs;
    cut->settings[SETTING_TILE_STEPS] = each;
    cut->tile_count = (uint64_t)(howmany(runs, tile_runs) * howmany(steps, each));
    cut->tile_ns = (uint64_t)(tile_runs * each * step_cost / TAPS_PER_NS);
    if (each < steps)
        cut->shared_bytes = (uint64_t)(MIN(runs, BAND_RUNS) * columns) * sizeof(double);
}

const struct cpu_routine cpu_stencil = {.prepare = prepare, .run = run_tile};
