/* What compiled programs rely on. It builds only while all of it holds; lines are only added. */
#include "client/kiln.h"
#include "proto/dtype.h"
#include "proto/guard.h"
#include "proto/ring.h"
#include "proto/tier.h"

#define VALUE(name, value) _Static_assert((name) == (value), #name " has changed")
#define AT_LEAST(name, value) _Static_assert((name) >= (value), #name " has shrunk")
/* A public number, and the daemon's name for it on the wire. */
#define SHARED(name, inner, value) \
    VALUE(name, value);            \
    VALUE(inner, value)
#define TYPE(name, type) \
    _Static_assert(__builtin_types_compatible_p(__typeof__(name), type), #name " has changed")
#define FIELD(whole, member, type, offset) \
    TYPE(((whole *)0)->member, type);      \
    VALUE(offsetof(whole, member), offset)

/* ---- kiln.h ---- */

VALUE(KILN_MAX_DIMS, 8);
AT_LEAST(KILN_MAX_INPUTS, 40);
AT_LEAST(KILN_MAX_SCALARS, 512);
AT_LEAST(KILN_MAX_OUTPUTS, 16);
AT_LEAST(KILN_MAX_IN_FLIGHT, 64);
AT_LEAST(KILN_MAX_UNWAITED, 65536);
AT_LEAST(KILN_MAX_SUBMIT_BYTES, 4096);
VALUE(KILN_FOREVER, -1);
VALUE(KILN_WAIT_CLASSES, 7);

SHARED(KILN_OK, STATUS_OK, 0);
SHARED(KILN_INVALID, STATUS_INVALID, 1);
SHARED(KILN_PROGRAM, STATUS_PROGRAM, 2);
SHARED(KILN_LIMIT, STATUS_LIMIT, 3);
SHARED(KILN_NO_MEMORY, STATUS_NO_MEMORY, 4);
SHARED(KILN_NOT_FOUND, STATUS_NOT_FOUND, 5);
SHARED(KILN_DENIED, STATUS_DENIED, 6);
SHARED(KILN_NO_DAEMON, STATUS_NO_DAEMON, 7);
SHARED(KILN_DISCONNECTED, STATUS_DISCONNECTED, 8);
SHARED(KILN_WORKER_LOST, STATUS_WORKER_LOST, 9);
SHARED(KILN_DEVICE, STATUS_DEVICE, 10);
SHARED(KILN_PROTOCOL, STATUS_PROTOCOL, 11);
SHARED(KILN_TIMEOUT, STATUS_TIMEOUT, 12);
SHARED(KILN_FORKED, STATUS_FORKED, 13);
SHARED(KILN_SYSTEM, STATUS_SYSTEM, 14);
SHARED(KILN_CANCELLED, STATUS_CANCELLED, 15);
SHARED(KILN_EXPIRED, STATUS_EXPIRED, 16);

SHARED(KILN_NO_DTYPE, DTYPE_NONE, 0);
SHARED(KILN_BOOL, DTYPE_BOOL, 1);
SHARED(KILN_INT8, DTYPE_INT8, 2);
SHARED(KILN_INT16, DTYPE_INT16, 3);
SHARED(KILN_INT32, DTYPE_INT32, 4);
SHARED(KILN_INT64, DTYPE_INT64, 5);
SHARED(KILN_INT128, DTYPE_INT128, 6);
SHARED(KILN_UINT8, DTYPE_UINT8, 7);
SHARED(KILN_UINT16, DTYPE_UINT16, 8);
SHARED(KILN_UINT32, DTYPE_UINT32, 9);
SHARED(KILN_UINT64, DTYPE_UINT64, 10);
SHARED(KILN_FLOAT8_E4M3FN, DTYPE_FLOAT8_E4M3FN, 11);
SHARED(KILN_FLOAT8_E5M2, DTYPE_FLOAT8_E5M2, 12);
SHARED(KILN_FLOAT16, DTYPE_FLOAT16, 13);
SHARED(KILN_BFLOAT16, DTYPE_BFLOAT16, 14);
SHARED(KILN_FLOAT32, DTYPE_FLOAT32, 15);
SHARED(KILN_FLOAT64, DTYPE_FLOAT64, 16);
SHARED(KILN_COMPLEX64, DTYPE_COMPLEX64, 17);
SHARED(KILN_COMPLEX128, DTYPE_COMPLEX128, 18);

VALUE(KILN_ON_HOST, 1);
VALUE(KILN_ON_DEVICE, 2);

VALUE(KILN_ARG_VIEW, 1);
VALUE(KILN_ARG_MEMORY, 2);
VALUE(KILN_ARG_STREAMED, 3);
VALUE(KILN_ARG_BOOL, 4);
VALUE(KILN_ARG_INT, 5);
VALUE(KILN_ARG_FLOAT, 6);
VALUE(KILN_ARG_COMPLEX, 7);
VALUE(KILN_STRIDED, 1);
VALUE(KILN_BYTE_SWAPPED, 2);
VALUE(KILN_REORDERED, 4);
VALUE(__builtin_strcmp(KILN_CAPACITY, "capacity()"), 0);

VALUE(KILN_OF_DEVICE, 1);
VALUE(KILN_OF_USER, 2);
VALUE(KILN_OF_CONNECTION, 3);

FIELD(kiln_options, size, size_t, 0);
FIELD(kiln_options, socket, const char *, 8);
FIELD(kiln_options, device, const char *, 16);
FIELD(kiln_options, daemon, const char *, 24);
FIELD(kiln_options, spin_us, int64_t, 32);
FIELD(kiln_options, waiting, kiln_waiting_fn *, 40);
FIELD(kiln_options, waiting_context, void *, 48);
FIELD(kiln_options, waiting_thread, int64_t, 56);
FIELD(kiln_options, whole_call_bytes, uint64_t, 64);

FIELD(kiln_arg, size, size_t, 0);
FIELD(kiln_arg, name, const char *, 8);
FIELD(kiln_arg, kind, kiln_arg_kind, 16);
FIELD(kiln_arg, dtype, kiln_dtype, 20);
FIELD(kiln_arg, ndim, uint32_t, 24);
FIELD(kiln_arg, shape, int64_t[8], 32);
FIELD(kiln_arg, strides, int64_t[8], 96);
FIELD(kiln_arg, buffer, kiln_buffer *, 160);
FIELD(kiln_arg, offset, uint64_t, 168);
FIELD(kiln_arg, data, void *, 176);
FIELD(kiln_arg, transfer, kiln_transfer_fn *, 184);
FIELD(kiln_arg, integer, uint64_t[2], 192);
FIELD(kiln_arg, real, double, 208);
FIELD(kiln_arg, imag, double, 216);
FIELD(kiln_arg, flags, uint64_t, 224);

FIELD(kiln_timings, size, size_t, 0);
FIELD(kiln_timings, queue_us, double, 8);
FIELD(kiln_timings, compile_us, double, 16);
FIELD(kiln_timings, transfer_us, double, 24);
FIELD(kiln_timings, kernel_us, double, 32);
FIELD(kiln_timings, total_us, double, 40);
FIELD(kiln_timings, bytes, uint64_t, 48);
FIELD(kiln_timings, tiers, uint64_t, 56);
SHARED(KILN_COMPILED, TIER_COMPILED, 1);
SHARED(KILN_INTERPRETED, TIER_INTERPRETED, 2);
SHARED(KILN_RESIDENT, TIER_RESIDENT, 4);

FIELD(kiln_parameter_info, name, const char *, 0);
FIELD(kiln_parameter_info, meaning, const char *, 8);
FIELD(kiln_parameter_info, kind, const char *, 16);
FIELD(kiln_parameter_info, fallback, const char *, 24);
FIELD(kiln_parameter_info, dtypes, const char *, 32);
FIELD(kiln_parameter_info, shape, const char *, 40);

FIELD(kiln_form_info, given, const char *, 0);
FIELD(kiln_form_info, program, const char *, 8);

FIELD(kiln_operator_info, name, const char *, 0);
FIELD(kiln_operator_info, aliases, const char *, 8);
FIELD(kiln_operator_info, family, const char *, 16);
FIELD(kiln_operator_info, summary, const char *, 24);
FIELD(kiln_operator_info, example, const char *, 32);
FIELD(kiln_operator_info, absence, const char *, 40);
FIELD(kiln_operator_info, parameter_count, size_t, 48);
FIELD(kiln_operator_info, parameters, const kiln_parameter_info *const *, 56);
FIELD(kiln_operator_info, output_count, size_t, 64);
FIELD(kiln_operator_info, outputs, const kiln_parameter_info *const *, 72);
FIELD(kiln_operator_info, form_count, size_t, 80);
FIELD(kiln_operator_info, forms, const kiln_form_info *const *, 88);

FIELD(kiln_named_info, name, const char *, 0);
FIELD(kiln_named_info, owner, const char *, 8);
FIELD(kiln_named_info, group, const char *, 16);
FIELD(kiln_named_info, device, const char *, 24);
FIELD(kiln_named_info, dtype, kiln_dtype, 32);
FIELD(kiln_named_info, ndim, uint32_t, 36);
FIELD(kiln_named_info, shape, int64_t[8], 40);

FIELD(kiln_device_info, name, const char *, 0);
FIELD(kiln_device_info, model, const char *, 8);
FIELD(kiln_device_info, uuid, const char *, 16);
FIELD(kiln_device_info, state, const char *, 24);
FIELD(kiln_device_info, detail, const char *, 32);
FIELD(kiln_device_info, worker_pid, uint32_t, 40);
FIELD(kiln_device_info, restarts, uint32_t, 44);
FIELD(kiln_device_info, connections, uint32_t, 48);
FIELD(kiln_device_info, memory_bytes, uint64_t, 56);
FIELD(kiln_device_info, device_bytes, uint64_t, 64);
FIELD(kiln_device_info, host_bytes, uint64_t, 72);

FIELD(kiln_daemon_info, version, const char *, 0);
FIELD(kiln_daemon_info, pid, uint32_t, 8);
FIELD(kiln_daemon_info, uptime_seconds, uint64_t, 16);
FIELD(kiln_daemon_info, device_count, size_t, 24);
FIELD(kiln_daemon_info, devices, const kiln_device_info *const *, 32);

FIELD(kiln_usage_info, scope, kiln_scope, 0);
FIELD(kiln_usage_info, device, const char *, 8);
FIELD(kiln_usage_info, uid, uint32_t, 16);
FIELD(kiln_usage_info, user, const char *, 24);
FIELD(kiln_usage_info, connection, uint64_t, 32);
FIELD(kiln_usage_info, pid, uint32_t, 40);
FIELD(kiln_usage_info, process, const char *, 48);
FIELD(kiln_usage_info, connections, uint64_t, 56);
FIELD(kiln_usage_info, named_arrays, uint64_t, 64);
FIELD(kiln_usage_info, device_bytes, uint64_t, 72);
FIELD(kiln_usage_info, host_bytes, uint64_t, 80);
FIELD(kiln_usage_info, calls, uint64_t, 88);
FIELD(kiln_usage_info, failed_calls, uint64_t, 96);
FIELD(kiln_usage_info, device_ns, uint64_t, 104);
FIELD(kiln_usage_info, queue_ns, uint64_t, 112);
FIELD(kiln_usage_info, calls_by_wait, uint64_t[7], 120);

TYPE(kiln_ticket, uint64_t);
TYPE(kiln_transfer_fn, int(void *, uint64_t, uint64_t, void *));
TYPE(kiln_version, const char *(void));
TYPE(kiln_status_name, const char *(kiln_status));
TYPE(kiln_dtype_name, const char *(kiln_dtype));
TYPE(kiln_dtype_size, size_t(kiln_dtype));
TYPE(kiln_dtype_from_name, kiln_dtype(const char *));
TYPE(kiln_connect, kiln_status(const kiln_options *, kiln_connection **));
TYPE(kiln_close, void(kiln_connection *));
TYPE(kiln_error, const char *(kiln_connection *));
TYPE(kiln_waiting_fn, int(void *, int64_t));
TYPE(kiln_trim, kiln_status(kiln_connection *, int64_t));
TYPE(kiln_device, const char *(const kiln_connection *));
TYPE(kiln_device_model, const char *(const kiln_connection *));
TYPE(kiln_device_uuid, const char *(const kiln_connection *));
TYPE(kiln_socket, const char *(const kiln_connection *));
TYPE(kiln_started_daemon, int(const kiln_connection *));
TYPE(kiln_buffer_create, kiln_status(kiln_connection *, kiln_place, uint64_t, kiln_buffer **));
TYPE(kiln_buffer_attach, kiln_status(kiln_connection *, int, kiln_buffer **));
TYPE(kiln_buffer_release, void(kiln_buffer *));
TYPE(kiln_buffer_size, uint64_t(const kiln_buffer *));
TYPE(kiln_buffer_data, void *(const kiln_buffer *));
TYPE(kiln_buffer_fd, int(const kiln_buffer *));
TYPE(kiln_buffer_export, kiln_status(kiln_buffer *, int *));
TYPE(kiln_write, kiln_status(kiln_stream *, kiln_buffer *, uint64_t, const void *, uint64_t));
TYPE(kiln_read, kiln_status(kiln_stream *, kiln_buffer *, uint64_t, void *, uint64_t));
TYPE(kiln_arg_of, kiln_arg(const char *, kiln_arg_kind, kiln_dtype, uint32_t, const int64_t *));
TYPE(kiln_array, kiln_arg(const char *, kiln_buffer *, kiln_dtype, uint32_t, const int64_t *));
TYPE(kiln_vector, kiln_arg(const char *, kiln_buffer *, kiln_dtype, int64_t));
TYPE(kiln_memory, kiln_arg(const char *, const void *, kiln_dtype, uint32_t, const int64_t *));
TYPE(kiln_value, kiln_arg(const char *, void *, kiln_dtype));
TYPE(kiln_streamed,
     kiln_arg(const char *, kiln_transfer_fn *, void *, kiln_dtype, uint32_t, const int64_t *));
TYPE(kiln_int, kiln_arg(const char *, int64_t));
TYPE(kiln_bool, kiln_arg(const char *, int));
TYPE(kiln_float, kiln_arg(const char *, double));
TYPE(kiln_complex, kiln_arg(const char *, double, double));
TYPE(kiln_stream_open, kiln_status(kiln_connection *, kiln_stream **));
TYPE(kiln_stream_close, void(kiln_stream *));
TYPE(kiln_run, kiln_status(kiln_stream *, const char *, const kiln_arg *, size_t, const kiln_arg *,
                           size_t, kiln_timings *));
TYPE(kiln_transform, kiln_status(kiln_stream *, const char *, const kiln_arg *, size_t,
                                 const kiln_arg *, kiln_timings *));
TYPE(kiln_reduce, kiln_status(kiln_stream *, const char *, const char *, const kiln_arg *, size_t,
                              const kiln_arg *, kiln_timings *));
TYPE(kiln_prepare, kiln_status(kiln_stream *, const char *, const kiln_arg *, size_t, kiln_arg *,
                               size_t, kiln_timings *));
TYPE(kiln_sized_by_scalars, int(const kiln_stream *));
TYPE(kiln_selected_with, int(const kiln_stream *, size_t));
TYPE(kiln_takes_capacity, int(const kiln_stream *));
TYPE(kiln_finish_compiling, kiln_status(kiln_stream *, int64_t));
TYPE(kiln_describe, kiln_status(kiln_stream *, const char *, const kiln_arg *, size_t, kiln_arg *,
                                size_t, size_t *));
TYPE(kiln_submit, kiln_status(kiln_stream *, const char *, const kiln_arg *, size_t,
                              const kiln_arg *, size_t, kiln_ticket *));
TYPE(kiln_wait, kiln_status(kiln_stream *, kiln_ticket, int64_t, kiln_timings *));
TYPE(kiln_cancel, kiln_status(kiln_stream *, kiln_ticket));
TYPE(kiln_set_deadline, kiln_status(kiln_stream *, int64_t));
TYPE(kiln_stream_fd, int(kiln_stream *));
TYPE(kiln_list_operators, kiln_status(kiln_stream *, const char *,
                                      void (*)(void *, const kiln_operator_info *), void *));
TYPE(kiln_measure, kiln_status(kiln_stream *, const char *, const kiln_arg *, size_t,
                               const kiln_arg *, size_t, double *, size_t));
TYPE(kiln_force_variant, kiln_status(kiln_stream *, const char *));
TYPE(kiln_explain, kiln_status(kiln_stream *, const char *, const kiln_arg *, size_t,
                               const kiln_arg *, size_t, const char **, const char **));
TYPE(kiln_publish, kiln_status(kiln_connection *, const kiln_arg *, const char *));
TYPE(kiln_open_named, kiln_status(kiln_connection *, const char *, kiln_arg *));
TYPE(kiln_remove_named, kiln_status(kiln_connection *, const char *));
TYPE(kiln_list_named,
     kiln_status(kiln_connection *, void (*)(void *, const kiln_named_info *), void *));
TYPE(kiln_daemon_status,
     kiln_status(kiln_connection *, void (*)(void *, const kiln_daemon_info *), void *));
TYPE(kiln_list_usage,
     kiln_status(kiln_connection *, void (*)(void *, const kiln_usage_info *), void *));
TYPE(kiln_daemon_stop, kiln_status(kiln_connection *));

/* ---- The protocol, besides its schema ---- */

AT_LEAST(LIMIT_DIMS, 8);
AT_LEAST(LIMIT_INPUTS, 40);
AT_LEAST(LIMIT_OUTPUTS, 16);
AT_LEAST(LIMIT_NAME_BYTES, 128);
AT_LEAST(LIMIT_PROCESS_BYTES, 63);
AT_LEAST(LIMIT_PROGRAM_BYTES, 65536);
AT_LEAST(LIMIT_PROGRAM_NESTING, 200);
VALUE(LIMIT_MESSAGE_BYTES, 131072);
AT_LEAST(LIMIT_STREAM_PLANS, 256);
AT_LEAST(LIMIT_CONNECTION_BUFFERS, 4096);
AT_LEAST(LIMIT_CONNECTION_STREAMS, 256);
VALUE(CALL_RUN, 1);
VALUE(CALL_PIECE, 2);
VALUE(CALL_MEASURE, 3);
VALUE(CALL_MEASURE_COPY, 4);

VALUE(sizeof(struct ring_argument), 16);
FIELD(struct ring_argument, words, uint64_t[2], 0);

VALUE(sizeof(struct ring_call), 1024);
FIELD(struct ring_call, kind, uint32_t, 0);
FIELD(struct ring_call, plan, uint32_t, 4);
FIELD(struct ring_call, piece, uint64_t, 8);
FIELD(struct ring_call, submitted_ns, uint64_t, 16);
FIELD(struct ring_call, deadline_ns, uint64_t, 24);
FIELD(struct ring_call, arguments, struct ring_argument[56], 32);

VALUE(sizeof(struct ring_result), 512);
FIELD(struct ring_result, status, uint32_t, 0);
FIELD(struct ring_result, reserved, uint32_t, 4);
FIELD(struct ring_result, tiers, uint32_t, 4);
FIELD(struct ring_result, queue_ns, uint64_t, 8);
FIELD(struct ring_result, compile_ns, uint64_t, 16);
FIELD(struct ring_result, transfer_ns, uint64_t, 24);
FIELD(struct ring_result, kernel_ns, uint64_t, 32);
FIELD(struct ring_result, finished_ns, uint64_t, 40);
FIELD(struct ring_result, message, char[448], 48);

VALUE(sizeof(struct ring_cursor), 256);
FIELD(struct ring_cursor, count, _Atomic uint64_t, 0);
FIELD(struct ring_cursor, messages, _Atomic uint64_t, 8);
FIELD(struct ring_cursor, reader_asleep, _Atomic uint32_t, 128);
FIELD(struct ring_cursor, reader_leaving, _Atomic uint32_t, 132);

VALUE(sizeof(struct ring), 98816);
FIELD(struct ring, submitted, struct ring_cursor, 0);
FIELD(struct ring, finished, struct ring_cursor, 256);
FIELD(struct ring, calls, struct ring_call[64], 512);
FIELD(struct ring, results, struct ring_result[64], 66048);

FIELD(struct ring_file, ring, struct ring, 0);
FIELD(struct ring_file, extra_scalars, struct ring_argument[64][512], 98816);

VALUE(sizeof(struct guard_step), 24);
FIELD(struct guard_step, op, uint32_t, 0);
FIELD(struct guard_step, a, uint16_t, 4);
FIELD(struct guard_step, b, uint16_t, 6);
FIELD(struct guard_step, low, int64_t, 8);
FIELD(struct guard_step, high, int64_t, 16);
VALUE(GUARD_INPUT, 1);
VALUE(GUARD_CONSTANT, 2);
VALUE(GUARD_ADD, 3);
VALUE(GUARD_SUBTRACT, 4);
VALUE(GUARD_MULTIPLY, 5);
VALUE(GUARD_FLOOR_DIVIDE, 6);
VALUE(GUARD_REMAINDER, 7);
VALUE(GUARD_MINIMUM, 8);
VALUE(GUARD_MAXIMUM, 9);
VALUE(GUARD_AND, 10);
VALUE(GUARD_NEGATIVE, 11);
VALUE(GUARD_LESS, 12);
VALUE(GUARD_LESS_EQUAL, 13);
VALUE(GUARD_EQUAL, 14);
