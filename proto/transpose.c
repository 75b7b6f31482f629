#include "proto/transpose.h"

#include <stdbool.h>
#include <string.h>
#include <sys/param.h>

enum {
    VECTOR_BYTES = 16,
    STRIP_LINES = 256 /* that are read side by side */
};

typedef uint8_t lanes8 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t lanes16 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t lanes32 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint64_t lanes64 __attribute__((vector_size(VECTOR_BYTES)));

/* Callers pass a constant `size`, which leaves only moves and shuffles. */
#define SPECIALISED static inline __attribute__((always_inline))

#ifdef __clang__
#define SHUFFLE(type, ...) (lanes8) __builtin_shufflevector((type)a, (type)b, __VA_ARGS__)
#else
#define SHUFFLE(type, ...) (lanes8) __builtin_shuffle((type)a, (type)b, (type){__VA_ARGS__})
#endif
#define ZIP1(i, lanes) (i), (i) + (lanes)
#define ZIP2(i, lanes) ZIP1(i, lanes), ZIP1((i) + 1, lanes)
#define ZIP4(i, lanes) ZIP2(i, lanes), ZIP2((i) + 2, lanes)
#define ZIP8(i, lanes) ZIP4(i, lanes), ZIP4((i) + 4, lanes)

/* Elements of `a` and `b` in turn, from their lower or `upper` halves. */
SPECIALISED lanes8 interleave(lanes8 a, lanes8 b, bool upper, int64_t size)
{
    if (size == 1)
        return upper ? SHUFFLE(lanes8, ZIP8(8, 16)) : SHUFFLE(lanes8, ZIP8(0, 16));
    if (size == 2)
        return upper ? SHUFFLE(lanes16, ZIP4(4, 8)) : SHUFFLE(lanes16, ZIP4(0, 8));
    if (size == 4)
        return upper ? SHUFFLE(lanes32, ZIP2(2, 4)) : SHUFFLE(lanes32, ZIP2(0, 4));
    return upper ? SHUFFLE(lanes64, ZIP1(1, 2)) : SHUFFLE(lanes64, ZIP1(0, 2));
}

/* A square whose lines are one vector each. */
SPECIALISED void transpose_square(char *to, int64_t to_step, const char *from, int64_t from_step,
                                  int64_t size)
{
    int64_t side = VECTOR_BYTES / size;
    lanes8 lines[VECTOR_BYTES], mixed[VECTOR_BYTES];
#pragma GCC unroll 16
    for (int64_t i = 0; i < side; i++)
        memcpy(&lines[i], from + i * from_step, VECTOR_BYTES);
#pragma GCC unroll 4
    for (int round = 0; round < __builtin_ctzll((uint64_t)side); round++) {
#pragma GCC unroll 16
        for (int64_t i = 0; i < side; i++)
            mixed[i] = interleave(lines[i / 2], lines[(i + side) / 2], i % 2, size);
#pragma GCC unroll 16
        for (int64_t i = 0; i < side; i++)
            lines[i] = mixed[i];
    }
#pragma GCC unroll 16
    for (int64_t i = 0; i < side; i++)
        memcpy(to + i * to_step, &lines[i], VECTOR_BYTES);
}

SPECIALISED void move_each(char *to, int64_t to_step, const char *from, int64_t from_step,
                           int64_t count, int64_t size)
{
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * to_step, from + i * from_step, (size_t)size);
}

SPECIALISED void transpose_sized(struct transposition job, int64_t size)
{
    int64_t side = VECTOR_BYTES / size, squared = job.to_lines - job.to_lines % side;
    for (int64_t first = 0; first < job.from_lines; first += STRIP_LINES) {
        int64_t count = MIN(STRIP_LINES, job.from_lines - first), whole = count - count % side;
        const char *from = (const char *)job.from + first * job.from_step;
        char *to = (char *)job.to + first * size;
        for (int64_t j = 0; whole && j < squared; j += side) {
            for (int64_t i = 0; i < whole; i += side)
                transpose_square(to + j * job.to_step + i * size, job.to_step,
                                 from + i * job.from_step + j * size, job.from_step, size);
        }
        for (int64_t j = squared; j < job.to_lines; j++)
            move_each(to + j * job.to_step, size, from + j * size, job.from_step, whole, size);
        for (int64_t i = whole; i < count; i++)
            move_each(to + i * size, job.to_step, from + i * job.from_step, size, job.to_lines,
                      size);
    }
}

void transpose(const struct transposition *job, uint32_t size)
{
    if (size == 1)
        transpose_sized(*job, 1);
    else if (size == 2)
        transpose_sized(*job, 2);
    else if (size == 4)
        transpose_sized(*job, 4);
    else if (size == 8)
        transpose_sized(*job, 8);
    else
        transpose_sized(*job, 16);
}
