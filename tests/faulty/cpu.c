#include "tests/faulty/faults.h"

#include <stdlib.h>

const bool fault_feigns_hangs = true;

enum status fault_prepare(struct backend *backend, struct failure *failure)
{
    (void)backend;
    (void)failure;
    return STATUS_OK;
}

void fault_start(struct backend *backend, enum fault fault, uint32_t lane)
{
    (void)backend;
    (void)lane;
    if (fault == FAULT_TRAP)
        abort();
}
