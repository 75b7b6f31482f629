/* Terms whose elements are picked from another's by indices that are terms themselves. */
#ifndef KILN_LANG_GATHER_H
#define KILN_LANG_GATHER_H

#include "daemon/lang/scalars.h"

struct gather_index {
    term_id term; /* int64; it broadcasts to the gather's shape */
    uint32_t axis;
};

/*
 * The view of `source` that `shape` and `map` give, moved at each position along each index's axis
 * by that index's value. The map stays at 0 along those axes, which are empty only if the shape is.
 *
 * Nothing is checked or wrapped. An index outside its axis gives some wrong value, but touches
 * nothing outside the source. A source that is computed needs no temporary, unless it has many
 * operations, or is much smaller than the result.
 */
term_id term_gather(struct scalars *scalars, term_id source, const struct shape *shape,
                    const struct index_map *map, const struct gather_index *indices,
                    uint32_t count);

/* The map, and the index as it broadcasts, with which term_gather() is numpy.take(). False after
   any failure. */
bool gather_along_axis(struct graph *graph, term_id source, struct gather_index *index,
                       struct shape *shape, struct index_map *map);
/* numpy.take(), with no check, and no temporary for a source that is merely small. */
term_id term_take(struct scalars *scalars, term_id source, term_id index, uint32_t axis);

/* False if the source is computed by so many operations that a window would need a temporary. */
bool term_has_windows(const struct graph *graph, term_id source);
/* `count` elements along the axis, `step` apart, from the place that the scalar `start` gives. They
   fit the axis in more than one place. Its loads slide, and so cost what a view's do. */
term_id term_window(struct scalars *scalars, term_id source, uint32_t axis, uint32_t start,
                    int64_t step, int64_t count);

#endif
