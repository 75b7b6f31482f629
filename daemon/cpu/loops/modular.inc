/*
 * The loops that signed and unsigned integers of one width share. The includer defines TYPE_NAME,
 * the unsigned TYPE, and PROMOTED: an unsigned type that arithmetic does not turn into int.
 */

static inline TYPE TYPED(plus)(TYPE a, TYPE b)
{
    return (TYPE)(a + b);
}

static inline TYPE TYPED(times)(TYPE a, TYPE b)
{
    return (TYPE)((PROMOTED)a * b);
}

UNARY(TYPED(negative), TYPE, TYPE, -(PROMOTED)a)
UNARY(TYPED(invert), TYPE, TYPE, ~a)
BINARY(TYPED(add), TYPE, TYPE, TYPED(plus)(a, b))
BINARY(TYPED(subtract), TYPE, TYPE, a - b)
BINARY(TYPED(multiply), TYPE, TYPE, TYPED(times)(a, b))
BINARY(TYPED(bit_and), TYPE, TYPE, (a & b))
BINARY(TYPED(bit_or), TYPE, TYPE, a | b)
BINARY(TYPED(bit_xor), TYPE, TYPE, a ^ b)
BINARY(TYPED(left_shift), TYPE, TYPE, b < 8 * sizeof a ? (PROMOTED)a << b : 0)
BINARY(TYPED(equal), uint8_t, TYPE, a == b)
BINARY(TYPED(not_equal), uint8_t, TYPE, a != b)
TERNARY(TYPED(where), uint8_t, TYPE, a ? b : c)
EXACT_FOLD(TYPED(sum), TYPE, TYPED(plus))
EXACT_FOLD(TYPED(prod), TYPE, TYPED(times))

static void TYPED(install)(struct loops *loops, enum dtype dtype)
{
    loops->element[OP_NEGATIVE][dtype] = TYPED(negative);
    loops->element[OP_INVERT][dtype] = TYPED(invert);
    loops->element[OP_ADD][dtype] = TYPED(add);
    loops->element[OP_SUBTRACT][dtype] = TYPED(subtract);
    loops->element[OP_MULTIPLY][dtype] = TYPED(multiply);
    loops->element[OP_AND][dtype] = TYPED(bit_and);
    loops->element[OP_OR][dtype] = TYPED(bit_or);
    loops->element[OP_XOR][dtype] = TYPED(bit_xor);
    loops->element[OP_LEFT_SHIFT][dtype] = TYPED(left_shift);
    loops->element[OP_EQUAL][dtype] = TYPED(equal);
    loops->element[OP_NOT_EQUAL][dtype] = TYPED(not_equal);
    loops->element[OP_WHERE][dtype] = TYPED(where);
    loops->fold[OP_REDUCE_SUM][dtype] = TYPED(sum);
    loops->fold[OP_REDUCE_PROD][dtype] = TYPED(prod);
}

#undef TYPE_NAME
#undef TYPE
#undef PROMOTED
