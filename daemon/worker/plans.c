#include "daemon/worker/plans.h"

#include "daemon/operators/resolve.h"
#include "daemon/worker/executables.h"
#include "daemon/worker/hash.h"
#include "daemon/worker/health.h"
#include "daemon/worker/stream.h"
#include "daemon/worker/suspects.h"
#include "daemon/worker/worker.h"
#include "proto/clock.h"
#include "proto/convert.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
    /* The most work of a plan that the loop builds itself, at about 0.2 us for each unit. */
    WORK_WHEN_ALONE = 1200,
    WORK_BESIDE_OTHERS = 200,
    KEY_BYTES_PER_WORK = 8,
    WORK_OF_RECALLING = 20, /* one phase */
    /* Guesses at what a backend keeps for each phase and node, and a library for its plan. */
    PHASE_WEIGHT = 4 << 10,
    NODE_WEIGHT = 128,
    ROUTINE_WEIGHT = 64 << 10,
    STORING_MEMORY_SHARE = 8, /* a call takes at most this part of a device only to be faster */
    SOURCE_MAX_BYTES = LIMIT_MESSAGE_BYTES - 32768, /* with the guard; the rest is far smaller */
};

_Static_assert(GUARD_MAX_STEPS * sizeof(struct guard_step) <= SOURCE_MAX_BYTES, "a guard must fit");

static uint64_t hash_start(uint32_t uid)
{
    return hash_more(HASH_START, &uid, sizeof uid);
}

/* Of the text and the inputs' dtypes, so that other sizes do not get a refused program through. */
static fingerprint fingerprint_of(uint32_t uid, const Wire__Prepare *request)
{
    uint64_t hash = hash_more(hash_start(uid), request->program, strlen(request->program) + 1);
    for (size_t i = 0; i < request->n_inputs; i++) {
        const Wire__Layout *layout = request->inputs[i]->layout;
        if (layout)
            hash = hash_more(hash, &layout->dtype, sizeof layout->dtype);
    }
    return (uint64_t)uid << 32 | (uint32_t)(hash ^ hash >> 32) | 1;
}

/* ---- The steps of a build, on any thread ---- */

static const Wire__Argument *input_of(const Wire__Prepare *message, size_t number)
{
    return number < message->n_inputs ? message->inputs[number]
                                      : message->extra_scalars[number - message->n_inputs];
}

static enum status read_arguments(const struct prepared *prepared, struct plan_input *inputs,
                                  struct plan_output *outputs, struct failure *failure)
{
    const Wire__Prepare *message = prepared->request;
    for (size_t i = 0; i < message->n_inputs + message->n_extra_scalars; i++) {
        const Wire__Argument *input = input_of(message, i);
        inputs[i] = (struct plan_input){.name = input->name,
                                        .scalar = input->scalar,
                                        .repacked = input->repacked,
                                        .reordered = input->reordered};
        bool has_own = input->value.len == sizeof inputs[i].value;
        inputs[i].has_value = has_own || prepared->value_count;
        if (has_own)
            memcpy(&inputs[i].value, input->value.data, input->value.len);
        else if (prepared->value_count)
            inputs[i].value = prepared->values[i];
        if (layout_from_wire(input->layout, &inputs[i].layout, failure))
            return failure->status;
    }
    for (size_t i = 0; i < message->n_outputs; i++) {
        const Wire__Argument *output = message->outputs[i];
        outputs[i] = (struct plan_output){
            .name = output->name, .twins = output->twins, .copied = output->copied};
        if (output->scalar)
            return fail(failure, STATUS_INVALID, "an output must be an array, not a scalar");
        if (output->layout && layout_from_wire(output->layout, &outputs[i].layout, failure))
            return failure->status;
    }
    return STATUS_OK;
}

static enum status make_plan(struct prepared *prepared, uint64_t most_work, struct failure *failure)
{
    struct plan_input inputs[LIMIT_VALUES];
    struct plan_output outputs[LIMIT_OUTPUTS];
    if (!prepared->request)
        prepared->request = wire__prepare__unpack(NULL, prepared->key_length, prepared->key);
    if (!prepared->request)
        return fail_no_memory(failure);
    if (read_arguments(prepared, inputs, outputs, failure))
        return failure->status;

    struct plan_request request = {
        .program = prepared->request->program,
        .input_count = (uint32_t)prepared->request->n_inputs,
        .extra_count = (uint32_t)prepared->request->n_extra_scalars,
        .output_count = (uint32_t)prepared->request->n_outputs,
        .inputs = inputs,
        .outputs = outputs,
        .fused_row_bytes = prepared->worker->traits.fused_row_bytes,
        .prefers_products = prepared->worker->traits.prefers_products,
        .crosswise_width = prepared->worker->traits.crosswise_width,
        .pass_loads = prepared->worker->traits.pass_loads,
        .fixes_slices = prepared->request->fixes_slices,
        .copy_outputs = prepared->copies.outputs,
        .copied_arguments = prepared->copies.arguments,
        .updated_in_place = prepared->copies.updated_in_place,
        .most_work = most_work,
    };
    return plan_program_or_operator(&request, &prepared->plan, failure);
}

static const char *variant_of(const struct prepared *prepared)
{
    return *prepared->request->variant ? prepared->request->variant : NULL;
}

static const struct plan *storing_plan(const struct prepared *prepared)
{
    const struct plan *plan = prepared->plan->storing;
    uint64_t most_bytes = prepared->worker->traits.device.memory_bytes / STORING_MEMORY_SHARE;
    return plan && plan->temporary_bytes <= most_bytes ? plan : NULL;
}

/* A compiler's crash is tried again at once, since the trial ends after a few calls. */
static struct executable_order order_of(const struct prepared *prepared)
{
    return (struct executable_order){
        .plan = prepared->plan,
        .storing = storing_plan(prepared),
        .variant = variant_of(prepared),
        .is_final =
            prepared->request->want_source || prepared->copies.is_compiled || prepared->is_on_trial,
    };
}

/* Leaves a plan that needs no compiler compiled. */
static void plan_and_recall(struct prepared *prepared, uint64_t most_work)
{
    prepared->failure.status = make_plan(prepared, most_work, &prepared->failure);
    if (!prepared->plan || prepared->request->describe_only)
        return;
    prepared->failure.status = plan_check_lengths(prepared->plan, &prepared->failure);
    if (!prepared->failure.status && !prepared->request->want_source)
        prepared->compiled = executable_recall(prepared->worker, order_of(prepared));
}

static void run_planner(struct task *task)
{
    struct prepared *prepared = container_of(task, struct prepared, task);
    struct board_build *build =
        build_enter(prepared->worker->board, prepared->program, prepared->is_on_trial);
    plan_and_recall(prepared, 0);
    build_leave(build);
}

static enum status compile(struct prepared *prepared, struct failure *failure)
{
    const struct worker *worker = prepared->worker;
    enum status status =
        executable_compile(worker, order_of(prepared), &prepared->compiled, failure);
    if (status || !prepared->request->want_source || !worker->table->source)
        return status;
    prepared->source = worker->table->source(worker->backend, prepared->compiled);
    if (!prepared->source)
        return fail_no_memory(failure);
    size_t room = SOURCE_MAX_BYTES - prepared->plan->guard.step_count * sizeof(struct guard_step);
    prepared->source[strnlen(prepared->source, room)] = '\0';
    return STATUS_OK;
}

static void run_compiler(struct task *task)
{
    struct prepared *prepared = container_of(task, struct prepared, task);
    struct board_build *build =
        build_enter(prepared->worker->board, prepared->program, prepared->is_on_trial);
    prepared->failure.status = compile(prepared, &prepared->failure);
    build_leave(build);
}

/* ---- A plan's life ---- */

static size_t weight_of(const struct prepared *prepared)
{
    size_t weight = sizeof *prepared + prepared->key_length +
                    prepared->value_count * sizeof *prepared->values +
                    (prepared->plan->input_count + prepared->plan->output_count) *
                        sizeof *prepared->plan->arguments;
    for (const struct plan *plan = prepared->plan; plan; plan = plan->storing) {
        for (const struct phase *phase = plan->phases; phase < plan->phases + plan->phase_count;
             phase++)
            weight += sizeof *phase + PHASE_WEIGHT +
                      phase->node_count * (sizeof *phase->nodes + NODE_WEIGHT) +
                      phase->operand_count * sizeof *phase->operands +
                      (phase->routine ? ROUTINE_WEIGHT : 0);
    }
    return weight + (prepared->source ? strlen(prepared->source) : 0);
}

static void release_executable(const struct worker *worker, struct executable *executable)
{
    if (executable && !--executable->holds)
        executable_discard(worker, executable);
}

void prepared_set_executable(struct prepared *prepared, struct executable *executable)
{
    release_executable(prepared->worker, prepared->executable);
    executable->holds = 1;
    prepared->executable = executable;
}

struct executable *prepared_latest(struct prepared *prepared)
{
    struct executable *renewed = executable_renew(prepared->worker, prepared->executable);
    if (renewed)
        prepared_set_executable(prepared, renewed);
    return prepared->executable;
}

void prepared_unpin(struct prepared *prepared, struct executable *executable)
{
    release_executable(prepared->worker, executable);
    prepared_release(prepared);
}

void prepared_release(struct prepared *prepared)
{
    if (!prepared || --prepared->holds)
        return;
    for (uint32_t i = 0; i < PLAN_MAX_WITH_COPIES; i++)
        prepared_release(prepared->with_copies[i]);
    tenant_refund(prepared->tenant, QUOTA_PLAN_BYTES, prepared->weight);
    release_executable(prepared->worker, prepared->executable);
    if (prepared->plan)
        plan_destroy(prepared->plan);
    free(prepared->source);
    free(prepared);
}

/* ---- Building ---- */

static void finish_build(struct prepared *prepared)
{
    struct plan_cache *cache = &prepared->worker->plans;
    struct failure *failure = &prepared->failure;
    if (prepared->compiled)
        prepared_set_executable(prepared, prepared->compiled);
    if (prepared->request)
        wire__prepare__free_unpacked(prepared->request, NULL);
    prepared->compiled = NULL;
    prepared->request = NULL;
    prepared->building = false;
    tenant_refund(prepared->tenant, QUOTA_COMPILES, 1);
    if (!failure->status)
        failure->status = plan_cache_charge(cache, prepared, weight_of(prepared), failure);
    prepared->ready = !failure->status;
    if (!prepared->ready)
        plan_cache_remove(cache, prepared);

    for (struct list *link; (link = list_pop(&prepared->waiters));) {
        struct plan_waiter *waiter = container_of(link, struct plan_waiter, link);
        waiter->awaited = NULL;
        waiter->done(waiter, prepared);
    }
    prepared_release(prepared);
}

static void after_compiler(struct task *task)
{
    struct prepared *prepared = container_of(task, struct prepared, task);
    if (prepared->failure.status == STATUS_DEVICE)
        health_check_device(prepared->worker);
    finish_build(prepared);
}

static void give_up(struct prepared *prepared)
{
    failure_set(&prepared->failure, STATUS_CANCELLED, "nobody waits for the plan");
    finish_build(prepared);
}

static void follow_planner(struct prepared *prepared, bool is_awaited)
{
    struct task *task = &prepared->task;
    if (prepared->failure.status || prepared->request->describe_only || prepared->compiled) {
        finish_build(prepared);
    } else if (!is_awaited) {
        give_up(prepared);
    } else {
        task->kind = TASK_COMPILE;
        task->run = run_compiler;
        task->done = after_compiler;
        task_start(&prepared->worker->tasks, task);
    }
}

static void after_planner(struct task *task)
{
    struct prepared *prepared = container_of(task, struct prepared, task);
    follow_planner(prepared, !list_is_empty(&prepared->waiters));
}

static struct known_program *known_place(const struct prepared *prepared, struct stream *stream)
{
    return &stream->connection->known[(uint32_t)prepared->program % CONNECTION_KNOWN_PROGRAMS];
}

void prepared_note_work(const struct prepared *prepared, struct stream *stream)
{
    uint64_t work = prepared->plan->work + prepared->key_length / KEY_BYTES_PER_WORK;
    for (const struct plan *plan = prepared->plan; plan; plan = plan->storing)
        work += (uint64_t)plan->phase_count * WORK_OF_RECALLING;
    *known_place(prepared, stream) =
        (struct known_program){(uint32_t)prepared->program, (uint32_t)MIN(work, UINT32_MAX)};
}

static bool is_alone(const struct stream *stream)
{
    const struct list *polled = &stream->worker->polled;
    return polled->next == &stream->polled_link && polled->previous == &stream->polled_link &&
           !scheduler_has_launches(stream->worker->scheduler);
}

/* A thread and back takes longer than a small plan does. But the loop looks at the rings between
   any two plans, and beside other streams gives plans at most a third of its time. */
static bool plan_on_loop(struct prepared *prepared, struct stream *stream)
{
    struct worker *worker = stream->worker;
    const struct known_program *known = known_place(prepared, stream);
    bool has_company = !is_alone(stream);
    uint32_t most = has_company ? WORK_BESIDE_OTHERS : WORK_WHEN_ALONE;
    if (known->program != (uint32_t)prepared->program || known->work > most ||
        prepared->key_length > (size_t)most * KEY_BYTES_PER_WORK || prepared->is_on_trial ||
        worker->pass_ns < worker->next_build_ns)
        return false;
    struct board_build *build = build_try_enter(worker->board, prepared->program);
    if (!build)
        return false;

    /* New sizes or values can make more work, as of diff(x, n). */
    uint64_t start_ns = clock_ns();
    plan_and_recall(prepared, 2 * (uint64_t)most);
    build_leave(build);
    uint64_t end_ns = clock_ns();
    worker->next_build_ns = end_ns + (has_company ? 2 * (end_ns - start_ns) : 0);
    return prepared->failure.status != STATUS_TIMEOUT;
}

static struct prepared *prepared_create(const struct stream *stream, fingerprint program,
                                        size_t key_length, uint32_t value_count,
                                        struct failure *failure)
{
    struct suspect *suspect = board_find_suspect(stream->worker->board, program);
    bool is_on_trial = false;
    if (suspect && suspect_judge(suspect, &is_on_trial, failure))
        return NULL;
    struct prepared *prepared =
        malloc(sizeof *prepared + value_count * sizeof *prepared->values + key_length);
    if (!prepared) {
        failure_set(failure, STATUS_NO_MEMORY, "out of memory");
        return NULL;
    }
    *prepared = (struct prepared){
        .holds = 1,
        .program = program,
        .suspect = suspect,
        .worker = stream->worker,
        .tenant = stream->tenant,
        .is_on_trial = is_on_trial && suspect->is_built_alone,
        .task = {.kind = TASK_PLAN,
                 .owner = stream->uid,
                 .run = run_planner,
                 .done = after_planner},
        .key_length = key_length,
        .key = (uint8_t *)(prepared->values + value_count),
        .value_count = value_count,
    };
    list_init(&prepared->waiters);
    return prepared;
}

/* The build holds the plan until it ends. If it fails at once, the caller's hold is released. */
static bool start_build(struct prepared *prepared, struct stream *stream, struct failure *failure)
{
    if (!tenant_check(prepared->tenant, QUOTA_COMPILES, 1, &prepared->failure)) {
        tenant_add(prepared->tenant, QUOTA_COMPILES, 1);
        prepared_hold(prepared)->building = true;
        if (plan_on_loop(prepared, stream))
            follow_planner(prepared, true);
        else
            task_start(&stream->worker->tasks, &prepared->task);
    }
    if (prepared->building || prepared->ready)
        return true;
    *failure = prepared->failure;
    plan_cache_remove(&stream->worker->plans, prepared);
    prepared_release(prepared);
    return false;
}

/* ---- Requests ---- */

static enum status check_counts(const Wire__Prepare *request, struct failure *failure)
{
    if (request->n_inputs > LIMIT_INPUTS)
        return fail(failure, STATUS_LIMIT, "the call has %zu inputs; the limit is %d",
                    request->n_inputs, LIMIT_INPUTS);
    if (request->n_extra_scalars > LIMIT_SCALARS)
        return fail(failure, STATUS_LIMIT, "the call has %zu extra scalars; the limit is %d",
                    request->n_extra_scalars, LIMIT_SCALARS);
    if (request->n_outputs > LIMIT_OUTPUTS)
        return fail(failure, STATUS_LIMIT, "the call has %zu outputs; the limit is %d",
                    request->n_outputs, LIMIT_OUTPUTS);
    size_t input_count = request->n_inputs + request->n_extra_scalars;
    if (request->values.len && request->values.len != input_count * sizeof(union scalar))
        return fail(failure, STATUS_INVALID, "the call has %zu bytes of values for %zu inputs",
                    request->values.len, input_count);
    return STATUS_OK;
}

static void copy_values(struct prepared *prepared, const Wire__Prepare *request)
{
    for (uint32_t i = 0; i < prepared->value_count; i++) {
        const Wire__Layout *layout = input_of(request, i)->layout;
        union scalar *value = &prepared->values[i];
        *value = (union scalar){0};
        if (layout && (layout->dtype == DTYPE_BOOL || layout->dtype == DTYPE_INT128))
            memcpy(value, request->values.data + i * sizeof *value, dtype_size(layout->dtype));
    }
}

static bool serves(const struct prepared *cached, const struct prepared *wanted)
{
    if (!cached || cached->tenant != wanted->tenant || cached->key_length != wanted->key_length ||
        memcmp(cached->key, wanted->key, cached->key_length) != 0)
        return false;
    if (cached->ready && guard_holds(&cached->plan->guard, wanted->values, wanted->value_count))
        return true;
    return cached->value_count == wanted->value_count &&
           memcmp(cached->values, wanted->values, cached->value_count * sizeof *cached->values) ==
               0;
}

/* A request's first plan is kept under its key, and those for other values under these as well. */
static struct prepared *find_cached(const struct plan_cache *cache, struct prepared *wanted)
{
    wanted->hash = hash_more(hash_start(wanted->tenant->uid), wanted->key, wanted->key_length);
    struct prepared *cached = map_get(&cache->by_hash, wanted->hash);
    if (!cached || serves(cached, wanted))
        return cached;
    wanted->hash =
        hash_more(wanted->hash, wanted->values, wanted->value_count * sizeof *wanted->values);
    cached = map_get(&cache->by_hash, wanted->hash);
    return serves(cached, wanted) ? cached : NULL;
}

struct prepared *prepared_get(struct stream *stream, const Wire__Prepare *request,
                              struct failure *failure)
{
    struct plan_cache *cache = &stream->worker->plans;
    Wire__Prepare key = *request;
    key.plan = 0;
    key.values = (ProtobufCBinaryData){0};
    if (check_counts(request, failure))
        return NULL;
    struct prepared *prepared = prepared_create(
        stream, fingerprint_of(stream->uid, request), wire__prepare__get_packed_size(&key),
        (uint32_t)(request->values.len / sizeof(union scalar)), failure);
    if (!prepared)
        return NULL;
    wire__prepare__pack(&key, prepared->key);
    copy_values(prepared, request);

    struct prepared *cached = find_cached(cache, prepared);
    if (cached) {
        free(prepared);
        plan_cache_refresh(cached);
        return prepared_hold(cached);
    }
    plan_cache_add(cache, &stream->connection->shelf, prepared);
    return start_build(prepared, stream, failure) ? prepared : NULL;
}

struct prepared *prepared_get_with_copies(struct stream *stream, struct prepared *prepared,
                                          struct plan_copies more, struct failure *failure)
{
    struct plan_copies wanted = {prepared->copies.outputs || more.outputs,
                                 prepared->copies.arguments | more.arguments,
                                 prepared->copies.updated_in_place | more.updated_in_place,
                                 prepared->copies.is_compiled || more.is_compiled};
    for (uint32_t i = 0; i < PLAN_MAX_WITH_COPIES && prepared->with_copies[i]; i++) {
        struct prepared *known = prepared->with_copies[i];
        if (known->copies.outputs == wanted.outputs &&
            known->copies.arguments == wanted.arguments &&
            known->copies.updated_in_place == wanted.updated_in_place &&
            known->copies.is_compiled == wanted.is_compiled && (known->ready || known->building))
            return prepared_hold(known);
    }

    struct prepared *copying = prepared_create(stream, prepared->program, prepared->key_length,
                                               prepared->value_count, failure);
    if (!copying)
        return NULL;
    memcpy(copying->key, prepared->key, prepared->key_length);
    memcpy(copying->values, prepared->values, prepared->value_count * sizeof *prepared->values);
    copying->copies = wanted;
    if (!start_build(copying, stream, failure))
        return NULL;
    prepared_release(prepared->with_copies[PLAN_MAX_WITH_COPIES - 1]);
    for (uint32_t i = PLAN_MAX_WITH_COPIES - 1; i > 0; i--)
        prepared->with_copies[i] = prepared->with_copies[i - 1];
    prepared->with_copies[0] = prepared_hold(copying);
    return copying;
}

void plan_waiter_start(struct plan_waiter *waiter, struct prepared *prepared)
{
    waiter->awaited = prepared;
    list_append(&prepared->waiters, &waiter->link);
}

void plan_waiter_cancel(struct plan_waiter *waiter)
{
    struct prepared *prepared = waiter->awaited;
    if (!prepared)
        return;
    waiter->awaited = NULL;
    list_remove(&waiter->link);
    if (prepared->building && list_is_empty(&prepared->waiters) && task_cancel(&prepared->task))
        give_up(prepared);
}
