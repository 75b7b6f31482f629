#include "daemon/lang/footprint.h"

#include "daemon/ir/overlap.h"

#include <stdlib.h>

enum {
    STEPS_PER_WORK = 4,
    PATIENCE = 64 /* of one comparison; past it, the two are taken to meet */
};

void survey_release(struct survey *survey)
{
    free(survey->stack);
    free(survey->marks);
    free(survey->reads);
    *survey = (struct survey){.graph = survey->graph, .steps = survey->steps};
}

bool survey_spend(struct survey *survey, uint32_t steps)
{
    report_work(survey->graph->report, (survey->steps % STEPS_PER_WORK + steps) / STEPS_PER_WORK);
    survey->steps += steps;
    if (survey->steps > FOOTPRINT_MAX_STEPS)
        report_failure(survey->graph->report, STATUS_LIMIT,
                       "ordering the program's assignments is past the limit of %d steps; make "
                       "several calls of it",
                       FOOTPRINT_MAX_STEPS);
    return !survey->graph->report->failed;
}

/* A search meets each term at most twice: in step, and not. */
static bool make_room(struct survey *survey)
{
    if (survey->capacity >= 2 * survey->graph->terms.count)
        return true;
    survey_release(survey);
    survey->capacity = 4 * survey->graph->terms.count;
    survey->reads = reallocarray(NULL, survey->capacity, sizeof *survey->reads);
    survey->marks = calloc(survey->capacity, sizeof *survey->marks);
    survey->stack = reallocarray(NULL, survey->capacity, sizeof *survey->stack);
    if (!survey->reads || !survey->marks || !survey->stack)
        report_no_memory(survey->graph->report);
    return !survey->graph->report->failed;
}

/* `id` is `source`, or a view or a gather of it. */
static void note_load(struct survey *survey, term_id id, term_id source, bool in_step)
{
    const struct graph *graph = survey->graph;
    const struct term *term = graph_term(graph, id);
    struct footprint read = {.storage = term_storage_of(graph, source), .shape = term->shape};
    survey->load_count++;
    if (!read.storage)
        return;
    if (term->kind == TERM_GATHER) {
        read.place = *graph_gather(graph, term);
        read.index = term->args[1];
    } else {
        int64_t whole[LIMIT_DIMS];
        term_strides(graph, source, whole);
        memcpy(read.place.strides, whole, sizeof whole);
        if (id != source)
            read.place.first = index_map_apply(graph_map(graph, term), whole, read.place.strides);
    }
    survey->reads[survey->read_count++] = (struct surveyed_read){read, in_step};
}

static void push(struct survey *survey, uint32_t *depth, term_id id, bool in_step)
{
    uint32_t entry = 2 * id + in_step;
    if (survey->marks[entry] != survey->search)
        survey->stack[(*depth)++] = entry;
    survey->marks[entry] = survey->search;
}

static bool is_computed_where_used(const struct term *term)
{
    return term->kind == TERM_OPERATION || term->kind == TERM_VIEW || term->kind == TERM_GATHER;
}

void survey_reads(struct survey *survey, term_id root)
{
    const struct graph *graph = survey->graph;
    uint32_t depth = 0;
    survey->read_count = survey->load_count = 0;
    if (graph->report->failed || !make_room(survey))
        return;
    survey->search++;
    push(survey, &depth, root, true);
    while (depth > 0 && survey_spend(survey, 1)) {
        term_id id = survey->stack[--depth] / 2;
        bool in_step = survey->stack[depth] % 2;
        const struct term *term = graph_term(graph, id);
        if (!is_computed_where_used(term)) {
            note_load(survey, id, id, in_step);
            continue;
        }
        for (uint32_t i = 0; i < term->arg_count; i++) {
            const struct term *arg = graph_term(graph, term->args[i]);
            if (term->kind != TERM_OPERATION && i == 0 && !is_computed_where_used(arg))
                note_load(survey, id, term->args[0], in_step);
            else
                push(survey, &depth, term->args[i], in_step && term_keeps_order(graph, term, arg));
        }
    }
}

/* As an array of bytes, one for each element. False if it has too many dimensions for that. */
static bool as_array(const struct footprint *footprint, struct plan_argument *array)
{
    struct layout *layout = &array->layout;
    layout->dtype = DTYPE_UINT8;
    layout->rank = 0;
    array->low = 0;
    array->high = 1;
    for (uint32_t d = 0; d <= footprint->shape.rank; d++) {
        bool is_index = d == footprint->shape.rank;
        int64_t length = is_index ? footprint->place.length : footprint->shape.dims[d];
        int64_t stride = is_index ? footprint->place.stride : footprint->place.strides[d];
        if (length <= 1 || stride == 0)
            continue;
        if (layout->rank == LIMIT_DIMS)
            return false;
        layout->shape[layout->rank] = length;
        layout->strides[layout->rank++] = stride;
        *(stride < 0 ? &array->low : &array->high) += stride * (length - 1);
    }
    return true;
}

bool footprints_may_meet(struct survey *survey, const struct footprint *a,
                         const struct footprint *b)
{
    struct plan_argument first, second;
    uint32_t patience = PATIENCE;
    if (!survey_spend(survey, 1) || a->storage != b->storage || shape_size(&a->shape) == 0 ||
        shape_size(&b->shape) == 0)
        return false;
    if (!as_array(a, &first) || !as_array(b, &second))
        return true;
    enum overlap overlap =
        overlap_between(&first, &second, b->place.first - a->place.first, &patience);
    survey_spend(survey, PATIENCE - patience);
    return overlap != OVERLAP_NONE;
}

bool footprints_coincide(const struct graph *graph, const struct footprint *a,
                         const struct footprint *b)
{
    if (a->index != b->index ||
        (a->index && (!index_slides(graph, a->index) || a->place.stride != b->place.stride ||
                      a->place.length != b->place.length)))
        return false;
    /* Two that slide together can be compared where they start. */
    struct footprint own = *a, other = *b;
    own.place.length = other.place.length = 0;
    struct plan_argument first, second;
    uint32_t patience = 0;
    return a->storage == b->storage && shape_size(&a->shape) == shape_size(&b->shape) &&
           as_array(&own, &first) && as_array(&other, &second) &&
           overlap_between(&first, &second, b->place.first - a->place.first, &patience) ==
               OVERLAP_SAME;
}

struct footprint footprint_of_update(const struct graph *graph, term_id update)
{
    const struct term *term = graph_term(graph, update);
    return (struct footprint){
        .storage = term_storage_of(graph, update),
        .index = term->args[2],
        .shape = term_shape(graph, term->args[1]),
        .place = *graph_gather(graph, term),
    };
}
