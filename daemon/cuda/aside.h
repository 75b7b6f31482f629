/*
 * Compiles in a child process, for what takes long and is not urgent. A thread would not do: it
 * could hold NVRTC's locks at a low priority, could not be stopped, and would leave its heap
 * behind.
 */
#ifndef KILN_CUDA_ASIDE_H
#define KILN_CUDA_ASIDE_H

#include "daemon/cuda/device.h"

#define ASIDE_OPTION "--compile"

enum status aside_open(struct backend *backend, struct failure *failure);
/* Takes NULL. Nothing is being compiled. */
void aside_free(struct aside *aside);

/* As compiler_build(), from any thread. Workers that share a cache take turns, so that each source
   is compiled once and one core is used. */
enum status aside_compile(struct backend *backend, const char *source, bool is_awaited,
                          struct cubin *cubin, struct failure *failure);
/* Makes the present compile fail soon, and all later ones. */
void aside_stop(struct backend *backend);

/* The child's whole life. Its first argument is ASIDE_OPTION. */
int aside_main(int argc, char **argv);

#endif
