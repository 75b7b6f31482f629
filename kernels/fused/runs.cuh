// What the skeletons over views share: finding a run in each operand, and moving it. The generated
// source gives each operand's run_pattern in PATTERNS.
#pragma once
#include "kernels/fused/places.cuh"
#include "kernels/fused/window.cuh"

constexpr int FOLDED = (REDUCES ? ROW_RANK : RANK) - 1; // the fold's dimension, if there is one

// The items of a run that exist.
struct Span {
    int first, end;
    bool any;

    DEVICE bool has(int item) const
    {
        return any && item >= first && item < end;
    }

    DEVICE int nearest(int item) const
    {
        return min(max(item, first), end - 1);
    }
};

// Branches would keep a gather's loads apart. So in a map, the nearest item that exists stands in
// for one that does not, and the program runs for all of a run.
#ifdef GATHERS
constexpr bool FILLS_RUNS = !REDUCES;
#else
constexpr bool FILLS_RUNS = false;
#endif

// Of the run that starts `skew` positions before `start`, in a row of `length`.
template <bool aligned> DEVICE Span span_of(Index start, uint32 skew, Index length, bool wanted)
{
    if (aligned)
        return {0, VECTOR, wanted};
    const Offset left = Offset(length + skew - start);
    return {start ? 0 : int(skew), int(min(left, Offset(VECTOR))), wanted && left > 0};
}

constexpr int magnitude(int x)
{
    return x < 0 ? -x : x;
}

// Operand n's elements at a run along dimension `along`.
template <int n, class T, bool aligned, int along,
          bool windowed = PATTERNS[n].piece != 0 && !is_same<T, counter>>
struct Run {
    static constexpr int step = PATTERNS[n].step, fold_step = PATTERNS[n].fold_step;
    static constexpr bool hinted = PATTERNS[n].role != RUN_REUSED;
    static constexpr int planes = fold_step == RUN_ANY ? FOLD : 1;
    static constexpr int weave = fold_step == RUN_ANY ? 0 : fold_step;
    static constexpr int lowest =
        (step < 0 ? step * (VECTOR - 1) : 0) + (weave < 0 ? weave * (FOLD - 1) : 0);
    static constexpr int one_item = magnitude(weave) * (FOLD - 1) + 1;

    Window<T, magnitude(step) * (VECTOR - 1) + one_item, PATTERNS[n].piece, aligned>
        windows[planes];

    static DEVICE T *start(const Call &call, Index place, int plane)
    {
        return address_of<n, T>(call, place + plane * Index(call.strides[n][FOLDED])) + lowest;
    }

    static DEVICE int first(const Span &span)
    {
        return magnitude(step) * (step > 0 ? span.first : VECTOR - span.end);
    }

    static DEVICE int end(const Span &span)
    {
        return magnitude(step) * (step > 0 ? span.end - 1 : VECTOR - 1 - span.first) + one_item;
    }

    DEVICE void load(const Call &call, Index place, const Span &span)
    {
#pragma unroll
        for (int p = 0; p < planes; p++)
            windows[p].template load<hinted>(start(call, place, p), first(span), end(span),
                                             span.any);
    }

    DEVICE void settle()
    {
#pragma unroll
        for (int p = 0; p < planes; p++)
            windows[p].settle();
    }

    DEVICE T &item(int fold, int i)
    {
        return windows[fold % planes].items[i * step + fold * weave - lowest];
    }

    DEVICE void store(const Call &call, Index place, const Span &span) const
    {
#pragma unroll
        for (int p = 0; p < planes; p++)
            windows[p].store(start(call, place, p), first(span), end(span));
    }
};

template <int n, class T, bool aligned, int along> struct Run<n, T, aligned, along, false> {
    static constexpr int step = PATTERNS[n].step, fold_step = PATTERNS[n].fold_step;
    static constexpr bool known = PATTERNS[n].role == RUN_KNOWN;
    static constexpr int planes = fold_step ? FOLD : 1, count = step && !known ? VECTOR : 1;
    static constexpr bool fills = FILLS_RUNS && !aligned && count > 1;

    T items[planes][count];

    static DEVICE Index place_of(const Call &call, Index place, int fold, int i)
    {
        return place + i * Index(call.strides[n][along]) + fold * Index(call.strides[n][FOLDED]);
    }

    DEVICE void load(const Call &call, Index place, const Span &span)
    {
#pragma unroll
        for (int k = 0; k < planes * count; k++) {
            const int fold = k / count, i = k % count;
            if constexpr (known)
                items[fold][i] = {step + fold * fold_step};
            else if (count > 1 && !fills ? span.has(i) : span.any)
                items[fold][i] = call.element<T>(
                    n, Offset(place_of(call, place, fold, fills ? span.nearest(i) : i)));
        }
    }

    DEVICE void settle()
    {
    }

    DEVICE T &item(int fold, int i)
    {
        return items[fold % planes][i % count];
    }

    DEVICE void store(const Call &call, Index place, const Span &span) const
    {
#pragma unroll
        for (int k = 0; k < planes * count; k++) {
            const int fold = k / count, i = k % count;
            if (span.has(i))
                *address_of<n, T>(call, place_of(call, place, fold, i)) = items[fold][i];
        }
    }
};

template <bool aligned, int along> struct Runs {
#define X(n, T) Run<n, T, aligned, along> o##n;
    INPUTS(X) OUTPUTS(X)
#undef X
};

// The shifted path may have fewer runs in flight, so that it does not raise the register count of a
// kernel that is nearly always aligned.
template <bool aligned> constexpr uint32 RUNS_AT_ONCE = aligned ? UNROLL : SHIFTED_UNROLL;
