/* A connection: its control socket, its errors, and the handles that it owns. */
#ifndef KILN_LIB_CONNECTION_H
#define KILN_LIB_CONNECTION_H

#include "client/lib/patience.h"
#include "proto/convert.h"
#include "proto/frame.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>
#include <sys/un.h>

enum {
    /* A call that copies up to this much gains nothing by going in pieces. */
    WHOLE_CALL_BYTES = 1 << 20,
    CONNECT_ATTEMPTS = 4, /* a daemon that is exiting may hang up before its welcome */
    /*
     * The library stores the connection's epoch above this bit of each worker generation. One
     * comparison for each buffer then detects both a new worker and a new daemon.
     */
    EPOCH_SHIFT = 32,
};

struct kiln_connection {
    bool *mark; /* true; its page is zeroed in a forked child, which is how a fork is detected */
    int socket; /* -1 where connecting failed */
    struct sockaddr_un address;
    char *device;
    char *model;
    char *uuid;
    bool started_daemon;
    _Atomic bool daemon_is_older; /* its release, than this library's */
    uint64_t spin_ns;
    uint64_t whole_call_bytes;
    kiln_waiting_fn *waiting;
    void *waiting_context;
    int64_t waiting_thread;
    struct thread_error *_Atomic errors;

    pthread_mutex_t control_lock; /* held from a request to its reply */
    uint64_t last_buffer_id;
    uint32_t epoch;             /* how many times it has reconnected */
    _Atomic bool reply_is_owed; /* to a request whose sender stopped waiting */
    uint64_t unwanted_buffer;   /* the id of a buffer that such a request made, or 0 */

    pthread_mutex_t trim_lock; /* held to trim streams, and to unlink one */
    pthread_mutex_t list_lock;
    LIST_HEAD(, kiln_stream) streams;
    LIST_HEAD(, kiln_buffer) buffers;
    LIST_HEAD(, kiln_buffer) released; /* unmapped, and the daemon is yet to be told */
};

static inline bool connection_is_inherited(const kiln_connection *connection)
{
    return connection->mark && !*connection->mark;
}

/* Refuses a connection that is NULL, was inherited through fork(), or failed to connect. */
enum status connection_check(const kiln_connection *connection, struct failure *failure);

/* Ends a public call: keeps a failure for kiln_error(). `connection` may be NULL. */
kiln_status connection_report(kiln_connection *connection, enum status status,
                              const struct failure *failure);
void connection_free_errors(kiln_connection *connection);

/* False in a child that was forked while another thread was changing the lists. */
bool connection_lock_lists(kiln_connection *connection);

struct control_call {
    Wire__Request request;
    const int *fd;           /* sent along, if there is one; stays the caller's */
    uint64_t *new_buffer_id; /* a field of the request, which gets the next id */
    kiln_buffer *subject;    /* the buffer that the request is about, if any */
    uint64_t *subject_id;    /* the field that gets its id */
    Wire__Reply__KindCase expected;
};

#define CONTROL_CALL(KIND, field, message, REPLY)                        \
    {                                                                    \
        .request = {PROTOBUF_C_MESSAGE_INIT(&wire__request__descriptor), \
                    WIRE__REQUEST__KIND_##KIND,                          \
                    {.field = (message)}},                               \
        .expected = WIRE__REPLY__KIND_##REPLY                            \
    }

/* Asks kilnd, or its successor if it has gone. After a success the caller frees `reply`, unless it
 * is NULL. */
enum status control_ask(kiln_connection *connection, const struct control_call *call,
                        struct frame *reply, struct failure *failure);

/* Tells kilnd of the released buffers, if it answers promptly. Otherwise the next request does. */
void control_send_releases(kiln_connection *connection);
/* The same, however long it takes. */
enum status control_await_releases(kiln_connection *connection, struct failure *failure);

/* Takes the control lock. If that fails, the caller does not hold it. */
enum status control_lock(struct patience *patience, struct failure *failure);
/* Asks once, with no retry. The caller holds the control lock, and no reply is owed. */
enum status control_ask_locked(struct patience *patience, const struct control_call *call,
                               struct frame *reply, struct failure *failure);
/* Says hello on a new socket. After a success the caller frees `welcome`. */
enum status control_greet(struct patience *patience, int socket, const char *device,
                          struct frame *welcome, struct failure *failure);

/*
 * With the control lock held: waits until the daemon has hung up, and connects to the next. After
 * a failure, the caller may no longer hold the lock.
 */
enum status connection_renew(struct patience *patience, struct failure *failure);

static inline const Wire__Reply *control_reply(const struct frame *reply)
{
    return (const Wire__Reply *)reply->message;
}

/* Describes a failed frame_send() or frame_receive(). A hang-up is STATUS_DISCONNECTED. */
enum status fail_transport(struct failure *failure, int error);

static inline bool status_is_lack_of_room(enum status status)
{
    return status == STATUS_LIMIT || status == STATUS_NO_MEMORY;
}

/* A quota's refusal names its flag, which ends as "-plan-bytes" does. */
static inline bool is_refusal_by(enum status status, const struct failure *failure,
                                 const char *flag_ending)
{
    return status == STATUS_LIMIT && strstr(failure->message, flag_ending);
}

#endif
