// How a kernel fails its call, as for an index that is out of range.
#pragma once
#include "kernels/common/types.cuh"

// `place` is a byte in host memory. The kernel goes on, and must still touch only its own arrays.
DEVICE void refuse(uint64 place, uint32 verdict)
{
    asm volatile("st.relaxed.sys.global.u8 [%0], %1;" ::"l"(place), "r"(verdict) : "memory");
    asm volatile("fence.acq_rel.sys;" ::: "memory");
}
