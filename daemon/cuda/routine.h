/*
 * What the CUDA backend asks of a routine, and offers it. Each one is a file in routines/, with its
 * device code in kernels/. Those files call the driver only through the functions below, so that a
 * test can stand in for these and build every kernel with no GPU.
 */
#ifndef KILN_CUDA_ROUTINE_H
#define KILN_CUDA_ROUTINE_H

#include "daemon/cuda/codegen/geometry.h"
#include "daemon/ir/routine.h"

#include <cuda.h>

enum {
    ROUTINE_MAX_KERNELS = 6,
    ROUTINE_LANES = 4,
};

/* A routine made ready for one set of shapes. Many calls may run it at once. */
struct routine_build {
    /* Set before prepare(). */
    const struct routine *routine;
    const struct gpu_limits *gpu;
    const char *variant; /* NULL, or the text that a caller forced */
    bool must_not_wait;  /* see `is_prompt` */

    /* Set by prepare(); the rest is zero. */
    void *state; /* the routine's own: passed to discard(), or else freed */
    /* At least 1. A long call is cut at tiles, so that other users get turns. Its launches come in
       order, each after the one before has ended; a cancelled call may stop after any. */
    uint64_t tile_count;
    uint64_t copying_tiles; /* leading tiles that only copy; skipped when it runs in place */
    uint64_t work_bytes;    /* for each call, not cleared, and charged to its user */
    uint64_t zeroed_bytes;  /* likewise, but zero at the start, and to be left so at the end */
    /* If not 0, it replaces the estimate from the routine's bytes and operations: moving this many
       takes as long as all the tiles do. It should hold, within a few times, for any data. */
    double cost_bytes;
    bool is_serial; /* all such builds run in one lane, so they can share a library's memory */
    char description[VARIANT_TEXT_BYTES]; /* "cumsum: threads=256", "matmul: cuBLASLt" */

    /* The backend's own. */
    struct backend *backend;
    uint32_t holds; /* one for each executable that has it */
    bool is_ahead;  /* of any call */
    uint64_t compile_ns;
    uint32_t kernel_count;
    struct routine_kernel {
        struct module *module;
        CUfunction function;
        char *source;
    } kernels[ROUTINE_MAX_KERNELS];
};

/* Addresses are the device's. */
struct routine_run {
    const struct routine_build *build;
    uint64_t first_tile;
    uint64_t tile_count;
    uint64_t arrays[ROUTINE_MAX_ARRAYS];
    double numbers[ROUTINE_MAX_NUMBERS];
    uint64_t work;    /* 256-byte aligned */
    uint64_t zeroed;  /* likewise */
    uint64_t verdict; /* for refuse() of kernels/common/verdict.cuh */
    CUstream stream;
    uint32_t lane; /* below ROUTINE_LANES; each has its own stream */
};

struct cuda_routine {
    /* Optional: fails, naming the cause, if it cannot run here at all. Off the loop. */
    enum status (*find)(struct failure *failure);
    /* Off the loop, with the context current, on several threads at once. It loads, compiles and
       chooses all that queue() will need. */
    enum status (*prepare)(struct routine_build *build, struct failure *failure);
    /* On the loop: puts the tiles' work in the stream, and neither waits nor allocates.
       STATUS_DEVICE ends the worker; any other failure ends the call alone. */
    enum status (*queue)(const struct routine_run *run, struct failure *failure);
    /* Optional. On the loop, also after prepare() has failed, if `state` is set. */
    void (*discard)(void *state);
    /* prepare() is also tried with `must_not_wait`, perhaps on the loop and with no context. It
       then gives fail_would_wait() in place of using a library. */
    bool is_prompt;
};

#define fail_would_wait(failure) fail((failure), STATUS_TIMEOUT, "the kernel is not at hand")

#define DECLARE_ROUTINE(KIND, name) extern const struct cuda_routine cuda_##name;
FOR_EACH_ROUTINE(DECLARE_ROUTINE)
#undef DECLARE_ROUTINE

const struct cuda_routine *cuda_routine_of(enum routine_kind kind);

/*
 * For prepare(): makes the next of the build's kernels, which are numbered from 0. `name` is an
 * extern "C" kernel that may use up to `shared_bytes` of dynamic shared memory. The source is some
 * constants and an #include; it holds no size, so that new sizes compile nothing. Equal sources are
 * compiled once. On sm_90, the instructions of sm_90a are allowed.
 */
enum status routine_add_kernel(struct routine_build *build, const char *name, uint32_t shared_bytes,
                               struct failure *failure, const char *source_format, ...)
    __attribute__((format(printf, 5, 6)));

struct routine_grid {
    uint32_t blocks[3]; /* 0 counts as 1 */
    uint32_t threads;
    uint32_t shared_bytes;
    /* It may start before the kernel before it has ended, and calls await_last_kernel(). */
    bool follows_closely;
};

/* For queue(). The kernel's one parameter is the struct at `argument`. */
enum status routine_launch(const struct routine_run *run, uint32_t kernel,
                           const struct routine_grid *grid, const void *argument,
                           struct failure *failure);
enum status routine_clear(const struct routine_run *run, uint64_t address, uint64_t bytes,
                          struct failure *failure);

/* A matrix of 16-bit elements, whose rows are multiples of 16 bytes. */
struct routine_matrix {
    uint64_t address;
    int64_t rows, columns;
    uint32_t box_rows;
};

/* For queue(), from sm_90. Fills the 128 aligned bytes by which a kernel has the copy engine move
   `box_rows` rows of 64 elements, which lie in shared memory as kernels/routines/wgmma.cuh says. */
enum status routine_map_matrix(const struct routine_matrix *matrix, void *map,
                               struct failure *failure);

#endif
