#include "daemon/worker/buffers.h"

#include "daemon/worker/health.h"
#include "daemon/worker/stream.h"
#include "daemon/worker/worker.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

/*
 * Grants of the same memory share a mapping. If the mapping cannot serve a new grant, because it is
 * read-only or the file has grown, a new mapping is made, and later grants get that one.
 */
struct mapping {
    struct worker *worker;
    uint64_t id;
    uint64_t size;
    bool host;
    bool read_only;
    bool allocate;
    int fd;
    uint32_t grant_count;
    bool pending;
    struct list waiting;      /* grants, while it is pending */
    struct grant *last_grant; /* ends when the memory is detached */
    struct task task;
    struct memory *memory;
    struct failure failure;
};

static void end_grant(struct grant *grant)
{
    struct worker_connection *connection = grant->connection;
    if (grant->revoke_serial)
        report_done(connection->worker, grant->revoke_serial);
    memory_lock_release(&connection->worker->locks, grant->lock);
    free(grant);
    connection_release(connection);
}

static void unlist_mapping(struct mapping *mapping)
{
    if (map_get(&mapping->worker->mappings, mapping->id) == mapping)
        map_remove(&mapping->worker->mappings, mapping->id);
}

static void detach(struct task *task)
{
    struct mapping *mapping = container_of(task, struct mapping, task);
    mapping->worker->table->detach(mapping->worker->backend, mapping->memory);
}

static void after_detach(struct task *task)
{
    struct mapping *mapping = container_of(task, struct mapping, task);
    end_grant(mapping->last_grant);
    free(mapping);
}

void grant_release(struct grant *grant)
{
    if (--grant->holds)
        return;
    struct mapping *mapping = grant->mapping;
    if (--mapping->grant_count) {
        end_grant(grant);
        return;
    }
    unlist_mapping(mapping);
    mapping->last_grant = grant;
    mapping->task = (struct task){.kind = TASK_UNMAP, .run = detach, .done = after_detach};
    if (mapping->memory)
        task_start(&mapping->worker->tasks, &mapping->task);
    else
        after_detach(&mapping->task);
}

/* `fd` is -1, or the new allocation's. */
static void answer_grant(struct grant *grant, int fd)
{
    struct worker_connection *connection = grant->connection;
    const struct mapping *mapping = grant->mapping;
    struct failure failure = mapping->failure;

    if (!failure.status && !report_granted(connection->worker, grant->grant_serial, fd, &failure)) {
        grant->address = mapping->memory->address;
        grant->ready = true;
    } else {
        report_refusal(connection->worker, grant->grant_serial, &failure);
        if (map_get(&connection->grants, grant->id) == grant) {
            map_remove(&connection->grants, grant->id);
            grant->holds--;
        }
    }
    grant_release(grant);
}

static void attach(struct task *task)
{
    struct mapping *mapping = container_of(task, struct mapping, task);
    const struct backend_table *table = mapping->worker->table;
    struct backend *backend = mapping->worker->backend;
    struct memory *memory = NULL;
    int fd = -1;

    enum status status =
        mapping->allocate ? table->allocate(backend, mapping->size, &memory, &fd, &mapping->failure)
                          : table->attach(backend, mapping->fd, mapping->size, mapping->host,
                                          mapping->read_only, &memory, &mapping->failure);
    if (mapping->fd >= 0)
        close(mapping->fd);
    mapping->failure.status = status;
    mapping->fd = status ? -1 : fd;
    mapping->memory = status ? NULL : memory;
}

static void after_attach(struct task *task)
{
    struct mapping *mapping = container_of(task, struct mapping, task);
    mapping->pending = false;
    if (mapping->failure.status == STATUS_DEVICE)
        health_check_device(mapping->worker);
    if (mapping->failure.status)
        unlist_mapping(mapping);

    /* Answering the last grant may free the mapping, so take what is needed out of it first. */
    struct list waiting;
    int fd = mapping->fd;
    list_init(&waiting);
    list_splice(&waiting, &mapping->waiting);
    for (struct list *link; (link = list_pop(&waiting)); fd = -1) {
        answer_grant(container_of(link, struct grant, waiting_link), fd);
        if (fd >= 0)
            close(fd);
    }
}

/* Takes `fd`, also when it fails. */
static struct mapping *find_or_start_mapping(struct worker *worker, const Wire__Grant *order,
                                             int fd)
{
    struct mapping *mapping = map_get(&worker->mappings, order->memory);
    bool serves = mapping && !order->allocate && mapping->size >= order->size &&
                  (order->read_only || !mapping->read_only);
    if (!serves) {
        mapping = malloc(sizeof *mapping);
        if (mapping && map_put(&worker->mappings, order->memory, mapping)) {
            *mapping = (struct mapping){
                .worker = worker,
                .id = order->memory,
                .size = order->size,
                .host = order->host,
                .read_only = order->read_only,
                .allocate = order->allocate,
                .fd = fd,
                .pending = true,
                .task = {.kind = TASK_MAP, .run = attach, .done = after_attach},
            };
            list_init(&mapping->waiting);
            task_start(&worker->tasks, &mapping->task);
            return mapping;
        }
        free(mapping);
        mapping = NULL;
    }
    if (fd >= 0)
        close(fd);
    return mapping;
}

/* A repeated grant succeeds, since several of a client's threads may ask to restore one buffer. */
static void grant_again(const struct grant *grant, uint64_t serial, const Wire__Grant *order)
{
    struct worker *worker = grant->connection->worker;
    struct failure failure;
    if (!grant->ready || grant->memory != order->memory || order->allocate)
        failure_set(&failure, STATUS_INVALID, "buffer %" PRIu64 " exists already", grant->id);
    else if (!report_granted(worker, serial, -1, &failure))
        return;
    report_refusal(worker, serial, &failure);
}

void buffers_grant(struct worker_connection *connection, uint64_t serial, const Wire__Grant *order,
                   int fd)
{
    struct grant *grant = map_get(&connection->grants, order->buffer);
    if (grant) {
        if (fd >= 0)
            close(fd);
        grant_again(grant, serial, order);
        return;
    }

    struct mapping *mapping = NULL;
    struct map *locks = &connection->worker->locks;
    struct memory_lock *lock = order->named ? memory_lock_get(locks, order->memory) : NULL;
    grant = lock || !order->named ? malloc(sizeof *grant) : NULL;
    if (grant && map_put(&connection->grants, order->buffer, grant))
        mapping = find_or_start_mapping(connection->worker, order, fd);
    else if (fd >= 0)
        close(fd);
    if (!mapping) {
        struct failure failure;
        map_remove(&connection->grants, order->buffer);
        free(grant);
        memory_lock_release(locks, lock);
        failure_set(&failure, STATUS_NO_MEMORY, "out of memory");
        report_refusal(connection->worker, serial, &failure);
        return;
    }

    *grant = (struct grant){
        .memory = order->memory,
        .size = order->size,
        .lock = lock,
        .host = order->host,
        .read_only = order->read_only,
        .holds = 2,
        .id = order->buffer,
        .connection = connection,
        .mapping = mapping,
        .grant_serial = serial,
    };
    connection->holds++;
    mapping->grant_count++;
    if (mapping->pending)
        list_append(&mapping->waiting, &grant->waiting_link);
    else
        answer_grant(grant, -1);
}

void buffers_revoke(struct worker_connection *connection, uint64_t serial, uint64_t id)
{
    struct grant *grant = map_remove(&connection->grants, id);
    if (!grant) {
        report_done(connection->worker, serial);
        return;
    }
    grant->revoke_serial = serial;
    grant_release(grant);
}

void buffers_revoke_all(struct worker_connection *connection)
{
    size_t cursor = 0;
    for (struct grant *grant; (grant = map_next(&connection->grants, &cursor));)
        grant_release(grant);
    map_free(&connection->grants);
}

enum status buffers_name(struct worker_connection *connection, uint64_t id, struct failure *failure)
{
    struct grant *grant = map_get(&connection->grants, id);
    if (!grant || grant->lock)
        return STATUS_OK;
    grant->lock = memory_lock_get(&connection->worker->locks, grant->memory);
    if (!grant->lock)
        return fail_no_memory(failure);
    list_for_each (link, &connection->streams)
        scheduler_claim_late(&container_of(link, struct stream, connection_link)->queue,
                             grant->lock);
    return STATUS_OK;
}
