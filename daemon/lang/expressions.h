/* The part of the parser that reads expressions, and types them as it goes. */
#ifndef KILN_LANG_EXPRESSIONS_H
#define KILN_LANG_EXPRESSIONS_H

#include "daemon/lang/aliases.h"
#include "daemon/lang/lexer.h"

struct parser {
    struct front *front;
    struct diagnostic *report;
    struct scope *scope;
    const struct token *next;
    uint32_t depth;
    bool has_aliases;
    const struct token *assigned_index; /* the '[' at which the target in hand stops being read */
};

/* After a failure there are no more tokens, which ends every loop. */
static inline const struct token *peek(const struct parser *parser)
{
    static const struct token end = {.kind = TOKEN_END};
    return parser->report->failed ? &end : parser->next;
}

static inline bool accept(struct parser *parser, const char *symbol)
{
    bool found = token_is(peek(parser), symbol);
    parser->next += found;
    return found;
}

/* For a value that is kept, so that it must follow the changes to its array, or be spared them. */
static inline struct value named(struct parser *parser, struct value value)
{
    return parser->has_aliases ? alias_name(parser->front, value) : value;
}

/* All that is left of a statement: one expression, or a tuple of several. */
struct value parse_last_part(struct parser *parser);
/* Reads a target that ends with the index at `bracket`, and gives the array that is indexed. */
struct value parse_target(struct parser *parser, const struct token *bracket, struct value *index);

/* `symbol` must be a binary operator. */
const char *function_of_operator(const struct token *symbol);
struct value apply_operator(struct parser *parser, const struct token *symbol, struct value a,
                            struct value b);

#endif
