/* Two threads use a ring as a client and a worker do, and wake each other over a socket pair. */
#include "proto/clock.h"
#include "proto/ring.h"

#include <poll.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#undef fail
#include <cmocka.h>

enum {
    CALLS = 40000,
    LOST_AFTER_MS = 20000,
};

/* cmocka's assertions belong to one thread, so each side counts what went wrong. */
struct ring_side {
    struct ring *ring;
    int socket;
    uint64_t seed;
    uint64_t max_spins;
    uint64_t sleeps;
    uint64_t lost_wakeups;
    uint64_t wrong_records;
};

static uint64_t random_below(struct ring_side *side, uint64_t bound)
{
    side->seed = side->seed * 6364136223846793005 + 1442695040888963407;
    return (side->seed >> 33) % bound;
}

static void publish(struct ring_side *side, struct ring_cursor *cursor, uint64_t count)
{
    if (ring_publish(cursor, count))
        send(side->socket, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

/* The new count, or `seen` after a lost wake-up. */
static uint64_t await(struct ring_side *side, struct ring_cursor *cursor, uint64_t seen)
{
    for (uint64_t spins = random_below(side, side->max_spins + 1); spins; spins--) {
        if (ring_count(cursor) != seen)
            return ring_count(cursor);
        spin_pause();
    }
    while (ring_ask_for_bell(cursor, seen)) {
        char bell;
        struct pollfd readable = {.fd = side->socket, .events = POLLIN};
        side->sleeps++;
        if (poll(&readable, 1, LOST_AFTER_MS) == 0) {
            side->lost_wakeups++;
            return seen;
        }
        recv(side->socket, &bell, 1, MSG_DONTWAIT);
    }
    ring_decline_bell(cursor);
    return ring_count(cursor);
}

static void *serve(void *context)
{
    struct ring_side *side = context;
    struct ring *ring = side->ring;
    for (uint64_t done = 0; done < CALLS && !side->lost_wakeups;) {
        for (uint64_t count = await(side, &ring->submitted, done); done < count;) {
            const struct ring_call *call = &ring->calls[done % RING_SLOTS];
            side->wrong_records += call->piece != done;
            ring->results[done % RING_SLOTS].kernel_ns = call->arguments[1].words[1] + 1;
            if (++done == count || !random_below(side, 4))
                publish(side, &ring->finished, done);
        }
    }
    return NULL;
}

static void submit_and_collect(struct ring_side *side, uint64_t depth)
{
    struct ring *ring = side->ring;
    for (uint64_t sent = 0, seen = 0; seen < CALLS && !side->lost_wakeups;) {
        uint64_t burst = 1 + random_below(side, depth);
        for (; burst && sent < CALLS && sent - seen < depth; burst--) {
            ring->calls[sent % RING_SLOTS].piece = sent;
            ring->calls[sent % RING_SLOTS].arguments[1].words[1] = sent * 3;
            publish(side, &ring->submitted, ++sent);
        }
        for (uint64_t count = await(side, &ring->finished, seen); seen < count; seen++)
            side->wrong_records += ring->results[seen % RING_SLOTS].kernel_ns != seen * 3 + 1;
    }
}

/* Returns how often the two sides slept. */
static uint64_t exchange(uint64_t depth, uint64_t max_spins)
{
    int sockets[2];
    pthread_t thread;
    struct ring *ring = aligned_alloc(alignof(struct ring), sizeof *ring);
    memset(ring, 0, sizeof *ring);
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets), 0);
    struct ring_side client = {
        .ring = ring, .socket = sockets[0], .seed = 1, .max_spins = max_spins};
    struct ring_side worker = {
        .ring = ring, .socket = sockets[1], .seed = 2, .max_spins = max_spins};

    assert_int_equal(pthread_create(&thread, NULL, serve, &worker), 0);
    submit_and_collect(&client, depth);
    assert_int_equal(pthread_join(thread, NULL), 0);
    assert_int_equal(client.lost_wakeups + worker.lost_wakeups, 0);
    assert_int_equal(client.wrong_records + worker.wrong_records, 0);
    assert_int_equal(ring_count(&ring->finished), CALLS);

    close(sockets[0]);
    close(sockets[1]);
    free(ring);
    return client.sleeps + worker.sleeps;
}

static void one_call_at_a_time_with_no_spinning(void **state)
{
    (void)state;
    assert_true(exchange(1, 0) > 0);
}

/* Spins about as long as the other side takes, so that asking for the bell races with writing. */
static void one_call_at_a_time_with_short_spins(void **state)
{
    (void)state;
    exchange(1, 40);
}

static void a_full_ring(void **state)
{
    (void)state;
    exchange(RING_SLOTS, 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_call_at_a_time_with_no_spinning),
        cmocka_unit_test(one_call_at_a_time_with_short_spins),
        cmocka_unit_test(a_full_ring),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
