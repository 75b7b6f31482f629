// The states of all of a phase's reductions, and how a row's tiles hand theirs over.
//
// Each tile draws a ticket from a counter as it starts. The tile with the last ticket knows that
// all the others have started, so it can wait for their totals without deadlock. Each 16-byte cell
// of those totals carries its own flag, so no fence or atomic is needed after a tile's last load.
#pragma once
#include "kernels/fused/cells.cuh"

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

#ifndef ROUNDS // rows.cuh has functions of its own for each round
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
#endif

constexpr uint32 CELLS = (sizeof(Totals) + 11) / 12;
constexpr uint32 GATHERED_AT_ONCE = PARTIALS_AT_ONCE(CELLS, ONE_WAVE);

struct Partial {
    Cell cells[CELLS];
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

DEVICE Partial to_partial(const Totals &totals)
{
    uint32 words[3 * CELLS] = {};
    Partial partial;
    memcpy(words, &totals, sizeof totals);
#pragma unroll
    for (uint32 c = 0; c < CELLS; c++)
        partial.cells[c] = {{words[3 * c], words[3 * c + 1], words[3 * c + 2]}, 1};
    return partial;
}

DEVICE Totals to_totals(const Partial &partial)
{
    uint32 words[3 * CELLS];
#pragma unroll
    for (uint32 w = 0; w < 3 * CELLS; w++)
        words[w] = partial.cells[w / 3].words[w % 3];
    return bit_cast<Totals>(words);
}

DEVICE void hand_over(Partial *to, const Totals &totals)
{
    const Partial partial = to_partial(totals);
#pragma unroll
    for (uint32 c = 0; c < CELLS; c++)
        store_cell(&to->cells[c], partial.cells[c]);
}

// Merges partials[i * stride] for i = first, first + step, ... below `count`, and clears them.
DEVICE Totals gather(Partial *partials, uint32 stride, uint32 first, uint32 step, uint32 count)
{
    Totals totals = no_totals();
#pragma unroll 1
    for (; first < count; first += GATHERED_AT_ONCE * step) {
        Partial *at = partials + uint64(first) * stride, seen[GATHERED_AT_ONCE];
#pragma unroll
        for (Partial &partial : seen)
            partial = to_partial(no_totals());

        for (uint32 filled = 0; !filled;) {
            filled = 1;
#pragma unroll
            for (uint32 i = 0; i < GATHERED_AT_ONCE * CELLS; i++) {
                uint32 k = i / CELLS, c = i % CELLS;
                load_cell(&at[k * step * stride].cells[c], seen[k].cells[c],
                          first + k * step < count);
                filled &= seen[k].cells[c].filled;
            }
        }
#pragma unroll
        for (uint32 k = 0; k < GATHERED_AT_ONCE; k++) {
            totals = merge(totals, to_totals(seen[k]));
#pragma unroll
            for (uint32 c = 0; c < CELLS; c++) {
                if (first + k * step < count)
                    store_cell(&at[k * step * stride].cells[c], {});
            }
        }
    }
    return totals;
}
