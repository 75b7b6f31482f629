/* Element types, scalar values and array layouts, as all sides see them. */
#ifndef KILN_PROTO_DTYPE_H
#define KILN_PROTO_DTYPE_H

#include "proto/limits.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

__extension__ typedef __int128 int128_t;
__extension__ typedef unsigned __int128 uint128_t;

/* The numbers travel on the wire and equal those of the public kiln_dtype. */
enum dtype {
    DTYPE_NONE = 0,
    DTYPE_BOOL,
    DTYPE_INT8,
    DTYPE_INT16,
    DTYPE_INT32,
    DTYPE_INT64,
    DTYPE_INT128,
    DTYPE_UINT8,
    DTYPE_UINT16,
    DTYPE_UINT32,
    DTYPE_UINT64,
    DTYPE_FLOAT8_E4M3FN,
    DTYPE_FLOAT8_E5M2,
    DTYPE_FLOAT16,
    DTYPE_BFLOAT16,
    DTYPE_FLOAT32,
    DTYPE_FLOAT64,
    DTYPE_COMPLEX64,
    DTYPE_COMPLEX128,
    DTYPE_COUNT
};

enum dtype_kind {
    KIND_BOOL,
    KIND_SIGNED,
    KIND_UNSIGNED,
    KIND_FLOAT,
    KIND_COMPLEX
};

/* One value of any dtype, in the bytes that an array element has; unused bytes are zero. */
union scalar {
    uint64_t words[2];
    bool b;
    int8_t i8;
    int16_t i16;
    int32_t i32;
    int64_t i64;
    int128_t i128;
    uint8_t u8;
    uint16_t u16;
    uint32_t u32;
    uint64_t u64;
    float f32;
    double f64;
    float c64[2];
    double c128[2];
};

struct layout {
    enum dtype dtype;
    uint32_t rank;
    int64_t shape[LIMIT_DIMS];
    int64_t strides[LIMIT_DIMS]; /* in bytes, as NumPy's are */
};

bool dtype_is_valid(uint32_t number);
/* DTYPE_NONE where the `length` bytes at `name` spell no dtype. */
enum dtype dtype_from_name(const char *name, size_t length);

/* These take a valid dtype. */
const char *dtype_name(enum dtype dtype);
uint32_t dtype_size(enum dtype dtype);
enum dtype_kind dtype_kind(enum dtype dtype);
bool dtype_is_integer(enum dtype dtype);
/* float32 for the narrower floats, which are only ever stored; otherwise `dtype` itself. */
enum dtype dtype_computed_as(enum dtype dtype);

#endif
