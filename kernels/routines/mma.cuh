// The instructions that feed and drive the tensor cores on sm_80 and later. On sm_75, copies end
// at once, float32 is multiplied in full without tensor cores, and bfloat16 cannot be multiplied.
//
// In a fragment, a lane's row is lane / 4, and its place in that row is lane % 4:
//   a, 16 by K   a[0] in that row, a[1] 8 rows down; a[2] and a[3] the same, K / 2 further right
//   b, K by 8    that row is its column; b[1] lies K / 2 further down than b[0]
//   c, 16 by 8   c[0] and c[1] in that row, from column 2 * place; c[2] and c[3] 8 rows down
// K is 32 bytes' worth of elements, and a register holds 4 bytes of neighbours along K.
#pragma once
#include "kernels/common/packet.cuh"
#include "kernels/common/shared.cuh"
#include "kernels/common/shuffles.cuh"

// Starts to copy 16 aligned bytes to shared memory if `valid` is 16, or zeros if it is 0.
DEVICE void copy_async(uint32 to, const void *from, uint32 valid)
{
    if constexpr (FROM_SM_80)
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from),
                     "r"(valid)
                     : "memory");
    else
        copy_at_once(to, from, valid);
}

// Ends a group of this thread's copies.
DEVICE void commit_copies()
{
    if constexpr (FROM_SM_80)
        asm volatile("cp.async.commit_group;" ::: "memory");
}

// Waits for all but the latest `pending` groups. Other threads see the bytes after a barrier.
template <int pending> DEVICE void await_copies()
{
    if constexpr (FROM_SM_80)
        asm volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory");
}

// Four matrices of 8 rows by 16 bytes. Lane 8 * i + r gives the address of row r of matrix i.
DEVICE void load_matrices(uint32 (&to)[4], uint32 row)
{
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(row)
                 : "memory");
}

// The same, with each matrix transposed as 8 by 8 elements of 16 bits.
DEVICE void load_matrices_transposed(uint32 (&to)[4], uint32 row)
{
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(row)
                 : "memory");
}

// The nearest TF32. Given a float32's bits, the tensor cores would truncate.
DEVICE uint32 round_to_tf32(float32 x)
{
    uint32 bits;
#if __CUDA_ARCH__ >= 900 // one instruction, where the other is several
    asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(bits) : "f"(x));
#elif __CUDA_ARCH__ >= 800
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(x));
#else
    bits = __float_as_uint(x);
#endif
    return bits;
}

// Two neighbours as one register of float16 or bfloat16.
template <class T> DEVICE uint32 pack_pair(float32 first, float32 second)
{
    uint32 bits;
    if constexpr (!FROM_SM_80)
        bits = narrow<T>(first).bits | uint32(narrow<T>(second).bits) << 16;
    else if constexpr (is_same<T, float16>)
        asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(second), "f"(first));
    else
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(second), "f"(first));
    return bits;
}

#define MMA(types)                                                                  \
    asm("mma.sync.aligned." types " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, " \
        "{%0, %1, %2, %3};"                                                         \
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                            \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))

// Half of K, which is all that sm_75 takes at once.
template <class T> DEVICE void mma_half(float32 (&c)[4], uint32 upper, uint32 lower, uint32 b)
{
    if constexpr (is_same<T, float16>) {
        asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, "
            "{%0, %1, %2, %3};"
            : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
            : "r"(upper), "r"(lower), "r"(b));
    } else {
        static_assert(is_same<T, float32>);
        const uint32 row = threadIdx.x % 32 / 4, place = threadIdx.x % 4;
#pragma unroll 1 // or a kernel takes tens of seconds to compile
        for (int k = 0; k < 4; k++) {
#pragma unroll
            for (int i = 0; i < 4; i++)
                c[i] = fmaf(__uint_as_float(from_lane(i < 2 ? upper : lower, 4 * row + k)),
                            __uint_as_float(from_lane(b, 4 * (2 * place + i % 2) + k)), c[i]);
        }
    }
}

// c += a b, for elements of float16, bfloat16 or float32 (as TF32).
template <class T> DEVICE void mma(float32 (&c)[4], const uint32 (&a)[4], uint32 b0, uint32 b1)
{
    if constexpr (!FROM_SM_80) {
        mma_half<T>(c, a[0], a[1], b0);
        mma_half<T>(c, a[2], a[3], b1);
    } else if constexpr (is_same<T, float16>) {
        MMA("m16n8k16.row.col.f32.f16.f16.f32");
    } else if constexpr (is_same<T, bfloat16>) {
        MMA("m16n8k16.row.col.f32.bf16.bf16.f32");
    } else {
        MMA("m16n8k8.row.col.f32.tf32.tf32.f32");
    }
}

#undef MMA
