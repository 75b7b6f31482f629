#include "proto/failure.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>

void failure_set(struct failure *failure, enum status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(failure->message, sizeof failure->message, format, arguments);
    va_end(arguments);
    failure->status = status;
    text_make_printable(failure->message);
}

/* Of the UTF-8 sequence at `text`, which is not ASCII; 0 if it is malformed. */
static size_t decode(const unsigned char *text, uint32_t *code)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    if (*text < 0xc0 || *text > 0xf4)
        return 0;
    size_t length = 2U + (*text >= 0xe0) + (*text >= 0xf0);
    *code = *text & 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (text[i] & 0x3fU);
    }
    bool is_surrogate = *code >= 0xd800 && *code <= 0xdfff;
    return *code < least[length] || *code > 0x10ffff || is_surrogate ? 0 : length;
}

/* Controls, the line and paragraph separators, and the marks that reorder text. */
static bool steers_display(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code <= 0x9f) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

void text_make_printable(char *text)
{
    for (unsigned char *c = (unsigned char *)text; *c;) {
        uint32_t code = *c;
        size_t length = code < 0x80 ? 1 : decode(c, &code);
        if (!length || steers_display(code))
            *c++ = '?';
        else
            c += length;
    }
}
