/* Sums of products along some axes. Each comes to a reduction or to matmul(). */
#include "daemon/lang/crossing.h"
#include "daemon/lang/functions/masks.h"
#include "daemon/lang/functions/shorthand.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>

enum {
    /* A label is a letter, or a lower number for an axis that has none. */
    LABEL_COUNT = 128
};

struct labels {
    uint32_t count;
    uint8_t at[2 * LIMIT_DIMS];
};

/* An array with a label for each axis. */
struct tensor {
    struct value value;
    struct labels labels;
};

static int place_of(const struct labels *labels, uint8_t label)
{
    const uint8_t *found = memchr(labels->at, label, labels->count);
    return found ? (int)(found - labels->at) : -1;
}

/* Those of `labels` that are among `others`, or those that are not. */
static struct labels filtered(struct labels labels, struct labels others, bool among)
{
    struct labels kept = {0};
    for (uint32_t i = 0; i < labels.count; i++)
        if ((place_of(&others, labels.at[i]) >= 0) == among)
            kept.at[kept.count++] = labels.at[i];
    return kept;
}

static struct labels united(struct labels labels, struct labels others)
{
    for (uint32_t i = 0; i < others.count; i++)
        if (place_of(&labels, others.at[i]) < 0)
            labels.at[labels.count++] = others.at[i];
    return labels;
}

/* A view with these axes. One that `x` lacks has size 1, and so must one that is left out. */
static struct value arranged(struct front *front, const struct tensor *x, struct labels labels)
{
    struct shape source = value_shape(front, x->value), shape = {.rank = labels.count};
    struct index_map map = {0};
    if (front->report->failed)
        return (struct value){0};
    for (uint32_t k = 0; k < labels.count; k++) {
        int axis = place_of(&x->labels, labels.at[k]);
        shape.dims[k] = axis < 0 ? 1 : source.dims[axis];
        index_map_follow(&map, k, (uint32_t)axis, axis >= 0);
    }
    return value_array(term_view(&front->graph, x->value.id, &shape, &map), x->value.dtype);
}

/* Sums over every axis that is not `kept`, in the tensor's own dtype. */
static void sum_others(struct front *front, struct tensor *x, struct labels kept)
{
    uint32_t axes = 0;
    for (uint32_t d = 0; d < x->labels.count; d++)
        axes |= (uint32_t)(place_of(&kept, x->labels.at[d]) < 0) << d;
    enum op op = x->value.dtype == DTYPE_BOOL ? OP_REDUCE_MAX : OP_REDUCE_SUM;
    if (axes && !front->report->failed)
        x->value.id = term_reduce_in_steps(&front->graph, op, x->value.id, axes);
    x->labels = filtered(x->labels, kept, true);
}

/* An axis of size 1 broadcasts, just as one that is absent does. */
static void drop_unit_axes(struct front *front, struct tensor *x)
{
    struct shape shape = value_shape(front, x->value);
    struct labels labels = {0};
    for (uint32_t d = 0; d < shape.rank; d++)
        if (shape.dims[d] != 1)
            labels.at[labels.count++] = x->labels.at[d];
    *x = (struct tensor){arranged(front, x, labels), labels};
}

/* The axes of `batch`, then those of `rows` as one, and those of `columns` as another. */
static struct value as_matrices(struct front *front, const struct tensor *x, struct labels batch,
                                struct labels rows, struct labels columns)
{
    struct value value = arranged(front, x, united(united(batch, rows), columns));
    struct shape source = value_shape(front, value), shape = {.rank = batch.count + 2};
    shape.dims[batch.count] = shape.dims[batch.count + 1] = 1;
    for (uint32_t d = 0; d < source.rank; d++)
        if (d < batch.count)
            shape.dims[d] = source.dims[d];
        else
            shape.dims[batch.count + (d >= batch.count + rows.count)] *= source.dims[d];
    return value_array(term_reshape(&front->graph, value.id, &shape), value.dtype);
}

/* Sums the products over the labels that `output` lacks. Neither has one label twice. */
static struct value contract(const struct call_site *call, struct tensor a, struct tensor b,
                             struct labels output)
{
    struct front *front = call->front;
    if (!front_check_rank(front, output.count))
        return (struct value){0};
    enum dtype dtype = dtype_promote(a.value.dtype, b.value.dtype);
    a.value = value_array(value_promote(front, a.value, dtype), dtype);
    b.value = value_array(value_promote(front, b.value, dtype), dtype);
    drop_unit_axes(front, &a);
    drop_unit_axes(front, &b);
    sum_others(front, &a, united(output, b.labels));
    sum_others(front, &b, united(output, a.labels));

    struct labels shared = filtered(a.labels, b.labels, true);
    struct labels batch = filtered(shared, output, true), summed = filtered(shared, output, false);
    struct labels rows = filtered(a.labels, shared, false);
    struct labels columns = filtered(b.labels, shared, false);
    struct tensor product = {0};
    if (summed.count == 0 || rows.count == 0 || columns.count == 0) {
        product.labels = columns.count ? b.labels : a.labels;
        if (summed.count == 0)
            product.labels = output;
        product.value = call_within(call, "multiply", arranged(front, &a, product.labels),
                                    arranged(front, &b, product.labels));
        sum_others(front, &product, output);
        return arranged(front, &product, output);
    }

    product.labels = united(united(batch, rows), columns);
    struct shape shape = {.rank = product.labels.count};
    for (uint32_t d = 0; d < shape.rank; d++) {
        const struct tensor *x = d < batch.count + rows.count ? &a : &b;
        shape.dims[d] =
            value_shape(front, x->value).dims[place_of(&x->labels, product.labels.at[d])];
    }
    product.value = call_within(call, "matmul", as_matrices(front, &a, batch, rows, summed),
                                as_matrices(front, &b, batch, summed, columns));
    product.value.id = term_reshape(&front->graph, product.value.id, &shape);
    return arranged(front, &product, output);
}

static bool read_pair(const struct call_site *call, struct value pair[2], uint32_t least_rank)
{
    memcpy(pair, call->args, 2 * sizeof *pair);
    return call_read_array(call, &pair[0], least_rank) &&
           call_read_array(call, &pair[1], least_rank);
}

/* `axes` has an axis, or a list of as many, for each of the pair. */
static struct value contract_axes(const struct call_site *call, const struct value pair[2],
                                  const struct value axes[2])
{
    struct front *front = call->front;
    struct shape shapes[2];
    struct tensor x[2];
    uint32_t seen = 0;
    for (uint32_t i = 0; i < 2; i++) {
        shapes[i] = value_shape(front, pair[i]);
        x[i] = (struct tensor){pair[i], {.count = shapes[i].rank}};
        for (uint32_t d = 0; d < shapes[i].rank; d++)
            x[i].labels.at[d] = (uint8_t)(i * LIMIT_DIMS + d);
        if (!value_as_axes(front, axes[i], shapes[i].rank, &seen))
            return (struct value){0};
    }
    if (value_length(axes[0]) != value_length(axes[1]))
        return refuse(front, "%s needs as many axes of one array as of the other", call->name);
    for (uint32_t k = 0; k < value_length(axes[0]); k++) {
        uint32_t d = 0, e = 0;
        if (!value_as_axis(front, value_item(front, axes[0], k), shapes[0].rank, &d) ||
            !value_as_axis(front, value_item(front, axes[1], k), shapes[1].rank, &e))
            return (struct value){0};
        if (shapes[0].dims[d] != shapes[1].dims[e])
            return refuse(front, "%s cannot multiply shapes %s and %s: %" PRId64 " is not %" PRId64,
                          call->name, shape_format(&shapes[0]).text, shape_format(&shapes[1]).text,
                          shapes[0].dims[d], shapes[1].dims[e]);
        x[1].labels.at[e] = x[0].labels.at[d];
    }
    return contract(call, x[0], x[1],
                    united(filtered(x[0].labels, x[1].labels, false),
                           filtered(x[1].labels, x[0].labels, false)));
}

static struct value call_tensordot(const struct call_site *call)
{
    struct front *front = call->front;
    struct value pair[2], axes[2], given = value_or(call->args[2], value_int(front, 2));
    struct value lists[2][LIMIT_DIMS];
    int64_t count = 0;
    if (!read_pair(call, pair, 0))
        return (struct value){0};
    if (value_length(given) == 2) {
        axes[0] = value_item(front, given, 0);
        axes[1] = value_item(front, given, 1);
        return contract_axes(call, pair, axes);
    }
    if (!value_as_count(front, given, "axes, unless it is a pair,", &count))
        return (struct value){0};
    if (count > value_shape(front, pair[0]).rank || count > value_shape(front, pair[1]).rank)
        return refuse(front, "%s cannot sum over more axes than an array has", call->name);
    for (uint32_t i = 0; i < 2; i++) {
        for (int64_t k = 0; k < count; k++)
            lists[i][k] = value_int(front, i ? k : k - count);
        axes[i] = value_sequence(front, VALUE_TUPLE, lists[i], (uint32_t)count);
    }
    return contract_axes(call, pair, axes);
}

/* `options` says which of b's axes is summed, counting from its end. */
static struct value call_dot(const struct call_site *call)
{
    struct front *front = call->front;
    struct value pair[2];
    if (call_has_selected_vectors(call))
        return selections_dot(call, call->args[0], call->args[1], (struct value){0});
    if (!read_pair(call, pair, 0))
        return (struct value){0};
    uint32_t rank = value_shape(front, pair[1]).rank, from_end = call->function->options;
    if (rank == 0 || value_shape(front, pair[0]).rank == 0)
        return call_within(call, "multiply", pair[0], pair[1]);
    if (rank == 1 || (rank == 2 && from_end == 2))
        return call_within(call, "matmul", pair[0], pair[1]);
    struct value axes[] = {value_int(front, -1), value_int(front, rank - from_end)};
    return contract_axes(call, pair, axes);
}

static struct value call_outer(const struct call_site *call)
{
    struct value pair[2];
    read_pair(call, pair, 0);
    return FORMULA(call->front, "a b", "ravel(a)[:, None] * ravel(b)", pair[0], pair[1]);
}

static struct value call_vecdot(const struct call_site *call)
{
    struct front *front = call->front;
    struct value pair[2];
    int64_t lengths[2];
    if (call_has_selected_vectors(call))
        return selections_dot(call, FORMULA(front, "a", "a.conj()", call->args[0]), call->args[1],
                              call->args[2]);
    read_pair(call, pair, 1);
    for (uint32_t i = 0; i < 2; i++) {
        pair[i] = FORMULA(front, "x axis", "moveaxis(x, axis, -1)", pair[i],
                          value_or(call->args[2], value_int(front, -1)));
        if (front->report->failed)
            return (struct value){0};
        struct shape shape = value_shape(front, pair[i]);
        lengths[i] = shape.dims[shape.rank - 1];
    }
    if (lengths[0] != lengths[1])
        return refuse(front, "%s needs vectors of one length, not %" PRId64 " and %" PRId64,
                      call->name, lengths[0], lengths[1]);
    return FORMULA(front, "a b", "p = a.conj() * b; sum(p, -1, p.dtype)", pair[0], pair[1]);
}

static struct value call_vdot(const struct call_site *call)
{
    return call_within(call, "vecdot", call_within_unary(call, "ravel", call->args[0]),
                       call_within_unary(call, "ravel", call->args[1]));
}

/* `axes` has those of the two arrays' vectors, and of the result's. */
static struct value cross(const struct call_site *call, const struct value axes[3])
{
    struct front *front = call->front;
    struct value pair[2];
    read_pair(call, pair, 1);
    for (uint32_t i = 0; i < 2; i++) {
        struct shape shape = value_shape(front, pair[i]);
        uint32_t axis = 0;
        if (front->report->failed ||
            !value_as_axis(front, value_or(axes[i], value_int(front, -1)), shape.rank, &axis))
            return (struct value){0};
        if (shape.dims[axis] != 3)
            return refuse(front, "%s needs vectors of 3 elements, not %" PRId64, call->name,
                          shape.dims[axis]);
        pair[i] =
            FORMULA(front, "x axis", "moveaxis(x, axis, -1)", pair[i], value_int(front, axis));
    }
    return FORMULA(front, "a b axis",
                   "x, y, z = unstack(a, axis=-1); u, v, w = unstack(b, axis=-1)\n"
                   "stack((y*w - z*v, z*u - x*w, x*v - y*u), axis)",
                   pair[0], pair[1], value_or(axes[2], value_int(front, -1)));
}

static struct value call_cross(const struct call_site *call)
{
    struct value axes[3];
    for (uint32_t i = 0; i < 3; i++)
        axes[i] = value_or(call->args[5], call->args[2 + i]);
    return cross(call, axes);
}

static struct value call_linalg_cross(const struct call_site *call)
{
    return cross(call, (struct value[]){call->args[2], call->args[2], call->args[2]});
}

/* One part of einsum()'s subscripts. */
struct subscripts {
    struct labels letters;
    int ellipsis; /* how many letters come before it, or -1 */
};

static bool take_text(struct word *text, const char *wanted)
{
    for (; text->length > 0 && *text->start == ' '; text->length--)
        text->start++;
    size_t length = strlen(wanted);
    if (text->length < length || memcmp(text->start, wanted, length) != 0)
        return false;
    *text = (struct word){text->start + length, text->length - length};
    return true;
}

static struct subscripts take_subscripts(struct front *front, struct word *text)
{
    struct subscripts part = {.ellipsis = -1};
    for (;;) {
        if (take_text(text, "") && part.ellipsis < 0 && take_text(text, "...")) {
            part.ellipsis = (int)part.letters.count;
            continue;
        }
        if (text->length == 0 || !isascii(*text->start) || !isalpha(*text->start) ||
            !front_check_rank(front, part.letters.count + 1))
            return part;
        part.letters.at[part.letters.count++] = (uint8_t)*text->start++;
        text->length--;
    }
}

/* The ellipsis stands for `hidden` axes, which are numbered from the last so that they broadcast.
 */
static struct labels spelt_out(const struct subscripts *part, uint32_t hidden)
{
    struct labels labels = {0};
    for (uint32_t i = 0; i <= part->letters.count; i++) {
        while ((int)i == part->ellipsis && hidden > 0)
            labels.at[labels.count++] = (uint8_t)--hidden;
        if (i < part->letters.count)
            labels.at[labels.count++] = part->letters.at[i];
    }
    return labels;
}

struct einsum {
    const struct call_site *call;
    struct word text; /* what is left of the subscripts */
    uint32_t hidden;  /* the most axes that an ellipsis stands for */
    uint8_t uses[LABEL_COUNT];
    int64_t sizes[LABEL_COUNT];
};

/* Leaves the diagonal of any two axes that have one label. */
static void take_diagonals(struct front *front, struct tensor *x)
{
    for (uint32_t d = 0; d < x->labels.count && !front->report->failed; d++) {
        struct labels repeated = {1, {x->labels.at[d]}};
        uint32_t first = (uint32_t)place_of(&x->labels, repeated.at[0]);
        if (first == d)
            continue;
        struct shape shape = value_shape(front, x->value);
        if (shape.dims[first] != shape.dims[d])
            report_mistake(front->report, "einsum() repeats '%c' for unequal axes of shape %s",
                           repeated.at[0], shape_format(&shape).text);
        x->value = FORMULA(front, "x i j", "diagonal(x, 0, i, j)", x->value,
                           value_int(front, first), value_int(front, d));
        struct labels labels = {0};
        for (uint32_t e = 0; e < x->labels.count; e++)
            if (e != first && e != d)
                labels.at[labels.count++] = x->labels.at[e];
        labels.at[labels.count++] = repeated.at[0];
        x->labels = labels;
        d = 0;
    }
}

static bool take_operand(struct einsum *e, struct value value, struct tensor *x)
{
    struct front *front = e->call->front;
    struct subscripts part = take_subscripts(front, &e->text);
    if (!value_as_array(front, &value, e->call->name))
        return false;
    struct shape shape = value_shape(front, value);
    if (part.letters.count > shape.rank || (part.letters.count < shape.rank && part.ellipsis < 0)) {
        report_mistake(front->report, "einsum() has %u subscript%s for an operand of shape %s",
                       part.letters.count, part.letters.count == 1 ? "" : "s",
                       shape_format(&shape).text);
        return false;
    }
    uint32_t hidden = shape.rank - part.letters.count;
    e->hidden = hidden > e->hidden ? hidden : e->hidden;
    *x = (struct tensor){value, spelt_out(&part, hidden)};
    for (uint32_t d = 0; d < shape.rank; d++) {
        uint8_t label = x->labels.at[d];
        if (e->uses[label]++ == 0 || e->sizes[label] == 1)
            e->sizes[label] = shape.dims[d];
        else if (shape.dims[d] != 1 && shape.dims[d] != e->sizes[label])
            report_mistake(front->report, "einsum() has sizes %" PRId64 " and %" PRId64 " for '%s'",
                           e->sizes[label], shape.dims[d],
                           label < LIMIT_DIMS ? "..." : (char[2]){(char)label});
    }
    take_diagonals(front, x);
    return !front->report->failed;
}

/* Without an arrow: the ellipsis, then the letters that are used once, in order. */
static struct labels take_output(struct einsum *e)
{
    struct front *front = e->call->front;
    struct subscripts part = {0};
    if (take_text(&e->text, "->"))
        part = take_subscripts(front, &e->text);
    else
        for (uint32_t label = 'A'; label < LABEL_COUNT; label++)
            if (e->uses[label] == 1 && front_check_rank(front, part.letters.count + 1))
                part.letters.at[part.letters.count++] = (uint8_t)label;
    if (e->text.length > 0)
        report_mistake(front->report, "einsum() needs letters or '...' for each operand, with ',' "
                                      "between two, and then perhaps '->' and the output's");
    if (e->hidden > 0 && part.ellipsis < 0)
        report_mistake(front->report, "einsum() needs '...' in its output too");
    for (uint32_t i = 0; i < part.letters.count; i++) {
        uint8_t label = part.letters.at[i];
        if (e->uses[label] == 0 || place_of(&part.letters, label) != (int)i)
            report_mistake(front->report, "einsum() has '%c' in its output %s", label,
                           e->uses[label] ? "twice" : "but in no operand");
    }
    return spelt_out(&part, e->hidden);
}

/* The labels of x[i] and x[k] that the output or another operand has. */
static struct labels labels_left(const struct tensor *x, uint32_t count, uint32_t i, uint32_t k,
                                 struct labels output)
{
    struct labels own = united(x[i].labels, x[k].labels), unused = filtered(own, output, false);
    for (uint32_t other = 0; other < count; other++)
        if (other != i && other != k)
            unused = filtered(unused, x[other].labels, false);
    return filtered(own, unused, false);
}

/* Replaces the two operands whose contraction is smallest by that, which leaves one fewer. */
static void contract_a_pair(const struct einsum *e, struct tensor *x, uint32_t count,
                            struct labels output)
{
    uint32_t first = 0, second = 1;
    double least = INFINITY;
    for (uint32_t i = 0; i < count; i++) {
        for (uint32_t k = i + 1; k < count; k++) {
            struct labels left = labels_left(x, count, i, k, output);
            double size = left.count > LIMIT_DIMS ? INFINITY : 1;
            for (uint32_t d = 0; d < left.count; d++)
                size *= (double)e->sizes[left.at[d]];
            if (size < least) {
                least = size;
                first = i;
                second = k;
            }
        }
    }
    struct labels left = labels_left(x, count, first, second, output);
    x[first] = (struct tensor){contract(e->call, x[first], x[second], left), left};
    x[second] = x[count - 1];
}

static struct value contract_all(const struct einsum *e, struct tensor *x, uint32_t count,
                                 struct labels output)
{
    struct front *front = e->call->front;
    struct value values[TUPLE_MAX_ITEMS];
    for (uint32_t i = 0; i < count; i++)
        values[i] = x[i].value;
    enum dtype dtype = values_result_dtype(values, count);
    for (uint32_t i = 0; i < count; i++)
        x[i].value = value_array(value_promote(front, x[i].value, dtype), dtype);
    for (; count > 2 && !front->report->failed; count--)
        contract_a_pair(e, x, count, output);
    return front->report->failed ? (struct value){0} : contract(e->call, x[0], x[1], output);
}

static struct value call_einsum(const struct call_site *call)
{
    struct front *front = call->front;
    struct value list = call->args[0];
    if (list.count < 2 || value_item(front, list, 0).kind != VALUE_STRING)
        return refuse(front, "einsum() needs subscripts and arrays, as in einsum('ij,j', a, b)");
    struct einsum e = {.call = call, .text = value_text(value_item(front, list, 0))};
    struct tensor x[TUPLE_MAX_ITEMS] = {0};
    enum dtype dtype = DTYPE_NONE;
    value_as_dtype(front, call->args[1], &dtype);
    for (uint32_t i = 0; i + 1 < list.count; i++) {
        if (i > 0 && !take_text(&e.text, ","))
            return refuse(front, "einsum() needs subscripts for each operand, with ',' between");
        if (!take_operand(&e, value_item(front, list, i + 1), &x[i]) ||
            !call_check_cast(call, x[i].value, dtype, dtype_casts_safely))
            return (struct value){0};
        if (dtype != DTYPE_NONE)
            x[i].value = value_convert(front, x[i].value, dtype);
    }
    struct labels output = take_output(&e);
    if (!front_check_rank(front, output.count))
        return (struct value){0};
    if (list.count > 2)
        return contract_all(&e, x, list.count - 1, output);
    sum_others(front, &x[0], output);
    return arranged(front, &x[0], output);
}

const struct function contraction_functions[] = {
    {"dot", "a b out", 2, call_dot, .options = 2},
    {"inner", "a b", 2, call_dot, .options = 1},
    {"outer", "a b out", 2, .call = call_outer},
    {"vecdot linalg.vecdot", "x1 x2 axis", 2, .call = call_vecdot},
    {"cross", "a b axisa axisb axisc axis", 2, .call = call_cross},
    {"linalg.cross", "x1 x2 axis", 2, .call = call_linalg_cross},
    {"vdot", "a b", 2, .call = call_vdot},
    {"tensordot linalg.tensordot", "a b axes", 2, .call = call_tensordot},
    {"einsum", "*operands dtype optimize", 0, .call = call_einsum},
    {0},
};
