/* Pieces, held against a walk through every position of their tiles. */
#include "daemon/lang/feed.h"
#include "tests/unit/lang_rig.h"

static void check_position(const struct feed *feed, const struct phase *phase,
                           const struct piece *piece, uint64_t row, uint64_t position, bool stores)
{
    for (uint32_t i = 0; i < phase->operand_count; i++) {
        const struct operand *operand = &phase->operands[i];
        if (operand->temporary || !(feed->fed >> operand->argument & 1) ||
            (operand->stored && !stores))
            continue;
        struct span span = piece->spans[operand->argument];
        uint64_t element = (uint64_t)operand_element(phase, operand, row, position);
        assert_true(element >= span.first && element < span.first + span.count);
    }
}

static void check_tile(const struct feed *feed, const struct phase *phase,
                       const struct tiling *tiling, const struct piece *piece, uint64_t tile)
{
    uint64_t down = tiling->rows_first ? tile % tiling->row_tiles : tile / tiling->width_tiles;
    uint64_t along = tiling->rows_first ? tile / tiling->row_tiles : tile % tiling->width_tiles;
    uint64_t end = (along + 1) * tiling->tile_width;
    for (uint64_t row = down * tiling->tile_rows;
         row < (down + 1) * tiling->tile_rows && row < phase->rows; row++)
        for (uint64_t position = along * tiling->tile_width;
             position < end + tiling->slack && position < phase->width; position++)
            check_position(feed, phase, piece, row, position, position < end);
}

static void check_pieces(const struct feed *feed, const struct plan *plan,
                         const struct tiling *tilings)
{
    uint64_t tiles_run[PLAN_MAX_PHASES] = {0};
    uint64_t written[LIMIT_ARGUMENTS] = {0};
    for (uint64_t index = 0; index < feed->piece_count; index++) {
        struct piece piece;
        feed_piece(feed, plan, tilings, index, &piece);
        assert_int_equal(piece.first_tile, tiles_run[piece.phase]);
        assert_int_equal(tiles_run[piece.phase + 1], 0);
        assert_true(piece.tile_count > 0);
        tiles_run[piece.phase] += piece.tile_count;
        for (uint64_t tile = piece.first_tile; tile < tiles_run[piece.phase]; tile++)
            check_tile(feed, &plan->phases[piece.phase], &tilings[piece.phase], &piece, tile);
        for (uint32_t i = 0; i < plan->input_count + plan->output_count; i++) {
            struct span span = piece.spans[i];
            assert_true(span.count <= feed->window_elements[i]);
            assert_true((span.first + span.count) * dtype_size(plan->arguments[i].layout.dtype) <=
                        (uint64_t)plan->arguments[i].high);
            if (i < plan->input_count)
                assert_int_equal(span.first % FEED_ALIGNMENT, 0);
            else if (span.count > 0)
                assert_int_equal(span.first, written[i]);
            if (i >= plan->input_count && tilings[piece.phase].slack)
                assert_int_equal(
                    span.first * dtype_size(plan->arguments[i].layout.dtype) % FEED_ALIGNMENT, 0);
            written[i] += span.count;
        }
    }
    for (uint32_t p = 0; p < plan->phase_count; p++)
        assert_int_equal(tiles_run[p], tiling_count(&tilings[p]));
}

static void pieces_cover_every_tile_and_hold_all_that_it_touches(void **state)
{
    static const char *const programs[] = {
        "a*v",
        "a[1:] - a[:-1]",
        "a[:, 3:40:2]",
        "a[::-1]",
        "a.T",
        "a + a[0]",
        "p = a - mean(a); q = -v",
        "sum(a, axis=0)",
        "a / max(a, axis=1, keepdims=True)",
        "argmin(a[::-1, ::-3])",
        "sum(a.reshape(6, 10, 50), axis=(0, 2))",
        "sum(a.reshape(6, 10, 50), axis=1)",
        "sum(a, axis=1) + c",
        "c[:, None]*v",
        "(a + v).ravel()[7:]",
    };
    uint32_t cut = 0;
    (void)state;
    for (size_t i = 0; i < COUNT_OF(programs); i++) {
        struct plan *plan = make_plan(programs[i], "a=float32:60,50 v=int16:50 c=float64:60");
        for (uint32_t round = 0; round < 25; round++) {
            struct tiling tilings[4];
            for (uint32_t p = 0; p < plan->phase_count; p++) {
                tilings[p] = tiling_make(&plan->phases[p], 1 + draw(20), 1 + draw(80));
                tilings[p].rows_first = draw(2);
                tilings[p].slack = draw(2) * 15;
            }
            struct feed feed;
            feed_init(&feed, plan, tilings, draw(4) ? UINT64_MAX : draw(32), 1U << draw(14));
            check_pieces(&feed, plan, tilings);
            cut += feed.piece_count > plan->phase_count;
        }
        plan_destroy(plan);
    }
    assert_true(cut > 200);
}

static void large_arrays_are_fed_where_that_bounds_memory(void **state)
{
    static const struct {
        const char *program;
        uint64_t fed; /* a is 1, v is 2 and the result 4 */
    } cases[] = {
        {"a*v", 5},
        {"a[1:] - a[:-1]", 5},
        {"a[:, ::2]", 5},
        {"a[::-1]", 5},
        {"a.T", 4},
        {"a + a[::-1]", 4},
        {"std(a)", 1},
        {"sum(a, axis=0)", 1},
        {"sum(a*v, axis=1)", 1},
        {"a - max(a)", 5},
    };
    const uint64_t window_bytes = 1 << 22;
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct plan *plan = make_plan(cases[i].program, "a=float32:8000000,1000 v=float32:1000");
        struct tiling tilings[2];
        for (uint32_t p = 0; p < plan->phase_count; p++) {
            bool columns = plan->phases[p].skeleton == SKELETON_COLUMNS;
            tilings[p] = tiling_make(&plan->phases[p], columns ? 128 : 1, columns ? 64 : 16384);
            tilings[p].rows_first = columns;
        }
        struct feed feed;
        feed_init(&feed, plan, tilings, UINT64_MAX, window_bytes);
        assert_int_equal(feed.fed, cases[i].fed);
        for (uint32_t k = 0; k < 3; k += 2)
            assert_true(feed.window_elements[k] <= window_bytes / 4 + FEED_ALIGNMENT);
        assert_true(feed.piece_count < 3 * (uint64_t)plan->arguments[0].high / window_bytes);
        plan_destroy(plan);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pieces_cover_every_tile_and_hold_all_that_it_touches),
        cmocka_unit_test(large_arrays_are_fed_where_that_bounds_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
