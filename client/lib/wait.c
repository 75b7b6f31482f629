/* Waiting for results: spinning, then sharing the core, then asleep. Waking takes long, so a
   call that is known to be long is slept through first, and polled for around its expected end. */
#include "client/lib/stream.h"
#include "proto/clock.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    SELFISH_NS = 30000,       /* a spin offers its core to others after this long */
    SHARED_YIELD_NS = 2500,   /* a yield that takes longer has run another thread */
    COSTLY_YIELD_NS = 500000, /* a yield this long met a busy thread, so sleeping is quicker */
    FEWEST_SKIPS = 128,
    MOST_SKIPS = 8192,
    PAUSES_PER_CLOCK = 8,
    WAKING_NS = 200000,         /* a sleep may overrun by this much */
    MOST_DOUBT_NS = 1000000,    /* about when a call will end */
    CANCELLING_NS = 1000000000, /* an interrupted call gets this long to end */
    BELL_TAG = 15 << 3          /* the first byte of a packed doorbell: its field's number */
};

/* When the oldest call in flight had nothing of its stream left to wait for. */
static uint64_t turn_ns(kiln_stream *stream)
{
    const struct pending_call *oldest = ledger_flight(&stream->ledger, stream->ledger.unfinished);
    return MAX(oldest->submitted_ns, stream->finished_ns);
}

static uint64_t *took_ns(kiln_stream *stream, kiln_ticket ticket)
{
    return &stream->plans.slots[ledger_flight(&stream->ledger, ticket)->plan].took_ns;
}

/* Most of a long wait is left out, since the next call is unlikely to meet it too. */
static void note_length(kiln_stream *stream, const struct ring_result *result)
{
    uint64_t turn = MIN(turn_ns(stream), result->finished_ns);
    *took_ns(stream, stream->ledger.unfinished) =
        MIN(result->finished_ns - turn, 2 * (result->kernel_ns + result->transfer_ns));
}

static const struct ring_result *result_of(const kiln_stream *stream, kiln_ticket ticket)
{
    return &stream->ring->results[(ticket - stream->ring_base) % RING_SLOTS];
}

void stream_collect(kiln_stream *stream)
{
    struct ledger *ledger = &stream->ledger;
    if (ledger->unfinished == ledger->next)
        return;
    /* So that it comes from the worker's core together with the count, and not after it. */
    __builtin_prefetch(result_of(stream, ledger->unfinished));
    kiln_ticket end = stream->ring_base + ring_count(&stream->ring->finished);
    while (ledger->unfinished < end && ledger->unfinished < ledger->next) {
        const struct ring_result *result = result_of(stream, ledger->unfinished);
        note_length(stream, result);
        stream->finished_ns = result->finished_ns;
        stream->active_ns = MAX(stream->active_ns, stream->finished_ns);
        ledger_finish(ledger, result);
    }
}

static bool has_finished(kiln_stream *stream, kiln_ticket ticket)
{
    stream_collect(stream);
    return ticket < stream->ledger.unfinished;
}

/* Lets another thread run, and learns from how long that took. False if spinning should end. */
static bool offer_core(kiln_stream *stream, uint64_t now)
{
    sched_yield();
    uint64_t took = clock_ns() - now;
    stream->crowded = took > SHARED_YIELD_NS;
    if (took <= COSTLY_YIELD_NS)
        return true;
    stream->spins_to_skip = MAX(stream->next_skips, FEWEST_SKIPS);
    stream->next_skips = MIN(stream->spins_to_skip * 2, MOST_SKIPS);
    return false;
}

static inline bool spin(kiln_stream *stream, bool (*is_over)(kiln_stream *, uint64_t),
                        uint64_t awaited, uint64_t end_ns)
{
    if (stream->spins_to_skip) {
        stream->spins_to_skip--;
        return false;
    }
    if (stream->next_skips)
        stream->next_skips--;
    uint64_t start = clock_ns();
    for (uint64_t now = start; now < end_ns; now = clock_ns()) {
        if ((stream->crowded || now - start > SELFISH_NS) && !offer_core(stream, now))
            break;
        for (int i = 0; i < PAUSES_PER_CLOCK; i++) {
            if (is_over(stream, awaited))
                return true;
            spin_pause();
        }
    }
    return false;
}

static bool has_reply(kiln_stream *stream, uint64_t seen)
{
    return ring_messages(&stream->ring->finished) != seen;
}

bool stream_spin_for_reply(kiln_stream *stream, uint64_t seen)
{
    return !stream->patience.spent &&
           spin(stream, has_reply, seen, clock_ns() + stream->connection->spin_ns);
}

/* No request is open, so every packet is a doorbell or an owed reply. False at a hang-up. */
static bool silence_bells(kiln_stream *stream)
{
    char tag;
    ssize_t length;
    while ((length = TEMP_FAILURE_RETRY(recv(stream->socket, &tag, 1, MSG_DONTWAIT))) > 0) {
        if (stream->owed_replies && tag != BELL_TAG)
            stream->owed_replies--;
    }
    return length < 0 && errno == EAGAIN;
}

static bool ask_for_bell(kiln_stream *stream)
{
    return ring_ask_for_bell(&stream->ring->finished,
                             stream->ledger.unfinished - stream->ring_base);
}

/* May wake early, as after a signal. */
static void doze(kiln_stream *stream, uint64_t nanoseconds)
{
    struct timespec timeout = {(time_t)(nanoseconds / 1000000000),
                               (long)(nanoseconds % 1000000000)};
    struct pollfd socket = {.fd = stream->socket, .events = POLLIN};
    if (ask_for_bell(stream))
        ppoll(&socket, 1, nanoseconds > INT64_MAX ? NULL : &timeout, NULL);
    ring_decline_bell(&stream->ring->finished);
}

/* Sleeps at most once. Returns whether the call has finished. */
static bool sleep_for(kiln_stream *stream, kiln_ticket ticket, uint64_t nanoseconds)
{
    if (nanoseconds)
        doze(stream, nanoseconds);
    if (!silence_bells(stream)) {
        struct failure failure; /* reported through the calls in flight */
        stream_recover(stream, &failure);
    }
    return has_finished(stream, ticket);
}

/* False if the deadline came, or patience ran out, first. */
static bool sleep_until(kiln_stream *stream, kiln_ticket ticket, uint64_t deadline_ns)
{
    for (;;) {
        uint64_t now = clock_ns();
        uint64_t left = now < deadline_ns ? deadline_ns - now : 0;
        if (sleep_for(stream, ticket, MIN(left, patience_sleep_ns(&stream->patience))))
            return true;
        if (!left || !patience_lasts(&stream->patience))
            return false;
    }
}

struct period {
    uint64_t from_ns, until_ns;
};

static struct period when_to_poll(kiln_stream *stream, kiln_ticket ticket, uint64_t now)
{
    struct period period = {now, now + stream->connection->spin_ns};
    if (!stream->connection->spin_ns || stream->spins_to_skip)
        return period;
    uint64_t length = 0;
    for (kiln_ticket each = stream->ledger.unfinished; each <= ticket; each++)
        length += *took_ns(stream, each);
    uint64_t due = turn_ns(stream) + length;
    uint64_t margin = MIN(WAKING_NS + MIN(length / 64, MOST_DOUBT_NS), length);
    if (due > period.until_ns)
        period.from_ns = due - margin;
    period.until_ns = MAX(period.until_ns, due + margin);
    return period;
}

bool stream_await(kiln_stream *stream, kiln_ticket ticket, uint64_t deadline_ns)
{
    if (has_finished(stream, ticket))
        return true;
    uint64_t now = clock_ns();
    struct period polling = when_to_poll(stream, ticket, now);
    if (polling.from_ns >= deadline_ns)
        return sleep_until(stream, ticket, deadline_ns);
    if (polling.from_ns > now && sleep_until(stream, ticket, polling.from_ns))
        return true;
    return (!stream->patience.spent &&
            spin(stream, has_finished, ticket, MIN(polling.until_ns, deadline_ns))) ||
           sleep_until(stream, ticket, deadline_ns);
}

/* False if the call still runs: a launch may be long, or the worker may be stopped. */
static bool end_early(kiln_stream *stream, kiln_ticket ticket)
{
    struct failure ignored; /* with no patience left, the reply is not waited for */
    stream_cancel(stream, ticket, &ignored);
    uint64_t now = clock_ns();
    for (uint64_t end = now + CANCELLING_NS; now < end; now = clock_ns()) {
        if (has_finished(stream, ticket) || sleep_for(stream, ticket, end - now))
            return true;
    }
    return false;
}

enum status stream_finish(kiln_stream *stream, kiln_ticket ticket, kiln_timings *timings,
                          struct failure *failure)
{
    if (stream_await(stream, ticket, NO_DEADLINE) || end_early(stream, ticket))
        return ledger_claim(&stream->ledger, ledger_find(&stream->ledger, ticket), timings,
                            failure);
    ledger_disown(&stream->ledger, ticket);
    *timings = (kiln_timings)KILN_TIMINGS_INIT;
    return fail(failure, STATUS_TIMEOUT,
                "the call was cancelled, but has not ended, and may still write to its buffers");
}

bool stream_drain(kiln_stream *stream)
{
    return stream_await(stream, stream->ledger.next - 1, NO_DEADLINE);
}

void stream_notify(kiln_stream *stream)
{
    const struct ledger *ledger = &stream->ledger;
    /* While the flag is still set, its doorbell is yet to come. A hang-up stays readable. */
    while (ledger->watched_running && !ledger->watched_finished &&
           !atomic_load(&stream->ring->finished.reader_asleep) && silence_bells(stream) &&
           !ask_for_bell(stream)) {
        ring_decline_bell(&stream->ring->finished);
        stream_collect(stream);
    }
    notifier_set(&stream->notifier, ledger->watched_running ? stream->socket : -1,
                 ledger->watched_finished);
}
