// The interpreter's accesses to arrays. They touch only the items that exist.
#pragma once
#include "kernels/common/global.cuh"
#include "kernels/interpreter/values.cuh"

// Which positions a thread's items are. They come in vectors, which lie `apart`.
struct Cursor {
    uint32 row;
    uint32 first;
    uint32 apart;
    uint32 mask; // a bit for each item that exists
    uint32 flags;
    // In a sweep, the items left in the present batch. In a fold, the pass. In a selection, how
    // many positions were kept before these.
    uint32 progress;

    // The items to work out, of a value that may not vary.
    DEVICE uint32 mask_for(Value value) const
    {
        return value.step || !mask ? mask : (1 << FEWEST_ITEMS) - 1;
    }
};

enum : uint32 {
    // Where the items that exist are whole vectors from the first on, these bits hold 1 more than
    // the header's vector_bits. Otherwise they are 0.
    CURSOR_DENSE = 7,
    CURSOR_STARTS = 8, // a lane's first items
    CURSOR_EDGE = 16,
    CURSOR_LEADS = 32,     // the thread stores its row's results
    CURSOR_LAST_PASS = 64, // of a fold
    CURSOR_TILE_SHIFT =
        7, // above the flags, a fold or a selection has its tile's number in the row
};

DEVICE const task_header &header_of(uint32 task)
{
    return in_shared<task_header>(task);
}

// Of a dimension other than the first.
DEVICE task_dimension dimension_of(uint32 task, uint32 d)
{
    const uint64 word = in_shared<uint64>(task + sizeof(task_header) + 8 * (d - 1));
    return {uint32(word), uint32(word >> 32)};
}

// Gives the coordinate along the dimension, and leaves in `index` the number of the others.
DEVICE uint32 split_off(task_dimension dimension, uint32 &index)
{
    const uint32 whole = index;
    index = (whole + __umulhi(whole, dimension.magic)) >> (32 - __clz(dimension.size - 1));
    return whole - index * dimension.size;
}

struct Operand {
    uint32 task;
    uint32 at;

    DEVICE Operand(uint32 task, uint32 word) : task(task), at(task + 8 * word)
    {
    }

    DEVICE uint64 address() const
    {
        return in_shared<uint64>(at);
    }

    DEVICE int64 stride(uint32 d) const
    {
        return in_shared<int64>(at + 8 + 8 * d);
    }

    DEVICE uint64 last_index() const
    {
        return stride(header_of(task).rank);
    }

    DEVICE int64 index_stride() const
    {
        return stride(header_of(task).rank + 1);
    }

    // In elements, of number `index` among the dimensions [from, to), of which there is one at
    // least.
    DEVICE int64 offset(uint32 from, uint32 to, uint32 index) const
    {
        int64 sum = 0;
#pragma unroll 1
        for (uint32 d = to - 1; d > from; d--)
            sum += split_off(dimension_of(task, d), index) * stride(d);
        return sum + index * stride(from);
    }

    DEVICE int64 row_offset(uint32 row) const
    {
        return row && header_of(task).row_rank ? offset(0, header_of(task).row_rank, row) : 0;
    }
};

template <class T> DEVICE void copy_in_as(uint32 to, uint64 from)
{
    if constexpr (!FROM_SM_80 || sizeof(T) < 4)
        store_shared(to, load_global<T>(from));
    else if constexpr (sizeof(T) == 16)
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(from) : "memory");
    else
        asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(to), "l"(from),
                     "n"(sizeof(T))
                     : "memory");
}

DEVICE void await_copies()
{
    if constexpr (FROM_SM_80)
        asm volatile("cp.async.wait_all;" ::: "memory");
}

template <bool inward, class T> DEVICE void copy_as(uint32 cell, uint64 address)
{
    if constexpr (inward)
        copy_in_as<T>(cell, address);
    else
        store_global(address, load_shared<T>(cell));
}

template <bool inward> DEVICE void copy(uint32 cell, uint64 address, uint32 size_bits)
{
    if (size_bits == 2)
        copy_as<inward, uint32>(cell, address);
    else if (size_bits == 3)
        copy_as<inward, uint2>(cell, address);
    else if (size_bits == 4)
        copy_as<inward, uint4>(cell, address);
    else if (size_bits == 1)
        copy_as<inward, uint16>(cell, address);
    else
        copy_as<inward, uint8>(cell, address);
}

// Calls visit(first item, its bits of the mask, its offset) for each vector that has an item.
template <class Visit>
DEVICE void each_vector(const Cursor &cursor, uint32 mask, const Operand &operand, Visit visit)
{
    const task_header &header = header_of(operand.task);
    const uint32 vector = 1 << header.vector_bits, row_rank = header.row_rank, rank = header.rank;
    const int64 start = operand.row_offset(cursor.row);
#pragma unroll 1
    for (uint32 n = 0, position = cursor.first; mask;
         n += vector, position += cursor.apart, mask >>= vector) {
        if (const uint32 bits = mask & ((1 << vector) - 1))
            visit(n, bits, start + operand.offset(row_rank, rank, position));
    }
}

// For an operand whose rows are contiguous. False unless the items are whole, aligned cells.
template <bool inward>
DEVICE bool move_cells(const Cursor &cursor, Value value, const Operand &operand, uint32 size_bits)
{
    uint64 address =
        operand.address() + ((operand.row_offset(cursor.row) + cursor.first) << size_bits);
    if (((cursor.flags & CURSOR_DENSE) + size_bits != 5) | (uint32(address) % CELL_BYTES != 0))
        return false;
    uint32 cell = value.first_cell;
#pragma unroll 1
    for (uint32 left = __popc(cursor.mask) << size_bits >> 4; left; left--) {
        copy_as<inward, uint4>(cell, address);
        cell += value.step;
        address += cursor.apart << size_bits;
    }
    return true;
}

template <bool inward>
DEVICE void move(const Cursor &cursor, uint32 mask, Value value, const Operand &operand,
                 Instruction instruction)
{
    const uint32 size_bits = instruction.field(2);
    if (instruction.field(3) && move_cells<inward>(cursor, value, operand, size_bits))
        return;
    const uint32 vector_bits = header_of(operand.task).vector_bits;
    const uint32 all = (1 << (1 << vector_bits)) - 1, whole_bits = vector_bits + size_bits;
    const int64 stride = operand.stride(header_of(operand.task).rank - 1);
    each_vector(cursor, mask, operand, [&](uint32 n, uint32 bits, int64 offset) {
        uint64 address = operand.address() + (offset << size_bits);
        const bool at_once = bits == all && stride == 1 && whole_bits <= 4 &&
                             !(uint32(address) & ((1 << whole_bits) - 1));
#pragma unroll 1
        for (bits = at_once ? 1 : bits; bits; bits >>= 1, n++, address += stride << size_bits) {
            if (bits & 1)
                copy<inward>(value.offset_of(n << size_bits), address,
                             at_once ? whole_bits : size_bits);
        }
    });
}

DEVICE void put_row(const Cursor &cursor, Value value, const Operand &operand, uint32 size_bits)
{
    if (cursor.flags & CURSOR_LEADS)
        copy<false>(value.first_cell,
                    operand.address() + (operand.row_offset(cursor.row) << size_bits), size_bits);
}

DEVICE void find_places(const Cursor &cursor, uint32 mask, Value result, const Operand &operand)
{
    const int64 stride = operand.stride(header_of(operand.task).rank - 1);
    each_vector(cursor, mask, operand, [&](uint32 n, uint32 bits, int64 offset) {
#pragma unroll 1
        for (int64 place = operand.address() + offset; bits; bits >>= 1, n++, place += stride)
            result.set(n, place);
    });
}

// Any index gives an element.
DEVICE void gather(uint32 mask, Value result, Value places, Value indices, const Operand &operand,
                   uint32 size_bits)
{
    const uint64 last = operand.last_index(), stride = operand.index_stride();
#pragma unroll 1
    for (; mask; mask &= mask - 1) {
        const uint32 n = __ffs(mask) - 1;
        const uint64 place = places.get<uint64>(n) + min(indices.get<uint64>(n), last) * stride;
        copy<true>(result.offset_of(n << size_bits), place << size_bits, size_bits);
    }
}

template <class T> DEVICE void combine(uint32 code, uint64 address, T item)
{
    if (item && code == CODE_SCATTER_ADD)
        atomicAdd(global_array<T>(address), item);
    else if (item)
        atomicMax(global_array<T>(address), item);
}

DEVICE void scatter(uint32 code, uint32 mask, Value items, Value places, Value indices,
                    const Operand &operand, uint32 size_bits)
{
    const uint64 last = operand.last_index(), stride = operand.index_stride();
#pragma unroll 1
    for (; mask; mask &= mask - 1) {
        const uint32 n = __ffs(mask) - 1;
        const uint64 index = indices.get<uint64>(n);
        if (index > last)
            continue;
        const uint64 address = (places.get<uint64>(n) + index * stride) << size_bits;
        if (code == CODE_SCATTER)
            copy<false>(items.offset_of(n << size_bits), address, size_bits);
        else if (size_bits == 2)
            combine(code, address, items.get<uint32>(n));
        else
            combine(code, address, items.get<uint64>(n));
    }
}
