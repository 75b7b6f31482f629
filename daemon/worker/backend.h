/* What a worker asks of its device. Each worker executable links one table. */
#ifndef KILN_WORKER_BACKEND_H
#define KILN_WORKER_BACKEND_H

#include "daemon/ir/plan.h"
#include "proto/tier.h"

#include <stdatomic.h>

enum {
    BACKEND_MAX_DEVICES = 64,
    BACKEND_MAX_LANES = 16,
    LANE_MAX_DEPTH = 3,        /* launches in flight in one lane */
    BACKEND_MAX_LAUNCHES = 64, /* in flight at once, over all lanes */
    LAUNCH_MAX_PARTS = 32,
};

struct backend;   /* an open device; each backend defines it */
struct workspace; /* one call's temporaries and partial results; likewise */

struct device_info {
    char name[16];  /* "cpu", "cuda:0" */
    char model[96]; /* "NVIDIA H200" */
    char uuid[48];  /* "GPU-…", "MIG-…", or empty */
    uint64_t memory_bytes;
};

struct backend_config {
    const char *uuid;            /* as list() gave it; NULL for the CPU */
    const char *cache_dir;       /* NULL: keep compiled code in memory only */
    const char *policy_file;     /* NULL: the shipped policies alone */
    uint64_t cache_bytes;        /* the most that the folder keeps */
    uint32_t threads;            /* for the CPU; 0: one for each core that the process may use */
    void (*wake)(void *context); /* callable from any thread; see `wakes` */
    void *context;
};

struct backend_traits {
    struct device_info device;
    /* In-order queues that run side by side. Of four or more, all but the first two serve small
       calls alone. */
    uint32_t lanes;
    /* More lanes, numbered after those, whose kernels stay on the device. The first is the
       quickest. A launch there holds up to `resident_bytes`. */
    uint32_t resident_lanes;
    uint32_t resident_bytes;
    uint64_t slice_bytes; /* moving this much keeps the device busy long enough, and no longer */
    uint64_t host_slice_bytes; /* the same for a job that touches host memory */
    /* A stream that has the device to itself may have this much in flight, in launches of several
       slices; 0 where a launch costs too little for that to pay. */
    uint64_t lone_flight_ns;
    uint64_t fused_row_bytes; /* see struct plan_request */
    bool prefers_products;    /* likewise */
    uint32_t crosswise_width; /* likewise */
    uint32_t pass_loads;      /* likewise */
    /* Calls wake() when a launch ends, unless launch() itself ran it. Otherwise the worker must
       keep polling. */
    bool wakes;
    bool compiles_ahead; /* see struct tier_table */
    bool host_is_remote; /* so routines work on copies of what lies in host memory */
};

/* A buffer as the device sees it. A backend embeds this in its own record. */
struct memory {
    uint64_t address;
    uint64_t size;
    bool host;
};

struct argument_pair {
    uint32_t input;
    uint32_t output;
};

/* What the scheduler needs to slice a phase and to choose its lane. */
struct phase_cost {
    double bytes; /* moving this many takes the device as long as the whole phase does */
    /* A bit for each argument that slows the phase to the host's pace if it lies in host memory. */
    uint64_t heavy_arguments;
    /* A call runs in place if there are pairs here and each has one address. It then skips the
       tiling's `copying_tiles`. */
    uint32_t in_place_count;
    struct argument_pair in_place[ROUTINE_MAX_OUTPUTS];
};

/* A kernel for which an interpreter stands in. All executables that lack it share this record. */
struct pending_kernel {
    atomic_bool is_loaded;

    /* The worker's own, and zero at first; see promotions.c. */
    uint32_t state;
    uint64_t lost_ns;
};

/* The kernel that runs one phase. */
struct kernel_traits {
    const void *code;   /* parts with the same code may share a launch */
    uint32_t max_parts; /* from 1 to LAUNCH_MAX_PARTS */
    struct phase_cost cost;
    uint32_t wave; /* 0, or so many long tiles load the device evenly */
    bool is_routine;
    bool is_serial; /* all such kernels go in one lane, so that no two run at once */
    enum tier tier; /* 0 on a device that has no tiers */
    struct pending_kernel *pending; /* NULL unless a better kernel can be compiled */
    uint32_t resident_bytes; /* that it takes of a resident launch; 0 if it cannot be in one */

    /* The scheduler's own, and zero at first. */
    uint64_t slice_ns;                   /* what a slice of it has been taking */
    uint32_t slow_calls, banished_calls; /* in an executable's first phase; see residence.c */
};

enum residence {
    RESIDENCE_NEVER,
    RESIDENCE_ALLOWED, /* every phase can run in a resident lane, and is small enough to gain */
    RESIDENCE_FORCED,  /* each small phase that can run there does */
};

/*
 * A plan made ready to run. A backend embeds this in its own record, and owns what it points to.
 * One plan may have several in use at once, but all of a job's parts run on the same one.
 */
struct executable {
    const struct plan *plan;
    const struct tiling *tilings;  /* one for each phase */
    struct kernel_traits *kernels; /* likewise */
    const char *variant;           /* names the policy that each phase runs with */
    uint64_t compile_ns;           /* spent in a compiler for it; 0 where all was cached */
    uint64_t scratch_bytes;        /* of each workspace, beside the plan's temporaries */
    bool is_provisional;           /* some phase has a pending kernel */
    enum residence residence;

    /* The worker's own. */
    uint32_t holds;                       /* see plans.h */
    struct executable *storing;           /* NULL, or that of plan->storing, which this one owns */
    const struct executable *recomputing; /* in that one: its owner */
};

/* The one that a whole call runs, unless memory is short. */
static inline const struct executable *executable_preferred(const struct executable *executable)
{
    return executable->storing ? executable->storing : executable;
}

/* One call, validated. The worker keeps it, and all that it names, until its launches end. */
struct job {
    const struct executable *executable;
    struct workspace *workspace;
    const union scalar *parameters;
    /* Of each array argument's first element. For a fed argument: where it would be if the window
       were part of the whole array, which may wrap around. */
    uint64_t addresses[LIMIT_ARGUMENTS];
    bool touches_host;
    bool fed; /* an argument is in a window, which holds only what the launched tiles cover */
    uint64_t whole_on_host; /* a bit for each argument that lies in host memory and is not fed */
};

/* For a verdict other than 0: fails with the message of the check that gave it. */
static inline enum status job_fail_by_verdict(const struct job *job, uint32_t verdict,
                                              struct failure *failure)
{
    return fail(failure, STATUS_INVALID, "%s",
                job->executable->plan->verdicts[verdict - 1].message);
}

struct part {
    const struct job *job;
    uint32_t phase;
    uint64_t first_tile;
    uint64_t tile_count; /* from 1 to INT32_MAX */
};

/*
 * Parts that share their code and do not depend on each other; or, in a resident lane, any whole
 * phases, which run one after another. It starts when the launch before it in its lane has ended.
 */
struct launch {
    uint32_t lane;
    uint32_t part_count;
    struct part parts[LAUNCH_MAX_PARTS];
    bool may_overtake;    /* it depends on nothing in flight, so it need not wait after all */
    bool is_heavy;        /* it may need all of the device, where resident kernels take room */
    enum tier tier;       /* its kernel's, or TIER_RESIDENT */
    uint64_t kernel_ns;   /* set when it ends */
    uint64_t transfer_ns; /* likewise: what copies added to that */
    /* Zero at first. When it has ended: each part's verdict, if one of its checks failed. */
    _Atomic uint8_t verdicts[LAUNCH_MAX_PARTS];
    void *backend_data;
};

/* For a backend whose kernels write their verdicts elsewhere: moves those to the launch. */
static inline void launch_take_verdicts(struct launch *launch, volatile uint8_t *verdicts)
{
    for (uint32_t i = 0; i < launch->part_count; i++) {
        if (verdicts[i]) {
            launch->verdicts[i] = verdicts[i];
            verdicts[i] = 0;
        }
    }
}

/* For a backend that runs a program before it is compiled. */
struct tier_table {
    /* These run on the loop's thread and return promptly. */

    /* After open(), in a worker that will serve: begins to get its interpreter. */
    void (*start)(struct backend *backend);
    bool (*is_starting)(struct backend *backend);
    /* Before the last tasks are waited for: cuts that short, and compile_ahead() too. */
    void (*stop)(struct backend *backend);
    /* The same plan with the kernels that are loaded by now; NULL when out of memory. Also from the
       thread that has just made `executable`. */
    struct executable *(*renew)(struct backend *backend, const struct executable *executable);

    /* These may block. */

    /* Loads a phase's pending kernel. Unless it `may_compile`, gives STATUS_NOT_FOUND for one that
       is not cached. */
    enum status (*load)(struct backend *backend, const struct executable *executable,
                        uint32_t phase, bool may_compile, struct failure *failure);
    /* Gets the kernels and libraries of the plan's routines, at a low priority. */
    enum status (*compile_ahead)(struct backend *backend, const struct plan *plan,
                                 struct failure *failure);
};

/*
 * STATUS_DEVICE from launch(), poll() or measure() means that the device is lost: the worker logs
 * the message and exits, and kilnd replaces it. Any other failure ends only the request.
 */
struct backend_table {
    /* Fills up to BACKEND_MAX_DEVICES, and opens none. No device is not a failure; a broken one is.
       `named` is NULL, or has UUIDs with commas between, for devices that show only when asked for.
     */
    enum status (*list)(const char *named, struct device_info *devices, uint32_t *count,
                        struct failure *failure);
    /* On the loop's thread, first and last. Success means that the device has been seen to work.
       STATUS_NOT_FOUND means that it cannot, until something about the machine is changed. */
    enum status (*open)(const struct backend_config *config, struct backend **backend,
                        struct backend_traits *traits, struct failure *failure);
    void (*close)(struct backend *backend);
    /* Optional, in place of close(): the process is about to exit, perhaps with work in flight. */
    void (*abandon)(void);
    /* For `kiln doctor`: prints findings of the open device or, given NULL, of its driver. */
    void (*examine)(struct backend *backend);

    /* These may block, so they run off the loop, on any thread and several at once. */

    /* Zeroed device memory. The caller owns `*fd`, which keeps the contents alive. */
    enum status (*allocate)(struct backend *backend, uint64_t size, struct memory **memory, int *fd,
                            struct failure *failure);
    /* A sealed memfd, or a descriptor that allocate() gave, in this worker or an earlier one. `fd`
       stays the caller's. `size` may be 0. */
    enum status (*attach)(struct backend *backend, int fd, uint64_t size, bool host, bool read_only,
                          struct memory **memory, struct failure *failure);
    /* No launch that uses the memory is in flight. */
    void (*detach)(struct backend *backend, struct memory *memory);
    /* `plan` outlives the executable. `variant` is NULL, or text that overrides the policy. With
       no variant, the executable may be provisional. */
    enum status (*compile)(struct backend *backend, const struct plan *plan, const char *variant,
                           struct executable **executable, struct failure *failure);
    /* Fails, naming the cause, if this worker cannot run the routine at all. */
    enum status (*find_routine)(struct backend *backend, enum routine_kind kind,
                                struct failure *failure);
    /* Optional. The generated source, which the caller frees; NULL when out of memory. */
    char *(*source)(struct backend *backend, const struct executable *executable);
    /* With nothing else in flight: empties the caches, runs every phase of the job and times that
       alone. With `copy_bytes`, times the device's own copy of so many bytes from the job's first
       argument to its second instead. A verdict fails it. */
    enum status (*measure)(struct backend *backend, const struct job *job, uint64_t copy_bytes,
                           uint64_t *ns, struct failure *failure);

    /* These run on the loop's thread and return promptly. */

    /* Optional, and on any thread. As compile(), but NULL if that would fail, or might wait for a
       compiler, a library or the driver. */
    struct executable *(*recall)(struct backend *backend, const struct plan *plan,
                                 const char *variant);
    /* Optional. Fails if the device is lost, though no launch may have shown it. */
    enum status (*check)(struct backend *backend, struct failure *failure);
    /* Optional. Every few seconds: a time to let go of what is no longer in demand. */
    void (*tidy)(struct backend *backend);
    void (*discard)(struct backend *backend, struct executable *executable);
    /* Optional. False while reserve() would be slow. The backend then makes a workspace ready on
       another thread, and is asked again. */
    bool (*can_reserve)(struct backend *backend, const struct executable *executable);
    /* `*workspace` may come back NULL, where the executable needs none. */
    enum status (*reserve)(struct backend *backend, const struct executable *executable,
                           struct workspace **workspace, struct failure *failure);
    /* No launch that uses it is in flight. `finished` is false if some tiles never ran. */
    void (*unreserve)(struct backend *backend, struct workspace *workspace, bool finished);
    /* Where there are resident lanes: false while their kernels could not stay. */
    bool (*welcomes_residents)(struct backend *backend);
    /* `launch` stays the caller's, in place, until poll() has said that it ended. */
    enum status (*launch)(struct backend *backend, struct launch *launch, struct failure *failure);
    /* Asked of the oldest launch of a lane. Once `*ended`, its results are visible to clients. */
    enum status (*poll)(struct backend *backend, struct launch *launch, bool *ended,
                        struct failure *failure);

    const struct tier_table *tiers; /* optional */
};

/* A worker's whole life. Each backend's main() calls it. */
int worker_main(const struct backend_table *table, int argc, char **argv);

#endif
