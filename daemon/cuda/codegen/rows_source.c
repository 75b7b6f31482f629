#include "daemon/cuda/codegen/rows.h"

#include "daemon/cuda/codegen/print.h"
#include "daemon/cuda/codegen/sweeps.h"

struct printer {
    FILE *out;
    const struct phase *phase;
    const struct geometry *geometry;
    struct sweep_plan sweeps;
    bool divides_quickly;
};

static bool is_quick_division(const struct printer *printer, const struct node *node)
{
    return printer->divides_quickly && node->op == OP_DIVIDE && node->dtype == DTYPE_FLOAT32 &&
           node->level == LEVEL_ELEMENT &&
           printer->phase->nodes[node->args[1]].level != LEVEL_ELEMENT;
}

static void print_settings(const struct printer *printer)
{
    const struct row_layout *layout = &printer->geometry->rows;
    const struct source_setting settings[] = {
        {"ROUNDS", printer->phase->rounds},
        {"ALIGNS", layout->aligns},
        {"MULTIPROCESSORS", layout->multiprocessors},
        {"LANES", layout->lanes},
        {"CLUSTER", layout->cluster},
        {"RESIDENT", layout->resident},
        {"DEPTH", layout->depth},
        {"HELD", layout->held},
        {"SPLITS", layout->splits},
        {"AHEAD", layout->ahead},
        {"NARROW_INDEX", layout->narrow},
        {"EDGES", layout->edges},
        {"LEAD", layout->lead},
        {"LEAD_BYTES", dtype_size(printer->phase->operands[layout->lead].dtype)},
        {0},
    };
    fputc('\n', printer->out);
    print_defines(printer->out, settings);
}

static void print_operand(const struct printer *printer, uint32_t index)
{
    static const char *const accesses[] = {"STREAMED", "REUSED",  "STILL",
                                           "STEPPED",  "COUNTED", "INDEXED"};
    const struct operand *operand = &printer->phase->operands[index];
    fprintf(printer->out, " X(%u, %s, %s", index, operand_type(operand),
            accesses[row_access_of(printer->phase, operand)]);
}

static void print_lists(const struct printer *printer)
{
    const struct phase *phase = printer->phase;
    FILE *out = printer->out;

    fputs("#define ELEMENT_LOADS(X)", out);
    for (uint32_t i = 0; i < phase->node_count; i++) {
        const struct node *node = &phase->nodes[i];
        if (node->op != OP_LOAD || node->level != LEVEL_ELEMENT)
            continue;
        print_operand(printer, node->index);
        fprintf(out, ", %#x, %d)", printer->sweeps.uses[i],
                operand_is_held(phase, &printer->geometry->rows, &phase->operands[node->index]));
    }
    fputs("\n#define ELEMENT_STORES(X)", out);
    for (uint32_t i = 0; i < phase->operand_count; i++) {
        if (phase->operands[i].stored && phase->operands[i].level == LEVEL_ELEMENT) {
            print_operand(printer, i);
            fputc(')', out);
        }
    }
    fputs("\n#define REDUCTIONS_BY_ROUND(X)", out);
    for (uint32_t i = 0; i < phase->node_count; i++) {
        const struct node *node = &phase->nodes[i];
        if (op_is_reduction(node->op))
            fprintf(out, " X(%u, %s<%s>, %u)", i, reducer_name(phase, i),
                    dtype_name(reduction_dtype(phase, i)), node->round);
    }
    fputc('\n', out);
}

static void print_paired_extremes(const struct printer *printer)
{
    const struct phase *phase = printer->phase;
    fputs("#define PAIRED_EXTREMES(X)", printer->out);
    for (uint32_t i = 0; printer->geometry->vector > 1 && i < phase->node_count; i++) {
        const struct node *node = &phase->nodes[i];
        const struct node *load = &phase->nodes[node->args[0]];
        if ((node->op != OP_REDUCE_MIN && node->op != OP_REDUCE_MAX) || load->op != OP_LOAD ||
            load->level != LEVEL_ELEMENT)
            continue;
        const struct operand *operand = &phase->operands[load->index];
        if ((operand->dtype == DTYPE_FLOAT16 || operand->dtype == DTYPE_BFLOAT16) &&
            row_access_of(phase, operand) <= ROW_ACCESS_REUSED)
            fprintf(printer->out, " X(%u, %s<float32>, %u, %u, %s)", i, op_table[node->op].name,
                    node->round, load->index, dtype_name(operand->dtype));
    }
    fputc('\n', printer->out);
}

/* The usual strides between rows are compiled in, which saves loading them. */
enum row_step {
    ROW_STEP_ZERO,
    ROW_STEP_ONE,
    ROW_STEP_WIDTH,
    ROW_STEP_OTHER
};

static enum row_step row_step_of(const struct phase *phase, const struct operand *operand)
{
    int64_t step = operand->strides[0];
    if (phase->row_rank != 1)
        return ROW_STEP_OTHER;
    if (step == 0 || step == 1)
        return step ? ROW_STEP_ONE : ROW_STEP_ZERO;
    return step == (int64_t)phase->width ? ROW_STEP_WIDTH : ROW_STEP_OTHER;
}

uint32_t rows_operand_traits(const struct phase *phase, const struct operand *operand)
{
    return (uint32_t)row_access_of(phase, operand) << 8 |
           (uint32_t)row_step_of(phase, operand) << 1 | operand_streams(phase, operand);
}

static void print_row_steps(const struct printer *printer)
{
    const struct phase *phase = printer->phase;
    fputs("#define ROW_STEPS(X)", printer->out);
    for (uint32_t i = 0; i < phase->operand_count; i++) {
        static const char *const texts[] = {"0", "1", "call.tiles.width"};
        enum row_step step = row_step_of(phase, &phase->operands[i]);
        if (step != ROW_STEP_OTHER)
            fprintf(printer->out, " X(%u, %s)", i, texts[step]);
    }
    fputc('\n', printer->out);
}

static void print_struct(const struct printer *printer, const char *name, bool of_row)
{
    fprintf(printer->out, "\nstruct %s {\n", name);
    for (uint32_t i = 0; i < printer->phase->node_count; i++) {
        const struct node *node = &printer->phase->nodes[i];
        if (of_row ? node->level != LEVEL_ELEMENT : sweeps_keep(&printer->sweeps, i))
            fprintf(printer->out, "    %s n%u;\n", dtype_name(node->dtype), i);
        if (of_row && is_quick_division(printer, node))
            fprintf(printer->out, "    Divisor d%u;\n", i);
    }
    fputs("};\n", printer->out);
}

static void print_import(const struct printer *printer, const char *from, uint32_t index)
{
    fprintf(printer->out, "    const auto &n%u = %s.n%u;\n", index, from, index);
}

static void print_stores(const struct printer *printer, enum level level)
{
    const struct phase *phase = printer->phase;
    for (const struct store *store = phase->stores; store < phase->stores + phase->store_count;
         store++) {
        const struct operand *operand = &phase->operands[store->operand];
        if (operand->level == level)
            fprintf(printer->out, "    values.o%u = narrow<%s>(n%u);\n", store->operand,
                    operand_type(operand), store->node);
    }
}

static void print_row_nodes(const struct printer *printer, uint32_t round)
{
    const struct phase *phase = printer->phase;
    uint32_t word = 0;
    fprintf(printer->out,
            "\ntemplate <> DEVICE void row_nodes<%u>(const Call &call, RowNodes &row, "
            "Values &values)\n{\n",
            round);
    for (uint32_t i = 0; i < phase->node_count; i++) {
        const struct node *node = &phase->nodes[i];
        if (node->level != LEVEL_ELEMENT && node->round < round) {
            print_import(printer, "row", i);
        } else if (node->level != LEVEL_ELEMENT && node->round == round) {
            print_node(printer->out, phase, dtype_name(node->dtype), i, word);
            fprintf(printer->out, "    row.n%u = n%u;\n", i, i);
        } else if (is_quick_division(printer, node) && phase->nodes[node->args[1]].round == round) {
            fprintf(printer->out, "    row.d%u = n%u;\n", i, node->args[1]);
        }
        word += node->op == OP_PARAMETER ? parameter_words(node) : 0;
    }
    if (round == phase->rounds)
        print_stores(printer, LEVEL_ROW);
    fputs("}\n", printer->out);
}

static void print_element_nodes(const struct printer *printer, uint32_t sweep)
{
    const struct phase *phase = printer->phase;
    const struct sweep_plan *sweeps = &printer->sweeps;
    fprintf(printer->out,
            "\ntemplate <> DEVICE void element_nodes<%u>(const Call &call, const RowNodes &row, "
            "KeptNodes &kept, Values &values, Division &divide)\n{\n",
            sweep);
    for (uint32_t i = 0; i < phase->node_count; i++) {
        const struct node *node = &phase->nodes[i];
        if (sweeps->computes[i] >> sweep & 1) {
            if (is_quick_division(printer, node))
                fprintf(printer->out, "    const float32 n%u = divide(n%u, row.d%u);\n", i,
                        node->args[0], i);
            else
                print_node(printer->out, phase, dtype_name(node->dtype), i, 0);
            if (sweeps_keep(sweeps, i))
                fprintf(printer->out, "    kept.n%u = n%u;\n", i, i);
        } else if (sweeps->uses[i] >> sweep & 1) {
            print_import(printer, "kept", i);
        } else if (node->level != LEVEL_ELEMENT && node->round <= sweep) {
            print_import(printer, "row", i);
        } else if (op_is_reduction(node->op) && node->round == sweep + 1) {
            fprintf(printer->out, "    values.i%u = n%u;\n", i, node->args[0]);
        }
    }
    if (sweep == phase->rounds)
        print_stores(printer, LEVEL_ELEMENT);
    fputs("}\n", printer->out);
}

const char *rows_print(FILE *out, const struct phase *phase, const struct geometry *geometry)
{
    struct printer printer = {.out = out, .phase = phase, .geometry = geometry};
    sweeps_init(&printer.sweeps, phase, geometry->rows.held);
    /* A quick division may give a wrong quotient at first, and then redoes the vector. A require()
       could fail on that first value, so a program with such checks divides in full. */
    printer.divides_quickly = geometry->rows.is_simple && geometry->vector > 1;
    for (const struct node *node = phase->nodes; node < phase->nodes + phase->node_count; node++)
        printer.divides_quickly &= node->op != OP_REQUIRE || node->level != LEVEL_ELEMENT;
    fputs("#include \"kernels/fused/rows_division.cuh\"\n", out);
    print_settings(&printer);
    print_lists(&printer);
    print_paired_extremes(&printer);
    print_row_steps(&printer);
    print_struct(&printer, "RowNodes", true);
    print_struct(&printer, "KeptNodes", false);
    fputs("\ntemplate <int round> DEVICE void row_nodes(const Call &, RowNodes &, Values &);\n"
          "template <int sweep>\n"
          "DEVICE void element_nodes(const Call &, const RowNodes &, KeptNodes &, Values &, "
          "Division &);\n",
          out);
    for (uint32_t round = 0; round <= phase->rounds; round++) {
        print_row_nodes(&printer, round);
        print_element_nodes(&printer, round);
    }
    return "kernels/fused/rows.cuh";
}
