#include "daemon/kilnd/fleet.h"

#include "daemon/common/log.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Only the digits count, since some tools spell a MIG instance's UUID as they do a card's. */
static const char *without_kind(const char *uuid)
{
    return strncasecmp(uuid, "GPU-", 4) == 0 || strncasecmp(uuid, "MIG-", 4) == 0 ? uuid + 3 : uuid;
}

static bool is_called(const char *wanted, const char *name, const char *uuid)
{
    return strcmp(wanted, name) == 0 ||
           (*uuid && strcasecmp(without_kind(wanted), without_kind(uuid)) == 0);
}

static bool is_served(const struct options *options, const Wire__Device *gpu)
{
    for (uint32_t i = 0; i < options->gpu_count; i++) {
        if (is_called(options->gpus[i], gpu->name, gpu->uuid))
            return true;
    }
    return options->serves_every_gpu;
}

static struct device *find_device(struct fleet *fleet, const char *wanted)
{
    for (uint32_t i = 0; i < fleet->count; i++) {
        if (is_called(wanted, fleet->devices[i].name, fleet->devices[i].uuid))
            return &fleet->devices[i];
    }
    return NULL;
}

/* NULL if the folder cannot be used, which costs only compile time. */
static const char *make_cache_dir(const struct options *options)
{
    char path[sizeof options->cache_dir];
    if (!*options->cache_dir)
        return NULL;

    memcpy(path, options->cache_dir, sizeof path);
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, S_IRWXU);
        *slash = '/';
    }
    if ((mkdir(path, S_IRWXU) == 0 || errno == EEXIST) && access(path, R_OK | X_OK) == 0)
        return options->cache_dir;
    log_warning("compiled kernels will not be kept: cannot use %s: %m", path);
    return NULL;
}

/* Without this check, a typo in --reserve would leave the intended device open to everyone. */
static enum status check_named_devices(struct fleet *fleet, const char *why_missing,
                                       struct failure *failure)
{
    const struct options *options = fleet->options;
    for (uint32_t i = 0; i < options->gpu_count; i++) {
        if (!find_device(fleet, options->gpus[i]))
            return fail(failure, STATUS_NOT_FOUND, "cannot serve %s: %s", options->gpus[i],
                        why_missing);
    }
    for (uint32_t i = 0; i < options->reservation_count; i++) {
        if (!find_device(fleet, options->reservations[i].device))
            return fail(failure, STATUS_NOT_FOUND,
                        "cannot reserve %s: the daemon has no such device",
                        options->reservations[i].device);
    }
    return STATUS_OK;
}

static void finish_search(struct fleet *fleet, const char *why_missing)
{
    struct failure failure;
    fleet->broken.status = STATUS_OK;
    if (check_named_devices(fleet, why_missing, &failure)) {
        waiters_wake(&fleet->waiters, &failure);
        fleet->on_misconfigured(fleet, &failure);
        return;
    }
    fleet->watcher->on_change(fleet->watcher);
    waiters_wake(&fleet->waiters, NULL);
}

static void on_gpus_found(struct discovery *discovery, const Wire__Devices *gpus)
{
    struct fleet *fleet = container_of(discovery, struct fleet, discovery);
    const char *cache_dir = make_cache_dir(fleet->options);

    for (size_t i = 0; i < gpus->n_devices && i < MAX_DEVICES; i++) {
        if (is_served(fleet->options, gpus->devices[i]))
            device_start(&fleet->devices[fleet->count++], fleet->loop, gpus->devices[i],
                         fleet->options, cache_dir, fleet->watcher);
    }
    finish_search(fleet, "the driver shows no such GPU");
}

static void on_no_gpu(struct discovery *discovery, const char *reason)
{
    struct fleet *fleet = container_of(discovery, struct fleet, discovery);
    if (fleet->options->serves_every_gpu)
        log_line("serving the CPU alone: %s", reason);
    finish_search(fleet, reason);
}

static void on_gpus_broken(struct discovery *discovery, const char *reason)
{
    struct fleet *fleet = container_of(discovery, struct fleet, discovery);
    failure_set(&fleet->broken, STATUS_DEVICE, "cannot list the GPUs: %s", reason);
    log_error("%s", fleet->broken.message);
    fleet->watcher->on_change(fleet->watcher);

    /* Copy it, because a woken waiter may start another search and overwrite fleet->broken. */
    struct failure failure = fleet->broken;
    waiters_wake(&fleet->waiters, &failure);
}

void fleet_start(struct fleet *fleet, uv_loop_t *loop, const struct options *options,
                 struct device_watcher *watcher,
                 void (*on_misconfigured)(struct fleet *fleet, const struct failure *failure))
{
    *fleet = (struct fleet){
        .loop = loop,
        .options = options,
        .on_misconfigured = on_misconfigured,
        .watcher = watcher,
        .discovery = {.on_found = on_gpus_found, .on_none = on_no_gpu, .on_broken = on_gpus_broken},
    };
    list_init(&fleet->waiters);
    char *next = fleet->discovery.instances;
    for (uint32_t i = 0; i < options->gpu_count; i++) {
        if (strncmp(options->gpus[i], "MIG-", 4) == 0)
            next += sprintf(next, "%s,", options->gpus[i]);
    }

    if (options->serves_cpu) {
        Wire__Device cpu = WIRE__DEVICE__INIT;
        cpu.name = "cpu";
        device_start(&fleet->devices[fleet->count++], loop, &cpu, options, NULL, watcher);
    }
    if (options->serves_every_gpu || options->gpu_count)
        discovery_start(&fleet->discovery, loop);
    else
        finish_search(fleet, "");
}

void fleet_stop(struct fleet *fleet)
{
    discovery_cancel(&fleet->discovery);
    for (uint32_t i = 0; i < fleet->count; i++)
        device_stop(&fleet->devices[i]);
}

void fleet_free(struct fleet *fleet)
{
    for (uint32_t i = 0; i < fleet->count; i++)
        device_free(&fleet->devices[i]);
}

bool fleet_knows_gpus(const struct fleet *fleet)
{
    return !fleet->discovery.is_searching && !fleet->broken.status;
}

void fleet_wait(struct fleet *fleet, struct waiter *waiter)
{
    list_append(&fleet->waiters, &waiter->link);
    if (!fleet->discovery.is_searching)
        discovery_start(&fleet->discovery, fleet->loop);
}

struct device *fleet_find_home(struct fleet *fleet, const char *lasting_name)
{
    struct device *device = find_device(fleet, lasting_name);
    return device && device->board ? device : NULL;
}

struct device *fleet_lodge(struct fleet *fleet, const char *lasting_name)
{
    struct device *device = fleet_find_home(fleet, lasting_name);
    for (uint32_t i = 0; !device && i < fleet->absent_count; i++) {
        if (strcmp(fleet->absent[i].name, lasting_name) == 0)
            device = &fleet->absent[i];
    }
    if (!device && fleet->absent_count < sizeof fleet->absent / sizeof *fleet->absent) {
        device = &fleet->absent[fleet->absent_count++];
        device_init_absent(device, lasting_name);
        log_warning("%s is not served; its named arrays are kept for it", device->name);
    }
    return device;
}

/* The lower, the likelier it is to work. */
static int doubt_of(const struct device *device)
{
    return device->is_unfit ? 2 : device->failed_at_ns != 0;
}

static bool is_better(const struct device *a, const struct device *b)
{
    const uint64_t *held_a = a->usage.held;
    const uint64_t *held_b = b->usage.held;
    if (doubt_of(a) != doubt_of(b))
        return doubt_of(a) < doubt_of(b);
    if (held_a[RESOURCE_CONNECTIONS] != held_b[RESOURCE_CONNECTIONS])
        return held_a[RESOURCE_CONNECTIONS] < held_b[RESOURCE_CONNECTIONS];
    return held_a[RESOURCE_DEVICE_BYTES] < held_b[RESOURCE_DEVICE_BYTES];
}

enum status fleet_admit(const struct device *device, const struct peer *peer,
                        struct failure *failure)
{
    const struct options *options = device->options;
    const struct reservation *barring = NULL;
    for (uint32_t i = 0; i < options->reservation_count; i++) {
        const struct reservation *reservation = &options->reservations[i];
        if (!is_called(reservation->device, device->name, device->uuid))
            continue;
        if (peer_is_in_group(peer, reservation->gid) || peer_is_administrator(peer))
            return STATUS_OK;
        barring = reservation;
    }
    if (!barring)
        return STATUS_OK;
    return fail(failure, STATUS_DENIED, "%s is reserved to the group '%s' (kilnd --reserve)",
                device->name, barring->group);
}

/* Of the GPUs that admit the peer, and that have failed since `since_ns` or else have not. */
static struct device *best_gpu(struct fleet *fleet, const struct peer *peer, uint64_t since_ns,
                               bool has_failed)
{
    struct failure unused;
    struct device *best = NULL;
    for (struct device *device = fleet->devices; device < fleet->devices + fleet->count; device++) {
        if (device->is_gpu && !fleet_admit(device, peer, &unused) &&
            (device->failed_at_ns >= since_ns) == has_failed && (!best || is_better(device, best)))
            best = device;
    }
    return best;
}

/* Nobody gets the CPU in place of a GPU that has failed or that they are barred from. */
static enum status explain_no_gpu(struct fleet *fleet, const struct peer *peer, uint64_t since_ns,
                                  struct failure *failure)
{
    const struct device *failed = best_gpu(fleet, peer, since_ns, true);
    struct failure cause;
    if (failed) {
        device_explain(failed, &cause);
        return fail(failure, cause.status, "%s%s", cause.message,
                    failed->is_unfit && fleet->options->serves_cpu ? "; or set KILN_DEVICE=cpu"
                                                                   : "");
    }
    for (uint32_t i = 0; i < fleet->count; i++) {
        if (fleet->devices[i].is_gpu)
            return fleet_admit(&fleet->devices[i], peer, failure);
    }
    return STATUS_OK;
}

enum status fleet_choose_auto(struct fleet *fleet, struct user *user, const struct peer *peer,
                              uint64_t since_ns, struct device **chosen, struct failure *failure)
{
    /* A user stays on one GPU, so that one call can use all their named arrays. */
    *chosen = user->auto_device;
    if (!*chosen || doubt_of(*chosen) || fleet_admit(*chosen, peer, failure))
        *chosen = best_gpu(fleet, peer, since_ns, false);
    if (*chosen) {
        user->auto_device = *chosen;
        return STATUS_OK;
    }
    enum status status = explain_no_gpu(fleet, peer, since_ns, failure);
    return status ? status : fleet_choose(fleet, "cpu", chosen, failure);
}

enum status fleet_choose(struct fleet *fleet, const char *wanted, struct device **chosen,
                         struct failure *failure)
{
    *chosen = find_device(fleet, wanted);
    if (*chosen)
        return STATUS_OK;

    char served[FAILURE_MESSAGE_BYTES] = "";
    for (uint32_t i = 0; i < fleet->count; i++) {
        size_t used = strlen(served);
        (void)snprintf(served + used, sizeof served - used, "%s%s", i ? ", " : "",
                       fleet->devices[i].name);
    }
    return fail(failure, STATUS_NOT_FOUND, "there is no device '%.64s'; this daemon serves %s",
                wanted, fleet->count ? served : "GPUs only");
}
