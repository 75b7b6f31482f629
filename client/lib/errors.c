/* Each thread's last failure on a connection. */
#include "client/lib/connection.h"

#include <stdlib.h>

#define INHERITED "this connection was opened before fork(); a child must open its own"
#define OLDER                                                                                  \
    "if that is new in Kiln, the daemon is too old for it: end your own with 'kiln stop', or " \
    "have the shared one upgraded"

/* The list only grows, so it needs no lock. A thread that reuses an id reuses its entry. */
struct thread_error {
    struct thread_error *next;
    pthread_t thread;
    struct failure failure;
};

static struct thread_error *find_error(kiln_connection *connection)
{
    struct thread_error *error = atomic_load(&connection->errors);
    while (error && !pthread_equal(error->thread, pthread_self()))
        error = error->next;
    return error;
}

static struct thread_error *add_error(kiln_connection *connection)
{
    struct thread_error *error = calloc(1, sizeof *error);
    if (!error)
        return NULL;
    error->thread = pthread_self();
    error->next = atomic_load(&connection->errors);
    while (!atomic_compare_exchange_weak(&connection->errors, &error->next, error))
        continue;
    return error;
}

/* How a daemon refuses a function, an operator or a request that came after its release. */
static bool may_be_too_new(enum status status)
{
    return status == STATUS_PROGRAM || status == STATUS_PROTOCOL;
}

kiln_status connection_report(kiln_connection *connection, enum status status,
                              const struct failure *failure)
{
    if (status && connection) {
        struct thread_error *error = find_error(connection);
        if (!error)
            error = add_error(connection);
        if (error && connection->daemon_is_older && may_be_too_new(status))
            failure_set(&error->failure, status, "%s; " OLDER, failure->message);
        else if (error)
            error->failure = *failure;
    }
    return (kiln_status)status;
}

void connection_free_errors(kiln_connection *connection)
{
    struct thread_error *error = atomic_load(&connection->errors);
    while (error) {
        struct thread_error *next = error->next;
        free(error);
        error = next;
    }
}

enum status connection_check(const kiln_connection *connection, struct failure *failure)
{
    if (!connection)
        return fail(failure, STATUS_INVALID, "the connection is NULL");
    if (connection_is_inherited(connection))
        return fail(failure, STATUS_FORKED, INHERITED);
    if (connection->socket < 0)
        return fail(failure, STATUS_DISCONNECTED, "kiln_connect() failed for this connection");
    return STATUS_OK;
}

const char *kiln_error(kiln_connection *connection)
{
    if (!connection)
        return "the connection is NULL, as kiln_connect() leaves it when out of memory";
    if (connection_is_inherited(connection))
        return INHERITED;
    const struct thread_error *error = find_error(connection);
    return error ? error->failure.message : "";
}
