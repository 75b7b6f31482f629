// The interpreter's values, which lie in shared memory, and the element-wise operations on them.
#pragma once
#include "kernels/common/complex.cuh"

#include "kernels/interpreter/abi.h"

extern __shared__ uint4 interpreter_memory[];

// For the task's words, which no instruction changes.
template <class T> DEVICE T &in_shared(uint32 address)
{
    return *static_cast<T *>(__cvta_shared_to_generic(address));
}

DEVICE uint32 low_bits(uint32 count)
{
    return __funnelshift_lc(~0u, 0, count);
}

// Among the interpreter's threads alone, so that a block may have others.
DEVICE void interpreter_barrier()
{
    asm volatile("barrier.sync 1, %0;" ::"n"(int(INTERPRETER_THREADS)) : "memory");
}

// Loads and stores in PTX, since the compiler would split wide ones whose alignment it cannot see.
#define ACCESSES(load, store, space, Address, constraint)                                   \
    template <class T> DEVICE T load(Address at)                                            \
    {                                                                                       \
        uint32 w[4];                                                                        \
        if constexpr (sizeof(T) == 16)                                                      \
            asm volatile("ld." space ".v4.u32 {%0, %1, %2, %3}, [%4];"                      \
                         : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3])                   \
                         : constraint(at));                                                 \
        else if constexpr (sizeof(T) == 8)                                                  \
            asm volatile("ld." space ".v2.u32 {%0, %1}, [%2];"                              \
                         : "=r"(w[0]), "=r"(w[1])                                           \
                         : constraint(at));                                                 \
        else                                                                                \
            asm volatile("ld." space ".u%2 %0, [%1];"                                       \
                         : "=r"(w[0])                                                       \
                         : constraint(at), "n"(8 * sizeof(T)));                             \
        return bit_cast<T>(w);                                                              \
    }                                                                                       \
    template <class T> DEVICE void store(Address at, T value)                               \
    {                                                                                       \
        uint32 w[4] = {};                                                                   \
        memcpy(w, &value, sizeof value);                                                    \
        if constexpr (sizeof(T) == 16)                                                      \
            asm volatile("st." space ".v4.u32 [%0], {%1, %2, %3, %4};" ::constraint(at),    \
                         "r"(w[0]), "r"(w[1]), "r"(w[2]), "r"(w[3]));                       \
        else if constexpr (sizeof(T) == 8)                                                  \
            asm volatile("st." space ".v2.u32 [%0], {%1, %2};" ::constraint(at), "r"(w[0]), \
                         "r"(w[1]));                                                        \
        else                                                                                \
            asm volatile("st." space ".u%2 [%0], %1;" ::constraint(at), "r"(w[0]),          \
                         "n"(8 * sizeof(T)));                                               \
    }
ACCESSES(load_shared, store_shared, "shared", uint32, "r")
ACCESSES(load_global, store_global, "global", uint64, "l")

template <class T, int count> struct Items {
    T of[count];
};

struct Instruction {
    uint2 word;

    DEVICE uint32 code() const
    {
        return word.x & ((1 << CODE_BITS) - 1);
    }

    DEVICE uint32 field(int n) const
    {
        return n == 0   ? word.x >> CODE_BITS & ((1 << FIELD_BITS) - 1)
               : n == 1 ? word.x >> (CODE_BITS + FIELD_BITS)
               : n == 2 ? word.y & 0xffff
                        : word.y >> 16;
    }
};

// Addresses in shared memory.
struct Frame {
    uint32 task;
    uint32 cells; // this thread's, in the first plane
};

// One thread's items, which fill its cells of neighbouring planes.
struct Value {
    uint32 first_cell;
    uint32 step; // from cell to cell; 0 if the value does not vary

    DEVICE Value(Frame frame, uint32 field)
    {
        const uint32 index = field & (VALUE_IN_TASK - 1);
        const bool is_in_task = field & VALUE_IN_TASK;
        first_cell = index * (is_in_task ? CELL_BYTES : PLANE_BYTES) +
                     (is_in_task ? frame.task : frame.cells);
        step = field & VALUE_VARIES ? PLANE_BYTES : 0;
    }

    DEVICE uint32 offset_of(uint32 byte) const
    {
        return first_cell + byte / CELL_BYTES * step + byte % CELL_BYTES;
    }

    template <class T> DEVICE uint32 address_of(uint32 n) const
    {
        return sizeof(T) == CELL_BYTES ? first_cell + n * step : offset_of(n * sizeof(T));
    }

    // Its items from number `n` on: those in that item's cell, or all if it begins a cell.
    template <class T> DEVICE Value from(uint32 n) const
    {
        Value rest = *this;
        rest.first_cell = address_of<T>(n);
        return rest;
    }

    // T is the type of an item, or of several.
    template <class T> DEVICE T get(uint32 n) const
    {
        return load_shared<T>(address_of<T>(n));
    }

    template <class T> DEVICE void set(uint32 n, T items) const
    {
        store_shared(address_of<T>(n), items);
    }
};

template <class... T> constexpr int widest()
{
    int most = 1;
    ((most = sizeof(T) > most ? sizeof(T) : most), ...);
    return most;
}

template <auto operation, class R, int count, class... A>
DEVICE Items<R, count> apply_to_chunks(const Items<A, count> &...arguments)
{
    Items<R, count> results;
#pragma unroll
    for (int i = 0; i < count; i++)
        results.of[i] = operation(arguments.of[i]...);
    return results;
}

// The first argument only tells the operation's types. There is at least one chunk of items.
template <auto operation, bool is_unrolled, class R, class... A, class... V>
DEVICE void apply(R (*)(A...), uint32 items, Value result, V... arguments)
{
    constexpr int count = is_unrolled ? CELL_BYTES / widest<R, A...>() : 1;
    uint32 n = 0;
#pragma unroll 1
    do
        result.set(
            n, apply_to_chunks<operation, R, count>(arguments.template get<Items<A, count>>(n)...));
    while (++n * count < items);
}
