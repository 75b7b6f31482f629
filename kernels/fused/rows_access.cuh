// How a thread of rows.cuh moves VECTOR neighbouring elements of one operand.
#pragma once
#include "kernels/common/global.cuh"
#include "kernels/fused/vector.cuh"

// How an operand moves along a row. The worker has the same list, and prints these names.
enum Access {
    STREAMED, // contiguous, and used by one row only
    REUSED,   // contiguous, and shared by rows, as weights are; it should stay in the caches
    STILL,    // the same all through a vector
    STEPPED,  // any other stride
    COUNTED,  // a counter
    INDEXED,  // a counter that goes up by one, and stays below 2^32
};

constexpr bool is_counter(Access access)
{
    return access >= COUNTED;
}

constexpr bool is_contiguous(Access access)
{
    return access == STREAMED || access == REUSED;
}

// Where a vector of one operand lies.
struct Cursor {
    uint64 at;      // its address, less `skipped`; or a counter's value
    uint32 skipped; // the bytes by which a contiguous vector is misaligned
    int64 step;     // from one element to the next

    template <class T> DEVICE T *pointer() const
    {
        return global_array<T>(at);
    }
};

template <Access access, class T>
DEVICE Cursor cursor_at(const Call &call, int n, int64 offset, bool is_aligned)
{
    Cursor cursor = {call.addresses[n] + offset * (is_counter(access) ? 1 : sizeof(T)), 0,
                     is_contiguous(access) || access == INDEXED ? 1
                     : access == STILL                          ? 0
                                                                : call.strides[n][RANK - 1]};
    if (is_contiguous(access) && VECTOR > 1 && !is_aligned) {
        cursor.skipped = uint32(cursor.at) % Vector<T>::bytes;
        cursor.at &= ~uint64(Vector<T>::bytes - 1);
    }
    // Keeps the address in a register, or the compiler would compute it again for each vector.
    asm("" : "+l"(cursor.at));
    return cursor;
}

template <Access access, class T> DEVICE Cursor moved(Cursor cursor, uint32 positions)
{
    cursor.at += positions * cursor.step * (is_counter(access) ? 1 : sizeof(T));
    return cursor;
}

// A vector as whole words. As a Vector, its narrow elements would be unpacked early, into a
// register each.
template <Access access, class T> struct Packed {
    static constexpr int bytes = sizeof(T) * (access == STILL || is_counter(access) ? 1 : VECTOR);
    uint32 words[(bytes + 3) / 4];
};

template <Access access, class T> DEVICE Packed<access, T> load_aligned(const T *at, bool wanted)
{
    Packed<access, T> packed;
    load_words<packed.bytes, access == STREAMED>(packed.words, at, wanted);
    return packed;
}

// The vector that starts `skipped` bytes into `low`, and goes on in `high`.
template <Access access, class T>
DEVICE Packed<access, T> splice(Packed<access, T> low, Packed<access, T> high, uint32 skipped)
{
    constexpr int count = low.bytes / 4;
    if constexpr (count == 0) {
        low.words[0] = __byte_perm(low.words[0], high.words[0], 0x41);
    } else {
        uint32 words[2 * count];
#pragma unroll
        for (int i = 0; i < 2 * count; i++)
            words[i] = i < count ? low.words[i] : high.words[i - count];
            // A real loop, which aligned rows skip. Unrolled and predicated, it would slow them
            // too.
#pragma unroll 1
        for (; skipped >= 4; skipped -= 4) {
#pragma unroll
            for (int i = 0; i + 1 < 2 * count; i++)
                words[i] = words[i + 1];
        }
#pragma unroll
        for (int i = 0; i < count; i++)
            low.words[i] =
                sizeof(T) >= 4 ? words[i] : __funnelshift_r(words[i], words[i + 1], 8 * skipped);
    }
    return low;
}

// A contiguous vector may be used only after finish_load(), which corrects for misalignment.
template <Access access, class T>
DEVICE void start_load(Packed<access, T> &packed, const Cursor &cursor, bool wanted)
{
    if constexpr (is_contiguous(access)) {
        packed = load_aligned<access>(cursor.pointer<T>(), wanted);
    } else if constexpr (is_counter(access)) {
        memcpy(&packed, &cursor.at, sizeof packed);
    } else if (wanted) {
        constexpr int count = access == STILL ? 1 : VECTOR;
        T items[count];
#pragma unroll
        for (int i = 0; i < count; i++)
            items[i] = cursor.pointer<T>()[i * cursor.step];
        memcpy(&packed, items, sizeof items);
    }
}

// Splices a misaligned vector from the two aligned ones that it overlaps. Each of those holds some
// of the array's elements, so neither load can touch an unmapped page.
template <Access access, class T>
DEVICE void finish_load(Packed<access, T> &packed, const Cursor &cursor, bool wanted)
{
    if constexpr (is_contiguous(access) && VECTOR > 1) {
        if (cursor.skipped)
            packed = splice(packed, load_aligned<access>(cursor.pointer<T>() + VECTOR, wanted),
                            cursor.skipped);
    }
}

template <Access access, class T>
DEVICE T element_of(const Packed<access, T> &packed, const Cursor &cursor, int i)
{
    if constexpr (access == INDEXED) {
        return {int64(packed.words[0] + i)};
    } else if constexpr (access == COUNTED) {
        return {bit_cast<int64>(packed) + i * cursor.step};
    } else {
        const int byte = access == STILL ? 0 : i * sizeof(T);
        if constexpr (sizeof(T) < 4) {
            return bit_cast<T>(packed.words[byte / 4] >> byte % 4 * 8);
        } else {
            T element;
            memcpy(&element, &packed.words[byte / 4], sizeof element);
            return element;
        }
    }
}

template <Access access, class T> DEVICE void store_items(const Vector<T> &vector, Cursor cursor)
{
    if (is_contiguous(access) && !cursor.skipped) {
        store_vector(cursor.pointer<T>(), vector);
        return;
    }
    cursor.at += cursor.skipped;
#pragma unroll
    for (int i = 0; i < VECTOR; i++)
        cursor.pointer<T>()[i * cursor.step] = vector.items[i];
}
