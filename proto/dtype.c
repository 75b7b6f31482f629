#include "proto/dtype.h"

#include <string.h>

static const struct {
    const char *name;
    uint32_t size;
    enum dtype_kind kind;
} dtypes[DTYPE_COUNT] = {
    [DTYPE_BOOL] = {"bool", 1, KIND_BOOL},
    [DTYPE_INT8] = {"int8", 1, KIND_SIGNED},
    [DTYPE_INT16] = {"int16", 2, KIND_SIGNED},
    [DTYPE_INT32] = {"int32", 4, KIND_SIGNED},
    [DTYPE_INT64] = {"int64", 8, KIND_SIGNED},
    [DTYPE_INT128] = {"int128", 16, KIND_SIGNED},
    [DTYPE_UINT8] = {"uint8", 1, KIND_UNSIGNED},
    [DTYPE_UINT16] = {"uint16", 2, KIND_UNSIGNED},
    [DTYPE_UINT32] = {"uint32", 4, KIND_UNSIGNED},
    [DTYPE_UINT64] = {"uint64", 8, KIND_UNSIGNED},
    [DTYPE_FLOAT8_E4M3FN] = {"float8_e4m3fn", 1, KIND_FLOAT},
    [DTYPE_FLOAT8_E5M2] = {"float8_e5m2", 1, KIND_FLOAT},
    [DTYPE_FLOAT16] = {"float16", 2, KIND_FLOAT},
    [DTYPE_BFLOAT16] = {"bfloat16", 2, KIND_FLOAT},
    [DTYPE_FLOAT32] = {"float32", 4, KIND_FLOAT},
    [DTYPE_FLOAT64] = {"float64", 8, KIND_FLOAT},
    [DTYPE_COMPLEX64] = {"complex64", 8, KIND_COMPLEX},
    [DTYPE_COMPLEX128] = {"complex128", 16, KIND_COMPLEX},
};

bool dtype_is_valid(uint32_t number)
{
    return number > DTYPE_NONE && number < DTYPE_COUNT;
}

enum dtype dtype_from_name(const char *name, size_t length)
{
    for (enum dtype dtype = DTYPE_BOOL; dtype < DTYPE_COUNT; dtype++) {
        if (strlen(dtypes[dtype].name) == length && memcmp(dtypes[dtype].name, name, length) == 0)
            return dtype;
    }
    return DTYPE_NONE;
}

const char *dtype_name(enum dtype dtype)
{
    return dtypes[dtype].name;
}

uint32_t dtype_size(enum dtype dtype)
{
    return dtypes[dtype].size;
}

enum dtype_kind dtype_kind(enum dtype dtype)
{
    return dtypes[dtype].kind;
}

bool dtype_is_integer(enum dtype dtype)
{
    return dtypes[dtype].kind == KIND_SIGNED || dtypes[dtype].kind == KIND_UNSIGNED;
}

enum dtype dtype_computed_as(enum dtype dtype)
{
    return dtypes[dtype].kind == KIND_FLOAT && dtypes[dtype].size < 4 ? DTYPE_FLOAT32 : dtype;
}
