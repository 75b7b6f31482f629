/* For a program that was started with standard input, output or error closed. */
#ifndef KILN_PROTO_STANDARD_DESCRIPTORS_H
#define KILN_PROTO_STANDARD_DESCRIPTORS_H

#include <fcntl.h>
#include <stdbool.h>
#include <unistd.h>

/*
 * Fills any closed descriptor from 0 to 2, so that a file or socket opened later does not receive
 * printed output. Reading or writing it still fails. False if /dev/null cannot be opened.
 */
static inline bool reserve_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        int unusable = fd == STDIN_FILENO ? O_WRONLY : O_RDONLY;
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", unusable) != fd)
            return false;
    }
    return true;
}

#endif
