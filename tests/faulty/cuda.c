#include "tests/faulty/faults.h"

#include "daemon/cuda/modules.h"
#include "daemon/cuda/teams.h"

#include <stdlib.h>
#include <string.h>

const bool fault_feigns_hangs = false;

/* A hang gives up after 20 s, so that a test which goes wrong leaves the GPU usable. */
static const char SOURCE[] = "extern \"C\" __global__ void kiln_kernel(int traps)\n"
                             "{\n"
                             "    unsigned long long start, now;\n"
                             "    if (traps)\n"
                             "        __trap();\n"
                             "    asm volatile(\"mov.u64 %0, %%globaltimer;\" : \"=l\"(start));\n"
                             "    do\n"
                             "        asm volatile(\"mov.u64 %0, %%globaltimer;\" : \"=l\"(now));\n"
                             "    while (now - start < 20000000000);\n"
                             "}\n";

static _Atomic CUfunction kernel;

enum status fault_prepare(struct backend *backend, struct failure *failure)
{
    struct module *module;
    uint64_t compile_ns = 0;
    enum status status = module_acquire(backend, SOURCE, &module, &compile_ns, failure);
    struct module_kernel *function = NULL;
    if (!status)
        status = driver_status(device_enter(backend), "use the GPU", failure);
    if (!status)
        status = module_find(module, "kiln_kernel", &function, failure);
    if (!status)
        kernel = function->handle;
    return status;
}

void fault_start(struct backend *backend, enum fault fault, uint32_t lane)
{
    int traps = fault == FAULT_TRAP;
    void *arguments[] = {&traps};
    cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, backend->lanes[lane], arguments, NULL);
    if (lane >= LANES)
        team_renew(backend, lane);
}

/* NOLINTBEGIN(bugprone-reserved-identifier) */
char *__real_interpreter_source(void);
char *__wrap_interpreter_source(void);

/* The stand-in for the driver runs nothing, so there any source that compiles quickly will do. */
char *__wrap_interpreter_source(void)
{
    return getenv("KILN_STAND_IN") ? strdup(SOURCE) : __real_interpreter_source();
}
/* NOLINTEND(bugprone-reserved-identifier) */
