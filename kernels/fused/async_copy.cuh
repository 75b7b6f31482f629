// Brings a tile's inputs into shared memory with asynchronous copies, which need no registers.
#pragma once
#include "kernels/common/shared.cuh"
#include "kernels/fused/contiguous.cuh"

struct Stage {
#define X(n, T) alignas(128) T o##n[STEP];
    INPUTS(X)
#undef X
};

template <class T> DEVICE Vector<T> load_staged(const T *at)
{
    Vector<T> vector;
    memcpy(vector.items, __builtin_assume_aligned(at, vector.bytes), vector.bytes);
    return vector;
}

#if ALGORITHM == ALGORITHM_ASYNC

template <class T> DEVICE void copy_async(T *to, const T *from, uint32 count)
{
#pragma unroll
    for (uint32 round = 0; round < STEP * sizeof(T); round += 16 * THREADS) {
        uint32 byte = round + 16 * threadIdx.x;
        const char *source = reinterpret_cast<const char *>(from) + byte;
        if (byte < count * sizeof(T)) {
            if constexpr (FROM_SM_80)
                asm volatile(
                    "cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(to) + byte),
                    "l"(source)
                    : "memory");
            else
                copy_at_once(shared_address(to) + byte, source, true);
        }
    }
}

DEVICE void fill_stage(const Call &call, Stage &stage, uint64 begin, uint32 count)
{
#define X(n, T) copy_async(stage.o##n, call.operand<T>(n) + begin, count);
    INPUTS(X)
#undef X
    if constexpr (FROM_SM_80)
        asm volatile("cp.async.wait_all;" ::: "memory");
    __syncthreads();
}

#else

DEVICE void fill_stage(const Call &call, Stage &stage, uint64 begin, uint32 count)
{
    __shared__ uint64 barrier_word;
    uint32 barrier = shared_address(&barrier_word);

    if (threadIdx.x == 0) {
#define X(n, T) +uint32(sizeof(T))
        uint32 bytes = count * (0 INPUTS(X));
#undef X
        asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;"
                     "fence.proxy.async.shared::cta;"
                     "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier),
                     "r"(bytes)
                     : "memory");
#define X(n, T)                                                                                \
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes "          \
                 "[%0], [%1], %2, [%3];" ::"r"(shared_address(stage.o##n)),                    \
                 "l"(call.operand<T>(n) + begin), "r"(count * uint32(sizeof(T))), "r"(barrier) \
                 : "memory");
        INPUTS(X)
#undef X
    }
    __syncthreads();
    for (uint32 filled = 0; !filled;)
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], 0;"
                     "selp.u32 %0, 1, 0, p; }"
                     : "=r"(filled)
                     : "r"(barrier)
                     : "memory");
}

#endif
