#include "proto/frame.h"

#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* Doorbells and most other messages need no allocation. */
enum {
    SMALL_PACKET = 1024
};

union control {
    struct cmsghdr header;
    /* One spare, to tell a sender's excess from this process running out of descriptors. */
    char bytes[CMSG_SPACE((FRAME_MAX_FDS + 1) * sizeof(int))];
};

int frame_send_packed(int socket, const void *bytes, size_t length, const int *fds,
                      uint32_t fd_count)
{
    union control control;
    struct iovec data = {(void *)bytes, length};
    struct msghdr packet = {.msg_iov = &data, .msg_iovlen = 1};

    if (length > LIMIT_MESSAGE_BYTES)
        return -EMSGSIZE;
    if (fd_count > FRAME_MAX_FDS)
        return -ETOOMANYREFS;
    if (fd_count) {
        memset(&control, 0, sizeof control);
        packet.msg_control = &control;
        packet.msg_controllen = CMSG_SPACE(fd_count * sizeof(int));
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        control.header.cmsg_len = CMSG_LEN(fd_count * sizeof(int));
        memcpy(CMSG_DATA(&control.header), fds, fd_count * sizeof(int));
    }
    return TEMP_FAILURE_RETRY(sendmsg(socket, &packet, MSG_NOSIGNAL)) < 0 ? -errno : 0;
}

int frame_send(int socket, const ProtobufCMessage *message, const int *fds, uint32_t fd_count)
{
    uint8_t small[SMALL_PACKET];
    size_t length = protobuf_c_message_get_packed_size(message);
    if (length > LIMIT_MESSAGE_BYTES)
        return -EMSGSIZE;
    uint8_t *bytes = length <= sizeof small ? small : malloc(length);
    if (!bytes)
        return -ENOMEM;

    protobuf_c_message_pack(message, bytes);
    int error = frame_send_packed(socket, bytes, length, fds, fd_count);
    if (bytes != small)
        free(bytes);
    return error;
}

static int collect_fds(struct msghdr *packet, struct frame *frame)
{
    int error = packet->msg_flags & MSG_CTRUNC ? -EMFILE : 0;

    for (struct cmsghdr *c = CMSG_FIRSTHDR(packet); c; c = CMSG_NXTHDR(packet, c)) {
        if (c->cmsg_level != SOL_SOCKET || c->cmsg_type != SCM_RIGHTS)
            continue;
        for (size_t i = 0; i < (c->cmsg_len - CMSG_LEN(0)) / sizeof(int); i++) {
            int fd;
            memcpy(&fd, CMSG_DATA(c) + i * sizeof fd, sizeof fd);
            if (frame->fd_count < FRAME_MAX_FDS) {
                frame->fds[frame->fd_count++] = fd;
            } else {
                close(fd);
                error = -ETOOMANYREFS;
            }
        }
    }
    return error;
}

int frame_receive(int socket, const ProtobufCMessageDescriptor *type, int flags,
                  struct frame *frame)
{
    uint8_t small[SMALL_PACKET];
    union control control;
    *frame = (struct frame){0};

    ssize_t length = TEMP_FAILURE_RETRY(recv(socket, NULL, 0, flags | MSG_PEEK | MSG_TRUNC));
    if (length <= 0)
        return length ? -errno : -ECONNRESET;
    /* An oversized packet is read into the small buffer, which drops it. */
    bool fits = length > SMALL_PACKET && length <= LIMIT_MESSAGE_BYTES;
    struct iovec data = {fits ? malloc((size_t)length) : small,
                         fits ? (size_t)length : sizeof small};
    if (!data.iov_base)
        return -ENOMEM;

    struct msghdr packet = {.msg_iov = &data,
                            .msg_iovlen = 1,
                            .msg_control = &control,
                            .msg_controllen = sizeof control};
    length = TEMP_FAILURE_RETRY(recvmsg(socket, &packet, flags | MSG_CMSG_CLOEXEC));
    int error = length < 0 ? -errno : collect_fds(&packet, frame);
    if (!error && packet.msg_flags & MSG_TRUNC)
        error = -EMSGSIZE;
    if (!error) {
        frame->message = protobuf_c_message_unpack(type, NULL, (size_t)length, data.iov_base);
        error = frame->message ? 0 : -EBADMSG;
    }
    if (error)
        frame_free(frame);
    if (fits)
        free(data.iov_base);
    return error;
}

int frame_take_fd(struct frame *frame, uint32_t index)
{
    int fd = frame->fds[index];
    frame->fds[index] = -1;
    return fd;
}

void frame_free(struct frame *frame)
{
    if (frame->message)
        protobuf_c_message_free_unpacked(frame->message, NULL);
    for (uint32_t i = 0; i < frame->fd_count; i++) {
        if (frame->fds[i] >= 0)
            close(frame->fds[i]);
    }
    *frame = (struct frame){0};
}
