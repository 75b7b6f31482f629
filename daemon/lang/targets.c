#include "daemon/lang/targets.h"

bool token_augments(const struct token *token)
{
    return token->kind == TOKEN_SYMBOL &&
           word_list_find("+= -= *= @= /= //= %= **= &= |= ^= <<= >>=", token->text) >= 0;
}

static bool opens(const struct token *token)
{
    return token_is(token, "(") || token_is(token, "[");
}

static const struct token *after_brackets(const struct token *token)
{
    uint32_t depth = 0;
    do {
        depth += opens(token);
        depth -= token_is(token, ")") || token_is(token, "]");
    } while ((++token)->kind != TOKEN_END && depth > 0);
    return token;
}

const struct token *end_of_target(const struct token *token, const struct token **bracket)
{
    const struct token *name = token++;
    *bracket = NULL;
    if (name->kind != TOKEN_NAME)
        return NULL;
    while (opens(token) || (token_is(token, ".") && token[1].kind == TOKEN_NAME)) {
        *bracket = token_is(token, "[") ? token : NULL;
        token = opens(token) ? after_brackets(token) : token + 2;
    }
    return *bracket || token == name + 1 ? token : NULL;
}

const struct token *end_of_targets(const struct token *token, uint32_t *count)
{
    const struct token *bracket;
    for (*count = 1; (token = end_of_target(token, &bracket)); ++*count) {
        bool has_comma = token_is(token, ",");
        token += has_comma;
        if (token_is(token, "="))
            return token;
        if (!has_comma)
            break;
    }
    return NULL;
}

bool has_bracketed_targets(const struct token *token)
{
    if (!opens(token))
        return false;
    do
        token++;
    while (token->kind == TOKEN_NAME || token_is(token, ","));
    return (token_is(token, ")") || token_is(token, "]")) && token_is(token + 1, "=");
}

bool may_change_arrays(const struct token *token)
{
    bool has_index = false;
    for (const struct token *name = token; name->kind != TOKEN_END; name++)
        if (word_is(name->text, "put_along_axis") ||
            (token_is(name, ".") && word_is(name[1].text, "at")))
            return true;
    for (; token->kind != TOKEN_END; token = opens(token) ? after_brackets(token) : token + 1) {
        if (token_augments(token) || (has_index && token_is(token, "=")))
            return true;
        has_index = token_is(token, "[") || (has_index && !token_ends_statement(token));
    }
    return false;
}
