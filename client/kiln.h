/*
 * libkiln: run array programs and operators on a device that the Kiln daemon keeps warm.
 *
 * Every call that can fail returns a status, and kiln_error() says why. Threads may share a
 * connection and its buffers; a stream serves one thread at a time. A forked child opens a
 * connection of its own.
 *
 * Structs that a caller allocates begin with their `size`, so that later versions can add to them.
 * The constructors and the _INIT macros below set it. The _info structs are the library's, and may
 * grow at their ends. A later library or daemon may give statuses, scopes and strings that are not
 * listed here; every status but KILN_OK is a failure.
 */
#ifndef KILN_H
#define KILN_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

#define KILN_MAX_DIMS 8
#define KILN_MAX_INPUTS 40 /* arrays of one call; in release 0.1.0, its scalars counted too */
#define KILN_MAX_SCALARS 512
#define KILN_MAX_OUTPUTS 16
#define KILN_MAX_IN_FLIGHT 64      /* calls on one stream; a further submit waits for the oldest */
#define KILN_MAX_UNWAITED 65536    /* submitted calls on one stream that are yet to be waited for */
#define KILN_MAX_SUBMIT_BYTES 4096 /* not a limit, except in release 0.1.0 */
#define KILN_FOREVER (-1)

typedef enum kiln_status {
    KILN_OK = 0,
    KILN_INVALID = 1, /* a wrong argument, shape, offset, stride or descriptor */
    KILN_PROGRAM = 2, /* a mistake in the program's text or types */
    KILN_LIMIT = 3,   /* a fixed limit, or a quota */
    KILN_NO_MEMORY = 4,
    KILN_NOT_FOUND = 5,
    KILN_DENIED = 6,
    KILN_NO_DAEMON = 7,
    KILN_DISCONNECTED = 8,
    KILN_WORKER_LOST = 9, /* the call's outputs are undefined; handles stay valid */
    KILN_DEVICE = 10,
    KILN_PROTOCOL = 11, /* the other side sent an invalid message */
    KILN_TIMEOUT = 12,  /* the call is still running, and can be waited for again */
    KILN_FORKED = 13,   /* the connection is the parent process's */
    KILN_SYSTEM = 14,
    KILN_CANCELLED = 15, /* also by a kiln_transfer_fn or a kiln_waiting_fn */
    KILN_EXPIRED = 16    /* the call was stopped at its deadline */
} kiln_status;

typedef enum kiln_dtype {
    KILN_NO_DTYPE = 0,
    KILN_BOOL = 1,
    KILN_INT8 = 2,
    KILN_INT16 = 3,
    KILN_INT32 = 4,
    KILN_INT64 = 5,
    KILN_INT128 = 6,
    KILN_UINT8 = 7,
    KILN_UINT16 = 8,
    KILN_UINT32 = 9,
    KILN_UINT64 = 10,
    KILN_FLOAT8_E4M3FN = 11,
    KILN_FLOAT8_E5M2 = 12,
    KILN_FLOAT16 = 13,
    KILN_BFLOAT16 = 14,
    KILN_FLOAT32 = 15,
    KILN_FLOAT64 = 16,
    KILN_COMPLEX64 = 17,
    KILN_COMPLEX128 = 18
} kiln_dtype;

const char *kiln_version(void);
const char *kiln_status_name(kiln_status status);
const char *kiln_dtype_name(kiln_dtype dtype);     /* NULL if it is none */
size_t kiln_dtype_size(kiln_dtype dtype);          /* 0 if it is none */
kiln_dtype kiln_dtype_from_name(const char *name); /* KILN_NO_DTYPE if it is none */

/* ---- Connections ---- */

typedef struct kiln_connection kiln_connection;
typedef struct kiln_stream kiln_stream;
typedef struct kiln_buffer kiln_buffer;

/*
 * Called about every 50 ms by a thread that waits in the library. `unanswered_us` is how long the
 * daemon has left a request unanswered, or 0 in a wait for the device's worker. Returns 0 to go on.
 * Otherwise the function that waits fails with KILN_CANCELLED, or with KILN_TIMEOUT if its call is
 * still running, unless its work is done. Once it says to stop, it should do so until that returns.
 */
typedef int kiln_waiting_fn(void *context, int64_t unanswered_us);

typedef struct kiln_options {
    size_t size;
    const char *socket; /* NULL: $KILN_SOCKET, else the user's own, else the system's */
    /* NULL: $KILN_DEVICE, else "auto". Also "cpu", "cuda:N", a GPU's UUID, "@NAME" for the device
       of a named array, and "none" for a connection that runs nothing. */
    const char *device;
    /* The path of kilnd, to start as the user's own if no socket is named and none listens. */
    const char *daemon;
    int64_t spin_us; /* how long a wait polls before it sleeps; negative: the default */

    kiln_waiting_fn *waiting; /* NULL: nothing ends a wait early */
    void *waiting_context;
    int64_t waiting_thread; /* the gettid() of the only thread that calls it; 0: any */

    uint64_t whole_call_bytes; /* a blocking call that copies more goes in pieces; 0: 1 MiB */
} kiln_options;
#define KILN_OPTIONS_INIT                                            \
    {                                                                \
        sizeof(kiln_options), NULL, NULL, NULL, -1, NULL, NULL, 0, 0 \
    }

/* `options` may be NULL. Even after a failure, pass `*connection` to kiln_error() and close it. */
kiln_status kiln_connect(const kiln_options *options, kiln_connection **connection);
/* Waits for calls in flight, then frees the connection, its streams and buffers. Takes NULL. */
void kiln_close(kiln_connection *connection);
/* Why this thread's last failed call on the connection failed; valid until its next one. */
const char *kiln_error(kiln_connection *connection);
/*
 * Gives back the shared memory and the plans that streams keep for later calls: all but a little
 * of what those idle for `idle_us` keep, or with 0 all that those keep that no thread is in.
 * Any thread may call it at any time.
 */
kiln_status kiln_trim(kiln_connection *connection, int64_t idle_us);

const char *kiln_device(const kiln_connection *connection); /* "cpu", "cuda:0" */
const char *kiln_device_model(const kiln_connection *connection);
const char *kiln_device_uuid(const kiln_connection *connection); /* empty for the CPU */
const char *kiln_socket(const kiln_connection *connection);      /* its path */
int kiln_started_daemon(const kiln_connection *connection); /* whether connecting started kilnd */

/* ---- Buffers ---- */

typedef enum kiln_place {
    KILN_ON_HOST = 1, /* shared memory, which both the caller and the device use in place */
    KILN_ON_DEVICE = 2
} kiln_place;

/* A buffer starts as zeros, and never changes its size. */
kiln_status kiln_buffer_create(kiln_connection *connection, kiln_place place, uint64_t bytes,
                               kiln_buffer **buffer);
/* A host buffer over a memfd with F_SEAL_SHRINK and F_SEAL_SEAL. `fd` stays the caller's. */
kiln_status kiln_buffer_attach(kiln_connection *connection, int fd, kiln_buffer **buffer);
/* Ends the handle and its mapping; calls in flight keep the memory. Takes NULL. */
void kiln_buffer_release(kiln_buffer *buffer);

uint64_t kiln_buffer_size(const kiln_buffer *buffer);
void *kiln_buffer_data(const kiln_buffer *buffer); /* NULL for a device buffer */
int kiln_buffer_fd(const kiln_buffer *buffer);     /* the buffer's own; -1 for a device buffer */

/*
 * A new descriptor of a device buffer's memory, which the caller closes: on a GPU for
 * cuMemImportFromShareableHandle(), on the CPU for mmap(). It can write, and it keeps the memory
 * after the buffer has gone. Only the owner gets one, and only where the daemon allows it.
 */
kiln_status kiln_buffer_export(kiln_buffer *buffer, int *fd);

/* Copy bytes in and out, after the stream's earlier calls, and wait. */
kiln_status kiln_write(kiln_stream *stream, kiln_buffer *buffer, uint64_t offset, const void *data,
                       uint64_t bytes);
kiln_status kiln_read(kiln_stream *stream, kiln_buffer *buffer, uint64_t offset, void *data,
                      uint64_t bytes);

/* ---- Arguments ---- */

typedef enum kiln_arg_kind {
    KILN_ARG_VIEW = 1,     /* an array in a buffer, used with no copy */
    KILN_ARG_MEMORY = 2,   /* an array in ordinary memory, which is copied */
    KILN_ARG_STREAMED = 3, /* a C-contiguous array that a function delivers or receives */
    KILN_ARG_BOOL = 4,     /* from here on: scalars, which are weak, as Python's are */
    KILN_ARG_INT = 5,
    KILN_ARG_FLOAT = 6,
    KILN_ARG_COMPLEX = 7
} kiln_arg_kind;

/* For a kiln_arg's `flags`. */
#define KILN_STRIDED 1u      /* ordinary memory follows `strides`; without it, it is C-contiguous */
#define KILN_BYTE_SWAPPED 2u /* a copied array has the other byte order */
#define KILN_REORDERED 4u /* a streamed input is delivered from an array that is not in C order */

/*
 * Fills `data` with `count` elements of an input, or takes as many of an output, from element
 * `first` on. An input may be asked for in any order and more than once; each element of an output
 * comes once, in order. Returns 0, or else the call ends with KILN_CANCELLED.
 */
typedef int kiln_transfer_fn(void *context, uint64_t first, uint64_t count, void *data);

typedef struct kiln_arg {
    size_t size;
    const char *name;
    kiln_arg_kind kind;

    kiln_dtype dtype;
    uint32_t ndim;
    int64_t shape[KILN_MAX_DIMS];

    int64_t strides[KILN_MAX_DIMS]; /* in bytes */
    kiln_buffer *buffer;
    uint64_t offset; /* of its first element, in bytes */

    void *data; /* the memory, or the context of `transfer` */
    kiln_transfer_fn *transfer;

    uint64_t integer[2]; /* a bool or an int: the low and high halves of a signed 128-bit value */
    double real, imag;

    uint64_t flags;
} kiln_arg;

static inline kiln_arg kiln_arg_of(const char *name, kiln_arg_kind kind, kiln_dtype dtype,
                                   uint32_t ndim, const int64_t *shape)
{
    kiln_arg arg;
    memset(&arg, 0, sizeof arg);
    arg.size = sizeof arg;
    arg.name = name;
    arg.kind = kind;
    arg.dtype = dtype;
    arg.ndim = ndim;
    uint64_t stride = kiln_dtype_size(dtype);
    for (uint32_t i = ndim <= KILN_MAX_DIMS ? ndim : 0; i-- > 0;) {
        arg.shape[i] = shape[i];
        arg.strides[i] = (int64_t)stride;
        stride *= (uint64_t)shape[i];
    }
    return arg;
}

/* C-contiguous, at the buffer's start. For another view, set `offset` and `strides` afterwards. */
static inline kiln_arg kiln_array(const char *name, kiln_buffer *buffer, kiln_dtype dtype,
                                  uint32_t ndim, const int64_t *shape)
{
    kiln_arg arg = kiln_arg_of(name, KILN_ARG_VIEW, dtype, ndim, shape);
    arg.buffer = buffer;
    return arg;
}

static inline kiln_arg kiln_vector(const char *name, kiln_buffer *buffer, kiln_dtype dtype,
                                   int64_t length)
{
    return kiln_array(name, buffer, dtype, 1, &length);
}

static inline kiln_arg kiln_memory(const char *name, const void *data, kiln_dtype dtype,
                                   uint32_t ndim, const int64_t *shape)
{
    kiln_arg arg = kiln_arg_of(name, KILN_ARG_MEMORY, dtype, ndim, shape);
    arg.data = (void *)data;
    return arg;
}

/* One element in ordinary memory, such as the place for a reduction's result. */
static inline kiln_arg kiln_value(const char *name, void *data, kiln_dtype dtype)
{
    return kiln_memory(name, data, dtype, 0, NULL);
}

static inline kiln_arg kiln_streamed(const char *name, kiln_transfer_fn *transfer, void *context,
                                     kiln_dtype dtype, uint32_t ndim, const int64_t *shape)
{
    kiln_arg arg = kiln_arg_of(name, KILN_ARG_STREAMED, dtype, ndim, shape);
    arg.transfer = transfer;
    arg.data = context;
    return arg;
}

static inline kiln_arg kiln_int(const char *name, int64_t value)
{
    kiln_arg arg = kiln_arg_of(name, KILN_ARG_INT, KILN_NO_DTYPE, 0, NULL);
    arg.integer[0] = (uint64_t)value;
    arg.integer[1] = value < 0 ? UINT64_MAX : 0;
    return arg;
}

static inline kiln_arg kiln_bool(const char *name, int value)
{
    kiln_arg arg = kiln_int(name, value != 0);
    arg.kind = KILN_ARG_BOOL;
    return arg;
}

static inline kiln_arg kiln_float(const char *name, double value)
{
    kiln_arg arg = kiln_arg_of(name, KILN_ARG_FLOAT, KILN_NO_DTYPE, 0, NULL);
    arg.real = value;
    return arg;
}

static inline kiln_arg kiln_complex(const char *name, double real, double imag)
{
    kiln_arg arg = kiln_float(name, real);
    arg.kind = KILN_ARG_COMPLEX;
    arg.imag = imag;
    return arg;
}

/* ---- Calls ---- */

/* The ways in which a GPU runs the phases of a call. They give the same results. */
enum {
    KILN_COMPILED = 1,    /* by kernels of their own */
    KILN_INTERPRETED = 2, /* by launches of the interpreter, until those are compiled */
    KILN_RESIDENT = 4     /* by the interpreter that stays on the GPU while small calls come */
};

typedef struct kiln_timings {
    size_t size;
    double queue_us;    /* from submitting to the first launch */
    double compile_us;  /* of waiting for a compiler */
    double transfer_us; /* copying arrays that are not used in place */
    double kernel_us;
    double total_us; /* from submitting to the result, compiling included */
    uint64_t bytes;  /* of the arrays read and written */
    uint64_t tiers;  /* a bit for each of the above that ran; 0 on the CPU */
} kiln_timings;
#define KILN_TIMINGS_INIT                         \
    {                                             \
        sizeof(kiln_timings), 0, 0, 0, 0, 0, 0, 0 \
    }

/* Calls on a stream run in order; streams run side by side. */
kiln_status kiln_stream_open(kiln_connection *connection, kiln_stream **stream);
/* Waits for its calls in flight. Takes NULL. */
void kiln_stream_close(kiln_stream *stream);

/*
 * Runs a program and waits. Each output's name picks a result. `timings` may be NULL. Wherever a
 * program is taken, a lone name that is no input's names an operator.
 */
kiln_status kiln_run(kiln_stream *stream, const char *program, const kiln_arg *inputs,
                     size_t input_count, const kiln_arg *outputs, size_t output_count,
                     kiln_timings *timings);
/* The same for one result. An output with no name is `out`. */
kiln_status kiln_transform(kiln_stream *stream, const char *expression, const kiln_arg *inputs,
                           size_t input_count, const kiln_arg *output, kiln_timings *timings);
/* Runs `op(expression)`, over all axes. With one input, `expression` may be NULL. */
kiln_status kiln_reduce(kiln_stream *stream, const char *op, const char *expression,
                        const kiln_arg *inputs, size_t input_count, const kiln_arg *output,
                        kiln_timings *timings);

/*
 * Fills in the dtype, shape and C-contiguous strides of results, and runs nothing. Array inputs
 * need no buffer or data here. On entry, `*count` says how many of `results` are named; with 0,
 * it gets the default results and their number, and the names last until the stream's next
 * kiln_describe(). `results` has room for `capacity`, and results[0].size is set.
 */
kiln_status kiln_describe(kiln_stream *stream, const char *program, const kiln_arg *inputs,
                          size_t input_count, kiln_arg *results, size_t capacity, size_t *count);
/*
 * Readies a call, so that running it asks the daemon nothing more, and fills in each output that
 * has KILN_NO_DTYPE as kiln_describe() would. Arrays need no buffer or data here. It costs little
 * where the stream has prepared the like before, so it is the quick way to the shapes of new
 * results. `timings` may be NULL.
 */
kiln_status kiln_prepare(kiln_stream *stream, const char *program, const kiln_arg *inputs,
                         size_t input_count, kiln_arg *outputs, size_t output_count,
                         kiln_timings *timings);
/*
 * After a kiln_describe() or kiln_prepare() that succeeded: whether other values of the ints and
 * bools may give other shapes, as they do in `x[:t]`.
 */
int kiln_sized_by_scalars(const kiln_stream *stream);

/*
 * The length of a result such as `y = x[mask]` depends on the data. Its described shape[0] is a
 * capacity. A call fills the first rows, and must also have the int64 output "len(y)", which says
 * how many. An output may have fewer rows than the capacity; the call fails if they are too few.
 *
 * After a kiln_describe() or kiln_prepare() that succeeded: -1 if that result's shape is fixed.
 * Otherwise the number of the first result with the same length, so that one "len()" serves both.
 */
int kiln_selected_with(const kiln_stream *stream, size_t result);
/*
 * Likewise: whether the program has a value, such as `repeat(x, counts)`, whose length nothing
 * bounds. The int input KILN_CAPACITY then does, or else 65536, and a call that needs more fails.
 * But one with the int64 output KILN_CAPACITY is told what it needs. If that is more than it was
 * given, its other outputs are undefined, and with more room it may ask for more again.
 */
int kiln_takes_capacity(const kiln_stream *stream);
#define KILN_CAPACITY "capacity()"

typedef uint64_t kiln_ticket;

/*
 * Starts a call. It takes no streamed arrays. Outputs in ordinary memory are written by
 * kiln_wait(). A result is kept until it is waited for, which happens once.
 */
kiln_status kiln_submit(kiln_stream *stream, const char *program, const kiln_arg *inputs,
                        size_t input_count, const kiln_arg *outputs, size_t output_count,
                        kiln_ticket *ticket);
/* Gives the call's status, or KILN_TIMEOUT. A timeout of 0 only looks. */
kiln_status kiln_wait(kiln_stream *stream, kiln_ticket ticket, int64_t timeout_us,
                      kiln_timings *timings);
/*
 * Launches no more of a submitted call, which must still be waited for. It then gives
 * KILN_CANCELLED, with its outputs undefined; or its own status, if all of it had been launched.
 */
kiln_status kiln_cancel(kiln_stream *stream, kiln_ticket ticket);
/*
 * Each later call on the stream is stopped in the same way, with KILN_EXPIRED, `after_us` after it
 * began. KILN_FOREVER, the default, gives calls no deadline.
 */
kiln_status kiln_set_deadline(kiln_stream *stream, int64_t after_us);
/*
 * For an event loop. After kiln_wait() has timed out, it becomes readable when the call may have
 * finished; then wait again. It stays the same for the stream's life, and the stream closes it.
 */
int kiln_stream_fd(kiln_stream *stream);

/* ---- Operators ---- */

/* These three are valid during the callback. A string that does not apply is empty. */

typedef struct kiln_parameter_info {
    const char *name;
    const char *meaning;
    /* The remaining fields are empty for an output. */
    const char *kind;     /* "array", "array or number", "float", "int" or "bool" */
    const char *fallback; /* its default, as a program would write it; "None" if it has no value */
    const char *dtypes;   /* "bool, any integer, float32" */
    const char *shape;    /* "(..., rows, n)" */
} kiln_parameter_info;

typedef struct kiln_form_info {
    const char *given; /* the optional parameters that it is for, with spaces between */
    const char *program;
} kiln_form_info;

typedef struct kiln_operator_info {
    const char *name;
    const char *aliases; /* with spaces between */
    const char *family;
    const char *summary;
    const char *example; /* what follows `kiln run NAME` */
    const char *absence; /* why the device cannot run it */
    size_t parameter_count;
    const kiln_parameter_info *const *parameters;
    size_t output_count;
    const kiln_parameter_info *const *outputs;
    size_t form_count;
    const kiln_form_info *const *forms; /* the first whose parameters are all given is run */
} kiln_operator_info;

/* The operator of that name or alias, or with NULL all. It may make the worker load libraries. */
kiln_status kiln_list_operators(kiln_stream *stream, const char *name,
                                void (*each)(void *context, const kiln_operator_info *info),
                                void *context);

/* ---- Measuring ---- */

/*
 * Runs a call on views `count` times, each alone on the device with cold caches, and stores each
 * run's device time. With a NULL program, times the device's own copy of one contiguous input to
 * one output instead. A check that would fail the call fails this too.
 */
kiln_status kiln_measure(kiln_stream *stream, const char *program, const kiln_arg *inputs,
                         size_t input_count, const kiln_arg *outputs, size_t output_count,
                         double *samples_us, size_t count);
/*
 * A GPU interprets a new program until its kernels are worth compiling. This has them compiled now,
 * for the calls that the stream has made or prepared, and waits for that and for the interpreter.
 * It gives KILN_TIMEOUT if they are not ready in time. A call that goes in pieces is covered only
 * after it has been made.
 */
kiln_status kiln_finish_compiling(kiln_stream *stream, int64_t timeout_us);
/* Overrides the tuning policy for the stream's later calls; NULL goes back to it. */
kiln_status kiln_force_variant(kiln_stream *stream, const char *variant);
/* The variant that a call runs and its generated source. They last until the next such call. */
kiln_status kiln_explain(kiln_stream *stream, const char *program, const kiln_arg *inputs,
                         size_t input_count, const kiln_arg *outputs, size_t output_count,
                         const char **variant, const char **source);

/* ---- Named arrays ---- */

/*
 * Keeps a view of a device buffer under its name, replacing any old array. `group` may be NULL.
 * From then on, a call that writes to that buffer overlaps no other call that uses it.
 */
kiln_status kiln_publish(kiln_connection *connection, const kiln_arg *view, const char *group);
/* Fills all of `view` but its `size` and `name`. The caller releases view->buffer. */
kiln_status kiln_open_named(kiln_connection *connection, const char *name, kiln_arg *view);
kiln_status kiln_remove_named(kiln_connection *connection, const char *name);

/* Valid during the callback. */
typedef struct kiln_named_info {
    const char *name; /* as kiln_open_named() takes it: NAME, or another user's USER/NAME */
    const char *owner;
    const char *group; /* empty if it is private */
    const char *device;
    kiln_dtype dtype;
    uint32_t ndim;
    int64_t shape[KILN_MAX_DIMS];
} kiln_named_info;

kiln_status kiln_list_named(kiln_connection *connection,
                            void (*each)(void *context, const kiln_named_info *array),
                            void *context);

/* ---- The daemon ---- */

typedef struct kiln_device_info {
    const char *name;
    const char *model;
    const char *uuid;
    const char *state;  /* "starting", "ready", "restarting" or "failed" */
    const char *detail; /* why it is not ready */
    uint32_t worker_pid;
    uint32_t restarts;
    uint32_t connections;
    uint64_t memory_bytes;
    uint64_t device_bytes; /* in device buffers */
    uint64_t host_bytes;   /* in host buffers */
} kiln_device_info;

/* Valid during the callback. */
typedef struct kiln_daemon_info {
    const char *version;
    uint32_t pid;
    uint64_t uptime_seconds;
    size_t device_count;
    const kiln_device_info *const *devices;
} kiln_daemon_info;

kiln_status kiln_daemon_status(kiln_connection *connection,
                               void (*report)(void *context, const kiln_daemon_info *daemon),
                               void *context);

typedef enum kiln_scope {
    KILN_OF_DEVICE = 1,
    KILN_OF_USER = 2, /* on all devices */
    KILN_OF_CONNECTION = 3
} kiln_scope;

#define KILN_WAIT_CLASSES 7

/* Valid during the callback. Fields that do not apply to the scope are empty or 0. */
typedef struct kiln_usage_info {
    kiln_scope scope;
    const char *device;
    uint32_t uid;
    const char *user;
    uint64_t connection; /* a number that the daemon never reuses */
    uint32_t pid;
    const char *process; /* what the client calls itself */

    uint64_t connections;
    uint64_t named_arrays;
    uint64_t device_bytes;
    uint64_t host_bytes;

    /* These only grow while the daemon runs. */
    uint64_t calls; /* that have ended; each piece of a streamed call is one */
    uint64_t failed_calls;
    uint64_t device_ns;
    uint64_t queue_ns;
    uint64_t calls_by_wait[KILN_WAIT_CLASSES]; /* queued up to 10 us, 100 us ... 1 s, and longer */
} kiln_usage_info;

/* Lists devices, users and your own connections. An administrator sees all connections. */
kiln_status kiln_list_usage(kiln_connection *connection,
                            void (*each)(void *context, const kiln_usage_info *usage),
                            void *context);

/* For root and the daemon's own user. Returns once the daemon has gone. */
kiln_status kiln_daemon_stop(kiln_connection *connection);

#ifdef __cplusplus
}
#endif

#endif
