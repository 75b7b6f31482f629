/* The part of a kernel's source that is particular to the skeletons over views. */
#include "daemon/cuda/codegen/runs.h"

#include "daemon/cuda/codegen/print.h"

static bool may_shift(const struct geometry *geometry)
{
    return geometry->vector * geometry->runs.fold > 1;
}

const char *runs_print(FILE *out, const struct phase *phase, const struct geometry *geometry)
{
    static const char *const roles[] = {"STREAMED", "REUSED", "TURNED",
                                        "COUNTER",  "KNOWN",  "GATHERED"};
    const struct runs *runs = &geometry->runs;
    uint32_t lead = phase->stores[0].operand;

    print_function(out, phase, LEVEL_ELEMENT, false);
    if (phase_reduces(phase))
        print_function(out, phase, LEVEL_ROW, false);
    fprintf(out,
            "#define FOLD %u\n#define SHIFTED_UNROLL %u\n#define NARROW_INDEX %d\n"
            "#define HAS_ALIGNED %d\n#define HAS_SHIFTED %d\n",
            runs->fold, runs->shifted_unroll, runs->narrow, runs->alignable, may_shift(geometry));
    fputs("#include \"kernels/fused/runs_abi.h\"\nconstexpr run_pattern PATTERNS[] = {\n", out);
    for (const struct run_pattern *p = runs->patterns; p < runs->patterns + phase->operand_count;
         p++)
        fprintf(out, "    {RUN_%s, %d, %d, %d, %d},\n", roles[p->role], p->step, p->fold_step,
                p->piece, p->steady);
    fputs("};\n", out);

    if (phase->skeleton == SKELETON_SCATTER)
        return "kernels/fused/scatter.cuh";
    if (phase->skeleton == SKELETON_COLUMNS) {
        fprintf(out, "#define TILE_RUNS %u\n", runs->tile_runs);
        return "kernels/fused/columns.cuh";
    }
    fprintf(out, "#define LEAD %u\n#define HAS_ELEMENTS %d\nusing Lead = decltype(Values::o%u);\n",
            lead, may_shift(geometry) || !runs->in_order, lead);
    if (!runs->patch_x)
        return "kernels/fused/strided_map.cuh";
    fprintf(out, "#define PATCH_X %u\n#define PATCH_Y %u\n", runs->patch_x, runs->patch_y);
    return "kernels/fused/transpose.cuh";
}
