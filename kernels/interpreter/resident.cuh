// The interpreter as a team of blocks that stays on the GPU, and takes its tasks from a mailbox.
// In each block, one more warp fetches the next message while the other threads run this one.
#pragma once
#include "kernels/common/completion.cuh"
#include "kernels/common/global.cuh"
#include "kernels/common/shared.cuh"
#include "kernels/fused/cells.cuh"
#include "kernels/interpreter/values.cuh"

#include "kernels/interpreter/resident_abi.h"

static_assert(RESIDENT_THREADS == INTERPRETER_THREADS + 32, "one warp fetches");

constexpr uint32 POLLED_CELLS = 31; // the last lane reads the worker's orders
constexpr uint32 CELLS_AT_ONCE = 8; // for each lane, in the rest of a long message

// The start of a block's shared memory.
struct Desk {
    uint8 messages[2][MAIL_MAX_BYTES]; // the one that runs, and the next
    volatile uint32 served;            // how many the block has run
    uint32 started;                    // the present one's time
};
static_assert(sizeof(Desk) <= RESIDENT_OWN_BYTES);

DEVICE Desk &desk()
{
    return *reinterpret_cast<Desk *>(interpreter_memory);
}

DEVICE uint4 load_mail(const void *cell)
{
    uint4 words;
    asm volatile("{ .reg .b128 t; .reg .b64 a, b; ld.relaxed.sys.global.b128 t, [%4];"
                 "mov.b128 {a, b}, t; mov.b64 {%0, %1}, a; mov.b64 {%2, %3}, b; }"
                 : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w)
                 : "l"(cell)
                 : "memory");
    return words;
}

DEVICE void tell_host(uint64_t *word, uint32 high, uint32 low)
{
    asm volatile("st.relaxed.sys.global.u64 [%0], %1;" ::"l"(word), "l"(MAIL_PAIR(high, low))
                 : "memory");
}

// Drops what the caches hold of arrays, as the start of a kernel does. The first form takes no trip
// to L2.
DEVICE void forget_cached_arrays(bool touches_host)
{
#if __CUDA_ARCH__ >= 900 && __CUDACC_VER_MAJOR__ >= 13
    asm volatile("fence.acquire.sys;" ::: "memory");
#else
    fence_memory(touches_host);
#endif
}

// One warp's view of its block's mail.
struct Fetcher {
    const team_start &team;
    const uint32 lane = threadIdx.x % 32;
    const uint32 born = clock_ns();
    uint32 position = team.position;
    uint32 count = 0; // of messages

    DEVICE mailbox &box() const
    {
        return *global_array<mailbox>(team.mailbox);
    }

    DEVICE uint8 *message() const
    {
        return desk().messages[count % 2];
    }

    DEVICE const mail_cell *source(uint32 index) const
    {
        return global_array<mail_cell>(blockIdx.x ? team.relay : team.mailbox) +
               (position + index) % MAIL_RING_CELLS;
    }

    DEVICE void keep(uint32 index, uint4 cell) const
    {
        if (blockIdx.x == 0)
            store_cell(global_array<Cell>(team.relay) + (position + index) % MAIL_RING_CELLS,
                       {{cell.x, cell.y, cell.z}, cell.w});
        const uint32 to = shared_address(message()) + index * MAIL_CELL_BYTES;
        store_shared(to, cell.x);
        store_shared(to + 4, cell.y);
        store_shared(to + 8, cell.z);
    }

    // For the first block, when it has found no message.
    DEVICE bool should_leave(uint4 orders, uint32 &idle_since) const
    {
        const uint32 now = clock_ns();
        if (desk().served != count)
            idle_since = now;
        const bool is_told = orders.x || orders.y == team.generation;
        return __shfl_sync(WHOLE_WARP, is_told || now - idle_since > RESIDENT_LINGER_NS,
                           POLLED_CELLS);
    }

    // Waits for a message's first cells, and gives how many it has; 0 if the block is to leave.
    DEVICE uint32 poll(uint4 &cell) const
    {
        uint32 idle_since = clock_ns();
        if (blockIdx.x == 0 && count &&
            __any_sync(WHOLE_WARP, idle_since - born > RESIDENT_LIFE_NS))
            return 0;
        const void *at = source(lane);
        if (blockIdx.x == 0 && lane == POLLED_CELLS)
            at = &box().bars;
        for (;;) {
            cell = load_mail(at);
            const uint32 missing = __ballot_sync(WHOLE_WARP, cell.w != position + lane);
            const uint32 generation = __shfl_sync(WHOLE_WARP, cell.x, 0);
            const uint32 cell_count = __shfl_sync(WHOLE_WARP, cell.y, 0) & 0xffff;
            if (missing & 1) {
                if (blockIdx.x == 0 && should_leave(cell, idle_since))
                    return 0;
            } else if (cell_count ? int(generation - team.generation) > 0
                                  : generation == team.generation) {
                return 0;
            } else if (cell_count && !(missing & low_bits(min(cell_count, POLLED_CELLS)))) {
                return cell_count;
            }
        }
    }

    DEVICE void fetch_rest(uint32 cell_count) const
    {
#pragma unroll 1
        for (uint32 first = POLLED_CELLS + lane; first < cell_count; first += 32 * CELLS_AT_ONCE) {
            uint4 cells[CELLS_AT_ONCE];
            for (bool is_whole = false; !is_whole;) {
                is_whole = true;
#pragma unroll
                for (uint32 i = 0, index = first; i < CELLS_AT_ONCE; i++, index += 32) {
                    cells[i].w = position + index;
                    if (index < cell_count)
                        cells[i] = load_mail(source(index));
                }
#pragma unroll
                for (uint32 i = 0, index = first; i < CELLS_AT_ONCE; i++, index += 32)
                    is_whole &= cells[i].w == position + index;
            }
#pragma unroll
            for (uint32 i = 0, index = first; i < CELLS_AT_ONCE; i++, index += 32) {
                if (index < cell_count)
                    keep(index, cells[i]);
            }
        }
        __syncwarp();
    }

    DEVICE void leave() const
    {
        if (lane == 0)
            keep(0, {team.generation, 0, 0, position});
        if (lane == 0 && blockIdx.x == 0)
            tell_host(&box().departure, team.generation, position);
        __syncwarp();
    }
};

// The fetching warp meets the others here once for each message.
DEVICE void hand_message_over()
{
    asm volatile("barrier.sync 0, %0;" ::"n"(int(RESIDENT_THREADS)) : "memory");
}

OUTLINED void fetch_messages(team_start team)
{
    Fetcher fetcher = {team};
    for (uint4 cell; const uint32 cell_count = fetcher.poll(cell); fetcher.count++) {
        if (fetcher.lane < min(cell_count, POLLED_CELLS))
            fetcher.keep(fetcher.lane, cell);
        fetcher.fetch_rest(cell_count);
        fetcher.position += cell_count;
        forget_cached_arrays(reinterpret_cast<mail_label *>(fetcher.message())->touches_host);
        hand_message_over();
    }
    fetcher.leave();
    hand_message_over();
}

// One thread of each block calls it, after a barrier that follows the block's last store.
DEVICE void meet_team(const team_start &team, const mail_label &label)
{
    uint32 *count = &global_array<mail_relay>(team.relay)->arrivals;
    const uint32 arrivals = label.arrivals;
    uint32 seen;
    if (label.ending == ENDING_TEAM) {
        asm volatile("red.release.gpu.global.add.u32 [%0], 1;" ::"l"(count) : "memory");
    } else {
        fence_memory(label.touches_host);
        asm volatile("atom.acquire.gpu.global.add.u32 %0, [%1], 1;"
                     : "=r"(seen)
                     : "l"(count)
                     : "memory");
        if (seen + 1 == arrivals)
            return tell_host(&global_array<mailbox>(team.mailbox)->receipts[label.receipt].stamp,
                             arrivals, uint32(clock_ns()) - desk().started);
    }
    do
        asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(seen) : "l"(count) : "memory");
    while (int(seen - arrivals) < 0);
}

// Gives its first task, or 0 if the block is to leave.
DEVICE uint32 await_message(uint32 half)
{
    hand_message_over();
    const uint32 label = shared_address(desk().messages[half]);
    const bool has_come = in_shared<mail_label>(label).cell_count;
    // A barrier does not hold back a reading of the clock, unless that depends on a load.
    if (has_come && threadIdx.x == 0)
        desk().started = clock_ns();
    return has_come ? label + sizeof(mail_label) : 0;
}

// Every thread calls it. Gives the address of the first task, or 0 once the thread is to leave.
DEVICE uint32 join_team(const team_start &team)
{
    if (threadIdx.x == 0)
        desk().served = 0;
    __syncthreads();
    if (threadIdx.x < INTERPRETER_THREADS)
        return await_message(0);
    fetch_messages(team);
    return 0;
}

// Likewise, for the interpreter's threads, when they have run `task`.
DEVICE uint32 next_task(const team_start &team, uint32 task)
{
    const mail_label &label = in_shared<mail_label>(task - sizeof(mail_label));
    const uint32 ending = label.ending, next = task + label.task_bytes + sizeof label;
    interpreter_barrier();
    if (__builtin_expect(ending == ENDING_BLOCK, true))
        return next;
    if (threadIdx.x == 0)
        meet_team(team, label);
    if (ending == ENDING_TEAM) {
        interpreter_barrier();
        return next;
    }
    if (threadIdx.x == 0)
        desk().served++;
    return await_message(task < shared_address(desk().messages[1]));
}
