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

/* A grain goes through each round together, as one element's rounds wait for each other. */
LOOP_HEAD(philox)
{
    const uint32_t multiplier = 0xd256d193, key_step = 0x9e3779b9;
    for (size_t at = 0; at < count; at += LOOP_GRAIN) {
        const uint64_t *counters = (const uint64_t *)first + at;
        uint32_t low[LOOP_GRAIN], high[LOOP_GRAIN], keys[LOOP_GRAIN];
        for (size_t i = 0; i < LOOP_GRAIN; i++) {
            low[i] = (uint32_t)counters[i];
            high[i] = (uint32_t)(counters[i] >> 32);
            keys[i] = (uint32_t)((const uint64_t *)second)[at + i];
        }
        for (uint32_t round = 0; round < 10; round++) {
            for (size_t i = 0; i < LOOP_GRAIN; i++) {
                uint32_t mixed = high[i] ^ (keys[i] + round * key_step);
                high[i] = low[i] * multiplier;
                low[i] = (uint32_t)((uint64_t)low[i] * multiplier >> 32) ^ mixed;
            }
        }
        for (size_t i = 0; i < LOOP_GRAIN; i++)
            ((uint64_t *)out)[at + i] = (uint64_t)high[i] << 32 | low[i];
    }
}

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
