/* Arithmetic on float32 and float64. */
#include "daemon/cpu/loops/define.h"

#include <math.h>

#define TYPE_NAME float32
#define TYPE float
#define LIBM(name) name##f
#include "daemon/cpu/loops/float.inc"

#define TYPE_NAME float64
#define TYPE double
#define LIBM(name) name
#include "daemon/cpu/loops/float.inc"

#define WIDE double
#define WIDE_TIMES float64_times

#define TYPE_NAME float32
#define TYPE float
#include "daemon/cpu/loops/product.inc"

#define TYPE_NAME float64
#define TYPE double
#include "daemon/cpu/loops/product.inc"

void FOR_ISA(install_floats)(struct loops *loops)
{
    float32_install(loops, DTYPE_FLOAT32);
    float64_install(loops, DTYPE_FLOAT64);
    loops->product[DTYPE_FLOAT32] = &float32_product;
    loops->product[DTYPE_FLOAT64] = &float64_product;
}
