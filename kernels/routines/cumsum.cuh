// The arithmetic of a running sum from `In` elements to `Out` elements. For another scan, the
// source names a `Reducer` of reducers.cuh and the dtype `Wide` that it works in, and + is its
// merge.
#pragma once
#include "kernels/common/packet.cuh"

#include "kernels/routines/cumsum_abi.h"

#ifdef Reducer
#include "kernels/common/complex.cuh"
#include "kernels/fused/reducers.cuh"

// The totals of spans of columns stay in this form, so it may be `In` and `Out` too.
struct Running {
    Reducer::State state;
};
static_assert(sizeof(Running) == RUNNING_BYTES, "the worker sizes working memory differently");

DEVICE Running operator+(Running a, Running b)
{
    return {Reducer::merge(a.state, b.state)};
}

DEVICE Running no_sum()
{
    return {Reducer::start()};
}

template <class T> DEVICE Running to_sum(T x)
{
    if constexpr (is_same<T, Running>) {
        return x;
    } else {
        const Reducer::Item items[] = {Reducer::Item(cast<Wide>(widen(x)))};
        Running sum = no_sum();
        Reducer::take(sum.state, items, 0);
        return sum;
    }
}

template <class T = Out> DEVICE T from_sum(Running sum)
{
    if constexpr (is_same<T, Running>)
        return sum;
    else
        return narrow<T>(Wide(Reducer::result(sum.state)));
}

#else

using Wide = decltype(widen(Out()));
using Running = choose<is_integer<Wide>, Wrapping<Wide>, Wide>;

template <class R> DEVICE Complex<R> operator+(Complex<R> a, Complex<R> b)
{
    return {a.re + b.re, a.im + b.im};
}

// The identity: adding it changes nothing, not even the sign of a zero.
template <class T = Running> DEVICE T no_sum()
{
    if constexpr (is_complex<T>)
        return {-0.0f, -0.0f};
    else
        return T(-0.0f);
}

DEVICE Running to_sum(In x)
{
    return Running(cast<Wide>(widen(x)));
}

DEVICE Out from_sum(Running sum)
{
    return narrow<Out>(Wide(sum));
}

#endif
