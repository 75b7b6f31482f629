/* The requests that publish, remove and list named arrays. */
#include "daemon/kilnd/requests.h"

#include "proto/convert.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A page of the longest entries still fits in a message. */
enum {
    PAGE_NAMES = 128
};

enum status connection_find_named(const struct connection *connection, const char *name,
                                  struct named **named, struct failure *failure)
{
    const struct server *server = connection->server;
    return names_find(&server->names, &server->accounts, &connection->peer, name, named, failure);
}

static enum status check_view(const struct named *named, struct failure *failure)
{
    const struct layout *layout = &named->layout;
    uint64_t size = named->memory->size;
    int64_t element = dtype_size(layout->dtype);
    int128_t low = named->offset;
    int128_t high = low + element;
    int64_t bytes = element;
    bool is_empty = false;

    if (named->offset % (uint64_t)element)
        return fail(failure, STATUS_INVALID,
                    "the array's offset is not a multiple of its element size, %" PRId64, element);
    for (uint32_t i = 0; i < layout->rank; i++) {
        if (layout->shape[i] < 0)
            return fail(failure, STATUS_INVALID, "the array has a negative dimension");
        if (layout->shape[i] > 1 && layout->strides[i] % element)
            return fail(failure, STATUS_INVALID,
                        "the array's strides are not multiples of its element size, %" PRId64,
                        element);
        is_empty |= layout->shape[i] == 0;
        if (layout->shape[i] && __builtin_mul_overflow(bytes, layout->shape[i], &bytes))
            return fail(failure, STATUS_LIMIT, "the array has 2^63 bytes or more");
        /* The dimensions' product fits in 63 bits, so these sums cannot overflow. */
        int128_t reach = (int128_t)(layout->shape[i] - 1) * layout->strides[i];
        *(reach < 0 ? &low : &high) += reach;
    }
    if (is_empty ? named->offset > size : low < 0 || high > size)
        return fail(failure, STATUS_INVALID,
                    "the array reaches outside its buffer of %" PRIu64 " bytes", size);
    return STATUS_OK;
}

static enum status set_group(struct named *named, const char *group, const struct peer *peer,
                             struct failure *failure)
{
    if (strlen(group) >= sizeof named->group)
        return fail(failure, STATUS_LIMIT, "a group's name may have at most %zu bytes",
                    sizeof named->group - 1);

    enum status status = group_find(group, &named->gid, failure);
    if (status)
        return status;
    if (!peer_is_in_group(peer, named->gid))
        return fail(failure, STATUS_DENIED, "cannot share with the group '%s': you are not in it",
                    group);

    (void)snprintf(named->group, sizeof named->group, "%s", group);
    return STATUS_OK;
}

static enum status find_publishable(const struct connection *connection, uint64_t id,
                                    struct buffer **buffer, struct failure *failure)
{
    enum status status = connection_find_buffer(connection, id, buffer, failure);
    if (status)
        return status;
    if ((*buffer)->memory->is_host)
        return fail(failure, STATUS_INVALID, "only an array in a device buffer can be named");
    if ((*buffer)->is_read_only)
        return fail(failure, STATUS_DENIED, "another user's array cannot be named; copy it first");
    return STATUS_OK;
}

static enum status on_worker_told(struct connection *connection, struct frame *report,
                                  struct failure *failure)
{
    (void)report;
    const struct buffer *buffer =
        map_get(&connection->buffers, connection->request.message->publish->buffer);
    buffer->memory->has_had_name = true;
    return request_publish(connection, failure);
}

/* The publisher's own calls must take the memory's lock before anyone else can open it. */
static enum status tell_worker(struct connection *connection, const struct buffer *buffer,
                               struct failure *failure)
{
    Wire__Revoke message = WIRE__REVOKE__INIT;
    message.connection = connection->id;
    message.buffer = buffer->id;
    Wire__Order order = WIRE__ORDER__INIT;
    order.kind_case = WIRE__ORDER__KIND_NAME_BUFFER;
    order.name_buffer = &message;
    return connection_order(connection, &order, NULL, 0, on_worker_told, failure);
}

enum status request_publish(struct connection *connection, struct failure *failure)
{
    const Wire__Publish *publish = connection->request.message->publish;
    struct buffer *buffer;
    if (array_name_check(publish->name, failure) ||
        find_publishable(connection, publish->buffer, &buffer, failure))
        return failure->status;

    struct named named = {
        .owner = connection->user, .memory = buffer->memory, .offset = publish->offset};
    (void)snprintf(named.name, sizeof named.name, "%s", publish->name);
    if (layout_from_wire(publish->layout, &named.layout, failure) || check_view(&named, failure) ||
        (*publish->group && set_group(&named, publish->group, &connection->peer, failure)))
        return failure->status;

    if (!named.memory->has_had_name && connection_worker_has(connection, buffer))
        return tell_worker(connection, buffer, failure);
    named.memory->has_had_name = true;
    enum status status = names_put(&connection->server->names, &named, failure);
    return status ? status : connection_reply_done(connection);
}

enum status request_remove_named(struct connection *connection, struct failure *failure)
{
    const char *name = connection->request.message->remove_named->name;
    struct named *named;
    enum status status = connection_find_named(connection, name, &named, failure);
    if (status)
        return status;
    if (named->owner != connection->user)
        return fail(failure, STATUS_DENIED, "only its owner may remove the array '%s'", name);

    names_remove(&connection->server->names, named);
    return connection_reply_done(connection);
}

struct name_page {
    struct named_message entries[PAGE_NAMES];
    Wire__Named *pointers[PAGE_NAMES];
    size_t count;
    /* "UID/NAME" of the last entry, which keeps its place even if that array is removed. */
    char next[QUALIFIED_NAME_BYTES];
};

static enum status find_page_start(const struct names *names, const char *after, size_t *index,
                                   struct failure *failure)
{
    char *slash;
    *index = 0;
    if (!*after)
        return STATUS_OK;
    uid_t owner = (uid_t)strtoul(after, &slash, 10);
    if (*slash != '/')
        return fail(failure, STATUS_INVALID, "'after' must be the 'next' of an earlier reply");
    *index = names_after(names, owner, slash + 1);
    return STATUS_OK;
}

static void fill_page(struct name_page *page, const struct names *names, size_t index,
                      const struct peer *peer)
{
    const struct named *last = NULL;
    for (; index < names->count; index++) {
        if (!named_is_visible(names->entries[index], peer))
            continue;
        if (last && page->count == PAGE_NAMES) {
            (void)snprintf(page->next, sizeof page->next, "%u/%s", last->owner->uid, last->name);
            return;
        }
        last = names->entries[index];
        named_to_wire(last, peer, &page->entries[page->count]);
        page->pointers[page->count] = &page->entries[page->count].message;
        page->count++;
    }
}

enum status request_list_named(struct connection *connection, struct failure *failure)
{
    const struct names *names = &connection->server->names;
    const char *after = connection->request.message->list_named->after;
    size_t index;
    enum status status = find_page_start(names, after, &index, failure);
    if (status)
        return status;

    struct name_page page = {.count = 0};
    fill_page(&page, names, index, &connection->peer);
    Wire__Names message = WIRE__NAMES__INIT;
    message.n_names = page.count;
    message.names = page.pointers;
    message.next = page.next;

    Wire__Reply reply = WIRE__REPLY__INIT;
    reply.kind_case = WIRE__REPLY__KIND_NAMES;
    reply.names = &message;
    return connection_reply(connection, &reply, NULL, 0);
}
