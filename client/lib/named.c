/* Arrays that the daemon keeps under a name. */
#include "client/lib/buffer.h"
#include "client/lib/call.h"

#include <errno.h>

static enum status publish(kiln_connection *connection, const kiln_arg *view, const char *group,
                           struct failure *failure)
{
    struct call_argument operand;
    kiln_arg spare;
    enum status status = args_check(view, 1, failure);
    if (!status)
        status =
            operand_parse(&operand, connection, args_get(view, 0, &spare), NULL, false, failure);
    if (status)
        return status;
    if (!operand.buffer)
        return fail(failure, STATUS_INVALID, "'%s' is not a view of a device buffer", operand.name);

    Wire__Layout layout = layout_to_wire(&operand.layout);
    Wire__Publish request = WIRE__PUBLISH__INIT;
    request.name = (char *)operand.name;
    request.offset = operand.offset;
    request.layout = &layout;
    request.group = (char *)(group ? group : "");
    struct control_call call = CONTROL_CALL(PUBLISH, publish, &request, DONE);
    call.subject = operand.buffer;
    call.subject_id = &request.buffer;
    return control_ask(connection, &call, NULL, failure);
}

kiln_status kiln_publish(kiln_connection *connection, const kiln_arg *view, const char *group)
{
    struct failure failure;
    enum status status = connection_check(connection, &failure);
    if (!status)
        status = publish(connection, view, group, &failure);
    return connection_report(connection, status, &failure);
}

static enum status check_name(const kiln_connection *connection, const char *name,
                              struct failure *failure)
{
    enum status status = connection_check(connection, failure);
    if (!status && !name)
        return fail(failure, STATUS_INVALID, "the array's name is NULL");
    return status;
}

static enum status open_named(kiln_connection *connection, const char *name, kiln_arg *view,
                              struct failure *failure)
{
    enum status status = args_check(view, 1, failure);
    if (status)
        return status;
    if (view->size < offsetof(kiln_arg, data))
        return fail(failure, STATUS_INVALID, "the argument's `size` leaves no room for a view");

    Wire__OpenNamed request = WIRE__OPEN_NAMED__INIT;
    request.name = (char *)name;
    struct control_call call = CONTROL_CALL(OPEN_NAMED, open_named, &request, BUFFER);
    call.new_buffer_id = &request.id;
    kiln_arg opened = kiln_array(view->name, NULL, KILN_NO_DTYPE, 0, NULL);
    struct frame reply;
    status = buffer_request(connection, &call, &opened.buffer, &reply, failure);
    if (status)
        return status;

    const Wire__Named *named = control_reply(&reply)->buffer->named;
    opened.offset = named ? named->offset : 0;
    status =
        named ? arg_set_layout(&opened, named->layout, failure) : fail_transport(failure, -EBADMSG);
    if (status)
        kiln_buffer_release(opened.buffer);
    else
        args_put(view, 0, &opened);
    frame_free(&reply);
    return status;
}

kiln_status kiln_open_named(kiln_connection *connection, const char *name, kiln_arg *view)
{
    struct failure failure;
    enum status status = check_name(connection, name, &failure);
    if (!status)
        status = open_named(connection, name, view, &failure);
    return connection_report(connection, status, &failure);
}

kiln_status kiln_remove_named(kiln_connection *connection, const char *name)
{
    struct failure failure;
    Wire__Name request = WIRE__NAME__INIT;
    request.name = (char *)name;
    struct control_call call = CONTROL_CALL(REMOVE_NAMED, remove_named, &request, DONE);
    enum status status = check_name(connection, name, &failure);
    if (!status)
        status = control_ask(connection, &call, NULL, &failure);
    return connection_report(connection, status, &failure);
}

typedef void named_visitor(void *context, const kiln_named_info *array);

static enum status visit_page(const Wire__Names *page, named_visitor *each, void *context,
                              struct failure *failure)
{
    for (size_t i = 0; i < page->n_names; i++) {
        const Wire__Named *named = page->names[i];
        struct layout layout;
        enum status status = layout_from_wire(named->layout, &layout, failure);
        if (status)
            return status;
        kiln_named_info info = {.name = named->name,
                                .owner = named->owner,
                                .group = named->group,
                                .device = named->device,
                                .dtype = (kiln_dtype)layout.dtype,
                                .ndim = layout.rank};
        memcpy(info.shape, layout.shape, sizeof info.shape);
        each(context, &info);
    }
    return STATUS_OK;
}

static enum status list_named(kiln_connection *connection, named_visitor *each, void *context,
                              struct failure *failure)
{
    Wire__ListNamed request = WIRE__LIST_NAMED__INIT;
    struct control_call call = CONTROL_CALL(LIST_NAMED, list_named, &request, NAMES);
    struct frame page = {0};
    enum status status;
    if (!each)
        return fail(failure, STATUS_INVALID, "the function to call for each array is NULL");

    do {
        struct frame next;
        status = control_ask(connection, &call, &next, failure);
        frame_free(&page);
        if (status)
            return status;
        page = next;
        request.after = control_reply(&page)->names->next;
        status = visit_page(control_reply(&page)->names, each, context, failure);
    } while (!status && *request.after);
    frame_free(&page);
    return status;
}

kiln_status kiln_list_named(kiln_connection *connection, named_visitor *each, void *context)
{
    struct failure failure;
    enum status status = connection_check(connection, &failure);
    if (!status)
        status = list_named(connection, each, context, &failure);
    return connection_report(connection, status, &failure);
}
