// Addresses in global memory.
#pragma once
#include "kernels/common/types.cuh"

// It goes through void, as NVRTC 13.0 fails on __isGlobal() of some pointers to one-byte structs.
template <class T> DEVICE T *global_array(uint64 address)
{
    void *pointer = reinterpret_cast<void *>(address);
    __builtin_assume(__isGlobal(pointer));
    return static_cast<T *>(pointer);
}

// Asks L2 for the cache line. No address can fault.
DEVICE void prefetch(const void *at)
{
    asm volatile("prefetch.global.L2 [%0];" ::"l"(at));
}
