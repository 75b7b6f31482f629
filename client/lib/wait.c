/* Waiting for results: spinning, then sharing the core, then asleep. */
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
    CANCELLING_NS = 1000000000, /* an interrupted call gets this long to end */
    BELL_TAG = 15 << 3          /* the first byte of a packed doorbell: its field's number */
};

void stream_collect(kiln_stream *stream)
{
    struct ledger *ledger = &stream->ledger;
    if (ledger->unfinished == ledger->next)
        return;
    kiln_ticket end = stream->ring_base + ring_count(&stream->ring->finished);
    while (ledger->unfinished < end && ledger->unfinished < ledger->next) {
        const struct ring_result *result =
            &stream->ring->results[(ledger->unfinished - stream->ring_base) % RING_SLOTS];
        if (result->finished_ns > stream->active_ns)
            stream->active_ns = result->finished_ns;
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
                        uint64_t awaited, uint64_t deadline_ns)
{
    if (stream->spins_to_skip) {
        stream->spins_to_skip--;
        return false;
    }
    if (stream->next_skips)
        stream->next_skips--;
    uint64_t start = clock_ns();
    uint64_t end = start + stream->connection->spin_ns;
    for (uint64_t now = start; now < end && now < deadline_ns; now = clock_ns()) {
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
    return !stream->patience.spent && spin(stream, has_reply, seen, NO_DEADLINE);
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

bool stream_await(kiln_stream *stream, kiln_ticket ticket, uint64_t deadline_ns)
{
    if (has_finished(stream, ticket) || spin(stream, has_finished, ticket, deadline_ns))
        return true;
    for (;;) {
        uint64_t now = clock_ns();
        uint64_t left = now < deadline_ns ? deadline_ns - now : 0;
        if (sleep_for(stream, ticket, MIN(left, patience_sleep_ns(&stream->patience))))
            return true;
        if (!left || !patience_lasts(&stream->patience))
            return false;
    }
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
