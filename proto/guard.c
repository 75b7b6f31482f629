#include "proto/guard.h"

#include <sys/param.h>

static bool divide(enum guard_op op, int64_t a, int64_t b, int64_t *result)
{
    if (b == 0 || (b == -1 && a == INT64_MIN))
        return false;
    bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
    *result = op == GUARD_REMAINDER ? a % b + (rounded_up ? b : 0) : a / b - rounded_up;
    return true;
}

static bool compute(uint32_t op, int64_t a, int64_t b, int64_t *result)
{
    switch (op) {
    case GUARD_ADD:
        return !__builtin_add_overflow(a, b, result);
    case GUARD_SUBTRACT:
        return !__builtin_sub_overflow(a, b, result);
    case GUARD_MULTIPLY:
        return !__builtin_mul_overflow(a, b, result);
    case GUARD_NEGATIVE:
        return !__builtin_sub_overflow(0, a, result);
    case GUARD_FLOOR_DIVIDE:
    case GUARD_REMAINDER:
        return divide(op, a, b, result);
    case GUARD_MINIMUM:
    case GUARD_MAXIMUM:
        *result = op == GUARD_MINIMUM ? MIN(a, b) : MAX(a, b);
        return true;
    case GUARD_AND:
        *result = a & b;
        return true;
    case GUARD_LESS:
    case GUARD_LESS_EQUAL:
    case GUARD_EQUAL:
        *result = a == b ? op != GUARD_LESS : a < b && op != GUARD_EQUAL;
        return true;
    default:
        return false;
    }
}

bool guard_holds(const struct guard *guard, const union scalar *values, uint32_t value_count)
{
    int64_t results[GUARD_MAX_STEPS];
    if (guard->step_count > GUARD_MAX_STEPS)
        return false;
    for (uint32_t i = 0; i < guard->step_count; i++) {
        const struct guard_step *step = &guard->steps[i];
        int64_t result = step->low;
        if (step->op == GUARD_INPUT) {
            if (step->a >= value_count || __builtin_add_overflow(values[step->a].i128, 0, &result))
                return false;
        } else if (step->op != GUARD_CONSTANT) {
            if (step->a >= i || step->b >= i ||
                !compute(step->op, results[step->a], results[step->b], &result))
                return false;
        }
        if (result < step->low || result > step->high)
            return false;
        results[i] = result;
    }
    return true;
}
