// Addresses in shared memory, as PTX takes them.
#pragma once
#include "kernels/common/types.cuh"

DEVICE uint32 shared_address(const void *pointer)
{
    return uint32(__cvta_generic_to_shared(pointer));
}

// Stands in for cp.async on sm_75: 16 aligned bytes to shared memory, or zeros unless `wanted`.
DEVICE void copy_at_once(uint32 to, const void *from, bool wanted)
{
    const uint4 words = wanted ? *static_cast<const uint4 *>(from) : uint4{};
    asm volatile("st.shared.v4.u32 [%0], {%1, %2, %3, %4};" ::"r"(to), "r"(words.x), "r"(words.y),
                 "r"(words.z), "r"(words.w)
                 : "memory");
}
