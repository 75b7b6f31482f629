/* What devices, users and connections have used. */
#include "client/lib/connection.h"

typedef void usage_visitor(void *context, const kiln_usage_info *usage);

static kiln_usage_info usage_info(const Wire__Usage *row)
{
    kiln_usage_info info = {.scope = (kiln_scope)row->scope,
                            .device = row->device,
                            .uid = row->uid,
                            .user = row->user,
                            .connection = row->connection,
                            .pid = row->pid,
                            .process = row->process,
                            .connections = row->connections,
                            .named_arrays = row->named_arrays,
                            .device_bytes = row->device_bytes,
                            .host_bytes = row->host_bytes,
                            .failed_calls = row->failed_calls,
                            .device_ns = row->device_ns,
                            .queue_ns = row->queue_ns};
    for (size_t i = 0; i < row->n_calls && i < KILN_WAIT_CLASSES; i++) {
        info.calls_by_wait[i] = row->calls[i];
        info.calls += row->calls[i];
    }
    return info;
}

static enum status list_usage(kiln_connection *connection, usage_visitor *each, void *context,
                              struct failure *failure)
{
    Wire__ListUsage request = WIRE__LIST_USAGE__INIT;
    struct control_call call = CONTROL_CALL(USAGE, usage, &request, USAGE);
    if (!each)
        return fail(failure, STATUS_INVALID, "the function to call for each row is NULL");

    do {
        struct frame reply;
        enum status status = control_ask(connection, &call, &reply, failure);
        if (status)
            return status;
        const Wire__Usages *page = control_reply(&reply)->usage;
        for (size_t i = 0; i < page->n_rows; i++) {
            kiln_usage_info info = usage_info(page->rows[i]);
            each(context, &info);
        }
        request.after = page->next;
        frame_free(&reply);
    } while (request.after);
    return STATUS_OK;
}

kiln_status kiln_list_usage(kiln_connection *connection, usage_visitor *each, void *context)
{
    struct failure failure;
    enum status status = connection_check(connection, &failure);
    if (!status)
        status = list_usage(connection, each, context, &failure);
    return connection_report(connection, status, &failure);
}
