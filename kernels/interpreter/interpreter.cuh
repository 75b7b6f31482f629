// Runs a task's tiles: gives each thread its items, and runs the code's sections on them.
//
// The code of a map or a selection is one section. A reduction's has one for the rows' own values,
// if there are any; then for each round a sweep along the row, and a section that folds the lanes'
// totals and goes on from the results; and last, in a row program, a sweep that stores.
#pragma once
#include "kernels/common/completion.cuh"
#include "kernels/common/shared.cuh"
#include "kernels/interpreter/machine.cuh"

DEVICE uint32 low_bits(uint32 count)
{
    return __funnelshift_lc(~0u, 0, count);
}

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

DEVICE void interpret_map(Frame frame, uint32 block, uint32 blocks)
{
    const uint32 task = frame.task;
    const task_header &header = header_of(task);
    const uint32 vector_bits = header.vector_bits, step = header.items * INTERPRETER_THREADS;
#pragma unroll 1
    for (uint32 start = (header.first >> vector_bits << vector_bits) + block * step;
         start < header.end; start += blocks * step) {
        Cursor cursor = {0, start + (threadIdx.x << vector_bits),
                         uint32(INTERPRETER_THREADS) << vector_bits, low_bits(header.items),
                         vector_bits + 1};
        if (start < header.first || start + step > header.end || header.length) {
            cursor.mask = mask_of_map(task, cursor);
            const uint32 whole = __popc(cursor.mask) >> vector_bits << vector_bits;
            cursor.flags = cursor.mask == low_bits(whole) ? vector_bits + 1 : 0;
        }
        if (cursor.mask)
            run_section(frame, task + 8 * header.code, cursor);
    }
}

// A thread's items are neighbours, so that those it keeps are too. Tiles are drawn in order.
DEVICE void interpret_selection(Frame frame, uint32 block, uint32 blocks)
{
    const task_header &header = header_of(frame.task);
    const Chain chain = chain_of(frame.task);
#pragma unroll 1
    for (uint32 turn = header.first + block; turn < header.end; turn += blocks) {
        if (threadIdx.x == 0)
            store_shared(frame.cells, chain.select.chain ? uint32(chain.draw_tile()) : 0);
        interpreter_barrier();
        const uint32 tile = load_shared<uint32>(frame.cells - threadIdx.x * CELL_BYTES);
        const uint32 first = (tile * INTERPRETER_THREADS + threadIdx.x) * header.items;
        const uint32 count = min(max(int(header.length - first), 0), header.items);
        const uint32 dense = count == header.items ? header.vector_bits + 1 : 0;
        run_section(frame, frame.task + 8 * header.code,
                    {0, first, 1u << header.vector_bits, low_bits(count),
                     tile << CURSOR_TILE_SHIFT | dense});
    }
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

// One lane's share of a sweep. The code runs at least once, to give the lane its first totals.
DEVICE uint32 sweep(Frame frame, uint32 section, const Stretch &stretch, uint32 lane)
{
    const uint32 task = frame.task;
    const task_header &header = header_of(task);
    const task_order &order = order_of(task);
    const uint32 vector_bits = header.vector_bits, apart_bits = vector_bits + order.lanes.bits;
    const uint32 left = max(int(stretch.count - (lane << vector_bits)), 0);
    const uint32 count =
        (left >> apart_bits << vector_bits) + min(left & low_bits(apart_bits), 1u << vector_bits);
    Cursor cursor = {stretch.row, stretch.first + (lane << vector_bits), 1u << apart_bits};
    cursor.flags = CURSOR_STARTS | (count & low_bits(vector_bits) ? 0 : vector_bits + 1);

    uint32 next;
#pragma unroll 1
    for (uint32 done = 0;;) {
        cursor.mask = low_bits(min(count - done, uint32(header.items)));
        next = run_section(frame, section, cursor);
        done += header.items;
        if (done >= count)
            break;
        cursor.first += header.items << order.lanes.bits;
        cursor.flags &= ~CURSOR_STARTS;
        cursor.progress = order.batch ? order.batch - 1 - (done - 1) % order.batch : 1u << 31;
    }
#pragma unroll 1
    for (uint32 e = 0, position; e < order.edge_count; e++) {
        if (stretch.find_edge(task, lane + (e << order.lanes.bits), position))
            run_section(frame, section, {stretch.row, position, 0, 1, CURSOR_EDGE});
    }
    return next;
}

DEVICE void reduce_tile(Frame frame, uint32 row_tile, uint32 part)
{
    const uint32 task = frame.task;
    const task_header &header = header_of(task);
    const task_order &order = order_of(task);
    const bool is_split = order.width_tiles > 1;
    const uint32 row_bits = max(INTERPRETER_THREAD_BITS - order.lanes.bits, int(order.side_bits));
    const uint32 row = (row_tile << row_bits) + row_in_tile(order);
    const bool leads = row < order.rows && lane_in_pass(order, 0) == 0;

    // The ticket is not read until after a sweep, so that its loads do not wait for the atomic.
    uint32 ticket = 0;
    if (is_split && threadIdx.x == 0)
        ticket = atomicInc(global_array<uint32>(order.tickets) + row_tile, order.width_tiles - 1);
    const Stretch stretch(task, row, part);
    Cursor of_row = {row, 0, 0, is_split ? leads : row < order.rows,
                     part << CURSOR_TILE_SHIFT | (leads ? CURSOR_LEADS : 0)};

    uint32 section = task + 8 * header.code;
    if (order.has_row_code)
        section = run_section(frame, section, of_row);
#pragma unroll 1
    for (uint32 round = 0, pass = 0; round < header.rounds + order.has_last_sweep;) {
        const bool is_last_pass = pass + 1 == pass_count(order, order.lanes);
        uint32 next = sweep(frame, section, stretch, lane_in_pass(order, pass));
        if (round < header.rounds) {
            if (is_split && threadIdx.x == 0)
                order_of(task).ticket = ticket;
            Cursor cursor = of_row;
            cursor.flags |= is_last_pass ? CURSOR_LAST_PASS : 0;
            cursor.progress = pass;
            __syncwarp();
            next = run_section(frame, next, cursor);
            // The next fold writes the same shared memory.
            if (is_last_pass && (is_split || order.lanes.bits > order.lanes.low_bits))
                interpreter_barrier();
        }
        section = is_last_pass ? next : section;
        round += is_last_pass;
        pass = is_last_pass ? 0 : pass + 1;
    }
}

// `task` and `planes` are offsets into interpreter_memory. The first INTERPRETER_THREADS threads of
// `blocks` blocks call it, and each block has its own copy of the task. It makes no fence.
DEVICE void interpret(uint32 task, uint32 planes, uint32 block, uint32 blocks)
{
    const uint32 memory = shared_address(interpreter_memory);
    const Frame frame = {memory + task, memory + planes + threadIdx.x * CELL_BYTES};
    const task_header &header = header_of(frame.task);
    if (!header.order)
        return interpret_map(frame, block, blocks);
    if (!header.rounds)
        return interpret_selection(frame, block, blocks);
    const task_order &order = order_of(frame.task);
#pragma unroll 1
    for (uint32 tile = header.first + block; tile < header.end; tile += blocks) {
        const uint32 band = order.rows_first ? order.row_tiles : order.width_tiles;
        const uint32 outer = tile < band ? 0 : tile / band, inner = tile - outer * band;
        reduce_tile(frame, order.rows_first ? inner : outer, order.rows_first ? outer : inner);
    }
}

struct InterpreterLaunch {
    launch_header header;
    uint64 words[TASK_MAX_WORDS];
};

extern "C" __global__
__launch_bounds__(INTERPRETER_THREADS,
                  4) void kiln_interpreter(const __grid_constant__ InterpreterLaunch launch)
{
    report_start(launch.header);
    const uint32 word_count = reinterpret_cast<const task_header *>(launch.words)->word_count;
    for (uint32 word = threadIdx.x; word < word_count; word += INTERPRETER_THREADS)
        reinterpret_cast<uint64 *>(interpreter_memory)[word] = launch.words[word];
    __syncthreads();
    interpret(0, sizeof launch.words, blockIdx.x, gridDim.x);
    report_done(launch.header);
}
