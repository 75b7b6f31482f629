/*
 * Frames over a packet socket in a libuv loop. Embed a channel in its owner, and find the owner
 * with container_of(). Handlers run only from the loop, channel_read() and channel_drain(); they
 * may send, pause and close.
 */
#ifndef KILN_DAEMON_COMMON_CHANNEL_H
#define KILN_DAEMON_COMMON_CHANNEL_H

#include "daemon/common/list.h"
#include "proto/failure.h"
#include "proto/frame.h"

#include <uv.h>

struct channel;

struct channel_class {
    const ProtobufCMessageDescriptor *incoming;
    /*
     * Reads nothing while a message is queued, which bounds the queue of a peer that does not read.
     * For the side that answers clients; two such ends would deadlock.
     */
    bool back_pressure;

    /* The frame is freed afterwards. To keep it, copy the struct and zero the original. */
    void (*on_frame)(struct channel *channel, struct frame *frame);
    /* A packet was dropped (malformed, too large, too many descriptors); the channel goes on. */
    void (*on_bad_frame)(struct channel *channel, const struct failure *failure);
    /* The peer has gone, or the socket is broken. Comes once, also while paused; close now. */
    void (*on_hangup)(struct channel *channel);
    /* Optional. The channel's memory may be freed. */
    void (*on_closed)(struct channel *channel);
};

struct channel {
    uv_poll_t poll;
    const struct channel_class *class;
    struct list queue;
    int socket;
    int events;
    bool paused;
    bool ended; /* hung up or closed */
};

/*
 * Starts reading. Returns 0 and owns the socket, or a negative errno, in which case the socket is
 * still the caller's and the channel needs no closing.
 */
int channel_open(struct channel *channel, uv_loop_t *loop, int socket,
                 const struct channel_class *class);

/*
 * Sends now, or queues a copy. The descriptors stay the caller's. Returns 0 or a negative errno;
 * -EPIPE means that the peer has gone, which on_hangup reports as well.
 */
int channel_send(struct channel *channel, const ProtobufCMessage *message, const int *fds,
                 uint32_t fd_count);
/* True while messages wait for room in the socket. */
bool channel_is_backed_up(const struct channel *channel);

void channel_pause(struct channel *channel);
void channel_resume(struct channel *channel);
/* Handles a few frames, if they have arrived, as one turn of the loop does. */
void channel_read(struct channel *channel);
/* Handles every frame that has arrived, without waiting for the loop. */
void channel_drain(struct channel *channel);

/* Drops what is queued and closes the socket. Only on_closed follows. May be called again. */
void channel_close(struct channel *channel);

#endif
