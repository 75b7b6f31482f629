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
    CURSOR_GOES_ON = 128,  // the lane has more items in this sweep
    // Above the flags, a fold or a selection has its tile's number in the row.
    CURSOR_TILE_SHIFT = 8,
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

    DEVICE int64 last_stride() const
    {
        return stride(header_of(task).rank - 1);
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

// Calls visit(first piece, its bits of the mask, its offset in the row) for each vector. A piece is
// 2^piece_bits neighbouring items.
template <class Visit>
DEVICE void each_vector(const Cursor &cursor, uint32 mask, uint32 piece_bits,
                        const Operand &operand, Visit visit)
{
    const task_header &header = header_of(operand.task);
    const uint32 pieces = 1 << header.vector_bits >> piece_bits;
    const uint32 row_rank = header.row_rank, rank = header.rank;
#pragma unroll 1
    for (uint32 n = 0, position = cursor.first; mask;
         n += pieces, position += cursor.apart, mask >>= pieces)
        visit(n, mask & ((1 << pieces) - 1), operand.offset(row_rank, rank, position));
}

// Up to four pieces of a vector, from number `n`. Plain loads all start before any is waited for.
template <bool inward, class T>
DEVICE void copy_four(Value value, uint32 n, uint32 mask, uint64 address, int64 apart)
{
    constexpr bool is_staged = sizeof(T) < 4 || (sizeof(T) == 4 && !(inward && FROM_SM_80));
    const Value cells = value.from<T>(n);
    T staged[4] = {};
    for (uint32 i = 0; is_staged && i < 4; i++) {
        if (mask >> i & 1)
            staged[i] = inward ? load_global<T>(address + i * apart) : cells.get<T>(i);
    }
    for (uint32 i = 0; i < 4; i++, address += apart) {
        if (!(mask >> i & 1))
            continue;
        if constexpr (!is_staged)
            copy_as<inward, T>(cells.address_of<T>(i), address);
        else if constexpr (inward)
            cells.set(i, staged[i]);
        else
            store_global(address, staged[i]);
    }
}

// For items that are whole cells, along one dimension. T is a piece, and `apart` bytes lie between
// a cell's pieces.
template <bool inward, class T>
DEVICE void move_cells(Value value, uint32 count, uint64 address, int64 step, int64 apart)
{
#pragma unroll 1
    for (uint32 cell = value.first_cell; count; count--, cell += value.step, address += step) {
        constexpr uint32 pieces = CELL_BYTES / sizeof(T);
        const auto whole = inward ? Items<T, pieces>{} : load_shared<Items<T, pieces>>(cell);
        uint64 at = address;
        for (uint32 i = 0; i < pieces; i++, at += apart)
            inward ? copy_in_as<T>(cell + i * sizeof(T), at) : store_global(at, whole.of[i]);
    }
}

// Of a sweep's next items, which then take no longer than L2 does.
DEVICE void prefetch_cells(uint32 count, uint64 address, int64 step)
{
#pragma unroll 1
    for (address += count * step; count; count--, address += step)
        prefetch(global_array<char>(address));
}

// `row` is the address of the cursor's.
template <bool inward>
DEVICE void move_pieces(Cursor cursor, Value value, Operand operand, uint64 row, uint32 size_bits,
                        uint32 piece_bits)
{
    const uint32 bytes = 1 << (piece_bits + size_bits);
    const uint32 mask = piece_bits ? low_bits(__popc(cursor.mask) >> piece_bits) : cursor.mask;
    const int64 apart = operand.last_stride() << (piece_bits + size_bits);
    each_vector(cursor, mask, piece_bits, operand, [&](uint32 n, uint32 bits, int64 offset) {
#pragma unroll 1
        for (uint64 at = row + (offset << size_bits); bits; bits >>= 4, n += 4, at += 4 * apart) {
            // Or the compiler would keep what each size makes of these in registers.
            int64 step = apart;
            asm volatile("" : "+r"(value.step), "+l"(step));
            if (bytes & 4)
                copy_four<inward, uint32>(value, n, bits, at, step);
            else if (bytes & 8)
                copy_four<inward, uint2>(value, n, bits, at, step);
            else if (bytes & 16)
                copy_four<inward, uint4>(value, n, bits, at, step);
            else if (bytes & 2)
                copy_four<inward, uint16>(value, n, bits, at, step);
            else
                copy_four<inward, uint8>(value, n, bits, at, step);
        }
    });
}

template <bool inward>
DEVICE void move(Cursor cursor, Value value, const Operand &operand, Instruction instruction)
{
    const uint32 size_bits = instruction.field(2), traits = instruction.field(3);
    const uint32 dense = cursor.flags & CURSOR_DENSE;
    const uint64 row = operand.address() + (operand.row_offset(cursor.row) << size_bits);
    const uint64 first = row + (uint64(cursor.first) << size_bits);
    if ((traits & MOVE_ALONG_LINE) && dense + size_bits == 5) {
        const uint32 count = __popc(cursor.mask) << size_bits >> 4;
        if ((traits & MOVE_PIECE_BITS) && first % CELL_BYTES == 0) {
            const uint32 step = cursor.apart << size_bits;
            move_cells<inward, uint4>(value, count, first, step, 0);
            if (inward && cursor.flags & CURSOR_GOES_ON)
                prefetch_cells(count, first, step);
            return;
        }
        const int64 apart = operand.last_stride() << size_bits, step = cursor.apart * apart;
        const uint64 address = row + cursor.first * apart;
        if (size_bits == 2 && value.step)
            return move_cells<inward, uint32>(value, count, address, step, apart);
        if (size_bits == 3 && value.step)
            return move_cells<inward, uint2>(value, count, address, step, apart);
    }

    const uint32 aligned_bits = __ffs(uint32(first) | CELL_BYTES) - 1 - size_bits;
    if (inward)
        cursor.mask = cursor.mask_for(value);
    move_pieces<inward>(cursor, value, operand, row, size_bits,
                        dense ? min(min(dense - 1, aligned_bits), traits & MOVE_PIECE_BITS) : 0);
}

DEVICE void put_row(const Cursor &cursor, Value value, const Operand &operand, uint32 size_bits)
{
    if (cursor.flags & CURSOR_LEADS)
        copy<false>(value.first_cell,
                    operand.address() + (operand.row_offset(cursor.row) << size_bits), size_bits);
}

DEVICE void find_places(const Cursor &cursor, uint32 mask, Value result, const Operand &operand)
{
    const int64 row = operand.address() + operand.row_offset(cursor.row);
    each_vector(cursor, mask, 0, operand, [&](uint32 n, uint32 bits, int64 offset) {
#pragma unroll 1
        for (int64 place = row + offset; bits; bits >>= 1, n++, place += operand.last_stride())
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
