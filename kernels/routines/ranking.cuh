// Elements as items, which compare as unsigned integers and whose least comes first. An item is a
// key, followed by INDEX_BITS of the element's place in its row, which breaks ties.
#pragma once
#include "kernels/common/packet.cuh"

#include "kernels/routines/ranking_abi.h"

constexpr int KEY_BITS = 8 * sizeof(Element), ITEM_BITS = KEY_BITS + INDEX_BITS;
constexpr int WORDS = (ITEM_BITS + 31) / 32;
using Bits =
    choose<KEY_BITS == 128, uint128, choose<KEY_BITS == 64, uint64, Carrier<KEY_BITS / 8>>>;
using Value = decltype(widen(Element()));

constexpr Bits SIGN = Bits(1) << (KEY_BITS - 1);
// The bits of a float's greatest magnitude that is no NaN.
constexpr Bits GREATEST = Bits(is_same<Element, float8_e4m3fn> ? 0x7e
                               : is_same<Element, float8_e5m2> ? 0x7c
                               : is_same<Element, float16>     ? 0x7c00
                               : is_same<Element, bfloat16>    ? 0x7f80
                               : is_same<Element, float32>     ? 0x7f800000
                                                               : 0x7ff0000000000000);
// How many bit patterns are negative NaNs. They would have the least keys; subtracting this from
// every key wraps them round to the greatest, so that all NaNs sort last.
constexpr Bits NEGATIVE_NANS = Bits(SIGN - 1 - GREATEST);

// Where items have an index, +0 and -0 share a key, as do all NaNs, so that the index orders them.
DEVICE Bits to_key(Bits bits)
{
    if constexpr (is_float<Value>) {
        Bits magnitude = bits & (SIGN - 1);
        if (INDEX_BITS)
            bits = magnitude > GREATEST ? Bits(SIGN - 1) : magnitude ? bits : Bits(0);
        bits = Bits((bits & SIGN ? Bits(~bits) : Bits(bits | SIGN)) - NEGATIVE_NANS);
    } else if constexpr (is_bool<Value>) {
        bits = bits != 0;
    } else if constexpr (is_signed<Value>) {
        bits ^= SIGN;
    }
    return DESCENDING ? Bits(~bits) : bits;
}

DEVICE Bits from_key(Bits key)
{
    key = DESCENDING ? Bits(~key) : key;
    if constexpr (is_float<Value>) {
        key += NEGATIVE_NANS;
        return key & SIGN ? Bits(key ^ SIGN) : Bits(~key);
    } else {
        return is_signed<Value> ? Bits(key ^ SIGN) : key;
    }
}

struct alignas(WORDS == 2 ? 8 : 4) Item {
    uint32 words[WORDS]; // the least significant first

    static DEVICE Item of(Bits bits, uint32 index)
    {
        Bits key = to_key(bits);
        Item item = {{index}};
        if constexpr (WORDS == 1)
            item.words[0] = uint32(uint64(key) << INDEX_BITS) | (INDEX_BITS ? index : 0);
        else
            memcpy(item.words + INDEX_BITS / 32, &key, sizeof key);
        return item;
    }

    // No item comes after it.
    static DEVICE Item padding()
    {
        Item item;
#pragma unroll
        for (uint32 &word : item.words)
            word = ~0u;
        return item;
    }

    DEVICE uint32 index() const
    {
        return words[0] & uint32((1ull << INDEX_BITS) - 1);
    }

    DEVICE Bits bits() const
    {
        Bits key;
        if constexpr (WORDS == 1)
            key = Bits(uint64(words[0]) >> INDEX_BITS);
        else
            memcpy(&key, words + INDEX_BITS / 32, sizeof key);
        return from_key(key);
    }

    DEVICE bool operator<(const Item &other) const
    {
        using Number = choose<WORDS == 1, uint32, choose<WORDS == 2, uint64, uint128>>;
        constexpr int LOW = WORDS > 4;
        Number a = 0, b = 0;
        memcpy(&a, words + LOW, 4 * (WORDS - LOW));
        memcpy(&b, other.words + LOW, 4 * (WORDS - LOW));
        return a < b || (LOW && a == b && words[0] < other.words[0]);
    }
};

DEVICE Item first_of(Item a, Item b)
{
    return b < a ? b : a;
}

// Thread `thread` of `threads` takes its share of `count` items of a row, from `start` on.
template <int N>
DEVICE void load_items(Item (&items)[N], const ranking_step &step, uint64 row, uint32 start,
                       uint32 count, uint32 thread, uint32 threads)
{
    uint64 first = row * step.from_length + start + thread;
    if (step.from) {
#pragma unroll
        for (uint32 i = 0; i < N; i++)
            items[i] = thread + i * threads < count
                           ? global_array<Item>(step.from)[first + i * threads]
                           : Item::padding();
        return;
    }
    Bits bits[N];
#pragma unroll
    for (uint32 i = 0; i < N; i++)
        bits[i] =
            thread + i * threads < count ? global_array<Bits>(step.x)[first + i * threads] : 0;
#pragma unroll
    for (uint32 i = 0; i < N; i++)
        items[i] = thread + i * threads < count ? Item::of(bits[i], start + thread + i * threads)
                                                : Item::padding();
}

DEVICE void store_result(const ranking_step &step, uint64 row, uint32 place, Item item)
{
    if (step.values) {
        Bits bits = item.bits(), magnitude = bits & (SIGN - 1);
        if (INDEX_BITS && is_float<Value> && (magnitude == 0 || magnitude > GREATEST))
            bits = global_array<Bits>(step.x)[row * step.width + item.index()];
        global_array<Bits>(step.values)[row * step.k + place] = bits;
    }
    if (INDEX_BITS && step.indices)
        global_array<int64>(step.indices)[row * step.k + place] = item.index();
}

DEVICE void store_item(const ranking_step &step, uint64 row, uint32 place, Item item)
{
    if (step.to)
        global_array<Item>(step.to)[row * step.to_length + place] = item;
    else
        store_result(step, row, place, item);
}

DEVICE uint32 block_number(const ranking_step &step)
{
    return step.first_block + blockIdx.x;
}
