#include "proto/frame.h"
#include "proto/kiln.pb-c.h"
#include "tests/unit/sockets.h"

#include <errno.h>
#include <string.h>
#include <sys/resource.h>

static int receive(const struct sockets *sockets, struct frame *frame)
{
    return frame_receive(sockets->near, &wire__name__descriptor, MSG_DONTWAIT, frame);
}

static int send_name(const struct sockets *sockets, size_t length, const int *fds, uint32_t count)
{
    static char text[LIMIT_MESSAGE_BYTES + 1];
    Wire__Name message = WIRE__NAME__INIT;
    memset(text, 'x', length);
    text[length] = '\0';
    message.name = text;
    return frame_send(sockets->far, &message.base, fds, count);
}

static void assert_receives_name(const struct sockets *sockets, size_t length)
{
    struct frame frame;
    assert_int_equal(receive(sockets, &frame), 0);
    assert_int_equal(strspn(((Wire__Name *)frame.message)->name, "x"), length);
    frame_free(&frame);
}

static void messages_of_every_size_arrive_whole(void **state)
{
    const size_t longest = LIMIT_MESSAGE_BYTES - 4; /* less its tag and length */
    const size_t lengths[] = {1, 1020, 1021, 1022, 70000, longest};
    for (size_t i = 0; i < sizeof lengths / sizeof *lengths; i++) {
        assert_int_equal(send_name(*state, lengths[i], NULL, 0), 0);
        assert_receives_name(*state, lengths[i]);
    }
    assert_int_equal(send_name(*state, longest + 1, NULL, 0), -EMSGSIZE);
}

static void only_a_taken_descriptor_outlives_its_frame(void **state)
{
    const struct sockets *sockets = *state;
    const int fds[] = {sockets->far, sockets->far};
    struct frame frame;
    assert_int_equal(send_name(sockets, 1, fds, 2), 0);
    assert_int_equal(receive(sockets, &frame), 0);
    assert_int_equal(frame.fd_count, 2);

    int taken = frame_take_fd(&frame, 1);
    frame_free(&frame);
    assert_int_equal(fcntl(taken, F_GETFD), FD_CLOEXEC);
    close(taken);
}

static void a_malformed_packet_is_dropped_with_its_descriptor(void **state)
{
    const struct sockets *sockets = *state;
    struct frame frame;
    assert_int_equal(frame_send_packed(sockets->far, "\x0a\x05x", 3, &sockets->far, 1), 0);
    assert_int_equal(receive(sockets, &frame), -EBADMSG);
    assert_int_equal(receive(sockets, &frame), -EAGAIN);
}

static void an_oversized_packet_is_dropped_whole(void **state)
{
    static const char packet[LIMIT_MESSAGE_BYTES + 1];
    const struct sockets *sockets = *state;
    struct frame frame;
    assert_int_equal(send(sockets->far, packet, sizeof packet, 0), sizeof packet);
    assert_int_equal(send_name(sockets, 3, NULL, 0), 0);
    assert_int_equal(receive(sockets, &frame), -EMSGSIZE);
    assert_receives_name(sockets, 3);
}

static void excess_descriptors_are_closed(void **state)
{
    const struct sockets *sockets = *state;
    int fds[10];
    for (size_t i = 0; i < 10; i++)
        fds[i] = sockets->far;
    assert_int_equal(send_name(sockets, 1, fds, FRAME_MAX_FDS + 1), -ETOOMANYREFS);

    union {
        char bytes[CMSG_SPACE(sizeof fds)];
        struct cmsghdr header;
    } control = {{0}};
    control.header.cmsg_len = CMSG_LEN(sizeof fds);
    control.header.cmsg_level = SOL_SOCKET;
    control.header.cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(&control.header), fds, sizeof fds);
    struct iovec data = {"\x0a\x01x", 3};
    struct msghdr packet = {.msg_iov = &data,
                            .msg_iovlen = 1,
                            .msg_control = &control,
                            .msg_controllen = sizeof control};
    assert_int_equal(sendmsg(sockets->far, &packet, 0), 3);

    struct frame frame;
    assert_int_equal(receive(sockets, &frame), -ETOOMANYREFS);
}

static void a_full_descriptor_table_is_told_from_excess(void **state)
{
    const struct sockets *sockets = *state;
    struct rlimit usual;
    struct frame frame;
    assert_int_equal(send_name(sockets, 1, &sockets->far, 1), 0);

    getrlimit(RLIMIT_NOFILE, &usual);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, usual.rlim_max});
    int error = receive(sockets, &frame);
    setrlimit(RLIMIT_NOFILE, &usual);
    assert_int_equal(error, -EMFILE);
}

static void a_hang_up_is_an_error_and_no_signal(void **state)
{
    const struct sockets *sockets = *state;
    struct frame frame;
    shutdown(sockets->far, SHUT_RDWR);
    assert_int_equal(receive(sockets, &frame), -ECONNRESET);
    assert_int_equal(send_name(sockets, 1, NULL, 0), -EPIPE);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, sockets_open, sockets_close)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(messages_of_every_size_arrive_whole),
        TEST(only_a_taken_descriptor_outlives_its_frame),
        TEST(a_malformed_packet_is_dropped_with_its_descriptor),
        TEST(an_oversized_packet_is_dropped_whole),
        TEST(excess_descriptors_are_closed),
        TEST(a_full_descriptor_table_is_told_from_excess),
        TEST(a_hang_up_is_an_error_and_no_signal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
