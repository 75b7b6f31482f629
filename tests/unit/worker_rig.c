#include "tests/unit/worker_rig.h"

#include "daemon/worker/calls.h"
#include "daemon/worker/estimates.h"
#include "proto/convert.h"

#include <poll.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#undef fail
#include <cmocka.h>

enum {
    PATIENCE_MS = 30000,
    TILE_WIDTH = 1024,
    SLICE_BYTES = 1 << 24,
};

static struct puppet *puppet;
static struct pending_kernel pending_kernels[64];

/* ---- The backend ---- */

struct puppet_executable {
    struct executable base;
    bool is_successor;
    struct tiling tilings[PLAN_MAX_PHASES];
    struct kernel_traits kernels[PLAN_MAX_PHASES];
};

#define UNUSED __attribute__((unused))

static void wait_while(const atomic_bool *held)
{
    while (*held)
        usleep(200);
}

static enum status open_device(UNUSED const struct backend_config *config, struct backend **backend,
                               struct backend_traits *traits, UNUSED struct failure *failure)
{
    *backend = NULL;
    *traits = (struct backend_traits){.device = {.name = "puppet", .memory_bytes = 1 << 30},
                                      .lanes = 4,
                                      .slice_bytes = SLICE_BYTES,
                                      .host_slice_bytes = SLICE_BYTES};
    return STATUS_OK;
}

static void do_nothing(UNUSED struct backend *backend)
{
}

static enum status attach(UNUSED struct backend *backend, UNUSED int fd, uint64_t size, bool host,
                          UNUSED bool read_only, struct memory **memory,
                          UNUSED struct failure *failure)
{
    *memory = malloc(sizeof **memory);
    **memory = (struct memory){.address = (uint64_t)++puppet->mappings << 32, size, host};
    return STATUS_OK;
}

static void detach(UNUSED struct backend *backend, struct memory *memory)
{
    wait_while(&puppet->hold_detaches);
    puppet->mappings--;
    free(memory);
}

static struct executable *make_executable(const struct plan *plan, bool is_successor)
{
    struct puppet_executable *made = malloc(sizeof *made);
    uint32_t divisor = is_successor ? 2 : 1;
    made->is_successor = is_successor;
    made->base = (struct executable){
        .plan = plan,
        .tilings = made->tilings,
        .kernels = made->kernels,
        .variant = "plain",
        .compile_ns = 7,
        .scratch_bytes = is_successor ? puppet->successor_scratch_bytes : 0,
    };
    for (uint32_t i = 0; i < plan->phase_count; i++) {
        struct phase_cost cost = estimate_cost(&plan->phases[i], 1);
        if (puppet->cost_in_slices)
            cost.bytes = (double)puppet->cost_in_slices * SLICE_BYTES;
        cost.bytes /= divisor;
        made->tilings[i] = tiling_make(&plan->phases[i], 1, TILE_WIDTH / divisor);
        made->kernels[i] = (struct kernel_traits){
            .code = (char *)puppet + is_successor, .max_parts = LAUNCH_MAX_PARTS, .cost = cost};
    }
    puppet->executables++;
    return &made->base;
}

static struct executable *make_provisional(const struct plan *plan)
{
    struct executable *made = make_executable(plan, false);
    for (uint32_t i = 0; i < plan->phase_count; i++) {
        struct pending_kernel *pending = &pending_kernels[plan->phases[i].node_count % 64];
        bool is_loaded = pending->is_loaded;
        made->kernels[i].tier = is_loaded ? TIER_COMPILED : TIER_INTERPRETED;
        made->kernels[i].pending = is_loaded ? NULL : pending;
        made->is_provisional |= !is_loaded;
    }
    return made;
}

/* The plain copy stands for kernels that are compiled already. */
static struct executable *recall(UNUSED struct backend *backend, const struct plan *plan,
                                 const char *variant)
{
    if (puppet->interprets && !variant)
        return make_provisional(plan);
    bool is_copy = plan->phase_count == 1 && plan->phases[0].node_count <= 1;
    return is_copy ? make_executable(plan, false) : NULL;
}

static enum status compile(UNUSED struct backend *backend, const struct plan *plan,
                           const char *variant, struct executable **executable,
                           UNUSED struct failure *failure)
{
    if (puppet->interprets && !variant) {
        *executable = make_provisional(plan);
        return STATUS_OK;
    }
    puppet->compiles_begun++;
    wait_while(&puppet->hold_compiles);
    *executable = make_executable(plan, false);
    return STATUS_OK;
}

static enum status load(UNUSED struct backend *backend, const struct executable *executable,
                        uint32_t phase, bool may_compile, struct failure *failure)
{
    enum status status = may_compile || puppet->has_cached_kernels ? STATUS_OK : STATUS_NOT_FOUND;
    if (may_compile) {
        puppet->compiles_begun++;
        wait_while(&puppet->hold_compiles);
        status = puppet->fails_to_load ? STATUS_SYSTEM : STATUS_OK;
    }
    failure_set(failure, status, "the puppet has no such kernel");
    executable->kernels[phase].pending->is_loaded = !status;
    puppet->loads_ended++;
    return status;
}

static struct executable *renew(UNUSED struct backend *backend, const struct executable *executable)
{
    return make_provisional(executable->plan);
}

static bool is_starting(UNUSED struct backend *backend)
{
    return puppet->is_starting;
}

/* As slow as a compile, like loading a library. */
static enum status find_routine(UNUSED struct backend *backend, UNUSED enum routine_kind kind,
                                struct failure *failure)
{
    puppet->compiles_begun++;
    wait_while(&puppet->hold_compiles);
    failure_set(failure, STATUS_NOT_FOUND, "a puppet has no routines");
    return STATUS_NOT_FOUND;
}

static enum status measure(UNUSED struct backend *backend, UNUSED const struct job *job,
                           uint64_t copy_bytes, uint64_t *ns, UNUSED struct failure *failure)
{
    *ns = 1 + copy_bytes;
    return STATUS_OK;
}

static void discard(UNUSED struct backend *backend, struct executable *executable)
{
    /* Reads the plan as the real backends do, so that a sanitizer sees a plan that went first. */
    puppet->executables -= executable->plan->output_count > 0;
    free(executable);
}

static enum status reserve(UNUSED struct backend *backend,
                           UNUSED const struct executable *executable, struct workspace **workspace,
                           UNUSED struct failure *failure)
{
    puppet->workspaces++;
    *workspace = (struct workspace *)(void *)puppet;
    return STATUS_OK;
}

static void unreserve(UNUSED struct backend *backend, UNUSED struct workspace *workspace,
                      bool finished)
{
    puppet->unfinished_workspaces += !finished;
    puppet->workspaces--;
}

static enum status launch(UNUSED struct backend *backend, struct launch *launch,
                          UNUSED struct failure *failure)
{
    puppet->launched_plan_bytes = launch->parts[0].job->executable->plan->bytes;
    for (const struct part *part = launch->parts; part < launch->parts + launch->part_count;
         part++) {
        puppet->tiles += (uint32_t)part->tile_count;
        puppet->successor_parts +=
            ((const struct puppet_executable *)part->job->executable)->is_successor;
    }
    puppet->parts += launch->part_count;
    return STATUS_OK;
}

static enum status poll_launch(UNUSED struct backend *backend, struct launch *launch, bool *ended,
                               struct failure *failure)
{
    if (puppet->lose_device) {
        failure_set(failure, STATUS_DEVICE, "the puppet's strings are cut");
        return STATUS_DEVICE;
    }
    if (puppet->replace_executable) {
        struct prepared *prepared =
            container_of(launch->parts[0].job, struct call_record, call.job)->prepared;
        prepared_set_executable(prepared, make_executable(prepared->plan, true));
        puppet->replace_executable = false;
    }
    *ended = !puppet->hold_launches;
    launch->kernel_ns = 5 + puppet->extra_kernel_ns;
    return STATUS_OK;
}

/* More than a reply can hold. */
static char *source(struct backend *backend, const struct executable *executable)
{
    char *text = NULL;
    (void)backend;
    (void)executable;
    return asprintf(&text, "%*s", LIMIT_MESSAGE_BYTES, "") < 0 ? NULL : text;
}

static const struct tier_table TIERS = {
    .start = do_nothing,
    .is_starting = is_starting,
    .stop = do_nothing,
    .renew = renew,
    .load = load,
};

static const struct backend_table TABLE = {
    .open = open_device,
    .close = do_nothing,
    .attach = attach,
    .detach = detach,
    .compile = compile,
    .find_routine = find_routine,
    .source = source,
    .measure = measure,
    .recall = recall,
    .discard = discard,
    .reserve = reserve,
    .unreserve = unreserve,
    .launch = launch,
    .poll = poll_launch,
    .tiers = &TIERS,
};

/* ---- kilnd's side ---- */

static void receive(int socket, const ProtobufCMessageDescriptor *type, struct frame *frame)
{
    struct pollfd readable = {.fd = socket, .events = POLLIN};
    assert_int_equal(poll(&readable, 1, PATIENCE_MS), 1);
    assert_int_equal(frame_receive(socket, type, 0, frame), 0);
}

int rig_start(void **state)
{
    static struct worker_rig rig;
    int sockets[2];
    puppet = mmap(NULL, sizeof *puppet, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets), 0);
    fflush(NULL);
    rig =
        (struct worker_rig){.puppet = puppet, .connection = 1, .pid = fork(), .socket = sockets[0]};
    if (rig.pid == 0) {
        char *arguments[] = {"worker", NULL};
        close(sockets[0]);
        dup2(sockets[1], 3);
        exit(worker_main(&TABLE, 1, arguments));
    }
    close(sockets[1]);
    *state = &rig;
    return (int)rig_report(&rig, 0);
}

int rig_stop(void **state)
{
    struct worker_rig *rig = *state;
    int status = 0;
    puppet->hold_compiles = puppet->hold_launches = puppet->hold_detaches = false;
    close(rig->socket);
    assert_int_equal(waitpid(rig->pid, &status, 0), rig->pid);
    assert_true(WIFEXITED(status));
    assert_int_equal(WEXITSTATUS(status), rig->expected_exit);
    if (!rig->expected_exit)
        assert_int_equal(puppet->mappings + puppet->workspaces, 0);
    assert_true(rig->expected_exit || puppet->executables == 0);
    return munmap(puppet, sizeof *puppet);
}

void rig_await_count(const atomic_uint *counter, uint32_t count)
{
    for (int i = 0; i < PATIENCE_MS && *counter != count; i++)
        usleep(1000);
    assert_int_equal(*counter, count);
}

bool rig_stays_silent(int socket)
{
    struct pollfd readable = {.fd = socket, .events = POLLIN};
    return poll(&readable, 1, 20) == 0;
}

static uint64_t send_order(struct worker_rig *rig, Wire__Order *order, const int *fds,
                           uint32_t fd_count)
{
    order->serial = ++rig->serial;
    assert_int_equal(frame_send(rig->socket, &order->base, fds, fd_count), 0);
    for (uint32_t i = 0; i < fd_count; i++)
        close(fds[i]);
    return order->serial;
}

uint64_t rig_grant(struct worker_rig *rig, uint64_t buffer, uint64_t memory, uint64_t size,
                   bool read_only)
{
    Wire__Grant grant = WIRE__GRANT__INIT;
    Wire__Order order = WIRE__ORDER__INIT;
    int fd = memfd_create("buffer", 0);
    grant.connection = rig->connection;
    grant.buffer = buffer;
    grant.memory = memory;
    grant.size = size;
    grant.read_only = read_only;
    order.kind_case = WIRE__ORDER__KIND_GRANT;
    order.grant = &grant;
    return send_order(rig, &order, &fd, 1);
}

static uint64_t take_back(struct worker_rig *rig, Wire__Order__KindCase kind, uint64_t buffer)
{
    Wire__Revoke revoke = WIRE__REVOKE__INIT;
    Wire__Order order = WIRE__ORDER__INIT;
    revoke.connection = rig->connection;
    revoke.buffer = buffer;
    order.kind_case = kind;
    order.revoke = &revoke;
    return send_order(rig, &order, NULL, 0);
}

uint64_t rig_revoke(struct worker_rig *rig, uint64_t buffer)
{
    return take_back(rig, WIRE__ORDER__KIND_REVOKE, buffer);
}

uint64_t rig_drop(struct worker_rig *rig)
{
    return take_back(rig, WIRE__ORDER__KIND_DROP_CONNECTION, 0);
}

enum status rig_report(struct worker_rig *rig, uint64_t serial)
{
    struct frame frame;
    receive(rig->socket, &wire__report__descriptor, &frame);
    const Wire__Report *report = (const Wire__Report *)frame.message;
    assert_int_equal(report->serial, serial);
    enum status status =
        report->kind_case == WIRE__REPORT__KIND_FAILURE ? report->failure->status : STATUS_OK;
    frame_free(&frame);
    return status;
}

/* ---- A client's side ---- */

struct client client_open(struct worker_rig *rig, uint32_t uid)
{
    int sockets[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets), 0);
    int fds[] = {sockets[1], memfd_create("ring", 0)};
    assert_int_equal(ftruncate(fds[1], sizeof(struct ring_file)), 0);
    struct client client = {
        .socket = sockets[0],
        .ring = mmap(NULL, sizeof(struct ring), PROT_READ | PROT_WRITE, MAP_SHARED, fds[1], 0),
    };

    Wire__AddStream add = WIRE__ADD_STREAM__INIT;
    Wire__Order order = WIRE__ORDER__INIT;
    add.connection = rig->connection;
    add.uid = uid;
    order.kind_case = WIRE__ORDER__KIND_ADD_STREAM;
    order.add_stream = &add;
    assert_int_equal(rig_report(rig, send_order(rig, &order, fds, 2)), STATUS_OK);
    assert_true(client.ring->submitted.reader_asleep);
    return client;
}

void client_close(struct client *client)
{
    close(client->socket);
    munmap(client->ring, sizeof *client->ring);
}

void client_ask(struct client *client, const Wire__StreamRequest *request)
{
    assert_int_equal(frame_send(client->socket, &request->base, NULL, 0), 0);
}

void client_ask_to_prepare(struct client *client, struct preparation preparation)
{
    struct layout vector = {DTYPE_FLOAT32, 1, {preparation.length}, {4}};
    Wire__Layout layout = layout_to_wire(&vector);
    Wire__Argument x = WIRE__ARGUMENT__INIT;
    Wire__Argument *inputs[] = {&x};
    x.name = "x";
    x.layout = &layout;

    Wire__Prepare prepare = WIRE__PREPARE__INIT;
    Wire__StreamRequest request = WIRE__STREAM_REQUEST__INIT;
    prepare.plan = preparation.slot;
    prepare.program = (char *)preparation.program;
    prepare.variant = preparation.variant ? (char *)preparation.variant : "";
    prepare.describe_only = preparation.describe_only;
    prepare.n_inputs = 1;
    prepare.inputs = inputs;
    request.kind_case = WIRE__STREAM_REQUEST__KIND_PREPARE;
    request.prepare = &prepare;
    client_ask(client, &request);
}

const Wire__StreamReply *client_receive(struct client *client, struct frame *frame)
{
    receive(client->socket, &wire__stream_reply__descriptor, frame);
    return (const Wire__StreamReply *)frame->message;
}

enum status client_reply(struct client *client)
{
    struct frame frame;
    const Wire__StreamReply *reply = client_receive(client, &frame);
    enum status status =
        reply->kind_case == WIRE__STREAM_REPLY__KIND_FAILURE ? reply->failure->status : STATUS_OK;
    frame_free(&frame);
    return status;
}

void client_write(struct client *client, enum call_kind kind, uint64_t plan_or_piece,
                  struct ring_argument x, struct ring_argument out)
{
    client->ring->calls[client->submitted++ % RING_SLOTS] = (struct ring_call){
        .kind = kind,
        .plan = (uint32_t)plan_or_piece,
        .piece = plan_or_piece,
        .arguments = {x, out},
    };
    client->ring->submitted.count = client->submitted;
}

void client_ring(struct client *client)
{
    Wire__StreamRequest bell = WIRE__STREAM_REQUEST__INIT;
    bell.bell = 1;
    /* This fails where the worker has seen the count without it, and hung up. */
    if (ring_publish(&client->ring->submitted, client->submitted))
        frame_send(client->socket, &bell.base, NULL, 0);
}

const struct ring_result *client_finish(struct client *client)
{
    client_ring(client);
    for (int i = 0;
         i < 10 * PATIENCE_MS && ring_count(&client->ring->finished) != client->submitted; i++)
        usleep(100);
    assert_int_equal(ring_count(&client->ring->finished), client->submitted);
    return &client->ring->results[(client->submitted - 1) % RING_SLOTS];
}
