/* Cuts a program into Python's tokens. */
#ifndef KILN_LANG_LEXER_H
#define KILN_LANG_LEXER_H

#include "daemon/lang/weak.h"

enum token_kind {
    TOKEN_END,
    TOKEN_NEWLINE, /* never inside brackets */
    TOKEN_NAME,
    TOKEN_KEYWORD,
    TOKEN_NUMBER,
    TOKEN_STRING, /* its text lacks the quotes */
    TOKEN_SYMBOL,
};

struct token {
    struct weak number;
    enum token_kind kind;
    struct position at;
    struct word text;
};

/* The tokens end with TOKEN_END, point into `program`, and have their brackets matched. The caller
   frees them. NULL after a failure. */
struct token *lex(const char *program, struct diagnostic *report);

/* Whether all of `text` is one name, and no keyword. */
bool lex_is_name(const char *text);

static inline bool token_is(const struct token *token, const char *symbol)
{
    return (token->kind == TOKEN_SYMBOL || token->kind == TOKEN_KEYWORD) &&
           word_is(token->text, symbol);
}

#endif
