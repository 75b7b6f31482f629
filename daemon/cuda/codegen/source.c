#include "daemon/cuda/codegen/source.h"

#include "daemon/cuda/codegen/print.h"
#include "daemon/cuda/codegen/scatter.h"
#include "daemon/cuda/codegen/skeletons.h"

#include <nettle/sha2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void print_settings(FILE *out, const struct phase *phase, const struct geometry *geometry)
{
    const struct variant *variant = &geometry->variant;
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
        {"ONE_WAVE", geometry->one_wave},
        {"IN_WORDS", geometry->in_words},
        {"HAS_STRIDES", geometry->rank > 0},
        {"RANK", geometry->rank},
        {"ROW_RANK", phase->row_rank},
        {0},
    };
    print_defines(out, settings);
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
    if (operand->stored && !operand_gives_place(operand))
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
                fprintf(out, " X(%u, %s)", i, operand_type(operand));
        }
        fputc('\n', out);
    }
}

static void print_gathers(FILE *out, const struct phase *phase, const struct geometry *geometry)
{
    fprintf(out, "#define NEAR_GATHERS %d\n#define GATHERS(X)", geometry->near_gathers);
    for (uint32_t i = 0; i < phase->node_count; i++) {
        if (phase->nodes[i].op == OP_GATHER)
            fprintf(out, " X(%u, %d)", i,
                    geometry->runs.patterns[gathered_operand(phase, &phase->nodes[i])].piece);
    }
    fputc('\n', out);
}

/* The load of narrow integers that the reduction can take without unpacking them, or NULL. */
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
                fprintf(out, " X(%u, %s<%s>)", i, reducer_name(phase, i),
                        dtype_name(reduction_dtype(phase, i)));
            else if (list == PACKED && load)
                fprintf(out, " X(%u, %u, %s)", i, load->index, dtype_name(load->dtype));
            else if (list == UNPACKED && !load)
                fprintf(out, " X(%u)", i);
        }
        fputc('\n', out);
    }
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
    if (geometry->index_words)
        print_gathers(out, phase, geometry);
    if (phase_scatters(phase))
        scatter_print_list(out, phase);
    fprintf(out, "\n#include \"kernels/common/%s.cuh\"\n#include \"kernels/fused/call.cuh\"\n",
            uses_complex(phase) ? "complex" : "real");
    const char *skeleton = skeleton_table[phase->skeleton].print(out, phase, geometry);
    fprintf(out, "\n#include \"%s\"\n", skeleton);
    return print_finish(out, &text);
}

static void digest_between(struct sha256_ctx *hash, const void *first, const void *end)
{
    sha256_update(hash, (size_t)((const char *)end - (const char *)first), first);
}

/* Whole structs go in, less what varies with sizes, so that a new field cannot be forgotten. */
bool source_outline(const struct phase *phase, const struct geometry *geometry,
                    struct digest *outline)
{
    const struct skeleton_code *code = &skeleton_table[phase->skeleton];
    if (!code->operand_traits)
        return false;
    struct sha256_ctx hash;
    sha256_init(&hash);

    struct phase bare = *phase;
    memset(bare.shape, 0, sizeof bare.shape);
    bare.rows = bare.width = 0;
    bare.segments.count = 0;
    digest_between(&hash, &bare, &bare.nodes);
    digest_between(&hash, phase->nodes, phase->nodes + phase->node_count);
    digest_between(&hash, phase->stores, phase->stores + phase->store_count);
    for (uint32_t i = 0; i < phase->operand_count; i++) {
        struct operand operand = phase->operands[i];
        operand.offset = code->operand_traits(phase, &phase->operands[i]);
        operand.index_length = operand.index_stride = 0;
        digest_between(&hash, &operand, operand.strides);
        digest_between(&hash, operand.strides + LIMIT_DIMS, &operand + 1);
    }
    const struct run_pattern *patterns = geometry->runs.patterns;
    digest_between(&hash, geometry, patterns + phase->operand_count);
    digest_between(&hash, patterns + PHASE_MAX_OPERANDS, &geometry->tiling);
    sha256_digest(&hash, sizeof outline->bytes, outline->bytes);
    return true;
}
