#include "daemon/cuda/shim/cub_sort.h"

#include <cub/device/device_radix_sort.cuh>

#include <mutex>

namespace
{
// More than one block sorts, so that the kernels for long arrays run.
constexpr uint32_t TRIAL_KEYS = 1 << 14;
__device__ uint64_t trial_memory[3][TRIAL_KEYS];

template <class Key> cudaError_t sort_as(cub_sort &sort)
{
    cub::DoubleBuffer<Key> keys(reinterpret_cast<Key *>(sort.keys),
                                reinterpret_cast<Key *>(sort.spare));
    cudaError_t error =
        cub::DeviceRadixSort::SortKeys(reinterpret_cast<void *>(sort.work), sort.work_bytes, keys,
                                       sort.count, 0, 8 * sizeof(Key), sort.stream);
    if (keys.selector)
        std::swap(sort.keys, sort.spare);
    return error;
}

cudaError_t sort_keys(cub_sort &sort)
{
    (void)cudaGetLastError(); // or CUB would report an earlier one as its own
    switch (sort.key_bytes) {
    case 1:
        return sort_as<uint8_t>(sort);
    case 2:
        return sort_as<uint16_t>(sort);
    case 4:
        return sort_as<uint32_t>(sort);
    default:
        return sort_as<uint64_t>(sort);
    }
}

// CUB does not name its kernels, and the driver loads each when it is first launched.
cudaError_t try_each_sort()
{
    void *memory = nullptr;
    cudaError_t error = cudaGetSymbolAddress(&memory, trial_memory);
    uint64_t at = reinterpret_cast<uint64_t>(memory), bytes = sizeof trial_memory[0];
    for (uint32_t key_bytes = 1; !error && key_bytes <= 8; key_bytes *= 2) {
        cub_sort sort = {key_bytes, TRIAL_KEYS,         at, at + bytes, at + 2 * bytes,
                         bytes,     cudaStreamPerThread};
        error = sort_keys(sort);
    }
    return error ? error : cudaStreamSynchronize(cudaStreamPerThread);
}
} // namespace

const char *kiln_cub_load(void)
{
    static std::mutex lock;
    static cudaError_t error = cudaErrorNotReady;
    std::lock_guard<std::mutex> held(lock);
    if (error)
        error = try_each_sort();
    return error ? cudaGetErrorString(error) : nullptr;
}

const char *kiln_cub_sort(cub_sort *sort)
{
    cudaError_t error = sort_keys(*sort);
    return error ? cudaGetErrorString(error) : nullptr;
}
