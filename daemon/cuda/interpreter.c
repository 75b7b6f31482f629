#include "daemon/cuda/interpreter.h"

#include "daemon/common/log.h"
#include "daemon/common/threads.h"
#include "proto/clock.h"

#include <stdlib.h>

enum status interpreter_open(struct backend *backend, struct failure *failure)
{
    static const char variable[] = "KILN_CUDA_TIER";
    struct interpreter *interpreter = backend->interpreter = malloc(sizeof *interpreter);
    if (!interpreter)
        return fail_no_memory(failure);
    uint32_t plane_bytes =
        MIN(gpu_shared_bytes(&backend->limits), RESIDENT_MOST_BYTES) - RESIDENT_OWN_BYTES;
    *interpreter = (struct interpreter){.target = {plane_bytes, backend->limits.multiprocessors},
                                        .loading = PTHREAD_MUTEX_INITIALIZER};
    const char *forced = getenv(variable);
    return forced && *forced ? tier_parse(variable, forced, &interpreter->forced_tier, failure)
                             : STATUS_OK;
}

void interpreter_free(struct interpreter *interpreter)
{
    if (interpreter && interpreter->has_thread)
        pthread_join(interpreter->thread, NULL);
    free(interpreter);
}

static enum status load(struct backend *backend, enum module_origin origin, struct failure *failure)
{
    struct interpreter *interpreter = backend->interpreter;
    char *source = interpreter_source();
    if (!source)
        return fail_no_memory(failure);
    struct module *module;
    enum status status = module_acquire_from(backend, source, origin, &module, failure);
    free(source);
    if (status)
        return status;

    struct module_kernel *kernel;
    uint32_t shared_bytes = RESIDENT_OWN_BYTES + interpreter->target.plane_bytes;
    if (driver_status(device_enter(backend), "use the GPU", failure) ||
        module_find(module, "kiln_interpreter", &kernel, failure) ||
        driver_status(module_allow_shared(module, kernel, shared_bytes), "load a kernel",
                      failure)) {
        module_release(backend, module);
        return failure->status;
    }
    interpreter->module = module;
    interpreter->kernel = kernel;
    interpreter->is_ready = true;
    return STATUS_OK;
}

static enum status load_once(struct backend *backend, enum module_origin origin,
                             struct failure *failure)
{
    struct interpreter *interpreter = backend->interpreter;
    pthread_mutex_lock(&interpreter->loading);
    enum status status = interpreter->is_ready ? STATUS_OK : load(backend, origin, failure);
    pthread_mutex_unlock(&interpreter->loading);
    return status;
}

static void warn_of_absence(const struct failure *failure)
{
    if (failure->status != STATUS_CANCELLED)
        log_warning("there is no interpreter, so new programs wait for a compiler: %s",
                    failure->message);
}

static void *load_in_background(void *argument)
{
    struct backend *backend = argument;
    struct failure failure;
    bool is_awaited = backend->interpreter->forced_tier;
    if (load_once(backend, is_awaited ? ORIGIN_AWAITED_CHILD : ORIGIN_HUMBLE_CHILD, &failure))
        warn_of_absence(&failure);
    backend->interpreter->is_starting = false;
    return NULL;
}

void interpreter_start(struct backend *backend)
{
    struct interpreter *interpreter = backend->interpreter;
    struct failure failure;
    if (interpreter->forced_tier == TIER_COMPILED || !load_once(backend, ORIGIN_CACHE, &failure))
        return;
    interpreter->is_starting = true;
    interpreter->has_thread =
        !thread_start(&interpreter->thread, "kiln-starter", load_in_background, backend, &failure);
    if (!interpreter->has_thread) {
        interpreter->is_starting = false;
        warn_of_absence(&failure);
    }
}

bool interpreter_is_starting(struct backend *backend)
{
    return backend->interpreter->is_starting;
}

enum status interpreter_await(struct backend *backend, uint64_t *compile_ns,
                              struct failure *failure)
{
    if (backend->interpreter->is_ready)
        return STATUS_OK;
    uint64_t start = clock_ns();
    enum status status = load_once(backend, ORIGIN_AWAITED_CHILD, failure);
    *compile_ns += clock_ns() - start;
    return status;
}
