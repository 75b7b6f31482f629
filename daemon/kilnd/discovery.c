#include "daemon/kilnd/discovery.h"

#include "daemon/common/descriptors.h"
#include "proto/workers.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void on_notice(void *owner, const Wire__Report *report)
{
    struct discovery *discovery = owner;
    worker_dismiss(discovery->lister);
    if (report->kind_case != WIRE__REPORT__KIND_DEVICES)
        return;

    discovery->is_searching = false;
    if (report->devices->n_devices)
        discovery->on_found(discovery, report->devices);
    else
        discovery->on_none(discovery, "the driver shows no GPU");
}

static void on_end(void *owner, const struct worker_end *end)
{
    struct discovery *discovery = owner;
    char logged[FAILURE_MESSAGE_BYTES] = {0};
    bool has_logged = pread(discovery->log_fd, logged, sizeof logged - 1, 0) > 0;
    logged[strcspn(logged, "\n")] = '\0';

    discovery->lister = NULL;
    descriptor_close(&discovery->log_fd);
    if (!discovery->is_searching)
        return;

    discovery->is_searching = false;
    struct failure cause;
    if (end->exit_status != WORKER_EXIT_CANNOT_LOAD)
        discovery->on_broken(discovery, has_logged && !end->last_words ? logged : end->reason);
    else if (worker_explain_loader(logged, &cause) == STATUS_NOT_FOUND)
        discovery->on_none(discovery, cause.message);
    else
        discovery->on_broken(discovery, cause.message);
}

void discovery_start(struct discovery *discovery, uv_loop_t *loop)
{
    /*
     * Capture the loader's errors: they explain a failure if there is a GPU, and are noise if not.
     */
    discovery->log_fd = memfd_create("kiln-discovery", MFD_CLOEXEC);
    struct worker_setup setup = {
        .backend = "cuda",
        .arguments = {"--list", *discovery->instances ? "--uuid" : NULL, discovery->instances},
        .log_fd = discovery->log_fd,
        .owner = discovery,
        .on_notice = on_notice,
        .on_end = on_end};

    struct failure failure;
    enum status status = descriptor_admit(discovery->log_fd, &failure);
    if (!status)
        status = worker_start(loop, &setup, &discovery->lister, &failure);
    discovery->is_searching = !status;
    if (!status)
        return;

    descriptor_close(&discovery->log_fd);
    if (status == STATUS_NOT_FOUND)
        discovery->on_none(discovery, "the CUDA worker is not installed");
    else
        discovery->on_broken(discovery, failure.message);
}

void discovery_cancel(struct discovery *discovery)
{
    discovery->is_searching = false;
    if (discovery->lister)
        worker_dismiss(discovery->lister);
}
