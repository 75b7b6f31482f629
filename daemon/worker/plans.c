#include "daemon/worker/plans.h"

#include "daemon/operators/resolve.h"
#include "daemon/operators/table.h"
#include "daemon/worker/hash.h"
#include "daemon/worker/health.h"
#include "daemon/worker/suspects.h"
#include "daemon/worker/worker.h"
#include "proto/convert.h"

#include <stdlib.h>
#include <string.h>

enum {
    CACHE_MAX_PLANS = 2048,
    CACHE_MAX_WEIGHT = 64 << 20,
    ROUTINE_WEIGHT = 64 << 10, /* a guess at what a library keeps for its plan */
    STORING_MEMORY_SHARE = 8,  /* a call takes at most this part of a device only to be faster */
    SOURCE_MAX_BYTES = LIMIT_MESSAGE_BYTES - 32768, /* the rest of a reply is far smaller */
};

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

/* ---- Off the loop ---- */

static enum status read_arguments(const Wire__Prepare *message, struct plan_input *inputs,
                                  struct plan_output *outputs, struct failure *failure)
{
    if (message->n_inputs > LIMIT_INPUTS)
        return fail(failure, STATUS_LIMIT, "the call has %zu inputs; the limit is %d",
                    message->n_inputs, LIMIT_INPUTS);
    if (message->n_outputs > LIMIT_OUTPUTS)
        return fail(failure, STATUS_LIMIT, "the call has %zu outputs; the limit is %d",
                    message->n_outputs, LIMIT_OUTPUTS);

    for (size_t i = 0; i < message->n_inputs; i++) {
        const Wire__Argument *input = message->inputs[i];
        inputs[i] = (struct plan_input){.name = input->name, .scalar = input->scalar};
        inputs[i].has_value = input->value.len == sizeof inputs[i].value;
        if (inputs[i].has_value)
            memcpy(&inputs[i].value, input->value.data, input->value.len);
        if (layout_from_wire(input->layout, &inputs[i].layout, failure))
            return failure->status;
    }
    for (size_t i = 0; i < message->n_outputs; i++) {
        const Wire__Argument *output = message->outputs[i];
        outputs[i] = (struct plan_output){.name = output->name};
        if (output->scalar)
            return fail(failure, STATUS_INVALID, "an output must be an array, not a scalar");
        if (output->layout && layout_from_wire(output->layout, &outputs[i].layout, failure))
            return failure->status;
    }
    return STATUS_OK;
}

static enum status make_plan(struct prepared *prepared, struct failure *failure)
{
    struct plan_input inputs[LIMIT_INPUTS];
    struct plan_output outputs[LIMIT_OUTPUTS];
    prepared->request = wire__prepare__unpack(NULL, prepared->key_length, prepared->key);
    if (!prepared->request)
        return fail_no_memory(failure);
    if (read_arguments(prepared->request, inputs, outputs, failure))
        return failure->status;

    struct plan_request request = {
        .program = prepared->request->program,
        .input_count = (uint32_t)prepared->request->n_inputs,
        .output_count = (uint32_t)prepared->request->n_outputs,
        .inputs = inputs,
        .outputs = outputs,
        .fused_row_bytes = prepared->worker->traits.fused_row_bytes,
        .copy_outputs = prepared->copies.outputs,
        .copied_arguments = prepared->copies.arguments,
        .updated_in_place = prepared->copies.updated_in_place,
    };
    struct plan *plan = NULL;
    enum status status = plan_program_or_operator(&request, &plan, failure);
    if (!status)
        prepared->plan = plan;
    return status;
}

static void run_step(struct task *task, enum status (*step)(struct prepared *, struct failure *))
{
    struct prepared *prepared = container_of(task, struct prepared, task);
    struct board_build *build =
        build_enter(prepared->worker->board, prepared->program, prepared->is_on_trial);
    prepared->failure.status = step(prepared, &prepared->failure);
    build_leave(build);
}

static void run_planner(struct task *task)
{
    run_step(task, make_plan);
}

/* Calls get the same results without it, so only a lost device is a failure. */
static enum status compile_storing(const struct worker *worker, struct executable *executable,
                                   const char *variant, struct failure *failure)
{
    const struct plan *plan = executable->plan->storing;
    if (!plan || plan->temporary_bytes > worker->traits.device.memory_bytes / STORING_MEMORY_SHARE)
        return STATUS_OK;
    struct executable *storing = NULL;
    enum status status = worker->table->compile(worker->backend, plan, variant, &storing, failure);
    if (status)
        return status == STATUS_DEVICE ? status : STATUS_OK;
    storing->recomputing = executable;
    executable->storing = storing;
    executable->compile_ns += storing->compile_ns;
    return STATUS_OK;
}

static enum status compile(struct prepared *prepared, struct failure *failure)
{
    const struct backend_table *table = prepared->worker->table;
    struct backend *backend = prepared->worker->backend;
    const char *variant = *prepared->request->variant ? prepared->request->variant : NULL;
    struct executable *executable = NULL;

    enum status status = table->compile(backend, prepared->plan, variant, &executable, failure);
    if (status)
        return status;
    prepared->compiled = executable;
    status = compile_storing(prepared->worker, executable, variant, failure);
    if (status || !prepared->request->want_source || !table->source)
        return status;
    prepared->source = table->source(backend, executable);
    if (!prepared->source)
        return fail_no_memory(failure);
    prepared->source[strnlen(prepared->source, SOURCE_MAX_BYTES)] = '\0';
    return STATUS_OK;
}

static void run_compiler(struct task *task)
{
    run_step(task, compile);
}

/* ---- The cache ---- */

static size_t weight_of(const struct prepared *prepared)
{
    size_t weight = sizeof *prepared + prepared->key_length +
                    (prepared->plan->input_count + prepared->plan->output_count) *
                        sizeof *prepared->plan->arguments;
    for (const struct plan *plan = prepared->plan; plan; plan = plan->storing) {
        for (const struct phase *phase = plan->phases; phase < plan->phases + plan->phase_count;
             phase++)
            weight += sizeof *phase + phase->node_count * sizeof *phase->nodes +
                      phase->operand_count * sizeof *phase->operands +
                      (phase->routine ? ROUTINE_WEIGHT : 0);
    }
    return weight + (prepared->source ? strlen(prepared->source) : 0);
}

/* The cache's hold on the plan passes to the caller. */
static void evict(struct plan_cache *cache, struct prepared *prepared)
{
    map_remove(&cache->by_hash, prepared->hash);
    list_remove(&prepared->cache_link);
    cache->weight -= prepared->weight;
}

static void trim(struct plan_cache *cache, size_t max_plans)
{
    list_for_each (link, &cache->by_age) {
        if (cache->by_hash.count <= max_plans && cache->weight <= CACHE_MAX_WEIGHT)
            break;
        struct prepared *oldest = container_of(link, struct prepared, cache_link);
        evict(cache, oldest);
        prepared_release(oldest);
    }
}

/* Makes room among the plans that only the cache holds; past the user's quota, among their own. */
static enum status charge_for(struct prepared *prepared, size_t weight)
{
    struct plan_cache *cache = &prepared->worker->plans;
    struct tenant *tenant = prepared->tenant;
    list_for_each (link, &cache->by_age) {
        struct prepared *old = container_of(link, struct prepared, cache_link);
        struct failure unused;
        if (!tenant_check(tenant, QUOTA_PLAN_BYTES, weight, &unused))
            break;
        bool is_over_own = !quota_has_room(tenant->allowances[QUOTA_PLAN_BYTES].per_user,
                                           tenant->held[QUOTA_PLAN_BYTES], weight);
        if (old->holds == 1 && (old->tenant == tenant || !is_over_own)) {
            evict(cache, old);
            prepared_release(old);
        }
    }
    enum status status = tenant_check(tenant, QUOTA_PLAN_BYTES, weight, &prepared->failure);
    if (!status) {
        tenant_add(tenant, QUOTA_PLAN_BYTES, weight);
        prepared->weight = weight;
    }
    return status;
}

void plan_cache_init(struct plan_cache *cache)
{
    list_init(&cache->by_age);
}

void plan_cache_free(struct plan_cache *cache)
{
    trim(cache, 0);
    map_free(&cache->by_hash);
}

static void release_executable(const struct worker *worker, struct executable *executable)
{
    if (!executable || --executable->holds)
        return;
    if (executable->storing)
        worker->table->discard(worker->backend, executable->storing);
    worker->table->discard(worker->backend, executable);
}

void prepared_set_executable(struct prepared *prepared, struct executable *executable)
{
    release_executable(prepared->worker, prepared->executable);
    executable->holds = 1;
    prepared->executable = executable;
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

/* Plans of one family mostly differ in their sizes, which need no new kernels. */
static uint64_t family_of(const struct prepared *prepared)
{
    const Wire__Prepare *request = prepared->request;
    uint64_t hash = hash_start(prepared->tenant->uid);
    hash = hash_more(hash, request->program, strlen(request->program) + 1);
    hash = hash_more(hash, request->variant, strlen(request->variant) + 1);
    /* An operator's values are written into its program. Any other program's only set sizes. */
    size_t literals = operators_find(request->program) ? request->n_inputs : 0;
    for (size_t i = 0; i < literals; i++)
        hash = hash_more(hash, request->inputs[i]->value.data, request->inputs[i]->value.len);
    for (const struct plan *plan = prepared->plan; plan; plan = plan->storing) {
        for (uint32_t i = 0; i < plan->phase_count; i++) {
            uint64_t family = prepared->worker->table->family(&plan->phases[i]);
            hash = hash_more(hash, &family, sizeof family);
        }
    }
    return hash;
}

static void finish_build(struct prepared *prepared)
{
    struct plan_cache *cache = &prepared->worker->plans;
    if (prepared->request)
        wire__prepare__free_unpacked(prepared->request, NULL);
    prepared->request = NULL;
    prepared->building = false;
    tenant_refund(prepared->tenant, QUOTA_COMPILES, 1);
    prepared->ready = !prepared->failure.status && !charge_for(prepared, weight_of(prepared));

    bool cached = !list_is_empty(&prepared->cache_link);
    if (cached && !prepared->ready) {
        evict(cache, prepared);
        prepared->holds--; /* the build's own remains */
    } else if (cached) {
        cache->weight += prepared->weight;
        trim(cache, CACHE_MAX_PLANS);
    }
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
    if (prepared->compiled)
        prepared_set_executable(prepared, prepared->compiled);
    prepared->compiled = NULL;
    if (prepared->failure.status == STATUS_DEVICE)
        health_check_device(prepared->worker);
    if (!prepared->failure.status) {
        uint64_t family = family_of(prepared);
        prepared->worker->plans.families[family % PLAN_CACHE_FAMILIES] = family;
    }
    finish_build(prepared);
}

static void give_up(struct prepared *prepared)
{
    failure_set(&prepared->failure, STATUS_CANCELLED, "nobody waits for the plan");
    finish_build(prepared);
}

static void after_planner(struct task *task)
{
    struct prepared *prepared = container_of(task, struct prepared, task);
    struct worker *worker = prepared->worker;
    if (prepared->failure.status || prepared->request->describe_only) {
        finish_build(prepared);
        return;
    }
    if (list_is_empty(&prepared->waiters)) {
        give_up(prepared);
        return;
    }
    /* What the backend most likely has compiled already does not queue behind real compiles. */
    uint64_t family = family_of(prepared);
    bool quick = worker->plans.families[family % PLAN_CACHE_FAMILIES] == family ||
                 prepared->plan->phase_count == 0;
    task->kind = quick ? TASK_PLAN : TASK_COMPILE;
    task->run = run_compiler;
    task->done = after_compiler;
    task_start(&worker->tasks, task);
}

static struct prepared *prepared_create(struct worker *worker, struct tenant *tenant,
                                        fingerprint program, size_t key_length,
                                        struct failure *failure)
{
    struct suspect *suspect = board_find_suspect(worker->board, program);
    bool is_on_trial = false;
    if (suspect && suspect_judge(suspect, &is_on_trial, failure))
        return NULL;
    struct prepared *prepared = malloc(sizeof *prepared + key_length);
    if (!prepared) {
        failure_set(failure, STATUS_NO_MEMORY, "out of memory");
        return NULL;
    }
    *prepared = (struct prepared){
        .holds = 1,
        .program = program,
        .suspect = suspect,
        .worker = worker,
        .tenant = tenant,
        .is_on_trial = is_on_trial && suspect->is_built_alone,
        .task = {.kind = TASK_PLAN,
                 .owner = tenant->uid,
                 .run = run_planner,
                 .done = after_planner},
        .key_length = key_length,
    };
    list_init(&prepared->cache_link);
    list_init(&prepared->waiters);
    return prepared;
}

/* The build holds the plan until it ends. If the quota allows none, the plan is freed. */
static bool start_build(struct prepared *prepared, struct failure *failure)
{
    if (tenant_check(prepared->tenant, QUOTA_COMPILES, 1, failure)) {
        free(prepared);
        return false;
    }
    tenant_add(prepared->tenant, QUOTA_COMPILES, 1);
    prepared->building = true;
    task_start(&prepared->worker->tasks, &prepared_hold(prepared)->task);
    return true;
}

static bool same_request(const struct prepared *a, const struct prepared *b)
{
    return a->tenant == b->tenant && a->key_length == b->key_length &&
           memcmp(a->key, b->key, a->key_length) == 0;
}

struct prepared *prepared_get(struct worker *worker, struct tenant *tenant,
                              const Wire__Prepare *request, struct failure *failure)
{
    struct plan_cache *cache = &worker->plans;
    Wire__Prepare key = *request;
    key.plan = 0;
    struct prepared *prepared =
        prepared_create(worker, tenant, fingerprint_of(tenant->uid, request),
                        wire__prepare__get_packed_size(&key), failure);
    if (!prepared)
        return NULL;
    wire__prepare__pack(&key, prepared->key);
    prepared->hash = hash_more(hash_start(tenant->uid), prepared->key, prepared->key_length);

    struct prepared *cached = map_get(&cache->by_hash, prepared->hash);
    if (cached && same_request(cached, prepared)) {
        free(prepared);
        list_remove(&cached->cache_link);
        list_append(&cache->by_age, &cached->cache_link);
        return prepared_hold(cached);
    }
    if (!start_build(prepared, failure))
        return NULL;
    if (!cached && map_put(&cache->by_hash, prepared->hash, prepared))
        list_append(&cache->by_age, &prepared_hold(prepared)->cache_link);
    return prepared;
}

struct prepared *prepared_get_with_copies(struct prepared *prepared, struct plan_copies more,
                                          struct failure *failure)
{
    struct plan_copies wanted = {prepared->copies.outputs || more.outputs,
                                 prepared->copies.arguments | more.arguments,
                                 prepared->copies.updated_in_place | more.updated_in_place};
    for (uint32_t i = 0; i < PLAN_MAX_WITH_COPIES && prepared->with_copies[i]; i++) {
        struct prepared *known = prepared->with_copies[i];
        if (known->copies.outputs == wanted.outputs &&
            known->copies.arguments == wanted.arguments &&
            known->copies.updated_in_place == wanted.updated_in_place &&
            (known->ready || known->building))
            return prepared_hold(known);
    }

    struct prepared *copying = prepared_create(prepared->worker, prepared->tenant,
                                               prepared->program, prepared->key_length, failure);
    if (!copying)
        return NULL;
    memcpy(copying->key, prepared->key, prepared->key_length);
    copying->copies = wanted;
    if (!start_build(copying, failure))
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
