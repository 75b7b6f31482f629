/* One client stream: its ring (stream.c) and the requests on its socket (requests.c). */
#ifndef KILN_WORKER_STREAM_H
#define KILN_WORKER_STREAM_H

#include "daemon/common/channel.h"
#include "daemon/worker/connection.h"
#include "daemon/worker/plans.h"
#include "daemon/worker/scheduler.h"
#include "proto/ring.h"

struct stream {
    struct list polled_link; /* in no list while the stream relies on its doorbell */
    struct ring *ring;
    uint64_t admitted; /* kept here, as the client can write the ring's counts */
    uint64_t published;
    uint64_t messages;  /* the ring's hint, as it was last seen */
    uint64_t active_ns; /* when a call last came or went */
    bool closing;
    bool channel_closed;

    struct worker *worker;
    struct worker_connection *connection;
    struct list connection_link;
    struct list timed_link;
    struct tenant *tenant;
    uint32_t uid;
    uint32_t pid;
    struct queue queue;
    struct open_feed *feed;

    struct channel channel;
    struct plan_waiter preparing;
    uint32_t preparing_slot;
    struct listing *listing;
    struct list promotions;
    struct frame postponed; /* a request that came while another awaited its reply */
    struct prepared *plans[LIMIT_STREAM_PLANS];
};

/* Success takes the socket. `ring_fd` stays the caller's. */
enum status stream_open(struct worker_connection *connection, struct tenant *tenant, uint32_t pid,
                        int socket, int ring_fd, struct failure *failure);
/* Drops the calls that are not launched. The stream is freed later, once the others have ended. */
void stream_close(struct stream *stream);

/* Starts to bring the ring's new calls into this core's cache. */
void stream_prefetch(const struct stream *stream);
/* Submits the ring's new calls, and says whether there were any. It may close the stream. */
bool stream_admit(struct stream *stream, uint64_t now_ns);
/* Serves the requests that the ring says have come, and says whether any had. It may close the
   stream. */
bool stream_read_requests(struct stream *stream);
/* Publishes finished calls' results. False for a stream that is closing, which it may free. */
bool stream_publish(struct stream *stream, uint64_t now_ns);
/* Follows each stream_publish() that gave true. */
void stream_wake_client(struct stream *stream);
/* Launches no more of the ring's call with that number, if it has been admitted. */
void stream_cancel(struct stream *stream, uint64_t number);
/* Goes back to the doorbell, unless a call has just come. */
void stream_park(struct stream *stream);

enum status stream_find_plan(const struct stream *stream, uint32_t slot, struct prepared **prepared,
                             struct failure *failure);
void stream_end_feed(struct stream *stream);

/* requests.c. A request that is not a doorbell gets its reply, now or later. */
void stream_serve_request(struct stream *stream, struct frame *frame);
void stream_reply(struct stream *stream, const Wire__StreamReply *message);
void stream_reply_failure(struct stream *stream, const struct failure *failure);
/* Follows each reply that comes later. */
void stream_serve_postponed(struct stream *stream);

static inline bool stream_owes_reply(const struct stream *stream)
{
    return stream->preparing.awaited || stream->listing;
}

#endif
