/*
 * A real worker in a child process, over a backend that computes nothing and has to be polled, as
 * a GPU's does. The test plays both kilnd and the clients.
 */
#ifndef KILN_TESTS_WORKER_RIG_H
#define KILN_TESTS_WORKER_RIG_H

#include "proto/frame.h"
#include "proto/kiln.pb-c.h"
#include "proto/ring.h"

#include <sys/types.h>

/* Shared with the child. */
struct puppet {
    atomic_bool hold_compiles;
    atomic_bool hold_launches;
    atomic_bool hold_detaches;
    atomic_bool lose_device;
    /* At the next poll, that launch's plan gets a successor to its executable, and this is cleared.
       A successor has tiles of half the width, half the cost and `successor_scratch_bytes`. */
    atomic_bool replace_executable;
    _Atomic uint64_t successor_scratch_bytes;
    atomic_uint cost_in_slices; /* of each phase of later compiles; 0 for the usual estimate */
    /* Plans that force no variant are then provisional, until their kernels are loaded. Phases with
       equally many nodes have the same kernel. */
    atomic_bool interprets;
    atomic_bool has_cached_kernels;
    atomic_bool fails_to_load;
    atomic_bool is_starting;
    _Atomic uint64_t extra_kernel_ns; /* of each launch */
    atomic_uint loads_ended;          /* whether they compiled, or only looked in the cache */
    atomic_uint executables;
    atomic_uint compiles_begun;
    atomic_uint mappings;
    atomic_uint parts;
    atomic_uint successor_parts; /* of those */
    atomic_uint tiles;
    atomic_uint workspaces;
    atomic_uint unfinished_workspaces;
    _Atomic uint64_t launched_plan_bytes;
};

struct worker_rig {
    struct puppet *puppet;
    pid_t pid;
    int socket;
    uint64_t connection; /* that orders name; at first 1 */
    uint64_t serial;
    int expected_exit;
};

struct client {
    int socket;
    struct ring *ring;
    uint64_t submitted;
};

/* cmocka's set-up and tear-down. The worker must exit as expected when it is hung up on. */
int rig_start(void **state);
int rig_stop(void **state);

void rig_await_count(const atomic_uint *counter, uint32_t count);
/* True if no message comes for a little while. */
bool rig_stays_silent(int socket);

/* These send an order and return its serial. */
uint64_t rig_grant(struct worker_rig *rig, uint64_t buffer, uint64_t memory, uint64_t size,
                   bool read_only);
uint64_t rig_revoke(struct worker_rig *rig, uint64_t buffer);
uint64_t rig_drop(struct worker_rig *rig);
/* The next report must have this serial. Returns its status. */
enum status rig_report(struct worker_rig *rig, uint64_t serial);

struct client client_open(struct worker_rig *rig, uint32_t uid);
void client_close(struct client *client);
/* The program's input `x` and its output `out` are float32 vectors. */
struct preparation {
    uint32_t slot;
    const char *program;
    int64_t length;
    const char *variant;
    bool describe_only;
};
void client_ask_to_prepare(struct client *client, struct preparation preparation);
void client_ask(struct client *client, const Wire__StreamRequest *request);
/* The next reply. The caller frees the frame. */
const Wire__StreamReply *client_receive(struct client *client, struct frame *frame);
enum status client_reply(struct client *client);

/* Puts a call in the ring, and leaves the doorbell alone. */
void client_write(struct client *client, enum call_kind kind, uint64_t plan_or_piece,
                  struct ring_argument x, struct ring_argument out);
void client_ring(struct client *client);
/* Rings, waits for all calls, and gives the last one's result. */
const struct ring_result *client_finish(struct client *client);

#endif
