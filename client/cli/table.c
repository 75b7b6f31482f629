#include "client/cli/table.h"

#include "client/cli/report.h"

#include <stdio.h>

static const char *cell(const json_t *rows, size_t row, size_t column)
{
    const char *text = json_string_value(json_array_get(json_array_get(rows, row), column));
    return text ? text : "";
}

static size_t character_count(const char *text)
{
    size_t count = 0;
    for (; *text; text++)
        count += (*text & 0xc0) != 0x80;
    return count;
}

int print_table(json_t *rows)
{
    size_t columns = json_array_size(json_array_get(rows, 0));
    size_t *widths = rows ? calloc(columns + 1, sizeof *widths) : NULL;
    if (!widths) {
        json_decref(rows);
        return failed("out of memory");
    }
    for (size_t row = 0; row < json_array_size(rows); row++) {
        for (size_t column = 0; column < columns; column++) {
            size_t width = character_count(cell(rows, row, column));
            widths[column] = width > widths[column] ? width : widths[column];
        }
    }
    for (size_t row = 0; row < json_array_size(rows); row++) {
        size_t gap = 0;
        for (size_t column = 0; column < columns; column++) {
            const char *text = cell(rows, row, column);
            (void)printf("%*s%s", (int)gap, "", text);
            gap = widths[column] - character_count(text) + 2;
        }
        (void)putchar('\n');
    }
    free(widths);
    json_decref(rows);
    return EXIT_SUCCESS;
}
