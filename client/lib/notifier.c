#include "client/lib/notifier.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

static bool watch(const struct notifier *notifier, int fd)
{
    struct epoll_event readable = {.events = EPOLLIN};
    return epoll_ctl(notifier->epoll, EPOLL_CTL_ADD, fd, &readable) == 0;
}

enum status notifier_open(struct notifier *notifier, struct failure *failure)
{
    notifier->epoll = epoll_create1(EPOLL_CLOEXEC);
    if (notifier->epoll >= 0)
        notifier->event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (notifier->event >= 0 && watch(notifier, notifier->event))
        return STATUS_OK;
    failure_set(failure, STATUS_SYSTEM, "cannot make the stream's descriptor: %m");
    notifier_close(notifier);
    return STATUS_SYSTEM;
}

void notifier_close(struct notifier *notifier)
{
    if (notifier->event >= 0)
        close(notifier->event);
    if (notifier->epoll >= 0)
        close(notifier->epoll);
    *notifier = NOTIFIER_CLOSED;
}

void notifier_set(struct notifier *notifier, int socket, bool raised)
{
    if (socket != notifier->socket) {
        if (notifier->socket >= 0)
            epoll_ctl(notifier->epoll, EPOLL_CTL_DEL, notifier->socket, NULL);
        notifier->socket = socket >= 0 && watch(notifier, socket) ? socket : -1;
        /* If it cannot be watched, waking too often is better than never. */
        raised |= socket != notifier->socket;
    }
    if (raised == notifier->raised)
        return;

    eventfd_t count;
    if (raised)
        eventfd_write(notifier->event, 1);
    else
        eventfd_read(notifier->event, &count);
    notifier->raised = raised;
}
