/* Finds the left sides of assignments among a program's tokens. */
#ifndef KILN_LANG_TARGETS_H
#define KILN_LANG_TARGETS_H

#include "daemon/lang/lexer.h"

static inline bool token_ends_statement(const struct token *token)
{
    return token->kind == TOKEN_END || token->kind == TOKEN_NEWLINE || token_is(token, ";");
}

/* Whether it is `+=` or the like. */
bool token_augments(const struct token *token);

/* Where a name starts at `token`, with any attributes, calls and indices that end in an index: the
   token after them. Otherwise NULL. `*bracket` is the last index's '[', or NULL for a plain name.
 */
const struct token *end_of_target(const struct token *token, const struct token **bracket);
/* Where `a =`, `a, b[0] =` or the like starts at `token`: the '='. Otherwise NULL. */
const struct token *end_of_targets(const struct token *token, uint32_t *count);
/* Finds `(a, b) =`, whose names would otherwise be blamed for being unknown. */
bool has_bracketed_targets(const struct token *token);

/* False only if no statement from `token` on changes an array. */
bool may_change_arrays(const struct token *token);

#endif
