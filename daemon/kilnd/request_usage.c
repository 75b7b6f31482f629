/* The request for what devices, users and connections have used, which is answered page by page. */
#include "daemon/kilnd/requests.h"

#include <stdlib.h>

enum {
    PAGE_ROWS = 256, /* this many of the longest rows fit in a message */
    /* Rows come in the order of their keys, which have the scope above this bit. */
    SCOPE_SHIFT = 56,
};

enum usage_scope {
    OF_DEVICE = 1,
    OF_USER = 2,
    OF_CONNECTION = 3
};

struct usage_page {
    Wire__Usages message;
    Wire__Usage rows[PAGE_ROWS];
    Wire__Usage *pointers[PAGE_ROWS];
    uint64_t last_key;
};

/* NULL for a row of an earlier page or a later one. */
static Wire__Usage *add_row(struct usage_page *page, enum usage_scope scope, uint64_t number,
                            uint64_t *counts)
{
    uint64_t key = (uint64_t)scope << SCOPE_SHIFT | number;
    if (key <= page->last_key)
        return NULL;
    if (page->message.n_rows == PAGE_ROWS) {
        page->message.next = page->last_key;
        return NULL;
    }
    Wire__Usage *row = &page->rows[page->message.n_rows];
    page->pointers[page->message.n_rows++] = row;
    page->last_key = key;

    wire__usage__init(row);
    row->scope = scope;
    row->failed_calls = counts[TALLY_FAILURES];
    row->device_ns = counts[TALLY_DEVICE_NS];
    row->queue_ns = counts[TALLY_QUEUE_NS];
    row->n_calls = TALLY_WAIT_CLASSES;
    row->calls = &counts[TALLY_CALLS];
    return row;
}

static void show_holdings(Wire__Usage *row, const struct usage *usage)
{
    row->connections = usage->held[RESOURCE_CONNECTIONS];
    row->named_arrays = usage->held[RESOURCE_NAMES];
    row->device_bytes = usage->held[RESOURCE_DEVICE_BYTES];
    row->host_bytes = usage->held[RESOURCE_HOST_BYTES];
}

static void show_user(Wire__Usage *row, struct user *user)
{
    row->uid = user->uid;
    row->user = user->name;
}

static void add_devices(struct usage_page *page, struct fleet *fleet)
{
    for (uint32_t i = 0; i < fleet->count; i++) {
        struct device *device = &fleet->devices[i];
        Wire__Usage *row = add_row(page, OF_DEVICE, i, device->counts);
        if (row) {
            row->device = device->name;
            show_holdings(row, &device->usage);
        }
    }
}

static enum status add_users(struct usage_page *page, const struct accounts *accounts,
                             struct failure *failure)
{
    size_t count = accounts->users.count;
    struct user **in_order = calloc(count + 1, sizeof(struct user *));
    if (!in_order)
        return fail_no_memory(failure);
    size_t cursor = 0;
    for (struct user *user; (user = map_next(&accounts->users, &cursor));)
        in_order[user->index] = user;

    for (size_t i = 0; i < count && in_order[i]; i++) {
        Wire__Usage *row = add_row(page, OF_USER, i, in_order[i]->counts);
        if (row) {
            show_user(row, in_order[i]);
            show_holdings(row, &in_order[i]->usage);
        }
    }
    free((void *)in_order);
    return STATUS_OK;
}

static void add_connection(struct usage_page *page, struct connection *connection)
{
    Wire__Usage *row = add_row(page, OF_CONNECTION, connection->id, connection->counts);
    if (!row)
        return;
    show_user(row, connection->user);
    row->connection = connection->id;
    row->device = connection->device->name;
    row->pid = (uint32_t)connection->peer.pid;
    row->process = connection->process;
    row->connections = 1;
    size_t cursor = 0;
    for (const struct buffer *buffer; (buffer = map_next(&connection->buffers, &cursor));)
        *(buffer->memory->is_host ? &row->host_bytes : &row->device_bytes) += buffer->memory->size;
}

enum status request_usage(struct connection *connection, struct failure *failure)
{
    struct server *server = connection->server;
    struct usage_page page = {.message = WIRE__USAGES__INIT,
                              .last_key = connection->request.message->usage->after};
    page.message.rows = page.pointers;
    if (!page.last_key) {
        list_for_each (link, &server->connections)
            activity_gather(container_of(link, struct connection, link));
    }

    add_devices(&page, &server->fleet);
    enum status status = add_users(&page, &server->accounts, failure);
    if (status)
        return status;
    bool sees_all = peer_is_administrator(&connection->peer);
    list_for_each (link, &server->connections) {
        struct connection *other = container_of(link, struct connection, link);
        if (other->is_greeted && other->device && (sees_all || other->user == connection->user))
            add_connection(&page, other);
    }

    Wire__Reply reply = WIRE__REPLY__INIT;
    reply.kind_case = WIRE__REPLY__KIND_USAGE;
    reply.usage = &page.message;
    return connection_reply(connection, &reply, NULL, 0);
}
