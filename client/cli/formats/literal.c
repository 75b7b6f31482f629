#include "client/cli/formats/literal.h"

#include "client/cli/formats/number.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char *skip_space(const char *text)
{
    return text + strspn(text, " \t\r\n");
}

/* The scanners give the end of what they read, or NULL. */

static const char *scan_bool(const char *text, struct number *number)
{
    static const char *const words[] = {"False", "True", "false", "true"};
    for (int i = 0; i < 4; i++) {
        if (strncmp(text, words[i], strlen(words[i])) == 0) {
            *number = (struct number){.kind = NUMBER_BOOL, .integer = i % 2, .real = i % 2};
            return text + strlen(words[i]);
        }
    }
    return NULL;
}

/* Where the real number from `text` to `end` is all digits, makes it an exact integer. */
static void read_as_integer(const char *text, const char *end, struct number *number)
{
    int sign = *text == '-' ? -1 : 1;
    text += *text == '-' || *text == '+';
    bool hex = text[0] == '0' && tolower((unsigned char)text[1]) == 'x';
    text += hex ? 2 : 0;
    if (text + strspn(text, hex ? "0123456789abcdefABCDEF" : "0123456789") != end)
        return;

    number->kind = NUMBER_INT;
    for (; text < end; text++) {
        int c = tolower((unsigned char)*text);
        int digit = isdigit(c) ? c - '0' : c - 'a' + 10;
        if (__builtin_mul_overflow(number->integer, hex ? 16 : 10, &number->integer) ||
            __builtin_add_overflow(number->integer, sign * digit, &number->integer))
            number->too_large = true;
    }
}

static const char *scan_real(const char *text, double *value, bool *too_large)
{
    char *end = NULL;
    errno = 0;
    *value = strtod(text, &end);
    *too_large |= errno == ERANGE && isinf(*value);
    return end == text ? NULL : end;
}

/* The "+2j" of "1+2j". */
static const char *scan_imaginary_part(const char *text, struct number *number)
{
    const char *sign = skip_space(text);
    if (*sign != '+' && *sign != '-')
        return NULL;
    double magnitude = 0;
    const char *end = scan_real(sign + 1, &magnitude, &number->too_large);
    if (!end || tolower((unsigned char)*end) != 'j')
        return NULL;
    number->kind = NUMBER_COMPLEX;
    number->imag = *sign == '-' ? -magnitude : magnitude;
    return end + 1;
}

static const char *scan_numeral(const char *text, struct number *number)
{
    *number = (struct number){.kind = NUMBER_FLOAT};
    const char *end = scan_real(text, &number->real, &number->too_large);
    if (!end)
        return NULL;
    if (tolower((unsigned char)*end) == 'j') {
        number->kind = NUMBER_COMPLEX;
        number->imag = number->real;
        number->real = 0;
        return end + 1;
    }
    const char *complex_end = scan_imaginary_part(end, number);
    if (complex_end)
        return complex_end;
    read_as_integer(text, end, number);
    return end;
}

static const char *scan_number(const char *text, struct number *number)
{
    bool bracketed = *text == '(';
    const char *start = skip_space(text + bracketed);
    const char *end = scan_bool(start, number);
    if (!end)
        end = scan_numeral(start, number);
    if (end && bracketed)
        end = *skip_space(end) == ')' ? skip_space(end) + 1 : NULL;
    number->text = text;
    number->length = end ? (int)(end - text) : 0;
    return end;
}

bool number_from_text(const char *text, struct number *number)
{
    const char *end = scan_number(skip_space(text), number);
    return end && *skip_space(end) == '\0';
}

struct list_reader {
    const char *start, *at;
    struct array_type *type; /* a length is -1 until a list at that depth has ended */
    bool rank_known;
    struct number *numbers;
    size_t count;
    struct failure *failure;
};

static enum status expected(const struct list_reader *reader, const char *what)
{
    if (!*reader->at)
        return fail(reader->failure, STATUS_INVALID,
                    "the list ends where %s should be; quote it if it holds spaces", what);
    return fail(reader->failure, STATUS_INVALID, "expected %s at character %td, before '%.12s'",
                what, reader->at - reader->start + 1, reader->at);
}

static enum status ragged(const struct list_reader *reader)
{
    return fail(reader->failure, STATUS_INVALID,
                "the list is ragged near character %td: rows must be alike in length and depth",
                reader->at - reader->start);
}

static enum status settle_rank(struct list_reader *reader, uint32_t rank)
{
    if (reader->rank_known && reader->type->rank != rank)
        return ragged(reader);
    reader->rank_known = true;
    reader->type->rank = rank;
    return STATUS_OK;
}

static enum status read_item(struct list_reader *reader, uint32_t depth)
{
    if (*reader->at != '[') {
        const char *end = scan_number(reader->at, &reader->numbers[reader->count++]);
        if (!end)
            return expected(reader, "a number");
        const char *digits = reader->at + (*reader->at == '-');
        if (depth > 0 && digits[0] == '0' && isdigit((unsigned char)digits[1]))
            return fail(reader->failure, STATUS_INVALID,
                        "%.*s begins with a zero; commas part elements, so write 1,000 as 1000 and "
                        "1,05 as 1.05",
                        (int)(end - reader->at), reader->at);
        reader->at = skip_space(end);
        return settle_rank(reader, depth);
    }
    if (depth == LIMIT_DIMS)
        return fail(reader->failure, STATUS_LIMIT, "a list may have at most %d dimensions",
                    LIMIT_DIMS);

    int64_t length = 0;
    for (reader->at = skip_space(reader->at + 1); *reader->at != ']'; length++) {
        enum status status = read_item(reader, depth + 1);
        if (status != STATUS_OK)
            return status;
        if (*reader->at == ',')
            reader->at = skip_space(reader->at + 1);
        else if (*reader->at != ']')
            return expected(reader, "',' or ']'");
    }
    reader->at = skip_space(reader->at + 1);
    if (reader->type->shape[depth] >= 0 && reader->type->shape[depth] != length)
        return ragged(reader);
    reader->type->shape[depth] = length;
    return length == 0 ? settle_rank(reader, depth + 1) : STATUS_OK;
}

static enum dtype default_dtype(const struct number *numbers, size_t count)
{
    enum number_kind kind = count ? NUMBER_BOOL : NUMBER_FLOAT;
    int128_t low = 0;
    int128_t high = 0;
    for (size_t i = 0; i < count; i++) {
        kind = numbers[i].kind > kind ? numbers[i].kind : kind;
        low = numbers[i].integer < low ? numbers[i].integer : low;
        high = numbers[i].integer > high ? numbers[i].integer : high;
    }
    if (kind == NUMBER_BOOL)
        return DTYPE_BOOL;
    if (kind != NUMBER_INT)
        return kind == NUMBER_FLOAT ? DTYPE_FLOAT64 : DTYPE_COMPLEX128;
    if (low >= INT64_MIN && high <= INT64_MAX)
        return DTYPE_INT64;
    return low == 0 && high <= UINT64_MAX ? DTYPE_UINT64 : DTYPE_INT128;
}

/* These two give NULL, or what is wrong with the number. */

static const char *store_integer(const struct number *number, enum dtype dtype, void *element)
{
    static const char out_of_range[] = "is out of range for";
    int128_t value = number->integer;
    if (number->kind >= NUMBER_FLOAT) {
        if (number->real != trunc(number->real))
            return "is not a whole number, so it cannot be";
        if (fabs(number->real) >= 0x1p127)
            return out_of_range;
        value = (int128_t)number->real;
    }
    bool is_signed = dtype_kind(dtype) == KIND_SIGNED;
    uint32_t value_bits = dtype == DTYPE_BOOL ? 1 : 8 * dtype_size(dtype) - is_signed;
    int128_t high = (int128_t)(((uint128_t)1 << value_bits) - 1);
    if (number->too_large || value > high || value < (is_signed ? -high - 1 : 0))
        return out_of_range;
    memcpy(element, &value, dtype_size(dtype));
    return NULL;
}

static const char *store_number(const struct number *number, enum dtype dtype, char *element)
{
    bool is_complex = dtype_kind(dtype) == KIND_COMPLEX;
    if (!is_complex && number->imag != 0)
        return "is complex, so it cannot be";
    if (!is_complex && dtype_kind(dtype) != KIND_FLOAT)
        return store_integer(number, dtype, element);

    enum dtype part = dtype_of_parts(dtype);
    const double parts[] = {number->real, number->imag};
    for (int i = 0; i <= is_complex; i++, element += dtype_size(part)) {
        float_store(part, parts[i], element);
        double stored = float_load(part, element);
        bool kept = isinf(parts[i]) ? isinf(stored) && !number->too_large
                                    : isfinite(stored) || isnan(parts[i]);
        if (!kept)
            return "is out of range for";
    }
    return NULL;
}

static enum status store_numbers(const struct list_reader *reader, void **data)
{
    enum dtype dtype = reader->type->dtype;
    char *elements = calloc(reader->count + 1, dtype_size(dtype));
    if (!elements)
        return fail_no_memory(reader->failure);
    for (size_t i = 0; i < reader->count; i++) {
        const struct number *number = &reader->numbers[i];
        const char *fault = store_number(number, dtype, elements + i * dtype_size(dtype));
        if (fault) {
            free(elements);
            return fail(reader->failure, STATUS_INVALID, "%.*s %s %s",
                        number->length < 80 ? number->length : 80, number->text, fault,
                        dtype_name(dtype));
        }
    }
    *data = elements;
    return STATUS_OK;
}

enum status literal_parse(const char *text, enum dtype dtype, struct array_type *type, void **data,
                          struct failure *failure)
{
    *type = (struct array_type){0};
    memset(type->shape, 0xff, sizeof type->shape);
    struct list_reader reader = {
        .start = text,
        .at = skip_space(text),
        .type = type,
        .numbers = calloc(strlen(text) / 2 + 1, sizeof(struct number)),
        .failure = failure,
    };
    if (!reader.numbers)
        return fail_no_memory(failure);

    enum status status = read_item(&reader, 0);
    if (status == STATUS_OK && *reader.at)
        status = expected(&reader, "nothing more");
    if (status == STATUS_OK) {
        type->dtype = dtype ? dtype : default_dtype(reader.numbers, reader.count);
        status = store_numbers(&reader, data);
    }
    free(reader.numbers);
    return status;
}
