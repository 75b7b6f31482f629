// The interpreter's kernel, which runs the task that it is launched with, or else stays and takes
// tasks from a mailbox. It is one kernel, as a second would have all the code compiled again.
#pragma once
#include "kernels/common/completion.cuh"
#include "kernels/common/shared.cuh"
#include "kernels/interpreter/machine.cuh"
#include "kernels/interpreter/resident.cuh"
#include "kernels/interpreter/walk.cuh"

// The first INTERPRETER_THREADS threads of every block call it, each block with its own copy of the
// task. It makes no fence.
DEVICE void interpret(Frame frame)
{
    Walk walk(frame);
#pragma unroll 1
    for (uint32 at = 0; (at = walk.next_section(at));) {
        at = run_section(frame, at, walk.cursor);
        if (walk.stage == Walk::PAST_MAP)
            break;
    }
}

struct InterpreterLaunch {
    launch_header header;
    union {
        uint64 words[TASK_MAX_WORDS];
        team_start team;
    };
};

// With fewer registers the walk spills, and with more only two blocks fit a multiprocessor.
extern "C" __global__
    __maxnreg__(80) void kiln_interpreter(const __grid_constant__ InterpreterLaunch launch)
{
    report_start(launch.header);
    const uint32 word_count = reinterpret_cast<const task_header *>(launch.words)->word_count;
    const uint32 memory = shared_address(interpreter_memory);
    Frame frame = {memory, memory + threadIdx.x * CELL_BYTES};
    if (word_count) {
        for (uint32 word = threadIdx.x; word < word_count; word += INTERPRETER_THREADS)
            reinterpret_cast<uint64 *>(interpreter_memory)[word] = launch.words[word];
        frame.cells += word_count * sizeof(uint64);
        __syncthreads();
    } else {
        frame = {join_team(launch.team), frame.cells + RESIDENT_OWN_BYTES};
        if (!frame.task)
            return;
    }
#pragma unroll 1
    do
        interpret(frame);
    while (!word_count && (frame.task = next_task(launch.team, frame.task)));
    report_done(launch.header);
}
