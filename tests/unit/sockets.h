/* A cmocka fixture: a pair of packet sockets. It fails a test that leaks a descriptor. */
#ifndef KILN_TESTS_UNIT_SOCKETS_H
#define KILN_TESTS_UNIT_SOCKETS_H

#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>
#include <unistd.h>

/* failure.h has a macro of this name as well. */
#pragma push_macro("fail")
#undef fail
#include <cmocka.h>
#pragma pop_macro("fail")

/* A test that closes an end, or gives it away, sets it to -1. */
struct sockets {
    int near;
    int far;
    int open_before;
};

static inline int count_open_descriptors(void)
{
    int count = 0;
    for (int fd = 0; fd < 1024; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

static inline int sockets_open(void **state)
{
    static struct sockets sockets;
    int ends[2];
    int open_before = count_open_descriptors();
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
    sockets = (struct sockets){ends[0], ends[1], open_before};
    *state = &sockets;
    return 0;
}

static inline int sockets_close(void **state)
{
    const struct sockets *sockets = *state;
    close(sockets->near);
    close(sockets->far);
    assert_int_equal(count_open_descriptors(), sockets->open_before);
    return 0;
}

#endif
