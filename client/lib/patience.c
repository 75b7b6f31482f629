#include "client/lib/patience.h"

#include "client/lib/connection.h"
#include "proto/clock.h"

#include <poll.h>
#include <unistd.h>

enum {
    PAUSE_MS = 2
};

uint64_t deadline_after(int64_t timeout_us)
{
    if (timeout_us < 0 || timeout_us > INT64_MAX / 1000)
        return NO_DEADLINE;
    return timeout_us ? clock_ns() + (uint64_t)timeout_us * 1000 : 0;
}

struct patience patience_with_daemon(kiln_connection *connection)
{
    uint64_t now = clock_ns();
    return (struct patience){.connection = connection, .asked_ns = now, .request_ns = now};
}

bool patience_lasts(struct patience *patience)
{
    const kiln_connection *connection = patience->connection;
    if (!connection->waiting || patience->spent)
        return !patience->spent;
    uint64_t now = clock_ns();
    if (now - patience->asked_ns < ASKING_PERIOD_NS)
        return true;

    patience->asked_ns = now;
    uint64_t unanswered_ns = patience->request_ns ? now - patience->request_ns : 0;
    if (!connection->waiting_thread || connection->waiting_thread == gettid())
        patience->spent =
            connection->waiting(connection->waiting_context, (int64_t)(unanswered_ns / 1000));
    return !patience->spent;
}

uint64_t patience_sleep_ns(const struct patience *patience)
{
    if (patience->spent)
        return 0;
    return patience->connection->waiting ? ASKING_PERIOD_NS : NO_DEADLINE;
}

bool patience_poll(struct patience *patience, int fd, short events)
{
    struct pollfd watched = {.fd = fd, .events = events};
    uint64_t end = patience->limit_ms ? clock_ns() + (uint64_t)patience->limit_ms * 1000000 : 0;
    for (uint64_t sleep_ns = end ? ASKING_PERIOD_NS : patience_sleep_ns(patience);;) {
        if (poll(&watched, 1, sleep_ns == NO_DEADLINE ? -1 : (int)(sleep_ns / 1000000)) > 0)
            return true;
        if (end)
            patience->spent = clock_ns() >= end;
        if (end ? patience->spent : !patience_lasts(patience))
            return false;
    }
}

bool patience_pause(struct patience *patience)
{
    poll(NULL, 0, PAUSE_MS);
    return patience_lasts(patience);
}
