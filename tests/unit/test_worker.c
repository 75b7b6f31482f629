/* A worker's buffers, calls, feeds and spinning. */
#include "daemon/worker/spin.h"
#include "tests/unit/worker_steps.h"

static void grants_share_a_mapping_that_can_serve_them(void **state)
{
    struct worker_rig *rig = *state;
    grant(rig, 1, 9, 100, true);
    grant(rig, 2, 9, 100, true);
    assert_int_equal(rig->puppet->mappings, 1);
    grant(rig, 3, 9, 100, false);
    grant(rig, 4, 9, 100, true);
    assert_int_equal(rig->puppet->mappings, 2);
    grant(rig, 5, 9, 200, false);
    assert_int_equal(rig->puppet->mappings, 3);

    assert_int_equal(rig_report(rig, rig_revoke(rig, 1)), STATUS_OK);
    assert_int_equal(rig->puppet->mappings, 3);
    assert_int_equal(rig_report(rig, rig_revoke(rig, 2)), STATUS_OK);
    assert_int_equal(rig->puppet->mappings, 2);
    assert_int_equal(rig_report(rig, rig_drop(rig)), STATUS_OK);
    assert_int_equal(rig->puppet->mappings, 0);
}

static void another_connections_buffer_is_unknown(void **state)
{
    struct worker_rig *rig = *state;
    const struct ring_argument foreign = {{9, 0}};
    rig->connection = 2;
    grant(rig, 9, 9, BYTES, false);
    rig->connection = 1;
    struct client client = ready_client(rig, "x");
    assert_int_equal(call(&client, CALL_RUN, 0, foreign, OUT), STATUS_NOT_FOUND);
    assert_int_equal(call(&client, CALL_RUN, 0, X, foreign), STATUS_NOT_FOUND);
    assert_int_equal(call(&client, CALL_RUN, 0, X, OUT), STATUS_OK);
    client_close(&client);
}

static void a_revoke_waits_for_calls_and_for_the_detach(void **state)
{
    struct worker_rig *rig = *state;
    struct client client = ready_client(rig, "x");
    rig->puppet->hold_launches = rig->puppet->hold_detaches = true;
    client_write(&client, CALL_RUN, 0, X, OUT);
    client_ring(&client);
    rig_await_count(&rig->puppet->parts, 1);

    uint64_t serial = rig_revoke(rig, 1);
    assert_true(rig_stays_silent(rig->socket));
    rig->puppet->hold_launches = false;
    assert_int_equal(client_finish(&client)->status, STATUS_OK);
    assert_true(rig_stays_silent(rig->socket));
    rig->puppet->hold_detaches = false;
    assert_int_equal(rig_report(rig, serial), STATUS_OK);
    assert_int_equal(call(&client, CALL_RUN, 0, X, OUT), STATUS_NOT_FOUND);
    client_close(&client);
}

static void a_dropped_connection_starts_no_more_calls(void **state)
{
    struct worker_rig *rig = *state;
    struct client client = ready_client(rig, "x");
    rig->puppet->hold_launches = true;
    for (int i = 0; i < RING_SLOTS; i++)
        client_write(&client, CALL_RUN, 0, X, OUT);
    client_ring(&client);
    rig_await_count(&rig->puppet->parts, 3);

    uint64_t serial = rig_drop(rig);
    struct pollfd hangup = {.fd = client.socket};
    assert_int_equal(poll(&hangup, 1, 30000), 1);
    assert_true(rig_stays_silent(rig->socket));
    rig->puppet->hold_launches = false;
    assert_int_equal(rig_report(rig, serial), STATUS_OK);
    assert_int_equal(rig->puppet->parts, 3);
    assert_int_equal(rig->puppet->mappings, 0);
    client_close(&client);
}

static void bad_calls_fail_in_their_place(void **state)
{
    struct worker_rig *rig = *state;
    struct client client = ready_client(rig, "x");
    client_write(&client, CALL_RUN, 0, X, OUT);
    client_write(&client, (enum call_kind)77, 0, X, OUT);
    client_write(&client, CALL_RUN, 1, X, OUT);
    client_write(&client, CALL_RUN, UINT32_MAX, X, OUT);
    client_write(&client, CALL_RUN, 0, X, (struct ring_argument){{99, 0}});
    client_write(&client, CALL_RUN, 0, X, (struct ring_argument){{2, UINT64_MAX - 3}});
    client_write(&client, CALL_RUN, 0, X, (struct ring_argument){{READ_ONLY, 0}});
    client_write(&client, CALL_PIECE, 0, X, OUT);
    client_write(&client, CALL_MEASURE_COPY, 0, X, X);
    client_write(&client, CALL_RUN, 0, X, OUT);

    assert_int_equal(client_finish(&client)->kernel_ns, 5);
    for (uint64_t i = 0; i < client.submitted; i++) {
        bool good = i == 0 || i + 1 == client.submitted;
        assert_int_equal(client.ring->results[i].status == STATUS_OK, good);
        assert_int_equal(client.ring->results[i].message[0] == '\0', good);
    }
    assert_non_null(strstr(client.ring->results[4].message, "'out' is in buffer 99"));
    assert_int_equal(rig->puppet->parts, 2);
    client_close(&client);
}

static void an_impossible_count_costs_only_its_stream(void **state)
{
    struct worker_rig *rig = *state;
    struct client bystander = ready_client(rig, "x");
    const uint64_t counts[] = {0, 2 + RING_SLOTS, UINT64_MAX};
    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++) {
        struct client client = client_open(rig, 0);
        assert_int_equal(call(&client, CALL_RUN, 0, X, OUT), STATUS_NOT_FOUND);
        client.submitted = counts[i];
        client_ring(&client);
        struct pollfd hangup = {.fd = client.socket};
        assert_int_equal(poll(&hangup, 1, 30000), 1);
        client_close(&client);
        assert_int_equal(call(&bystander, CALL_RUN, 0, X, OUT), STATUS_OK);
    }
    client_close(&bystander);
}

static void a_feed_checks_its_windows(void **state)
{
    static const struct {
        uint64_t wanted;
        uint64_t piece;
        struct ring_argument x;
        struct ring_argument out;
        const char *cause;
    } cases[] = {
        {3, 1, {{1, 0}}, {{2, 0}}, "was due"},
        {3, 0, {{1, 64}}, {{2, 0}}, "multiple of 256"},
        {3, 0, {{1, BYTES - 256}}, {{2, 0}}, "its buffer has"},
        {3, 0, {{1, 0}}, {{2, UINT64_MAX - 255}}, "its buffer has"},
        {3, 0, {{1, 0}}, {{READ_ONLY, 0}}, "read-only"},
        {3, 0, {{1, 0}}, {{1, 256}}, "overlaps"},
        {1, 0, {{2, 512}}, {{2, 0}}, "overlaps"},
    };
    struct worker_rig *rig = *state;
    struct client client = ready_client(rig, "x");
    uint32_t count = sizeof cases / sizeof *cases;
    for (uint32_t i = 0; i < count; i++) {
        open_feed(&client, cases[i].wanted);
        client_write(&client, CALL_PIECE, cases[i].piece, cases[i].x, cases[i].out);
        assert_non_null(strstr(client_finish(&client)->message, cases[i].cause));
        assert_int_equal(call(&client, CALL_PIECE, 0, X, OUT), STATUS_INVALID);
    }
    assert_int_equal(rig->puppet->parts, 0);

    uint64_t pieces = open_feed(&client, 3);
    assert_true(pieces > 1);
    for (uint64_t i = 0; i < pieces; i++) {
        assert_int_equal(rig->puppet->workspaces, i > 0);
        assert_int_equal(call(&client, CALL_PIECE, i, X, OUT), STATUS_OK);
    }
    assert_int_equal(rig->puppet->workspaces, 0);
    assert_int_equal(rig->puppet->unfinished_workspaces, 0);

    open_feed(&client, 3);
    assert_int_equal(call(&client, CALL_PIECE, 0, X, OUT), STATUS_OK);
    open_feed(&client, 3);
    assert_int_equal(rig->puppet->unfinished_workspaces, 1);
    client_close(&client);
}

static void measuring_calls_go_to_the_backend(void **state)
{
    struct worker_rig *rig = *state;
    struct client client = ready_client(rig, "x");
    client_write(&client, CALL_RUN, 0, X, OUT);
    client_write(&client, CALL_MEASURE, 0, X, OUT);
    client_write(&client, CALL_MEASURE_COPY, 0, X, OUT);
    assert_int_equal(client_finish(&client)->kernel_ns, 1 + BYTES);
    assert_int_equal(client.ring->results[1].kernel_ns, 1);
    assert_int_equal(rig->puppet->parts, 1);
    client_close(&client);
}

static void only_measurements_need_an_administrator(void **state)
{
    static const struct {
        uint32_t kind;
        enum status status;
    } cases[] = {
        {0, STATUS_PROTOCOL},
        {CALL_RUN, STATUS_OK},
        {CALL_PIECE, STATUS_INVALID},
        {CALL_MEASURE, STATUS_DENIED},
        {CALL_MEASURE_COPY, STATUS_DENIED},
        {CALL_MEASURE_COPY + 1, STATUS_PROTOCOL},
        {UINT32_MAX, STATUS_PROTOCOL},
    };
    struct worker_rig *rig = *state;
    struct client client = ready_client_of(rig, NOBODY, "x");
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_int_equal(call(&client, cases[i].kind, 0, X, OUT), cases[i].status);
    client_close(&client);
}

static void a_client_that_does_not_read_is_made_to_wait(void **state)
{
    struct worker_rig *rig = *state;
    struct client bystander = ready_client(rig, "x");
    struct client client = client_open(rig, 0);
    Wire__Empty empty = WIRE__EMPTY__INIT;
    Wire__StreamRequest request = WIRE__STREAM_REQUEST__INIT;
    request.kind_case = WIRE__STREAM_REQUEST__KIND_CLOSE_FEED;
    request.close_feed = &empty;

    uint32_t sent = 0;
    struct pollfd writable = {.fd = client.socket, .events = POLLOUT};
    for (; poll(&writable, 1, 100) == 1; sent++) {
        assert_true(sent < 100000);
        client_ask(&client, &request);
    }
    assert_int_equal(call(&bystander, CALL_RUN, 0, X, OUT), STATUS_OK);
    for (; sent; sent--)
        assert_int_equal(client_reply(&client), STATUS_OK);
    client_close(&client);
    client_close(&bystander);
}

static void a_lost_device_ends_the_worker(void **state)
{
    struct worker_rig *rig = *state;
    struct client client = ready_client(rig, "x");
    rig->puppet->lose_device = true;
    rig->expected_exit = 1;
    client_write(&client, CALL_RUN, 0, X, OUT);
    client_ring(&client);
    assert_int_equal(rig_report(rig, 0), STATUS_DEVICE);
    assert_int_equal(ring_count(&client.ring->finished), 0);
    client_close(&client);
}

static uint32_t spins_tried(struct spin_record *record, uint32_t pauses, uint32_t hit_every)
{
    uint32_t tried = 0;
    for (uint32_t i = 1; i <= pauses; i++) {
        if (!spin_is_worth_trying(record))
            continue;
        tried++;
        if (i % hit_every)
            spin_note_miss(record);
        else
            spin_note_hit(record);
    }
    return tried;
}

static void spinning_backs_off_and_comes_back(void **state)
{
    (void)state;
    struct spin_record record = {0};
    assert_int_equal(spins_tried(&record, 1000, 2), 1000);
    assert_in_range(spins_tried(&record, 6400, UINT32_MAX), 100, 110);
    assert_in_range(spins_tried(&record, 1000, 1), 1000 - SPIN_MAX_SKIPS, 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WORKER_TEST(grants_share_a_mapping_that_can_serve_them),
        WORKER_TEST(another_connections_buffer_is_unknown),
        WORKER_TEST(a_revoke_waits_for_calls_and_for_the_detach),
        WORKER_TEST(a_dropped_connection_starts_no_more_calls),
        WORKER_TEST(bad_calls_fail_in_their_place),
        WORKER_TEST(an_impossible_count_costs_only_its_stream),
        WORKER_TEST(a_feed_checks_its_windows),
        WORKER_TEST(measuring_calls_go_to_the_backend),
        WORKER_TEST(only_measurements_need_an_administrator),
        WORKER_TEST(a_client_that_does_not_read_is_made_to_wait),
        WORKER_TEST(a_lost_device_ends_the_worker),
        cmocka_unit_test(spinning_backs_off_and_comes_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
