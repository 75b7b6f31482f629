/* The struct stateful_fold of OP_REDUCE_SPREAD. The includer defines TYPE_NAME and TYPE. */

#ifndef KILN_CPU_LOOPS_SPREAD_INC
#define KILN_CPU_LOOPS_SPREAD_INC

/* The mean is `pivot`, which is one of the elements, plus `offset`. So a mean that is far from
   zero costs no digits. An element that is not finite makes the count NaN. */
struct spread {
    double count, pivot, offset, squares;
};

/* Neighbouring states, laid out so that their loops vectorise. */
struct spread_lanes {
    double counts[FOLD_LANES], pivots[FOLD_LANES], offsets[FOLD_LANES], squares[FOLD_LANES];
};

static inline struct spread spread_merged(struct spread a, struct spread b)
{
    double count = a.count + b.count, apart = (b.pivot - a.pivot) + (b.offset - a.offset);
    double step = apart * (b.count / count);

    return (struct spread){count, a.pivot, a.offset + step,
                           a.squares + b.squares + step * a.count * apart};
}

PAIRWISE_FOLD(spread_fold, struct spread, spread_merged)

static void spread_join_blocks(void *out, const void *values, const uint64_t *unused, size_t count,
                               size_t rows)
{
    struct spread *totals = out;

    (void)unused;
    for (size_t i = 0; i < count; i++) {
        const struct spread_lanes *lanes = (const struct spread_lanes *)values + i / FOLD_LANES;
        size_t k = i % FOLD_LANES;
        struct spread lane = {lanes->counts[k], lanes->pivots[k], lanes->offsets[k],
                              lanes->squares[k]};
        totals[i % rows] = i < rows ? lane : spread_merged(totals[i % rows], lane);
    }
}

#endif

/* The sum of (in[i] - pivot - offset), or of its square. */
static inline double TYPED(deviations)(const TYPE *in, size_t width, double pivot, double offset,
                                       bool squared)
{
    double lanes[FOLD_LANES] = {0}, total = 0;
    size_t body = width - width % FOLD_LANES;

    for (size_t i = 0; i < body; i += FOLD_LANES) {
        for (size_t k = 0; k < FOLD_LANES; k++) {
            double deviation = in[i + k] - pivot - offset;
            lanes[k] += squared ? deviation * deviation : deviation;
        }
    }
    for (size_t i = body; i < width; i++) {
        double deviation = in[i] - pivot - offset;
        total += squared ? deviation * deviation : deviation;
    }
    for (size_t k = 0; k < FOLD_LANES; k++)
        total += lanes[k];
    return total;
}

static void TYPED(spread_of_rows)(void *out, const void *in, size_t rows, size_t width)
{
    for (size_t row = 0; row < rows; row++) {
        const TYPE *own = (const TYPE *)in + row * width;
        double offset = TYPED(deviations)(own, width, own[0], 0, false) / (double)width;
        double count = (double)width;

        for (size_t i = 0; !isfinite(offset) && i < width; i++)
            count += 0 * own[i];
        ((struct spread *)out)[row] = (struct spread){
            count, own[0], offset, TYPED(deviations)(own, width, own[0], offset, true)};
    }
}

/* Welford's step, for the element that makes `taken` in each of `count` lanes. */
static inline void TYPED(spread_step)(struct spread_lanes *restrict lanes, const TYPE *restrict in,
                                      size_t count, double taken)
{
    for (size_t k = 0; k < count; k++) {
        double apart = in[k] - lanes->pivots[k] - lanes->offsets[k], step = apart * (1 / taken);
        lanes->counts[k] += 1 + 0 * in[k];
        lanes->offsets[k] += step;
        lanes->squares[k] += step * (taken - 1) * apart;
    }
}

static void TYPED(spread_take_block)(void *values, uint64_t *unused, const void *in, size_t count,
                                     size_t block)
{
    struct spread_lanes *lanes = values;
    const TYPE *elements = in;

    (void)unused;
    for (size_t i = 0; block == 0 && i < count; i++) {
        if (i % FOLD_LANES == 0)
            lanes[i / FOLD_LANES] = (struct spread_lanes){0};
        lanes[i / FOLD_LANES].pivots[i % FOLD_LANES] = elements[i];
    }
    for (; count >= FOLD_LANES; count -= FOLD_LANES, elements += FOLD_LANES)
        TYPED(spread_step)(lanes++, elements, FOLD_LANES, (double)block + 1);
    TYPED(spread_step)(lanes, elements, count, (double)block + 1);
}

/* Finite elements give NaN only where their differences overflow. */
UNARY(TYPED(spread_leave), TYPE, struct spread, isnan(a.count) ? NAN : fmin(a.squares, INFINITY))

static const struct stateful_fold TYPED(spread) = {
    .state_size = sizeof(struct spread),
    .fold_rows = TYPED(spread_of_rows),
    .take_block = TYPED(spread_take_block),
    .join_blocks = spread_join_blocks,
    .fold = spread_fold,
    .leave = TYPED(spread_leave),
};

#undef TYPE_NAME
#undef TYPE
