/*
 * A worker's stream requests and ring records. Each input gets a new worker, on a thread, for which
 * this file plays kilnd. When it is hung up on, the worker must let go of everything and return.
 */
#include "proto/ring.h"
#include "tests/fuzz/backend.h"
#include "tests/fuzz/script.h"

#include <errno.h>
#include <getopt.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>
#include <uv.h>

#undef fail /* cmocka has one too */
#include <cmocka.h>

enum stream_action {
    ASK,    /* sends the packet, and reads every reply that is due */
    SEND,   /* only sends it */
    WRITE,  /* a call: its kind, plan and piece, and then its arguments' words */
    SUBMIT, /* publishes the calls; with a number that is not 0, waits a while for them */
    POKE,   /* an index, and a value for that word of the cursors or of the last call */
    REVOKE, /* a buffer's id */
    HOLD,   /* stops launches from ending, or lets them again */
    LEAVE,
};

enum {
    WORKER_SOCKET = 3,
    BUFFER_COUNT = 5,
    MAX_UNREAD = 32, /* so that no socket fills */
    MAX_WAITS = 20,
};

struct stream_client {
    int socket; /* -1 until it is next needed */
    struct ring *ring;
    uint64_t written;
    uint32_t replies_due;
};

struct fuzz_session {
    int orders;
    uint64_t serial;
    struct stream_client clients[CLIENT_COUNT];
};

/* Before libFuzzer can take the descriptor. */
__attribute__((constructor)) static void reserve_worker_socket(void)
{
    assert_int_equal(dup2(STDERR_FILENO, WORKER_SOCKET), WORKER_SOCKET);
}

static void *run_worker(void *unused)
{
    char *arguments[] = {"worker", "--spin-us", "0", NULL};
    optind = 0;
    assert_int_equal(worker_main(&watchful_backend, 3, arguments), EXIT_SUCCESS);
    return unused;
}

static void send_order(struct fuzz_session *session, Wire__Order *order, const int *fds,
                       uint32_t count)
{
    order->serial = ++session->serial;
    assert_int_equal(frame_send(session->orders, &order->base, fds, count), 0);
}

/* For the last `count` orders. The reports of revokes come when they like, and are passed over. */
static void await_reports(struct fuzz_session *session, uint64_t count)
{
    for (uint64_t first = session->serial + 1 - count; count > 0;) {
        struct frame frame;
        assert_int_equal(frame_receive(session->orders, &wire__report__descriptor, 0, &frame), 0);
        const Wire__Report *report = (const Wire__Report *)frame.message;
        assert_int_not_equal(report->kind_case, WIRE__REPORT__KIND_FAILURE);
        count -= report->serial >= first;
        frame_free(&frame);
    }
}

/* Buffer 1 is plain, 2 is named, 3 is read-only, 4 is the memory of 1 again, and 5 is empty. */
static void grant_buffers(struct fuzz_session *session)
{
    int fd = memfd_create("buffer", 0);
    for (uint64_t id = 1; id <= BUFFER_COUNT; id++) {
        Wire__Grant grant = WIRE__GRANT__INIT;
        Wire__Order order = WIRE__ORDER__INIT;
        grant.connection = 1;
        grant.buffer = id;
        grant.memory = id == 4 ? 1 : id;
        grant.size = id == 5 ? 0 : 16384;
        grant.host = id != 2;
        grant.read_only = id == 3;
        grant.named = id == 2;
        order.kind_case = WIRE__ORDER__KIND_GRANT;
        order.grant = &grant;
        send_order(session, &order, &fd, 1);
    }
    await_reports(session, BUFFER_COUNT);
    close(fd);
}

static void revoke_buffer(struct fuzz_session *session, uint64_t id)
{
    Wire__Revoke revoke = WIRE__REVOKE__INIT;
    Wire__Order order = WIRE__ORDER__INIT;
    revoke.connection = 1;
    revoke.buffer = id;
    order.kind_case = WIRE__ORDER__KIND_REVOKE;
    order.revoke = &revoke;
    send_order(session, &order, NULL, 0);
}

static void open_stream(struct fuzz_session *session, struct stream_client *client)
{
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
    int fds[] = {ends[1], memfd_create("ring", 0)};
    assert_int_equal(ftruncate(fds[1], sizeof(struct ring_file)), 0);
    *client = (struct stream_client){
        ends[0],
        .ring = mmap(NULL, sizeof *client->ring, PROT_READ | PROT_WRITE, MAP_SHARED, fds[1], 0)};

    Wire__AddStream add = WIRE__ADD_STREAM__INIT;
    Wire__Order order = WIRE__ORDER__INIT;
    add.connection = 1;
    add.account = (uint32_t)(client - session->clients);
    add.uid = geteuid() + add.account;
    order.kind_case = WIRE__ORDER__KIND_ADD_STREAM;
    order.add_stream = &add;
    send_order(session, &order, fds, 2);
    await_reports(session, 1);
    close(fds[0]);
    close(fds[1]);
}

static void leave(struct stream_client *client)
{
    if (client->socket < 0)
        return;
    close(client->socket);
    munmap(client->ring, sizeof *client->ring);
    client->socket = -1;
}

static void read_replies(struct stream_client *client)
{
    struct frame frame;
    while (client->replies_due) {
        int error = frame_receive(client->socket, &wire__stream_reply__descriptor, 0, &frame);
        if (error) {
            assert_int_equal(error, -ECONNRESET);
            leave(client);
            return;
        }
        const Wire__StreamReply *reply = (const Wire__StreamReply *)frame.message;
        if (reply->kind_case == WIRE__STREAM_REPLY__KIND_FAILURE)
            check_refusal(reply->failure->status, reply->failure->message);
        client->replies_due -= reply->kind_case != WIRE__STREAM_REPLY__KIND__NOT_SET;
        frame_free(&frame);
    }
}

static void send_packet(struct stream_client *client, const struct script_step *step)
{
    Wire__StreamRequest *request = wire__stream_request__unpack(NULL, step->length, step->bytes);
    client->replies_due += !request || request->kind_case || !request->bell;
    if (request)
        wire__stream_request__free_unpacked(request, NULL);
    (void)frame_send_packed(client->socket, step->bytes, step->length, NULL, 0);
    if (step->action == ASK || client->replies_due > MAX_UNREAD)
        read_replies(client);
}

static void write_call(struct stream_client *client, const struct script_step *step)
{
    struct ring_call *call = &client->ring->calls[client->written++ % RING_SLOTS];
    *call = (struct ring_call){.kind = (uint32_t)step_number(step, 0),
                               .plan = (uint32_t)step_number(step, 1),
                               .piece = step_number(step, 2)};
    for (size_t i = 0; i < (size_t)2 * LIMIT_ARGUMENTS; i++)
        call->arguments[i / 2].words[i % 2] = step_number(step, 3 + i);
}

static void submit(struct stream_client *client, bool waits)
{
    Wire__StreamRequest bell = WIRE__STREAM_REQUEST__INIT;
    bell.bell = 1;
    if (ring_publish(&client->ring->submitted, client->written))
        (void)frame_send(client->socket, &bell.base, NULL, 0);
    /* Not for ever: a call may be held, or vast. */
    for (int i = 0; waits && i < MAX_WAITS && ring_count(&client->ring->finished) < client->written;
         i++)
        usleep(20);
}

static void poke(struct stream_client *client, uint64_t index, uint64_t value)
{
    struct ring *ring = client->ring;
    bool in_call = index & 1;
    void *words = in_call ? &ring->calls[(client->written - 1) % RING_SLOTS] : (void *)ring;
    size_t bytes = in_call ? offsetof(struct ring_call, arguments) : offsetof(struct ring, calls);
    ((volatile uint64_t *)words)[index / 2 % (bytes / sizeof value)] = value;
}

static void take_step(struct fuzz_session *session, const struct script_step *step)
{
    struct stream_client *client = &session->clients[step->client];
    uint64_t number = step_number(step, 0);
    if (client->socket < 0)
        open_stream(session, client);
    switch ((enum stream_action)step->action) {
    case ASK:
    case SEND:
        send_packet(client, step);
        break;
    case WRITE:
        write_call(client, step);
        break;
    case SUBMIT:
        submit(client, number != 0);
        break;
    case POKE:
        poke(client, number, step_number(step, 1));
        break;
    case REVOKE:
        revoke_buffer(session, number);
        break;
    case HOLD:
        launches_are_held = !launches_are_held;
        break;
    case LEAVE:
        leave(client);
        break;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    assert_non_null(uv_default_loop()); /* libuv keeps a few descriptors from its first use on */
    int descriptors = count_descriptors();
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
    assert_int_equal(dup2(ends[1], WORKER_SOCKET), WORKER_SOCKET);
    close(ends[1]);
    struct fuzz_session session = {ends[0], .clients = {{.socket = -1}, {.socket = -1}}};
    pthread_t worker;
    assert_int_equal(pthread_create(&worker, NULL, run_worker, NULL), 0);

    grant_buffers(&session);
    for (struct script_step step; script_next(&data, &size, &step);)
        take_step(&session, &step);

    launches_are_held = false;
    close(session.orders);
    assert_int_equal(pthread_join(worker, NULL), 0);
    for (uint32_t i = 0; i < CLIENT_COUNT; i++)
        leave(&session.clients[i]);
    reserve_worker_socket();
    assert_int_equal(count_descriptors(), descriptors);
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    return script_mutate(&wire__stream_request__descriptor, data, size, max_size, seed);
}
