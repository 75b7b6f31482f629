/* What Kiln uses of Linux and glibc that glibc 2.28 does not declare. The wheel's build includes it
   ahead of every file. */
#ifndef KILN_WHEEL_OLD_GLIBC_H
#define KILN_WHEEL_OLD_GLIBC_H

#include <semaphore.h>
#include <signal.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define F_SEAL_FUTURE_WRITE 0x10
#define SYS_pidfd_open 434

static inline pid_t gettid(void)
{
    return (pid_t)syscall(SYS_gettid);
}

static inline pid_t _Fork(void)
{
    return (pid_t)syscall(SYS_clone, (long)SIGCHLD, 0L, 0L, 0L, 0L);
}

/* Some sandboxes forbid close_range(). */
static inline void closefrom(int first)
{
    if (syscall(SYS_close_range, first, ~0U, 0) == 0)
        return;
    for (int fd = first, end = getdtablesize(); fd < end; fd++)
        close(fd);
}

static inline int sem_clockwait(sem_t *semaphore, clockid_t clock, const struct timespec *until)
{
    struct timespec now, real;
    clock_gettime(clock, &now);
    clock_gettime(CLOCK_REALTIME, &real);
    long long ns = (real.tv_sec + until->tv_sec - now.tv_sec) * 1000000000LL + real.tv_nsec +
                   until->tv_nsec - now.tv_nsec;
    return sem_timedwait(semaphore, &(struct timespec){ns / 1000000000, ns % 1000000000});
}

#endif
