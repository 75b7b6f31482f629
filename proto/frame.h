/* One protobuf message and its descriptors as one packet. */
#ifndef KILN_PROTO_FRAME_H
#define KILN_PROTO_FRAME_H

#include "proto/limits.h"

#include <protobuf-c/protobuf-c.h>

enum {
    PROTOCOL_VERSION = 1,
    FRAME_MAX_FDS = 2
};

struct frame {
    ProtobufCMessage *message;
    uint32_t fd_count;
    int fds[FRAME_MAX_FDS];
};

/*
 * Returns 0 or a negative errno: -EMSGSIZE past LIMIT_MESSAGE_BYTES, -EAGAIN where the socket is
 * full and does not block. The descriptors stay the caller's.
 */
int frame_send(int socket, const ProtobufCMessage *message, const int *fds, uint32_t fd_count);
/* The same, for a message that is packed already. */
int frame_send_packed(int socket, const void *bytes, size_t length, const int *fds,
                      uint32_t fd_count);

/*
 * Returns 0 or a negative errno: -ECONNRESET at a hang-up, -EAGAIN, -EMSGSIZE, -EBADMSG for what
 * does not unpack, -ETOOMANYREFS for too many descriptors and -EMFILE for ones that did not fit in
 * this process. A failure leaves nothing open. `flags` are recvmsg()'s.
 */
int frame_receive(int socket, const ProtobufCMessageDescriptor *type, int flags,
                  struct frame *frame);

/* Moves a descriptor out of the frame. */
int frame_take_fd(struct frame *frame, uint32_t index);
/* Frees the message, and closes the descriptors that were not taken. */
void frame_free(struct frame *frame);

#endif
