// A launch writes its start and end times to host memory, which costs less than timing it by CUDA
// events. A small one's end time also tells the worker that it is over.
#pragma once
#include "kernels/common/types.cuh"

#include "kernels/common/abi.h"

DEVICE uint64 clock_ns()
{
    uint64 now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

DEVICE void report_time(uint64_t *word, uint64 ns)
{
    asm volatile("st.relaxed.sys.global.u64 [%0], %1;" ::"l"(word), "l"(ns | 1) : "memory");
}

DEVICE bool reports_start(const launch_header &header)
{
    return header.report && (blockIdx.x | blockIdx.y | threadIdx.x) == 0;
}

DEVICE void report_start(const launch_header &header, uint64 ns)
{
    report_time(&reinterpret_cast<launch_report *>(header.report)->started, ns);
}

DEVICE void report_start(const launch_header &header)
{
    if (reports_start(header))
        report_start(header, clock_ns());
}

DEVICE void report_end(const launch_header &header)
{
    report_time(&reinterpret_cast<launch_report *>(header.report)->ended, clock_ns());
}

DEVICE void fence_memory(bool of_host_too)
{
    if (of_host_too)
        asm volatile("fence.acq_rel.sys;" ::: "memory");
    else
        asm volatile("fence.acq_rel.gpu;" ::: "memory");
}

// For one thread of a block that has stored no result.
DEVICE void count_arrival(const launch_header &header)
{
    if (const uint32 last = header.arrivals - 1) {
        if (atomicInc(reinterpret_cast<uint32 *>(header.arrived), last) != last)
            return;
        // The atomic is relaxed, so only this orders the other blocks' results before the word.
        fence_memory(header.writes_host);
    }
    report_end(header);
}

// One thread of the block calls it, after a barrier that follows the block's last store.
DEVICE void report_arrival(const launch_header &header)
{
    fence_memory(header.writes_host);
    count_arrival(header);
}

DEVICE bool block_reports(const launch_header &header)
{
    return gridDim.x - blockIdx.x <= header.reporters;
}

// Every thread of the block calls it, after its last store.
DEVICE void report_done(const launch_header &header)
{
    if (!block_reports(header))
        return;
    __syncthreads();
    if (threadIdx.x != 0)
        return;
    if (header.arrivals)
        report_arrival(header);
    else
        report_end(header);
}
