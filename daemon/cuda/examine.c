#include "daemon/cuda/examine.h"

#include "daemon/cuda/cards.h"
#include "daemon/cuda/memory.h"
#include "daemon/cuda/routine_phase.h"
#include "daemon/worker/findings.h"

static void examine_sharing(const struct backend *backend)
{
    if (backend->unguarded.status)
        finding(FINDING_WARNING, "", "%s", backend->unguarded.message);
    else if (card_attribute(backend->device, CU_DEVICE_ATTRIBUTE_MPS_ENABLED))
        finding(FINDING_OK, "", "under MPS, which can be asked to end a worker's work");
    if (card_attribute(backend->device, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE) != CU_COMPUTEMODE_DEFAULT)
        finding(FINDING_WARNING, "", "in exclusive mode, so without MPS one process has it alone");
    if (!memory_pins_read_only(backend))
        finding(FINDING_MISSING, "", "it cannot use read-only host buffers");
}

void device_examine(struct backend *backend)
{
    struct failure failure;
    if (!backend) {
        finding(FINDING_OK, "driver", "CUDA %d.%d, %s", CUDA_VERSION_ARGS(driver_version()),
                loaded_library("libcuda.so"));
        return;
    }
    finding(FINDING_OK, "",
            "compiled and ran a kernel; sm_%u, %u multiprocessors, clusters of up to %u",
            card_architecture(backend->device), backend->limits.multiprocessors,
            backend->limits.cluster_blocks);
    examine_sharing(backend);

    const struct compiler *compiler = &backend->compiler;
    if (compiler->gives_ptx)
        finding(FINDING_WARNING, "",
                "sm_%u is run as sm_%u, which is slower; install an NVRTC that knows the card, "
                "and leave KILN_CUDA_ARCHITECTURE unset",
                card_architecture(backend->device), compiler->architecture);
    finding(FINDING_OK, "NVRTC", "%d.%d, %s", CUDA_VERSION_ARGS(compiler->release),
            compiler->library);
    library_finding("cuBLASLt", "libcublasLt.so", "no matrix products",
                    routine_find(backend, ROUTINE_MATMUL, &failure), &failure);
    library_finding("cuDNN", "libcudnn.so", "no convolutions",
                    routine_find(backend, ROUTINE_CONVOLUTION, &failure), &failure);
    library_finding("cuSOLVER", "libcusolver.so", "no factorisations",
                    routine_find(backend, ROUTINE_LINALG, &failure), &failure);
}
