#include "daemon/lang/expressions.h"

#include "daemon/lang/missing_names.h"
#include "daemon/lang/targets.h"

#include <stdio.h>

enum precedence {
    PRECEDENCE_COMPARISON,
    PRECEDENCE_OR,
    PRECEDENCE_XOR,
    PRECEDENCE_AND,
    PRECEDENCE_SHIFT,
    PRECEDENCE_SUM,
    PRECEDENCE_PRODUCT,
    PRECEDENCE_UNARY,
    PRECEDENCE_POWER,
};

static const struct operation {
    const char *symbol;
    const char *function;
    enum precedence precedence;
    enum op op; /* for weak scalars; OP_COUNT leaves those to the function too */
    bool swapped;
} operations[] = {
    {"+", "add", PRECEDENCE_SUM, OP_ADD, false},
    {"-", "subtract", PRECEDENCE_SUM, OP_SUBTRACT, false},
    {"*", "multiply", PRECEDENCE_PRODUCT, OP_MULTIPLY, false},
    {"@", "matmul", PRECEDENCE_PRODUCT, OP_COUNT, false},
    {"/", "divide", PRECEDENCE_PRODUCT, OP_DIVIDE, false},
    {"//", "floor_divide", PRECEDENCE_PRODUCT, OP_FLOOR_DIVIDE, false},
    {"%", "remainder", PRECEDENCE_PRODUCT, OP_REMAINDER, false},
    {"**", "power", PRECEDENCE_POWER, OP_POWER, false},
    {"<<", "left_shift", PRECEDENCE_SHIFT, OP_LEFT_SHIFT, false},
    {">>", "right_shift", PRECEDENCE_SHIFT, OP_RIGHT_SHIFT, false},
    {"&", "bitwise_and", PRECEDENCE_AND, OP_AND, false},
    {"^", "bitwise_xor", PRECEDENCE_XOR, OP_XOR, false},
    {"|", "bitwise_or", PRECEDENCE_OR, OP_OR, false},
    {"==", "equal", PRECEDENCE_COMPARISON, OP_EQUAL, false},
    {"!=", "not_equal", PRECEDENCE_COMPARISON, OP_NOT_EQUAL, false},
    {"<", "less", PRECEDENCE_COMPARISON, OP_LESS, false},
    {"<=", "less_equal", PRECEDENCE_COMPARISON, OP_LESS_EQUAL, false},
    {">", "greater", PRECEDENCE_COMPARISON, OP_LESS, true},
    {">=", "greater_equal", PRECEDENCE_COMPARISON, OP_LESS_EQUAL, true},
    {"-", "negative", PRECEDENCE_UNARY, OP_NEGATIVE, false},
    {"+", "positive", PRECEDENCE_UNARY, OP_CAST, false},
    {"~", "invert", PRECEDENCE_UNARY, OP_INVERT, false},
    {0},
};

/* What to write instead of the Python, or C, that the language lacks. */
static const struct {
    const char *tokens;
    const char *advice;
} ways_out[] = {
    {"and &&", "write (a) & (b), or logical_and(a, b)"},
    {"or ||", "write (a) | (b), or logical_or(a, b)"},
    {"not !", "write ~(a), or logical_not(a)"},
    {"if else elif ?", "write where(condition, a, b)"},
    {"import from", "NumPy's names need no import"},
    {"+= -= *= @= /= //= %= **= &= |= ^= <<= >>= =",
     "a statement assigns to a name or to its elements, as in x[...] = 0, and == compares"},
    {"for while def lambda class return", "a program has only assignments and a last expression"},
    {0},
};

static struct value parse_expression(struct parser *parser, enum precedence least);

static struct value unexpected(struct parser *parser, const char *wanted)
{
    const struct token *token = peek(parser);
    parser->report->at = token->at;
    if (token->kind == TOKEN_END || token->kind == TOKEN_NEWLINE)
        return refuse(parser->front, "expected %s, but the %s ends", wanted,
                      token->kind == TOKEN_END ? "program" : "line");
    for (size_t i = 0; token->kind != TOKEN_STRING && ways_out[i].tokens; i++)
        if (word_list_find(ways_out[i].tokens, token->text) >= 0)
            return refuse(parser->front, "'%.*s' cannot be used here; %s", WORD_ARGS(token->text),
                          ways_out[i].advice);
    return refuse(parser->front, "expected %s, not '%.*s'", wanted, WORD_ARGS(token->text));
}

static struct value parse_nested(struct parser *parser, enum precedence least)
{
    if (parser->depth == LIMIT_PROGRAM_NESTING) {
        parser->report->at = peek(parser)->at;
        report_failure(parser->report, STATUS_LIMIT, "nesting is past the limit of %d levels",
                       LIMIT_PROGRAM_NESTING);
        return (struct value){0};
    }
    parser->depth++;
    struct value value = parse_expression(parser, least);
    parser->depth--;
    return value;
}

static struct value parse_item(struct parser *parser)
{
    return parse_nested(parser, PRECEDENCE_COMPARISON);
}

static bool has_room(struct parser *parser, uint32_t count)
{
    if (count == TUPLE_MAX_ITEMS) {
        parser->report->at = peek(parser)->at;
        report_failure(parser->report, STATUS_LIMIT,
                       "a list of items is past the limit of %d; pass data as an input",
                       TUPLE_MAX_ITEMS);
    }
    return !parser->report->failed;
}

/* After an item in brackets: whether another follows. If not, takes the closing bracket. */
static bool more_items(struct parser *parser, const char *closer)
{
    bool comma = accept(parser, ",");
    if (accept(parser, closer))
        return false;
    if (!comma)
        unexpected(parser,
                   closer[0] == ')' ? "an operator, ',' or ')'" : "an operator, ',' or ']'");
    return !parser->report->failed;
}

/* After an opening bracket. Gives a tuple, and whether it was written with a comma. */
static struct value parse_items(struct parser *parser, const char *closer,
                                struct value (*parse_one)(struct parser *), bool *has_comma)
{
    struct value items[TUPLE_MAX_ITEMS];
    uint32_t count = 0;
    *has_comma = false;
    bool more = !accept(parser, closer);
    for (; more && has_room(parser, count); more = more_items(parser, closer)) {
        items[count++] = named(parser, parse_one(parser));
        *has_comma |= token_is(peek(parser), ",");
    }
    return value_sequence(parser->front, VALUE_TUPLE, items, count);
}

static struct value parse_display(struct parser *parser, bool is_list)
{
    bool has_comma = false;
    struct value items = parse_items(parser, is_list ? "]" : ")", parse_item, &has_comma);
    if (is_list && items.kind == VALUE_TUPLE)
        items.kind = VALUE_LIST;
    else if (items.count == 1 && !has_comma)
        return value_item(parser->front, items, 0);
    return items;
}

static struct value unknown_function(struct parser *parser, struct word name)
{
    struct suggestion near = {.unknown = name};
    if (!suggestion_explain_missing(&near))
        library_offer(parser->front, &near, true);
    return refuse(parser->front, "unknown function '%.*s'%s", WORD_ARGS(name), near.text);
}

/* Many of NumPy's names, such as `indices`, are as likely to be an input that was left out. */
static struct value unknown_name(struct parser *parser, struct word name)
{
    struct suggestion near = {.unknown = name}, elsewhere = near;
    scope_offer(parser->scope, true, &near);
    if (!suggestion_explain_missing(&elsewhere))
        library_offer(parser->front, &near, false);
    if (near.text[0])
        return refuse(parser->front, "unknown name '%.*s'%s", WORD_ARGS(name), near.text);
    if (parser->scope->input_count == 1)
        return refuse(parser->front, "unknown name '%.*s'%s; the only input is named '%s'",
                      WORD_ARGS(name), elsewhere.text, scope_at(parser->scope, 0)->name);
    return refuse(parser->front, "unknown name '%.*s'%s; it is neither an input nor assigned above",
                  WORD_ARGS(name), elsewhere.text);
}

static struct value look_up(struct parser *parser, const struct token *name)
{
    const struct variable *variable = scope_find(parser->scope, name->text);
    if (variable && value_is_number(variable->value) && token_is(name + 1, "(") &&
        library_find(parser->front, name->text).kind == VALUE_FUNCTION)
        return refuse(parser->front, "the %s '%s' hides the function of that name; write np.%s",
                      variable->assigned ? "variable" : "input", variable->name, variable->name);
    struct value value = variable ? variable->value : library_find(parser->front, name->text);
    if (value.kind != VALUE_MISSING)
        return parser->has_aliases ? alias_read(parser->front, value) : value;
    return token_is(name + 1, "(") ? unknown_function(parser, name->text)
                                   : unknown_name(parser, name->text);
}

static struct value read_string(struct parser *parser, const struct token *string)
{
    struct value value = library_find(parser->front, string->text);
    if (value.kind == VALUE_DTYPE)
        return value;
    return (struct value){
        .kind = VALUE_STRING, .count = (uint32_t)string->text.length, .text = string->text.start};
}

static struct value parse_atom(struct parser *parser)
{
    const struct token *token = peek(parser);
    parser->report->at = token->at;
    if (token->kind == TOKEN_NAME)
        return look_up(parser, parser->next++);
    if (token->kind == TOKEN_NUMBER)
        return value_literal(parser->front, parser->next++->number);
    if (token->kind == TOKEN_STRING)
        return read_string(parser, parser->next++);
    if (accept(parser, "(") || accept(parser, "["))
        return parse_display(parser, token_is(token, "["));
    if (accept(parser, "True") || accept(parser, "False"))
        return value_literal(parser->front, weak_bool(token_is(token, "True")));
    if (accept(parser, "None"))
        return (struct value){.kind = VALUE_NONE};
    if (accept(parser, "..."))
        return (struct value){.kind = VALUE_ELLIPSIS};
    return unexpected(parser, "a value");
}

/* x.reshape(2, 3) means x.reshape((2, 3)), and likewise for transpose. */
static uint32_t gather_arguments(struct parser *parser, struct argument *arguments, uint32_t count)
{
    struct value items[TUPLE_MAX_ITEMS];
    if (count <= 2 || arguments[count - 1].keyword.length)
        return count;
    for (uint32_t i = 1; i < count; i++)
        items[i - 1] = arguments[i].value;
    arguments[1].value = value_sequence(parser->front, VALUE_TUPLE, items, count - 1);
    return 2;
}

/* After the opening bracket. `name` is the token before it, and `self` a method's owner or NULL. */
static struct value parse_call(struct parser *parser, struct value callee, const struct token *name,
                               const struct value *self)
{
    struct argument arguments[TUPLE_MAX_ITEMS];
    uint32_t count = 0;
    if (self)
        arguments[count++] = (struct argument){.at = name->at, .value = *self};
    bool more = !accept(parser, ")");
    for (; more && has_room(parser, count); more = more_items(parser, ")")) {
        const struct token *first = peek(parser);
        struct argument argument = {.at = first->at};
        if (first->kind == TOKEN_NAME && token_is(first + 1, "=")) {
            argument.keyword = first->text;
            parser->next += 2;
        } else if (count > 0 && arguments[count - 1].keyword.length) {
            parser->report->at = first->at;
            return refuse(parser->front, "a positional argument cannot follow a keyword argument");
        }
        argument.value = parse_item(parser);
        arguments[count++] = argument;
    }
    if (self && word_list_find("reshape transpose", name->text) >= 0)
        count = gather_arguments(parser, arguments, count);
    if (parser->report->failed)
        return (struct value){0};
    parser->report->at = name->at;
    if (parser->has_aliases)
        return alias_call(parser->front, callee, self ? name->text : word_of(""), arguments, count);
    return library_call(parser->front, callee, arguments, count);
}

static struct value parse_attribute(struct parser *parser, struct value owner)
{
    const struct token *name = peek(parser);
    if (name->kind != TOKEN_NAME)
        return unexpected(parser, "a name after '.'");
    parser->next++;
    parser->report->at = name->at;
    bool is_method = false;
    struct value value = library_attribute(parser->front, owner, name->text, &is_method);
    if (!is_method && parser->has_aliases && value_has_elements(owner) && value_has_elements(value))
        return alias_call(parser->front, library_property(parser->front, name->text), name->text,
                          &(struct argument){.at = name->at, .value = owner}, 1);
    if (!is_method)
        return value;
    if (!accept(parser, "("))
        return refuse(parser->front, "a method must be called: write .%.*s()",
                      WORD_ARGS(name->text));
    return parse_call(parser, value, name, &owner);
}

static struct value parse_slice_part(struct parser *parser)
{
    const struct token *token = peek(parser);
    if (token_is(token, ":") || token_is(token, ",") || token_is(token, "]"))
        return (struct value){.kind = VALUE_NONE};
    return parse_item(parser);
}

static struct value parse_index(struct parser *parser)
{
    struct value parts[3] = {0};
    if (!token_is(peek(parser), ":"))
        parts[0] = parse_item(parser);
    if (!accept(parser, ":"))
        return parts[0];
    parts[1] = parse_slice_part(parser);
    if (accept(parser, ":"))
        parts[2] = parse_slice_part(parser);
    return value_sequence(parser->front, VALUE_SLICE, parts, 3);
}

/* After the '[', which is `at`. Gives a tuple. */
static struct value parse_indices(struct parser *parser, struct position at)
{
    if (token_is(peek(parser), "]"))
        return unexpected(parser, "an index");
    bool has_comma = false;
    parser->front->subscript_depth++;
    struct value index = parse_items(parser, "]", parse_index, &has_comma);
    parser->front->subscript_depth--;
    if (parser->report->failed)
        return (struct value){0};
    if (!has_comma && value_item(parser->front, index, 0).kind == VALUE_TUPLE)
        index = value_item(parser->front, index, 0);
    parser->report->at = at;
    return index;
}

static struct value parse_subscript(struct parser *parser, struct value value, struct position at)
{
    struct value index = parse_indices(parser, at);
    if (parser->report->failed)
        return (struct value){0};
    struct value part = value_subscript(parser->front, value, index);
    return parser->has_aliases ? alias_subscript(parser->front, value, index, part) : part;
}

static struct value parse_primary(struct parser *parser)
{
    struct value value = parse_atom(parser);
    for (;;) {
        const struct token *token = peek(parser);
        if (accept(parser, "("))
            value = parse_call(parser, value, token - 1, NULL);
        else if (token != parser->assigned_index && accept(parser, "["))
            value = parse_subscript(parser, value, token->at);
        else if (accept(parser, "."))
            value = parse_attribute(parser, value);
        else
            return value;
    }
}

static const struct operation *find_operation(const struct token *token, bool unary)
{
    for (const struct operation *operation = operations; operation->symbol; operation++)
        if ((operation->precedence == PRECEDENCE_UNARY) == unary &&
            token_is(token, operation->symbol))
            return operation;
    return NULL;
}

/* Whether two dtypes, or two tuples of scalars, are equal. Missing for any other pair. */
static struct value compare_wholes(struct front *front, const char *name, struct value a,
                                   struct value b)
{
    if (a.kind == VALUE_DTYPE && b.kind == VALUE_DTYPE)
        return value_literal(front, weak_bool(a.dtype == b.dtype));
    if (a.kind != VALUE_TUPLE || b.kind != VALUE_TUPLE)
        return (struct value){0};
    struct value equal = value_literal(front, weak_bool(a.count == b.count));
    for (uint32_t i = 0; a.count == b.count && i < a.count; i++) {
        struct value left = value_item(front, a, i), right = value_item(front, b, i);
        if (left.kind != VALUE_SCALAR || right.kind != VALUE_SCALAR)
            return refuse(front, "%s compares tuples only of scalars, such as shapes", name);
        equal = value_compute(front, OP_AND, name, equal,
                              value_compute(front, OP_EQUAL, name, left, right));
    }
    return equal;
}

/* A unary operation is given its operand twice. */
static struct value operate(struct parser *parser, const struct operation *operation,
                            struct position at, struct value a, struct value b)
{
    char name[8];
    (void)snprintf(name, sizeof name, "'%s'", operation->symbol);
    parser->report->at = at;
    if (operation->op == OP_EQUAL || operation->op == OP_NOT_EQUAL) {
        struct value equal = compare_wholes(parser->front, name, a, b);
        if (equal.kind == VALUE_SCALAR)
            return value_compute(parser->front, operation->op, name, equal,
                                 value_literal(parser->front, weak_bool(true)));
    }
    /* Python would join, repeat or order them, which is not what their arrays would do. */
    if ((value_is_sequence(a) || value_is_sequence(b)) && !value_has_elements(a) &&
        !value_has_elements(b))
        return refuse(parser->front, "%s takes %s only beside an array; array() makes one of it",
                      name, value_description(value_is_sequence(a) ? a : b));
    if (a.kind != VALUE_SCALAR || b.kind != VALUE_SCALAR || operation->op == OP_COUNT) {
        struct value array = call_within(&(struct call_site){.front = parser->front, .name = name},
                                         operation->function, a, b);
        array.alias = 0; /* it is new, even where it has an operand's term */
        array.is_weak = value_is_weak(a) && value_is_weak(b);
        return array;
    }
    return operation->swapped ? value_compute(parser->front, operation->op, name, b, a)
                              : value_compute(parser->front, operation->op, name, a, b);
}

static struct value parse_unary(struct parser *parser)
{
    const struct operation *operation = find_operation(peek(parser), true);
    if (!operation)
        return parse_primary(parser);
    struct position at = parser->next++->at;
    struct value operand = parse_nested(parser, PRECEDENCE_UNARY);
    return operate(parser, operation, at, operand, operand);
}

/* Takes only operations that bind at least as tightly as `least`. */
static struct value parse_expression(struct parser *parser, enum precedence least)
{
    struct value left = parse_unary(parser);
    bool compared = false;
    for (;;) {
        const struct operation *operation = find_operation(peek(parser), false);
        if (!operation || operation->precedence < least)
            return left;
        struct position at = parser->next++->at;
        if (compared) {
            parser->report->at = at;
            return refuse(parser->front, "comparisons cannot be chained; write (a < b) & (b < c)");
        }
        compared = operation->precedence == PRECEDENCE_COMPARISON;
        struct value right = operation->precedence == PRECEDENCE_POWER
                                 ? parse_nested(parser, PRECEDENCE_UNARY)
                                 : parse_expression(parser, operation->precedence + 1);
        left = operate(parser, operation, at, left, right);
    }
}

/* One expression, or a tuple of several. */
static struct value parse_right_side(struct parser *parser)
{
    struct value items[TUPLE_MAX_ITEMS] = {parse_expression(parser, PRECEDENCE_COMPARISON)};
    uint32_t count = 1;
    if (!token_is(peek(parser), ","))
        return items[0];
    while (accept(parser, ",") && !token_ends_statement(peek(parser)) && has_room(parser, count))
        items[count++] = parse_expression(parser, PRECEDENCE_COMPARISON);
    for (uint32_t i = 0; i < count; i++)
        items[i] = named(parser, items[i]);
    return value_sequence(parser->front, VALUE_TUPLE, items, count);
}

struct value parse_target(struct parser *parser, const struct token *bracket, struct value *index)
{
    parser->assigned_index = bracket;
    struct value array = parse_primary(parser);
    if (accept(parser, "["))
        *index = parse_indices(parser, bracket->at);
    return array;
}

struct value parse_last_part(struct parser *parser)
{
    struct value value = parse_right_side(parser);
    if (!token_ends_statement(peek(parser)))
        unexpected(parser, "an operator or the end of the statement");
    return value;
}

const char *function_of_operator(const struct token *symbol)
{
    return find_operation(symbol, false)->function;
}

struct value apply_operator(struct parser *parser, const struct token *symbol, struct value a,
                            struct value b)
{
    return operate(parser, find_operation(symbol, false), symbol->at, a, b);
}
