// Element types and the conversions between them. Nothing here needs a toolkit header.
#pragma once

#define DEVICE __device__ __forceinline__
// For long, rarely hot code, which would otherwise be copied for each element of a vector.
#define OUTLINED static __device__ __noinline__

// sm_75 lacks several instructions that came with sm_80, and runs slower stand-ins for them.
constexpr bool FROM_SM_80 = __CUDA_ARCH__ >= 800;

using int8 = signed char;
using int16 = short;
using int32 = int;
using int64 = long long;
using int128 = __int128;
using uint8 = unsigned char;
using uint16 = unsigned short;
using uint32 = unsigned;
using uint64 = unsigned long long;
using uint128 = unsigned __int128;
using float32 = float;
using float64 = double;
using int64_t = int64;
using uint8_t = uint8;
using uint16_t = uint16;
using uint32_t = uint32;
using uint64_t = uint64;

template <class R> struct alignas(2 * sizeof(R)) Complex {
    R re, im;
};
using complex64 = Complex<float32>;
using complex128 = Complex<float64>;

// Types that are stored, but not computed in; see widen() and narrow().
struct stored_bool {
    uint8 bits;
};
struct counter { // an operand with no memory, whose value follows from its position
    int64 value;
};
struct float8_e4m3fn {
    uint8 bits;
};
struct float8_e5m2 {
    uint8 bits;
};
struct float16 {
    uint16 bits;
};
struct bfloat16 {
    uint16 bits;
};

template <class A, class B> constexpr bool is_same = false;
template <class A> constexpr bool is_same<A, A> = true;
template <class T> constexpr bool is_bool = is_same<T, bool>;
template <class T> constexpr bool is_float = is_same<T, float32> || is_same<T, float64>;
template <class T> constexpr bool is_complex = is_same<T, complex64> || is_same<T, complex128>;
template <class T> constexpr bool is_integer = !is_bool<T> && !is_float<T> && !is_complex<T>;
template <class T> constexpr bool is_signed = T(-1) < T(0);

template <bool first, class A, class B> struct Choose {
    using type = A;
};
template <class A, class B> struct Choose<false, A, B> {
    using type = B;
};
template <bool first, class A, class B> using choose = typename Choose<first, A, B>::type;

// The unsigned type in which an integer's arithmetic wraps around.
template <class T>
using Wrapping = choose<sizeof(T) <= 4, uint32, choose<sizeof(T) == 8, uint64, uint128>>;

template <class To, class From> DEVICE To bit_cast(const From &from)
{
    static_assert(sizeof(To) <= sizeof(From));
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

template <class T> DEVICE T constant(uint64 low, uint64 high)
{
    const uint64 words[2] = {low, high};
    return bit_cast<T>(words);
}

template <class T> DEVICE T greatest()
{
    if constexpr (is_complex<T>)
        return {greatest<decltype(T::re)>(), greatest<decltype(T::re)>()};
    else if constexpr (is_float<T>)
        return __int_as_float(0x7f800000);
    else if constexpr (is_signed<T>)
        return T((Wrapping<T>(1) << (8 * sizeof(T) - 1)) - 1);
    else
        return T(-1);
}

template <class T> DEVICE T least()
{
    if constexpr (is_complex<T>)
        return {least<decltype(T::re)>(), least<decltype(T::re)>()};
    else if constexpr (is_float<T>)
        return -greatest<T>();
    else if constexpr (is_signed<T>)
        return T(~greatest<T>());
    else
        return T(0);
}

template <class To, class From> DEVICE To cast(From x)
{
    if constexpr (is_complex<From> && is_complex<To>) {
        return {decltype(To::re)(x.re), decltype(To::re)(x.im)};
    } else if constexpr (is_complex<From> && is_bool<To>) {
        return x.re != 0 || x.im != 0;
    } else if constexpr (is_complex<From>) {
        return cast<To>(x.re);
    } else if constexpr (is_complex<To>) {
        return {decltype(To::re)(x), 0};
    } else if constexpr (is_float<From> && is_integer<To>) {
        if (x >= From(greatest<To>()))
            return greatest<To>();
        return x > From(least<To>()) ? To(x) : x == x ? least<To>() : To(0);
    } else {
        return To(x);
    }
}

// From a stored element to the type in which it is computed.

template <class T> DEVICE T widen(T x)
{
    return x;
}

DEVICE bool widen(stored_bool x)
{
    return x.bits != 0;
}

DEVICE int64 widen(counter x)
{
    return x.value;
}

DEVICE float32 widen(float16 x)
{
    float32 wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
    return wide;
}

DEVICE float32 widen(bfloat16 x)
{
    return __uint_as_float(uint32(x.bits) << 16);
}

DEVICE float32 widen(float8_e5m2 x)
{
    return widen(float16{uint16(x.bits << 8)});
}

DEVICE float32 widen(float8_e4m3fn x)
{
    // Read as a float16, the bits give 1/256 of the value, since the exponent biases differ by 8.
    uint32 magnitude = x.bits & 0x7f;
    uint32 half = magnitude == 0x7f ? 0x7e00 : magnitude << 7;
    float32 value = widen(float16{uint16(half)}) * 256.0f;
    return __uint_as_float(__float_as_uint(value) | uint32(x.bits & 0x80) << 24);
}

// The nearest 8-bit float's code, with no sign and no upper limit.
template <int mantissa, int bias> DEVICE uint32 round_to_float8(float32 x)
{
    float32 magnitude = fabsf(x);
    if (magnitude < 1.0f / (1 << (bias - 1)))
        return __float2uint_rn(magnitude * (1 << (bias - 1 + mantissa)));
    constexpr int dropped = 23 - mantissa;
    uint32 bits = __float_as_uint(x) & 0x7fffffff;
    bits += (1 << (dropped - 1)) - 1 + (bits >> dropped & 1);
    return (bits >> dropped) - ((127 - bias) << mantissa);
}

// From a computed value to a stored element, rounding once.
template <class To, class From> DEVICE To narrow(From x)
{
    To to;
    if constexpr (is_same<To, From> || is_float<To>) {
        to = x;
    } else if constexpr (is_bool<From>) {
        to.bits = x;
    } else if constexpr (is_same<From, float64>) {
        // Rounding to odd here makes the two roundings give the same result as a single one.
        float32 toward_zero = __double2float_rz(x);
        to = narrow<To>(__uint_as_float(__float_as_uint(toward_zero) | (toward_zero != x)));
    } else if constexpr (is_same<To, float16>) {
        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(to.bits) : "f"(x));
    } else if constexpr (is_same<To, bfloat16> && FROM_SM_80) {
        asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(to.bits) : "f"(x));
    } else if constexpr (is_same<To, bfloat16>) {
        uint32 bits = __float_as_uint(x);
        to.bits = x == x ? (bits + 0x7fff + (bits >> 16 & 1)) >> 16 : 0x7fff;
    } else {
        uint32 code;
        if constexpr (is_same<To, float8_e4m3fn>)
            code = min(round_to_float8<3, 7>(x), 0x7fu);
        else
            code = x == x ? min(round_to_float8<2, 15>(x), 0x7cu) : 0x7eu;
        to.bits = uint8(code | (__float_as_uint(x) >> 24 & 0x80));
    }
    return to;
}
