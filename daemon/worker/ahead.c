#include "daemon/worker/ahead.h"

#include "daemon/operators/resolve.h"
#include "daemon/worker/health.h"
#include "daemon/worker/suspects.h"
#include "daemon/worker/worker.h"
#include "proto/clock.h"

#include <malloc.h>

enum {
    QUIET_MS = 500, /* with no call or request, before each step */
    MOST_RANK = 4,
};

/* Nobody's, so that a crash here stops this work, and blames no user. */
static const fingerprint AHEAD = (uint64_t)UINT32_MAX << 32 | 1;

#define OF(dtype) (1U << DTYPE_##dtype)
#define WIDE (OF(FLOAT32) | OF(FLOAT64))
#define NARROW (OF(FLOAT16) | OF(BFLOAT16))
#define INTEGERS (OF(INT32) | OF(INT64))
#define ATTENTION(causal) "scaled_dot_product_attention(x, x, x, is_causal=" causal ")"

_Static_assert(DTYPE_COUNT <= 32, "each dtype has a bit");

/* A kernel holds no size, so a few shapes choose all the usual ones. The most used come first. */
static const struct usual_program {
    const char *text;
    uint32_t dtypes;
    uint32_t halvings;        /* of the first side, each of which gives another shape */
    int64_t shape[MOST_RANK]; /* of x, up to the first 0 */
} USUAL[] = {
    {"cumsum(x)", WIDE | INTEGERS | OF(BOOL), 14, {1 << 24}},
    {"x @ x", WIDE | NARROW, 0, {512, 512}},
    {"sort(x)", WIDE | INTEGERS, 14, {1 << 22}},
    {"argsort(x)", WIDE | INTEGERS, 14, {1 << 22}},
    {"values, indices = topk(x, 10)", WIDE | NARROW, 12, {1 << 12, 1 << 15}},
    {"counts, edges = histogram(x, 100)", WIDE, 0, {1 << 20}},
    {"bincount(x, minlength=256)", INTEGERS | OF(UINT8), 0, {1 << 20}},
    {"median(x, axis=1)", WIDE, 0, {1024, 1024}},
    {"x @ x", WIDE, 0, {1024, 1024}},
    {"x @ x", WIDE, 0, {601, 601}},
    {"x @ x[:63]", WIDE, 6, {1 << 16, 63}},
    {"cumsum(x, axis=1)", WIDE, 10, {1 << 14, 1 << 10}},
    {"cumsum(x, axis=0)", WIDE, 10, {1 << 14, 1 << 10}},
    {ATTENTION("False"), NARROW | OF(FLOAT32), 0, {4, 8, 128, 64}},
    {ATTENTION("True"), NARROW | OF(FLOAT32), 0, {4, 8, 128, 64}},
    {ATTENTION("False"), NARROW, 0, {4, 8, 128, 128}},
    {ATTENTION("True"), NARROW, 0, {4, 8, 128, 128}},
    {ATTENTION("True"), OF(FLOAT16), 0, {8, 16, 2048, 64}}, /* cuDNN */
};

/* The program, and the layout of its input; NULL past the last step. */
static const struct usual_program *find_step(uint32_t step, struct layout *layout)
{
    for (const struct usual_program *usual = USUAL; usual < USUAL + sizeof USUAL / sizeof *USUAL;
         usual++) {
        for (uint32_t dtypes = usual->dtypes; dtypes; dtypes &= dtypes - 1) {
            if (step > usual->halvings) {
                step -= usual->halvings + 1;
                continue;
            }
            *layout = (struct layout){.dtype = (enum dtype)__builtin_ctz(dtypes)};
            while (layout->rank < MOST_RANK && usual->shape[layout->rank])
                layout->rank++;
            int64_t stride = dtype_size(layout->dtype);
            for (uint32_t i = layout->rank; i--; stride *= usual->shape[i]) {
                layout->shape[i] = usual->shape[i] >> (i ? 0 : step);
                layout->strides[i] = stride;
            }
            return usual;
        }
    }
    return NULL;
}

bool ahead_has_step(uint32_t step)
{
    struct layout unused;
    return find_step(step, &unused);
}

enum status ahead_plan(uint32_t step, uint64_t fused_row_bytes, struct plan **plan,
                       struct failure *failure)
{
    struct plan_input x = {.name = "x"};
    struct plan_request request = {.program = find_step(step, &x.layout)->text,
                                   .input_count = 1,
                                   .inputs = &x,
                                   .fused_row_bytes = fused_row_bytes};
    return plan_program_or_operator(&request, plan, failure);
}

/* A failure, as for a missing library, is left for the first call that meets it to report. */
static void take_step(struct task *task)
{
    struct worker *worker = container_of(task, struct worker, ahead.task);
    struct board_build *build = build_enter(worker->board, AHEAD, false);
    struct failure failure;
    struct plan *plan;
    enum status status =
        ahead_plan(worker->ahead.next, worker->traits.fused_row_bytes, &plan, &failure);
    if (!status) {
        status = worker->table->tiers->compile_ahead(worker->backend, plan, &failure);
        plan_destroy(plan);
    }
    worker->ahead.status = status;
    build_leave(build);
    malloc_trim(0); /* a library unpacks its kernels in large blocks */
}

static uint64_t ms_to_wait(const struct worker *worker)
{
    if (worker->tasks.running_count || scheduler_has_launches(worker->scheduler) ||
        worker->table->tiers->is_starting(worker->backend))
        return QUIET_MS;
    uint64_t quiet_ms = (clock_ns() - worker->served_ns) / 1000000;
    return quiet_ms < QUIET_MS ? QUIET_MS - quiet_ms : 0;
}

static void go_on(uv_timer_t *timer)
{
    struct worker *worker = container_of(timer, struct worker, ahead.timer);
    if (worker->stopping || !ahead_has_step(worker->ahead.next))
        return;
    uint64_t wait_ms = ms_to_wait(worker);
    if (wait_ms)
        uv_timer_start(timer, go_on, wait_ms, 0);
    else
        task_start(&worker->tasks, &worker->ahead.task);
}

static void after_step(struct task *task)
{
    struct worker *worker = container_of(task, struct worker, ahead.task);
    if (worker->ahead.status == STATUS_DEVICE)
        health_check_device(worker);
    worker->ahead.next++;
    go_on(&worker->ahead.timer);
}

/* A build on trial would wait for this work, and it may be what crashed. */
static bool has_compiler_crashed(const struct board *board)
{
    for (uint32_t i = 0; i < board->suspect_count; i++) {
        if (board->suspects[i].is_built_alone)
            return true;
    }
    return false;
}

void ahead_start(struct worker *worker)
{
    if (!worker->traits.compiles_ahead || has_compiler_crashed(worker->board))
        return;
    worker->ahead.task = (struct task){.kind = TASK_AHEAD, .run = take_step, .done = after_step};
    uv_timer_start(&worker->ahead.timer, go_on, QUIET_MS, 0);
    uv_unref((uv_handle_t *)&worker->ahead.timer);
}
