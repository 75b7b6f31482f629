// What cuSOLVER leaves to its caller. Its LU of a lone matrix takes a NaN for some number, and its
// Cholesky fails for one. So a matrix that is not finite is noted beforehand, and then gives NaN.
#include "kernels/common/global.cuh"
#include "kernels/common/verdict.cuh"

#include "kernels/routines/linalg_abi.h"

DEVICE bool is_read(const linalg_call &call, uint64 word)
{
    uint64 column_words = call.factor_bytes / sizeof(float64) / call.side;
    uint64 diagonal = word / column_words * (column_words / call.side), at = word % column_words;
    return !call.is_lower || at == diagonal || at >= diagonal + column_words / call.side;
}

// A thread for each float64 of the results.
extern "C" __global__ void kiln_linalg_start(const __grid_constant__ linalg_call call)
{
    uint64 at = uint64(blockIdx.x) * blockDim.x + threadIdx.x;
    if (at * sizeof(float64) < call.matrices * call.result_bytes) {
        float64 word = global_array<float64>(call.given)[at];
        if (call.spoilt && !isfinite(word)) {
            if (is_read(call, at))
                *global_array<int32>(call.spoilt) = 1;
            word = 0;
        }
        global_array<float64>(call.results)[at] = word;
    }
    if (at < call.matrices) {
        global_array<uint64>(call.result_list)[at] = call.results + at * call.result_bytes;
        global_array<uint64>(call.factor_list)[at] = call.factors + at * call.factor_bytes;
    }
}

// At least a thread for each matrix.
extern "C" __global__ void kiln_linalg_check(const __grid_constant__ linalg_call call)
{
    uint64 at = blockIdx.x * blockDim.x + threadIdx.x;
    if (call.spoilt && *global_array<int32>(call.spoilt)) {
        for (; at < call.result_bytes / sizeof(float64); at += gridDim.x * blockDim.x)
            global_array<float64>(call.results)[at] = constant<float64>(0x7ff8ull << 48, 0);
        return;
    }
    if (__syncthreads_or(at < call.matrices && global_array<int32>(call.infos)[at]) && !threadIdx.x)
        refuse(call.verdict, call.first_verdict);
}
