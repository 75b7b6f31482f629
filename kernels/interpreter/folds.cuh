// Merges the totals of lanes and tiles, in the order that a task_order gives. A block's threads
// stand in for a compiled kernel's lanes, in several passes if those are more.
#pragma once
#include "kernels/interpreter/reducers.cuh"

DEVICE uint32 pass_count(const task_order &order, const task_tree &tree)
{
    return max(1 << (tree.bits + order.side_bits) >> INTERPRETER_THREAD_BITS, 1);
}

DEVICE uint32 lane_in_pass(const task_order &order, uint32 pass)
{
    return (pass * INTERPRETER_THREADS + threadIdx.x) >> order.side_bits &
           ((1 << order.lanes.bits) - 1);
}

DEVICE uint32 row_in_tile(const task_order &order)
{
    const uint32 side = order.side_bits;
    return threadIdx.x >> (side + order.lanes.bits) << side | (threadIdx.x & ((1 << side) - 1));
}

DEVICE uint32 reversed(uint32 number, uint32 bits)
{
    return __funnelshift_l(__brev(number), 0, bits);
}

template <class Cells> struct Tree {
    const Folder<Cells> &folder;
    const task_order &order;
    const task_tree &tree;
    uint32 heads; // where each group of this row's low lanes leaves its total

    DEVICE Tree(const Folder<Cells> &folder, const task_order &order, const task_tree &tree,
                uint32 plane)
        : folder(folder), order(order), tree(tree),
          heads(plane + (row_in_tile(order) << head_bits()) * CELL_BYTES)
    {
    }

    DEVICE uint32 head_bits() const
    {
        return tree.bits - tree.low_bits;
    }

    DEVICE Cells head(uint32 number) const
    {
        return load_cells<Cells>(heads + number * CELL_BYTES);
    }

    DEVICE Cells merge(Cells a, Cells b) const
    {
        return folder.join(a, b, true, 0, 1);
    }

    DEVICE Cells join(Cells a, Cells b, bool merges, uint32 lane_bits) const
    {
        const uint32 nearest = 1 << order.side_bits;
        return folder.join(a, b, merges, nearest << lane_bits >> 1, nearest);
    }

    // The heads are placed so that what remains of the tree merges neighbours.
    DEVICE Cells merge_low(Cells a, Cells b, bool merges, uint32 lane) const
    {
        const Cells state = join(a, b, merges, tree.low_bits);
        const uint32 number = lane >> tree.low_bits, middle = tree.middle_bits;
        const uint32 place =
            reversed(number, middle) | reversed(number >> middle, head_bits() - middle) << middle;
        if (head_bits() && number << tree.low_bits == lane && lane >> tree.bits == 0)
            store_cells(heads + place * CELL_BYTES, state);
        return state;
    }

    // After a barrier. A row's lanes in each warp share the heads, up to eight for each.
    DEVICE Cells merge_heads() const
    {
        const uint32 bits = min(head_bits(), 5u - order.side_bits),
                     each = 1 << (head_bits() - bits);
        const uint32 first = reversed(threadIdx.x >> order.side_bits, bits) * each;
        auto pair = [&](uint32 i) { return merge(head(first + i), head(first + i + 1)); };
        Cells state = each >= 2 ? pair(0) : head(first);
        if (each >= 4)
            state = merge(state, pair(2));
        if (each == 8)
            state = merge(state, merge(pair(4), pair(6)));
        return join(state, state, false, bits);
    }
};

// A tile hands its total of a row over as in totals.cuh, but always in two cells.
DEVICE Cell *partial_of(const task_order &order, uint32 row, uint32 part, uint32 reduction)
{
    const uint64 slot =
        (uint64(row) * order.reduction_count + reduction) * order.width_tiles + part;
    return global_array<Cell>(order.tickets + order.partials_offset + slot * PARTIAL_SLOT_BYTES);
}

DEVICE void hand_over(Cell *cells, uint4 state)
{
    store_cell(cells, {{state.x, state.y}, 1});
    store_cell(cells + 1, {{state.z, state.w}, 1});
}

DEVICE uint4 take_over(Cell *cells)
{
    Cell low = {}, high = {};
    while (!(low.filled & high.filled)) {
        load_cell(cells, low, true);
        load_cell(cells + 1, high, true);
    }
    store_cell(cells, {});
    store_cell(cells + 1, {});
    return {low.words[0], low.words[1], high.words[0], high.words[1]};
}

template <class Cells>
DEVICE void hand_over_all(const task_order &order, uint32 row, uint32 part, uint32 reduction,
                          Cells state)
{
    const auto cells = bit_cast<Items<uint4, cell_count<Cells>>>(state);
#pragma unroll
    for (uint32 c = 0; c < cell_count<Cells>; c++)
        hand_over(partial_of(order, row, part, reduction + c), cells.of[c]);
}

template <class Cells>
DEVICE Cells take_over_all(const task_order &order, uint32 row, uint32 part, uint32 reduction)
{
    Items<uint4, cell_count<Cells>> cells;
#pragma unroll
    for (uint32 c = 0; c < cell_count<Cells>; c++)
        cells.of[c] = take_over(partial_of(order, row, part, reduction + c));
    return bit_cast<Cells>(cells);
}

DEVICE bool has_totals(uint32 task, const Cursor &cursor)
{
    return cursor.flags & CURSOR_LAST_PASS &&
           order_of(task).ticket == order_of(task).width_tiles - 1;
}

// Only each row's first lane gets the result.
template <class Cells>
DEVICE Cells gather_tiles(const Tree<Cells> &tree, uint32 row, uint32 reduction)
{
    const task_order &order = tree.order;
    const uint32 gatherers = 1 << order.gatherers.bits;
    Cells state = {};
    if (tree.head_bits())
        interpreter_barrier();
#pragma unroll 1
    for (uint32 pass = 0; pass < pass_count(order, order.gatherers); pass++) {
        const uint32 lane = lane_in_pass(order, pass);
        const uint32 end = lane < gatherers && row < order.rows ? order.width_tiles : 0;
        state = tree.folder.start();
#pragma unroll 1
        for (uint32 part = lane; part < end; part += gatherers)
            state = tree.merge(state, take_over_all<Cells>(order, row, part, reduction));
        state = tree.merge_low(state, state, false, lane);
    }
    if (!tree.head_bits())
        return state;
    interpreter_barrier();
    return tree.merge_heads();
}

// Every thread calls it after each pass.
template <class Cells>
OUTLINED void fold(const Folder<Cells> &folder, Frame frame, Instruction instruction, Cursor cursor)
{
    const task_order &order = order_of(frame.task);
    const uint32 reduction = instruction.field(2),
                 cells = Value(frame, instruction.field(1)).first_cell;
    const uint32 plane = frame.cells - threadIdx.x * CELL_BYTES + reduction * PLANE_BYTES;
    const Tree<Cells> tree(folder, order, order.lanes, plane);
    Cells state =
        tree.merge_low(load_cells<Cells>(cells), load_cells<Cells>(cells + BATCH_OFFSET<Cells>),
                       true, lane_in_pass(order, cursor.progress));
    if (!(cursor.flags & CURSOR_LAST_PASS))
        return;
    if (tree.head_bits() || order.width_tiles > 1)
        interpreter_barrier();
    if (tree.head_bits())
        state = tree.merge_heads();

    if (order.width_tiles > 1) {
        if (cursor.flags & CURSOR_LEADS)
            hand_over_all(order, cursor.row, cursor.flags >> CURSOR_TILE_SHIFT, reduction, state);
        if (!has_totals(frame.task, cursor))
            return;
        state = gather_tiles<Cells>({folder, order, order.gatherers, plane}, cursor.row, reduction);
    }
    Value(frame, instruction.field(0)).set(0, folder.finish(state));
}
