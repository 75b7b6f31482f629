/* Loops over bool and the integers up to 64 bits. */
#include "daemon/cpu/loops/define.h"

#define TYPE_NAME bits8
#define TYPE uint8_t
#define PROMOTED uint32_t
#include "daemon/cpu/loops/modular.inc"

#define TYPE_NAME int8
#define TYPE int8_t
#define PROMOTED uint32_t
#include "daemon/cpu/loops/integer.inc"

#define TYPE_NAME uint8
#define TYPE uint8_t
#define PROMOTED uint32_t
#include "daemon/cpu/loops/integer.inc"

#define TYPE_NAME bits16
#define TYPE uint16_t
#define PROMOTED uint32_t
#include "daemon/cpu/loops/modular.inc"

#define TYPE_NAME int16
#define TYPE int16_t
#define PROMOTED uint32_t
#include "daemon/cpu/loops/integer.inc"

#define TYPE_NAME uint16
#define TYPE uint16_t
#define PROMOTED uint32_t
#include "daemon/cpu/loops/integer.inc"

#define TYPE_NAME bits32
#define TYPE uint32_t
#define PROMOTED uint32_t
#include "daemon/cpu/loops/modular.inc"

#define TYPE_NAME int32
#define TYPE int32_t
#define PROMOTED uint32_t
#include "daemon/cpu/loops/integer.inc"

#define TYPE_NAME uint32
#define TYPE uint32_t
#define PROMOTED uint32_t
#include "daemon/cpu/loops/integer.inc"

#define TYPE_NAME bits64
#define TYPE uint64_t
#define PROMOTED uint64_t
#include "daemon/cpu/loops/modular.inc"

#define TYPE_NAME int64
#define TYPE int64_t
#define PROMOTED uint64_t
#include "daemon/cpu/loops/integer.inc"

#define TYPE_NAME uint64
#define TYPE uint64_t
#define PROMOTED uint64_t
#include "daemon/cpu/loops/integer.inc"

UNARY(bool_load, uint8_t, uint8_t, a != 0)
UNARY(bool_invert, uint8_t, uint8_t, a == 0)

static inline uint64_t philox_of(uint64_t counter, uint32_t key)
{
    uint32_t first = (uint32_t)counter, second = (uint32_t)(counter >> 32);
#pragma GCC unroll 10
    for (int round = 0; round < 10; round++, key += 0x9e3779b9) {
        uint64_t product = (uint64_t)first * 0xd256d193;
        first = (uint32_t)(product >> 32) ^ key ^ second;
        second = (uint32_t)product;
    }
    return (uint64_t)second << 32 | first;
}

BINARY(philox, uint64_t, uint64_t, philox_of(a, (uint32_t)b))

void FOR_ISA(install_integers)(struct loops *loops)
{
    /* Once loaded, a bool is a uint8 that holds 0 or 1. */
    bits8_install(loops, DTYPE_BOOL);
    uint8_install(loops, DTYPE_BOOL);
    loops->element[OP_LOAD][DTYPE_BOOL] = bool_load;
    loops->element[OP_INVERT][DTYPE_BOOL] = bool_invert;

    bits8_install(loops, DTYPE_INT8);
    int8_install(loops, DTYPE_INT8);
    bits8_install(loops, DTYPE_UINT8);
    uint8_install(loops, DTYPE_UINT8);

    bits16_install(loops, DTYPE_INT16);
    int16_install(loops, DTYPE_INT16);
    bits16_install(loops, DTYPE_UINT16);
    uint16_install(loops, DTYPE_UINT16);

    bits32_install(loops, DTYPE_INT32);
    int32_install(loops, DTYPE_INT32);
    bits32_install(loops, DTYPE_UINT32);
    uint32_install(loops, DTYPE_UINT32);

    bits64_install(loops, DTYPE_INT64);
    int64_install(loops, DTYPE_INT64);
    bits64_install(loops, DTYPE_UINT64);
    uint64_install(loops, DTYPE_UINT64);
    loops->element[OP_PHILOX][DTYPE_UINT64] = philox;
}
