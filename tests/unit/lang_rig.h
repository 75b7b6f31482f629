/* Makes plans from short descriptions of their arguments. */
#ifndef KILN_TESTS_LANG_RIG_H
#define KILN_TESTS_LANG_RIG_H

#include "daemon/plan/planner.h"

#include <setjmp.h>
#include <stdarg.h>

#undef fail /* cmocka has one too */
#include <cmocka.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

enum {
    RIG_FUSED_ROW_BYTES = 1 << 16
};

/*
 * `arguments` is a list such as "x=float32:4,5 t=int8:5,4:1,5 s=float >out=float64:4,5". An array
 * has a dtype, a shape and, unless it is C-contiguous, strides in bytes. A weak scalar has only one
 * of Python's types, or for an operator an int's value. An output starts with '>', and may be a
 * bare name. The word "staged" asks for copied outputs, and "fused" for row programs of up to
 * RIG_FUSED_ROW_BYTES. "twins" or "copied" says that the outputs before it are the inputs of their
 * names, as in a plan_output. "reordered" is said of the input before it.
 * "products" sets `prefers_products`.
 */
enum status try_plan(const char *program, const char *arguments, struct plan **plan,
                     struct failure *failure);
typedef enum status planner_fn(const struct plan_request *request, struct plan **plan,
                               struct failure *failure);
enum status try_plan_with(planner_fn *planner, const char *program, const char *arguments,
                          struct plan **plan, struct failure *failure);
/* With what plan_bind() has found that a call needs. */
enum status try_plan_in_place(planner_fn *planner, const char *program, const char *arguments,
                              uint64_t updated_in_place, struct plan **plan,
                              struct failure *failure);
/* Fails the test where the plan is refused, or breaks a promise of phase.h. */
struct plan *make_plan(const char *program, const char *arguments);
/* Fails the test unless the plan is refused with `status` and a message that holds `words`. */
void expect_refusal(const char *program, const char *arguments, enum status status,
                    const char *words);
void expect_words(const struct failure *failure, const char *words);

/* Binds each array to a memory of its own. The scalars take `scalars` in order. */
enum status bind_apart(const struct plan *plan, const union scalar *scalars,
                       union scalar *parameters, struct failure *failure);

/* The operand's length along a dimension; that of the results, for one that follows segments. */
int64_t extent_of(const struct phase *phase, const struct operand *operand, uint32_t d);
/* The offset in elements at which the operand is in a row and a position. */
int64_t operand_element(const struct phase *phase, const struct operand *operand, uint64_t row,
                        uint64_t position);

/* A tile's rows are [top, bottom), and its positions [left, right). */
struct area {
    uint64_t top, bottom, left, right;
};
struct area tile_area(const struct phase *phase, const struct tiling *tiling, uint64_t tile,
                      uint64_t slack);

/* Below `limit`. The same sequence in every run. */
uint32_t draw(uint32_t limit);

#endif
