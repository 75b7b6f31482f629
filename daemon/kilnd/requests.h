/* The first step of each request that a client can make. */
#ifndef KILN_KILND_REQUESTS_H
#define KILN_KILND_REQUESTS_H

#include "daemon/kilnd/connection.h"

/* Checks that the request may be made now, and goes on with one of those below. */
request_step request_begin;

request_step request_hello, request_status, request_usage, request_stop;
request_step request_attach_buffer, request_create_buffer, request_open_named;
request_step request_restore_buffer, request_release_buffer, request_export_buffer;
request_step request_open_stream;
request_step request_publish, request_remove_named, request_list_named;

enum status connection_find_buffer(const struct connection *connection, uint64_t id,
                                   struct buffer **buffer, struct failure *failure);
/* Whether the present worker has been granted the buffer. */
bool connection_worker_has(const struct connection *connection, const struct buffer *buffer);
enum status connection_find_named(const struct connection *connection, const char *name,
                                  struct named **named, struct failure *failure);

#endif
