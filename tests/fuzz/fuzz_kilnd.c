/*
 * kilnd's control requests. One daemon runs on a thread, with a socket in a folder of its own.
 * After each input it must have its first worker still, and hold nothing of the clients that have
 * gone.
 */
#include "proto/failure.h"
#include "tests/fuzz/script.h"

#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <grp.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#undef fail /* cmocka has one too */
#include <cmocka.h>

/* The others leave. */
enum control_action {
    ASK,     /* sends the packet, and reads every reply that is due */
    SEND,    /* only sends it */
    ENCLOSE, /* a memfd of this size and these seals goes with the next packet */
    ENCLOSE_SOCKET,
};

enum {
    MAX_UNREAD = 16 /* so that no socket fills */
};

struct control_client {
    int socket; /* -1 until it is next needed */
    uint32_t replies_due;
    uint32_t fd_count;
    int fds[FRAME_MAX_FDS];
};

static struct sockaddr_un address = {AF_UNIX, ""};
static int inspector = -1;

/* The build gives kilnd's main() this name. */
int kilnd_main(int argc, char **argv);

/* Keeps made-up names away from the machine's name services. */
struct group *getgrnam(const char *name)
{
    static struct group own;
    own.gr_gid = getegid();
    return strcmp(name, "own") == 0 ? &own : NULL;
}

static void *run_daemon(void *unused)
{
    char *arguments[] = {"kilnd", "--socket", address.sun_path, "--device", "cpu", NULL};
    fail_msg("kilnd ended, with status %d", kilnd_main(5, arguments));
    return unused;
}

static int dial(void)
{
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    while (connect(fd, (const struct sockaddr *)&address, sizeof address) != 0)
        usleep(1000);
    return fd;
}

/* `kind` is a request's, and `body` the message that goes with it. The caller frees the frame. */
static const Wire__Reply *inspect(Wire__Request__KindCase kind, void *body, struct frame *frame)
{
    Wire__Request request = WIRE__REQUEST__INIT;
    request.kind_case = kind;
    request.hello = body;
    assert_int_equal(frame_send(inspector, &request.base, NULL, 0), 0);
    assert_int_equal(frame_receive(inspector, &wire__reply__descriptor, 0, frame), 0);
    const Wire__Reply *reply = (const Wire__Reply *)frame->message;
    if (reply->kind_case == WIRE__REPLY__KIND_FAILURE)
        fail_msg("%s", reply->failure->message);
    return reply;
}

static void start_daemon(void)
{
    char folder[sizeof address.sun_path - 8];
    const char *scratch = getenv("TMPDIR");
    (void)snprintf(folder, sizeof folder, "%s/XXXXXX", scratch ? scratch : "/tmp");
    assert_non_null(mkdtemp(folder));
    (void)snprintf(address.sun_path, sizeof address.sun_path, "%s/socket", folder);
    unsetenv("NOTIFY_SOCKET");
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, run_daemon, NULL), 0);

    struct frame frame;
    Wire__Hello hello = WIRE__HELLO__INIT;
    hello.version = PROTOCOL_VERSION;
    inspector = dial();
    inspect(WIRE__REQUEST__KIND_HELLO, &hello, &frame);
    frame_free(&frame);
}

static void remove_names(void)
{
    struct frame page;
    struct frame done;
    Wire__ListNamed list = WIRE__LIST_NAMED__INIT;
    const Wire__Names *names = inspect(WIRE__REQUEST__KIND_LIST_NAMED, &list, &page)->names;
    for (size_t i = 0; i < names->n_names; i++) {
        Wire__Name name = WIRE__NAME__INIT;
        name.name = names->names[i]->name;
        inspect(WIRE__REQUEST__KIND_REMOVE_NAMED, &name, &done);
        frame_free(&done);
    }
    frame_free(&page);
}

static bool is_idle(void)
{
    struct frame frame;
    Wire__Empty empty = WIRE__EMPTY__INIT;
    const Wire__DeviceStatus *cpu =
        inspect(WIRE__REQUEST__KIND_STATUS, &empty, &frame)->status->devices[0];
    assert_string_equal(cpu->state, "ready");
    assert_int_equal(cpu->restarts, 0);
    bool idle = cpu->connections == 1 && !cpu->device_bytes && !cpu->host_bytes;
    frame_free(&frame);
    return idle;
}

static void close_enclosures(struct control_client *client)
{
    while (client->fd_count)
        close(client->fds[--client->fd_count]);
}

static void hang_up(struct control_client *client)
{
    close_enclosures(client);
    if (client->socket >= 0)
        close(client->socket);
    *client = (struct control_client){.socket = -1};
}

static void enclose(struct control_client *client, const struct script_step *step)
{
    if (client->fd_count == FRAME_MAX_FDS)
        return;
    int fd = step->action == ENCLOSE ? memfd_create("buffer", MFD_CLOEXEC | MFD_ALLOW_SEALING)
                                     : dup(client->socket);
    /* The daemon must cope whether or not these work. */
    if (ftruncate(fd, (off_t)step_number(step, 0)) == 0)
        (void)fcntl(fd, F_ADD_SEALS, (int)step_number(step, 1));
    client->fds[client->fd_count++] = fd;
}

static void read_due_replies(struct control_client *client)
{
    for (struct frame frame; client->replies_due; client->replies_due--) {
        assert_int_equal(frame_receive(client->socket, &wire__reply__descriptor, 0, &frame), 0);
        const Wire__Reply *reply = (const Wire__Reply *)frame.message;
        assert_int_not_equal(reply->kind_case, WIRE__REPLY__KIND__NOT_SET);
        if (reply->kind_case == WIRE__REPLY__KIND_FAILURE)
            check_refusal(reply->failure->status, reply->failure->message);
        frame_free(&frame);
    }
}

static void send_request(struct control_client *client, const struct script_step *step)
{
    Wire__Request *request = wire__request__unpack(NULL, step->length, step->bytes);
    bool stops = request && request->kind_case == WIRE__REQUEST__KIND_STOP;
    if (request)
        wire__request__free_unpacked(request, NULL);
    if (stops)
        return;
    assert_int_equal(
        frame_send_packed(client->socket, step->bytes, step->length, client->fds, client->fd_count),
        0);
    close_enclosures(client);
    client->replies_due++;
    if (step->length == 0) /* which counts as a hang-up */
        hang_up(client);
    else if (step->action == ASK || client->replies_due > MAX_UNREAD)
        read_due_replies(client);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct control_client clients[CLIENT_COUNT] = {{.socket = -1}, {.socket = -1}};
    if (inspector < 0)
        start_daemon();
    int descriptors = count_descriptors();
    for (struct script_step step; script_next(&data, &size, &step);) {
        struct control_client *client = &clients[step.client];
        if (client->socket < 0)
            client->socket = dial();
        if (step.action < SENDING_ACTIONS)
            send_request(client, &step);
        else if (step.action <= ENCLOSE_SOCKET)
            enclose(client, &step);
        else
            hang_up(client);
    }
    for (uint32_t i = 0; i < CLIENT_COUNT; i++)
        hang_up(&clients[i]);
    /* What is never given back shows as a timeout. */
    do
        remove_names();
    while (!is_idle() || count_descriptors() > descriptors);
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    return script_mutate(&wire__request__descriptor, data, size, max_size, seed);
}
