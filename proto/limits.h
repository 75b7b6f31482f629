/* Fixed limits that clients, kilnd and the workers all enforce. */
#ifndef KILN_PROTO_LIMITS_H
#define KILN_PROTO_LIMITS_H

enum {
    LIMIT_DIMS = 8,
    LIMIT_INPUTS = 40,   /* in a call's record: its arrays, and its scalars if they fit too */
    LIMIT_SCALARS = 512, /* of one call */
    LIMIT_VALUES = LIMIT_INPUTS + LIMIT_SCALARS, /* inputs of both kinds */
    LIMIT_OUTPUTS = 16,
    LIMIT_ARGUMENTS = LIMIT_INPUTS + LIMIT_OUTPUTS,
    LIMIT_NAME_BYTES = 128,   /* of an argument or a named array */
    LIMIT_PROCESS_BYTES = 63, /* of the name that a client gives itself; the rest is cut */
    LIMIT_PROGRAM_BYTES = 65536,
    LIMIT_PROGRAM_NESTING = 200,
    LIMIT_MESSAGE_BYTES = 131072,
    LIMIT_STREAM_PLANS = 256, /* plans that one stream may keep prepared */
    LIMIT_CONNECTION_BUFFERS = 4096,
    LIMIT_CONNECTION_STREAMS = 256,
};

/* An input that bounds the lengths of values such as repeat(x, counts), and a result that says what
   it has to be. No name in a program can be the same. */
#define CAPACITY_NAME "capacity()"
enum {
    CAPACITY_DEFAULT = 65536
};

#endif
