/* For a program that was started with standard input, output or error closed. */
#ifndef KILN_PROTO_STANDARD_DESCRIPTORS_H
#define KILN_PROTO_STANDARD_DESCRIPTORS_H

#include <fcntl.h>
#include <stdbool.h>
#include <unistd.h>

/*
 * Keeps a file or a socket from taking a closed one's number, and getting what is printed. Using a
 * closed one still fails. False where /dev/null cannot be opened.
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
