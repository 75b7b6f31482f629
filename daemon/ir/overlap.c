/* Two arrays meet where a sum of strides, each taken a bounded number of times, makes up the
   distance between their far ends. Such an equation is hard in general, but the layouts that
   slicing makes are settled at once by merging strides and by remainders. */
#include "daemon/ir/overlap.h"

#include <stdlib.h>

enum {
    MAX_STRIDES = 2 * LIMIT_DIMS + 1,
    FREE_STEPS = 16, /* of each search; enough for what slicing makes */
};

struct stride {
    int64_t size;
    int64_t most; /* times that it may be taken */
};

struct equation {
    uint32_t count;
    struct stride strides[MAX_STRIDES]; /* the largest first */
    int64_t reach[MAX_STRIDES + 1];     /* the greatest sum of the strides from each one on */
};

static void add_stride(struct equation *equation, int64_t size, int64_t most)
{
    if (size == 0 || most == 0)
        return;
    uint32_t at = equation->count++;
    for (; at > 0 && equation->strides[at - 1].size < size; at--)
        equation->strides[at] = equation->strides[at - 1];
    equation->strides[at] = (struct stride){size, most};
}

static void add_layout(struct equation *equation, const struct layout *layout)
{
    for (uint32_t d = 0; d < layout->rank; d++)
        if (layout->shape[d] > 1)
            add_stride(equation, labs(layout->strides[d]), layout->shape[d] - 1);
}

/* Merges a stride into a smaller one that divides it, if their sums together leave no gap. */
static void simplify(struct equation *equation)
{
    struct equation merged = {0};
    for (uint32_t i = equation->count; i-- > 0;) {
        struct stride small = equation->strides[i];
        for (uint32_t j = i; small.most > 0 && j-- > 0;) {
            struct stride *large = &equation->strides[j];
            if (large->size % small.size == 0 && large->size / small.size <= small.most + 1) {
                small.most += large->size / small.size * large->most;
                large->most = 0;
            }
        }
        add_stride(&merged, small.size, small.most);
    }
    for (uint32_t i = merged.count; i-- > 0;)
        merged.reach[i] = merged.reach[i + 1] + merged.strides[i].size * merged.strides[i].most;
    *equation = merged;
}

static int64_t gcd(int64_t a, int64_t b)
{
    while (b != 0) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

/* Whatever the larger strides cannot divide is left for the smaller ones to reach. */
static bool may_reach(const struct equation *equation, uint32_t first, int64_t target)
{
    int64_t divisor = 0;
    for (uint32_t i = first; i < equation->count && divisor != 1; i++) {
        divisor = gcd(equation->strides[i].size, divisor);
        if (target % divisor > equation->reach[i + 1])
            return false;
    }
    return target >= 0 && target <= equation->reach[first];
}

static int64_t most_times(const struct stride *stride, int64_t target)
{
    return target / stride->size < stride->most ? target / stride->size : stride->most;
}

/* Tries each stride, the largest first, from as many times as fit downwards. */
static enum overlap solve(struct equation *equation, int64_t target, uint32_t *patience)
{
    simplify(equation);
    if (!may_reach(equation, 0, target))
        return OVERLAP_NONE;
    if (equation->count == 0)
        return OVERLAP_PARTIAL;
    int64_t targets[MAX_STRIDES] = {target};
    int64_t times[MAX_STRIDES] = {most_times(&equation->strides[0], target)};
    uint32_t level = 0;
    for (uint32_t step = 0; step < FREE_STEPS || *patience > 0; step++) {
        *patience -= step >= FREE_STEPS;
        int64_t rest = targets[level] - times[level] * equation->strides[level].size;
        if (times[level]-- < 0 || rest > equation->reach[level + 1]) {
            if (level-- == 0)
                return OVERLAP_NONE;
        } else if (rest == 0) {
            return OVERLAP_PARTIAL;
        } else if (may_reach(equation, level + 1, rest)) {
            targets[++level] = rest;
            times[level] = most_times(&equation->strides[level], rest);
        }
    }
    return OVERLAP_UNDECIDED;
}

static bool same_elements(const struct layout *a, const struct layout *b)
{
    uint32_t d = 0;
    uint32_t e = 0;
    for (;; d++, e++) {
        while (d < a->rank && a->shape[d] == 1)
            d++;
        while (e < b->rank && b->shape[e] == 1)
            e++;
        if (d == a->rank || e == b->rank)
            return d == a->rank && e == b->rank && dtype_size(a->dtype) == dtype_size(b->dtype);
        if (a->shape[d] != b->shape[e] || a->strides[d] != b->strides[e])
            return false;
    }
}

enum overlap overlap_between(const struct plan_argument *a, const struct plan_argument *b,
                             int64_t distance, uint32_t *patience)
{
    if (distance >= a->high - b->low || distance <= a->low - b->high)
        return OVERLAP_NONE;
    if (distance == 0 && same_elements(&a->layout, &b->layout))
        return OVERLAP_SAME;
    /* Counting up from a's lowest byte and down from b's highest makes every stride positive. */
    struct equation equation = {0};
    add_layout(&equation, &a->layout);
    add_layout(&equation, &b->layout);
    add_stride(&equation, 1, dtype_size(a->layout.dtype) + dtype_size(b->layout.dtype) - 2);
    return solve(&equation, distance + b->high - 1 - a->low, patience);
}

enum overlap overlap_within(const struct plan_argument *array)
{
    const struct layout *layout = &array->layout;
    for (uint32_t d = 0; d < layout->rank; d++)
        if (layout->shape[d] > 1 && layout->strides[d] == 0)
            return OVERLAP_PARTIAL;
    uint32_t patience = OVERLAP_PATIENCE;
    struct equation all = {0};
    add_layout(&all, layout);
    /* Two indices of one element first differ at some stride, by one step or more; at the smaller
       strides they may differ either way. */
    for (uint32_t first = 0; first < all.count; first++) {
        struct equation equation = {0};
        int64_t target = -all.strides[first].size;
        add_stride(&equation, all.strides[first].size, all.strides[first].most - 1);
        for (uint32_t i = first + 1; i < all.count; i++) {
            add_stride(&equation, all.strides[i].size, 2 * all.strides[i].most);
            target += all.strides[i].size * all.strides[i].most;
        }
        enum overlap overlap = solve(&equation, target, &patience);
        if (overlap != OVERLAP_NONE)
            return overlap;
    }
    return OVERLAP_NONE;
}
