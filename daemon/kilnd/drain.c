#include "daemon/kilnd/drain.h"

#include "daemon/common/log.h"
#include "daemon/kilnd/connection.h"

static void end(struct drain *drain)
{
    void (*on_end)(struct drain *) = drain->on_end;
    if (!on_end)
        return;
    drain->on_end = NULL;
    uv_close((uv_handle_t *)&drain->deadline, NULL);
    on_end(drain);
}

void drain_cut_short(struct drain *drain, const char *reason)
{
    if (drain->on_end)
        log_warning("calls that are still in flight will fail: %s", reason);
    end(drain);
}

static void on_deadline(uv_timer_t *timer)
{
    drain_cut_short(container_of(timer, struct drain, deadline), "--drain-seconds have passed");
}

/* A worker that died has no calls left either. */
static void on_drained(struct order *order, struct frame *report)
{
    (void)report;
    struct drain *drain = container_of(order, struct drain_order, order)->drain;
    if (!--drain->unanswered)
        end(drain);
}

static bool may_have_calls(const struct device *device, const struct list *connections)
{
    list_for_each (link, connections) {
        const struct connection *connection = container_of(link, struct connection, link);
        if (connection->device == device && connection->has_had_stream)
            return device->state == DEVICE_READY;
    }
    return false;
}

static void order_drain(struct drain *drain, const struct device *device)
{
    Wire__Empty empty = WIRE__EMPTY__INIT;
    Wire__Order message = WIRE__ORDER__INIT;
    message.kind_case = WIRE__ORDER__KIND_DRAIN;
    message.drain = &empty;

    struct failure failure;
    struct drain_order *order = &drain->orders[drain->unanswered];
    *order = (struct drain_order){.order.on_report = on_drained, .drain = drain};
    if (worker_order(device->worker, &order->order, &message, NULL, 0, &failure))
        log_warning("%s: %s", device->name, failure.message);
    else
        drain->unanswered++;
}

void drain_start(struct drain *drain, struct fleet *fleet, const struct list *connections,
                 void (*on_end)(struct drain *drain))
{
    uint64_t seconds = fleet->options->drain_seconds;
    drain->on_end = on_end;
    uv_timer_init(fleet->loop, &drain->deadline);
    uv_timer_start(&drain->deadline, on_deadline, seconds * 1000, 0);
    for (uint32_t i = 0; seconds && i < fleet->count; i++) {
        if (may_have_calls(&fleet->devices[i], connections))
            order_drain(drain, &fleet->devices[i]);
    }
    if (!drain->unanswered)
        end(drain);
}
