/* A worker's plans: caching, compiling, and replacing their executables. */
#include "daemon/worker/tasks.h"
#include "tests/unit/worker_steps.h"

static void earlier_calls_keep_their_plan(void **state)
{
    struct worker_rig *rig = *state;
    struct client client = ready_client(rig, "x");
    assert_int_equal(prepare(&client, "x", LENGTH / 2), STATUS_OK);
    /* With no doorbell, and a plan that is cached, so that the Prepare is seen first. */
    while (!client.ring->submitted.reader_asleep)
        usleep(100);
    client_write(&client, CALL_RUN, 0, X, OUT);
    assert_int_equal(prepare(&client, "x", LENGTH), STATUS_OK);
    client_finish(&client);
    assert_int_equal(rig->puppet->launched_plan_bytes, BYTES);
    assert_int_equal(call(&client, CALL_RUN, 0, X, OUT), STATUS_OK);
    assert_int_equal(rig->puppet->launched_plan_bytes, 2 * BYTES);
    client_close(&client);
}

static void plans_are_shared_within_a_user(void **state)
{
    struct worker_rig *rig = *state;
    const uint32_t uids[] = {0, 0, NOBODY};
    const uint32_t compiles[] = {1, 1, 2};
    for (uint32_t i = 0; i < 3; i++) {
        struct frame frame;
        struct client client = client_open(rig, uids[i]);
        client_ask_to_prepare(&client, (struct preparation){i, "x*x", .length = 8});
        assert_int_equal(client_receive(&client, &frame)->prepared->compile_ns, i == 1 ? 0 : 7);
        assert_int_equal(rig->puppet->compiles_begun, compiles[i]);
        frame_free(&frame);

        client_ask_to_prepare(&client, (struct preparation){0, "x", 8, .variant = "other"});
        assert_int_equal(client_reply(&client), uids[i] ? STATUS_DENIED : STATUS_OK);
        client_close(&client);
    }
}

static void the_cache_forgets_old_plans_but_streams_keep_theirs(void **state)
{
    struct worker_rig *rig = *state;
    struct client client = ready_client(rig, "x*x");
    struct client other = client_open(rig, 0);
    for (int64_t length = 2; length < 2100; length++)
        assert_int_equal(prepare(&other, "x", length), STATUS_OK);
    assert_int_equal(call(&client, CALL_RUN, 0, X, OUT), STATUS_OK);
    assert_int_equal(rig->puppet->compiles_begun, 1);
    assert_int_equal(prepare(&other, "x*x", LENGTH), STATUS_OK);
    assert_int_equal(rig->puppet->compiles_begun, 2);
    client_close(&other);
    client_close(&client);
}

static void ever_new_plans_push_out_only_their_own(void **state)
{
    struct worker_rig *rig = *state;
    struct client gone = client_open(rig, 0);
    assert_int_equal(prepare(&gone, "x*x", LENGTH), STATUS_OK);
    client_close(&gone);
    assert_int_equal(rig_report(rig, rig_drop(rig)), STATUS_OK);
    rig->connection = 2;
    struct client quiet = client_open(rig, 0);
    assert_int_equal(prepare(&quiet, "x+x", LENGTH), STATUS_OK);
    assert_int_equal(prepare(&quiet, "x", 1), STATUS_OK);

    rig->connection = 3;
    struct client busy = client_open(rig, 0);
    for (int turn = 2; turn < 5000; turn++) {
        char program[32];
        (void)snprintf(program, sizeof program, "x # %d", turn % 2 * turn);
        assert_int_equal(prepare(&busy, program, turn), STATUS_OK);
    }
    assert_in_range(rig->puppet->executables, 2000, 2048);
    assert_int_equal(prepare(&quiet, "x*x", LENGTH), STATUS_OK);
    assert_int_equal(prepare(&quiet, "x+x", LENGTH), STATUS_OK);
    assert_int_equal(rig->puppet->compiles_begun, 2);
    client_close(&busy);
    client_close(&quiet);
}

static void a_source_leaves_room_for_a_long_guard(void **state)
{
    char program[4096], *end = stpcpy(program, "arange(n");
    for (int i = 0; i < 1900; i++)
        end = stpcpy(end, "+1");
    stpcpy(end, ")");
    Wire__Layout layout = WIRE__LAYOUT__INIT;
    layout.dtype = DTYPE_INT128;
    Wire__Argument n = WIRE__ARGUMENT__INIT, *inputs = &n;
    n.name = (char *)"n";
    n.scalar = true;
    n.layout = &layout;
    Wire__Prepare body = WIRE__PREPARE__INIT;
    body.program = program;
    body.n_inputs = 1;
    body.inputs = &inputs;
    body.values = (ProtobufCBinaryData){sizeof(union scalar), (uint8_t[sizeof(union scalar)]){0}};
    body.want_source = true;
    Wire__StreamRequest request = WIRE__STREAM_REQUEST__INIT;
    request.kind_case = WIRE__STREAM_REQUEST__KIND_PREPARE;
    request.prepare = &body;

    struct client client = client_open(*state, 0);
    struct frame frame;
    client_ask(&client, &request);
    const Wire__StreamReply *reply = client_receive(&client, &frame);
    assert_int_equal(reply->kind_case, WIRE__STREAM_REPLY__KIND_PREPARED);
    assert_true(reply->prepared->guard.len > 40000 && strlen(reply->prepared->source) > 40000);
    frame_free(&frame);
    client_close(&client);
}

/* In place of libuv's, so that the worker has a large box's threads on any machine. */
unsigned int uv_available_parallelism(void)
{
    return 256;
}

static void compiles_hold_up_nothing_else(void **state)
{
    enum {
        COUNT = MOST_COMPILE_THREADS + 4
    };
    struct worker_rig *rig = *state;
    struct client client = ready_client(rig, "x");
    struct client compiling[COUNT];
    rig->puppet->hold_compiles = true;
    for (int i = 0; i < COUNT; i++) {
        compiling[i] = client_open(rig, 0);
        client_ask_to_prepare(&compiling[i], (struct preparation){0, "x*x", .length = 2 + i});
    }
    client_ask_to_prepare(&compiling[0], (struct preparation){0, "x +", .length = 1});
    rig_await_count(&rig->puppet->compiles_begun, MOST_COMPILE_THREADS);

    grant(rig, 7, 7, BYTES, false);
    client_ask_to_prepare(&client, (struct preparation){0, "x-x", 5, .describe_only = true});
    assert_int_equal(client_reply(&client), STATUS_OK);
    assert_int_equal(prepare(&client, "x", 100), STATUS_OK);
    assert_int_equal(call(&client, CALL_RUN, 0, X, OUT), STATUS_OK);
    for (int i = 1; i < COUNT; i++)
        client_close(&compiling[i]);

    assert_true(rig_stays_silent(compiling[0].socket));
    rig->puppet->hold_compiles = false;
    assert_int_equal(client_reply(&compiling[0]), STATUS_OK);
    assert_int_equal(client_reply(&compiling[0]), STATUS_PROGRAM);
    client_close(&compiling[0]);
    client_close(&client);
}

/* A client that asks for a kernel, and leaves once that many compiles have begun. */
static void abandon_compile(struct worker_rig *rig, uint32_t uid, const char *program,
                            uint32_t begun)
{
    struct client client = client_open(rig, uid);
    client_ask_to_prepare(&client, (struct preparation){0, program, .length = 2 + begun});
    rig_await_count(&rig->puppet->compiles_begun, begun);
    assert_true(rig_stays_silent(client.socket));
    assert_int_equal(rig->puppet->compiles_begun, begun);
    client_close(&client);
}

static void abandoned_compiles_hold_up_nobody(void **state)
{
    struct worker_rig *rig = *state;
    rig->puppet->hold_compiles = true;
    for (uint32_t begun = 1; begun <= MOST_COMPILE_THREADS; begun++)
        abandon_compile(rig, 1000, "x*x", begun);

    /* Their own user gets one more thread, but cannot take the other users' as well. */
    abandon_compile(rig, 1000, "x+x", MOST_COMPILE_THREADS + 1);
    abandon_compile(rig, 1000, "x-x", MOST_COMPILE_THREADS + 1);
    for (uint32_t other = 2; other <= SPARE_THREADS; other++)
        abandon_compile(rig, 1000 + other, "x*x", MOST_COMPILE_THREADS + other);
    abandon_compile(rig, 2000, "x*x", MOST_COMPILE_THREADS + SPARE_THREADS);
}

static void a_slow_listing_keeps_its_turn_and_may_be_abandoned(void **state)
{
    struct worker_rig *rig = *state;
    struct client patient = client_open(rig, 1000);
    struct client leaver = client_open(rig, 1000);
    Wire__Name name = WIRE__NAME__INIT;
    name.name = "cumsum";
    Wire__StreamRequest request = WIRE__STREAM_REQUEST__INIT;
    request.kind_case = WIRE__STREAM_REQUEST__KIND_LIST_OPERATORS;
    request.list_operators = &name;

    rig->puppet->hold_compiles = true;
    client_ask(&patient, &request);
    client_ask(&leaver, &request);
    client_ask_to_prepare(&patient, (struct preparation){.program = "x", .length = 4});
    rig_await_count(&rig->puppet->compiles_begun, 2);
    client_close(&leaver);
    assert_true(rig_stays_silent(patient.socket));
    rig->puppet->hold_compiles = false;

    struct frame frame;
    const Wire__StreamReply *reply = client_receive(&patient, &frame);
    assert_int_equal(reply->kind_case, WIRE__STREAM_REPLY__KIND_OPERATORS);
    assert_int_equal(reply->operators->n_operators, 1);
    assert_string_equal(reply->operators->operators[0]->absence, "a puppet has no routines");
    frame_free(&frame);
    assert_int_equal(client_reply(&patient), STATUS_OK);
    client_close(&patient);
}

static void a_staged_plan_holds_up_only_its_stream(void **state)
{
    struct worker_rig *rig = *state;
    struct client client = ready_client(rig, "x[::-1] + x");
    struct client other = client_open(rig, 0);
    struct client leaving = client_open(rig, 0);
    assert_int_equal(prepare(&other, "x", LENGTH), STATUS_OK);
    assert_int_equal(prepare(&leaving, "x[::-1] + x", LENGTH), STATUS_OK);
    rig->puppet->hold_compiles = true;
    client_write(&client, CALL_RUN, 0, X, X);
    client_write(&client, CALL_RUN, 0, X, OUT);
    client_write(&leaving, CALL_RUN, 0, X, X);
    client_ring(&client);
    client_ring(&leaving);
    rig_await_count(&rig->puppet->compiles_begun, 2);
    client_close(&leaving);

    assert_int_equal(call(&other, CALL_RUN, 0, X, OUT), STATUS_OK);
    assert_int_equal(ring_count(&client.ring->finished), 0);
    rig->puppet->hold_compiles = false;
    assert_int_equal(client_finish(&client)->status, STATUS_OK);
    assert_int_equal(client.ring->results[0].status, STATUS_OK);
    assert_int_equal(client.ring->results[0].compile_ns, 7);
    assert_int_equal(call(&client, CALL_RUN, 0, X, X), STATUS_OK);
    assert_int_equal(rig->puppet->compiles_begun, 2);
    client_close(&other);
    client_close(&client);
}

/* Needs a launch in flight. */
static void replace_executable(struct worker_rig *rig)
{
    rig->puppet->replace_executable = true;
    for (int i = 0; i < 30000 && rig->puppet->replace_executable; i++)
        usleep(1000);
    assert_false(rig->puppet->replace_executable);
}

/* Leaves `count` dependent calls admitted, with `parts` of them launched and held. */
static void start_held_calls(struct worker_rig *rig, struct client *client, uint32_t count,
                             uint32_t parts)
{
    rig->puppet->hold_launches = true;
    /* A parked stream is not read until the doorbell, so all are admitted together. */
    while (!client->ring->submitted.reader_asleep)
        usleep(100);
    for (uint32_t i = 0; i < count; i++)
        client_write(client, CALL_RUN, 0, X, OUT);
    client_ring(client);
    rig_await_count(&rig->puppet->parts, parts);
}

static void queued_calls_keep_a_replaced_executable(void **state)
{
    struct worker_rig *rig = *state;
    struct client client = ready_client(rig, "x");
    start_held_calls(rig, &client, 5, 3);
    replace_executable(rig);
    assert_int_equal(rig->puppet->executables, 2);
    /* No call has taken the first successor, so it goes at once. */
    replace_executable(rig);
    assert_int_equal(rig->puppet->executables, 2);

    client_write(&client, CALL_RUN, 0, X, OUT);
    rig->puppet->hold_launches = false;
    assert_int_equal(client_finish(&client)->status, STATUS_OK);
    assert_int_equal(rig->puppet->successor_parts, 1);
    assert_int_equal(rig->puppet->tiles, 5 * TILES + 2 * TILES);
    assert_int_equal(rig->puppet->executables, 1);
    client_close(&client);
}

static void a_sliced_call_keeps_a_replaced_executable(void **state)
{
    struct worker_rig *rig = *state;
    rig->puppet->cost_in_slices = 8;
    struct client client = ready_client(rig, "x");
    start_held_calls(rig, &client, 1, 2);
    replace_executable(rig);
    rig->puppet->hold_launches = false;
    assert_int_equal(client_finish(&client)->status, STATUS_OK);
    assert_int_equal(rig->puppet->parts, 8);
    assert_int_equal(rig->puppet->successor_parts, 0);
    assert_int_equal(rig->puppet->tiles, TILES);
    assert_int_equal(rig->puppet->executables, 1);

    assert_int_equal(call(&client, CALL_RUN, 0, X, OUT), STATUS_OK);
    assert_int_equal(rig->puppet->successor_parts, 4);
    assert_int_equal(rig->puppet->tiles, TILES + 2 * TILES);
    client_close(&client);
}

static void a_feed_keeps_a_replaced_executable(void **state)
{
    struct worker_rig *rig = *state;
    struct client client = ready_client(rig, "x");
    uint64_t pieces = open_feed(&client, 3);
    rig->puppet->replace_executable = true;
    for (uint64_t i = 0; i < pieces; i++) {
        assert_int_equal(rig->puppet->executables, i ? 2 : 1);
        assert_int_equal(call(&client, CALL_PIECE, i, X, OUT), STATUS_OK);
    }
    assert_int_equal(rig->puppet->successor_parts, 0);
    assert_int_equal(rig->puppet->tiles, TILES);
    assert_int_equal(rig->puppet->executables, 1);

    open_feed(&client, 3);
    assert_int_equal(call(&client, CALL_PIECE, 0, X, OUT), STATUS_OK);
    assert_int_equal(rig->puppet->successor_parts, 1);
    client_close(&client);
}

static void a_call_is_charged_for_its_own_executable(void **state)
{
    struct worker_rig *rig = *state;
    struct client client = ready_client_of(rig, NOBODY, "x");
    rig->puppet->successor_scratch_bytes = UINT64_C(1) << 50;
    start_held_calls(rig, &client, 5, 3);
    replace_executable(rig);
    rig->puppet->hold_launches = false;
    assert_int_equal(client_finish(&client)->status, STATUS_OK);
    assert_int_equal(call(&client, CALL_RUN, 0, X, OUT), STATUS_LIMIT);
    client_close(&client);
}

static void a_replaced_executable_outlasts_a_dropped_plan(void **state)
{
    enum {
        CACHED_PLANS = 2048
    };
    struct worker_rig *rig = *state;
    struct client client = ready_client(rig, "x*x");
    start_held_calls(rig, &client, 5, 3);
    replace_executable(rig);
    /* These push the plan out of its slot and out of the cache. */
    for (int64_t i = 0; i < CACHED_PLANS; i++)
        assert_int_equal(prepare(&client, "x", 2 + i), STATUS_OK);
    client_close(&client);
    assert_int_equal(rig->puppet->executables, CACHED_PLANS + 2);
    rig->puppet->hold_launches = false;
    rig_await_count(&rig->puppet->executables, CACHED_PLANS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WORKER_TEST(earlier_calls_keep_their_plan),
        WORKER_TEST(plans_are_shared_within_a_user),
        WORKER_TEST(the_cache_forgets_old_plans_but_streams_keep_theirs),
        WORKER_TEST(ever_new_plans_push_out_only_their_own),
        WORKER_TEST(a_source_leaves_room_for_a_long_guard),
        WORKER_TEST(compiles_hold_up_nothing_else),
        WORKER_TEST(abandoned_compiles_hold_up_nobody),
        WORKER_TEST(a_slow_listing_keeps_its_turn_and_may_be_abandoned),
        WORKER_TEST(a_staged_plan_holds_up_only_its_stream),
        WORKER_TEST(queued_calls_keep_a_replaced_executable),
        WORKER_TEST(a_sliced_call_keeps_a_replaced_executable),
        WORKER_TEST(a_feed_keeps_a_replaced_executable),
        WORKER_TEST(a_call_is_charged_for_its_own_executable),
        WORKER_TEST(a_replaced_executable_outlasts_a_dropped_plan),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
