/* matmul() and matmul_int8(). */
#include "daemon/cuda/routines/alignment.h"
#include "daemon/cuda/routines/cublas.h"
#include "daemon/cuda/routines/matmul_float32.h"
#include "kernels/routines/products_abi.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    LEFT,
    RIGHT,
    RESULT,
};

enum {
    KERNEL_WIDEN,
    KERNEL_NARROW,
};

enum {
    CONVERT_MAX_BLOCKS = 1 << 16,
};

struct matmul {
    struct cublas_plan *plan;
    bool widened;
    /* Where the work holds an array in another form, after the library's workspace. */
    uint64_t offsets[RESULT + 1];
};

static uint64_t reserve(struct routine_build *build, uint64_t bytes)
{
    uint64_t offset = work_part_bytes(build->work_bytes);
    build->work_bytes = offset + bytes;
    return offset;
}

static uint64_t element_count(const struct routine_build *build, uint32_t array)
{
    return (uint64_t)shape_size(&build->routine->arrays[array].shape);
}

static enum status add_conversion(struct routine_build *build, enum dtype from, enum dtype to,
                                  struct failure *failure)
{
    return routine_add_kernel(build, "kiln_convert", 0, failure,
                              "#include \"kernels/routines/operands.cuh\"\n"
                              "extern \"C\" __global__ void kiln_convert(convert_call call)\n"
                              "{\n    convert<%s, %s>(call);\n}\n",
                              dtype_name(from), dtype_name(to));
}

/* A float16 holds any float8. */
static enum status prepare_widened(struct routine_build *build, const struct product *product,
                                   struct failure *failure)
{
    struct matmul *state = build->state;
    enum dtype dtype = build->routine->arrays[RESULT].dtype;
    enum status status =
        cublas_prepare(build, product, DTYPE_FLOAT16, DTYPE_FLOAT32, &state->plan, failure);
    if (!status)
        status = add_conversion(build, dtype, DTYPE_FLOAT16, failure);
    if (!status)
        status = add_conversion(build, DTYPE_FLOAT32, dtype, failure);
    state->widened = true;
    for (uint32_t array = LEFT; array <= RESULT; array++)
        state->offsets[array] =
            reserve(build, element_count(build, array) * (array == RESULT ? 4 : 2));
    snprintf(build->description, sizeof build->description, "matmul: cuBLASLt, by way of float16");
    return status;
}

static enum status prepare_matmul(struct routine_build *build, struct failure *failure)
{
    struct product product = product_of(build->routine);
    enum dtype dtype = build->routine->arrays[RESULT].dtype;
    if (dtype == DTYPE_FLOAT32 && matmul_float32_suits(&product, build->gpu))
        return matmul_float32_prepare(build, failure);
    struct matmul *state = build->state = calloc(1, sizeof *state);
    if (!state)
        return fail_no_memory(failure);
    snprintf(build->description, sizeof build->description, "matmul: cuBLASLt");
    /* No GPU multiplies two float8_e5m2. The other float8 takes sm_89, and round sizes. */
    enum status status = dtype == DTYPE_FLOAT8_E5M2
                             ? STATUS_INVALID
                             : cublas_prepare(build, &product, dtype, dtype, &state->plan, failure);
    if (status == STATUS_INVALID && dtype_size(dtype) == 1)
        return prepare_widened(build, &product, failure);
    return status;
}

static enum status queue_conversion(const struct routine_run *run, uint32_t array,
                                    struct failure *failure)
{
    const struct matmul *state = run->build->state;
    uint64_t wide = run->work + state->offsets[array];
    bool narrows = array == RESULT;
    struct convert_call call = {narrows ? wide : run->arrays[array],
                                narrows ? run->arrays[array] : wide,
                                element_count(run->build, array)};
    struct routine_grid grid = {
        .blocks = {(uint32_t)MIN(howmany(call.count, OPERAND_THREADS), CONVERT_MAX_BLOCKS)},
        .threads = OPERAND_THREADS,
    };
    return routine_launch(run, narrows ? KERNEL_NARROW : KERNEL_WIDEN, &grid, &call, failure);
}

static enum status queue_matmul(const struct routine_run *run, struct failure *failure)
{
    const struct matmul *state = run->build->state;
    if (!state)
        return matmul_float32_queue(run, failure);
    struct cublas_addresses at = {run->arrays[LEFT], run->arrays[RIGHT], run->arrays[RESULT],
                                  run->work};
    if (!state->widened)
        return cublas_queue(state->plan, run, &at, failure);

    at = (struct cublas_addresses){run->work + state->offsets[LEFT],
                                   run->work + state->offsets[RIGHT],
                                   run->work + state->offsets[RESULT], run->work};
    enum status status = STATUS_OK;
    for (uint32_t array = LEFT; !status && run->first_tile == 0 && array <= RIGHT; array++)
        status = queue_conversion(run, array, failure);
    if (!status)
        status = cublas_queue(state->plan, run, &at, failure);
    if (!status && run->first_tile + run->tile_count == run->build->tile_count)
        status = queue_conversion(run, RESULT, failure);
    return status;
}

/* The tensor cores want both int8 operands with k last. */
static enum status prepare_packed(struct routine_build *build, struct failure *failure)
{
    struct product product = product_of(build->routine);
    product.n = packed_pitch(product.n);
    product.b.transposed = true;
    struct matmul *state = build->state = calloc(1, sizeof *state);
    if (!state)
        return fail_no_memory(failure);
    snprintf(build->description, sizeof build->description, "matmul_int8: unpack, then cuBLASLt");
    enum status status =
        cublas_prepare(build, &product, DTYPE_INT8, DTYPE_INT32, &state->plan, failure);
    if (status)
        return status;
    state->offsets[RIGHT] = reserve(build, (uint64_t)(product.n * product.k));
    return routine_add_kernel(build, "kiln_unpack", 0, failure,
                              "#include \"kernels/routines/operands.cuh\"\n"
                              "extern \"C\" __global__ void kiln_unpack(unpack_call call)\n"
                              "{\n    unpack(call);\n}\n");
}

static enum status queue_packed(const struct routine_run *run, struct failure *failure)
{
    const struct matmul *state = run->build->state;
    struct product product = product_of(run->build->routine);
    struct unpack_call call = {run->arrays[RIGHT], run->work + state->offsets[RIGHT],
                               (uint32_t)(product.k / WEIGHTS_PER_BYTE), (uint32_t)product.n};
    struct routine_grid grid = {
        .blocks = {howmany(call.quarter, UNPACK_SIDE) * howmany(call.columns, UNPACK_SIDE)},
        .threads = OPERAND_THREADS,
    };
    enum status status =
        run->first_tile == 0 ? routine_launch(run, 0, &grid, &call, failure) : STATUS_OK;
    struct cublas_addresses at = {run->arrays[LEFT], call.weights, run->arrays[RESULT], run->work};
    return status ? status : cublas_queue(state->plan, run, &at, failure);
}

static void discard(void *state)
{
    cublas_discard(((struct matmul *)state)->plan);
    free(state);
}

const struct cuda_routine cuda_matmul = {cublas_find, prepare_matmul, queue_matmul,
                                         .discard = discard};
const struct cuda_routine cuda_packed_matmul = {cublas_find, prepare_packed, queue_packed,
                                                .discard = discard};
