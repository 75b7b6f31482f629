/* Element-wise functions, written out in the primitives of phase.h. */
#ifndef KILN_LANG_FUNCTIONS_FORMULAS_H
#define KILN_LANG_FUNCTIONS_FORMULAS_H

#include "daemon/lang/functions/function.h"

term_id term_is_nan(struct graph *graph, term_id x);
/* x * conj(x), in the real dtype. */
term_id term_squared_magnitude(struct graph *graph, term_id x);
/* By repeated multiplication. */
term_id term_whole_power(struct graph *graph, term_id x, uint32_t exponent);

/* `op` itself, or its logical counterpart for bool. */
term_id formula_primitive(const struct operands *in);
/* `op` of a float; anything else is unchanged. */
term_id formula_to_whole(const struct operands *in);
/* `op`, which only floats have as a primitive, for complex numbers too. */
term_id formula_extended(const struct operands *in);
/* `op` of a complex number; what it comes to for a real one. */
term_id formula_part(const struct operands *in);

term_id formula_identity(const struct operands *in);
term_id formula_abs(const struct operands *in);
term_id formula_conjugate(const struct operands *in);
term_id formula_square(const struct operands *in);
term_id formula_reciprocal(const struct operands *in);
term_id formula_lcm(const struct operands *in);
term_id formula_sign(const struct operands *in);
term_id formula_heaviside(const struct operands *in);
term_id formula_nextafter(const struct operands *in);
term_id formula_radians(const struct operands *in);
term_id formula_degrees(const struct operands *in);
term_id formula_sigmoid(const struct operands *in);
term_id formula_sinc(const struct operands *in);
/* `op` is OP_EXP or OP_EXP2. */
term_id formula_logaddexp(const struct operands *in);
term_id formula_fma(const struct operands *in);
term_id formula_isnan(const struct operands *in);
term_id formula_isinf(const struct operands *in);
term_id formula_isfinite(const struct operands *in);
term_id formula_isposinf(const struct operands *in);
term_id formula_isneginf(const struct operands *in);
/* Compares the imaginary part with zero by `op`. */
term_id formula_test_imaginary(const struct operands *in);

#endif
