/* Device arrays of seeded random values, and workloads timed and checked on them. */
#ifndef KILN_CLI_BENCH_RIG_H
#define KILN_CLI_BENCH_RIG_H

#include "client/cli/bench/workload.h"
#include "proto/dtype.h"

enum {
    RIG_INPUTS = 4,
    RIG_MAX_SAMPLES = 10000
};

struct bench_rig;

struct timing {
    double median_us;
    double noise; /* half of the samples' interquartile range, over their median */
};

/* What a workload computed: the value of each single result, and a checksum of each array. */
struct workload_result {
    size_t count;
    struct {
        enum dtype dtype; /* uint64 for a checksum */
        union scalar value;
    } results[KILN_MAX_OUTPUTS];
    uint64_t bytes; /* that it read and wrote */
};

/* After any failure here, kiln_error() of the connection says why. Close the rig in either case. */
kiln_status rig_open(kiln_connection *connection, struct bench_rig **opened);
void rig_close(struct bench_rig *rig);

/* Lays out and fills the workload's arrays, for the calls below. */
kiln_status rig_load(struct bench_rig *rig, const struct workload *workload);
/* `variant` is NULL for the policy's choice. */
kiln_status rig_time(struct bench_rig *rig, const char *variant, size_t samples,
                     struct timing *timing);
/* The device's own copy of one of the workload's arrays. */
kiln_status rig_time_copy(struct bench_rig *rig, size_t samples, struct timing *timing);
/* Runs it once as an ordinary call, on fresh inputs and poisoned outputs. */
kiln_status rig_check(struct bench_rig *rig, const char *variant, struct workload_result *outcome);
/* See kiln_explain(). */
kiln_status rig_explain(const struct bench_rig *rig, const char *variant, const char **name,
                        const char **source);

/* Compiles any workload that has been loaded before, and keeps quiet about failures. Threads with
   their own streams may do this at once. */
void rig_compile(const struct bench_rig *rig, kiln_stream *stream, const struct workload *workload,
                 const char *variant);

/* Integers and checksums must be equal. Floats may differ as two orders of summation can. */
bool outcomes_agree(const struct workload_result *one, const struct workload_result *other);

#endif
