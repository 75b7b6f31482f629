#include "daemon/lang/selection.h"

struct value value_selected(struct front *front, struct value whole, term_id mask)
{
    if (front->report->failed)
        return (struct value){0};
    return (struct value){
        .kind = VALUE_SELECTION, .dtype = whole.dtype, .id = whole.id, .mask = mask};
}

static uint32_t mask_rank(const struct front *front, struct value selection)
{
    return term_shape(&front->graph, selection.mask).rank;
}

struct shape selection_shape(const struct front *front, struct value selection)
{
    struct shape whole = term_shape(&front->graph, selection.id);
    struct shape mask = term_shape(&front->graph, selection.mask);
    struct shape row = shape_without(&whole, shape_all_axes(&mask));
    return shape_with_axis(&row, 0, shape_size(&mask));
}

term_id selection_mask(struct front *front, struct value selection)
{
    return term_with_unit_axes(&front->graph, selection.mask,
                               selection_shape(front, selection).rank - 1);
}

struct value selection_filled(struct front *front, struct value selection, double number)
{
    struct graph *graph = &front->graph;
    return value_array(term_op3(graph, OP_WHERE, selection_mask(front, selection), selection.id,
                                term_number(graph, selection.id, number)),
                       selection.dtype);
}

term_id selection_length(struct front *front, struct value selection)
{
    struct shape mask = term_shape(&front->graph, selection.mask);
    return term_reduce(&front->graph, OP_REDUCE_SUM,
                       term_cast(&front->graph, selection.mask, DTYPE_INT64),
                       shape_all_axes(&mask));
}

uint32_t selection_whole_axes(const struct front *front, struct value selection, uint32_t axes)
{
    uint32_t rank = mask_rank(front, selection);
    return axes >> 1 << rank | (axes & 1 ? (1U << rank) - 1 : 0);
}

struct value selection_extent(struct front *front, struct value selection, uint32_t axes)
{
    uint32_t others = selection_whole_axes(front, selection, axes & ~1U);
    struct value row = value_scalar(front, scalars_extent(&front->scalars, selection.id, others));
    if (!(axes & 1))
        return row;
    struct value extent = value_array(selection_length(front, selection), DTYPE_INT64);
    if (others)
        extent.id =
            term_op2(&front->graph, OP_MULTIPLY, extent.id, value_promote(front, row, DTYPE_INT64));
    extent.is_weak = true;
    return extent;
}

bool selection_check_partner(struct front *front, struct value selection, struct value other,
                             const char *what)
{
    uint32_t rank = selection_shape(front, selection).rank;
    if (other.kind == VALUE_SELECTION && other.mask != selection.mask) {
        report_mistake(front->report,
                       "%s has selections by different masks, whose lengths may differ; combine "
                       "the whole arrays, and select from that",
                       what);
    } else if (other.kind == VALUE_SELECTION && selection_shape(front, other).rank != rank) {
        report_mistake(front->report,
                       "%s has selections of %u and %u dimensions, whose first axes would not "
                       "meet; add an axis, as in x[mask][:, None]",
                       what, rank, selection_shape(front, other).rank);
    } else if (other.kind == VALUE_ARRAY) {
        struct shape shape = term_shape(&front->graph, other.id);
        if (shape.rank > rank || (shape.rank == rank && shape.dims[0] != 1))
            report_mistake(front->report,
                           "%s has shape %s beside a selection, whose length depends on the data; "
                           "select from both by the same mask",
                           what, shape_format(&shape).text);
    }
    return !front->report->failed;
}
