/* Numbers fixed-size records in order of arrival, and gives equal ones the same number. */
#ifndef KILN_LANG_INTERNER_H
#define KILN_LANG_INTERNER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A record starts with its key: a multiple of 8 bytes, with no padding. */
struct interner {
    size_t key_size;
    size_t record_size;
    uint32_t count;
    uint32_t capacity;
    void *records; /* move when one is added */
    struct interner_slot {
        uint32_t number; /* a record's plus one, or zero */
        uint32_t hash;
    } * slots; /* twice as many as records fit */
};

#define INTERNER_OF(type) ((struct interner){.key_size = sizeof(type), .record_size = sizeof(type)})
/* `field` and those after it are not part of the key. */
#define INTERNER_UP_TO(type, field) \
    ((struct interner){.key_size = offsetof(type, field), .record_size = sizeof(type)})

/* Keeps the record that it already has, if any. False when out of memory. */
bool interner_add(struct interner *interner, const void *record, uint32_t *id);
bool interner_find(const struct interner *interner, const void *key, uint32_t *id);
/* Leaves the interner empty and usable. */
void interner_clear(struct interner *interner);

static inline void *interner_at(const struct interner *interner, uint32_t id)
{
    return (char *)interner->records + id * interner->record_size;
}

#endif
