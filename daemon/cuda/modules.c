#include "daemon/cuda/modules.h"

#include "daemon/common/list.h"
#include "daemon/common/map.h"
#include "daemon/cuda/aside.h"
#include "daemon/cuda/codegen/source.h"
#include "daemon/cuda/teams.h"
#include "proto/clock.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* Beyond these, the longest unused kernel is unloaded. */
enum {
    MAX_IDLE = 2048
};

enum {
    KNOWN_OUTLINES = 4096
};

struct known_outline {
    struct digest outline;
    struct digest key;
};

struct module {
    struct digest key;
    uint32_t users;
    struct list idle;        /* while it is loaded and has no users */
    pthread_mutex_t loading; /* so that a kernel which many want at once is compiled once */
    _Atomic CUmodule handle; /* NULL until loaded */
    struct pending_kernel pending;
    struct module_kernel
        *_Atomic functions; /* that have been asked for; added to under `loading` */
};

struct modules {
    pthread_mutex_t lock; /* never held across a call of the driver or the compiler */
    struct map by_key;
    struct list idle;
    size_t idle_count;
    struct cubin_budget budget;
    struct known_outline outlines[KNOWN_OUTLINES]; /* one that is replaced costs a printing */
};

enum status modules_open(struct backend *backend, uint64_t cache_bytes, struct failure *failure)
{
    backend->modules = calloc(1, sizeof *backend->modules);
    if (!backend->modules)
        return fail_no_memory(failure);
    pthread_mutex_init(&backend->modules->lock, NULL);
    list_init(&backend->modules->idle);
    backend->modules->budget.limit = cache_bytes;
    return STATUS_OK;
}

static void free_module(struct module *module)
{
    for (struct module_kernel *function = module->functions, *next; function; function = next) {
        next = function->next;
        free(function);
    }
    free(module);
}

void modules_free(struct modules *modules)
{
    if (!modules)
        return;
    size_t cursor = 0;
    for (struct module *module; (module = map_next(&modules->by_key, &cursor));)
        free_module(module);
    map_free(&modules->by_key);
    free(modules);
}

static uint64_t short_key(const struct digest *key)
{
    uint64_t word;
    memcpy(&word, key->bytes, sizeof word);
    return word;
}

static void add_user(struct modules *modules, struct module *module)
{
    if (module->users++ == 0) {
        list_remove(&module->idle);
        modules->idle_count--;
    }
}

static enum status find_or_add(struct modules *modules, const struct digest *key,
                               struct module **found, struct failure *failure)
{
    struct module *module = map_get(&modules->by_key, short_key(key));
    if (module && memcmp(module->key.bytes, key->bytes, sizeof key->bytes) != 0)
        return fail(failure, STATUS_SYSTEM, "two kernels have the same short hash");

    if (!module) {
        module = calloc(1, sizeof *module);
        if (!module || !map_put(&modules->by_key, short_key(key), module)) {
            free(module);
            return fail_no_memory(failure);
        }
        module->key = *key;
        list_init(&module->idle);
        pthread_mutex_init(&module->loading, NULL);
        module->users = 1;
    } else {
        add_user(modules, module);
    }
    *found = module;
    return STATUS_OK;
}

static void evict(struct backend *backend)
{
    struct modules *modules = backend->modules;
    for (;;) {
        struct module *oldest = NULL;
        pthread_mutex_lock(&modules->lock);
        if (modules->idle_count > MAX_IDLE) {
            oldest = container_of(modules->idle.next, struct module, idle);
            list_remove(&oldest->idle);
            modules->idle_count--;
            map_remove(&modules->by_key, short_key(&oldest->key));
        }
        pthread_mutex_unlock(&modules->lock);
        if (!oldest)
            return;
        teams_bar(backend);
        for (struct module_kernel *function = oldest->functions; function;
             function = function->next)
            graphs_destroy(&function->graphs);
        if (oldest->handle)
            cuModuleUnload(oldest->handle);
        teams_lift_bar(backend);
        free_module(oldest);
    }
}

/* Under the module's lock. Frees the cubin. */
static enum status load(struct backend *backend, struct module *module, struct cubin *cubin,
                        struct failure *failure)
{
    if (!cubin->cached && backend->compiler.cache_dir)
        cubin_store_trim(backend->compiler.cache_dir, &backend->modules->budget, cubin->size);

    CUresult result = device_enter(backend);
    CUmodule handle = module->handle;
    if (!result && !handle) {
        pthread_mutex_lock(&backend->measuring);
        teams_bar(backend);
        result = cuModuleLoadData(&handle, cubin->bytes);
        teams_lift_bar(backend);
        pthread_mutex_unlock(&backend->measuring);
    }
    if (!result)
        module->handle = handle;
    free(cubin->bytes);
    if (!result)
        evict(backend);
    return driver_status(result, "load a kernel", failure);
}

static enum status hold(struct backend *backend, const struct digest *key, struct module **module,
                        struct failure *failure)
{
    pthread_mutex_lock(&backend->modules->lock);
    enum status status = find_or_add(backend->modules, key, module, failure);
    pthread_mutex_unlock(&backend->modules->lock);
    return status;
}

enum status module_acquire(struct backend *backend, const char *source, struct module **module,
                           uint64_t *compile_ns, struct failure *failure)
{
    struct digest key = compiler_key(&backend->compiler, source);
    struct module *found;
    enum status status = hold(backend, &key, &found, failure);
    if (status)
        return status;

    pthread_mutex_lock(&found->loading);
    if (!found->handle) {
        struct cubin cubin;
        uint64_t start = clock_ns();
        status = compiler_build(&backend->compiler, source, &cubin, failure);
        if (!status)
            status = load(backend, found, &cubin, failure);
        *compile_ns += clock_ns() - start;
    }
    pthread_mutex_unlock(&found->loading);

    if (status)
        module_release(backend, found);
    else
        *module = found;
    return status;
}

static enum status fetch_and_load(struct backend *backend, struct module *module,
                                  const char *source, enum module_origin origin,
                                  struct failure *failure)
{
    const char *folder = backend->compiler.cache_dir;
    struct cubin cubin;
    cubin.cached = folder && cubin_store_read(folder, &module->key, &cubin);
    if (!cubin.cached && origin == ORIGIN_CACHE)
        return fail(failure, STATUS_NOT_FOUND, "the kernel is not cached");
    if (!cubin.cached &&
        aside_compile(backend, source, origin == ORIGIN_AWAITED_CHILD, &cubin, failure))
        return failure->status;
    pthread_mutex_lock(&module->loading);
    enum status status = load(backend, module, &cubin, failure);
    pthread_mutex_unlock(&module->loading);
    return status;
}

enum status module_acquire_from(struct backend *backend, const char *source,
                                enum module_origin origin, struct module **module,
                                struct failure *failure)
{
    struct digest key = compiler_key(&backend->compiler, source);
    struct module *found;
    enum status status = hold(backend, &key, &found, failure);
    if (status)
        return status;
    if (!found->handle)
        status = fetch_and_load(backend, found, source, origin, failure);
    if (status)
        module_release(backend, found);
    else
        *module = found;
    return status;
}

void module_release(struct backend *backend, struct module *module)
{
    struct modules *modules = backend->modules;
    pthread_mutex_lock(&modules->lock);
    if (--module->users == 0 && module->handle) {
        list_append(&modules->idle, &module->idle);
        modules->idle_count++;
    } else if (!module->users) {
        map_remove(&modules->by_key, short_key(&module->key));
        free_module(module);
    }
    pthread_mutex_unlock(&modules->lock);
}

struct module *module_expect(struct backend *backend, const struct digest *key)
{
    struct module *module;
    struct failure unused;
    return hold(backend, key, &module, &unused) ? NULL : module;
}

struct module *module_share(struct backend *backend, struct module *module)
{
    pthread_mutex_lock(&backend->modules->lock);
    module->users++;
    pthread_mutex_unlock(&backend->modules->lock);
    return module;
}

struct pending_kernel *module_pending(struct module *module)
{
    return &module->pending;
}

struct module *module_recall(struct backend *backend, const struct digest *key)
{
    struct modules *modules = backend->modules;
    pthread_mutex_lock(&modules->lock);
    struct module *module = map_get(&modules->by_key, short_key(key));
    if (module && memcmp(module->key.bytes, key->bytes, sizeof key->bytes) != 0)
        module = NULL;
    if (module)
        add_user(modules, module);
    pthread_mutex_unlock(&modules->lock);
    return module;
}

struct module_kernel *module_recall_kernel(struct module *module, const char *name)
{
    struct module_kernel *known = module->functions;
    while (known && strcmp(known->name, name) != 0)
        known = known->next;
    return known;
}

bool modules_key_of(struct backend *backend, const struct phase *phase,
                    const struct geometry *geometry, struct digest *key)
{
    struct modules *modules = backend->modules;
    struct digest outline = {0};
    bool has_outline = source_outline(phase, geometry, &outline);
    struct known_outline *place = &modules->outlines[short_key(&outline) % KNOWN_OUTLINES];
    pthread_mutex_lock(&modules->lock);
    struct known_outline known = *place;
    pthread_mutex_unlock(&modules->lock);
    *key = known.key;
    if (has_outline && memcmp(&known.outline, &outline, sizeof outline) == 0)
        return true;

    char *source = source_generate(phase, geometry);
    if (!source)
        return false;
    *key = compiler_key(&backend->compiler, source);
    free(source);
    pthread_mutex_lock(&modules->lock);
    if (has_outline)
        *place = (struct known_outline){outline, *key};
    pthread_mutex_unlock(&modules->lock);
    return true;
}

/* NULL when out of memory. */
static struct module_kernel *function_of(struct module *module, const char *name, CUfunction handle)
{
    struct module_kernel *known = module_recall_kernel(module, name);
    if (known)
        return known;
    struct module_kernel *added = malloc(sizeof *added + strlen(name) + 1);
    if (added) {
        *added = (struct module_kernel){.handle = handle, .next = module->functions};
        memcpy(added->name, name, strlen(name) + 1);
        module->functions = added;
    }
    return added;
}

enum status module_find(struct module *module, const char *name, struct module_kernel **function,
                        struct failure *failure)
{
    CUfunction handle;
    CUresult result = cuModuleGetFunction(&handle, module->handle, name);
    if (result)
        return driver_status(result, "load a kernel", failure);
    pthread_mutex_lock(&module->loading);
    *function = function_of(module, name, handle);
    pthread_mutex_unlock(&module->loading);
    return *function ? STATUS_OK : fail_no_memory(failure);
}

CUresult module_allow_shared(struct module *module, struct module_kernel *function, uint32_t bytes)
{
    const CUfunction_attribute limit = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
    int allowed = 0;
    pthread_mutex_lock(&module->loading);
    CUresult result = cuFuncGetAttribute(&allowed, limit, function->handle);
    if (!result && (uint32_t)allowed < bytes)
        result = cuFuncSetAttribute(function->handle, limit, (int)bytes);
    if (!result)
        function->shared_bytes = MAX((uint32_t)allowed, bytes);
    pthread_mutex_unlock(&module->loading);
    return result;
}
