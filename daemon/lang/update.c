#include "daemon/lang/update.h"

#include "daemon/lang/aliases.h"

#include <stdlib.h>

enum {
    /* Copying fewer bytes for nothing is quicker than the launches that would go round them. */
    LEAST_SPARED_BYTES = 4 << 20,
    /* Of a whole array's new value that is still computed where it is used. */
    MOST_DEFERRED_LOADS = 32,
    MOST_DEFERRED_OPERATIONS = 512,
};

/* A value of one element is the same in every view, and stays without dimensions. */
static term_id view_like(struct graph *graph, term_id id, const struct term *view)
{
    struct shape source = term_shape(graph, view->args[0]);
    struct index_map map = *graph_map(graph, view);
    if (graph_term(graph, id)->shape.rank == 0)
        return id;
    return term_view(graph, term_broadcast(graph, id, &source), &view->shape, &map);
}

/* NOLINTNEXTLINE(misc-no-recursion): each view that led to the part adds a few levels at most */
bool target_find(struct graph *graph, term_id part, term_id whole, struct target *target)
{
    const struct term term = *graph_term(graph, part);
    struct footprint *footprint = &target->footprint;
    *target = (struct target){0};
    if (part == whole || shape_size(&term.shape) == 0) {
        term_strides(graph, whole, footprint->place.strides);
    } else if (term.kind == TERM_GATHER && term.args[0] == whole) {
        footprint->place = *graph_gather(graph, &term);
        footprint->index = term.args[1];
    } else if (term.kind == TERM_VIEW && target_find(graph, term.args[0], whole, target)) {
        struct gather inner = footprint->place;
        footprint->place.first +=
            index_map_apply(graph_map(graph, &term), inner.strides, footprint->place.strides);
        footprint->index = view_like(graph, footprint->index, &term);
        target->check = view_like(graph, target->check, &term);
    } else if (term.kind == TERM_OPERATION && term.op == OP_WHERE && term.args[1] == term.args[2] &&
               target_find(graph, term_broadcast(graph, term.args[1], &term.shape), whole,
                           target)) {
        target->check =
            target->check ? term_op2(graph, OP_AND, target->check, term.args[0]) : term.args[0];
    } else {
        return false;
    }
    footprint->shape = term.shape;
    return !graph->report->failed;
}

static bool is_in_place(const struct front *front, uint32_t owner)
{
    term_id input = alias_at(front, owner)->input;
    return input && term_storage_of(&front->graph, input);
}

term_id update_layout(struct front *front, uint32_t owner)
{
    const struct alias *alias = alias_at(front, owner);
    struct shape shape = term_shape(&front->graph, alias->value.id);
    return is_in_place(front, owner) ? alias->input
                                     : term_storage(&front->graph, alias->value.dtype, &shape, 0);
}

static void set_term(struct alias *alias, term_id term)
{
    alias->value.id = term;
    alias->version++;
}

/* With `by_position`, a read does not count if it is of the element that its position writes. */
static bool reads_from(struct front *front, term_id term, const struct footprint *written,
                       bool by_position)
{
    struct survey *survey = &front->survey;
    if (term < written->storage)
        return false;
    survey_reads(survey, term, by_position);
    for (uint32_t i = 0; i < survey->read_count; i++) {
        const struct surveyed_read *read = &survey->reads[i];
        bool is_harmless = by_position && read->in_step &&
                           footprints_coincide(&front->graph, &read->footprint, written);
        if (!is_harmless && footprints_may_meet(survey, &read->footprint, written))
            return true;
    }
    return false;
}

static term_id copy_of(struct graph *graph, term_id term)
{
    return term_copy_as(graph, term, term_dtype(graph, term));
}

/* Each update asks this of every name, and most never read its array. */
static bool may_read(struct survey *survey, struct alias *alias, term_id storage)
{
    struct surveyed_storages *known = &alias->storages;
    if (alias->value.id < storage || !survey_spend(survey, 1))
        return false;
    if (known->term != alias->value.id ||
        known->updated_in_place != survey->graph->updated_in_place) {
        *known = (struct surveyed_storages){alias->value.id, survey->graph->updated_in_place, 0};
        survey_reads(survey, known->term, false);
        for (uint32_t i = 0; i < survey->read_count; i++)
            known->bits |= (uint64_t)1 << survey->reads[i].footprint.storage % 64;
    }
    return known->bits >> storage % 64 & 1;
}

/* Values are computed where they are used, which would be too late for those that read what is
   about to be written. Their copies cost nothing unless the program does use them again. */
static void save_readers(struct front *front, uint32_t owner, const struct footprint *written)
{
    for (uint32_t number = 1; number <= front->aliases.count && !front->report->failed; number++) {
        struct alias *alias = alias_at(front, number);
        if (number == owner || alias->owner != number)
            continue;
        if (may_read(&front->survey, alias, written->storage) &&
            reads_from(front, alias->value.id, written, false))
            set_term(alias, copy_of(&front->graph, alias->value.id));
        if (reads_from(front, alias->value.mask, written, false))
            alias->value.mask = copy_of(&front->graph, alias->value.mask);
    }
}

/* Some neighbouring elements along each axis of an array. */
struct box {
    struct shape shape;
    struct index_map map;
};

static struct box whole_box(const struct shape *shape)
{
    return (struct box){*shape, index_map_in_order(shape, shape)};
}

/* For a footprint in an array in C order. False if it is no box. */
static bool find_box(const struct footprint *footprint, const struct shape *whole, struct box *box)
{
    int64_t strides[LIMIT_DIMS], first = footprint->place.first;
    shape_contiguous_strides(whole, strides);
    *box = whole_box(whole);
    for (uint32_t k = 0; k < footprint->shape.rank; k++)
        if (footprint->place.strides[k] < 0)
            first += footprint->place.strides[k] * (footprint->shape.dims[k] - 1);
    for (uint32_t d = 0; d < whole->rank; d++) {
        box->map.start[d] = first / strides[d] % whole->dims[d];
        box->shape.dims[d] = 1;
        for (uint32_t k = 0; k < footprint->shape.rank && whole->dims[d] > 1; k++)
            if (footprint->shape.dims[k] > 1 && labs(footprint->place.strides[k]) == strides[d])
                box->shape.dims[d] = footprint->shape.dims[k];
        if (box->map.start[d] + box->shape.dims[d] > whole->dims[d])
            return false;
    }
    return !footprint->index && shape_size(&box->shape) == shape_size(&footprint->shape);
}

static term_id copy_box(struct graph *graph, term_id storage, term_id from, const struct box *box)
{
    struct gather place = {0};
    int64_t strides[LIMIT_DIMS];
    if (shape_size(&box->shape) == 0)
        return storage;
    term_strides(graph, storage, strides);
    place.first = index_map_apply(&box->map, strides, place.strides);
    return term_update(graph, storage, term_view(graph, from, &box->shape, &box->map), 0, &place,
                       COMBINE_NONE);
}

/* New memory with the owner's elements, but for those in `hole`, which may be NULL. */
static term_id start_storage(struct front *front, uint32_t owner, const struct box *hole)
{
    struct graph *graph = &front->graph;
    struct value from = alias_at(front, owner)->value;
    struct shape whole = term_shape(graph, from.id);
    struct box rest = whole_box(&whole);
    term_id storage = term_storage(graph, from.dtype, &whole, front->update_count);
    if (!hole)
        return copy_box(graph, storage, from.id, &rest);
    for (uint32_t d = 0; d < whole.rank; d++) {
        rest.shape.dims[d] = hole->map.start[d];
        storage = copy_box(graph, storage, from.id, &rest);
        rest.map.start[d] = hole->map.start[d] + hole->shape.dims[d];
        rest.shape.dims[d] = whole.dims[d] - rest.map.start[d];
        storage = copy_box(graph, storage, from.id, &rest);
        rest.map.start[d] = hole->map.start[d];
        rest.shape.dims[d] = hole->shape.dims[d];
    }
    return storage;
}

static bool disturbs(struct front *front, term_id values, const struct footprint *written)
{
    return reads_from(front, term_broadcast(&front->graph, values, &written->shape), written, true);
}

/* The term that an update of the owner is to follow. */
static term_id choose_storage(struct front *front, uint32_t owner, struct footprint written,
                              term_id values)
{
    struct graph *graph = &front->graph;
    const struct alias alias = *alias_at(front, owner);
    if (is_in_place(front, owner))
        return alias.value.id;
    struct shape whole = term_shape(graph, alias.value.id);
    struct box hole;
    int64_t size = shape_size(&written.shape);
    bool is_spared = size * dtype_size(alias.value.dtype) >= LEAST_SPARED_BYTES &&
                     find_box(&written, &whole, &hole);
    if (alias.value.id != alias.storage || !alias.storage)
        return start_storage(front, owner, is_spared ? &hole : NULL);
    /* Moving what stays is then less work than a temporary for what changes. */
    written.storage = term_storage_of(graph, alias.storage);
    if (is_spared && size > shape_size(&whole) / 2 && disturbs(front, values, &written))
        return start_storage(front, owner, &hole);
    return alias.storage;
}

static bool is_whole(const struct footprint *written, const struct shape *whole)
{
    return !written->index && shape_size(&written->shape) == shape_size(whole) &&
           strides_are_c_order(written->place.strides, written->shape.dims, written->shape.rank, 1);
}

/* Assignments to all of an array fuse, but a long chain of them would not fit a pass, and one that
   shifts its array about would compute it exponentially often. */
static term_id deferred_or_stored(struct front *front, term_id values)
{
    const struct survey *survey = &front->survey;
    survey_reads(&front->survey, values, false);
    bool is_stored = survey->rearranges || survey->load_count > MOST_DEFERRED_LOADS ||
                     survey->operation_count > MOST_DEFERRED_OPERATIONS;
    return is_stored ? copy_of(&front->graph, values) : values;
}

static void take_offered_place(struct graph *graph, const struct alias *owner)
{
    if (owner->input && owner->value.id == owner->input)
        graph->updated_in_place |=
            graph->offered_in_place & (uint64_t)1 << graph_term(graph, owner->input)->index;
}

void update_array(struct front *front, uint32_t owner, const struct target *target, term_id values)
{
    struct graph *graph = &front->graph;
    struct footprint written = target->footprint;
    struct shape whole = term_shape(graph, alias_at(front, owner)->value.id);
    alias_note_change(front, owner);
    if (shape_size(&written.shape) == 0 || front->report->failed)
        return;
    if (is_whole(&written, &whole) && !is_in_place(front, owner)) {
        values = term_broadcast(graph, deferred_or_stored(front, values), &written.shape);
        set_term(alias_at(front, owner), term_reshape(graph, values, &whole));
        return;
    }
    if (++front->update_count > UPDATE_MAX_COUNT)
        report_failure(front->report, STATUS_LIMIT,
                       "the program is past the limit of %d assignments to parts of arrays",
                       UPDATE_MAX_COUNT);
    take_offered_place(graph, alias_at(front, owner));
    term_id before = choose_storage(front, owner, written, values);
    written.storage = term_storage_of(graph, before);
    save_readers(front, owner, &written);
    if (disturbs(front, values, &written))
        values = copy_of(graph, values);
    if (reads_from(front, written.index, &written, false))
        written.index = copy_of(graph, written.index);

    struct alias *alias = alias_at(front, owner);
    alias->storage = term_update(graph, before, term_broadcast(graph, values, &written.shape),
                                 written.index, &written.place, target->combination);
    alias->is_partly_changed = true;
    set_term(alias, alias->storage);
}
