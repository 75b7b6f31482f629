/* The files of kernels/, built into the worker. */
#ifndef KILN_CUDA_CODEGEN_EMBEDDED_H
#define KILN_CUDA_CODEGEN_EMBEDDED_H

struct embedded_file {
    const char *name; /* from the top of the tree; NULL ends a table */
    const char *text;
};

extern const struct embedded_file embedded_headers[];
extern const struct embedded_file embedded_policies[];

#endif
