/* The card's memory is the host's, and what can be exported is a memfd. */
#include "tests/driver/machine.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Set in the card's address of pinned memory, where that is not the host's. */
static const CUdeviceptr DISPLACED = UINT64_C(1) << 60;

void *host_pointer(CUdeviceptr address)
{
    return (void *)(uintptr_t)(address & ~DISPLACED); /* NOLINT(performance-no-int-to-ptr) */
}

CUresult cuMemAddressReserve(CUdeviceptr *address, size_t size, size_t alignment, CUdeviceptr hint,
                             unsigned long long flags)
{
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *address = (uintptr_t)pages;
    return pages == MAP_FAILED ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t size)
{
    return munmap(host_pointer(address), size) ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

/* These three last as long as the process. */
CUresult cuMemAlloc(CUdeviceptr *address, size_t size)
{
    return cuMemAddressReserve(address, size, 0, 0, 0);
}

CUresult cuMemAllocAsync(CUdeviceptr *address, size_t size, CUstream stream)
{
    return cuMemAlloc(address, size);
}

CUresult cuMemHostAlloc(void **pages, size_t size, unsigned flags)
{
    CUdeviceptr address;
    CUresult result = cuMemAlloc(&address, size);
    *pages = host_pointer(address);
    return result;
}

CUresult cuMemHostRegister(void *pages, size_t size, unsigned flags)
{
    bool read_only = flags & CU_MEMHOSTREGISTER_READ_ONLY;
    record("pin %zu %s\n", size, read_only ? "read-only" : "plain");
    return read_only && !card_has(CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED)
               ? CUDA_ERROR_NOT_SUPPORTED
               : CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void *pages)
{
    record("unpin\n");
    return CUDA_SUCCESS;
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *address, void *pages, unsigned flags)
{
    *address = (uintptr_t)pages | (card_setting("displaces") ? DISPLACED : 0);
    return CUDA_SUCCESS;
}

CUresult cuMemGetAllocationGranularity(size_t *granule, const CUmemAllocationProp *properties,
                                       CUmemAllocationGranularity_flags option)
{
    *granule = 2 << 20;
    return CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size,
                     const CUmemAllocationProp *properties, unsigned long long flags)
{
    record("create\n");
    for (char path[PATH_MAX]; access(own_file("slow", path), F_OK) == 0;)
        usleep(1000);
    int fd = memfd_create("stand-in", MFD_CLOEXEC);
    *handle = (unsigned)fd;
    return ftruncate(fd, (off_t)size) ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle)
{
    return close((int)handle) ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuMemExportToShareableHandle(void *shared, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType type, unsigned long long flags)
{
    *(int *)shared = fcntl((int)handle, F_DUPFD_CLOEXEC, 0);
    return CUDA_SUCCESS;
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle *handle, void *shared,
                                        CUmemAllocationHandleType type)
{
    *handle = (unsigned)fcntl((int)(intptr_t)shared, F_DUPFD_CLOEXEC, 0);
    return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr address, size_t size, size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long flags)
{
    void *pages = mmap(host_pointer(address), size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
                       (int)handle, 0);
    return pages == MAP_FAILED ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream)
{
    memcpy(host_pointer(to), host_pointer(from), size);
    return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream)
{
    return cuMemcpyAsync(to, from, size, stream);
}

CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char value, size_t count, CUstream stream)
{
    memset(host_pointer(address), value, count);
    return CUDA_SUCCESS;
}

/* No kernel that would read the map runs here. */
CUresult cuTensorMapEncodeTiled(CUtensorMap *map, CUtensorMapDataType type, cuuint32_t rank,
                                void *address, const cuuint64_t *extents, const cuuint64_t *strides,
                                const cuuint32_t *box, const cuuint32_t *steps,
                                CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill)
{
    return CUDA_SUCCESS;
}

CUresult cuMemsetD32Async(CUdeviceptr address, unsigned value, size_t count, CUstream stream)
{
    for (unsigned *word = host_pointer(address); count; count--)
        *word++ = value;
    return CUDA_SUCCESS;
}
