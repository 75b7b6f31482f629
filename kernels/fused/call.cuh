// The call as a kernel sees it, built from the lists that the generated source defines:
//   INPUTS, OUTPUTS (X(operand, stored type))  loaded and stored at each position
//   ROW_INPUTS, ROW_OUTPUTS                    loaded and stored once for a row
//   FIXED_INPUTS                               the same at every position of a contiguous phase
//   REDUCTIONS (X(node, reducer))              each of which is also in one of the next two
//   PACKED_REDUCTIONS (X(node, operand, type)) take an operand's words as they are
//   UNPACKED_REDUCTIONS (X(node))              take an element at a time
#pragma once
#include "kernels/common/completion.cuh"
#include "kernels/common/global.cuh"
#include "kernels/common/verdict.cuh"

#if REDUCES
#include "kernels/fused/reducers.cuh"
#endif

#define FIELD_IF_0(declaration)
#define FIELD_IF_1(declaration) declaration;

struct Call {
#define X(present, type, name, bounds) FIELD_IF_##present(type name bounds)
    CALL_FIELDS(X, OPERANDS, HAS_PARAMETERS, PARAMETER_WORDS, CHECKS, REDUCES, HAS_STRIDES, RANK)
#undef X

    // This is global_array(), written out: a call of it changes the code that policies were tuned
    // on.
    template <class T> DEVICE T *operand(int index) const
    {
        void *pointer = reinterpret_cast<void *>(addresses[index]);
        __builtin_assume(__isGlobal(pointer));
        return static_cast<T *>(pointer);
    }

    template <class T> DEVICE T element(int index, int64 offset) const
    {
        if constexpr (is_same<T, counter>)
            return {int64(addresses[index]) + offset};
        else
            return operand<T>(index)[offset];
    }
};
static_assert(sizeof(Call) == 8 * CALL_WORDS, "the worker lays a call out differently");

template <int most_calls> struct LaunchOf {
    launch_header header;
    Call calls[most_calls];

    DEVICE const Call &call() const
    {
        return calls[most_calls > 1 ? blockIdx.y : 0];
    }
};
using Launch = LaunchOf<CALLS>;

#define KERNEL                                                         \
    extern "C" __global__ __launch_bounds__(THREADS) void kiln_kernel( \
        const __grid_constant__ Launch launch)

// For a launch of one call, which it finds with no look-up, in an argument that is far shorter.
#define LONE_KERNEL                                                  \
    extern "C" __global__ __launch_bounds__(THREADS) void kiln_lone( \
        const __grid_constant__ LaunchOf<1> launch)

template <class T> DEVICE T parameter(const uint64 *words)
{
    return constant<T>(words[0], sizeof(T) > 8 ? words[1] : 0);
}

#if CHECKS
DEVICE bool require(const Call &call, bool holds, uint32 verdict)
{
    if (!holds)
        refuse(call.verdict, verdict);
    return holds;
}
#endif

#ifdef GATHERS
#include "kernels/fused/gather.cuh"
#endif

// One position's operands (o), what it gives each reduction (i), and its row's results (r).
struct Values {
#define X(n, T) T o##n;
    INPUTS(X)
    FIXED_INPUTS(X)
    ROW_INPUTS(X)
    OUTPUTS(X)
    ROW_OUTPUTS(X)
#undef X
#define X(n, R)   \
    R::Item i##n; \
    decltype(R::result(R::start())) r##n;
    REDUCTIONS(X)
#undef X
#ifdef GATHERS
    GatheredRun *run; // only where phase_gathers_in_runs() says
#endif
#ifdef SCATTERS
#define X(n, T, ...) \
    int64 index##n;  \
    T item##n;
    SCATTERS(X)
#undef X
#endif
};

// One thread's program, with what its gathers share.
struct Evaluator {
    const Call &call;
#ifdef GATHERS
    GatheredRun run;
#endif

    DEVICE Values blank()
    {
        Values values;
#ifdef GATHERS
        values.run = &run;
#endif
        return values;
    }

    DEVICE void finish() const
    {
#ifdef GATHERS
        run.give_verdict(call);
#endif
    }
};

// As Values, for narrow integers that are worked in whole words.
struct Words {
#define X(n, T) uint32 o##n;
    INPUTS(X) FIXED_INPUTS(X) OUTPUTS(X)
#undef X
};

DEVICE Values load_fixed(const Call &call)
{
    Values values;
#define X(n, T) values.o##n = *call.operand<T>(n);
    FIXED_INPUTS(X)
#undef X
    return values;
}
