#include "daemon/kilnd/manager.h"

#include "daemon/common/descriptors.h"
#include "daemon/common/log.h"
#include "daemon/common/number.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

enum {
    FEEDS_PER_WATCHDOG = 3
};

static uint64_t number_from_environment(const char *name)
{
    const char *text = getenv(name);
    uint64_t value;
    struct failure ignored;
    return text && !number_parse(name, text, 0, UINT32_MAX, &value, &ignored) ? value : 0;
}

/*
 * A user's daemon may inherit another service's NOTIFY_SOCKET, and must not report as that service.
 */
static void disown_other_service(void)
{
    uint64_t main_pid = number_from_environment("SYSTEMD_EXEC_PID");
    if (main_pid && main_pid != (uint64_t)getpid())
        unsetenv("NOTIFY_SOCKET");
}

static enum status take_socket(struct manager *manager, int *fd, struct failure *failure)
{
    if (manager->socket >= 0 || sd_is_socket_unix(*fd, SOCK_SEQPACKET, 1, NULL, 0) <= 0)
        return fail(failure, STATUS_INVALID,
                    "systemd must pass one socket, made by ListenSequentialPacket=");
    manager->socket = *fd;
    *fd = -1;
    return STATUS_OK;
}

enum status manager_open(struct manager *manager, uv_loop_t *loop, struct failure *failure)
{
    *manager = (struct manager){.socket = -1};
    uv_timer_init(loop, &manager->watchdog);
    uv_unref((uv_handle_t *)&manager->watchdog);
    disown_other_service();

    int count = sd_listen_fds_with_names(true, &manager->names);
    if (count < 0)
        return fail(failure, STATUS_SYSTEM, "cannot take systemd's descriptors: %s",
                    strerror(-count));
    manager->fds = calloc((size_t)count + 1, sizeof *manager->fds);
    if (!manager->fds)
        return fail_no_memory(failure);

    enum status status = STATUS_OK;
    for (; manager->count < count; manager->count++) {
        int *fd = &manager->fds[manager->count];
        *fd = SD_LISTEN_FDS_START + manager->count;
        if (!status && sd_is_socket(*fd, AF_UNSPEC, 0, -1) > 0)
            status = take_socket(manager, fd, failure);
    }
    return status;
}

void manager_free(struct manager *manager)
{
    uv_close((uv_handle_t *)&manager->watchdog, NULL);
    descriptor_close(&manager->socket);
    for (int i = 0; i < manager->count; i++)
        descriptor_close(&manager->fds[i]);
    for (char **name = manager->names; name && *name; name++)
        free(*name);
    free((void *)manager->names);
    free(manager->fds);
}

static void notify(const char *what, int fd)
{
    int error = sd_pid_notify_with_fds(0, false, what, &fd, fd >= 0);
    if (error < 0)
        log_error("cannot tell systemd %.*s: %s", (int)strcspn(what, "\n"), what, strerror(-error));
}

/* `before` is sent ahead of the status, and must be whole lines. */
static void notify_status(const struct fleet *fleet, const char *before)
{
    char text[(MAX_DEVICES + 2) * (DEVICE_NAME_BYTES + 16)];
    int length = snprintf(text, sizeof text, "%sSTATUS=%s", before,
                          fleet->broken.status ? "cuda failed; " : "");
    for (uint32_t i = 0; i < fleet->count; i++)
        length += snprintf(text + length, sizeof text - (size_t)length, "%s%s %s", i ? "; " : "",
                           fleet->devices[i].name, device_state_name(fleet->devices[i].state));
    notify(text, -1);
}

static void feed_watchdog(uv_timer_t *timer)
{
    (void)timer;
    notify("WATCHDOG=1", -1);
}

void manager_tell_ready(struct manager *manager, const struct fleet *fleet)
{
    uint64_t microseconds;
    manager->fleet = fleet;
    notify_status(fleet, "READY=1\n");
    if (sd_watchdog_enabled(false, &microseconds) > 0) {
        uint64_t period_ms = microseconds / 1000 / FEEDS_PER_WATCHDOG + 1;
        uv_timer_start(&manager->watchdog, feed_watchdog, period_ms, period_ms);
    }
}

void manager_tell_status(const struct manager *manager)
{
    if (manager->fleet)
        notify_status(manager->fleet, "");
}

void manager_tell_stopping(struct manager *manager)
{
    manager->fleet = NULL;
    notify("STOPPING=1\nSTATUS=finishing the calls in flight", -1);
}

bool manager_has_stored(const struct manager *manager)
{
    for (int i = 0; i < manager->count; i++) {
        if (manager->fds[i] >= 0)
            return true;
    }
    return false;
}

uint32_t manager_store_size(void)
{
    return getenv("NOTIFY_SOCKET") ? (uint32_t)number_from_environment("FDSTORE") : 0;
}

void manager_store(const char *name, int fd)
{
    /* systemd drops a descriptor that polls as hung up or in error, as a driver's may. */
    char text[NAME_MAX + 32];
    (void)snprintf(text, sizeof text, "FDSTORE=1\nFDPOLL=0\nFDNAME=%s", name);
    notify(text, fd);
}

void manager_unstore(const char *name)
{
    char text[NAME_MAX + 32];
    (void)snprintf(text, sizeof text, "FDSTOREREMOVE=1\nFDNAME=%s", name);
    notify(text, -1);
}
