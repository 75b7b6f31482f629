// Takes a block through a task's tiles: says which section of the code comes next, and for which
// items. A warp's threads always go the same way, though some may have no items.
//
// The code of a map or a selection is one section. A reduction's has one for the rows' own values,
// if there are any; then for each round a sweep along the row, and a section that folds the lanes'
// totals and goes on from the results; and last, in a row program, a sweep that stores.
#pragma once
#include "kernels/interpreter/folds.cuh"
#include "kernels/interpreter/selections.cuh"

#include "kernels/common/abi.h"

// For items at the ends of the task's range, or in padded lines.
DEVICE uint32 mask_of_map(uint32 task, const Cursor &cursor)
{
    const task_header &header = header_of(task);
    const int vector = 1 << header.vector_bits;
    uint32 mask = 0;
#pragma unroll 1
    for (uint32 n = 0, first = cursor.first; n < header.items && first < header.end;
         n += vector, first += cursor.apart) {
        int count = min(int(header.end - first), vector);
        if (uint32 index = first; header.length)
            count = min(count,
                        int(header.length - split_off(dimension_of(task, header.rank - 1), index)));
        mask |= (low_bits(max(count, 0)) & ~low_bits(max(int(header.first - first), 0))) << n;
    }
    return mask;
}

// A tile's part of one row. Its vectors cover [first, first + count).
struct Stretch {
    uint32 row, part;
    uint32 first, count;

    DEVICE Stretch(uint32 task, uint32 row, uint32 part) : row(row), part(part)
    {
        const task_header &header = header_of(task);
        const task_order &order = order_of(task);
        const uint32 begin = part * order.tile_width;
        uint32 end = header.length;
        first = begin;
        if (order.edges == EDGES_OF_ARRAY) {
            first += order.head;
            end = array_body_end(task);
        }
        count = row < order.rows && first < end ? min(end - first, order.tile_width) : 0;
        if (order.edges == EDGES_OF_ROWS) {
            const Operand lead(task, order.head);
            const uint32 element =
                uint32((lead.address() >> order.lead_size_bits) + lead.row_offset(row)) + begin;
            const uint32 head = min(-element & low_bits(header.vector_bits), count);
            first += head;
            count = (count - head) >> header.vector_bits << header.vector_bits;
        }
    }

    static DEVICE uint32 array_body_end(uint32 task)
    {
        const uint32 head = order_of(task).head;
        return head + ((header_of(task).length - head) & -BODY_GRAIN);
    }

    DEVICE bool find_edge(uint32 task, uint32 index, uint32 &position) const
    {
        const task_order &order = order_of(task);
        const uint32 begin = part * order.tile_width, length = header_of(task).length;
        if (order.edges == EDGES_OF_ROWS) {
            position = begin + index + (begin + index < first ? 0 : count);
            return row < order.rows && position < min(begin + order.tile_width, length);
        }
        const uint32 half = 1 << order.lanes.bits >> 1, tail = array_body_end(task);
        position = index < half ? index : tail + index - half;
        if (index < half)
            return part == 0 && index < order.head;
        return position < length && tail - first < order.tile_width;
    }
};

// Its state is kept apart from the loop that runs the code, and not on a stack of calls, which
// would lie in local memory.
struct Walk {
    enum Stage : uint32 {
        IN_MAP,
        PAST_MAP,
        IN_SELECTION,
        BETWEEN_TILES,
        IN_ROW_CODE,
        IN_SWEEP,
        IN_EDGES,
        IN_FOLD,
    };

    const Frame frame;
    Stage stage;
    uint32 turn;    // this block's next tile, or of a map its next step, from the task's first
    uint32 section; // the present sweep's, or the only one
    Cursor cursor;
    uint32 part, round, pass;
    uint32 done, count; // of a lane's items in the sweep; `done` then counts its edges
    uint32 ticket;

    DEVICE Walk(Frame frame) : frame(frame), turn(blockIdx.x)
    {
        stage = !header().order ? IN_MAP : header().rounds ? BETWEEN_TILES : IN_SELECTION;
        section = frame.task + 8 * header().code;
    }

    DEVICE const task_header &header() const
    {
        return header_of(frame.task);
    }

    DEVICE task_order &order() const
    {
        return order_of(frame.task);
    }

    DEVICE bool step_in_map()
    {
        const uint32 bits = header().vector_bits, items = header().items;
        const uint32 first = header().first, end = header().end, step = items * INTERPRETER_THREADS;
        const uint32 start = (first >> bits << bits) + turn * step;
        if (start + (threadIdx.x / 32 * 32 << bits) >= end)
            return false;
        turn += gridDim.x;
        stage = end - start > gridDim.x * step ? IN_MAP : PAST_MAP;
        cursor = {0, start + (threadIdx.x << bits), uint32(INTERPRETER_THREADS) << bits,
                  low_bits(items), bits + 1};
        if ((start < first) | (start + step > end) | (header().length != 0)) {
            cursor.mask = mask_of_map(frame.task, cursor);
            cursor.flags =
                cursor.mask == low_bits(__popc(cursor.mask) >> bits << bits) ? bits + 1 : 0;
        }
        return true;
    }

    // A thread's items are neighbours, so that those it keeps are too. Tiles are drawn in order.
    DEVICE bool step_in_selection()
    {
        const Chain chain = chain_of(frame.task);
        if (header().first + turn >= header().end)
            return false;
        turn += gridDim.x;
        if (threadIdx.x == 0)
            store_shared(frame.cells, chain.select.chain ? uint32(chain.draw_tile()) : 0);
        interpreter_barrier();
        const uint32 tile = load_shared<uint32>(frame.cells - threadIdx.x * CELL_BYTES);
        const uint32 bits = header().vector_bits, items = header().items;
        const uint32 first = (tile * INTERPRETER_THREADS + threadIdx.x) * items;
        const uint32 count = min(max(int(header().length - first), 0), items);
        cursor = {0, first, 1u << bits, low_bits(count),
                  tile << CURSOR_TILE_SHIFT | (count == items ? bits + 1 : 0)};
        return true;
    }

    DEVICE bool begin_tile()
    {
        const uint32 tile = header().first + turn;
        if (tile >= header().end)
            return false;
        turn += gridDim.x;
        const uint32 band = order().rows_first ? order().row_tiles : order().width_tiles;
        const uint32 outer = tile < band ? 0 : band == 1 ? tile : tile / band;
        const uint32 inner = tile - outer * band, row_tile = order().rows_first ? inner : outer;
        part = order().rows_first ? outer : inner;
        const int bits = max(INTERPRETER_THREAD_BITS - order().lanes.bits, int(order().side_bits));
        cursor.row = (row_tile << bits) + row_in_tile(order());
        // The ticket is not read until after a sweep, so that its loads do not wait for the atomic.
        // A resident team needs none: all its blocks have started, and take their tiles in order.
        ticket = part;
        if (order().width_tiles > 1 && threadIdx.x == 0 && blockDim.x == INTERPRETER_THREADS)
            ticket = atomicInc(global_array<uint32>(order().tickets) + row_tile,
                               order().width_tiles - 1);
        // Unless the line is in L2, gathering would wait for memory to read this partial back.
        if (order().width_tiles > 1 && threadIdx.x == 0)
            prefetch(partial_of(order(), cursor.row, part, 0));
        section = frame.task + 8 * header().code;
        round = pass = 0;
        return true;
    }

    DEVICE bool is_last_pass() const
    {
        return pass + 1 == pass_count(order(), order().lanes);
    }

    DEVICE void point_at_row()
    {
        const bool is_row = cursor.row < order().rows;
        const bool leads = is_row && lane_in_pass(order(), 0) == 0;
        const uint32 flags = (leads ? CURSOR_LEADS : 0) | (is_last_pass() ? CURSOR_LAST_PASS : 0);
        cursor = {cursor.row,
                  0,
                  0,
                  order().width_tiles > 1 ? leads : is_row,
                  part << CURSOR_TILE_SHIFT | flags,
                  pass};
    }

    DEVICE uint32 goes_on() const
    {
        return done < count ? CURSOR_GOES_ON : 0;
    }

    // The code runs at least once, to give each lane its first totals.
    DEVICE void begin_sweep()
    {
        const Stretch stretch(frame.task, cursor.row, part);
        const uint32 bits = header().vector_bits, apart_bits = bits + order().lanes.bits;
        const uint32 skipped = lane_in_pass(order(), pass) << bits;
        const uint32 left = max(int(stretch.count - skipped), 0);
        count = (left >> apart_bits << bits) + min(left & low_bits(apart_bits), 1u << bits);
        done = min(count, uint32(header().items));
        cursor = {cursor.row, stretch.first + skipped, 1u << apart_bits, low_bits(done),
                  CURSOR_STARTS | goes_on() | (count & low_bits(bits) ? 0 : bits + 1)};
    }

    DEVICE bool step_in_sweep()
    {
        if (!__any_sync(WHOLE_WARP, done < count))
            return false;
        const uint32 items = min(count - done, uint32(header().items)), batch = order().batch;
        cursor.first += header().items << order().lanes.bits;
        cursor.mask = low_bits(items);
        cursor.progress = batch ? batch - 1 - (done - 1) % batch : 1u << 31;
        done += items;
        cursor.flags = (cursor.flags & CURSOR_DENSE) | goes_on();
        return true;
    }

    DEVICE bool step_in_edges()
    {
        if (done == order().edge_count)
            return false;
        const uint32 index = lane_in_pass(order(), pass) + (done++ << order().lanes.bits);
        uint32 position;
        const bool exists =
            Stretch(frame.task, cursor.row, part).find_edge(frame.task, index, position);
        cursor = {cursor.row, position, 0, exists, CURSOR_EDGE};
        return __any_sync(WHOLE_WARP, exists);
    }

    DEVICE void end_pass(uint32 after)
    {
        if (!is_last_pass()) {
            pass++;
            return;
        }
        // The next fold writes the same shared memory.
        if (stage == IN_FOLD &&
            (order().width_tiles > 1 || order().lanes.bits > order().lanes.low_bits))
            interpreter_barrier();
        section = after;
        pass = 0;
        if (++round == header().rounds + order().has_last_sweep)
            stage = BETWEEN_TILES;
    }

    // `after` is the address that follows the section that has ended. Gives 0 after the last, and
    // is not for PAST_MAP.
    DEVICE uint32 next_section(uint32 after)
    {
        if (__builtin_expect(stage == IN_MAP, true))
            return step_in_map() ? section : 0;
        // Or the compiler would make a table of jumps, which is slower for the first case.
        asm volatile("" : "+r"(reinterpret_cast<uint32 &>(stage)));
        if (stage == IN_SELECTION)
            return step_in_selection() ? section : 0;
        if (stage == IN_SWEEP) {
            if (step_in_sweep())
                return section;
            stage = IN_EDGES;
            done = 0;
        }
        if (stage == IN_EDGES && step_in_edges())
            return section;
        if (stage == IN_EDGES && round < header().rounds) {
            if (order().width_tiles > 1 && threadIdx.x == 0)
                order().ticket = ticket;
            point_at_row();
            stage = IN_FOLD;
            return after;
        }
        if (stage >= IN_EDGES)
            end_pass(after);
        if (stage == IN_ROW_CODE)
            section = after;
        if (stage == BETWEEN_TILES) {
            if (!begin_tile())
                return 0;
            if (order().has_row_code) {
                point_at_row();
                stage = IN_ROW_CODE;
                return section;
            }
        }
        begin_sweep();
        stage = IN_SWEEP;
        return section;
    }
};
