/* The stencils' kernels' argument. Whoever includes this has defined uint32_t and uint64_t. */
#ifndef KILN_KERNELS_ROUTINES_STENCIL_ABI_H
#define KILN_KERNELS_ROUTINES_STENCIL_ABI_H

struct stencil_extents {
    uint32_t input, output, window, stride, padding, dilation;
    uint32_t first, end; /* the part of the window that this launch takes */
};

/* A thread makes a patch of one plane. Patches are numbered along rows, and on through planes. */
struct stencil_call {
    uint64_t x, weight, y;
    uint64_t carried; /* results so far, from one part of the window to the next */
    uint64_t first_patch, patch_count;
    uint32_t patches_across, patches_down;
    struct stencil_extents down, across;
    uint32_t patch_rows;
};

#endif
