#include "daemon/worker/connection.h"

#include "daemon/worker/buffers.h"
#include "daemon/worker/stream.h"
#include "daemon/worker/worker.h"

#include <stdlib.h>

struct worker_connection *connection_get(struct worker *worker, uint64_t id)
{
    struct worker_connection *connection = map_get(&worker->connections, id);
    if (connection)
        return connection;
    connection = malloc(sizeof *connection);
    if (!connection || !map_put(&worker->connections, id, connection)) {
        free(connection);
        return NULL;
    }
    *connection = (struct worker_connection){.worker = worker, .id = id, .holds = 1};
    list_init(&connection->streams);
    plan_shelf_init(&connection->shelf);
    worker->connection_count++;
    return connection;
}

void connection_release(struct worker_connection *connection)
{
    if (--connection->holds)
        return;
    report_done(connection->worker, connection->drop_serial);
    connection->worker->connection_count--;
    free(connection);
}

void connection_drop(struct worker_connection *connection, uint64_t serial)
{
    map_remove(&connection->worker->connections, connection->id);
    connection->drop_serial = serial;
    list_for_each (link, &connection->streams)
        stream_close(container_of(link, struct stream, connection_link));
    plan_shelf_close(&connection->worker->plans, &connection->shelf);
    buffers_revoke_all(connection);
    connection_release(connection);
}

void connections_drop_all(struct worker *worker)
{
    struct map connections = worker->connections;
    worker->connections = (struct map){0};
    size_t cursor = 0;
    for (struct worker_connection *connection; (connection = map_next(&connections, &cursor));)
        connection_drop(connection, 0);
    map_free(&connections);
}
