// For a kernel that is launched with `follows_closely`, and the one before it.
#pragma once
#include "kernels/common/types.cuh"

// The next kernel's blocks may start once every block of this one has called it, or ended.
DEVICE void admit_next_kernel()
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Until it has ended, and its stores can be seen.
DEVICE void await_last_kernel()
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}
