#include "daemon/cuda/codegen/opcodes.h"

#include "daemon/cuda/codegen/print.h"
#include "daemon/ir/promotion.h"

#include "kernels/interpreter/abi.h"

#include <pthread.h>
#include <stdlib.h>

/* Each is 0 or a code. Reducers are counted apart, from 1. */
static struct {
    uint16_t ops[OP_COUNT][DTYPE_COUNT];
    uint16_t casts[DTYPE_COUNT][DTYPE_COUNT];
    uint16_t packings[DTYPE_COUNT][DTYPE_COUNT];
    uint16_t unpackings[DTYPE_COUNT];
    uint16_t wide_sums[DTYPE_COUNT];
    uint16_t first_called;
} codes;
static pthread_once_t numbered = PTHREAD_ONCE_INIT;

enum dtype held_dtype(enum dtype dtype)
{
    if (dtype_size(dtype) >= 4 || dtype_is_inexact(dtype))
        return dtype_computed_as(dtype);
    return dtype_kind(dtype) == KIND_SIGNED ? DTYPE_INT32 : DTYPE_UINT32;
}

/* Where the sign makes no difference, one code serves both. */
static enum dtype dtype_for(enum op op, enum dtype argument)
{
    enum dtype held = held_dtype(argument);
    bool ignores_sign = op_table[op].is_modular || op == OP_WHERE || op == OP_EQUAL ||
                        op == OP_NOT_EQUAL || op == OP_REDUCE_SUM || op == OP_REDUCE_PROD;
    if (ignores_sign && held == DTYPE_INT32)
        return DTYPE_UINT32;
    return ignores_sign && held == DTYPE_INT64 ? DTYPE_UINT64 : held;
}

static bool has_op(enum op op, enum dtype dtype)
{
    if (dtype == DTYPE_UINT8 || dtype == DTYPE_UINT16)
        return op_table[op].is_modular && op_arity(op);
    if (dtype != dtype_for(op, dtype) || !op_takes(op, dtype))
        return false;
    if (!op_is_reduction(op))
        return op_arity(op) && op_table[op].result != GIVES_STATED && op != OP_REQUIRE &&
               op != OP_SCATTER;
    /* But for a spread's, a state must fit a cell, and merge the same either way round, as of
       complex values only a sum's does. */
    return dtype_is_complex(dtype) ? op == OP_REDUCE_SUM
                                   : dtype_size(dtype) < CELL_BYTES || !op_finds_position(op);
}

static bool has_cast(enum dtype from, enum dtype to)
{
    if (from != held_dtype(from) || dtype_is_narrow(to) || from == to)
        return false;
    if (!dtype_is_integer(from) || !dtype_is_integer(to))
        return true;
    return dtype_size(to) < 4 ? from == DTYPE_UINT32 : dtype_size(from) != dtype_size(to);
}

static bool has_packing(enum dtype from, enum dtype stored)
{
    if (dtype_is_narrow(stored))
        return from == DTYPE_FLOAT32 || from == DTYPE_FLOAT64;
    return from == DTYPE_UINT32 && (stored == DTYPE_UINT8 || stored == DTYPE_UINT16);
}

/* Whether the interpreter has the operation in line, and does not call it. */
static bool is_quick(enum op op, enum dtype a, enum dtype b)
{
    for (int i = 0; i < 2; i++, a = b) {
        if (dtype_is_complex(a) || a == DTYPE_INT128 || a == DTYPE_FLOAT8_E4M3FN ||
            a == DTYPE_FLOAT8_E5M2)
            return false;
    }
    return op_table[op].cost == COST_CHEAP;
}

/* print_operations() goes in the same order. */
static uint16_t number_operations(uint16_t next, bool quick)
{
    for (enum dtype dtype = DTYPE_BOOL; dtype < DTYPE_COUNT; dtype++) {
        for (enum op op = 0; op < OP_COUNT; op++) {
            if (has_op(op, dtype) && !op_is_reduction(op) && is_quick(op, dtype, dtype) == quick)
                codes.ops[op][dtype] = next++;
        }
        for (enum dtype to = DTYPE_BOOL; to < DTYPE_COUNT; to++) {
            if (has_cast(dtype, to) && is_quick(OP_CAST, dtype, to) == quick)
                codes.casts[dtype][to] = next++;
            if (has_packing(dtype, to) && is_quick(OP_CAST, dtype, to) == quick)
                codes.packings[dtype][to] = next++;
        }
        if (dtype_size(dtype) < 4 && is_quick(OP_CAST, dtype, dtype) == quick)
            codes.unpackings[dtype] = next++;
    }
    return next;
}

static void number_codes(void)
{
    uint16_t reducers = 0;
    codes.first_called = number_operations(CODE_FIRST_OPERATION, true);
    number_operations(codes.first_called, false);
    for (enum dtype dtype = DTYPE_BOOL; dtype < DTYPE_COUNT; dtype++) {
        for (enum op op = 0; op < OP_COUNT; op++) {
            if (has_op(op, dtype) && op_is_reduction(op))
                codes.ops[op][dtype] = ++reducers;
        }
        if (dtype_is_integer(dtype) && dtype_size(dtype) <= 4)
            codes.wide_sums[dtype] = ++reducers;
    }
}

uint32_t opcode_of(enum op op, enum dtype argument)
{
    pthread_once(&numbered, number_codes);
    return codes.ops[op][dtype_for(op, argument)];
}

uint32_t opcode_of_packed(enum op op, enum dtype argument)
{
    pthread_once(&numbered, number_codes);
    return codes.ops[op][dtype_size(argument) == 1 ? DTYPE_UINT8 : DTYPE_UINT16];
}

uint32_t opcode_of_wide_sum(enum dtype items)
{
    pthread_once(&numbered, number_codes);
    return codes.wide_sums[items];
}

uint32_t opcode_of_cast(enum dtype from, enum dtype to)
{
    pthread_once(&numbered, number_codes);
    return codes.casts[held_dtype(from)][to];
}

uint32_t opcode_of_unpacking(enum dtype stored)
{
    pthread_once(&numbered, number_codes);
    return codes.unpackings[stored];
}

uint32_t opcode_of_packing(enum dtype from, enum dtype stored)
{
    pthread_once(&numbered, number_codes);
    if (dtype_is_narrow(stored))
        return codes.packings[from][stored];
    return codes.packings[DTYPE_UINT32][dtype_size(stored) == 1 ? DTYPE_UINT8 : DTYPE_UINT16];
}

static void print_op(FILE *out, enum op op, enum dtype dtype)
{
    static const char *const arguments[] = {"", "a", "a, b", "a, b, c"};
    const char *list = arguments[op_arity(op)];
    enum dtype result = op_result_dtype(op, dtype);
    bool is_unrolled = !op_is_slow(op) || dtype == DTYPE_FLOAT32;

    fprintf(out, " \\\n X(%u, %d, %s, (", codes.ops[op][dtype], is_unrolled,
            dtype_name(result == DTYPE_BOOL ? held_dtype(result) : result));
    for (uint32_t i = 0; i < op_arity(op); i++)
        fprintf(out, "%s%s %c", i ? ", " : "",
                dtype_name(op == OP_WHERE && !i ? DTYPE_UINT32 : dtype), 'a' + i);
    fprintf(out, "), np::%s(%s), %s)", op_table[op].name, list, list);
}

static bool is_listed(uint16_t code, bool quick)
{
    return code && (code < codes.first_called) == quick;
}

static void print_conversions(FILE *out, enum dtype from, bool quick)
{
    const char *name = dtype_name(from);
    for (enum dtype to = DTYPE_BOOL; to < DTYPE_COUNT; to++) {
        if (is_listed(codes.casts[from][to], quick))
            fprintf(out, " \\\n X(%u, 1, %s, (%s a), cast<%s>(a), a)", codes.casts[from][to],
                    dtype_name(held_dtype(to)), name, dtype_name(to));
        if (is_listed(codes.packings[from][to], quick))
            fprintf(out, " \\\n X(%u, 1, %s, (%s a), %s<%s>(a), a)", codes.packings[from][to],
                    dtype_name(to), name, dtype_is_narrow(to) ? "narrow" : "cast", dtype_name(to));
    }
    if (is_listed(codes.unpackings[from], quick))
        fprintf(out, " \\\n X(%u, 1, %s, (%s a), widen(a), a)", codes.unpackings[from],
                dtype_name(held_dtype(from)), stored_type(from));
}

static void print_operations(FILE *out, bool quick)
{
    fprintf(out, "\n#define %s_OPERATIONS(X)", quick ? "QUICK" : "CALLED");
    for (enum dtype dtype = DTYPE_BOOL; dtype < DTYPE_COUNT; dtype++) {
        for (enum op op = 0; op < OP_COUNT; op++) {
            if (!op_is_reduction(op) && is_listed(codes.ops[op][dtype], quick))
                print_op(out, op, dtype);
        }
        print_conversions(out, dtype, quick);
    }
}

static void print_reducers(FILE *out)
{
    fputs("\n#define REDUCERS(X)", out);
    for (enum dtype dtype = DTYPE_BOOL; dtype < DTYPE_COUNT; dtype++) {
        const char *name = dtype_name(dtype);
        for (enum op op = 0; op < OP_COUNT; op++) {
            if (codes.ops[op][dtype] && op_is_reduction(op))
                fprintf(out, " \\\n X(%s<%s>, %s)", op_table[op].name, name, name);
        }
        if (codes.wide_sums[dtype])
            fprintf(out, " \\\n X(Sum<uint64>, %s)", name);
    }
}

char *interpreter_source(void)
{
    char *text = NULL;
    size_t length;
    FILE *out = open_memstream(&text, &length);
    if (!out)
        return NULL;
    pthread_once(&numbered, number_codes);
    fprintf(out, "#define FIRST_CALLED %u", codes.first_called);
    print_operations(out, true);
    print_operations(out, false);
    print_reducers(out);
    fputs("\n#include \"kernels/interpreter/interpreter.cuh\"\n", out);
    return print_finish(out, &text);
}
