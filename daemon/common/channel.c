#include "daemon/common/channel.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

/* So that one busy peer cannot hold the loop. */
enum {
    FRAMES_PER_TURN = 16
};

struct packet {
    struct list link;
    uint32_t fd_count;
    int fds[FRAME_MAX_FDS];
    size_t length;
    uint8_t bytes[];
};

static void on_poll(uv_poll_t *poll, int status, int events);

static void packet_free(struct packet *packet)
{
    for (uint32_t i = 0; i < packet->fd_count; i++)
        close(packet->fds[i]);
    free(packet);
}

static void drop_queue(struct channel *channel)
{
    for (struct list *link; (link = list_pop(&channel->queue));)
        packet_free(container_of(link, struct packet, link));
}

bool channel_is_backed_up(const struct channel *channel)
{
    return !list_is_empty(&channel->queue);
}

static bool wants_frames(const struct channel *channel)
{
    return !channel->ended && !channel->paused &&
           !(channel->class->back_pressure && channel_is_backed_up(channel));
}

static void update_events(struct channel *channel)
{
    int events = UV_DISCONNECT | (wants_frames(channel) ? UV_READABLE : 0) |
                 (channel_is_backed_up(channel) ? UV_WRITABLE : 0);
    if (channel->ended || events == channel->events)
        return;
    channel->events = events;
    uv_poll_start(&channel->poll, events, on_poll);
}

static void hang_up(struct channel *channel)
{
    if (channel->ended)
        return;
    channel->ended = true;
    uv_poll_stop(&channel->poll);
    drop_queue(channel);
    channel->class->on_hangup(channel);
}

static bool describe_bad_frame(int error, struct failure *failure)
{
    switch (error) {
    case -EBADMSG:
        failure_set(failure, STATUS_PROTOCOL, "the message is malformed");
        return true;
    case -EMSGSIZE:
        failure_set(failure, STATUS_LIMIT, "the message is larger than the limit of %d bytes",
                    LIMIT_MESSAGE_BYTES);
        return true;
    case -ETOOMANYREFS:
        failure_set(failure, STATUS_PROTOCOL, "the message carries too many descriptors");
        return true;
    case -EMFILE:
        failure_set(failure, STATUS_LIMIT, "the daemon has run out of file descriptors");
        return true;
    default:
        return false;
    }
}

/* False once there is nothing more to read. */
static bool read_frame(struct channel *channel)
{
    struct frame frame;
    struct failure failure;
    int error = frame_receive(channel->socket, channel->class->incoming, 0, &frame);
    /* A peer that closes with unread messages causes one ECONNRESET. Its last message follows. */
    if (error == -ECONNRESET)
        error = frame_receive(channel->socket, channel->class->incoming, 0, &frame);

    if (!error) {
        channel->class->on_frame(channel, &frame);
        frame_free(&frame);
        return true;
    }
    if (describe_bad_frame(error, &failure)) {
        channel->class->on_bad_frame(channel, &failure);
        return true;
    }
    if (error != -EAGAIN)
        hang_up(channel);
    return false;
}

void channel_read(struct channel *channel)
{
    for (int i = 0; i < FRAMES_PER_TURN && wants_frames(channel) && read_frame(channel); i++)
        continue;
}

void channel_drain(struct channel *channel)
{
    while (wants_frames(channel) && read_frame(channel))
        continue;
}

static void flush_queue(struct channel *channel)
{
    list_for_each (link, &channel->queue) {
        struct packet *packet = container_of(link, struct packet, link);
        int error = frame_send_packed(channel->socket, packet->bytes, packet->length, packet->fds,
                                      packet->fd_count);
        if (error == -EAGAIN)
            break;
        if (error) {
            hang_up(channel);
            return;
        }
        list_remove(link);
        packet_free(packet);
    }
    update_events(channel);
}

static void on_poll(uv_poll_t *poll, int status, int events)
{
    struct channel *channel = container_of(poll, struct channel, poll);

    if (status < 0 || events & UV_DISCONNECT) {
        channel_drain(channel);
        hang_up(channel);
        return;
    }
    if (events & UV_WRITABLE)
        flush_queue(channel);
    channel_read(channel);
}

int channel_open(struct channel *channel, uv_loop_t *loop, int socket,
                 const struct channel_class *class)
{
    *channel = (struct channel){.class = class, .socket = socket};
    list_init(&channel->queue);
    /* This also makes the socket non-blocking. */
    int error = uv_poll_init(loop, &channel->poll, socket);
    if (!error)
        update_events(channel);
    return error;
}

static int enqueue(struct channel *channel, const ProtobufCMessage *message, const int *fds,
                   uint32_t fd_count)
{
    size_t length = protobuf_c_message_get_packed_size(message);
    if (length > LIMIT_MESSAGE_BYTES)
        return -EMSGSIZE;
    if (fd_count > FRAME_MAX_FDS)
        return -ETOOMANYREFS;
    struct packet *packet = malloc(sizeof *packet + length);
    if (!packet)
        return -ENOMEM;

    packet->length = protobuf_c_message_pack(message, packet->bytes);
    for (packet->fd_count = 0; packet->fd_count < fd_count; packet->fd_count++) {
        int copy = fcntl(fds[packet->fd_count], F_DUPFD_CLOEXEC, 0);
        if (copy < 0) {
            int error = -errno;
            packet_free(packet);
            return error;
        }
        packet->fds[packet->fd_count] = copy;
    }
    list_append(&channel->queue, &packet->link);
    update_events(channel);
    return 0;
}

int channel_send(struct channel *channel, const ProtobufCMessage *message, const int *fds,
                 uint32_t fd_count)
{
    if (channel->ended)
        return -EPIPE;
    if (!channel_is_backed_up(channel)) {
        int error = frame_send(channel->socket, message, fds, fd_count);
        if (error != -EAGAIN)
            return error == -ECONNRESET ? -EPIPE : error;
    }
    return enqueue(channel, message, fds, fd_count);
}

void channel_pause(struct channel *channel)
{
    channel->paused = true;
    update_events(channel);
}

void channel_resume(struct channel *channel)
{
    channel->paused = false;
    update_events(channel);
}

static void on_poll_closed(uv_handle_t *handle)
{
    struct channel *channel = container_of(handle, struct channel, poll);
    if (channel->class->on_closed)
        channel->class->on_closed(channel);
}

void channel_close(struct channel *channel)
{
    if (channel->socket < 0)
        return;
    channel->ended = true;
    drop_queue(channel);
    uv_close((uv_handle_t *)&channel->poll, on_poll_closed);
    close(channel->socket);
    channel->socket = -1;
}
