/*
 * What every TYPE has by being ordered. The includer defines TYPED(lesser) and TYPED(greater) with
 * NumPy's minimum and maximum, TYPED(beats_below) and TYPED(beats_above) for argmin and argmax,
 * the loops TYPED(less) and TYPED(less_equal), and FOLD.
 */

BINARY(TYPED(minimum), TYPE, TYPE, TYPED(lesser)(a, b))
BINARY(TYPED(maximum), TYPE, TYPE, TYPED(greater)(a, b))
FOLD(TYPED(min), TYPE, TYPED(lesser))
FOLD(TYPED(max), TYPE, TYPED(greater))
SEARCH_ROWS(TYPED(argmin_rows), TYPE, TYPED(min), TYPED(beats_below))
SEARCH_ROWS(TYPED(argmax_rows), TYPE, TYPED(max), TYPED(beats_above))
SEARCH_COLUMNS(TYPED(argmin_columns), TYPE, TYPED(beats_below))
SEARCH_COLUMNS(TYPED(argmax_columns), TYPE, TYPED(beats_above))

static void TYPED(install_order)(struct loops *loops, enum dtype dtype)
{
    loops->element[OP_LESS][dtype] = TYPED(less);
    loops->element[OP_LESS_EQUAL][dtype] = TYPED(less_equal);
    loops->element[OP_MINIMUM][dtype] = TYPED(minimum);
    loops->element[OP_MAXIMUM][dtype] = TYPED(maximum);
    loops->fold[OP_REDUCE_MIN][dtype] = TYPED(min);
    loops->fold[OP_REDUCE_MAX][dtype] = TYPED(max);
    loops->search_rows[OP_REDUCE_ARGMIN][dtype] = TYPED(argmin_rows);
    loops->search_rows[OP_REDUCE_ARGMAX][dtype] = TYPED(argmax_rows);
    loops->search_columns[OP_REDUCE_ARGMIN][dtype] = TYPED(argmin_columns);
    loops->search_columns[OP_REDUCE_ARGMAX][dtype] = TYPED(argmax_columns);
}
