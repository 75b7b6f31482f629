// Attention's two products by sm_90's wgmma, in which four warps multiply straight from shared
// memory. Each instruction here is 64 by 64 by 16, and its fragments are those of mma.sync.
#pragma once
#include "kernels/routines/attention_rows.cuh"
#include "kernels/routines/wgmma.cuh"

static_assert(QUERIES == 64 && KEYS == 64 && GRAIN == 64 && HEADS == 1);

// A barrier alone would not order the copies before wgmma's reads.
DEVICE void publish_copies()
{
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    __syncthreads();
}

#define FOUR(i) "+f"(c[i][0]), "+f"(c[i][1]), "+f"(c[i][2]), "+f"(c[i][3])
#define WGMMA_OF(type, operands, ...)                                                           \
    asm volatile(                                                                               \
        "wgmma.mma_async.sync.aligned.m64n64k16.f32." type "." type                             \
        " {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, "         \
        "%17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, " operands \
        ";"                                                                                     \
        : FOUR(0), FOUR(1), FOUR(2), FOUR(3), FOUR(4), FOUR(5), FOUR(6), FOUR(7)                \
        : __VA_ARGS__)
#define WGMMA(...)                           \
    if constexpr (is_same<Element, float16>) \
        WGMMA_OF("f16", __VA_ARGS__);        \
    else                                     \
        WGMMA_OF("bf16", __VA_ARGS__)

// Starts c += a b, for eight fragments of c. Both a's rows and b's columns are rows in memory.
DEVICE void start_product(float32 (*c)[4], uint64 a, uint64 b)
{
    WGMMA("%32, %33, 1, 1, 1, 0, 0", "l"(a), "l"(b));
}

// The same with a in registers, and b's rows as rows in memory.
DEVICE void start_product(float32 (*c)[4], const uint32 (&a)[4], uint64 b)
{
    WGMMA("{%32, %33, %34, %35}, %36, 1, 1, 1, 1", "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]),
          "l"(b));
}

#undef WGMMA
#undef WGMMA_OF
#undef FOUR

DEVICE void score(Rows (&heads)[HEADS], uint32 queries, uint32 keys)
{
    Rows &rows = heads[0];
    open_products(rows.scores);
#pragma unroll
    for (uint32 chunk = 0; chunk < KEY_WIDTH / 8; chunk += 2)
        start_product(rows.scores, matrix_at(queries, place(0, chunk)),
                      matrix_at(keys, place(0, chunk)));
    await_products(rows.scores);
}

DEVICE void weigh(Rows (&heads)[HEADS], uint32 values)
{
    Rows &rows = heads[0];
    uint32 weights[KEYS / 16][4];
#pragma unroll
    for (uint32 k = 0; k < KEYS / 16; k++)
        pack_weights(weights[k], rows, k);
    pin(weights);
    open_products(rows.totals);
#pragma unroll
    for (uint32 k = 0; k < KEYS / 16; k++)
#pragma unroll
        for (uint32 chunk = 0; chunk < VALUE_WIDTH / 8; chunk += 8)
            start_product(&rows.totals[chunk], weights[k], matrix_at(values, place(k * 16, chunk)));
    await_products(rows.totals);
}
