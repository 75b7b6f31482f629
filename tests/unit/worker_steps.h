/* The steps that the worker's tests share, over worker_rig.h. */
#ifndef KILN_TESTS_WORKER_STEPS_H
#define KILN_TESTS_WORKER_STEPS_H

#include "proto/dtype.h"
#include "tests/unit/worker_rig.h"

#include <poll.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#undef fail
#include <cmocka.h>

enum {
    LENGTH = 1 << 14,
    BYTES = 4 * LENGTH,
    TILES = 16,    /* of the puppet's first executable for that length */
    READ_ONLY = 3, /* a buffer */
    NOBODY = 4000000,
};

static const struct ring_argument X = {{1, 0}};
static const struct ring_argument OUT = {{2, 0}};

static inline void grant(struct worker_rig *rig, uint64_t buffer, uint64_t memory, uint64_t size,
                         bool read_only)
{
    assert_int_equal(rig_report(rig, rig_grant(rig, buffer, memory, size, read_only)), STATUS_OK);
}

static inline enum status prepare(struct client *client, const char *program, int64_t length)
{
    client_ask_to_prepare(client, (struct preparation){.program = program, .length = length});
    return client_reply(client);
}

static inline struct client ready_client_of(struct worker_rig *rig, uint32_t uid,
                                            const char *program)
{
    grant(rig, 1, 1, BYTES, false);
    grant(rig, 2, 2, BYTES, false);
    grant(rig, READ_ONLY, 3, BYTES, true);
    struct client client = client_open(rig, uid);
    assert_int_equal(prepare(&client, program, LENGTH), STATUS_OK);
    return client;
}

static inline struct client ready_client(struct worker_rig *rig, const char *program)
{
    return ready_client_of(rig, 0, program);
}

static inline enum status call(struct client *client, enum call_kind kind, uint64_t plan_or_piece,
                               struct ring_argument x, struct ring_argument out)
{
    client_write(client, kind, plan_or_piece, x, out);
    return client_finish(client)->status;
}

/* Returns the number of pieces. */
static inline uint64_t open_feed(struct client *client, uint64_t wanted)
{
    struct frame frame;
    Wire__OpenFeed body = WIRE__OPEN_FEED__INIT;
    Wire__StreamRequest request = WIRE__STREAM_REQUEST__INIT;
    body.wanted = wanted;
    body.window_bytes = BYTES / 4;
    request.kind_case = WIRE__STREAM_REQUEST__KIND_OPEN_FEED;
    request.open_feed = &body;
    client_ask(client, &request);

    const Wire__StreamReply *reply = client_receive(client, &frame);
    assert_int_equal(reply->kind_case, WIRE__STREAM_REPLY__KIND_FEED);
    assert_int_equal(reply->feed->fed, wanted);
    uint64_t pieces = reply->feed->piece_count;
    frame_free(&frame);
    return pieces;
}

#define WORKER_TEST(name) cmocka_unit_test_setup_teardown(name, rig_start, rig_stop)

#endif
