// The interpreter's reductions, in the order that a task_order gives. A block's threads stand in
// for a compiled kernel's lanes, in several passes if those are more.
#pragma once
#include "kernels/interpreter/operands.cuh"

#include "kernels/fused/cells.cuh"
#include "kernels/fused/reducers.cuh"

// Only these can give other bits in another order.
template <class R> constexpr bool is_ordered = false;
template <class T> constexpr bool is_ordered<Sum<T>> = !is_integer<T>;
template <class T, class R> constexpr bool is_ordered<ScaledProduct<T, R>> = true;
template <class R> constexpr bool is_pairwise = false;
template <class T> constexpr bool is_pairwise<Sum<T>> = !is_integer<T>;

DEVICE task_order &order_of(uint32 task)
{
    return in_shared<task_order>(task + 8 * header_of(task).order);
}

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

// A lane's state between runs of the code: a cell for each of these.
template <class R> struct Lane {
    using State = typename R::State;
    static_assert(sizeof(State) <= CELL_BYTES);
    State total = R::start(), batch = R::start();

    DEVICE void load(Value cells)
    {
        total = in_shared<State>(cells.first_cell);
        if constexpr (is_ordered<R>)
            batch = in_shared<State>(cells.first_cell + PLANE_BYTES);
    }

    DEVICE void store(Value cells) const
    {
        in_shared<State>(cells.first_cell) = total;
        if constexpr (is_ordered<R>)
            in_shared<State>(cells.first_cell + PLANE_BYTES) = batch;
    }

    DEVICE State whole() const
    {
        if constexpr (is_ordered<R>)
            return R::merge(total, batch);
        return total;
    }

    // `left` counts the items that the batch still has room for.
    DEVICE void join(State state, uint32 items, uint32 &left, uint32 batch_items)
    {
        if (!left) {
            total = whole();
            batch = R::start();
            left = batch_items;
        }
        batch = R::merge(batch, state);
        left -= items;
    }
};

template <class T> DEVICE T add_pairwise(Value value, uint32 n, uint32 count)
{
    auto four = [=](uint32 first) {
        T items[4];
        constexpr int at_once = CELL_BYTES / sizeof(T);
#pragma unroll
        for (int i = 0; i < 4; i += at_once) {
            const auto chunk = read(value.chunk<T, at_once>((first + i) / at_once));
            memcpy(items + i, &chunk, sizeof chunk);
        }
        return Sum<T>::template tree<4>(items);
    };
    if (count == 1)
        return value.item<T>(n);
    if (count == 2)
        return np::add(value.item<T>(n), value.item<T>(n + 1));
    T sum = four(n);
    if (count >= 8)
        sum = np::add(sum, four(n + 4));
    if (count == 16)
        sum = np::add(sum, np::add(four(n + 8), four(n + 12)));
    return sum;
}

template <class R> DEVICE typename R::State state_of(typename R::Item item, uint32 position)
{
    typename R::State state = R::start();
    R::template take<1>(state, {item}, position);
    return state;
}

// In a sweep, the items that exist are always the first.
template <class R> DEVICE void take(uint32 task, const Cursor &cursor, Value cells, Value value)
{
    using T = typename R::Item;
    const uint32 count = __popc(cursor.mask);
    Lane<R> lane;
    if (!(cursor.flags & CURSOR_STARTS))
        lane.load(cells);

    if constexpr (is_ordered<R>) {
        const task_order &order = order_of(task);
        const uint32 together =
            is_pairwise<R> && !(cursor.flags & CURSOR_EDGE) ? order.pairwise : 1;
        const uint32 batch = order.batch ? order.batch : 1u << 31;
#pragma unroll 1
        for (uint32 n = 0, left = cursor.progress; n < count; n += together) {
            if constexpr (is_pairwise<R>)
                lane.join(add_pairwise<T>(value, n, together), together, left, batch);
            else
                lane.join(state_of<R>(value.item<T>(n), 0), 1, left, batch);
        }
    } else {
        constexpr int at_once = CELL_BYTES / sizeof(T);
        const uint32 bits = header_of(task).vector_bits;
        typename R::State own = R::start(); // take() needs rising positions, which an edge's is not
#pragma unroll 1
        for (uint32 first = 0; first < count; first += at_once) {
            const auto chunk = read(value.chunk<T, at_once>(first / at_once));
#pragma unroll
            for (uint32 n = first; n - first < at_once; n++) {
                if (n == first || n < count)
                    R::template take<1>(own, {chunk.of[n - first]},
                                        cursor.first + (n >> bits) * cursor.apart +
                                            (n & ((1 << bits) - 1)));
            }
        }
        lane.total = R::merge(lane.total, own);
    }
    lane.store(cells);
}

DEVICE uint32 reversed(uint32 number, uint32 bits)
{
    return bits ? __brev(number) >> (32 - bits) : 0;
}

// Merging is commutative, so with shuffles across, every lane gets what the first does.
template <class R> struct Tree {
    using State = typename R::State;
    const task_order &order;
    const task_tree &tree;
    uint32 heads; // the plane where each group of low lanes leaves its total

    DEVICE uint32 head_bits() const
    {
        return tree.bits - tree.low_bits;
    }

    DEVICE State &head(uint32 number) const
    {
        return in_shared<State>(heads +
                                ((row_in_tile(order) << head_bits()) + number) * CELL_BYTES);
    }

    // The heads are placed so that what remains of the tree merges neighbours.
    DEVICE State merge_low(State state, uint32 lane) const
    {
#pragma unroll 1
        for (uint32 distance = 1 << tree.low_bits >> 1; distance; distance >>= 1)
            state = R::merge(state, from_lane_across(state, distance << order.side_bits));
        const uint32 number = lane >> tree.low_bits, middle = tree.middle_bits;
        if (head_bits() && number << tree.low_bits == lane && lane >> tree.bits == 0)
            head(reversed(number, middle) | reversed(number >> middle, head_bits() - middle)
                                                << middle) = state;
        return state;
    }

    // After a barrier. A row's lanes in each warp share the heads, up to eight for each.
    DEVICE State merge_heads() const
    {
        const uint32 bits = min(head_bits(), 5u - order.side_bits),
                     each = 1 << (head_bits() - bits);
        const uint32 first = (threadIdx.x >> order.side_bits & ((1 << bits) - 1)) * each;
        State state = head(first);
        if constexpr (is_ordered<R>) {
            auto pair = [&](uint32 i) { return R::merge(head(first + i), head(first + i + 1)); };
            if (each >= 2)
                state = pair(0);
            if (each >= 4)
                state = R::merge(state, pair(2));
            if (each == 8)
                state = R::merge(state, R::merge(pair(4), pair(6)));
        } else {
#pragma unroll 1
            for (uint32 i = 1; i < each; i++)
                state = R::merge(state, head(first + i));
        }
#pragma unroll 1
        for (uint32 distance = 1; distance < 1 << bits; distance <<= 1)
            state = R::merge(state, from_lane_across(state, distance << order.side_bits));
        return state;
    }
};

// A tile's total of one row, which it hands over as in totals.cuh.
template <class State> struct Handover {
    static constexpr int CELLS = (sizeof(State) + 11) / 12;
    Cell *cells;

    DEVICE Handover(const task_order &order, uint32 row, uint32 part, uint32 reduction)
    {
        const uint64 slot =
            (uint64(row) * order.reduction_count + reduction) * order.width_tiles + part;
        cells =
            global_array<Cell>(order.tickets + order.partials_offset + slot * PARTIAL_SLOT_BYTES);
    }

    DEVICE void give(const State &state) const
    {
        uint32 words[3 * CELLS] = {};
        memcpy(words, &state, sizeof state);
#pragma unroll
        for (int c = 0; c < CELLS; c++)
            store_cell(cells + c, {{words[3 * c], words[3 * c + 1], words[3 * c + 2]}, 1});
    }

    DEVICE State take() const
    {
        uint32 words[3 * CELLS];
#pragma unroll
        for (int c = 0; c < CELLS; c++) {
            Cell cell = {};
            while (!cell.filled)
                load_cell(cells + c, cell, true);
            memcpy(words + 3 * c, cell.words, sizeof cell.words);
            store_cell(cells + c, {});
        }
        return bit_cast<State>(words);
    }
};

DEVICE bool has_totals(uint32 task, const Cursor &cursor)
{
    return cursor.flags & CURSOR_LAST_PASS &&
           order_of(task).ticket == order_of(task).width_tiles - 1;
}

// Only each row's first lane gets the result.
template <class R>
DEVICE typename R::State gather_tiles(const task_order &order, uint32 row, uint32 heads,
                                      uint32 reduction)
{
    const Tree<R> tree = {order, order.gatherers, heads};
    const uint32 gatherers = 1 << order.gatherers.bits;
    typename R::State state;
    if (tree.head_bits())
        interpreter_barrier();
#pragma unroll 1
    for (uint32 pass = 0; pass < pass_count(order, order.gatherers); pass++) {
        const uint32 lane = lane_in_pass(order, pass);
        const uint32 end = lane < gatherers && row < order.rows ? order.width_tiles : 0;
        state = R::start();
#pragma unroll 1
        for (uint32 part = lane; part < end; part += gatherers)
            state =
                R::merge(state, Handover<typename R::State>(order, row, part, reduction).take());
        state = tree.merge_low(state, lane);
    }
    if (!tree.head_bits())
        return state;
    interpreter_barrier();
    return tree.merge_heads();
}

// Every thread calls it after each pass.
template <class R>
OUTLINED void fold(uint32 task, Cursor cursor, Value result, Value cells, uint32 heads,
                   uint32 reduction)
{
    const task_order &order = order_of(task);
    const Tree<R> tree = {order, order.lanes, heads};
    Lane<R> lane;
    lane.load(cells);
    typename R::State state = tree.merge_low(lane.whole(), lane_in_pass(order, cursor.progress));
    if (!(cursor.flags & CURSOR_LAST_PASS))
        return;
    if (tree.head_bits() || order.width_tiles > 1)
        interpreter_barrier();
    if (tree.head_bits())
        state = tree.merge_heads();

    if (order.width_tiles > 1) {
        if (cursor.flags & CURSOR_LEADS)
            Handover<typename R::State>(order, cursor.row, cursor.flags >> CURSOR_PART_SHIFT,
                                        reduction)
                .give(state);
        if (!has_totals(task, cursor))
            return;
        state = gather_tiles<R>(order, cursor.row, heads, reduction);
    }

    using Result = decltype(R::result(state));
    Items<Result, CELL_BYTES / sizeof(Result)> copies;
    for (Result &copy : copies.of)
        copy = R::result(state);
    write(in_shared<decltype(copies)>(result.first_cell), copies);
}
