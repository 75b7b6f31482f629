#include "daemon/lang/lexer.h"

#include <stdlib.h>

static const char short_symbols[] = "+-*/%&|^~<>=()[],:;.@!?";
/* Longer ones first. */
static const char long_symbols[] =
    "**= //= <<= >>= ... ** // << >> <= >= == != += -= *= /= %= &= |= ^= "
    "@= && ||";
static const char keywords[] = "True False None and as assert async await break class continue def "
                               "del elif else except finally for from global if import in is "
                               "lambda nonlocal not or pass raise return try while with yield";
static const char byte_order_mark[] = "\xef\xbb\xbf";

struct lexer {
    struct diagnostic *report;
    const char *next;
    struct position at; /* of `next` */
    struct token *tokens;
    uint32_t count;
    uint32_t depth;
    uint32_t open[LIMIT_PROGRAM_NESTING]; /* the tokens of the brackets that are not yet closed */
};

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/* Returns the character's length in bytes, or 0 where it is not UTF-8. */
static size_t decode(const char *text, uint32_t *code)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    *code = bytes[0];
    if (*code < 0x80)
        return 1;
    if (*code < 0xc0 || *code > 0xf4)
        return 0;
    size_t length = 2U + (*code >= 0xe0) + (*code >= 0xf0);
    *code &= 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (bytes[i] & 0x3fU);
    }
    return *code >= least[length] ? length : 0;
}

/* Beyond ASCII: the micro sign and the blocks that hold alphabets, but not those of the dashes,
   spaces, quotes and operators that come with pasted text. */
static bool is_letter(uint32_t code)
{
    if (code < 0xc0)
        return code == '_' || code == 0xb5 || ((code | 0x20) >= 'a' && (code | 0x20) <= 'z');
    return (code < 0x2000 && code != 0xd7 && code != 0xf7) || (code >= 0x3040 && code < 0xd7a4);
}

static size_t name_length(const char *text)
{
    size_t length = 0;
    for (;;) {
        uint32_t code = 0;
        size_t size = decode(text + length, &code);
        if (size == 0 || !(is_letter(code) || (length > 0 && is_digit(text[length]))))
            return length;
        length += size;
    }
}

/* Most variables' names are ruled out without a search. */
static bool is_keyword(struct word name)
{
    return name.length > 1 && !is_digit(name.start[name.length - 1]) &&
           word_list_find(keywords, name) >= 0;
}

bool lex_is_name(const char *text)
{
    return text[0] && !text[name_length(text)] && !is_keyword(word_of(text));
}

static void skip(struct lexer *lexer, size_t length)
{
    for (; length > 0; length--)
        lexer->at.column += (*lexer->next++ & 0xc0) != 0x80;
}

static bool skip_line_end(struct lexer *lexer)
{
    if (*lexer->next != '\n' && *lexer->next != '\r')
        return false;
    lexer->next += strncmp(lexer->next, "\r\n", 2) == 0 ? 2 : 1;
    lexer->at = (struct position){lexer->at.line + 1, 1};
    return true;
}

static struct token *take(struct lexer *lexer, enum token_kind kind, size_t length)
{
    struct token *token = &lexer->tokens[lexer->count++];
    *token = (struct token){.kind = kind, .at = lexer->at, .text = {lexer->next, length}};
    skip(lexer, length);
    return token;
}

static int digit_value(char c)
{
    if (is_digit(c))
        return c - '0';
    return (c | 0x20) >= 'a' && (c | 0x20) <= 'f' ? (c | 0x20) - 'a' + 10 : 16;
}

/* Single underscores may stand between digits. */
static const char *skip_digits(const char *text, int base)
{
    if (digit_value(*text) >= base)
        return text;
    while (digit_value(*text) < base || (*text == '_' && digit_value(text[1]) < base))
        text++;
    return text;
}

static struct weak read_int(struct lexer *lexer, const char *digits, const char *end, int base)
{
    int128_t value = 0;
    for (const char *c = digits; c < end; c++)
        if (*c != '_' && (__builtin_mul_overflow(value, base, &value) ||
                          __builtin_add_overflow(value, digit_value(*c), &value)))
            report_mistake(lexer->report, "the integer is past 128 bits; write it as a float");
    if (base == 10 && *digits == '0' && value != 0)
        report_mistake(lexer->report, "an integer cannot start with 0; write octal as 0o17");
    return weak_int(value);
}

static double read_float(struct lexer *lexer, const char *end)
{
    char *digits = calloc((size_t)(end - lexer->next) + 1, 1);
    if (!digits) {
        report_no_memory(lexer->report);
        return 0;
    }
    size_t length = 0;
    for (const char *c = lexer->next; c < end; c++)
        if (*c != '_')
            digits[length++] = *c;
    double value = strtod(digits, NULL);
    free(digits);
    return value;
}

static const char *scan_decimal(struct lexer *lexer, struct weak *number)
{
    const char *whole_end = skip_digits(lexer->next, 10);
    const char *end = *whole_end == '.' ? skip_digits(whole_end + 1, 10) : whole_end;
    if (*end == 'e' || *end == 'E') {
        const char *exponent = end + 1 + (end[1] == '+' || end[1] == '-');
        if (is_digit(*exponent))
            end = skip_digits(exponent, 10);
    }
    if (*end == 'j' || *end == 'J') {
        *number = weak_complex(0, read_float(lexer, end));
        return end + 1;
    }
    *number = end == whole_end ? read_int(lexer, lexer->next, end, 10)
                               : weak_float(read_float(lexer, end));
    return end;
}

static int prefix_base(const char *text)
{
    if (text[0] != '0')
        return 10;
    switch (text[1] | 0x20) {
    case 'x':
        return 16;
    case 'o':
        return 8;
    case 'b':
        return 2;
    default:
        return 10;
    }
}

static void lex_number(struct lexer *lexer)
{
    struct weak number = {0};
    int base = prefix_base(lexer->next);
    const char *digits = base == 10 ? lexer->next : lexer->next + 2 + (lexer->next[2] == '_');
    const char *end = base == 10 ? scan_decimal(lexer, &number) : skip_digits(digits, base);
    if (base != 10)
        number = read_int(lexer, digits, end, base);
    size_t length = (size_t)(end - lexer->next);
    size_t excess = is_digit(*end) ? 1 : name_length(end);
    if (end == digits || excess > 0)
        report_mistake(lexer->report, "'%.*s' is not a number%s", (int)(length + excess),
                       lexer->next, base == 10 ? "; write * to multiply" : "");
    take(lexer, TOKEN_NUMBER, length)->number = number;
}

static void lex_name(struct lexer *lexer)
{
    struct word name = {lexer->next, name_length(lexer->next)};
    if (name.length > LIMIT_NAME_BYTES)
        report_failure(lexer->report, STATUS_LIMIT, "a name is past the limit of %d bytes",
                       LIMIT_NAME_BYTES);
    take(lexer, is_keyword(name) ? TOKEN_KEYWORD : TOKEN_NAME, name.length);
}

static void lex_string(struct lexer *lexer)
{
    struct word inside = {.start = lexer->next + 1};
    inside.length = strcspn(inside.start, *lexer->next == '"' ? "\"\r\n" : "'\r\n");
    if (inside.start[inside.length] != *lexer->next)
        report_mistake(lexer->report, "this quote is never closed");
    else
        take(lexer, TOKEN_STRING, inside.length + 2)->text = inside;
}

static void match_bracket(struct lexer *lexer, char c)
{
    if (c == '(' || c == '[') {
        if (lexer->depth == LIMIT_PROGRAM_NESTING)
            report_failure(lexer->report, STATUS_LIMIT, "nesting is past the limit of %d levels",
                           LIMIT_PROGRAM_NESTING);
        else
            lexer->open[lexer->depth++] = lexer->count;
    } else if (c == ')' || c == ']') {
        if (lexer->depth == 0) {
            report_mistake(lexer->report, "'%c' closes nothing", c);
            return;
        }
        const struct token *open = &lexer->tokens[lexer->open[--lexer->depth]];
        if (token_is(open, "(") != (c == ')'))
            report_mistake(lexer->report, "'%c' does not match the '%c' at %u:%u", c,
                           *open->text.start, open->at.line, open->at.column);
    }
}

static size_t symbol_length(const char *text)
{
    struct word symbol;
    if (text[1] != '=' && text[1] != text[0])
        return 1;
    for (const char *list = long_symbols; word_list_next(&list, &symbol);)
        if (*text == *symbol.start && strncmp(text, symbol.start, symbol.length) == 0)
            return symbol.length;
    return 1;
}

static void lex_symbol(struct lexer *lexer)
{
    if (strchr(short_symbols, *lexer->next)) {
        match_bracket(lexer, *lexer->next);
        take(lexer, TOKEN_SYMBOL, symbol_length(lexer->next));
        return;
    }
    uint32_t code = 0;
    size_t length = decode(lexer->next, &code);
    if (length == 0)
        report_mistake(lexer->report, "the program is not UTF-8 text; save it as UTF-8");
    else if (code < 0xa0 && (code < ' ' || code > '~'))
        report_mistake(lexer->report, "unexpected control character U+%04X", code);
    else
        report_mistake(lexer->report, "unexpected character '%.*s' (U+%04X)%s", (int)length,
                       lexer->next, code, code < 0x80 ? "" : "; type it again in ASCII");
}

static void lex_next(struct lexer *lexer)
{
    char c = *lexer->next;
    lexer->report->at = lexer->at;
    if (c == ' ' || c == '\t' || c == '\f') {
        skip(lexer, 1);
    } else if (c == '#') {
        skip(lexer, strcspn(lexer->next, "\r\n"));
    } else if (c == '\\') {
        skip(lexer, 1 + strspn(lexer->next + 1, " \t"));
        if (!skip_line_end(lexer))
            report_mistake(lexer->report, "a backslash must be the last thing on its line");
    } else if (c == '\n' || c == '\r') {
        if (lexer->depth == 0)
            take(lexer, TOKEN_NEWLINE, 0);
        skip_line_end(lexer);
    } else if (is_digit(c) || (c == '.' && is_digit(lexer->next[1]))) {
        lex_number(lexer);
    } else if (c == '"' || c == '\'') {
        lex_string(lexer);
    } else if (name_length(lexer->next) > 0) {
        lex_name(lexer);
    } else {
        lex_symbol(lexer);
    }
}

struct token *lex(const char *program, struct diagnostic *report)
{
    struct lexer lexer = {.report = report, .next = program, .at = {1, 1}};
    lexer.tokens = reallocarray(NULL, strlen(program) + 1, sizeof *lexer.tokens);
    if (!lexer.tokens) {
        report_no_memory(report);
        return NULL;
    }
    if (strncmp(program, byte_order_mark, strlen(byte_order_mark)) == 0)
        lexer.next += strlen(byte_order_mark);
    while (*lexer.next && !report->failed)
        lex_next(&lexer);
    take(&lexer, TOKEN_END, 0);
    report_work(report, lexer.count);
    if (lexer.depth > 0 && !report->failed) {
        const struct token *open = &lexer.tokens[lexer.open[lexer.depth - 1]];
        report->at = open->at;
        report_mistake(report, "this '%c' is never closed", *open->text.start);
    }
    if (!report->failed)
        return lexer.tokens;
    free(lexer.tokens);
    return NULL;
}
