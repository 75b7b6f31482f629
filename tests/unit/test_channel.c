#include "daemon/common/channel.h"
#include "proto/kiln.pb-c.h"
#include "tests/unit/sockets.h"

static struct fixture {
    struct channel channel;
    struct channel_class class;
    struct sockets *sockets;
    uint64_t frames, last_id, bad_frames, hangups, closes;
    bool closes_on_frame;
} seen;

static void on_frame(struct channel *channel, struct frame *frame)
{
    seen.frames++;
    seen.last_id = ((Wire__BufferId *)frame->message)->id;
    if (seen.closes_on_frame)
        channel_close(channel);
}

static void on_bad_frame(struct channel *channel, const struct failure *failure)
{
    (void)channel;
    assert_int_equal(failure->status, STATUS_PROTOCOL);
    seen.bad_frames++;
}

static void on_hangup(struct channel *channel)
{
    (void)channel;
    seen.hangups++;
}

static void on_closed(struct channel *channel)
{
    (void)channel;
    seen.closes++;
}

static void turn(void)
{
    uv_run(uv_default_loop(), UV_RUN_NOWAIT);
}

static int open_channel(void **state)
{
    sockets_open(state);
    seen = (struct fixture){
        .class = {&wire__buffer_id__descriptor, true, on_frame, on_bad_frame, on_hangup, on_closed},
        .sockets = *state};
    int socket = seen.sockets->near;
    seen.sockets->near = -1;
    return channel_open(&seen.channel, uv_default_loop(), socket, &seen.class);
}

static int close_channel(void **state)
{
    channel_close(&seen.channel);
    turn();
    assert_int_equal(seen.closes, 1);
    return sockets_close(state);
}

static void peer_sends(uint64_t id)
{
    Wire__BufferId message = WIRE__BUFFER_ID__INIT;
    message.id = id;
    assert_int_equal(frame_send(seen.sockets->far, &message.base, NULL, 0), 0);
}

static void peer_leaves(void)
{
    close(seen.sockets->far);
    seen.sockets->far = -1;
}

static void channel_sends(uint64_t id, uint32_t fd_count)
{
    Wire__BufferId message = WIRE__BUFFER_ID__INIT;
    message.id = id;
    int fd = dup(STDERR_FILENO);
    assert_int_equal(channel_send(&seen.channel, &message.base, &fd, fd_count), 0);
    close(fd);
}

/* Returns the number of messages. The last is queued, with a descriptor. */
static uint64_t back_up(void)
{
    uint64_t count = 0;
    while (!channel_is_backed_up(&seen.channel))
        channel_sends(++count, 0);
    channel_sends(++count, 1);
    return count;
}

static void queued_messages_arrive_in_order_and_reading_waits_for_them(void **state)
{
    (void)state;
    uint64_t count = back_up();
    peer_sends(1);
    turn();
    assert_int_equal(seen.frames, 0);

    for (uint64_t id = 1; id <= count; id++) {
        struct frame frame;
        assert_int_equal(
            frame_receive(seen.sockets->far, &wire__buffer_id__descriptor, MSG_DONTWAIT, &frame),
            0);
        assert_int_equal(((Wire__BufferId *)frame.message)->id, id);
        assert_int_equal(frame.fd_count, id == count);
        frame_free(&frame);
        turn();
    }
    assert_int_equal(seen.frames, 1);
}

static void without_back_pressure_reading_goes_on(void **state)
{
    (void)state;
    seen.class.back_pressure = false;
    back_up();
    peer_sends(1);
    turn();
    assert_int_equal(seen.frames, 1);
}

static void a_paused_channel_reads_nothing_but_sees_a_hang_up(void **state)
{
    (void)state;
    channel_pause(&seen.channel);
    peer_sends(1);
    turn();
    assert_int_equal(seen.frames, 0);
    channel_resume(&seen.channel);
    turn();
    assert_int_equal(seen.frames, 1);

    channel_pause(&seen.channel);
    peer_leaves();
    turn();
    turn();
    assert_int_equal(seen.hangups, 1);
}

static void last_words_are_heard_from_a_peer_that_left_messages_unread(void **state)
{
    (void)state;
    channel_sends(1, 0);
    peer_sends(7);
    peer_leaves();
    turn();
    assert_int_equal(seen.last_id, 7);
    assert_int_equal(seen.hangups, 1);
}

static void a_bad_frame_does_not_end_the_channel(void **state)
{
    (void)state;
    assert_int_equal(send(seen.sockets->far, "\xff", 1, 0), 1);
    peer_sends(7);
    turn();
    assert_int_equal(seen.bad_frames, 1);
    assert_int_equal(seen.last_id, 7);
}

static void nothing_follows_a_close_from_a_handler(void **state)
{
    (void)state;
    seen.closes_on_frame = true;
    peer_sends(1);
    peer_sends(2);
    peer_leaves();
    turn();
    assert_int_equal(seen.frames, 1);
    assert_int_equal(seen.hangups, 0);
}

/* libuv keeps descriptors of its own, which must be open before any are counted. */
static int open_loop(void **state)
{
    (void)state;
    return uv_default_loop() ? 0 : -1;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, open_channel, close_channel)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(queued_messages_arrive_in_order_and_reading_waits_for_them),
        TEST(without_back_pressure_reading_goes_on),
        TEST(a_paused_channel_reads_nothing_but_sees_a_hang_up),
        TEST(last_words_are_heard_from_a_peer_that_left_messages_unread),
        TEST(a_bad_frame_does_not_end_the_channel),
        TEST(nothing_follows_a_close_from_a_handler),
    };
    return cmocka_run_group_tests(tests, open_loop, NULL);
}
