/* The scheduler over a simulated device, which checks every launch against the backend's rules. */
#ifndef KILN_TESTS_SIMULATION_H
#define KILN_TESTS_SIMULATION_H

#include "daemon/worker/scheduler.h"

enum {
    SIM_SLICE_BYTES = 200000, /* the device moves a byte in a nanosecond */
    SIM_TILE_BYTES = 1000,
    SIM_LAUNCH_NS = 2000,
    SIM_RESIDENT_LANES = 3, /* after four ordinary ones */
    SIM_RESIDENT_BYTES = 8000,
    SIM_TASK_BYTES = 100,
    SIM_MAX_PHASES = 100,
    SIM_MAX_STREAMS = 16,
    SIM_CODES = 3,
    SIM_MEMORIES = 3, /* numbered from 1 */
};

struct sim_call {
    struct call call;
    struct sim_stream *stream;
    struct list link;
    struct plan plan;
    struct executable executable;
    struct tiling tilings[SIM_MAX_PHASES];
    struct kernel_traits kernels[SIM_MAX_PHASES];
    struct extent extents[2];
    struct claim claims[2];
    bool held; /* submit it so */

    uint64_t submitted_ns;
    uint32_t named; /* a bit for each memory that had a name by then */
    uint64_t tiles_launched[SIM_MAX_PHASES];
    uint64_t last_launch; /* its number, from 1 */
    uint32_t last_lane;
    uint32_t parts_running;
    uint32_t running_of[SIM_MAX_PHASES]; /* the same, by phase */
    uint64_t expected_kernel_ns;
};

struct sim_stream {
    struct queue queue;
    struct list calls;
    uint64_t submitted;
    uint64_t finished;
    uint64_t failed;
    uint64_t tiles_done;
    uint64_t slowest_ns;
    uint32_t lanes_used; /* a bit for each */
    uint64_t resident;   /* calls that ran in no other tier */
    enum status last_status;
};

struct simulation {
    struct scheduler *scheduler;
    uint64_t now_ns;
    uint64_t seed;
    uint32_t ordinary_lanes;
    uint64_t lone_flight_ns;
    struct sim_stream streams[SIM_MAX_STREAMS];
    uint32_t stream_count;
    struct map locks;

    /* What the device does next. */
    enum status launch_status;
    enum status poll_status;
    uint32_t max_workspaces;
    bool bars_residents;

    uint64_t lane_free_ns[BACKEND_MAX_LANES];
    uint64_t busy_ns;
    uint64_t most_ahead_ns; /* that a lane has had left to run */
    uint64_t launch_count;
    uint64_t heavy_count;
    uint32_t running;
    uint32_t most_running;
    uint32_t most_parts;
    uint32_t workspaces;
    uint32_t unfinished_workspaces;
};

void sim_start(struct simulation *sim, uint32_t lanes, uint64_t seed);
void sim_start_with_lone_flight(struct simulation *sim, uint32_t lanes, uint64_t seed, uint64_t ns);
void sim_start_with_residents(struct simulation *sim, uint64_t seed);
/* Runs all that is left, and checks that nothing is held. */
void sim_end(struct simulation *sim);
uint64_t sim_random(struct simulation *sim, uint64_t bound);

struct sim_stream *sim_open(struct simulation *sim, uint32_t uid);
/* From now on, every launch is checked to leave calls atomic on that memory. */
void sim_name(struct simulation *sim, uint64_t memory);
/* A call of one phase that works in place on [offset, offset + 1) of one memory. */
struct sim_call *sim_call(uint32_t code, uint64_t tiles, uint64_t offset);
void sim_add_phase(struct sim_call *call, uint32_t code, uint64_t tiles);
/* The simulation frees the call once it has finished. */
void sim_submit(struct simulation *sim, struct sim_stream *stream, struct sim_call *call);

/* One pass of a worker's loop, and a microsecond. */
void sim_step(struct simulation *sim);
void sim_run(struct simulation *sim);

#endif
