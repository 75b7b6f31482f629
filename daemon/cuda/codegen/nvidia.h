/*
 * Finds NVIDIA's libraries, of CUDA 12 or 13 as the driver allows: in the folders of
 * KILN_CUDA_PATH, where they were at build time, and then on the library path.
 * A release of CUDA is a number as the driver gives it: 12040 for 12.4.
 */
#ifndef KILN_CUDA_CODEGEN_NVIDIA_H
#define KILN_CUDA_CODEGEN_NVIDIA_H

#include "daemon/common/vendor.h"

enum {
    NVIDIA_OLDEST_RELEASE = 12040
};

/* `its_check` is to call nvidia_check_release(). */
#define NVIDIA_LIBRARY(its_symbols, its_check, ...)                                             \
    {                                                                                           \
        .files = {__VA_ARGS__}, .symbols = (its_symbols), .folders_variable = "KILN_CUDA_PATH", \
        .check = (its_check), .lock = PTHREAD_MUTEX_INITIALIZER                                 \
    }

/* Before any library is loaded. Without it, all are taken to suit the driver. */
void nvidia_set_driver(int release);
/* Refuses a library of a release that the driver cannot serve. */
enum status nvidia_check_release(const char *path, int release, struct failure *failure);
/* vendor_load(), whose failure also names the wheel's extra: `extra`, and CUDA's major version. */
enum status nvidia_load(struct vendor_library *library, const char *extra, struct failure *failure);

#endif
