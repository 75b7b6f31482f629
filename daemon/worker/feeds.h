/* A call that runs piece by piece, with some of its arrays passing through windows. */
#ifndef KILN_WORKER_FEEDS_H
#define KILN_WORKER_FEEDS_H

#include "daemon/plan/feed.h"
#include "daemon/worker/calls.h"

struct open_feed {
    uint32_t holds; /* its stream's, and one for each piece in the scheduler */
    struct prepared *prepared;
    struct executable *executable; /* pinned: the pieces are cut by its tilings */
    struct series series;
    uint64_t accepted_pieces; /* the first one takes the series' workspace */
    struct feed feed;
};

/* The caller releases `*feed`. */
enum status feed_open(struct prepared *prepared, uint64_t wanted, uint64_t window_bytes,
                      struct open_feed **feed, struct failure *failure);

static inline struct open_feed *feed_hold(struct open_feed *feed)
{
    feed->holds++;
    return feed;
}

void feed_release(struct open_feed *feed);

enum status feed_describe_piece(const struct open_feed *feed, uint64_t index, struct piece *piece,
                                struct failure *failure);
/* As feed_describe_piece(), for the piece that is to run now. */
enum status feed_next_piece(const struct open_feed *feed, uint64_t index, struct piece *piece,
                            struct failure *failure);
/* The fed arguments that need no window in this piece. */
uint64_t feed_untouched(const struct open_feed *feed, const struct piece *piece);
/*
 * Checks the windows, adds them to the record's extents, which already hold the other arguments,
 * and moves the job's addresses to where the whole arrays would start. Success accepts the piece.
 */
enum status feed_place_windows(struct open_feed *feed, const struct piece *piece,
                               const struct binding *bindings, struct call_record *record,
                               struct failure *failure);

#endif
