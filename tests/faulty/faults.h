/*
 * Workers that fail on purpose. They are the real ones, linked with --wrap=worker_main, and are
 * never installed. The name of a program's first input picks the fault.
 */
#ifndef KILN_TESTS_FAULTS_H
#define KILN_TESTS_FAULTS_H

#include "daemon/worker/backend.h"

enum fault {
    FAULT_NONE,
    FAULT_TRAP,  /* "trap": the launch faults */
    FAULT_WILD,  /* "wild": the program's own code faults, as its first input is at no address */
    FAULT_HANG,  /* "hang": the launch never ends */
    FAULT_STALL, /* "stall": the worker's loop stops at the launch */
    FAULT_CRASH, /* "crash": compiling crashes */
    FAULT_SLOW,  /* "slow": compiling never ends */
};

/* Each backend has these. The first runs off the loop, before any use of the second. */
enum status fault_prepare(struct backend *backend, struct failure *failure);
/* Starts a trap or a hang ahead of a launch in that lane. */
void fault_start(struct backend *backend, enum fault fault, uint32_t lane);
/* Whether a hang is to be made by never reporting the launch's end. */
extern const bool fault_feigns_hangs;

#endif
