/* The primitives. The front end lowers everything else to these, and backends serve them all. */
#ifndef KILN_IR_OPS_H
#define KILN_IR_OPS_H

#include "proto/dtype.h"

/* clang-format off */

/*
 * X(op, name, arity, kinds, result, cost, is_modular), as in struct op_info. Each means what
 * NumPy's function of that name means; integers wrap, and nothing is contracted or traps.
 * All arguments have one dtype, which is never a float narrower than float32.
 */
#define ELEMENTWISE_OPS(X)                                                          \
    /* operands[index], widened to the computed dtype; any non-zero bool is true */ \
    X(LOAD,         "load",         0, "BIFC", SAME,    CHEAP,    true)             \
    /* the call's parameters[index] */                                              \
    X(PARAMETER,    "parameter",    0, "BIFC", SAME,    CHEAP,    true)             \
    /* the node's value */                                                          \
    X(CONSTANT,     "constant",     0, "BIFC", SAME,    CHEAP,    true)             \
    /* as astype; float to integer saturates, and NaN gives 0 */                    \
    X(CAST,         "cast",         1, "BIFC", STATED,  CHEAP,    false)            \
    /* the same bits, as another dtype of the same size */                          \
    X(REINTERPRET,  "reinterpret",  1, "IF",   STATED,  CHEAP,    false)            \
    /* rounds once to the narrow float `index`, and gives float32 */                \
    X(NARROW,       "narrow",       1, "F",    STATED,  CHEAP,    false)            \
    X(NEGATIVE,     "negative",     1, "IFC",  SAME,    CHEAP,    true)             \
    X(ABS,          "abs",          1, "IFC",  REAL,    CHEAP,    false)            \
    X(INVERT,       "invert",       1, "BI",   SAME,    CHEAP,    true)             \
    /* gives its argument, and where that is false, the launch's verdict `index` */ \
    X(REQUIRE,      "require",      1, "B",    SAME,    CHEAP,    false)            \
    X(REAL,         "real",         1, "C",    REAL,    CHEAP,    false)            \
    X(IMAG,         "imag",         1, "C",    REAL,    CHEAP,    false)            \
    X(SIGNBIT,      "signbit",      1, "F",    BOOL,    CHEAP,    false)            \
    X(FLOOR,        "floor",        1, "F",    SAME,    CHEAP,    false)            \
    X(CEIL,         "ceil",         1, "F",    SAME,    CHEAP,    false)            \
    X(TRUNC,        "trunc",        1, "F",    SAME,    CHEAP,    false)            \
    X(RINT,         "rint",         1, "F",    SAME,    CHEAP,    false)            \
    /* that frexp gives, as a float; 0 for an infinity or NaN */                    \
    X(EXPONENT,     "exponent",     1, "F",    SAME,    BITS,     false)            \
    X(RSQRT,        "rsqrt",        1, "F",    SAME,    DIVISION, false)            \
    X(CBRT,         "cbrt",         1, "F",    SAME,    FUNCTION, false)            \
    X(EXP2,         "exp2",         1, "F",    SAME,    FUNCTION, false)            \
    X(EXPM1,        "expm1",        1, "F",    SAME,    FUNCTION, false)            \
    X(LOG2,         "log2",         1, "F",    SAME,    FUNCTION, false)            \
    X(LOG10,        "log10",        1, "F",    SAME,    FUNCTION, false)            \
    X(LOG1P,        "log1p",        1, "F",    SAME,    FUNCTION, false)            \
    /* 1 / (1 + exp(-x)), within 4 ulps */                                          \
    X(SIGMOID,      "sigmoid",      1, "F",    SAME,    FUNCTION, false)            \
    X(ERF,          "erf",          1, "F",    SAME,    FUNCTION, false)            \
    X(SQRT,         "sqrt",         1, "FC",   SAME,    FUNCTION, false)            \
    X(EXP,          "exp",          1, "FC",   SAME,    FUNCTION, false)            \
    X(LOG,          "log",          1, "FC",   SAME,    FUNCTION, false)            \
    X(SIN,          "sin",          1, "FC",   SAME,    FUNCTION, false)            \
    X(COS,          "cos",          1, "FC",   SAME,    FUNCTION, false)            \
    X(TAN,          "tan",          1, "FC",   SAME,    FUNCTION, false)            \
    X(SINH,         "sinh",         1, "FC",   SAME,    FUNCTION, false)            \
    X(COSH,         "cosh",         1, "FC",   SAME,    FUNCTION, false)            \
    X(TANH,         "tanh",         1, "FC",   SAME,    FUNCTION, false)            \
    X(ARCSIN,       "arcsin",       1, "FC",   SAME,    FUNCTION, false)            \
    X(ARCCOS,       "arccos",       1, "FC",   SAME,    FUNCTION, false)            \
    X(ARCTAN,       "arctan",       1, "FC",   SAME,    FUNCTION, false)            \
    X(ARCSINH,      "arcsinh",      1, "FC",   SAME,    FUNCTION, false)            \
    X(ARCCOSH,      "arccosh",      1, "FC",   SAME,    FUNCTION, false)            \
    X(ARCTANH,      "arctanh",      1, "FC",   SAME,    FUNCTION, false)            \
    /* The element at the place that an indexed operand's load gives, moved by an   \
       int64 index. One that is out of range counts as the last. It is widened. */  \
    X(GATHER,       "gather",       2, "I",    STATED,  DIVISION, false)            \
    X(ADD,          "add",          2, "IFC",  SAME,    CHEAP,    true)             \
    X(SUBTRACT,     "subtract",     2, "IFC",  SAME,    CHEAP,    true)             \
    /* complex: the schoolbook product, and Smith's quotient as in NumPy */         \
    X(MULTIPLY,     "multiply",     2, "IFC",  SAME,    CHEAP,    true)             \
    X(DIVIDE,       "divide",       2, "FC",   SAME,    DIVISION, false)            \
    /* integers: x // 0 and x % 0 are 0, and MIN // -1 is MIN */                    \
    X(FLOOR_DIVIDE, "floor_divide", 2, "IF",   SAME,    LOOP,     false)            \
    X(REMAINDER,    "remainder",    2, "IF",   SAME,    LOOP,     false)            \
    X(FMOD,         "fmod",         2, "IF",   SAME,    LOOP,     false)            \
    /* an integer to a negative power is 0, unless it is 1 or -1 */                 \
    X(POWER,        "power",        2, "IFC",  SAME,    FUNCTION, false)            \
    /* complex numbers are ordered by real part, then imaginary */                  \
    X(MINIMUM,      "minimum",      2, "IFC",  SAME,    CHEAP,    false)            \
    X(MAXIMUM,      "maximum",      2, "IFC",  SAME,    CHEAP,    false)            \
    X(FMIN,         "fmin",         2, "IFC",  SAME,    CHEAP,    false)            \
    X(FMAX,         "fmax",         2, "IFC",  SAME,    CHEAP,    false)            \
    X(AND,          "bitwise_and",  2, "BI",   SAME,    CHEAP,    true)             \
    X(OR,           "bitwise_or",   2, "BI",   SAME,    CHEAP,    true)             \
    X(XOR,          "bitwise_xor",  2, "BI",   SAME,    CHEAP,    true)             \
    /* a negative or too large count shifts every bit out */                        \
    X(LEFT_SHIFT,   "left_shift",   2, "I",    SAME,    CHEAP,    false)            \
    X(RIGHT_SHIFT,  "right_shift",  2, "I",    SAME,    CHEAP,    false)            \
    /* of the magnitudes, so it wraps only where the answer is -MIN */              \
    X(GCD,          "gcd",          2, "I",    SAME,    LOOP,     false)            \
    X(ARCTAN2,      "arctan2",      2, "F",    SAME,    FUNCTION, false)            \
    X(HYPOT,        "hypot",        2, "F",    SAME,    FUNCTION, false)            \
    X(COPYSIGN,     "copysign",     2, "F",    SAME,    CHEAP,    false)            \
    /* the exponent is a float too, a whole one of any size */                      \
    X(LDEXP,        "ldexp",        2, "F",    SAME,    BITS,     false)            \
    X(NEXTAFTER,    "nextafter",    2, "F",    SAME,    BITS,     false)            \
    /* Philox2x32-10 of a counter and a key's low half; first words lie low */      \
    X(PHILOX,       "philox",       2, "W",    SAME,    FUNCTION, false)            \
    /* sqrt(-2 log(a)) cos(b), for 0 < a <= 1 and |b| <= pi; see real.cuh */        \
    X(BOX_MULLER,   "box_muller",   2, "F",    SAME,    FUNCTION, false)            \
    X(COMPLEX,      "complex",      2, "F",    COMPLEX, CHEAP,    false)            \
    X(EQUAL,        "equal",        2, "BIFC", BOOL,    CHEAP,    false)            \
    X(NOT_EQUAL,    "not_equal",    2, "BIFC", BOOL,    CHEAP,    false)            \
    X(LESS,         "less",         2, "BIFC", BOOL,    CHEAP,    false)            \
    X(LESS_EQUAL,   "less_equal",   2, "BIFC", BOOL,    CHEAP,    false)            \
    /* the first argument is bool */                                                \
    X(WHERE,        "where",        3, "BIFC", SAME,    CHEAP,    false)            \
    /* Puts its last argument where OP_GATHER of the first two would look, by the   \
       combination `index`; nowhere if the index is out of range. Only a store uses \
       it. */                                                                       \
    X(SCATTER,      "scatter",      3, "BIFC", SAME,    DIVISION, false)            \
    X(FMA,          "fma",          3, "F",    SAME,    CHEAP,    false)

/* X(op, name, kinds, result, combine, identity). Each reduces one argument over a row. */
#define REDUCTION_OPS(X)                                                                 \
    X(SUM,    "Sum",     "IFC",  SAME,     ADD,      0)                                  \
    /* of floats: only the result may overflow or underflow, not a partial one */       \
    X(PROD,   "Product", "IFC",  SAME,     MULTIPLY, 1)                                  \
    /* the sum of the squared deviations from the row's mean; not in a row program */    \
    X(SPREAD, "Spread",  "F",    SAME,     ADD,      0)                                  \
    /* NaN wins; on bool, these are `all` and `any`, and only then may a row be empty */ \
    X(MIN,    "Min",     "BIFC", SAME,     MINIMUM,  1)                                  \
    X(MAX,    "Max",     "BIFC", SAME,     MAXIMUM,  0)                                  \
    /* NaN only if all are; no row is empty */                                           \
    X(FMIN,   "NanMin",  "FC",   SAME,     FMIN,     0)                                  \
    X(FMAX,   "NanMax",  "FC",   SAME,     FMAX,     0)                                  \
    /* of the first NaN, or else the first best element; no row is empty */              \
    X(ARGMIN, "ArgMin",  "BIFC", POSITION, MINIMUM,  0)                                  \
    X(ARGMAX, "ArgMax",  "BIFC", POSITION, MAXIMUM,  0)

enum op {
#define ELEMENTWISE(op, ...) OP_##op,
#define REDUCTION(op, ...) OP_REDUCE_##op,
    ELEMENTWISE_OPS(ELEMENTWISE)
    REDUCTION_OPS(REDUCTION)
#undef ELEMENTWISE
#undef REDUCTION
    OP_COUNT
};

/* clang-format on */

/* How OP_SCATTER joins an item with the element that is there. No result depends on the order. */
enum combination {
    COMBINE_NONE, /* replaces it; the items that meet at an element must be equal */
    COMBINE_ADD,  /* integers of 32 or 64 bits */
    COMBINE_MAX,  /* uint32 or uint64 */
};

/* The dtype of an op's result. */
enum op_result {
    GIVES_SAME,     /* as its arguments */
    GIVES_REAL,     /* that of their real parts */
    GIVES_COMPLEX,  /* the complex dtype of their width */
    GIVES_BOOL,     /* a comparison or a test */
    GIVES_POSITION, /* int64: an element's place in its row */
    GIVES_STATED,   /* whatever the node says */
};

/* The kind of work that an op takes. Each backend has its own price for each. */
enum op_cost {
    COST_CHEAP,    /* an instruction or two */
    COST_BITS,     /* takes a float apart */
    COST_DIVISION, /* one instruction on a CPU, and tens on a GPU */
    COST_FUNCTION, /* a polynomial or the like */
    COST_LOOP,     /* long division, which does not vectorise */
};

struct op_info {
    const char *name; /* in device code: of a function in `np`, or of a reducer */
    /* Of dtype that it takes: Bool, Integer (int128 too), Float, Complex, Word (uint64 alone). */
    const char *kinds;
    uint32_t arity;
    enum op_result result;
    enum op_cost cost;
    bool is_modular; /* on integers, the low bits of its result depend only on low bits */

    bool is_reduction;
    enum op combine;  /* the element-wise op that picks or joins two partial results */
    uint8_t identity; /* the result for an empty row */
};

extern const struct op_info op_table[OP_COUNT];

static inline uint32_t op_arity(enum op op)
{
    return op_table[op].arity;
}

static inline bool op_is_reduction(enum op op)
{
    return op_table[op].is_reduction;
}

static inline bool op_finds_position(enum op op)
{
    return op_table[op].result == GIVES_POSITION;
}

/* Whether it takes tens of instructions on a GPU. */
static inline bool op_is_slow(enum op op)
{
    return op_table[op].cost >= COST_DIVISION;
}

/* Roughly, on a GPU. */
static inline uint32_t op_instructions(enum op op, enum dtype dtype)
{
    return (op_is_slow(op) ? 40 : 1) * ((dtype_size(dtype) + 3) / 4);
}

bool op_takes(enum op op, enum dtype argument);
/* Not for an op that has GIVES_STATED. */
enum dtype op_result_dtype(enum op op, enum dtype argument);

#endif
