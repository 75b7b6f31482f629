// Addresses in shared memory, as PTX takes them.
#pragma once
#include "kernels/common/types.cuh"

DEVICE uint32 shared_address(const void *pointer)
{
    return uint32(__cvta_generic_to_shared(pointer));
}
