// The states of all of a phase's reductions, and how a row's tiles hand theirs over.
//
// Each tile draws a ticket as it starts. Whoever draws the last knows that all the others are
// running or done, so it can safely wait for their totals. Each word of those carries its own flag,
// so neither a fence nor an atomic lies between a tile's last load and the result.
#pragma once

struct Totals {
#define X(n, R) R::State s##n;
    REDUCTIONS(X)
#undef X
};

DEVICE Totals no_totals()
{
#define X(n, R) R::start(),
    return {REDUCTIONS(X)};
#undef X
}

DEVICE Totals merge(const Totals &a, const Totals &b)
{
#define X(n, R) R::merge(a.s##n, b.s##n),
    return {REDUCTIONS(X)};
#undef X
}

DEVICE void take_element(const Call &call, Totals &totals, Values values, uint64 position)
{
    per_element(call, values);
#define X(n, R)                                \
    const R::Item items##n[1] = {values.i##n}; \
    R::take(totals.s##n, items##n, position);
    REDUCTIONS(X)
#undef X
}

DEVICE void finish_row(const Call &call, const Totals &totals, Values &values)
{
#define X(n, R) values.r##n = R::result(totals.s##n);
    REDUCTIONS(X)
#undef X
    per_row(call, values);
}

constexpr uint32 TOTALS_WORDS = (sizeof(Totals) + 3) / 4;

struct Partial {
    uint64 flagged[TOTALS_WORDS]; // 32 bits of the totals, under a flag
};
static_assert(sizeof(Partial) <= PARTIAL_BYTES, "the worker reserves too little");

DEVICE uint32 draw_ticket(const call_rows &rows, uint64 row_tile)
{
    uint32 ticket;
    asm volatile("atom.relaxed.gpu.global.inc.u32 %0, [%1], %2;"
                 : "=r"(ticket)
                 : "l"(rows.tickets + 4 * row_tile), "r"(rows.width_tiles - 1));
    return ticket;
}

DEVICE void store_flagged(uint64 *at, uint64 word)
{
    asm volatile("st.relaxed.gpu.global.u64 [%0], %1;" ::"l"(at), "l"(word));
}

DEVICE void hand_over(Partial *partial, const Totals &totals)
{
    uint32 words[TOTALS_WORDS] = {};
    memcpy(words, &totals, sizeof totals);
#pragma unroll
    for (uint32 w = 0; w < TOTALS_WORDS; w++)
        store_flagged(&partial->flagged[w], 1ull << 32 | words[w]);
}

// Merges partials[i * stride] for i = first, first + step, ... below `count`, and clears them.
DEVICE Totals gather(Partial *partials, uint32 stride, uint32 first, uint32 step, uint32 count)
{
    constexpr uint32 at_once = TOTALS_WORDS <= 2 ? 4 : TOTALS_WORDS <= 4 ? 2 : 1;
    Totals totals = no_totals();

#pragma unroll 1
    for (; first < count; first += at_once * step) {
        uint32 words[at_once][TOTALS_WORDS];
        for (uint32 ready = 0; !ready;) {
            ready = 1;
#pragma unroll
            for (uint32 k = 0; k < at_once; k++) {
                // Past the end, read the first again rather than branch.
                uint64 index = first + k * step < count ? first + k * step : first;
#pragma unroll
                for (uint32 w = 0; w < TOTALS_WORDS; w++) {
                    uint64 word;
                    asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];"
                                 : "=l"(word)
                                 : "l"(&partials[index * stride].flagged[w]));
                    words[k][w] = uint32(word);
                    ready &= uint32(word >> 32);
                }
            }
        }
#pragma unroll
        for (uint32 k = 0; k < at_once; k++) {
            uint64 index = first + k * step;
            if (index < count) {
                totals = merge(totals, bit_cast<Totals>(words[k]));
#pragma unroll
                for (uint32 w = 0; w < TOTALS_WORDS; w++)
                    store_flagged(&partials[index * stride].flagged[w], 0);
            }
        }
    }
    return totals;
}
