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

/* `id` lies in memory, or is a gather, or a view of either. */
static void note_load(struct survey *survey, term_id id, bool in_step)
{
    const struct graph *graph = survey->graph;
    const struct term *term = graph_term(graph, id);
    term_id source = term->kind == TERM_VIEW ? term->args[0] : id;
    const struct term *under = graph_term(graph, source);
    struct footprint read = {.shape = term->shape};
    survey->load_count++;
    read.storage = term_storage_of(graph, under->kind == TERM_GATHER ? under->args[0] : source);
    if (!read.storage)
        return;
    if (under->kind == TERM_GATHER) {
        read.place = *graph_gather(graph, under);
        read.index = under->args[1];
    } else {
        term_strides(graph, source, read.place.strides);
    }
    if (term->kind == TERM_VIEW) {
        const struct gather whole = read.place;
        read.place.first +=
            index_map_apply(graph_map(graph, term), whole.strides, read.place.strides);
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

void survey_reads(struct survey *survey, term_id root, bool minds_steps)
{
    const struct graph *graph = survey->graph;
    uint32_t depth = 0;
    survey->read_count = survey->load_count = survey->operation_count = 0;
    survey->rearranges = false;
    if (graph->report->failed || !make_room(survey))
        return;
    survey->search++;
    push(survey, &depth, root, minds_steps);
    while (depth > 0 && survey_spend(survey, 1)) {
        term_id id = survey->stack[--depth] / 2;
        bool in_step = survey->stack[depth] % 2;
        const struct term *term = graph_term(graph, id);
        const struct term *under =
            term->kind == TERM_VIEW ? graph_term(graph, term->args[0]) : term;
        if (under->kind != TERM_OPERATION) {
            note_load(survey, id, in_step);
            if (under->kind == TERM_GATHER)
                push(survey, &depth, under->args[1], false);
            continue;
        }
        survey->operation_count++;
        survey->rearranges |=
            term != under && shape_size(&under->shape) > 1 && !term_keeps_order(graph, term, under);
        for (uint32_t i = 0; i < term->arg_count; i++)
            push(survey, &depth, term->args[i],
                 in_step && term_keeps_order(graph, term, graph_term(graph, term->args[i])));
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
