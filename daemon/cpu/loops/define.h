/* What the loops are written with. A file that uses FOR_ISA is built once for each enum isa. */
#ifndef KILN_CPU_LOOPS_DEFINE_H
#define KILN_CPU_LOOPS_DEFINE_H

#include "daemon/cpu/loops/loops.h"

#ifndef LOOPS_ISA
#define LOOPS_ISA baseline
#endif

#define JOIN_EXPANDED(a, b) a##_##b
#define JOIN(a, b) JOIN_EXPANDED(a, b)
#define FOR_ISA(name) JOIN(name, LOOPS_ISA)
/* For the .inc files, which are included once for each TYPE_NAME. */
#define TYPED(name) JOIN(TYPE_NAME, name)

typedef void install_fn(struct loops *loops);

install_fn install_integers_baseline, install_integers_avx2, install_integers_avx512;
install_fn install_floats_baseline, install_floats_avx2, install_floats_avx512;
install_fn install_maths_baseline, install_maths_avx2, install_maths_avx512;
install_fn install_casts_baseline, install_casts_avx2, install_casts_avx512;
install_fn install_wide;

static inline size_t whole_grains(size_t count)
{
    return (count + LOOP_GRAIN - 1) & ~(size_t)(LOOP_GRAIN - 1);
}

/* Types are arguments here, and cannot be put in parentheses. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */

#define LOOP_HEAD(name)                                                   \
    static void name(void *restrict out, const void *restrict first,      \
                     __attribute__((unused)) const void *restrict second, \
                     __attribute__((unused)) const void *restrict third, size_t count)

#define UNARY_OVER(length, name, Out, In, expression)  \
    LOOP_HEAD(name)                                    \
    {                                                  \
        for (size_t i = 0, n = (length); i < n; i++) { \
            In a = ((const In *)first)[i];             \
            ((Out *)out)[i] = (Out)(expression);       \
        }                                              \
    }

#define BINARY_OVER(length, name, Out, In, expression) \
    LOOP_HEAD(name)                                    \
    {                                                  \
        for (size_t i = 0, n = (length); i < n; i++) { \
            In a = ((const In *)first)[i];             \
            In b = ((const In *)second)[i];            \
            ((Out *)out)[i] = (Out)(expression);       \
        }                                              \
    }

#define TERNARY(name, First, T, expression)                       \
    LOOP_HEAD(name)                                               \
    {                                                             \
        for (size_t i = 0, n = whole_grains(count); i < n; i++) { \
            First a = ((const First *)first)[i];                  \
            T b = ((const T *)second)[i];                         \
            T c = ((const T *)third)[i];                          \
            ((T *)out)[i] = (expression);                         \
        }                                                         \
    }

/* Each defines a loop_fn from an expression in `a` and `b`. The SCALAR ones are for work that does
   not vectorise, and so stop at `count`. */
#define UNARY(...) UNARY_OVER(whole_grains(count), __VA_ARGS__)
#define BINARY(...) BINARY_OVER(whole_grains(count), __VA_ARGS__)
#define SCALAR_UNARY(...) UNARY_OVER(count, __VA_ARGS__)
#define SCALAR_BINARY(...) BINARY_OVER(count, __VA_ARGS__)

/* A fold_fn from the function NAME_row(). */
#define FOLD_EACH_ROW(name, T)                                                     \
    static void name(void *out, const void *in, size_t rows, size_t width)         \
    {                                                                              \
        for (size_t row = 0; row < rows; row++)                                    \
            ((T *)out)[row] = JOIN(name, row)((const T *)in + row * width, width); \
    }

/* For an exact `combine`, whose order the compiler may choose. */
#define EXACT_FOLD(name, T, combine)                                              \
    __attribute__((noinline)) static T JOIN(name, row)(const T *in, size_t width) \
    {                                                                             \
        T total = in[width - 1];                                                  \
        size_t body = (width - 1) & ~(size_t)(LOOP_GRAIN - 1);                    \
        for (size_t i = 0; i < body; i++)                                         \
            total = combine(total, in[i]);                                        \
        for (size_t i = body; i < width - 1; i++)                                 \
            total = combine(total, in[i]);                                        \
        return total;                                                             \
    }                                                                             \
    FOLD_EACH_ROW(name, T)

/* A leaf of the tree is summed in lanes, at most FOLD_LEAF / FOLD_LANES elements in each. */
enum {
    FOLD_LANES = 8,
    FOLD_LEAF = 128,
};

#define FOLD_ONE_LEAF(name, T, combine)                                                \
    static inline T JOIN(name, leaf)(const T *in, size_t width)                        \
    {                                                                                  \
        T total = in[0];                                                               \
        size_t i = 1;                                                                  \
        if (width >= FOLD_LANES) {                                                     \
            T lanes[FOLD_LANES];                                                       \
            for (size_t lane = 0; lane < FOLD_LANES; lane++)                           \
                lanes[lane] = in[lane];                                                \
            for (i = FOLD_LANES; i + FOLD_LANES <= width; i += FOLD_LANES) {           \
                for (size_t lane = 0; lane < FOLD_LANES; lane++)                       \
                    lanes[lane] = combine(lanes[lane], in[i + lane]);                  \
            }                                                                          \
            for (size_t lane = 0; lane < FOLD_LANES / 2; lane++)                       \
                lanes[lane] = combine(lanes[lane], lanes[lane + FOLD_LANES / 2]);      \
            total = combine(combine(lanes[0], lanes[2]), combine(lanes[1], lanes[3])); \
        }                                                                              \
        for (; i < width; i++)                                                         \
            total = combine(total, in[i]);                                             \
        return total;                                                                  \
    }

/* Leaves are joined as a binary counter carries, so the error grows with log(width). */
#define PAIRWISE_FOLD(name, T, combine)                                             \
    FOLD_ONE_LEAF(name, T, combine)                                                 \
    static inline T JOIN(name, row)(const T *in, size_t width)                      \
    {                                                                               \
        T waiting[64];                                                              \
        size_t depth = 0;                                                           \
        for (size_t leaf = 0;; leaf++, in += FOLD_LEAF, width -= FOLD_LEAF) {       \
            bool last = width <= FOLD_LEAF;                                         \
            T total = JOIN(name, leaf)(in, last ? width : FOLD_LEAF);               \
            for (size_t carry = leaf; depth > 0 && (last || carry % 2); carry /= 2) \
                total = combine(waiting[--depth], total);                           \
            if (last)                                                               \
                return total;                                                       \
            waiting[depth++] = total;                                               \
        }                                                                           \
    }                                                                               \
    FOLD_EACH_ROW(name, T)

/* Finds a row's best value with the vectorised `fold`, and looks for its place only if it wins. */
#define SEARCH_ROWS(name, T, fold, beats)                                              \
    static void name(const struct extreme_search *search, const void *in, size_t rows, \
                     size_t width)                                                     \
    {                                                                                  \
        T *values = search->values;                                                    \
        for (size_t row = 0; row < rows; row++) {                                      \
            const T *elements = (const T *)in + row * width;                           \
            T best = JOIN(fold, row)(elements, width);                                 \
            if (!search->fresh && !beats(best, values[row]))                           \
                continue;                                                              \
            size_t i = 0;                                                              \
            while (i + 1 < width && beats(best, elements[i]))                          \
                i++;                                                                   \
            values[row] = best;                                                        \
            search->positions[row] = search->next + (int64_t)i;                        \
        }                                                                              \
    }

#define SEARCH_COLUMNS(name, T, beats)                                                 \
    static void name(const struct extreme_search *search, const void *in, size_t rows, \
                     size_t width)                                                     \
    {                                                                                  \
        T *values = search->values;                                                    \
        int64_t *positions = search->positions;                                        \
        for (size_t i = 0; i < width; i++) {                                           \
            const T *line = (const T *)in + i * rows;                                  \
            bool fresh = search->fresh && i == 0;                                      \
            int64_t position = search->next + (int64_t)i;                              \
            for (size_t row = 0; row < rows; row++) {                                  \
                if (fresh || beats(line[row], values[row])) {                          \
                    values[row] = line[row];                                           \
                    positions[row] = position;                                         \
                }                                                                      \
            }                                                                          \
        }                                                                              \
    }

/* NOLINTEND(bugprone-macro-parentheses) */

#endif
