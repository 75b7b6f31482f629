/* Making, reading and printing JSON values. A NULL value means that memory has run out. */
#ifndef KILN_CLI_JSON_H
#define KILN_CLI_JSON_H

#include <jansson.h>
#include <stdint.h>

/* Adds `item` to `*array`. Where that fails, releases both and leaves NULL. */
void append_or_drop(json_t **array, json_t *item);
/* A string, escaped as by printable(). */
json_t *json_printable(const char *text);
json_t *json_shape(uint32_t rank, const int64_t *shape);

/* The object's own string under `key`, or NULL where it has none. */
const char *text_of(const json_t *object, const char *key);

/* Prints `value` on standard output with no new line, and releases it. Gives an exit status. */
int print_json(json_t *value);
/* The same, as the command's whole output. */
int print_json_line(json_t *value);

#endif
