#include "daemon/cuda/codegen/source.h"

#include "daemon/cuda/codegen/rows.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static const char *const skeleton_files[SKELETON_COUNT] = {
    [SKELETON_MAP] = "kernels/fused/map.cuh",
    [SKELETON_REDUCE] = "kernels/fused/reduce.cuh",
    [SKELETON_ROWS] = "kernels/fused/rows.cuh",
    [SKELETON_ROW_PROGRAM] = "kernels/fused/rows.cuh",
};

const char *source_operand_type(const struct operand *operand)
{
    return operand->access == ACCESS_COUNTER ? "counter" : stored_type(operand->dtype);
}

/* The size of a map's integers, if they are narrow and no result depends on higher bits; or 0. */
static uint32_t size_in_words(const struct phase *phase, const struct geometry *geometry)
{
    uint32_t size = dtype_size(phase->nodes[0].dtype);
    for (const struct node *node = phase->nodes; node < phase->nodes + phase->node_count; node++) {
        if (!op_table[node->op].is_modular || !dtype_is_integer(node->dtype) ||
            dtype_size(node->dtype) != size)
            return 0;
    }
    return phase->skeleton == SKELETON_MAP && size <= 2 && size * geometry->vector >= 4 ? size : 0;
}

void source_print_settings(FILE *out, const struct source_setting *settings)
{
    for (; settings->name; settings++)
        fprintf(out, "#define %s %u\n", settings->name, settings->value);
}

static void print_settings(FILE *out, const struct phase *phase, const struct geometry *geometry)
{
    const struct variant *variant = &geometry->variant;
    bool strided = !phase_is_contiguous(phase);
    const struct source_setting settings[] = {
        {"ALGORITHM_PLAIN", ALGORITHM_PLAIN},
        {"ALGORITHM_PREFETCH", ALGORITHM_PREFETCH},
        {"ALGORITHM_REGISTERS", ALGORITHM_REGISTERS},
        {"ALGORITHM_ASYNC", ALGORITHM_ASYNC},
        {"ALGORITHM", variant->algorithm},
        {"THREADS", variant->threads},
        {"VECTOR", geometry->vector},
        {"UNROLL", geometry->unroll},
        {"BATCH", geometry->batch},
        {"CALLS", variant->calls},
        {"CALL_WORDS", geometry->call.words},
        {"OPERANDS", phase->operand_count},
        {"HAS_PARAMETERS", geometry->parameter_words > 0},
        {"PARAMETER_WORDS", geometry->parameter_words},
        {"CHECKS", geometry->checks},
        {"PARTIAL_BYTES", geometry->partial_bytes},
        {"REDUCES", phase_reduces(phase)},
        {"ONE_WAVE", phase->skeleton == SKELETON_COLUMNS ||
                         (phase->skeleton == SKELETON_REDUCE && variant->blocks == 1)},
        {"IN_WORDS", size_in_words(phase, geometry)},
        {"HAS_STRIDES", strided},
        {"RANK", geometry_rank(geometry, phase)},
        {"ROW_RANK", strided ? phase->row_rank : 0},
        {0},
    };
    source_print_settings(out, settings);
    fprintf(out, "#define LOAD_HINT \"%s\"\n#define STORE_HINT \"%s\"\n",
            variant_load_qualifier(variant), variant_store_qualifier(variant));
}

enum operand_list {
    INPUTS,
    OUTPUTS,
    ROW_INPUTS,
    ROW_OUTPUTS,
    FIXED_INPUTS,
    LIST_COUNT
};

static enum operand_list list_of(const struct phase *phase, const struct operand *operand)
{
    if (operand->level == LEVEL_ROW)
        return operand->stored ? ROW_OUTPUTS : ROW_INPUTS;
    if (operand->stored)
        return OUTPUTS;
    return operand_varies(phase, operand) ? INPUTS : FIXED_INPUTS;
}

static void print_operands(FILE *out, const struct phase *phase)
{
    static const char *const names[LIST_COUNT] = {"INPUTS", "OUTPUTS", "ROW_INPUTS", "ROW_OUTPUTS",
                                                  "FIXED_INPUTS"};
    for (enum operand_list list = INPUTS; list < LIST_COUNT; list++) {
        fprintf(out, "#define %s(X)", names[list]);
        for (uint32_t i = 0; i < phase->operand_count; i++) {
            const struct operand *operand = &phase->operands[i];
            if (list_of(phase, operand) == list)
                fprintf(out, " X(%u, %s)", i, source_operand_type(operand));
        }
        fputc('\n', out);
    }
}

/* The load whose words the reduction can take as they are, or NULL. */
static const struct node *packed_load(const struct phase *phase, const struct geometry *geometry,
                                      const struct node *reduction)
{
    const struct node *node = &phase->nodes[reduction->args[0]];
    enum op combine = op_table[reduction->op].combine;
    bool has_take_packed = combine == OP_ADD || combine == OP_MINIMUM || combine == OP_MAXIMUM;
    if (!has_take_packed || !dtype_is_integer(node->dtype))
        return NULL;
    if (reduction->op == OP_REDUCE_SUM && node->op == OP_CAST)
        node = &phase->nodes[node->args[0]];

    uint32_t size = dtype_size(node->dtype);
    bool packed = node->op == OP_LOAD && dtype_is_integer(node->dtype) && size <= 2 &&
                  size * geometry->vector >= 4 &&
                  operand_varies(phase, &phase->operands[node->index]);
    return packed ? node : NULL;
}

static void print_reductions(FILE *out, const struct phase *phase, const struct geometry *geometry)
{
    enum {
        ALL,
        PACKED,
        UNPACKED
    };
    static const char *const prefixes[] = {"", "PACKED_", "UNPACKED_"};

    for (int list = ALL; list <= UNPACKED; list++) {
        fprintf(out, "#define %sREDUCTIONS(X)", prefixes[list]);
        for (uint32_t i = 0; i < phase->node_count; i++) {
            const struct node *node = &phase->nodes[i];
            if (!op_is_reduction(node->op))
                continue;
            const struct node *load = packed_load(phase, geometry, node);
            if (list == ALL)
                fprintf(out, " X(%u, %s<%s>)", i, op_table[node->op].name,
                        dtype_name(reduction_dtype(phase, i)));
            else if (list == PACKED && load)
                fprintf(out, " X(%u, %u, %s)", i, load->index, dtype_name(load->dtype));
            else if (list == UNPACKED && !load)
                fprintf(out, " X(%u)", i);
        }
        fputc('\n', out);
    }
}

void source_print_node(FILE *out, const struct node *node, const char *type, uint32_t index,
                       uint32_t parameter_word)
{
    fprintf(out, "    const %s n%u = ", type, index);
    if (node->op == OP_LOAD) {
        fprintf(out, "widen(values.o%u)", node->index);
    } else if (node->op == OP_PARAMETER) {
        fprintf(out, "parameter<%s>(call.parameters + %u)", type, parameter_word);
    } else if (node->op == OP_CONSTANT) {
        fprintf(out, "constant<%s>(0x%" PRIx64 "ull, 0x%" PRIx64 "ull)", type, node->value.words[0],
                node->value.words[1]);
    } else if (node->op == OP_CAST) {
        fprintf(out, "cast<%s>(n%u)", type, node->args[0]);
    } else if (node->op == OP_REQUIRE) {
        fprintf(out, "require(call, n%u, %u)", node->args[0], node->index);
    } else if (node->op == OP_NARROW) {
        fprintf(out, "widen(narrow<%s>(n%u))", dtype_name(node->index), node->args[0]);
    } else if (op_is_reduction(node->op)) {
        fprintf(out, "values.r%u", index);
    } else {
        fprintf(out, "np::%s(", op_table[node->op].name);
        for (uint32_t i = 0; i < op_arity(node->op); i++)
            fprintf(out, "%sn%u", i ? ", " : "", node->args[i]);
        fputc(')', out);
    }
    fputs(";\n", out);
}

enum {
    MOVED_DEPTH = 4
};

/* Whether the node only chooses among loads of the narrow float `dtype`. Their bits then need no
   conversion, which also keeps a NaN's. */
/* NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it */
static bool is_moved(const struct phase *phase, uint32_t index, enum dtype dtype, uint32_t depth)
{
    const struct node *node = &phase->nodes[index];
    if (node->op == OP_LOAD)
        return node->dtype != dtype && phase->operands[node->index].dtype == dtype;
    return node->op == OP_WHERE && depth && is_moved(phase, node->args[1], dtype, depth - 1) &&
           is_moved(phase, node->args[2], dtype, depth - 1);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void print_moved(FILE *out, const struct phase *phase, uint32_t index)
{
    const struct node *node = &phase->nodes[index];
    if (node->op == OP_LOAD) {
        fprintf(out, "values.o%u", node->index);
        return;
    }
    fprintf(out, "np::where(n%u, ", node->args[0]);
    print_moved(out, phase, node->args[1]);
    fputs(", ", out);
    print_moved(out, phase, node->args[2]);
    fputc(')', out);
}

static void print_function(FILE *out, const struct phase *phase, enum level level, bool in_words)
{
    uint32_t word = 0;

    fprintf(out, "\nDEVICE void %s(const Call &call, %s &values)\n{\n",
            in_words             ? "in_words"
            : level == LEVEL_ROW ? "per_row"
                                 : "per_element",
            in_words ? "Words" : "Values");
    for (uint32_t i = 0; i < phase->node_count; i++) {
        const struct node *node = &phase->nodes[i];
        if (node->level == level || node->level == LEVEL_CALL)
            source_print_node(out, node, in_words ? "uint32" : dtype_name(node->dtype), i, word);
        else if (op_is_reduction(node->op))
            fprintf(out, "    values.i%u = n%u;\n", i, node->args[0]);
        word += node->op == OP_PARAMETER ? parameter_words(node) : 0;
    }
    for (const struct store *store = phase->stores; store < phase->stores + phase->store_count;
         store++) {
        const struct operand *operand = &phase->operands[store->operand];
        if (operand->level != level)
            continue;
        if (is_moved(phase, store->node, operand->dtype, MOVED_DEPTH)) {
            fprintf(out, "    values.o%u = ", store->operand);
            print_moved(out, phase, store->node);
            fputs(";\n", out);
        } else {
            fprintf(out, "    values.o%u = narrow<%s>(n%u);\n", store->operand,
                    in_words ? "uint32" : stored_type(operand->dtype), store->node);
        }
    }
    fputs("}\n", out);
}

static bool uses_complex(const struct phase *phase)
{
    for (uint32_t i = 0; i < phase->node_count; i++) {
        if (dtype_kind(phase->nodes[i].dtype) == KIND_COMPLEX)
            return true;
    }
    return false;
}

char *source_generate(const struct phase *phase, const struct geometry *geometry)
{
    char *text = NULL;
    size_t length;
    FILE *out = open_memstream(&text, &length);
    if (!out)
        return NULL;

    print_settings(out, phase, geometry);
    print_operands(out, phase);
    print_reductions(out, phase, geometry);
    fprintf(out, "\n#include \"kernels/common/%s.cuh\"\n#include \"kernels/fused/call.cuh\"\n",
            uses_complex(phase) ? "complex" : "real");
    if (phase_is_by_rows(phase))
        rows_print(out, phase, geometry);
    else
        print_function(out, phase, LEVEL_ELEMENT, false);
    if (size_in_words(phase, geometry))
        print_function(out, phase, LEVEL_ELEMENT, true);
    if (phase_reduces(phase) && !phase_is_by_rows(phase))
        print_function(out, phase, LEVEL_ROW, false);
    fprintf(out, "\n#include \"%s\"\n",
            phase_has_runs(phase) ? runs_print(out, phase, geometry)
                                  : skeleton_files[phase->skeleton]);

    bool failed = ferror(out);
    if (fclose(out) != 0 || failed) {
        free(text);
        return NULL;
    }
    return text;
}
