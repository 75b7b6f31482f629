#include "daemon/operators/shapes.h"

#include "daemon/operators/table.h"

#include <stdlib.h>

/* The dimensions that a word of a pattern stands for. */
struct meaning {
    struct word name;
    struct shape dims;
    uint32_t parameter; /* the first that has it */
};

struct matcher {
    const struct operator_entry *entry;
    const struct operator_argument *arguments;
    struct failure *failure;
    uint32_t count;
    struct meaning meanings[OPERATOR_MAX_PARAMETERS * (LIMIT_DIMS + 1)];
};

static struct phrase mismatch(const struct matcher *matcher, uint32_t index)
{
    const struct operator_parameter *parameter = &matcher->entry->parameters[index];
    struct phrase phrase = {""};
    phrase_add(&phrase, "", "'%s' must have shape %s, but has %s", parameter->name,
               pattern_phrase(parameter->shape).text,
               shape_format(&matcher->arguments[index].shape).text);
    return phrase;
}

static enum status agree(struct matcher *matcher, const struct meaning *meaning)
{
    for (uint32_t i = 0; i < matcher->count; i++) {
        const struct meaning *known = &matcher->meanings[i];
        if (known->name.length != meaning->name.length ||
            memcmp(known->name.start, meaning->name.start, known->name.length) != 0 ||
            shape_equal(&known->dims, &meaning->dims))
            continue;
        const struct operator_parameter *first = &matcher->entry->parameters[known->parameter];
        return fail(matcher->failure, STATUS_INVALID, "%s, while '%s' has %s for %s",
                    mismatch(matcher, meaning->parameter).text, first->name,
                    shape_format(&matcher->arguments[known->parameter].shape).text,
                    pattern_phrase(first->shape).text);
    }
    matcher->meanings[matcher->count++] = *meaning;
    return STATUS_OK;
}

/* Turns a size for "2*k" into one for "k". False if the factor does not divide the size. */
static bool divide_out_factor(struct meaning *meaning)
{
    char *star = NULL;
    long factor = strtol(meaning->name.start, &star, 10);
    if (factor == 0)
        return true;
    meaning->name.length -= (size_t)(star + 1 - meaning->name.start);
    meaning->name.start = star + 1;
    bool divides = meaning->dims.dims[0] % factor == 0;
    meaning->dims.dims[0] /= factor;
    return divides;
}

static enum status match(struct matcher *matcher, uint32_t index)
{
    const char *pattern = matcher->entry->parameters[index].shape;
    const struct shape *shape = &matcher->arguments[index].shape;
    struct word word;
    uint32_t named = 0;
    for (const char *rest = pattern; word_list_next(&rest, &word);)
        named += !word_is(word, "...");
    bool fits = strstr(pattern, "...") ? shape->rank >= named : shape->rank == named;

    for (uint32_t d = 0; fits && word_list_next(&pattern, &word);) {
        struct meaning meaning = {.name = word, .parameter = index};
        uint32_t rank = word_is(word, "...") ? shape->rank - named : 1;
        while (meaning.dims.rank < rank)
            meaning.dims.dims[meaning.dims.rank++] = shape->dims[d++];
        fits = divide_out_factor(&meaning);
        if (fits && !word_is(word, "_") && agree(matcher, &meaning))
            return STATUS_INVALID;
    }
    return fits ? STATUS_OK
                : fail(matcher->failure, STATUS_INVALID, "%s", mismatch(matcher, index).text);
}

enum status operator_check_shapes(const struct operator_entry *entry,
                                  const struct operator_argument *arguments,
                                  struct failure *failure)
{
    struct matcher matcher = {.entry = entry, .arguments = arguments, .failure = failure};
    enum status status = STATUS_OK;
    for (uint32_t i = 0; i < operator_parameter_count(entry) && !status; i++)
        if (arguments[i].is_array && entry->parameters[i].shape)
            status = match(&matcher, i);
    return status;
}
