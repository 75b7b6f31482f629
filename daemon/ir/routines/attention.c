#include "daemon/ir/routines/attention.h"

#include <sys/param.h>

/* False where no one stride serves the batch dimensions. */
static bool find_strides(const struct routine_array *array, struct attention_strides *strides)
{
    const struct shape *shape = &array->shape;
    *strides = (struct attention_strides){
        .head = shape->rank >= 3 ? (uint64_t)array->strides[shape->rank - 3] : 0,
        .row = (uint64_t)(attention_length(shape) > 1 ? array->strides[shape->rank - 2]
                                                      : attention_width(shape)),
    };
    uint64_t members = 1;
    for (uint32_t d = MAX(shape->rank, 3) - 3; d-- > 0; members *= (uint64_t)shape->dims[d]) {
        if (members == 1)
            strides->batch = (uint64_t)array->strides[d];
        else if (shape->dims[d] > 1 && (uint64_t)array->strides[d] != strides->batch * members)
            return false;
    }
    return true;
}

bool attention_takes_strides(const struct routine_array *array)
{
    int64_t width = attention_width(&array->shape), size = dtype_size(array->dtype);
    bool in_chunks = width * size % ROUTINE_ALIGNMENT == 0; /* as tensor cores load such rows */
    uint32_t last = array->shape.rank - 1;
    for (uint32_t d = 0; d < last; d++) {
        int64_t bytes = array->shape.dims[d] > 1 ? array->strides[d] * size : 0;
        if (bytes < 0 || (in_chunks && bytes % ROUTINE_ALIGNMENT))
            return false;
    }
    struct attention_strides strides;
    return (width == 1 || array->strides[last] == 1) && find_strides(array, &strides) &&
           strides.row >= (uint64_t)width && strides.row <= INT32_MAX;
}

static void read_strides(const struct routine *routine, struct attention_sizes *sizes)
{
    find_strides(&routine->arrays[ATTENTION_QUERY], &sizes->query);
    find_strides(&routine->arrays[ATTENTION_KEY], &sizes->key);
    find_strides(&routine->arrays[ATTENTION_VALUE], &sizes->value);
    uint64_t width = sizes->value_width;
    bool heads_in_rows = routine->options[ATTENTION_HEADS_IN_ROWS];
    sizes->output = (struct attention_strides){
        .batch = sizes->heads * sizes->queries * width,
        .head = heads_in_rows ? width : sizes->queries * width,
        .row = heads_in_rows ? sizes->heads * width : width,
    };
}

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
        .key_heads_each = (uint64_t)attention_heads(key),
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
    read_strides(routine, &sizes);
    /* Where no mask tells them apart, a group's few queries count as those of one head, so that
       they read their keys together. */
    struct attention_mask_sizes mask = attention_mask_sizes(routine);
    if (routine->kind == ROUTINE_ATTENTION && !sizes.causal && mask.heads == 1 &&
        mask.queries == 1 && attention_may_fold(sizes.group, sizes.queries) &&
        sizes.group * sizes.queries <= ATTENTION_MAX_LENGTH) {
        sizes.queries *= (uint32_t)sizes.group;
        sizes.query.head *= sizes.group;
        sizes.output.head *= sizes.group;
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
