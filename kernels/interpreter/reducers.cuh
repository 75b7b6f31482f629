// Each reducer as the interpreter calls it, with a state of any type in a cell or two.
#pragma once
#include "kernels/interpreter/operands.cuh"

#include "kernels/fused/cells.cuh"
#include "kernels/fused/reducers.cuh"

// Only these can give other bits in another order.
template <class R> constexpr bool is_ordered = false;
template <class T> constexpr bool is_ordered<Sum<T>> = !is_integer<T>;
template <class T, class R> constexpr bool is_ordered<ScaledProduct<T, R>> = true;
template <class T> constexpr bool is_ordered<Spread<T>> = true;
template <class R> constexpr bool is_pairwise = false;
template <class T> constexpr bool is_pairwise<Sum<T>> = !is_integer<T>;

DEVICE task_order &order_of(uint32 task)
{
    return in_shared<task_order>(task + 8 * header_of(task).order);
}

// What holds a state. In shared memory, a wide one's cells lie in neighbouring planes.
using WideCells = Items<uint4, 2>;
template <class State> using CellsOf = choose<sizeof(State) <= CELL_BYTES, uint4, WideCells>;
template <class Cells> constexpr uint32 cell_count = sizeof(Cells) / CELL_BYTES;

template <class State> DEVICE CellsOf<State> as_cells(State state)
{
    CellsOf<State> cells = {};
    static_assert(sizeof state <= sizeof cells);
    memcpy(&cells, &state, sizeof state);
    return cells;
}

template <class Cells> DEVICE Cells load_cells(uint32 first)
{
    if constexpr (cell_count<Cells> == 1)
        return load_shared<uint4>(first);
    else
        return {{load_shared<uint4>(first), load_shared<uint4>(first + PLANE_BYTES)}};
}

DEVICE void store_cells(uint32 first, uint4 cell)
{
    store_shared(first, cell);
}

DEVICE void store_cells(uint32 first, WideCells cells)
{
    store_shared(first, cells.of[0]);
    store_shared(first + PLANE_BYTES, cells.of[1]);
}

// Where a lane's batch lies, after its total.
template <class Cells> constexpr uint32 BATCH_OFFSET = cell_count<Cells> *PLANE_BYTES;

// A lane's state between runs of the code.
template <class R> struct Lane {
    using State = typename R::State;
    using Cells = CellsOf<State>;
    State total = R::start(), batch = R::start();

    DEVICE void load(Value cells)
    {
        total = bit_cast<State>(load_cells<Cells>(cells.first_cell));
        if constexpr (is_ordered<R>)
            batch = bit_cast<State>(load_cells<Cells>(cells.first_cell + BATCH_OFFSET<Cells>));
    }

    DEVICE void store(Value cells) const
    {
        store_cells(cells.first_cell, as_cells(total));
        store_cells(cells.first_cell + BATCH_OFFSET<Cells>, as_cells(batch));
    }

    // `left` counts the items that the batch still has room for.
    DEVICE void join(State state, uint32 items, uint32 &left, uint32 batch_items)
    {
        if (!left) {
            total = R::merge(total, batch);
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
            const auto chunk = value.get<Items<T, at_once>>((first + i) / at_once);
            memcpy(items + i, &chunk, sizeof chunk);
        }
        return Sum<T>::template tree<4>(items);
    };
    if (count == 1)
        return value.get<T>(n);
    if (count == 2)
        return np::add(value.get<T>(n), value.get<T>(n + 1));
    T sum = four(n);
    if (count >= 8)
        sum = np::add(sum, four(n + 4));
    if (count == 16)
        sum = np::add(sum, np::add(four(n + 8), four(n + 12)));
    return sum;
}

template <class T> DEVICE auto spread_of(Value value, uint32 first, uint32 count)
{
    return Spread<T>::of_first([=](uint32 i) { return value.get<T>(first + i); }, count, count);
}

template <class R> DEVICE typename R::State state_of(typename R::Item item, uint32 position)
{
    typename R::State state = R::start();
    R::template take<1>(state, {item}, position);
    return state;
}

// `own` starts afresh, since take() needs rising positions, which an edge's is not.
template <class R, class S>
DEVICE typename R::State reduce_in_any_order(const Cursor &cursor, Value value, uint32 vector_bits)
{
    constexpr uint32 in_cell = CELL_BYTES / sizeof(S);
    const uint32 count = __popc(cursor.mask);
    typename R::State own = R::start();
    auto take_item = [&](S item, uint32 n) {
        const uint32 position =
            cursor.first + (n >> vector_bits) * cursor.apart + (n & ((1 << vector_bits) - 1));
        R::template take<1>(own, {typename R::Item(item)}, position);
    };
    uint32 n = 0;
#pragma unroll 1
    for (; n + in_cell <= count; n += in_cell) {
        if constexpr (sizeof(S) < 4) {
            R::template take_packed<S>(own, value.get<Items<uint32, 4>>(n / in_cell).of, 0);
        } else {
            const auto cell = value.get<Items<S, in_cell>>(n / in_cell);
#pragma unroll
            for (uint32 i = 0; i < in_cell; i++)
                take_item(cell.of[i], n + i);
        }
    }
#pragma unroll 1
    for (; in_cell > 1 && n < count; n++)
        take_item(value.get<S>(n), n);
    return own;
}

// In a sweep, the items that exist are always the first. S is their type, which a sum of integers
// may widen.
template <class R, class S> OUTLINED void take(Frame frame, Instruction instruction, Cursor cursor)
{
    using T = typename R::Item;
    const Value cells(frame, instruction.field(0)), value(frame, instruction.field(1));
    const uint32 task = frame.task;
    const uint32 count = __popc(cursor.mask);
    Lane<R> lane;
    if (!(cursor.flags & CURSOR_STARTS))
        lane.load(cells);

    if constexpr (is_ordered<R>) {
        const task_order &order = order_of(task);
        constexpr bool is_spread = is_same<R, Spread<T>>;
        const uint32 in_body = is_spread ? order.group : is_pairwise<R> ? order.pairwise : 1;
        const uint32 together = cursor.flags & CURSOR_EDGE ? 1 : in_body;
        const uint32 batch = order.batch ? order.batch : 1u << 31;
        uint32 n = 0, left = cursor.progress;
        if constexpr (is_pairwise<R>) {
            constexpr int in_cell = CELL_BYTES / sizeof(T);
#pragma unroll 1
            for (; together == in_cell && n < count; n += in_cell)
                lane.join(R::template tree<in_cell>(value.get<Items<T, in_cell>>(n / in_cell).of),
                          in_cell, left, batch);
        }
#pragma unroll 1
        for (; n < count; n += together) {
            if constexpr (is_pairwise<R>)
                lane.join(add_pairwise<T>(value, n, together), together, left, batch);
            else if constexpr (is_spread)
                lane.join(spread_of<T>(value, n, min(together, count - n)), together, left, batch);
            else
                lane.join(state_of<R>(value.get<T>(n), 0), 1, left, batch);
        }
    } else {
        lane.total = R::merge(
            lane.total, reduce_in_any_order<R, S>(cursor, value, header_of(task).vector_bits));
    }
    lane.store(cells);
}

template <class R> using Held = CellsOf<typename R::State>;

template <class R> OUTLINED Held<R> start()
{
    return as_cells(typename R::State(R::start()));
}

// Merges `a` with `b` if asked, and then with the lanes across, from the furthest to the nearest.
// Every lane gets what the first does, but for the last bits of a spread, which no sweep uses.
template <class R>
OUTLINED Held<R> join(Held<R> a, Held<R> b, bool merges, uint32 furthest, uint32 nearest)
{
    using State = typename R::State;
    State state = bit_cast<State>(a);
    if (merges)
        state = R::merge(state, bit_cast<State>(b));
#pragma unroll 1
    for (uint32 distance = furthest; distance >= nearest; distance /= 2)
        state = R::merge(state, from_lane_across(state, distance));
    return as_cells(state);
}

// Gives a cell of copies of the result.
template <class R> OUTLINED uint4 finish(Held<R> state)
{
    const auto result = R::result(bit_cast<typename R::State>(state));
    Items<decltype(R::result(R::start())), CELL_BYTES / sizeof result> copies;
    for (auto &copy : copies.of)
        copy = result;
    return as_cells(copies);
}

template <class Cells> struct Folder {
    Cells (*start)();
    Cells (*join)(Cells a, Cells b, bool merges, uint32 furthest, uint32 nearest);
    uint4 (*finish)(Cells state);
};

template <class R> constexpr Folder<Held<R>> folder_of = {start<R>, join<R>, finish<R>};

struct Reducer {
    void (*take)(Frame frame, Instruction instruction, Cursor cursor);
    Folder<uint4> folder; // unless its state is wide
};

template <class R, class S> constexpr Reducer reducer_of()
{
    if constexpr (cell_count<Held<R>> == 1)
        return {take<R, S>, folder_of<R>};
    else
        return {take<R, S>};
}
