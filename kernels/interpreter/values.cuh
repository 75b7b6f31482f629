// The interpreter's values, which lie in shared memory, and the element-wise operations on them.
#pragma once
#include "kernels/common/complex.cuh"

#include "kernels/interpreter/abi.h"

extern __shared__ uint4 interpreter_memory[];

template <class T> DEVICE T &in_shared(uint32 offset)
{
    return *reinterpret_cast<T *>(reinterpret_cast<char *>(interpreter_memory) + offset);
}

// Among the interpreter's threads alone, so that a block may have others.
DEVICE void interpreter_barrier()
{
    asm volatile("barrier.sync 1, %0;" ::"n"(int(INTERPRETER_THREADS)) : "memory");
}

template <class T, int count> struct alignas(sizeof(T) * count) Items {
    T of[count];
};

// One thread's items, which fill its cells of neighbouring planes.
struct Value {
    uint32 first_cell;
    uint32 step; // from cell to cell; 0 if the value does not vary

    DEVICE Value(uint32 field, uint32 task, uint32 planes)
    {
        const uint32 index = field & (VALUE_IN_TASK - 1);
        first_cell = field & VALUE_IN_TASK
                         ? task + index * CELL_BYTES
                         : planes + threadIdx.x * CELL_BYTES + index * PLANE_BYTES;
        step = field & VALUE_VARIES ? PLANE_BYTES : 0;
    }

    DEVICE uint32 offset_of(uint32 byte) const
    {
        return first_cell + byte / CELL_BYTES * step + byte % CELL_BYTES;
    }

    // The nth `count` items.
    template <class T, int count = 1> DEVICE Items<T, count> &chunk(uint32 n) const
    {
        constexpr uint32 bytes = sizeof(T) * count;
        return in_shared<Items<T, count>>(bytes == CELL_BYTES ? first_cell + n * step
                                                              : offset_of(n * bytes));
    }

    template <class T> DEVICE T item(uint32 n) const
    {
        return chunk<T>(n).of[0];
    }
};

// Through whole words, or the compiler would move a struct's members one by one.
template <int bytes>
using Bits =
    choose<bytes == 16, uint4, choose<bytes == 8, uint2, choose<bytes == 4, uint32, uint16>>>;

template <class T> DEVICE T read(const T &from)
{
    return bit_cast<T>(Bits<sizeof(T)>(reinterpret_cast<const Bits<sizeof(T)> &>(from)));
}

template <class T> DEVICE void write(T &to, const T &items)
{
    reinterpret_cast<Bits<sizeof(T)> &>(to) = bit_cast<Bits<sizeof(T)>>(items);
}

template <class... T> constexpr int widest()
{
    int most = 4;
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

// The first argument only tells the operation's types.
template <auto operation, class R, class... A, class... V>
DEVICE void apply(R (*)(A...), uint32 items, Value result, V... arguments)
{
    constexpr int count = CELL_BYTES / widest<R, A...>();
#pragma unroll 1
    for (uint32 n = 0; n < items / count; n++)
        write(result.chunk<R, count>(n),
              apply_to_chunks<operation, R, count>(read(arguments.template chunk<A, count>(n))...));
}
