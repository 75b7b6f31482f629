// A thread's share of one operand, moved by a single instruction with the policy's cache hint.
#pragma once
#include "kernels/common/types.cuh"

template <class T> union alignas(sizeof(T) * VECTOR < 4 ? 4 : sizeof(T) * VECTOR) Vector {
    static constexpr int bytes = sizeof(T) * VECTOR;
    T items[VECTOR];
    uint32 words[(bytes + 3) / 4];
};

// Predicated rather than branched over, so that a thread's loads are all in flight at once. They
// are never the non-coherent kind: an output may be one of the inputs.
#define GUARDED(predicate, instruction) \
    "{ .reg .pred p; setp.ne.u32 p, " predicate ", 0; @p " instruction "; }"

#define LOAD_WORDS(hint)                                                              \
    if constexpr (bytes == 16)                                                        \
        asm volatile(GUARDED("%5", "ld.global" hint ".v4.u32 {%0, %1, %2, %3}, [%4]") \
                     : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3])                 \
                     : "l"(at), "r"(uint32(wanted)));                                 \
    else if constexpr (bytes == 8)                                                    \
        asm volatile(GUARDED("%3", "ld.global" hint ".v2.u32 {%0, %1}, [%2]")         \
                     : "=r"(w[0]), "=r"(w[1])                                         \
                     : "l"(at), "r"(uint32(wanted)));                                 \
    else if constexpr (bytes == 4)                                                    \
        asm volatile(GUARDED("%2", "ld.global" hint ".u32 %0, [%1]")                  \
                     : "=r"(w[0])                                                     \
                     : "l"(at), "r"(uint32(wanted)));                                 \
    else if constexpr (bytes == 2)                                                    \
        asm volatile(GUARDED("%2", "ld.global" hint ".u16 %0, [%1]")                  \
                     : "=r"(w[0])                                                     \
                     : "l"(at), "r"(uint32(wanted)));                                 \
    else                                                                              \
        asm volatile(GUARDED("%2", "ld.global" hint ".u8 %0, [%1]")                   \
                     : "=r"(w[0])                                                     \
                     : "l"(at), "r"(uint32(wanted)))

// `hinted` applies the policy's cache hint. It is false for data that will be read again.
template <int bytes, bool hinted> DEVICE void load_words(uint32 *w, const void *at, bool wanted)
{
    if constexpr (hinted) {
        LOAD_WORDS(LOAD_HINT);
    } else {
        LOAD_WORDS("");
    }
}

template <int bytes> DEVICE void store_words(void *at, const uint32 *w)
{
    if constexpr (bytes == 16)
        asm volatile("st.global" STORE_HINT ".v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(at), "r"(w[0]),
                     "r"(w[1]), "r"(w[2]), "r"(w[3]));
    else if constexpr (bytes == 8)
        asm volatile("st.global" STORE_HINT ".v2.u32 [%0], {%1, %2};" ::"l"(at), "r"(w[0]),
                     "r"(w[1]));
    else if constexpr (bytes == 4)
        asm volatile("st.global" STORE_HINT ".u32 [%0], %1;" ::"l"(at), "r"(w[0]));
    else if constexpr (bytes == 2)
        asm volatile("st.global" STORE_HINT ".u16 [%0], %1;" ::"l"(at), "r"(w[0]));
    else
        asm volatile("st.global" STORE_HINT ".u8 [%0], %1;" ::"l"(at), "r"(w[0]));
}

template <class T> DEVICE Vector<T> load_vector(const T *at, bool wanted)
{
    Vector<T> v;
    load_words<Vector<T>::bytes, true>(v.words, at, wanted);
    return v;
}

template <class T> DEVICE void store_vector(T *at, const Vector<T> &v)
{
    store_words<Vector<T>::bytes>(at, v.words);
}

// To save registers, the assembler would otherwise put off each load until its value is needed.
// The whole warp calls it.
DEVICE void keep_loads_together()
{
    __syncwarp();
}
