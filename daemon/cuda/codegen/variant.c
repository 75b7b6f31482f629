#include "daemon/cuda/codegen/variant.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *const algorithms[] = {"plain", "prefetch", "registers", "async", "bulk", NULL};
static const char *const loads[] = {"default", "streaming", "no_l1", "wide", NULL};
static const char *const load_qualifiers[] = {"", ".cs", ".L1::no_allocate",
                                              ".L1::no_allocate.L2::256B"};
static const char *const stores[] = {"default", "streaming", "no_l1", NULL};
static const char *const store_qualifiers[] = {"", ".cs", ".L1::no_allocate"};

static const struct key {
    const char *name;
    size_t offset;
    const char *const *words; /* or else a number */
    uint32_t least, most;
    bool power_of_two;
} keys[] = {
    {"algorithm", offsetof(struct variant, algorithm), algorithms, 0, 0, false},
    {"threads", offsetof(struct variant, threads), NULL, 32, 1024, true},
    {"vector", offsetof(struct variant, vector), NULL, 1, 16, true},
    {"flight", offsetof(struct variant, flight), NULL, 1, 1024, false},
    {"load", offsetof(struct variant, load), loads, 0, 0, false},
    {"store", offsetof(struct variant, store), stores, 0, 0, false},
    {"blocks", offsetof(struct variant, blocks), NULL, 1, 256, false},
    {"calls", offsetof(struct variant, calls), NULL, 1, 32, false},
};
enum {
    KEY_COUNT = sizeof keys / sizeof *keys
};

const struct variant variant_default = {
    .algorithm = ALGORITHM_REGISTERS,
    .threads = 256,
    .vector = 16,
    .flight = 64,
    .blocks = 8,
    .calls = 16,
};

static enum status parse_word(const struct key *key, const char *text, uint32_t *value,
                              struct failure *failure)
{
    char known[VARIANT_TEXT_BYTES];
    size_t used = 0;
    for (*value = 0; key->words[*value]; ++*value) {
        if (strcmp(key->words[*value], text) == 0)
            return STATUS_OK;
        used += (size_t)snprintf(known + used, sizeof known - used, "%s%s", used ? ", " : "",
                                 key->words[*value]);
    }
    return fail(failure, STATUS_INVALID, "a variant's %s is one of %s, not '%s'", key->name,
                used ? known : "", text);
}

static enum status parse_number(const struct key *key, const char *text, uint32_t *value,
                                struct failure *failure)
{
    char *end;
    unsigned long number = strtoul(text, &end, 10);
    if (*end || number < key->least || number > key->most ||
        (key->power_of_two && number & (number - 1)))
        return fail(failure, STATUS_INVALID, "a variant's %s is a %s from %u to %u, not '%s'",
                    key->name, key->power_of_two ? "power of two" : "number", key->least, key->most,
                    text);
    *value = (uint32_t)number;
    return STATUS_OK;
}

static enum status apply_setting(struct variant *variant, char *setting, struct failure *failure)
{
    const char *name = strsep(&setting, "=");
    for (const struct key *key = keys; setting && key < keys + KEY_COUNT; key++) {
        if (strcmp(key->name, name) == 0) {
            uint32_t *value = (uint32_t *)((char *)variant + key->offset);
            return key->words ? parse_word(key, setting, value, failure)
                              : parse_number(key, setting, value, failure);
        }
    }
    return fail(failure, STATUS_INVALID,
                "a variant is KEY=VALUE,… with the keys algorithm, threads, vector, flight, load, "
                "store, blocks, calls and, outside a policy, tier; '%s' is not that",
                name);
}

static enum status copy_text(char copy[VARIANT_TEXT_BYTES], const char *text,
                             struct failure *failure)
{
    if (snprintf(copy, VARIANT_TEXT_BYTES, "%s", text) >= VARIANT_TEXT_BYTES)
        return fail(failure, STATUS_LIMIT, "a variant has at most %d bytes",
                    VARIANT_TEXT_BYTES - 1);
    return STATUS_OK;
}

enum status variant_apply(struct variant *variant, const char *text, struct failure *failure)
{
    char copy[VARIANT_TEXT_BYTES], *rest;
    if (copy_text(copy, text, failure))
        return failure->status;
    for (char *setting = strtok_r(copy, ", ", &rest); setting;
         setting = strtok_r(NULL, ", ", &rest)) {
        enum status status = apply_setting(variant, setting, failure);
        if (status)
            return status;
    }
    return STATUS_OK;
}

void variant_format(const struct variant *variant, char text[VARIANT_TEXT_BYTES])
{
    snprintf(text, VARIANT_TEXT_BYTES,
             "algorithm=%s,threads=%u,vector=%u,flight=%u,load=%s,store=%s,blocks=%u,calls=%u",
             algorithms[variant->algorithm], variant->threads, variant->vector, variant->flight,
             loads[variant->load], stores[variant->store], variant->blocks, variant->calls);
}

enum status tier_parse(const char *subject, const char *text, enum tier *tier,
                       struct failure *failure)
{
    static const char *const names[] = {"compiled", "interpreted", "resident"};
    for (uint32_t bit = 0; bit < sizeof names / sizeof *names; bit++) {
        if (strcmp(names[bit], text) == 0) {
            *tier = 1U << bit;
            return STATUS_OK;
        }
    }
    return fail(failure, STATUS_INVALID, "%s is compiled, interpreted or resident, not '%s'",
                subject, text);
}

enum status variant_take_tier(const char *text, enum tier *tier, char others[VARIANT_TEXT_BYTES],
                              struct failure *failure)
{
    static const char key[] = "tier=";
    char copy[VARIANT_TEXT_BYTES], *rest, *end = others;
    if (copy_text(copy, text, failure))
        return failure->status;
    *end = '\0';
    for (char *setting = strtok_r(copy, ", ", &rest); setting;
         setting = strtok_r(NULL, ", ", &rest)) {
        if (strncmp(setting, key, strlen(key)) != 0)
            end = stpcpy(stpcpy(end, end == others ? "" : ","), setting);
        else if (tier_parse("a variant's tier", setting + strlen(key), tier, failure))
            return failure->status;
    }
    return STATUS_OK;
}

const char *variant_load_qualifier(const struct variant *variant)
{
    return load_qualifiers[variant->load];
}

const char *variant_store_qualifier(const struct variant *variant)
{
    return store_qualifiers[variant->store];
}
