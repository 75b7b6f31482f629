/* matmul() and matmul_int8(). */
#include "daemon/cuda/routines/alignment.h"
#include "daemon/cuda/routines/cublas.h"
#include "daemon/cuda/routines/matmul_kernels.h"
#include "daemon/ir/promotion.h"
#include "kernels/routines/products_abi.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    RESULT = PRODUCT_RIGHT + 1,
    MATRIX_COUNT,
    CONVERT_MAX_BLOCKS = 1 << 20,
};

/* Rows that are no multiple of 16 bytes cost tensor cores most of their speed. Copying them pays
   from so many multiply-adds, in all and for each element. The last bounds the working memory. */
static const double PADDING_LEAST = 0x1p28, PADDING_LEAST_EACH = 80, PADDING_MOST_ELEMENTS = 0x1p29;

static const struct matmul_kernel *const own_kernels[] = {&matmul_thin, &matmul_wide,
                                                          &matmul_biased, NULL};

/* An array as cuBLASLt takes or gives it. */
struct form {
    enum dtype dtype;
    int64_t matrices, rows, columns;
};

struct matmul {
    const struct matmul_kernel *own; /* or NULL; the other members are for cuBLASLt */
    struct cublas_plan *plan;
    struct conversion {
        bool is_needed;
        bool is_in_work; /* after the library's workspace */
        uint32_t kernel;
        uint64_t offset;
        struct form own, library;
    } conversions[MATRIX_COUNT];
};

static uint64_t reserve(struct routine_build *build, uint64_t bytes)
{
    uint64_t offset = work_part_bytes(build->work_bytes);
    build->work_bytes = offset + bytes;
    return offset;
}

static struct form form_of(const struct product *p, uint32_t matrix, enum dtype dtype)
{
    if (matrix == RESULT)
        return (struct form){dtype, p->batch, p->m, p->n};
    struct product_side side = matrix == PRODUCT_LEFT ? p->a : p->b;
    int64_t rows = matrix == PRODUCT_LEFT ? p->m : p->k;
    int64_t columns = matrix == PRODUCT_LEFT ? p->k : p->n;
    return (struct form){dtype, side.shared ? 1 : p->batch, side.transposed ? columns : rows,
                         side.transposed ? rows : columns};
}

static uint64_t count_elements(struct form form)
{
    return (uint64_t)(form.matrices * form.rows * form.columns);
}

/* The same with zeros added, where that is faster. */
static struct product padded(const struct product *p, enum dtype operands)
{
    int64_t grain = ROUTINE_ALIGNMENT / dtype_size(operands);
    struct product wider = *p;
    wider.m = p->a.transposed ? roundup(p->m, grain) : p->m;
    wider.n = roundup(p->n, grain);
    wider.k = p->a.transposed && !p->b.transposed ? p->k : roundup(p->k, grain);
    double elements = 0;
    for (uint32_t i = 0; i < MATRIX_COUNT; i++) {
        uint64_t count = count_elements(form_of(&wider, i, operands));
        elements += count > count_elements(form_of(p, i, operands)) ? (double)count : 0;
    }
    double operations = (double)(p->batch * p->m * p->n) * (double)p->k;
    bool pays = (dtype_size(operands) == 2 || p->tf32) && elements <= PADDING_MOST_ELEMENTS &&
                operations >= MAX(PADDING_LEAST, PADDING_LEAST_EACH * elements) &&
                MAX(wider.m, MAX(wider.n, wider.k)) <= INT32_MAX;
    return pays ? wider : *p;
}

static enum status add_conversion(struct routine_build *build, const struct product *p,
                                  uint32_t matrix, struct form library, struct failure *failure)
{
    struct conversion *c = &((struct matmul *)build->state)->conversions[matrix];
    struct form own = form_of(p, matrix, build->routine->arrays->dtype);
    bool differs = own.dtype != library.dtype || count_elements(own) != count_elements(library);
    bool is_result = matrix == RESULT;
    *c = (struct conversion){differs || (is_result && p->biased), differs, build->kernel_count,
                             .own = own, .library = library};
    if (differs)
        c->offset = reserve(build, count_elements(library) * dtype_size(library.dtype));
    if (!c->is_needed)
        return STATUS_OK;
    return routine_add_kernel(build, "kiln_convert", 0, failure,
                              "#include \"kernels/routines/operands.cuh\"\n"
                              "extern \"C\" __global__ void kiln_convert(convert_call call)\n"
                              "{\n    convert<%s, %s, %d, %d>(call);\n}\n",
                              dtype_name(is_result ? library.dtype : own.dtype),
                              dtype_name(is_result ? own.dtype : library.dtype),
                              is_result && p->biased, is_result && p->rectified);
}

/* `operands` is the routine's dtype, or one that holds all of its values. */
static enum status prepare_library(struct routine_build *build, enum dtype operands,
                                   struct failure *failure)
{
    struct matmul *state = build->state;
    struct product product = product_of(build->routine), wider = padded(&product, operands);
    enum dtype dtype = build->routine->arrays->dtype, result = dtype;
    if (operands != dtype || cublas_cuts_sums(&wider, operands))
        result = dtype_computed_as(dtype);
    enum status status = cublas_prepare(build, &wider, operands, result, &state->plan, failure);
    for (uint32_t i = 0; !status && i < MATRIX_COUNT; i++)
        status = add_conversion(build, &product, i,
                                form_of(&wider, i, i == RESULT ? result : operands), failure);
    snprintf(build->description, sizeof build->description, "matmul: cuBLASLt%s%s",
             operands != dtype ? ", by way of float16" : "",
             memcmp(&wider, &product, sizeof product) ? ", padded" : "");
    return status;
}

static enum status prepare_matmul(struct routine_build *build, struct failure *failure)
{
    struct product product = product_of(build->routine);
    enum dtype dtype = build->routine->arrays->dtype;
    struct matmul *state = build->state = calloc(1, sizeof *state);
    if (!state)
        return fail_no_memory(failure);
    for (const struct matmul_kernel *const *each = own_kernels; *each; each++)
        if ((*each)->suits(&product, dtype, build->gpu)) {
            state->own = *each;
            return state->own->prepare(build, failure);
        }
    /* No GPU multiplies two float8_e5m2. The other float8 takes sm_89, and round sizes. */
    enum status status =
        dtype == DTYPE_FLOAT8_E5M2 ? STATUS_INVALID : prepare_library(build, dtype, failure);
    if (status == STATUS_INVALID && dtype_size(dtype) == 1 && !state->plan)
        return prepare_library(build, DTYPE_FLOAT16, failure);
    return status;
}

static uint64_t own_address(const struct routine_run *run, uint32_t matrix)
{
    return run->arrays[matrix == RESULT ? run->build->routine->input_count : matrix];
}

static uint64_t library_address(const struct routine_run *run, uint32_t matrix)
{
    const struct conversion *c = &((const struct matmul *)run->build->state)->conversions[matrix];
    return c->is_in_work ? run->work + c->offset : own_address(run, matrix);
}

static struct convert_side side_of(uint64_t address, struct form form)
{
    return (struct convert_side){address, (uint32_t)form.rows, (uint32_t)form.columns};
}

static enum status queue_conversion(const struct routine_run *run, uint32_t matrix,
                                    struct failure *failure)
{
    const struct conversion *c = &((const struct matmul *)run->build->state)->conversions[matrix];
    if (!c->is_needed)
        return STATUS_OK;
    struct convert_side own = side_of(own_address(run, matrix), c->own);
    struct convert_side library = side_of(library_address(run, matrix), c->library);
    struct convert_call call = {own, library, .count = count_elements(c->library)};
    if (matrix == RESULT)
        call =
            (struct convert_call){library, own, run->arrays[PRODUCT_BIAS], count_elements(c->own)};
    uint64_t blocks = howmany(call.count, (uint64_t)OPERAND_THREADS * CONVERT_ELEMENTS);
    struct routine_grid grid = {{(uint32_t)MIN(blocks, CONVERT_MAX_BLOCKS)},
                                .threads = OPERAND_THREADS};
    return routine_launch(run, c->kernel, &grid, &call, failure);
}

static enum status queue_matmul(const struct routine_run *run, struct failure *failure)
{
    const struct matmul *state = run->build->state;
    if (state->own)
        return state->own->queue(run, failure);
    struct cublas_addresses at = {library_address(run, PRODUCT_LEFT),
                                  library_address(run, PRODUCT_RIGHT), library_address(run, RESULT),
                                  run->work};
    enum status status = STATUS_OK;
    for (uint32_t matrix = 0; !status && run->first_tile == 0 && matrix < RESULT; matrix++)
        status = queue_conversion(run, matrix, failure);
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
    state->conversions[PRODUCT_RIGHT].offset = reserve(build, (uint64_t)(product.n * product.k));
    return routine_add_kernel(build, "kiln_unpack", 0, failure,
                              "#include \"kernels/routines/operands.cuh\"\n"
                              "extern \"C\" __global__ void kiln_unpack(unpack_call call)\n"
                              "{\n    unpack(call);\n}\n");
}

static enum status queue_packed(const struct routine_run *run, struct failure *failure)
{
    const struct matmul *state = run->build->state;
    struct product product = product_of(run->build->routine);
    struct unpack_call call = {run->arrays[PRODUCT_RIGHT],
                               run->work + state->conversions[PRODUCT_RIGHT].offset,
                               (uint32_t)(product.k / WEIGHTS_PER_BYTE), (uint32_t)product.n};
    struct routine_grid grid = {
        .blocks = {howmany(call.quarter, UNPACK_SIDE) * howmany(call.columns, UNPACK_SIDE)},
        .threads = OPERAND_THREADS,
    };
    enum status status =
        run->first_tile == 0 ? routine_launch(run, 0, &grid, &call, failure) : STATUS_OK;
    struct cublas_addresses at = {run->arrays[PRODUCT_LEFT], call.weights, run->arrays[RESULT],
                                  run->work};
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
