/* How a phase is laid over a GPU's threads. Knows nothing of the driver. */
#ifndef KILN_CUDA_CODEGEN_GEOMETRY_H
#define KILN_CUDA_CODEGEN_GEOMETRY_H

#include "daemon/cuda/codegen/call_layout.h"
#include "daemon/cuda/codegen/policy.h"

#include "kernels/fused/runs_abi.h"
#include "kernels/fused/segments_abi.h"

#include <sys/param.h>

struct gpu_limits {
    uint32_t architecture; /* 90 for sm_90 */
    uint32_t multiprocessors;
    uint32_t resident_threads; /* of one multiprocessor */
    uint32_t cluster_blocks;   /* the most in one cluster: a power of two */
    bool has_fast_float64;     /* at half the rate of float32 */
};

/* The most shared memory that one block may ask for. */
static inline uint32_t gpu_shared_bytes(const struct gpu_limits *gpu)
{
    uint32_t sm = gpu->architecture;
    return (sm == 90 || sm == 100 ? 227U : sm == 80 ? 163U : sm == 75 ? 64U : 99U) << 10;
}

/* A table of calls grows to this many bytes. One call alone may be larger. */
enum {
    TABLE_BYTES = 4000
};

/* A contiguous body starts at a cache line, since accesses that straddle lines are slower. */
enum {
    LINE_BYTES = 128,
    VECTOR_ALIGNMENT = 16
};

enum {
    GEOMETRY_MAX_THREAD_BYTES = 256,      /* of operands in one thread's registers */
    GEOMETRY_MAX_BLOCK_BYTES = 128 << 10, /* and in one block's: half of the register file */
    GEOMETRY_MAX_SHARED_BYTES = 47 << 10, /* without asking the driver for more */
    GEOMETRY_MAX_TILE_BYTES = 1 << 20,    /* so that a launch or a window can be kept small */
    GEOMETRY_EFFORT_PER_BYTE = 32,        /* a few times as much as takes as long as moving one */
    GEOMETRY_MAX_SPLIT_TILES = 1 << 18,   /* bounds the scratch memory of a huge broadcast's sum */
    GEOMETRY_MAX_COPIED_COST = 2048,      /* of a program's unrolled copies together */
    GEOMETRY_FIXED_ORDER_BYTES = 4,       /* of the one input that a fixed order is fitted to */
};

/* The settings of rows.cuh. */
struct row_layout {
    uint32_t lanes;   /* threads that share a row */
    uint32_t cluster; /* blocks that share a tile */
    uint32_t depth;   /* rows that a thread works on */
    uint32_t edges;   /* the most elements outside whole vectors that a lane takes */
    uint32_t lead;    /* the operand whose alignment the edges follow */
    uint32_t ahead;   /* how many tiles ahead a block prefetches, or 0 */
    uint32_t multiprocessors;
    uint32_t resident; /* blocks that a multiprocessor must have registers for, or 0 */
    bool is_simple;    /* the program is cheap enough for more unrolling and fast paths */
    bool held;         /* the row stays in registers through the sweeps */
    bool holds_all;    /* operands that rows share, such as weights, are held too */
    bool splits;       /* a row may take several tiles */
    bool aligns;       /* aligned arrays have aligned rows, so kiln_aligned is compiled */
    bool narrow;       /* places take divisions, which 32 bits suffice for */
};

/* The settings of runs.cuh, for the skeletons over views. */
struct runs {
    /* What the source depends on, besides the geometry's vector and unroll. */
    uint32_t fold;             /* positions along `folded` that a thread takes with each run */
    uint32_t shifted_unroll;   /* the unroll of a launch that is not aligned */
    uint32_t patch_x, patch_y; /* 0 unless some operand is transposed ("turned") */
    uint32_t tile_runs;        /* of a column reduction */
    bool narrow;               /* 32 bits hold every index and offset */
    bool alignable;            /* with aligned arguments, a launch is RUNS_ALIGNED */
    bool in_order;             /* an aligned launch's blocks touch only their own tiles */
    struct run_pattern patterns[PHASE_MAX_OPERANDS];

    /* Dimensions of the phase. */
    uint32_t along;  /* that of the runs */
    uint32_t across; /* that of the turned operands' runs */
    uint32_t folded; /* its innermost `fold` positions go to one thread */
};

/* The settings of segments.cuh. */
struct segment_layout {
    uint32_t lanes;    /* threads that share a segment */
    uint32_t resident; /* blocks that a multiprocessor must have registers for */
    bool narrow;       /* 32 bits hold every position, and number all that a stage makes */
};

/* The settings of pairs.cuh: how many pairs a thread takes along each side of a patch. */
struct pair_layout {
    uint32_t y, x;
};

struct geometry {
    /* Of the phase's program alone. */
    uint32_t cost;         /* roughly, the instructions of one position */
    uint32_t effort;       /* likewise, but allowing for values that make an op loop */
    uint32_t totals_bytes; /* of all its reductions' states together */

    /* What the source depends on. The variant is the one asked for, cut down to what fits. */
    struct variant variant;
    uint32_t vector;   /* elements */
    uint32_t unroll;   /* vectors that a thread has in flight */
    uint32_t batch;    /* elements in flight, where a whole reduction is not aligned */
    uint32_t in_words; /* bytes of the narrow integers that a map computes without widening, or 0 */
    bool one_wave;     /* a reduction gathers more partial results at once; see totals.cuh */
    bool by_rows;      /* a selection works its mask out once for each row of a table */
    bool near_gathers; /* 32 bits hold how far any index moves its operand */
    uint32_t rank;     /* of the dimensions and strides in a call; 0 if the phase is contiguous */
    uint32_t parameter_words;
    uint32_t index_words; /* the last of those; 0 unless the phase gathers */
    uint32_t own_words;   /* those before them, which the skeleton writes for itself */
    bool checks;          /* the program may give a verdict, but only for positions that exist */
    struct call_layout call;
    uint32_t partial_bytes;
    struct row_layout rows; /* zero for other skeletons */
    struct runs runs;       /* likewise */
    struct segment_layout segments;
    struct pair_layout pairs;

    /* What only a launch depends on. */
    struct tiling tiling;
    uint64_t ticket_bytes;  /* the scratch memory has the tickets, then the partial results */
    uint64_t scratch_bytes; /* it holds zeros before and after the phase */
    uint64_t work_bytes;    /* if not 0, the partial results lie in so many that are not cleared */
    struct call_segments stages;
};

/* skeleton_fit() calls geometry_begin(), the skeleton's fit(), and then geometry_finish(). */
void geometry_begin(struct geometry *geometry, const struct phase *phase, struct variant variant);
void geometry_finish(struct geometry *geometry, const struct phase *phase);

/* The most copies of the program that unrolling should make. */
static inline uint32_t geometry_copies(const struct geometry *geometry)
{
    return GEOMETRY_MAX_COPIED_COST / geometry->cost;
}

/* The most positions in a tile, if each moves so many bytes. Others' small calls may have to wait
   for a block to end. */
static inline uint64_t geometry_tile_positions(const struct geometry *geometry, uint64_t bytes)
{
    return howmany(GEOMETRY_MAX_TILE_BYTES,
                   MAX(bytes, geometry->effort / GEOMETRY_EFFORT_PER_BYTE));
}

/* Moving this many takes about as long as the phase, if it is bound by arithmetic or by strides. */
double geometry_cost_bytes(const struct geometry *geometry, const struct phase *phase,
                           const struct gpu_limits *gpu);

/* What each of a block's `threads` may hold of the operands. */
static inline uint32_t geometry_thread_bytes(uint32_t threads)
{
    return MIN(GEOMETRY_MAX_THREAD_BYTES, GEOMETRY_MAX_BLOCK_BYTES / threads);
}

static inline bool phase_reduces(const struct phase *phase)
{
    return phase->skeleton >= SKELETON_REDUCE;
}

/* Whether neighbouring positions share a GatheredRun of gather.cuh. */
static inline bool phase_gathers_in_runs(const struct phase *phase)
{
    return phase_gathers(phase) &&
           (!phase_reduces(phase) || phase->segments.count || phase->skeleton == SKELETON_COLUMNS);
}

static inline bool phase_is_contiguous(const struct phase *phase)
{
    return phase->skeleton == SKELETON_MAP || phase->skeleton == SKELETON_REDUCE;
}

/* False where the kernel loads the operand once for a whole row. Only the contiguous skeletons do
   that for a LEVEL_ELEMENT operand, where its stride is 0. */
static inline bool operand_varies(const struct phase *phase, const struct operand *operand)
{
    return operand->level == LEVEL_ELEMENT &&
           (!phase_is_contiguous(phase) || operand->stored || operand->strides[0] != 0);
}

static inline uint32_t parameter_words(const struct node *node)
{
    return (dtype_size(node->dtype) + 7) / 8;
}

/* The dtype in which node `index` reduces. A wide integer sum that is only ever truncated to 32
   bits or fewer is done in 32. */
enum dtype reduction_dtype(const struct phase *phase, uint32_t index);
/* Its template in reducers.cuh. */
const char *reducer_name(const struct phase *phase, uint32_t index);

#endif
