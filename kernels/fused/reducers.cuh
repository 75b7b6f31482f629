// The reductions. Each has an Item, a State, and:
//   start()                      the state of an empty row
//   take(state, items, position) adds neighbouring items, further along than any before
//   shift(state, distance)       moves the positions that it has taken further along
//   merge(a, b)                  joins two states
//   result(state)
// Those that can work on 8- and 16-bit integers without unpacking them have take_packed() too.
// To reduce complex values, include complex.cuh first.
#pragma once
#include "kernels/common/real.cuh"
#include "kernels/common/shuffles.cuh"

// Lane 0 gets the merge of the first `lanes` lanes. The others hold start().
template <class R, int lanes> DEVICE typename R::State merge_warp(typename R::State state)
{
    if constexpr (R::has_warp_instruction) {
        return R::warp_instruction(state);
    } else {
#pragma unroll
        for (int distance = 16; distance; distance /= 2) {
            if (distance < lanes)
                state = R::merge(state, from_lane_above(state, distance));
        }
        return state;
    }
}

// The least of a warp's keys, found 32 bits at a time from the top. `running` is left true only in
// the lanes that hold it.
template <class K> DEVICE K warp_least(K key, bool &running)
{
    K least = 0;
#pragma unroll
    for (int shift = 8 * sizeof(K) - 32; shift >= 0; shift -= 32) {
        uint32 word = running ? uint32(key >> shift) : ~0u;
        uint32 lowest = warp_least_word(word);
        running &= word == lowest;
        least |= K(lowest) << shift;
    }
    return least;
}

// The warp's extreme, through unsigned keys in which the best value is the least and NaN is 0.
// -0 is less than +0.
template <class T, bool lowest> DEVICE T warp_extreme(T value, bool &running)
{
    using K = Wrapping<T>;
    constexpr K sign = K(is_signed<T>) << (8 * sizeof(K) - 1), flip = lowest ? K(0) : ~K(0);
    if constexpr (is_float<T>) {
        K bits = bit_cast<K>(value);
        K key = value != value ? 0 : bits ^ (bits & sign ? ~K(0) : sign) ^ flip;
        key = warp_least(key, running) ^ flip;
        return bit_cast<T>(key ^ (key & sign ? sign : ~K(0)));
    } else {
        return T(warp_least(K(value) ^ sign ^ flip, running) ^ sign ^ flip);
    }
}

template <class T> using Promoted = choose<is_signed<T>, int32, uint32>;

// An int128 as a state holds it. States are shuffled as 32-bit words, and the compiler would put a
// real int128 together from those through memory.
struct alignas(16) Halves {
    uint64 low, high;

    Halves() = default;
    DEVICE Halves(int128 x) : low(uint64(x)), high(uint64(x >> 64))
    {
    }
    DEVICE operator int128() const
    {
        return int128(uint128(high) << 64 | low);
    }
};
template <class T> using Kept = choose<is_same<T, int128>, Halves, T>;

// 64 bits in two words, so that they pack beside a 32-bit value.
struct TwoWords {
    uint32 low, high;

    TwoWords() = default;
    DEVICE TwoWords(uint64 x) : low(uint32(x)), high(uint32(x >> 32))
    {
    }
    DEVICE operator uint64() const
    {
        return uint64(high) << 32 | low;
    }
};

// What the reductions whose state is one value share.
template <class R, class T> struct Fold {
    using Item = T;
    using State = Kept<T>;
    static constexpr bool has_warp_instruction = false;

    template <int count> static DEVICE T tree(const T *items)
    {
        if constexpr (count == 1)
            return items[0];
        else
            return R::merge(tree<count / 2>(items), tree<count - count / 2>(items + count / 2));
    }

    template <int count> static DEVICE void take(State &state, const T (&items)[count], uint64)
    {
        state = R::merge(state, tree<count>(items));
    }

    static DEVICE void shift(State &, uint64)
    {
    }

    static DEVICE T result(T state)
    {
        return state;
    }
};

template <class T> struct Sum : Fold<Sum<T>, T> {
    static constexpr bool has_warp_instruction = is_integer<T>;

    static DEVICE T start()
    {
        return cast<T>(0);
    }

    static DEVICE T merge(T a, T b)
    {
        return np::add(a, b);
    }

    static DEVICE T warp_instruction(T state)
    {
        // Pieces of 27 bits leave room for the carries of 32 lanes.
        constexpr int bits = sizeof(T) <= 4 ? 32 : 27;
        Wrapping<T> sum = 0;
#pragma unroll
        for (int shift = 0; shift < 8 * sizeof(T); shift += bits) {
            uint32 piece = uint32(Wrapping<T>(state) >> shift) & (~0u >> (32 - bits));
            sum += Wrapping<T>(warp_sum_word(piece)) << shift;
        }
        return T(sum);
    }

    template <class S, int count>
    static DEVICE void take_packed(Kept<T> &state, const uint32 (&words)[count], uint64)
    {
        using P = Promoted<S>;
        P sum = 0;
#pragma unroll
        for (uint32 word : words)
            sum = sizeof(S) == 1 ? __dp4a(P(word), P(0x01010101), sum)
                                 : __dp2a_lo(P(word), P(0x0101), sum);
        state = merge(state, T(sum));
    }
};

// For items that were widened from 16 bits or fewer. Neighbours are added in 32.
template <class T> struct NarrowSum : Sum<T> {
    template <int count> static DEVICE void take(Kept<T> &state, const T (&items)[count], uint64)
    {
        int32 sum = 0;
#pragma unroll
        for (T item : items)
            sum += int32(item);
        state = Sum<T>::merge(state, T(sum));
    }
};

template <class T> struct IntegerProduct : Fold<IntegerProduct<T>, T> {
    static DEVICE T start()
    {
        return cast<T>(1);
    }

    static DEVICE T merge(T a, T b)
    {
        return np::multiply(a, b);
    }
};

// Keeps a power of two apart from the number, so that no order of the factors overflows or
// underflows on the way. R is the type of T's parts.
template <class T, class R> struct ScaledProduct {
    using Item = T;
    struct State {
        T value;
        TwoWords exponent; // signed
    };
    static constexpr bool has_warp_instruction = false;

    // Of the exponent in a float's top word. COARSE selects all but its last two bits.
    static constexpr int SHIFT = sizeof(R) == 4 ? 23 : 20, BIAS = sizeof(R) == 4 ? 127 : 1023;
    static constexpr uint32 COARSE = (2 * BIAS - 2) << SHIFT;
    // Rescaled subnormals whose product is still normal.
    static constexpr int FACTORS_AT_ONCE = 4;

    // The top word of about 1 / |part|. The compiler would take two instructions for this & and ^.
    static DEVICE uint32 factor_word(R part)
    {
        uint32 word = uint32(bit_cast<Wrapping<R>>(part) >> (8 * sizeof(R) - 32));
        asm("lop3.b32 %0, %0, %1, %2, 0x6a;" : "+r"(word) : "r"(COARSE), "r"(2 * BIAS << SHIFT));
        return word;
    }

    // Brings a normal number to between 1 and 16, and a subnormal one to at least 2^-22 (2^-51 in
    // float64), and takes the factor's power from `exponent`. The factor is always normal, so
    // zeros, infinities and NaN need no branch.
    static DEVICE T rescale(T x, int32 &exponent)
    {
        uint32 word;
        if constexpr (is_complex<T>)
            word = min(factor_word(x.re), factor_word(x.im));
        else
            word = factor_word(x);
        exponent += BIAS - int32(word >> SHIFT);
        const R factor = bit_cast<R>(Wrapping<R>(word) << (8 * sizeof(R) - 32));
        if constexpr (is_complex<T>)
            return {x.re * factor, x.im * factor};
        else
            return x * factor;
    }

    static DEVICE State start()
    {
        return {cast<T>(1), 0};
    }

    template <int count> static DEVICE void take(State &state, const T (&items)[count], uint64)
    {
        int32 exponent = 0;
#pragma unroll
        for (int i = 0; i < count; i++) {
            state.value = np::multiply(state.value, rescale(items[i], exponent));
            if ((i + 1) % FACTORS_AT_ONCE == 0 || i + 1 == count)
                state.value = rescale(state.value, exponent);
        }
        state.exponent = state.exponent + int64(exponent);
    }

    static DEVICE void shift(State &, uint64)
    {
    }

    static DEVICE State merge(State a, State b)
    {
        int32 exponent = 0;
        const T value = rescale(np::multiply(a.value, b.value), exponent);
        return {value, a.exponent + b.exponent + int64(exponent)};
    }

    static DEVICE T result(State state)
    {
        const R exponent = R(int64(state.exponent));
        if constexpr (is_complex<T>)
            return {np::ldexp(state.value.re, exponent), np::ldexp(state.value.im, exponent)};
        else
            return np::ldexp(state.value, exponent);
    }
};

template <class T>
using Product = choose<
    is_integer<T>, IntegerProduct<T>,
    ScaledProduct<T, choose<is_same<T, float32> || is_same<T, complex64>, float32, float64>>>;

// The sum of the squared deviations from the mean, by the updates of Chan, Golub and LeVeque. The
// mean is `pivot`, which is one of the items, plus `offset`. So a mean that is far from zero costs
// no digits. An item that is not finite makes the count NaN.
template <class T> struct Spread {
    using Item = T;
    struct State {
        T count, pivot, offset, squares;
    };
    static constexpr bool has_warp_instruction = false;

    // Within an ulp or two, of a count. A division would test for cases that cannot arise.
    static DEVICE T inverse(T count)
    {
        T guess;
        if constexpr (is_same<T, float32>) {
            asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(guess) : "f"(count));
        } else {
            asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(guess) : "d"(count));
            const T error = np::fma(-count, guess, T(1));
            guess = np::fma(guess, np::fma(error, error, error), guess);
        }
        return guess;
    }

    static DEVICE State start()
    {
        return {};
    }

    // Of the first `some` of `count` items. The others are finite, and change no bit.
    template <class Get> static DEVICE State of_first(Get item, uint32 count, uint32 some)
    {
        const T pivot = item(0);
        T taken = np::fma(pivot, T(0), T(some)), sum = 0, squares = 0;
#pragma unroll
        for (uint32 i = 1; i < count; i++) {
            taken = np::fma(item(i), T(0), taken);
            sum = i < some ? sum + (item(i) - pivot) : sum;
        }
        if (count == 1)
            return {taken, pivot};
        const T offset = sum * inverse(T(max(some, 1u)));
#pragma unroll
        for (uint32 i = 0; i < count; i++) {
            const T deviation = i ? item(i) - pivot - offset : offset;
            squares = i < some ? np::fma(deviation, deviation, squares) : squares;
        }
        return {taken, pivot, offset, squares};
    }

    template <int count> static DEVICE void take(State &state, const T (&items)[count], uint64)
    {
        state = merge(state, of_first([&](uint32 i) { return items[i]; }, count, count));
    }

    static DEVICE void shift(State &, uint64)
    {
    }

    static DEVICE State merge(State a, State b)
    {
        const T pivot = a.count == 0 ? b.pivot : a.pivot, count = a.count + b.count;
        const T apart = (b.pivot - pivot) + (b.offset - a.offset);
        const T step = a.count == 0 ? apart : apart * (b.count * inverse(count));
        return {count, pivot, a.offset + step,
                a.squares + np::fma(step * a.count, apart, b.squares)};
    }

    // Finite items give NaN only where their differences overflow.
    static DEVICE T result(State state)
    {
        return state.count != state.count ? state.count : np::fmin(state.squares, greatest<T>());
    }
};

// The extreme of each 16-bit half.
template <class S, bool lowest> DEVICE uint32 extreme_halves(uint32 a, uint32 b)
{
    if constexpr (is_signed<S>)
        return lowest ? __vmins2(a, b) : __vmaxs2(a, b);
    else
        return lowest ? __vminu2(a, b) : __vmaxu2(a, b);
}

// The same for halves that are floats. NaN wins.
template <class S, bool lowest> DEVICE uint32 extreme_pair(uint32 a, uint32 b)
{
    auto half = [=](int shift) -> uint32 {
        float32 x = widen(S{uint16(a >> shift)}), y = widen(S{uint16(b >> shift)});
        return narrow<S>(lowest ? np::minimum(x, y) : np::maximum(x, y)).bits;
    };
    if constexpr (!FROM_SM_80)
        a = half(0) | half(16) << 16;
    else if constexpr (is_same<S, float16> && lowest)
        asm("min.NaN.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    else if constexpr (is_same<S, float16>)
        asm("max.NaN.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    else if constexpr (lowest)
        asm("min.NaN.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    else
        asm("max.NaN.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    return a;
}

// Of real floats, the hardware takes -0 to be less than +0, so the order of merging cannot show.
template <bool lowest, class T> DEVICE T extreme_number(T a, T b)
{
    if constexpr (is_same<T, float32>)
        return lowest ? ::fminf(a, b) : ::fmaxf(a, b);
    else if constexpr (is_same<T, float64>)
        return lowest ? ::fmin(a, b) : ::fmax(a, b);
    else
        return lowest ? np::fmin(a, b) : np::fmax(a, b);
}

template <class T, bool lowest> struct Extreme : Fold<Extreme<T, lowest>, T> {
    static constexpr bool has_warp_instruction = !is_complex<T>;

    static DEVICE T start()
    {
        return lowest ? greatest<T>() : least<T>();
    }

    static DEVICE T merge(T a, T b)
    {
        if constexpr (is_same<T, float64>)
            return a == a && b == b ? extreme_number<lowest>(a, b) : a + b;
        else
            return lowest ? np::minimum(a, b) : np::maximum(a, b);
    }

    static DEVICE T warp_instruction(T state)
    {
        bool running = true;
        return warp_extreme<T, lowest>(state, running);
    }

    template <class S, int count>
    static DEVICE void take_pairs(Kept<T> &state, const uint32 (&words)[count])
    {
        uint32 best = words[0];
#pragma unroll
        for (int i = 1; i < count; i++)
            best = extreme_pair<S, lowest>(best, words[i]);
        state = merge(state, merge(widen(S{uint16(best)}), widen(S{uint16(best >> 16)})));
    }

    // Compares 16-bit halves. The upper byte decides a half's order, so for 8-bit items the words
    // serve as they are for the odd items, and shifted left by a byte for the even ones.
    template <class S, int count>
    static DEVICE void take_packed(Kept<T> &state, const uint32 (&words)[count], uint64)
    {
        uint32 best = words[0];
#pragma unroll
        for (int i = 0; i < count; i++) {
            if (i > 0)
                best = extreme_halves<S, lowest>(best, words[i]);
            if (sizeof(S) == 1)
                best = extreme_halves<S, lowest>(best, words[i] << 8);
        }
        best = extreme_halves<S, lowest>(best, best << 16);
        state = merge(state, T(S(best >> (32 - 8 * sizeof(S)))));
    }
};
template <class T> using Min = Extreme<T, true>;
template <class T> using Max = Extreme<T, false>;

template <class T, bool lowest> struct NumberExtreme : Fold<NumberExtreme<T, lowest>, T> {
    static DEVICE T start()
    {
        return cast<T>(__int_as_float(0x7fc00000));
    }

    static DEVICE T merge(T a, T b)
    {
        return extreme_number<lowest>(a, b);
    }
};
template <class T> using NanMin = NumberExtreme<T, true>;
template <class T> using NanMax = NumberExtreme<T, false>;

template <class T, bool lowest> struct ArgExtreme {
    using Item = T;
    struct State {
        Kept<T> value;
        TwoWords position;
    };
    static constexpr bool has_warp_instruction = !is_complex<T>;

    // Only a strictly better item replaces this value. If none does, all items equal it, and
    // position 0 is the right answer.
    static DEVICE State start()
    {
        return {Extreme<T, lowest>::start(), 0};
    }

    static DEVICE bool beats(T a, T b)
    {
        return !np::isnan(b) && !(lowest ? np::less_equal(b, a) : np::less_equal(a, b));
    }

    template <int count>
    static DEVICE void take(State &state, const T (&items)[count], uint64 position)
    {
        // Finding the best value first, and then its place, takes half the comparisons.
        if constexpr (is_same<T, float32> && count >= 8) {
            const T best = Extreme<T, lowest>::template tree<count>(items);
            if (best == best) {
                uint32 first = count - 1;
#pragma unroll
                for (int i = count - 2; i >= 0; i--)
                    first = items[i] == best ? i : first;
                if (lowest ? best < state.value : best > state.value)
                    state = {best, position + first};
                return;
            }
        }
        int winner = -1;
#pragma unroll
        for (int i = 0; i < count; i++) {
            if (beats(items[i], state.value)) {
                state.value = items[i];
                winner = i;
            }
        }
        if (winner >= 0)
            state.position = position + uint32(winner);
    }

    // Each item becomes a key, with its value in the high bits and its index in the low bits. The
    // least key is then the first of the best items.
    template <class S, int count>
    static DEVICE void take_packed(State &state, const uint32 (&words)[count], uint64 position)
    {
        constexpr uint32 flip = lowest ? 0 : ~0u;
        constexpr int bits = 8 * sizeof(S);
        uint32 best;
#pragma unroll
        for (uint32 i = 0; i < count; i++) {
            uint32 word = words[i] ^ flip, keys;
            if constexpr (sizeof(S) == 1) {
                uint32 indices = 0x03020100 + 0x04040404 * i;
                keys = extreme_halves<S, true>(__byte_perm(word, indices, 0x1504),
                                               __byte_perm(word, indices, 0x3726));
                best = i ? extreme_halves<S, true>(best, keys) : keys;
            } else {
                uint32 indices = 0x00010000 + 0x00020002 * i;
                keys = min(Promoted<S>(__byte_perm(word, indices, 0x1054)),
                           Promoted<S>(__byte_perm(word, indices, 0x3276)));
                best = i ? min(Promoted<S>(best), Promoted<S>(keys)) : keys;
            }
        }
        if constexpr (sizeof(S) == 1)
            best = extreme_halves<S, true>(best, best >> 16);
        T value = S((best ^ flip) >> bits);
        if (beats(value, state.value))
            state = {value, position + (best & ((1 << bits) - 1))};
    }

    static DEVICE void shift(State &state, uint64 distance)
    {
        state.position = state.position + distance;
    }

    static DEVICE State merge(State a, State b)
    {
        bool b_wins = b.position < a.position ? !beats(a.value, b.value) : beats(b.value, a.value);
        return b_wins ? b : a;
    }

    static DEVICE State warp_instruction(State state)
    {
        bool running = true;
        T value = state.value;
        if constexpr (is_float<T>)
            value += T(0); // -0 ties with +0
        value = warp_extreme<T, lowest>(value, running);
        return {value, warp_least<uint64>(state.position, running)};
    }

    static DEVICE int64 result(State state)
    {
        return int64(state.position);
    }
};
template <class T> using ArgMin = ArgExtreme<T, true>;
template <class T> using ArgMax = ArgExtreme<T, false>;
