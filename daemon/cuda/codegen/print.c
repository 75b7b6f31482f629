#include "daemon/cuda/codegen/print.h"

#include "daemon/cuda/codegen/geometry.h"

#include <inttypes.h>
#include <stdlib.h>

const char *operand_type(const struct operand *operand)
{
    return operand_gives_place(operand) ? "counter" : stored_type(operand->dtype);
}

void print_defines(FILE *out, const struct source_setting *settings)
{
    for (; settings->name; settings++)
        fprintf(out, "#define %s %u\n", settings->name, settings->value);
}

char *print_finish(FILE *out, char **text)
{
    bool failed = ferror(out);
    if (fclose(out) == 0 && !failed)
        return *text;
    free(*text);
    return NULL;
}

/* Defines g`index`, the element as it is stored. */
static void print_gather(FILE *out, const struct phase *phase, uint32_t index)
{
    const struct node *node = &phase->nodes[index];
    uint32_t operand = gathered_operand(phase, node);
    if (!phase_gathers_in_runs(phase))
        fprintf(out, "    const auto g%u = gather_element(", index);
    else
        fprintf(out, "    const auto g%u = gather_in_run(*values.run, values.run->g%u, ", index,
                index);
    fprintf(out, "indexed_element<%s>(call, %u, n%u, n%u));\n",
            stored_type(phase->operands[operand].dtype), operand, node->args[0], node->args[1]);
}

void print_node(FILE *out, const struct phase *phase, const char *type, uint32_t index,
                uint32_t parameter_word)
{
    const struct node *node = &phase->nodes[index];
    if (node->op == OP_SCATTER) {
        fprintf(out, "    values.index%u = n%u;\n", gathered_operand(phase, node), node->args[1]);
        return;
    }
    if (node->op == OP_GATHER)
        print_gather(out, phase, index);
    fprintf(out, "    const %s n%u = ", type, index);
    if (node->op == OP_LOAD) {
        fprintf(out, "widen(values.o%u)", node->index);
    } else if (node->op == OP_GATHER) {
        fprintf(out, "widen(g%u)", index);
    } else if (node->op == OP_PARAMETER) {
        fprintf(out, "parameter<%s>(call.parameters + %u)", type, parameter_word);
    } else if (node->op == OP_CONSTANT) {
        fprintf(out, "constant<%s>(0x%" PRIx64 "ull, 0x%" PRIx64 "ull)", type, node->value.words[0],
                node->value.words[1]);
    } else if (node->op == OP_CAST) {
        fprintf(out, "cast<%s>(n%u)", type, node->args[0]);
    } else if (node->op == OP_REINTERPRET) {
        fprintf(out, "bit_cast<%s>(n%u)", type, node->args[0]);
    } else if (node->op == OP_REQUIRE && phase_gathers_in_runs(phase)) {
        fprintf(out, "values.run->require(n%u, %u)", node->args[0], node->index);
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

/* NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it */
static bool is_moved(const struct phase *phase, uint32_t index, enum dtype dtype, uint32_t depth)
{
    const struct node *node = &phase->nodes[index];
    if (node->op == OP_LOAD || node->op == OP_GATHER) {
        uint32_t operand = node->op == OP_LOAD ? node->index : gathered_operand(phase, node);
        return node->dtype != dtype && phase->operands[operand].dtype == dtype;
    }
    return node->op == OP_WHERE && depth && is_moved(phase, node->args[1], dtype, depth - 1) &&
           is_moved(phase, node->args[2], dtype, depth - 1);
}

bool node_is_moved(const struct phase *phase, uint32_t index, enum dtype dtype)
{
    return is_moved(phase, index, dtype, MOVED_DEPTH);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void print_moved(FILE *out, const struct phase *phase, uint32_t index)
{
    const struct node *node = &phase->nodes[index];
    if (node->op != OP_WHERE) {
        if (node->op == OP_LOAD)
            fprintf(out, "values.o%u", node->index);
        else
            fprintf(out, "g%u", index);
        return;
    }
    fprintf(out, "np::where(n%u, ", node->args[0]);
    print_moved(out, phase, node->args[1]);
    fputs(", ", out);
    print_moved(out, phase, node->args[2]);
    fputc(')', out);
}

void print_outputs(FILE *out, const struct phase *phase, enum level level, bool in_words)
{
    for (const struct store *store = phase->stores; store < phase->stores + phase->store_count;
         store++) {
        const struct operand *operand = &phase->operands[store->operand];
        if (operand->level != level)
            continue;
        uint32_t node = phase_scatters(phase) ? phase->nodes[store->node].args[2] : store->node;
        fprintf(out, "    values.%s%u = ", phase_scatters(phase) ? "item" : "o", store->operand);
        if (node_is_moved(phase, node, operand->dtype))
            print_moved(out, phase, node);
        else
            fprintf(out, "narrow<%s>(n%u)", in_words ? "uint32" : stored_type(operand->dtype),
                    node);
        fputs(";\n", out);
    }
}

void print_function(FILE *out, const struct phase *phase, enum level level, bool in_words)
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
            print_node(out, phase, in_words ? "uint32" : dtype_name(node->dtype), i, word);
        else if (op_is_reduction(node->op))
            fprintf(out, "    values.i%u = n%u;\n", i, node->args[0]);
        word += node->op == OP_PARAMETER ? parameter_words(node) : 0;
    }
    print_outputs(out, phase, level, in_words);
    fputs("}\n", out);
}
