// Each reducer as the interpreter calls it, with a state of any type in one cell.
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

template <class State> DEVICE uint4 as_cell(State state)
{
    uint4 cell = {};
    memcpy(&cell, &state, sizeof state);
    return cell;
}

// A lane's state between runs of the code: a cell for each of these.
template <class R> struct Lane {
    using State = typename R::State;
    static_assert(sizeof(State) <= CELL_BYTES);
    State total = R::start(), batch = R::start();

    DEVICE void load(Value cells)
    {
        total = bit_cast<State>(load_shared<uint4>(cells.first_cell));
        if constexpr (is_ordered<R>)
            batch = bit_cast<State>(load_shared<uint4>(cells.first_cell + PLANE_BYTES));
    }

    DEVICE void store(Value cells) const
    {
        store_shared(cells.first_cell, as_cell(total));
        store_shared(cells.first_cell + PLANE_BYTES, as_cell(batch));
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
        const uint32 together =
            is_pairwise<R> && !(cursor.flags & CURSOR_EDGE) ? order.pairwise : 1;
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
            else
                lane.join(state_of<R>(value.get<T>(n), 0), 1, left, batch);
        }
    } else {
        lane.total = R::merge(
            lane.total, reduce_in_any_order<R, S>(cursor, value, header_of(task).vector_bits));
    }
    lane.store(cells);
}

struct Reducer {
    void (*take)(Frame frame, Instruction instruction, Cursor cursor);
    uint4 (*start)();
    // Merges `a` with `b` if asked, and then with the lanes across, from the furthest to the
    // nearest. Merging is commutative, so every lane gets what the first does.
    uint4 (*join)(uint4 a, uint4 b, bool merges, uint32 furthest, uint32 nearest);
    uint4 (*finish)(uint4 state); // gives a cell of copies of the result
};

template <class R> OUTLINED uint4 start()
{
    return as_cell(typename R::State(R::start()));
}

template <class R>
OUTLINED uint4 join(uint4 a, uint4 b, bool merges, uint32 furthest, uint32 nearest)
{
    using State = typename R::State;
    State state = bit_cast<State>(a);
    if (merges)
        state = R::merge(state, bit_cast<State>(b));
#pragma unroll 1
    for (uint32 distance = furthest; distance >= nearest; distance /= 2)
        state = R::merge(state, from_lane_across(state, distance));
    return as_cell(state);
}

template <class R> OUTLINED uint4 finish(uint4 state)
{
    const auto result = R::result(bit_cast<typename R::State>(state));
    Items<decltype(R::result(R::start())), CELL_BYTES / sizeof result> copies;
    for (auto &copy : copies.of)
        copy = result;
    return as_cell(copies);
}
