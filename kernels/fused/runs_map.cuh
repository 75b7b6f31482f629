// What the transforms of views share. Their runs lie along the first output's rows.
#pragma once
#include "kernels/fused/runs.cuh"

constexpr int ALONG = RANK - 1 - (FOLD > 1);

// How many positions before a row's start its first run begins, so that the first output's runs
// fall on aligned addresses.
template <bool aligned> DEVICE uint32 skew_of(const Call &call, const Places &row)
{
    constexpr int step = PATTERNS[LEAD].step;
    if (aligned || step == RUN_ANY)
        return 0;
    const uint32 element = uint32(call.addresses[LEAD] / sizeof(Lead) + row.of[LEAD]);
    return (step == 3 ? element * 11 : element / step) % VECTOR; // 3 * 11 is 1 modulo 16
}

template <int n> constexpr bool is_turned = PATTERNS[n].role == RUN_TURNED;

// The elements of a short gathered row are loaded one after another, while it is still in the
// cache. A gather in pieces needs its items in order instead.
#ifdef GATHERS
#define X(n, bytes) &&bytes == 0
constexpr bool FOLD_FIRST = true GATHERS(X);
#undef X
#else
constexpr bool FOLD_FIRST = false;
#endif

// One run of every operand but the turned ones.
template <bool aligned> struct Slot {
    Runs<aligned, ALONG> runs;
    Places places;
    Span span;
#ifdef GATHERS
    GatheredRun gathered = {aligned};
#endif

    DEVICE void load(const Call &call)
    {
#define X(n, T)                  \
    if constexpr (!is_turned<n>) \
        runs.o##n.load(call, places.of[n], span);
        INPUTS(X)
#undef X
    }

    // add_turned(values, item) supplies the turned operands.
    template <class F> DEVICE void compute(const Call &call, F add_turned)
    {
#define X(n, T) runs.o##n.settle();
        INPUTS(X)
#undef X
#pragma unroll
        for (int k = 0; k < FOLD * VECTOR; k++) {
            const int fold = FOLD_FIRST ? k % FOLD : k / VECTOR,
                      i = FOLD_FIRST ? k / FOLD : k % VECTOR;
            // Zeroed, as a skipped item's undefined bits could spoil the others in its word.
            Values values = {};
#define X(n, T) values.o##n = runs.o##n.item(fold, i);
            INPUTS(X)
#undef X
            add_turned(values, i);
#ifdef GATHERS
            const uint32 verdict = gathered.verdict;
            gathered.item = aligned ? i : span.nearest(i);
            values.run = &gathered;
            per_element(call, values);
            gathered.verdict = span.has(i) ? gathered.verdict : verdict;
#else
            if (!CHECKS || span.has(i))
                per_element(call, values);
#endif
#define X(n, T) runs.o##n.item(fold, i) = values.o##n;
            OUTPUTS(X)
#undef X
        }
    }

    DEVICE void store(const Call &call)
    {
#define X(n, T) runs.o##n.store(call, places.of[n], span);
        OUTPUTS(X)
#undef X
#ifdef GATHERS
        gathered.give_verdict(call);
#endif
    }

    template <class F> DEVICE void finish(const Call &call, F add_turned)
    {
        if (!span.any)
            return;
        compute(call, add_turned);
        store(call);
    }
};

// RUNS_NONE: an element at a time. The call's table then has the phase's own dimensions.
DEVICE void map_elements(const Call &call)
{
    constexpr uint32 tile_width = THREADS * UNROLL * VECTOR * FOLD;
    const Index begin = Index(call.tiles.first_tile + blockIdx.x) * tile_width;
    const Index end = min(begin + tile_width, Index(call.tiles.width));
#pragma unroll 1
    for (Index position = begin + threadIdx.x; position < end; position += THREADS) {
        const Places places = Places{}.moved<0, RANK>(call, position);
        Values values;
        INPUTS(LOAD_ELEMENT)
#ifdef GATHERS
        GatheredRun gathered;
        values.run = &gathered;
        per_element(call, values);
        gathered.give_verdict(call);
#else
        per_element(call, values);
#endif
        OUTPUTS(STORE_ELEMENT)
    }
}

template <bool aligned> DEVICE void map_block(const Call &call);

KERNEL
{
    const Call &call = launch.call();
    report_start(launch.header);
    if (blockIdx.x < call.tiles.tile_count) {
        if (HAS_ALIGNED && (!HAS_ELEMENTS || call.tiles.head == RUNS_ALIGNED))
            map_block<HAS_ALIGNED>(call);
        else if (HAS_SHIFTED && call.tiles.head == RUNS_SHIFTED)
            map_block<!HAS_SHIFTED>(call);
        else
            map_elements(call);
    }
    report_done(launch.header);
}
