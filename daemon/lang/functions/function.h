/* The functions that a program can call. */
#ifndef KILN_LANG_FUNCTIONS_FUNCTION_H
#define KILN_LANG_FUNCTIONS_FUNCTION_H

#include "daemon/ir/routine.h"
#include "daemon/lang/value.h"

enum {
    CALL_MAX_PARAMETERS = 10
};

struct call_site {
    struct front *front;
    const struct function *function;
    const char *name;                       /* for messages: "sqrt()", or "'+'" */
    struct value args[CALL_MAX_PARAMETERS]; /* in the order of the function's parameters */
};

/* The operands of an element-wise function, all in the dtype that it works in. */
struct operands {
    struct graph *graph;
    enum op op;
    enum dtype dtype; /* may be a narrow float */
    term_id x, y, z;
};

struct function {
    const char *names;      /* a word list; a name may have one dot, as "linalg.norm" has */
    const char *parameters; /* likewise; "*first" takes all positional arguments, as a tuple */
    uint32_t required;
    struct value (*call)(const struct call_site *call);
    /* What these mean is up to `call`. */
    enum op op;
    uint32_t options;
    term_id (*formula)(const struct operands *in);
    bool converts_lists; /* `call` gets each list or tuple as an array */
    /* A bit for each parameter that it takes element by element, so that it may be a selection. */
    uint32_t element_wise;
};

/* The families of functions. Each ends with an entry that has no names. */
extern const struct function elementwise_functions[];
extern const struct function composite_functions[];
extern const struct function making_functions[];
extern const struct function slicing_functions[];
extern const struct function contraction_functions[];
extern const struct function statistics_functions[];
extern const struct function order_functions[];
extern const struct function dtype_functions[];
extern const struct function joining_functions[];
extern const struct function numeric_functions[];
extern const struct function random_functions[];
extern const struct function reduction_functions[];
extern const struct function segment_functions[];
extern const struct function gather_functions[];
extern const struct function selecting_functions[];
extern const struct function scatter_functions[];
extern const struct function view_functions[];
extern const struct function index_functions[];
#define DECLARE_FUNCTIONS(KIND, name) extern const struct function name##_functions[];
FOR_EACH_ROUTINE(DECLARE_FUNCTIONS)
#undef DECLARE_FUNCTIONS

/* An argument as it was written. */
struct argument {
    struct word keyword; /* empty where it is positional */
    struct position at;
    struct value value;
};

/* Functions that are defined outside the language. Any built-in name hides one of them. */
struct extension {
    bool (*has)(struct word name);
    void (*offer)(struct suggestion *suggestion);
    /* As library_call(), for a name that it has. */
    struct value (*call)(struct front *front, struct word name, const struct argument *arguments,
                         uint32_t count);
};

/* A function, module, dtype or constant; missing where there is none of that name. */
struct value library_find(struct front *front, struct word name);
/* Constants are not offered for a name that is called. */
void library_offer(const struct front *front, struct suggestion *suggestion, bool is_called);
/* That by which a built-in function was found; empty for any other value. */
struct word library_name(struct value callee);
/* The function that gives a property such as `T`. */
struct value library_property(struct front *front, struct word name);
/* `callee` may be any value. */
struct value library_call(struct front *front, struct value callee,
                          const struct argument *arguments, uint32_t count);
/* The function called "owner.name". Refuses the program if there is none. */
struct value library_member(struct front *front, struct word owner, struct word name);
/* `owner.name`. Sets `*is_method` for a function that takes the owner as its first argument. */
struct value library_attribute(struct front *front, struct value owner, struct word name,
                               bool *is_method);

/* Takes the generator as its first argument. Refuses the program if there is none. */
struct value generator_method(struct front *front, struct word name);

/* Calls a function that is known to exist with up to two arguments, as part of another call. */
struct value call_within(const struct call_site *call, const char *name, struct value a,
                         struct value b);
struct value call_within_unary(const struct call_site *call, const char *name, struct value a);

/* Refuses the call unless its first `count` arguments are numbers. False after any failure. */
bool call_check_numbers(const struct call_site *call, uint32_t count);

/* Python's own min() or max(), if that is the name and it is given several scalars. Else missing.
 */
struct value python_extreme(struct front *front, struct word name, const struct argument *arguments,
                            uint32_t count);

/* As in finfo(dtype).name. */
struct value limits_attribute(struct front *front, enum dtype dtype, struct word name);

/* `value[index]`, where `index` is a tuple. */
struct value value_subscript(struct front *front, struct value value, struct value index);

#endif
