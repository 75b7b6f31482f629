#include "daemon/lang/parser.h"

#include "daemon/lang/assign.h"
#include "daemon/lang/expressions.h"
#include "daemon/lang/selection.h"
#include "daemon/lang/targets.h"

#include <stdio.h>
#include <stdlib.h>

/* Whether there is another statement. */
static bool skip_separators(struct parser *parser)
{
    while (peek(parser)->kind != TOKEN_END && token_ends_statement(parser->next))
        parser->next++;
    return peek(parser)->kind != TOKEN_END;
}

static void assign_next(struct parser *parser, struct value value)
{
    const struct token *bracket;
    struct value index = {0};
    end_of_target(parser->next, &bracket);
    if (!bracket) {
        scope_set(parser->scope, parser->next++->text, named(parser, value), false, parser->report);
        return;
    }
    struct value array = parse_target(parser, bracket, &index);
    value = alias_read(parser->front, value);
    if (!parser->report->failed)
        assign_elements(parser->front, array, index, NULL, value);
}

/* To the `count` targets that come next, and end at the '=' `end`. */
static void assign(struct parser *parser, const struct token *end, uint32_t count,
                   struct value value)
{
    parser->report->at = parser->next->at;
    if (count == 1 && !token_is(end - 1, ",")) {
        assign_next(parser, value);
    } else if (!value_is_sequence(value)) {
        report_mistake(parser->report, "%s cannot be unpacked", value_description(value));
    } else if (value.count != count) {
        report_mistake(parser->report, "%u values cannot be unpacked into %u names", value.count,
                       count);
    } else {
        for (uint32_t i = 0; i < count && !parser->report->failed; i++) {
            assign_next(parser, value_item(parser->front, value, i));
            accept(parser, ",");
        }
    }
}

/* Of all the targets from `first` on, which come before the value that has just been read. */
static void assign_all(struct parser *parser, const struct token *first, struct value value)
{
    const struct token *after = parser->next, *end;
    uint32_t count = 0, later = 0;
    for (; !parser->report->failed && (end = end_of_targets(first, &count)); first = end + 1) {
        if (end_of_targets(end + 1, &later))
            value = named(parser, value);
        parser->next = first;
        assign(parser, end, count, value);
    }
    parser->next = after;
}

/* `bracket` is as end_of_target() gives it. */
static void parse_augmented(struct parser *parser, const struct token *bracket)
{
    const struct token *name = parser->next;
    struct value index = {0}, target = parse_target(parser, bracket, &index);
    if (parser->report->failed)
        return;
    struct token symbol = *parser->next++;
    char text[8];
    (void)snprintf(text, sizeof text, "'%.*s'", WORD_ARGS(symbol.text));
    symbol.text.length--;
    const struct augmentation how = {function_of_operator(&symbol), text};
    struct value value = parse_last_part(parser);
    if (parser->report->failed)
        return;
    parser->report->at = symbol.at;
    if (bracket) {
        assign_elements(parser->front, target, index, &how, value);
    } else if (value_check_number(parser->front, selection_whole(target), text)) {
        value = alias_nature(parser->front, target) == NATURE_SCALAR
                    ? apply_operator(parser, &symbol, target, value)
                    : assign_augmented(parser->front, target, &how, value);
        scope_set(parser->scope, name->text, named(parser, value), false, parser->report);
    }
}

static void parse_statement(struct parser *parser)
{
    const struct token *first = parser->next, *bracket, *end = end_of_target(first, &bracket);
    if (end && token_augments(end)) {
        parse_augmented(parser, bracket);
        return;
    }
    for (uint32_t count = 0; (end = end_of_targets(parser->next, &count));)
        parser->next = end + 1;
    if (has_bracketed_targets(parser->next)) {
        parser->report->at = parser->next->at;
        report_mistake(parser->report, "write the names before '=' without brackets");
        return;
    }
    bool bare = parser->next == first;
    struct value value = parse_last_part(parser);
    if (parser->report->failed)
        return;
    assign_all(parser, first, value);
    /* A call that gives None has changed an array. */
    if (!bare ||
        (value.kind == VALUE_NONE && parser->has_aliases && token_is(parser->next - 1, ")")))
        return;
    parser->report->at = first->at;
    bool is_last = !skip_separators(parser);
    /* It gives a scalar only where it has been checked already. */
    if (!is_last && word_is(first->text, "require") && value.kind == VALUE_SCALAR)
        return;
    if (!is_last)
        report_mistake(parser->report, "this value is never used; assign it to a name, or put "
                                       "an expression of several lines in parentheses");
    else if (value.kind == VALUE_TUPLE)
        report_mistake(parser->report, "a tuple cannot be a result; assign each part to a name");
    else if (value_check_number(parser->front, selection_whole(value), "the result"))
        scope_set(parser->scope, word_of("out"), value, false, parser->report);
}

void parse_program(struct front *front, struct scope *scope, const char *program,
                   const struct position *at)
{
    const struct position before = front->report->at;
    struct token *tokens = front->report->failed ? NULL : lex(program, front->report);
    if (!tokens)
        return;
    for (struct token *token = tokens; at && token->kind != TOKEN_END; token++)
        token->at = *at;
    struct parser parser = {front, front->report, scope, tokens,
                            .has_aliases = may_change_arrays(tokens)};
    if (parser.has_aliases)
        aliases_start(front, scope);
    while (skip_separators(&parser))
        parse_statement(&parser);
    if (parser.has_aliases)
        aliases_finish(front, scope);
    front->report->at = before;
    free(tokens);
}
