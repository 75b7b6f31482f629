/* The functions that rearrange an array's elements or tell of its shape. */
#include "daemon/lang/functions/function.h"
#include "daemon/lang/selection.h"

/* A call's first argument, and its shape. */
struct subject {
    struct front *front;
    struct value value;
    struct shape shape;
};

static bool subject_init(struct subject *x, const struct call_site *call)
{
    *x = (struct subject){.front = call->front, .value = call->args[0]};
    if (!value_as_array(x->front, &x->value, call->name))
        return false;
    x->shape = term_shape(&x->front->graph, x->value.id);
    return true;
}

/* For the functions that ask only about its shape, and so take a selection too. */
static bool measured_init(struct subject *x, const struct call_site *call)
{
    if (call->args[0].kind != VALUE_SELECTION)
        return subject_init(x, call);
    *x = (struct subject){call->front, call->args[0], selection_shape(call->front, call->args[0])};
    return true;
}

static struct value reshaped(const struct subject *x, const struct shape *shape)
{
    return value_array(term_reshape(&x->front->graph, x->value.id, shape), x->value.dtype);
}

/* The result's dimension k is the array's order[k]. */
static struct value permuted(const struct subject *x, const uint32_t order[LIMIT_DIMS])
{
    struct shape shape = {.rank = x->shape.rank};
    struct index_map map = {0};
    for (uint32_t k = 0; k < shape.rank; k++) {
        shape.dims[k] = x->shape.dims[order[k]];
        index_map_follow(&map, k, order[k], 1);
    }
    return value_array(term_view(&x->front->graph, x->value.id, &shape, &map), x->value.dtype);
}

/* Distinct axes, in the order given. */
static bool read_axis_list(const struct subject *x, struct value list, uint32_t axes[LIMIT_DIMS])
{
    uint32_t seen = 0;
    if (!value_as_axes(x->front, list, x->shape.rank, &seen))
        return false;
    for (uint32_t i = 0; i < value_length(list); i++)
        value_as_axis(x->front, value_item(x->front, list, i), x->shape.rank, &axes[i]);
    return !x->front->report->failed;
}

static struct value call_transpose(const struct call_site *call)
{
    struct subject x;
    uint32_t order[LIMIT_DIMS] = {0};
    if (!subject_init(&x, call))
        return (struct value){0};
    for (uint32_t k = 0; k < x.shape.rank; k++)
        order[k] = x.shape.rank - 1 - k;
    if (value_is_given(call->args[1])) {
        if (value_length(call->args[1]) != x.shape.rank)
            return refuse(x.front, "%s needs one axis for each dimension of shape %s", call->name,
                          shape_format(&x.shape).text);
        read_axis_list(&x, call->args[1], order);
    }
    return permuted(&x, order);
}

static struct value swapped(const struct subject *x, uint32_t a, uint32_t b)
{
    uint32_t order[LIMIT_DIMS];
    for (uint32_t k = 0; k < LIMIT_DIMS; k++)
        order[k] = k;
    order[a] = b;
    order[b] = a;
    return permuted(x, order);
}

static struct value call_swapaxes(const struct call_site *call)
{
    struct subject x;
    uint32_t a = 0;
    uint32_t b = 0;
    if (!subject_init(&x, call) || !value_as_axis(x.front, call->args[1], x.shape.rank, &a) ||
        !value_as_axis(x.front, call->args[2], x.shape.rank, &b))
        return (struct value){0};
    return swapped(&x, a, b);
}

static struct value call_matrix_transpose(const struct call_site *call)
{
    struct subject x;
    if (!subject_init(&x, call))
        return (struct value){0};
    if (x.shape.rank < 2)
        return refuse(x.front, "%s needs at least 2 dimensions", call->name);
    return swapped(&x, x.shape.rank - 2, x.shape.rank - 1);
}

static struct value call_moveaxis(const struct call_site *call)
{
    struct subject x;
    uint32_t from[LIMIT_DIMS] = {0};
    uint32_t to[LIMIT_DIMS] = {0};
    if (!subject_init(&x, call) || !read_axis_list(&x, call->args[1], from) ||
        !read_axis_list(&x, call->args[2], to))
        return (struct value){0};
    if (value_length(call->args[1]) != value_length(call->args[2]))
        return refuse(x.front, "%s needs as many destinations as sources", call->name);
    uint32_t order[LIMIT_DIMS] = {0};
    uint32_t moved = 0;
    uint32_t filled = 0;
    for (uint32_t i = 0; i < value_length(call->args[1]); i++) {
        order[to[i]] = from[i];
        moved |= 1U << from[i];
        filled |= 1U << to[i];
    }
    for (uint32_t k = 0; k < x.shape.rank; k++) {
        if (filled >> k & 1)
            continue;
        order[k] = (uint32_t)__builtin_ctz(~moved);
        moved |= 1U << order[k];
    }
    return permuted(&x, order);
}

static struct value call_flip(const struct call_site *call)
{
    struct subject x;
    uint32_t axes = 0;
    if (!subject_init(&x, call) || !value_as_axes(x.front, call->args[1], x.shape.rank, &axes))
        return (struct value){0};
    struct index_map map = {0};
    for (uint32_t d = 0; d < x.shape.rank; d++) {
        bool flipped = (axes >> d & 1) && x.shape.dims[d] > 1;
        map.start[d] = flipped ? x.shape.dims[d] - 1 : 0;
        index_map_follow(&map, d, d, flipped ? -1 : 1);
    }
    return value_array(term_view(&x.front->graph, x.value.id, &x.shape, &map), x.value.dtype);
}

/* `*open` is the one dimension that is given as negative, here 1; or LIMIT_DIMS. */
static bool read_shape(struct front *front, struct value list, struct shape *shape, uint32_t *open)
{
    *shape = (struct shape){.rank = value_length(list)};
    *open = LIMIT_DIMS;
    if (!front_check_rank(front, shape->rank))
        return false;
    for (uint32_t d = 0; d < shape->rank; d++) {
        if (!value_as_integer(front, value_item(front, list, d), "a dimension", &shape->dims[d]))
            return false;
        if (shape->dims[d] >= 0)
            continue;
        if (*open != LIMIT_DIMS)
            report_mistake(front->report, "only one dimension may be negative");
        *open = d;
        shape->dims[d] = 1;
    }
    if (!shape_within_limit(shape))
        report_failure(front->report, STATUS_LIMIT, "the shape is past the limit of 2^%d elements",
                       SHAPE_MAX_SIZE_LOG2);
    return !front->report->failed;
}

static struct value call_reshape(const struct call_site *call)
{
    struct subject x;
    struct shape shape;
    uint32_t open = 0;
    bool copy = true;
    if (!subject_init(&x, call) || !read_shape(x.front, call->args[1], &shape, &open) ||
        (value_is_given(call->args[2]) && !value_as_flag(x.front, call->args[2], "copy", &copy)))
        return (struct value){0};
    int64_t size = shape_size(&x.shape);
    int64_t given = shape_size(&shape);
    bool fits = open == LIMIT_DIMS ? given == size : given > 0 && size % given == 0;
    if (open != LIMIT_DIMS)
        shape.dims[open] = fits ? size / given : -1;
    if (!fits)
        return refuse(x.front, "cannot reshape %s into %s", shape_format(&x.shape).text,
                      shape_format(&shape).text);
    return reshaped(&x, &shape);
}

static struct value call_ravel(const struct call_site *call)
{
    struct subject x;
    struct value selection = call->args[0];
    if (selection.kind == VALUE_SELECTION) {
        struct graph *graph = &call->front->graph;
        struct shape whole = term_shape(graph, selection.id);
        return value_selected(
            call->front, selection_whole(selection),
            term_broadcast(graph, selection_mask(call->front, selection), &whole));
    }
    if (!subject_init(&x, call))
        return (struct value){0};
    return reshaped(&x, &(struct shape){.dims = {shape_size(&x.shape)}, .rank = 1});
}

static struct value call_squeeze(const struct call_site *call)
{
    struct subject x;
    uint32_t axes = 0;
    if (!subject_init(&x, call) || !value_as_axes(x.front, call->args[1], x.shape.rank, &axes))
        return (struct value){0};
    if (value_is_given(call->args[1]) && (axes & ~shape_unit_axes(&x.shape)))
        return refuse(x.front, "%s drops only dimensions of size 1; the shape is %s", call->name,
                      shape_format(&x.shape).text);
    struct shape shape = shape_without(&x.shape, axes & shape_unit_axes(&x.shape));
    return reshaped(&x, &shape);
}

static struct value call_expand_dims(const struct call_site *call)
{
    struct subject x;
    if (!subject_init(&x, call))
        return (struct value){0};
    if (!value_is_given(call->args[1]))
        return refuse(x.front, "%s needs an axis", call->name);
    struct shape shape = {.rank = x.shape.rank + value_length(call->args[1])};
    uint32_t axes = 0;
    if (!front_check_rank(x.front, shape.rank) ||
        !value_as_axes(x.front, call->args[1], shape.rank, &axes))
        return (struct value){0};
    for (uint32_t k = 0, d = 0; k < shape.rank; k++)
        shape.dims[k] = axes >> k & 1 ? 1 : x.shape.dims[d++];
    return reshaped(&x, &shape);
}

static struct value call_broadcast_to(const struct call_site *call)
{
    struct subject x;
    struct shape shape;
    uint32_t open = 0;
    if (!subject_init(&x, call) || !read_shape(x.front, call->args[1], &shape, &open))
        return (struct value){0};
    if (open != LIMIT_DIMS)
        return refuse(x.front, "%s takes no negative dimension", call->name);
    if (!shape_broadcasts_to(&x.shape, &shape))
        return refuse(x.front, "shape %s does not broadcast to %s", shape_format(&x.shape).text,
                      shape_format(&shape).text);
    return value_array(term_broadcast(&x.front->graph, x.value.id, &shape), x.value.dtype);
}

static struct value extent(const struct subject *x, uint32_t axes)
{
    if (x->value.kind == VALUE_SELECTION)
        return selection_extent(x->front, x->value, axes);
    return value_scalar(x->front, scalars_extent(&x->front->scalars, x->value.id, axes));
}

static struct value call_shape(const struct call_site *call)
{
    struct subject x;
    struct value dims[LIMIT_DIMS];
    if (!measured_init(&x, call))
        return (struct value){0};
    for (uint32_t d = 0; d < x.shape.rank; d++)
        dims[d] = extent(&x, 1U << d);
    return value_sequence(x.front, VALUE_TUPLE, dims, x.shape.rank);
}

static struct value call_size(const struct call_site *call)
{
    struct subject x;
    uint32_t axes = 0;
    if (!measured_init(&x, call) || !value_as_axes(x.front, call->args[1], x.shape.rank, &axes))
        return (struct value){0};
    return extent(&x, axes);
}

static struct value call_ndim(const struct call_site *call)
{
    struct subject x;
    if (!measured_init(&x, call))
        return (struct value){0};
    return value_literal(x.front, weak_int(x.shape.rank));
}

static struct value call_len(const struct call_site *call)
{
    struct subject x;
    if (value_is_sequence(call->args[0]))
        return value_literal(call->front, weak_int(call->args[0].count));
    if (!measured_init(&x, call))
        return (struct value){0};
    if (x.shape.rank == 0)
        return refuse(x.front, "%s needs at least 1 dimension", call->name);
    return extent(&x, 1);
}

const struct function view_functions[] = {
    {"transpose permute_dims", "a axes", 1, .call = call_transpose},
    {"matrix_transpose linalg.matrix_transpose", "x", 1, .call = call_matrix_transpose},
    {"swapaxes", "a axis1 axis2", 3, .call = call_swapaxes},
    {"moveaxis", "a source destination", 3, .call = call_moveaxis},
    {"flip", "m axis", 1, .call = call_flip},
    {"reshape", "a shape copy", 2, .call = call_reshape},
    {"ravel flatten", "a", 1, .call = call_ravel},
    {"squeeze", "a axis", 1, .call = call_squeeze},
    {"expand_dims", "a axis", 2, .call = call_expand_dims},
    {"broadcast_to", "array shape", 2, .call = call_broadcast_to},
    {"shape", "a", 1, .call = call_shape},
    {"size", "a axis", 1, .call = call_size},
    {"ndim", "a", 1, .call = call_ndim},
    {"len", "a", 1, .call = call_len},
    {0},
};
