/*
 * A stand-in for NVIDIA's driver, with only such functions as CUDA 12.4's has. It plays the machine
 * that $KILN_STAND_IN/machine.json describes (see tests/e2e/support/machines.py). Of all kernels it
 * computes only the worker's trial; the others end at once and write no result.
 */
#ifndef KILN_TESTS_DRIVER_MACHINE_H
#define KILN_TESTS_DRIVER_MACHINE_H

#include <cuda.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

/* Of the card whose context was retained. 0 if it is not given. */
int64_t card_setting(const char *key);
bool card_has(CUdevice_attribute attribute);

/* Fills in and returns $KILN_STAND_IN/name. */
const char *own_file(const char *name, char path[PATH_MAX]);
/* Adds a line to $KILN_STAND_IN/calls. */
void record(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Where the host sees what the card sees at `address`. */
void *host_pointer(CUdeviceptr address);

#endif
