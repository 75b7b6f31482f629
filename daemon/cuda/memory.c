#include "daemon/cuda/memory.h"

#include "daemon/cuda/cards.h"
#include "daemon/cuda/teams.h"
#include "daemon/cuda/workspaces.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

struct cuda_mapping {
    struct memory memory;
    size_t length; /* of the address range: whole pages or granules */
    size_t usable; /* how much of it is pinned or mapped so far */
    void *pages;   /* of host memory */
    /* The GPU sees host memory at addresses of its own choice, as under WSL2. Pieces would not lie
       side by side there, so it is pinned whole. */
    bool is_displaced;
};

static size_t piece_at(const struct cuda_mapping *mapping, size_t offset)
{
    size_t rest = mapping->length - offset;
    return mapping->is_displaced ? rest
                                 : MIN(rest, pinned_piece_left((uintptr_t)mapping->pages + offset));
}

static void unmap(struct backend *backend, struct cuda_mapping *mapping)
{
    if (mapping->pages) {
        teams_bar(backend);
        for (size_t at = 0; at < mapping->usable; at += piece_at(mapping, at))
            cuMemHostUnregister((char *)mapping->pages + at);
        teams_lift_bar(backend);
        munmap(mapping->pages, mapping->length);
    } else if (mapping->memory.address) {
        if (mapping->usable)
            cuMemUnmap(mapping->memory.address, mapping->length);
        cuMemAddressFree(mapping->memory.address, mapping->length);
    }
    free(mapping);
}

static enum status hand_out(struct backend *backend, struct cuda_mapping *mapping,
                            enum status status, struct memory **memory)
{
    if (status)
        unmap(backend, mapping);
    else
        *memory = &mapping->memory;
    return status;
}

static bool has_read_only_flag(const struct backend *backend)
{
    return card_attribute(backend->device, CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED);
}

/* A GPU that uses the host's page tables needs no flag. */
bool memory_pins_read_only(const struct backend *backend)
{
    return has_read_only_flag(backend) ||
           card_attribute(backend->device,
                          CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES);
}

static enum status pin(const struct backend *backend, struct cuda_mapping *mapping, int fd,
                       bool read_only, struct failure *failure)
{
    mapping->length = roundup(mapping->memory.size, (size_t)getpagesize());
    if (!mapping->length)
        return STATUS_OK;
    if (read_only && !memory_pins_read_only(backend))
        return fail(failure, STATUS_INVALID,
                    "this GPU's driver cannot pin read-only memory; attach a memfd that is open "
                    "for writing and has no seal against it");
    /* Populating takes the page faults here, and not under the driver's lock. */
    void *pages = mmap(NULL, mapping->length, PROT_READ | (read_only ? 0 : PROT_WRITE),
                       MAP_SHARED | MAP_POPULATE, fd, 0);
    if (pages == MAP_FAILED)
        return fail(failure, STATUS_SYSTEM, "cannot map a host buffer: %s", strerror(errno));
    mapping->pages = pages;
    mapping->is_displaced = !card_attribute(
        backend->device, CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM);

    unsigned flags = CU_MEMHOSTREGISTER_DEVICEMAP;
    if (read_only && has_read_only_flag(backend))
        flags |= CU_MEMHOSTREGISTER_READ_ONLY;
    while (mapping->usable < mapping->length) {
        size_t offset = mapping->usable, bytes = piece_at(mapping, offset);
        char *piece = (char *)pages + offset;
        CUdeviceptr address;
        CUresult result = cuMemHostRegister(piece, bytes, flags);
        if (!result) {
            mapping->usable += bytes;
            result = cuMemHostGetDevicePointer(&address, piece, 0);
        }
        if (result)
            return driver_status(result, "pin a host buffer", failure);
        if (!offset)
            mapping->memory.address = address;
        if (!mapping->is_displaced && address != (uintptr_t)piece)
            return fail(failure, STATUS_SYSTEM,
                        "the driver says that the GPU uses host memory at its own address, but "
                        "gave another; update the driver");
    }
    return STATUS_OK;
}

static CUmemAllocationProp exportable(const struct backend *backend)
{
    return (CUmemAllocationProp){
        .type = CU_MEM_ALLOCATION_TYPE_PINNED,
        .requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
        .location = {CU_MEM_LOCATION_TYPE_DEVICE, backend->device},
    };
}

static CUresult round_to_granules(const struct backend *backend, struct cuda_mapping *mapping)
{
    CUmemAllocationProp properties = exportable(backend);
    size_t granule;
    CUresult result =
        cuMemGetAllocationGranularity(&granule, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM);
    if (result)
        return result;
    if (mapping->memory.size > SIZE_MAX / 2)
        return CUDA_ERROR_OUT_OF_MEMORY;
    mapping->length = roundup(MAX(mapping->memory.size, 1), granule);
    return CUDA_SUCCESS;
}

/* The mapping keeps the memory alive, so the handle is released. */
static CUresult map_handle(const struct backend *backend, struct cuda_mapping *mapping,
                           CUmemGenericAllocationHandle handle)
{
    CUmemAccessDesc access = {exportable(backend).location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUdeviceptr address;
    CUresult result = cuMemAddressReserve(&address, mapping->length, 0, 0, 0);
    if (!result) {
        mapping->memory.address = address;
        result = cuMemMap(address, mapping->length, 0, handle, 0);
    }
    if (!result) {
        mapping->usable = mapping->length;
        result = cuMemSetAccess(address, mapping->length, &access, 1);
    }
    cuMemRelease(handle);
    return result;
}

static CUresult create_handle(const struct backend *backend, struct cuda_mapping *mapping,
                              CUmemGenericAllocationHandle *handle)
{
    CUmemAllocationProp properties = exportable(backend);
    CUresult result = round_to_granules(backend, mapping);
    return result ? result : cuMemCreate(handle, mapping->length, &properties, 0);
}

CUresult memory_create(struct backend *backend, uint64_t size, struct memory **memory)
{
    struct cuda_mapping *mapping = calloc(1, sizeof *mapping);
    if (!mapping)
        return CUDA_ERROR_OUT_OF_MEMORY;
    mapping->memory.size = size;
    CUmemGenericAllocationHandle handle;
    CUresult result = create_handle(backend, mapping, &handle);
    if (!result)
        result = map_handle(backend, mapping, handle);
    hand_out(backend, mapping, result ? STATUS_NO_MEMORY : STATUS_OK, memory);
    return result;
}

static CUresult create(struct backend *backend, struct cuda_mapping *mapping, int *fd)
{
    CUmemGenericAllocationHandle handle;
    CUresult result = create_handle(backend, mapping, &handle);
    /* A call that has just ended may have freed temporaries that have yet to be returned. */
    if (result == CUDA_ERROR_OUT_OF_MEMORY) {
        workspaces_return(backend);
        result = create_handle(backend, mapping, &handle);
    }
    if (result)
        return result;
    result = cuMemExportToShareableHandle(fd, handle, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
    if (result) {
        cuMemRelease(handle);
        return result;
    }

    result = map_handle(backend, mapping, handle);
    if (!result)
        result =
            cuMemsetD32Async(mapping->memory.address, 0, mapping->length / 4, backend->service);
    if (!result)
        result = cuStreamSynchronize(backend->service);
    if (result)
        close(*fd);
    return result;
}

static CUresult import(const struct backend *backend, struct cuda_mapping *mapping, int fd)
{
    CUmemGenericAllocationHandle handle;
    CUresult result = round_to_granules(backend, mapping);
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the driver takes the descriptor as a pointer */
    void *shared = (void *)(intptr_t)fd;
    if (!result)
        result = cuMemImportFromShareableHandle(&handle, shared,
                                                CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
    return result ? result : map_handle(backend, mapping, handle);
}

enum status memory_allocate(struct backend *backend, uint64_t size, struct memory **memory, int *fd,
                            struct failure *failure)
{
    char what[64];
    struct cuda_mapping *mapping = calloc(1, sizeof *mapping);
    if (!mapping)
        return fail_no_memory(failure);
    mapping->memory.size = size;

    CUresult result = device_enter(backend);
    if (!result)
        result = create(backend, mapping, fd);
    snprintf(what, sizeof what, "allocate %" PRIu64 " bytes", size);
    return hand_out(backend, mapping, driver_status(result, what, failure), memory);
}

enum status memory_attach(struct backend *backend, int fd, uint64_t size, bool host, bool read_only,
                          struct memory **memory, struct failure *failure)
{
    struct cuda_mapping *mapping = calloc(1, sizeof *mapping);
    if (!mapping)
        return fail_no_memory(failure);
    mapping->memory = (struct memory){.size = size, .host = host};

    enum status status = driver_status(device_enter(backend), "use the GPU", failure);
    if (!status && host)
        status = pin(backend, mapping, fd, read_only, failure);
    else if (!status)
        status = driver_status(import(backend, mapping, fd), "map a device buffer", failure);
    return hand_out(backend, mapping, status, memory);
}

void memory_detach(struct backend *backend, struct memory *memory)
{
    /* A kernel reports its own end just before it exits, so wait until the driver has seen it end
       too. */
    CUevent retired;
    if (!device_enter(backend) &&
        !cuEventCreate(&retired, CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING)) {
        for (int lane = 0; lane < LANES; lane++) {
            cuEventRecord(retired, backend->lanes[lane]);
            cuEventSynchronize(retired);
        }
        cuEventDestroy(retired);
    }
    pthread_mutex_lock(&backend->measuring);
    unmap(backend, (struct cuda_mapping *)memory);
    pthread_mutex_unlock(&backend->measuring);
}
