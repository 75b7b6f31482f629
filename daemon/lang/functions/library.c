/* Finds built-in names, and matches a call's arguments to its function's parameters. */
#include "daemon/lang/functions/function.h"

#include "daemon/lang/functions/masks.h"
#include "daemon/lang/missing_names.h"

#include <math.h>
#include <pthread.h>
#include <stdio.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define FUNCTIONS_OF(KIND, name) name##_functions,

/* clang-format off */
static const struct function *const families[] = {
    elementwise_functions,
    composite_functions,
    making_functions,
    slicing_functions,
    contraction_functions,
    statistics_functions,
    order_functions,
    dtype_functions,
    joining_functions,
    numeric_functions,
    random_functions,
    reduction_functions,
    segment_functions,
    gather_functions,
    selecting_functions,
    scatter_functions,
    view_functions,
    index_functions,
    FOR_EACH_ROUTINE(FUNCTIONS_OF)
};
/* clang-format on */

static const struct {
    const char *names;
    double value;
} constants[] = {
    {"pi", M_PI}, {"e", M_E}, {"inf", INFINITY}, {"nan", NAN}, {"euler_gamma", 0.57721566490153286},
};

static const struct {
    const char *names;
    enum dtype dtype;
    bool is_pythons;
} dtype_aliases[] = {
    {"int", DTYPE_INT64, true},
    {"float", DTYPE_FLOAT64, true},
    {"complex", DTYPE_COMPLEX128, true},
    {"bool_", DTYPE_BOOL, false},
    {"int_ intp long", DTYPE_INT64, false},
    {"uint uintp ulong", DTYPE_UINT64, false},
    {"intc", DTYPE_INT32, false},
    {"uintc", DTYPE_UINT32, false},
    {"half", DTYPE_FLOAT16, false},
    {"single", DTYPE_FLOAT32, false},
    {"double", DTYPE_FLOAT64, false},
    {"csingle", DTYPE_COMPLEX64, false},
    {"cdouble", DTYPE_COMPLEX128, false},
};

static const char methods[] =
    "all any argmax argmin astype clip conj conjugate copy cumprod cumsum diagonal dot flatten "
    "max mean min nonzero prod ravel repeat reshape round searchsorted squeeze std sum swapaxes "
    "take trace "
    "transpose var";
static const char properties[] = "T mT real imag shape size ndim dtype";

enum {
    NAME_SLOTS = 4096 /* several times the number of names */
};

/* A hash table of the families' names, made at its first use. */
static struct named_function {
    struct word name;
    const struct function *function;
} by_name[NAME_SLOTS];

static struct named_function *slot_of(struct word name)
{
    uint32_t at = 0;
    for (size_t i = 0; i < name.length; i++)
        at = (at * 37 + (unsigned char)name.start[i]) % NAME_SLOTS;
    while (by_name[at].function && (by_name[at].name.length != name.length ||
                                    memcmp(by_name[at].name.start, name.start, name.length) != 0))
        at = (at + 1) % NAME_SLOTS;
    return &by_name[at];
}

static void index_functions_by_name(void)
{
    struct word name;
    for (size_t i = 0; i < COUNT_OF(families); i++)
        for (const struct function *function = families[i]; function->names; function++)
            for (const char *names = function->names; word_list_next(&names, &name);)
                if (!slot_of(name)->function)
                    *slot_of(name) = (struct named_function){name, function};
}

static const struct function *find_function(struct word name)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, index_functions_by_name);
    return slot_of(name)->function;
}

/* Whether some function's name goes on from `prefix` with a dot, as "linalg.norm" does. */
static bool has_members(struct word prefix)
{
    for (size_t i = 0; i < COUNT_OF(families); i++)
        for (const struct function *function = families[i]; function->names; function++) {
            struct word name;
            for (const char *names = function->names; word_list_next(&names, &name);)
                if (name.length > prefix.length && name.start[prefix.length] == '.' &&
                    memcmp(name.start, prefix.start, prefix.length) == 0)
                    return true;
        }
    return false;
}

struct value library_find(struct front *front, struct word name)
{
    const struct function *function = find_function(name);
    if (function)
        return (struct value){.kind = VALUE_FUNCTION,
                              .id = (uint32_t)word_list_find(function->names, name),
                              .function = function};
    enum dtype dtype = dtype_from_name(name.start, name.length);
    if (dtype != DTYPE_NONE)
        return (struct value){.kind = VALUE_DTYPE, .dtype = dtype};
    for (size_t i = 0; i < COUNT_OF(dtype_aliases); i++)
        if (word_list_find(dtype_aliases[i].names, name) >= 0)
            return (struct value){.kind = VALUE_DTYPE,
                                  .dtype = dtype_aliases[i].dtype,
                                  .id = dtype_aliases[i].is_pythons};
    for (size_t i = 0; i < COUNT_OF(constants); i++)
        if (word_is(name, constants[i].names))
            return value_literal(front, weak_float(constants[i].value));
    if (word_list_find("np numpy", name) >= 0)
        return (struct value){.kind = VALUE_MODULE};
    if (has_members(name))
        return (struct value){
            .kind = VALUE_MODULE, .count = (uint32_t)name.length, .text = name.start};
    if (front->extension && front->extension->has(name))
        return (struct value){
            .kind = VALUE_FUNCTION, .count = (uint32_t)name.length, .text = name.start};
    return (struct value){.kind = word_is(name, "newaxis") ? VALUE_NONE : VALUE_MISSING};
}

void library_offer(const struct front *front, struct suggestion *suggestion, bool is_called)
{
    if (!is_called) { /* first, so that they win a tie */
        for (size_t i = 0; i < COUNT_OF(constants); i++)
            suggestion_offer(suggestion, constants[i].names);
        suggestion_offer(suggestion, "True False None newaxis");
    }
    for (size_t i = 0; i < COUNT_OF(families); i++)
        for (const struct function *function = families[i]; function->names; function++)
            suggestion_offer(suggestion, function->names);
    for (enum dtype dtype = DTYPE_BOOL; dtype < DTYPE_COUNT; dtype++)
        suggestion_offer(suggestion, dtype_name(dtype));
    if (front->extension && is_called)
        front->extension->offer(suggestion);
}

static struct value invoke(struct call_site *call)
{
    for (uint32_t i = 0; call->function->converts_lists && i < CALL_MAX_PARAMETERS; i++)
        if (value_is_sequence(call->args[i]))
            value_as_array(call->front, &call->args[i], call->name);
    if (call->front->report->failed)
        return (struct value){0};
    return call_through_selections(call, call->function->call, call->function->element_wise);
}

struct value call_within(const struct call_site *call, const char *name, struct value a,
                         struct value b)
{
    if (call->front->report->failed)
        return (struct value){0};
    struct call_site inner = {call->front, find_function(word_of(name)), call->name, {a, b}};
    return invoke(&inner);
}

struct value call_within_unary(const struct call_site *call, const char *name, struct value a)
{
    return call_within(call, name, a, (struct value){0});
}

bool call_check_numbers(const struct call_site *call, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        value_check_number(call->front, call->args[i], call->name);
    return !call->front->report->failed;
}

/* Empty past the end of the list. */
static struct word word_at(const char *list, uint32_t place)
{
    struct word word = {0};
    for (uint32_t i = 0; i <= place; i++)
        word_list_next(&list, &word);
    return word;
}

struct word library_name(struct value callee)
{
    bool is_built_in = callee.kind == VALUE_FUNCTION && callee.function;
    return is_built_in ? word_at(callee.function->names, callee.id) : word_of("");
}

static void place_argument(struct call_site *call, const struct argument *argument,
                           uint32_t position)
{
    const char *parameters = call->function->parameters;
    struct diagnostic *report = call->front->report;
    struct word name = argument->keyword.length ? argument->keyword : word_at(parameters, position);
    int place = word_list_find(parameters, name);
    if (word_is(name, "out") && argument->value.kind == VALUE_NONE)
        return;
    if (name.length == 0) {
        report_mistake(report, "too many arguments for %s, which takes: %s", call->name,
                       parameters);
    } else if (word_is(name, "out")) {
        report_mistake(report, "%s has no 'out' here; assign the result to a name", call->name);
    } else if (place < 0) {
        struct suggestion near = {.unknown = name};
        suggestion_offer(&near, parameters);
        report_mistake(report, "%s takes no argument named '%.*s'%s", call->name, WORD_ARGS(name),
                       near.text);
    } else if (call->args[place].kind != VALUE_MISSING) {
        report_mistake(report, "%s is given '%.*s' twice", call->name, WORD_ARGS(name));
    } else {
        call->args[place] = argument->value;
    }
}

/* Gives how many arguments a "*first" parameter has taken. */
static uint32_t gather_positional(struct call_site *call, const struct argument *arguments,
                                  uint32_t count)
{
    struct value items[TUPLE_MAX_ITEMS];
    uint32_t taken = 0;
    if (call->function->parameters[0] != '*')
        return 0;
    for (; taken < count && arguments[taken].keyword.length == 0; taken++)
        items[taken] = arguments[taken].value;
    call->args[0] = value_sequence(call->front, VALUE_TUPLE, items, taken);
    return taken;
}

static struct value call_dtype(const struct call_site *call)
{
    struct value x = call->args[0];
    struct value type = call->args[1];
    if (value_is_sequence(x) && !type.id)
        return call_within(call, "asarray", x, type);
    if (!call_check_numbers(call, 1))
        return (struct value){0};
    if (x.kind != VALUE_SCALAR)
        return value_cast(call->front, x, type.dtype);
    if (dtype_is_complex(x.dtype) && !dtype_is_complex(type.dtype) && type.dtype != DTYPE_BOOL)
        return refuse(call->front, "%s does not take a complex number; use real() or abs()",
                      call->name);
    if (!type.id)
        return value_cast(call->front, x, type.dtype);
    enum dtype weak = type.dtype == DTYPE_INT64 ? DTYPE_INT128 : type.dtype;
    return value_scalar(call->front,
                        scalars_compute(&call->front->scalars, OP_CAST, weak, x.id, x.id));
}

struct value library_call(struct front *front, struct value callee,
                          const struct argument *arguments, uint32_t count)
{
    static const struct function cast = {
        .parameters = "x", .required = 1, .call = call_dtype, .element_wise = 1};
    char name[32];
    struct call_site call = {.front = front, .function = callee.function, .name = name};
    if (callee.kind == VALUE_DTYPE) {
        call.function = &cast;
        call.args[1] = callee;
        (void)snprintf(name, sizeof name, "%s()", dtype_name(callee.dtype));
    } else if (callee.kind == VALUE_FUNCTION && !callee.function) {
        return front->extension->call(front, value_text(callee), arguments, count);
    } else if (callee.kind == VALUE_FUNCTION) {
        struct word word = word_at(callee.function->names, callee.id);
        (void)snprintf(name, sizeof name, "%.*s()", WORD_ARGS(word));
        struct value extreme = python_extreme(front, word, arguments, count);
        if (extreme.kind == VALUE_SCALAR)
            return extreme;
    } else {
        return refuse(front, "%s cannot be called%s", value_description(callee),
                      value_is_number(callee) ? "; write * to multiply" : "");
    }

    struct position at = front->report->at;
    for (uint32_t i = gather_positional(&call, arguments, count); i < count; i++) {
        front->report->at = arguments[i].at;
        place_argument(&call, &arguments[i], i);
    }
    front->report->at = at;
    for (uint32_t i = 0; i < call.function->required; i++)
        if (call.args[i].kind == VALUE_MISSING)
            return refuse(front, "%s lacks its argument '%.*s'", name,
                          WORD_ARGS(word_at(call.function->parameters, i)));
    return invoke(&call);
}

struct value library_property(struct front *front, struct word name)
{
    if (word_is(name, "T"))
        name = word_of("transpose");
    if (word_is(name, "mT"))
        name = word_of("matrix_transpose");
    return library_find(front, name);
}

static struct value property(struct front *front, struct value owner, struct word name)
{
    if (word_is(name, "dtype"))
        return (struct value){.kind = VALUE_DTYPE, .dtype = values_result_dtype(&owner, 1)};
    struct argument self = {.at = front->report->at, .value = owner};
    return library_call(front, library_property(front, name), &self, 1);
}

struct value library_member(struct front *front, struct word owner, struct word name)
{
    char path[2 * LIMIT_NAME_BYTES + 2];
    (void)snprintf(path, sizeof path, "%.*s.%.*s", WORD_ARGS(owner), WORD_ARGS(name));
    if (find_function(word_of(path)))
        return library_find(front, word_of(path));
    if (word_is(owner, "random"))
        return refuse(front, "unknown name '%s'; draw from random.default_rng(seed)", path);
    struct suggestion missing = {.unknown = name}, near = {.unknown = word_of(path)};
    if (!suggestion_explain_missing(&missing))
        library_offer(front, &near, true);
    return refuse(front, "unknown name '%s'%s%s", path, missing.text, near.text);
}

struct value library_attribute(struct front *front, struct value owner, struct word name,
                               bool *is_method)
{
    struct suggestion near = {.unknown = name};
    *is_method = owner.kind == VALUE_GENERATOR;
    if (*is_method)
        return generator_method(front, name);
    if (owner.kind == VALUE_FUNCTION && owner.function)
        return library_member(front, word_at(owner.function->names, owner.id), name);
    if (owner.kind == VALUE_FUNCTION || (owner.kind == VALUE_MODULE && owner.count > 0))
        return library_member(front, value_text(owner), name);
    if (owner.kind == VALUE_MODULE) {
        struct value found = library_find(front, name);
        if (found.kind != VALUE_MISSING)
            return found;
        if (!suggestion_explain_missing(&near))
            library_offer(front, &near, false);
        return refuse(front, "unknown name 'np.%.*s'%s", WORD_ARGS(name), near.text);
    }
    if (owner.kind == VALUE_TUPLE && owner.text && word_list_find(owner.text, name) >= 0)
        return value_item(front, owner, (uint32_t)word_list_find(owner.text, name));
    if (owner.kind == VALUE_LIMITS)
        return limits_attribute(front, owner.dtype, name);
    if (value_is_number(selection_whole(owner))) {
        if (word_list_find(properties, name) >= 0)
            return property(front, owner, name);
        *is_method = word_list_find(methods, name) >= 0;
        /* The method leaves a bool alone, where the function makes an int8 of it. */
        if (owner.dtype == DTYPE_BOOL && word_list_find("conj conjugate", name) >= 0)
            name = word_of("copy");
        if (*is_method)
            return library_find(front, name);
        if (library_find(front, name).kind == VALUE_FUNCTION)
            return refuse(front, "there is no method '%.*s'; write %.*s(x)", WORD_ARGS(name),
                          WORD_ARGS(name));
        if (!suggestion_explain_missing_attribute(&near)) {
            suggestion_offer(&near, methods);
            suggestion_offer(&near, properties);
        }
    }
    return refuse(front, "%s has no attribute '%.*s'%s", value_description(owner), WORD_ARGS(name),
                  near.text);
}
