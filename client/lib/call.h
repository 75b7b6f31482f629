/* A call's arguments, checked and in the library's own terms. */
#ifndef KILN_LIB_CALL_H
#define KILN_LIB_CALL_H

#include "client/lib/connection.h"
#include "client/lib/host_array.h"
#include "client/lib/lengths.h"
#include "proto/ring.h"

struct call_argument {
    const char *name;
    size_t name_length;
    kiln_arg_kind kind;
    struct layout layout;
    const void *memory; /* an array's buffer or data, only to be compared; may be NULL */

    /* Where the worker finds an array. One that is copied gets these once it has been staged. */
    kiln_buffer *buffer;
    uint64_t offset;
    struct ring_argument scalar;

    /* Of an array that is copied. */
    uint64_t bytes;
    uint64_t room; /* that it needs in the staging buffer */
    uint64_t flags;
    struct host_array host;
};

/* A scalar of a call that has too many inputs for a record of the ring. */
struct extra_scalar {
    const char *name;
    size_t name_length;
    enum dtype dtype;
};

/* What the caller of a public function passed. */
struct call_request {
    const char *program;
    const kiln_arg *inputs;
    size_t input_count;
    const kiln_arg *outputs;
    size_t output_count;
    bool layouts_only; /* arrays need no buffer or data, and outputs no dtype; there may be none */
};

/* It points into the request. */
struct client_call {
    const char *program;
    size_t program_length;
    uint32_t input_count;
    uint32_t count;
    uint64_t copied;    /* a bit for each operand in ordinary memory or streamed */
    uint64_t streamed;  /* a bit for each streamed operand */
    uint64_t reordered; /* a bit for each such input; see Argument in kiln.proto */
    uint32_t extra_count;
    bool has_integers; /* ints or bools, whose values may set sizes */
    bool is_operator;  /* and has such, so that its plan holds only for their values */
    bool fixes_slices; /* see Prepare in kiln.proto */
    uint64_t copied_bytes;
    uint64_t started_ns;
    bool is_timed; /* its copies are worth reading the clock for */

    /* Known once its copied arrays have their places. */
    kiln_buffer *staging; /* not held; NULL until then */
    uint64_t staged_at;
    uint64_t transfer_ns; /* spent copying its inputs */

    /* Known once it has a plan. */
    uint32_t plan;
    uint64_t bytes;
    struct lengths lengths;
    uint64_t prepare_ns; /* spent compiling */
    bool is_guarded;
    /* A bit for each output that is copied in too, and only in part, and for its input. */
    uint64_t cropped;

    struct call_argument operands[LIMIT_ARGUMENTS]; /* the inputs, then the outputs */
    union scalar values[LIMIT_VALUES];              /* of the inputs, then of the extra scalars */
    struct extra_scalar extras[LIMIT_SCALARS];
};

static inline uint64_t operand_bit(uint32_t index)
{
    return UINT64_C(1) << index;
}

static inline uint32_t lowest_operand(uint64_t bits)
{
    return (uint32_t)__builtin_ctzll(bits);
}

static inline uint64_t call_input_bits(const struct client_call *call)
{
    return operand_bit(call->input_count) - 1;
}

static inline bool operand_is_scalar(const struct call_argument *operand)
{
    return operand->kind >= KILN_ARG_BOOL;
}

static inline bool operand_is_integer(const struct call_argument *operand)
{
    return operand->kind == KILN_ARG_BOOL || operand->kind == KILN_ARG_INT;
}

static inline uint32_t call_value_count(const struct client_call *call)
{
    return call->input_count + call->extra_count;
}

enum status call_parse(struct client_call *call, const kiln_connection *connection,
                       const struct call_request *request, struct failure *failure);

/* Checks a name, and says how long it is. */
enum status name_check(const char *name, size_t *length, struct failure *failure);

/* Checks the caller's array of kiln_arg. Its stride is the `size` field, not our sizeof. */
enum status args_check(const kiln_arg *args, size_t count, struct failure *failure);
/*
 * Returns an element of a checked array, copied to `spare` if the caller's struct is too short.
 * It may still end before `flags`, so that programs built without that field pay for no copy.
 */
const kiln_arg *args_get(const kiln_arg *args, size_t index, kiln_arg *spare);
void args_put(kiln_arg *args, size_t index, const kiln_arg *value);

/* `arg` comes from args_get(). `name` is used if it has none, and may be NULL. */
enum status operand_parse(struct call_argument *operand, const kiln_connection *connection,
                          const kiln_arg *arg, const char *name, bool layout_only,
                          struct failure *failure);
/* For an output that is to have the result's own layout. */
enum status operand_name_only(struct call_argument *operand, const char *name,
                              struct failure *failure);
/* These set an argument's dtype, shape and strides. */
void arg_put_layout(kiln_arg *arg, const struct layout *layout);
enum status arg_set_layout(kiln_arg *arg, const Wire__Layout *message, struct failure *failure);

#endif
