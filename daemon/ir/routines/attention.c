#include "daemon/ir/routines/attention.h"

#include <sys/param.h>

enum {
    FEW_QUERIES = 64
};

struct attention_mask_sizes attention_mask_sizes(const struct routine *routine)
{
    static const struct shape none;
    const struct shape *mask =
        attention_is_masked(routine) ? &routine->arrays[ATTENTION_MASK].shape : &none;
    struct attention_mask_sizes sizes = {
        .heads = (uint64_t)attention_heads(mask),
        .queries = (uint32_t)attention_length(mask),
        .keys = (uint32_t)attention_width(mask),
    };
    sizes.batches = (uint64_t)shape_size(mask) / sizes.heads / sizes.queries / sizes.keys;
    return sizes;
}

struct attention_sizes attention_sizes(const struct routine *routine)
{
    const struct shape *query = &routine->arrays[ATTENTION_QUERY].shape;
    const struct shape *key = &routine->arrays[ATTENTION_KEY].shape;
    struct attention_sizes sizes = {
        .key_heads = (uint64_t)(shape_size(key) / attention_length(key) / attention_width(key)),
        .group = (uint64_t)(attention_heads(query) / attention_heads(key)),
        .heads = (uint64_t)attention_heads(query),
        .layouts = (uint64_t)routine->options[ATTENTION_LAYOUTS],
        .column_count = (uint64_t)routine->options[ATTENTION_COLUMN_COUNT],
        .queries = (uint32_t)attention_length(query),
        .keys = (uint32_t)attention_length(key),
        .key_width = (uint32_t)attention_width(key),
        .value_width = (uint32_t)attention_width(&routine->arrays[ATTENTION_VALUE].shape),
        .block = (uint32_t)routine->options[ATTENTION_BLOCK],
        .causal = (uint32_t)routine->options[ATTENTION_CAUSAL],
    };
    if (routine->kind == ROUTINE_SPARSE_ATTENTION) {
        const struct shape *starts = &routine->arrays[ATTENTION_ROW_STARTS].shape;
        const struct shape *columns = &routine->arrays[ATTENTION_COLUMNS].shape;
        sizes.starts_stride = attention_length(starts) > 1 ? (uint64_t)attention_width(starts) : 0;
        sizes.columns_stride =
            attention_length(columns) > 1 ? (uint64_t)attention_width(columns) : 0;
    }
    /* Where no mask tells them apart, a group's few queries count as those of one head, so that
       they read their keys together. */
    struct attention_mask_sizes mask = attention_mask_sizes(routine);
    if (routine->kind == ROUTINE_ATTENTION && !sizes.causal && mask.heads == 1 &&
        mask.queries == 1 && sizes.queries < FEW_QUERIES &&
        sizes.group * sizes.queries <= ATTENTION_MAX_LENGTH) {
        sizes.queries *= (uint32_t)sizes.group;
        sizes.heads /= sizes.group;
        sizes.group = 1;
    }
    return sizes;
}

uint32_t attention_pieces(const struct attention_sizes *sizes, uint32_t rows)
{
    return sizes->queries / sizes->block * howmany(sizes->block, rows) +
           howmany(sizes->queries % sizes->block, rows);
}
