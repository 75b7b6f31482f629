#include "client/lib/ledger.h"

#include "client/lib/buffer.h"

#include <stdlib.h>

void ledger_init(struct ledger *ledger)
{
    ledger->next = ledger->unfinished = 1;
}

void ledger_free(struct ledger *ledger)
{
    for (size_t i = 0; i < ledger->kept_count; i++)
        free(ledger->kept[i].parcel);
    free(ledger->kept);
}

/* Squeezes out claimed results, and grows only if that leaves the table over half full. */
static bool make_room_to_keep(struct ledger *ledger)
{
    if (ledger->kept_count < ledger->kept_capacity)
        return true;
    size_t live = 0;
    for (size_t i = 0; i < ledger->kept_count; i++) {
        if (ledger->kept[i].unclaimed)
            ledger->kept[live++] = ledger->kept[i];
    }
    ledger->kept_count = live;
    if (live * 2 < ledger->kept_capacity)
        return true;

    size_t capacity = ledger->kept_capacity ? ledger->kept_capacity * 2 : RING_SLOTS;
    struct outcome *grown = reallocarray(ledger->kept, capacity, sizeof *grown);
    if (!grown)
        return false;
    ledger->kept = grown;
    ledger->kept_capacity = capacity;
    return true;
}

/* One allocation, which ends with the bytes to deliver. */
static struct parcel *copy_parcel(const struct parcel *parcel)
{
    size_t bytes = 0;
    for (uint32_t i = 0; i < parcel->delivery_count; i++)
        bytes += parcel->deliveries[i].bytes;
    struct parcel *copy = malloc(sizeof *copy + bytes);
    if (!copy)
        return NULL;

    *copy = *parcel;
    unsigned char *end = (unsigned char *)(copy + 1);
    for (uint32_t i = 0; i < parcel->delivery_count; i++) {
        copy->deliveries[i].from = end;
        end = mempcpy(end, parcel->deliveries[i].from, parcel->deliveries[i].bytes);
    }
    return copy;
}

enum status ledger_vacate(struct ledger *ledger, struct failure *failure)
{
    struct pending_call *flight = ledger_flight(ledger, ledger->next);
    if (!flight->outcome.unclaimed)
        return STATUS_OK;
    if (!make_room_to_keep(ledger))
        return fail_no_memory(failure);

    struct outcome kept = flight->outcome;
    bool has_parcel = kept.status || flight->parcel.delivery_count;
    kept.parcel = has_parcel ? copy_parcel(&flight->parcel) : NULL;
    if (has_parcel && !kept.parcel)
        return fail_no_memory(failure);
    ledger->kept[ledger->kept_count++] = kept;
    flight->outcome = (struct outcome){0};
    return STATUS_OK;
}

struct pending_call *ledger_open(struct ledger *ledger, const struct client_call *call)
{
    struct pending_call *flight = ledger_flight(ledger, ledger->next);
    flight->outcome = (struct outcome){.ticket = ledger->next++,
                                       .unclaimed = true,
                                       .timings = KILN_TIMINGS_INIT,
                                       .parcel = &flight->parcel};
    flight->outcome.timings.compile_us = (double)call->prepare_ns * 1e-3;
    flight->outcome.timings.bytes = call->bytes;
    flight->started_ns = call->started_ns;
    flight->parcel.delivery_count = 0;
    flight->held_count = 0;
    for (uint32_t i = 0; i < call->count; i++) {
        kiln_buffer *buffer = call->operands[i].buffer;
        if (buffer && (!flight->held_count || flight->held[flight->held_count - 1] != buffer)) {
            buffer_hold(buffer);
            flight->held[flight->held_count++] = buffer;
        }
    }
    ledger->unclaimed++;
    return flight;
}

static struct pending_call *land(struct ledger *ledger, enum status status)
{
    struct pending_call *flight = ledger_flight(ledger, ledger->unfinished++);
    flight->outcome.status = status;
    if (status)
        flight->parcel.delivery_count = 0;
    if (flight->outcome.watched) {
        ledger->watched_running--;
        ledger->watched_finished++;
    }
    for (uint32_t i = 0; i < flight->held_count; i++)
        buffer_let_go(flight->held[i]);
    return flight;
}

void ledger_finish(struct ledger *ledger, const struct ring_result *result)
{
    struct pending_call *flight = land(ledger, (enum status)result->status);
    kiln_timings *timings = &flight->outcome.timings;
    if (flight->outcome.status)
        failure_set(&flight->parcel.failure, flight->outcome.status, "%.*s",
                    FAILURE_MESSAGE_BYTES - 1, result->message);
    timings->queue_us = (double)result->queue_ns * 1e-3;
    timings->compile_us += (double)result->compile_ns * 1e-3;
    timings->transfer_us = (double)result->transfer_ns * 1e-3;
    timings->kernel_us = (double)result->kernel_ns * 1e-3;
    if (result->finished_ns > flight->started_ns)
        timings->total_us = (double)(result->finished_ns - flight->started_ns) * 1e-3;
}

void ledger_abandon(struct ledger *ledger, const struct failure *failure)
{
    land(ledger, failure->status)->parcel.failure = *failure;
}

static int compare_tickets(const void *ticket, const void *outcome)
{
    kiln_ticket wanted = *(const kiln_ticket *)ticket;
    kiln_ticket here = ((const struct outcome *)outcome)->ticket;
    return (wanted > here) - (wanted < here);
}

struct outcome *ledger_find(struct ledger *ledger, kiln_ticket ticket)
{
    struct outcome *outcome = &ledger_flight(ledger, ticket)->outcome;
    if (outcome->ticket != ticket)
        outcome = ledger->kept ? bsearch(&ticket, ledger->kept, ledger->kept_count,
                                         sizeof *ledger->kept, compare_tickets)
                               : NULL;
    return outcome && outcome->unclaimed ? outcome : NULL;
}

void ledger_watch(struct ledger *ledger, struct outcome *outcome)
{
    ledger->watched_running += !outcome->watched;
    outcome->watched = true;
}

enum status ledger_claim(struct ledger *ledger, struct outcome *outcome, kiln_timings *timings,
                         struct failure *failure)
{
    struct parcel *parcel = outcome->parcel;
    if (parcel) {
        if (outcome->status)
            *failure = parcel->failure;
        for (uint32_t i = 0; i < parcel->delivery_count; i++)
            memcpy(parcel->deliveries[i].to, parcel->deliveries[i].from,
                   parcel->deliveries[i].bytes);
        if (outcome != &ledger_flight(ledger, outcome->ticket)->outcome)
            free(parcel);
    }
    *timings = outcome->timings;
    outcome->parcel = NULL;
    outcome->unclaimed = false;
    ledger->unclaimed--;
    ledger->watched_finished -= outcome->watched;
    return outcome->status;
}
