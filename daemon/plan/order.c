#include "daemon/plan/order.h"

#include <stdlib.h>

static void add_access(struct ordering *ordering, const struct footprint *footprint, bool writes)
{
    if (ordering->count == ordering->capacity) {
        uint32_t capacity = 2 * ordering->capacity + 16;
        struct ordered_access *grown = reallocarray(ordering->accesses, capacity, sizeof *grown);
        if (!grown) {
            report_no_memory(ordering->survey.graph->report);
            return;
        }
        ordering->accesses = grown;
        ordering->capacity = capacity;
    }
    ordering->accesses[ordering->count++] = (struct ordered_access){*footprint, 0, writes};
}

static uint32_t depth_after_conflicts(struct ordering *ordering, const struct ordered_access *own,
                                      uint32_t depth)
{
    if (!survey_spend(&ordering->survey, ordering->settled / 16))
        return depth;
    for (uint32_t i = ordering->settled; i-- > 0;) {
        const struct ordered_access *earlier = &ordering->accesses[i];
        if (earlier->depth >= depth && (earlier->writes || own->writes) &&
            footprints_may_meet(&ordering->survey, &earlier->footprint, &own->footprint))
            depth = earlier->depth + 1;
    }
    return depth;
}

uint32_t ordering_least_depth(struct ordering *ordering, term_id id, uint32_t depth)
{
    struct survey *survey = &ordering->survey;
    const struct term *term = graph_term(survey->graph, id);
    bool writes = term->kind == TERM_UPDATE;
    ordering->operand_count = 1;
    for (uint32_t i = writes; i < term->arg_count; i++) {
        survey_reads(survey, term->args[i], false);
        ordering->operand_count += survey->load_count;
        for (uint32_t k = 0; k < survey->read_count; k++)
            add_access(ordering, &survey->reads[k].footprint, false);
    }
    if (writes) {
        struct footprint written = footprint_of_update(survey->graph, id);
        add_access(ordering, &written, true);
    }
    for (uint32_t i = ordering->settled; i < ordering->count; i++)
        depth = depth_after_conflicts(ordering, &ordering->accesses[i], depth);
    return depth;
}

void ordering_settle(struct ordering *ordering, uint32_t depth)
{
    while (ordering->settled < ordering->count)
        ordering->accesses[ordering->settled++].depth = depth;
}

void ordering_release(struct ordering *ordering)
{
    free(ordering->accesses);
    survey_release(&ordering->survey);
}
