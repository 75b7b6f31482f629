#include "daemon/cuda/routines/cudnn.h"

#include "daemon/cuda/codegen/nvidia.h"
#include "daemon/cuda/routines/preload.h"

#include <string.h>

enum {
    MAX_OFFERS = 128
};

#define FUNCTIONS(X)                 \
    X(cudnnCreate)                   \
    X(cudnnSetStream)                \
    X(cudnnGetCudartVersion)         \
    X(cudnnGetErrorString)           \
    X(cudnnBackendCreateDescriptor)  \
    X(cudnnBackendDestroyDescriptor) \
    X(cudnnBackendSetAttribute)      \
    X(cudnnBackendGetAttribute)      \
    X(cudnnBackendFinalize)          \
    X(cudnnBackendExecute)

static struct {
    FUNCTIONS(VENDOR_MEMBER)
} cudnn;

static enum status check_library(const char *path, struct failure *failure)
{
    return nvidia_check_release(path, (int)cudnn.cudnnGetCudartVersion(), failure);
}

#define SYMBOL(function) VENDOR_SYMBOL(cudnn, function)
static const struct vendor_symbol symbols[] = {FUNCTIONS(SYMBOL){0}};
static struct vendor_library library = NVIDIA_LIBRARY(symbols, check_library, "libcudnn.so.9");

/* Two threads must not use one handle at once. Plans point to theirs, so handles are kept for as
   long as the worker lives. */
static _Thread_local cudnnHandle_t thread_handle;
static cudnnHandle_t lane_handles[ROUTINE_LANES];
static pthread_mutex_t handle_lock = PTHREAD_MUTEX_INITIALIZER;

enum status cudnn_find(struct failure *failure)
{
    return nvidia_load(&library, "cudnn", failure);
}

/* A lost device shows when its stream is next polled, so no failure here ends the worker. */
static enum status report(cudnnStatus_t result, const char *verb, const char *what,
                          struct failure *failure)
{
    if (!result)
        return STATUS_OK;
    bool exhausted = result == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
                     result == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
    enum status status = exhausted ? STATUS_NO_MEMORY : STATUS_SYSTEM;
    return fail(failure, status, "cuDNN cannot %s this %s: %s", verb, what,
                cudnn.cudnnGetErrorString(result));
}

static cudnnStatus_t make_handle(cudnnHandle_t *handle)
{
    cudnnHandle_t made;
    if (*handle)
        return CUDNN_STATUS_SUCCESS;
    cudnnStatus_t result = cudnn.cudnnCreate(&made);
    if (!result)
        *handle = made;
    return result;
}

/* Makes this thread's handle, and the lanes' too, so that the loop never waits to make one. */
static cudnnStatus_t make_handles(void)
{
    pthread_mutex_lock(&handle_lock);
    cudnnStatus_t result = make_handle(&thread_handle);
    for (uint32_t lane = 0; !result && lane < ROUTINE_LANES; lane++)
        result = make_handle(&lane_handles[lane]);
    pthread_mutex_unlock(&handle_lock);
    return result;
}

static cudnnStatus_t describe(cudnnBackendDescriptor_t *descriptor,
                              cudnnBackendDescriptorType_t type,
                              const struct cudnn_attribute *attributes, size_t count)
{
    cudnnBackendDescriptor_t made;
    cudnnStatus_t result = cudnn.cudnnBackendCreateDescriptor(type, &made);
    if (result)
        return result;
    for (const struct cudnn_attribute *at = attributes; !result && at < attributes + count; at++)
        if (at->count)
            result =
                cudnn.cudnnBackendSetAttribute(made, at->name, at->type, at->count, at->values);
    if (!result)
        result = cudnn.cudnnBackendFinalize(made);
    if (result)
        cudnn.cudnnBackendDestroyDescriptor(made);
    else
        *descriptor = made;
    return result;
}

cudnnBackendDescriptor_t cudnn_describe_list(struct cudnn_plan *plan,
                                             cudnnBackendDescriptorType_t type,
                                             const struct cudnn_attribute *attributes, size_t count)
{
    /* The last place is for the chosen engine's configuration. */
    if (!plan->status && plan->descriptor_count == CUDNN_PLAN_MAX_DESCRIPTORS - 1)
        plan->status = CUDNN_STATUS_BAD_PARAM_OUT_OF_BOUND;
    if (!plan->status)
        plan->status =
            describe(&plan->descriptors[plan->descriptor_count], type, attributes, count);
    return plan->status ? NULL : plan->descriptors[plan->descriptor_count++];
}

cudnnDataType_t cudnn_dtype(enum dtype dtype)
{
    switch (dtype) {
    case DTYPE_BOOL:
        return CUDNN_DATA_BOOLEAN;
    case DTYPE_INT32:
        return CUDNN_DATA_INT32;
    case DTYPE_FLOAT16:
        return CUDNN_DATA_HALF;
    case DTYPE_BFLOAT16:
        return CUDNN_DATA_BFLOAT16;
    case DTYPE_FLOAT64:
        return CUDNN_DATA_DOUBLE;
    default:
        return CUDNN_DATA_FLOAT;
    }
}

cudnnBackendDescriptor_t cudnn_describe_tensor(struct cudnn_plan *plan,
                                               const struct cudnn_tensor *tensor)
{
    cudnnDataType_t dtype = cudnn_dtype(tensor->dtype);
    int64_t alignment = ROUTINE_ALIGNMENT;
    if (!tensor->is_virtual && tensor->id > plan->address_count)
        plan->address_count = (uint32_t)tensor->id;
    return cudnn_describe(
        plan, CUDNN_BACKEND_TENSOR_DESCRIPTOR,
        {CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, 1, &tensor->id},
        {CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &dtype},
        {CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, tensor->rank, tensor->extents},
        {CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, tensor->rank, tensor->strides},
        {CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, 1, &alignment},
        {CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, 1, &tensor->is_virtual},
        {CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, 1, &tensor->by_value});
}

static bool get_one(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name,
                    cudnnBackendAttributeType_t type, void *value)
{
    int64_t count;
    return !cudnn.cudnnBackendGetAttribute(descriptor, name, type, 1, &count, value);
}

/* The number of the configuration's engine, or -1 if it has a barred note. */
static int64_t engine_of(cudnnBackendDescriptor_t configuration, uint32_t barred_notes)
{
    cudnnBackendDescriptor_t engine;
    cudnnBackendNumericalNote_t notes[32];
    int64_t number = -1, count = 0;
    if (cudnn.cudnnBackendCreateDescriptor(CUDNN_BACKEND_ENGINE_DESCRIPTOR, &engine))
        return -1;
    bool serves = get_one(configuration, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                          &engine) &&
                  get_one(engine, CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, &number) &&
                  !cudnn.cudnnBackendGetAttribute(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                                  CUDNN_TYPE_NUMERICAL_NOTE,
                                                  CUDNN_NUMERICAL_NOTE_TYPE_COUNT, &count, notes);
    for (int64_t i = 0; serves && i < count && i < CUDNN_NUMERICAL_NOTE_TYPE_COUNT; i++)
        serves = !(barred_notes >> notes[i] & 1);
    cudnn.cudnnBackendDestroyDescriptor(engine);
    return serves ? number : -1;
}

/* Takes the configuration as the plan's choice if it meets the wish, and says whether it did. */
static bool consider(struct cudnn_plan *plan, cudnnBackendDescriptor_t configuration,
                     const struct cudnn_wish *wish)
{
    const struct cudnn_attribute attributes[] = {
        {CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, 1, &thread_handle},
        {CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &configuration},
    };
    cudnnBackendDescriptor_t candidate;
    int64_t bytes = 0;
    int64_t engine =
        engine_of(configuration, wish->barred_notes | 1U << CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC);
    if (engine < 0 || describe(&candidate, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, attributes, 2))
        return false;
    if (get_one(candidate, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, &bytes) &&
        (uint64_t)bytes <= wish->work_limit) {
        plan->chosen = candidate;
        plan->engine = engine;
        plan->work_bytes = (uint64_t)bytes;
        return true;
    }
    cudnn.cudnnBackendDestroyDescriptor(candidate);
    return false;
}

static void consider_offers(struct cudnn_plan *plan, cudnnBackendDescriptor_t graph,
                            cudnnBackendHeurMode_t mode, const struct cudnn_wish *wish)
{
    const struct cudnn_attribute attributes[] = {
        {CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &graph},
        {CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, 1, &mode},
    };
    cudnnBackendDescriptor_t heuristics, offers[MAX_OFFERS];
    int64_t made = 0, count = 0;
    if (describe(&heuristics, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, attributes, 2))
        return;
    while (made < MAX_OFFERS &&
           !cudnn.cudnnBackendCreateDescriptor(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, &offers[made]))
        made++;
    if (cudnn.cudnnBackendGetAttribute(heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                       CUDNN_TYPE_BACKEND_DESCRIPTOR, made, &count, offers))
        count = 0;
    for (int64_t i = 0; i < made; i++) {
        if (i < count && !plan->chosen && consider(plan, offers[i], wish))
            plan->descriptors[plan->descriptor_count++] = offers[i];
        else
            cudnn.cudnnBackendDestroyDescriptor(offers[i]);
    }
    cudnn.cudnnBackendDestroyDescriptor(heuristics);
}

static cudnnStatus_t execute(const struct cudnn_plan *plan, cudnnHandle_t handle, CUstream stream,
                             const uint64_t *addresses, uint64_t work)
{
    static const int64_t ids[CUDNN_PLAN_MAX_TENSORS] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12};
    const struct cudnn_attribute attributes[] = {
        {CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, plan->address_count, ids},
        {CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, plan->address_count,
         addresses},
        {CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, 1, &work},
    };
    cudnnBackendDescriptor_t pack;
    cudnnStatus_t result = cudnn.cudnnSetStream(handle, stream);
    if (!result)
        result = describe(&pack, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, attributes, 3);
    if (!result) {
        result = cudnn.cudnnBackendExecute(handle, plan->chosen, pack);
        cudnn.cudnnBackendDestroyDescriptor(pack);
    }
    return result;
}

static void load_kernels(const struct cudnn_plan *plan)
{
    static _Alignas(256) const double stand_in; /* a tensor that is passed by value is read */
    uint64_t addresses[CUDNN_PLAN_MAX_TENSORS];
    for (uint32_t i = 0; i < CUDNN_PLAN_MAX_TENSORS; i++)
        addresses[i] = (uintptr_t)&stand_in;
    CUstream stream = preload_stream();
    if (!stream || cudnn.cudnnSetStream(thread_handle, stream) || !preload_begin(stream))
        return;
    execute(plan, thread_handle, stream, addresses, addresses[0]);
    preload_end(stream);
}

enum status cudnn_plan_choose(struct cudnn_plan *plan, const cudnnBackendDescriptor_t *operations,
                              uint32_t count, const struct cudnn_wish *wish,
                              struct failure *failure)
{
    if (!plan->status)
        plan->status = make_handles();
    cudnnBackendDescriptor_t graph = cudnn_describe(
        plan, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR,
        {CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR, count, operations},
        {CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, 1, &thread_handle});
    if (!graph)
        return report(plan->status, "plan", wish->what, failure);

    consider_offers(plan, graph, CUDNN_HEUR_MODE_A, wish);
    if (!plan->chosen)
        consider_offers(plan, graph, CUDNN_HEUR_MODE_FALLBACK, wish);
    if (!plan->chosen)
        return fail(failure, STATUS_LIMIT, "cuDNN has no engine for this %s", wish->what);
    load_kernels(plan);
    return STATUS_OK;
}

enum status cudnn_plan_queue(const struct cudnn_plan *plan, const struct routine_run *run,
                             const uint64_t *addresses, struct failure *failure)
{
    return report(execute(plan, lane_handles[run->lane], run->stream, addresses, run->work), "run",
                  "call", failure);
}

void cudnn_plan_release(struct cudnn_plan *plan)
{
    if (plan->chosen)
        cudnn.cudnnBackendDestroyDescriptor(plan->chosen);
    while (plan->descriptor_count)
        cudnn.cudnnBackendDestroyDescriptor(plan->descriptors[--plan->descriptor_count]);
    memset(plan, 0, sizeof *plan);
}
