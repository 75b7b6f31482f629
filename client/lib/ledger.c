#include "client/lib/ledger.h"

#include "client/lib/buffer.h"
#include "proto/clock.h"

#include <stdlib.h>

void ledger_init(struct ledger *ledger)
{
    ledger->next = ledger->unfinished = 1;
}

static void leave_staging(struct pending_call *flight)
{
    if (flight->staging)
        buffer_let_go(flight->staging);
    flight->staging = NULL;
}

/* How many slots have been used. The pages of the others are best left untouched. */
static kiln_ticket used_slots(const struct ledger *ledger)
{
    return ledger->next < RING_SLOTS ? ledger->next : RING_SLOTS;
}

void ledger_let_go(struct ledger *ledger)
{
    while (ledger->unfinished < ledger->next)
        ledger_abandon(ledger, &(struct failure){.status = STATUS_CANCELLED});
    for (kiln_ticket i = 0; i < used_slots(ledger); i++)
        leave_staging(&ledger->flights[i]);
}

void ledger_free(struct ledger *ledger)
{
    for (kiln_ticket i = 0; i < used_slots(ledger); i++) {
        if (ledger->flights[i].outcome.parcel != &ledger->flights[i].parcel)
            free(ledger->flights[i].outcome.parcel);
    }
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

void delivery_settle(struct delivery *delivery)
{
    uint64_t rows;
    if (!delivery->length)
        return;
    memcpy(&rows, delivery->length, sizeof rows);
    if (rows < delivery->to.count / delivery->row_elements)
        delivery->to.count = rows * delivery->row_elements;
}

static size_t delivery_bytes(const struct delivery *delivery)
{
    return delivery->to.count * delivery->to.element_bytes;
}

/* One allocation, which ends with the bytes to deliver. */
static struct parcel *copy_parcel(const struct parcel *parcel)
{
    size_t bytes = parcel->delivery_count * sizeof *parcel->deliveries;
    for (uint32_t i = 0; i < parcel->delivery_count; i++)
        bytes += delivery_bytes(&parcel->deliveries[i]);
    struct parcel *copy = malloc(sizeof *copy + bytes);
    if (!copy)
        return NULL;

    *copy = *parcel;
    copy->deliveries = (struct delivery *)(copy + 1);
    unsigned char *end = (unsigned char *)(copy->deliveries + copy->delivery_count);
    for (uint32_t i = 0; i < parcel->delivery_count; i++) {
        copy->deliveries[i] = (struct delivery){.to = parcel->deliveries[i].to, .from = end};
        end = mempcpy(end, parcel->deliveries[i].from, delivery_bytes(&parcel->deliveries[i]));
    }
    return copy;
}

enum status ledger_save_parcel(struct pending_call *flight, struct failure *failure)
{
    struct outcome *outcome = &flight->outcome;
    if (outcome->parcel != &flight->parcel)
        return STATUS_OK;
    bool is_wanted = outcome->unclaimed && (outcome->status || flight->parcel.delivery_count);
    struct parcel *copy = is_wanted ? copy_parcel(&flight->parcel) : NULL;
    if (is_wanted && !copy)
        return fail_no_memory(failure);
    outcome->parcel = copy;
    leave_staging(flight);
    return STATUS_OK;
}

enum status ledger_vacate(struct ledger *ledger, struct failure *failure)
{
    struct pending_call *flight = ledger_flight(ledger, ledger->next);
    if (!flight->outcome.unclaimed)
        return STATUS_OK;
    if (!make_room_to_keep(ledger) || ledger_save_parcel(flight, failure))
        return fail_no_memory(failure);
    ledger->kept[ledger->kept_count++] = flight->outcome;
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
    flight->outcome.timings.transfer_us = (double)call->transfer_ns * 1e-3;
    flight->started_ns = call->started_ns;
    flight->plan = call->plan;
    flight->is_timed = call->is_timed;
    flight->staging = call->staging;
    flight->staged_at = call->staged_at;
    if (call->staging)
        buffer_hold(call->staging);
    flight->parcel.delivery_count = 0;
    flight->parcel.deliveries = flight->deliveries;
    flight->held_count = 0;
    for (uint32_t i = 0; i < call->count; i++) {
        kiln_buffer *buffer = call->operands[i].buffer;
        if (buffer && buffer != call->staging &&
            (!flight->held_count || flight->held[flight->held_count - 1] != buffer)) {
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
    if (!flight->parcel.delivery_count)
        leave_staging(flight);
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
    for (uint32_t i = 0; i < flight->parcel.delivery_count; i++)
        delivery_settle(&flight->parcel.deliveries[i]);
    timings->queue_us = (double)result->queue_ns * 1e-3;
    timings->compile_us += (double)result->compile_ns * 1e-3;
    timings->transfer_us += (double)result->transfer_ns * 1e-3;
    timings->kernel_us = (double)result->kernel_ns * 1e-3;
    timings->tiers = result->tiers;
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

void ledger_disown(struct ledger *ledger, kiln_ticket ticket)
{
    struct pending_call *flight = ledger_flight(ledger, ticket);
    flight->outcome.unclaimed = false;
    flight->parcel.delivery_count = 0;
    ledger->unclaimed--;
    ledger->disowned = ticket;
}

static void deliver(struct outcome *outcome, bool is_timed, struct failure *failure)
{
    const struct parcel *parcel = outcome->parcel;
    uint64_t start = is_timed ? clock_ns() : 0;
    for (uint32_t i = 0; i < parcel->delivery_count && !outcome->status; i++) {
        const struct delivery *delivery = &parcel->deliveries[i];
        outcome->status = host_array_copy(&delivery->to, COPY_OUT, 0, delivery->to.count,
                                          delivery->from, failure);
    }
    if (is_timed)
        outcome->timings.transfer_us += (double)(clock_ns() - start) * 1e-3;
}

enum status ledger_claim(struct ledger *ledger, struct outcome *outcome, kiln_timings *timings,
                         struct failure *failure)
{
    struct pending_call *flight = ledger_flight(ledger, outcome->ticket);
    bool is_in_slot = outcome->parcel == &flight->parcel;
    if (outcome->status)
        *failure = outcome->parcel->failure;
    else if (outcome->parcel && outcome->parcel->delivery_count)
        deliver(outcome, is_in_slot && flight->is_timed, failure);
    if (is_in_slot)
        leave_staging(flight);
    else
        free(outcome->parcel);
    *timings = outcome->timings;
    outcome->parcel = NULL;
    outcome->unclaimed = false;
    ledger->unclaimed--;
    ledger->watched_finished -= outcome->watched;
    return outcome->status;
}
