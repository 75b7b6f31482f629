#include "daemon/cuda/cards.h"

#include "daemon/cuda/codegen/nvidia.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    OLDEST_ARCHITECTURE = 75,
};

static const char VISIBLE[] = "CUDA_VISIBLE_DEVICES";

uint32_t card_attribute(CUdevice card, CUdevice_attribute which)
{
    int value = 0;
    cuDeviceGetAttribute(&value, which, card);
    return (uint32_t)value;
}

uint32_t card_architecture(CUdevice card)
{
    return 10 * card_attribute(card, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
           card_attribute(card, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
}

int driver_version(void)
{
    int version = 0;
    cuDriverGetVersion(&version);
    return version;
}

static bool is_mig_uuid(const char *text)
{
    return strncmp(text, "MIG-", 4) == 0;
}

static CUresult describe(int ordinal, CUdevice *card, struct device_info *info)
{
    CUuuid uuid;
    size_t bytes;
    CUresult result = cuDeviceGet(card, ordinal);
    if (!result)
        result = cuDeviceGetName(info->model, sizeof info->model, *card);
    /* The first version gives all of a card's MIG instances one UUID. */
    if (!result)
        result = cuDeviceGetUuid_v2(&uuid, *card);
    if (!result)
        result = cuDeviceTotalMem(&bytes, *card);
    if (result)
        return result;

    info->memory_bytes = bytes;
    snprintf(info->name, sizeof info->name, "cuda:%d", ordinal);
    /* Only its model tells an instance from a card: "NVIDIA A100-SXM4-40GB MIG 1g.5gb". */
    char *next = stpcpy(info->uuid, strstr(info->model, " MIG ") ? "MIG" : "GPU");
    for (int i = 0; i < 16; i++) {
        bool starts_group = i == 0 || (i >= 4 && i <= 10 && i % 2 == 0);
        next += sprintf(next, "%s%02x", starts_group ? "-" : "", (unsigned char)uuid.bytes[i]);
    }
    return CUDA_SUCCESS;
}

/* A machine with no GPU is no failure, and has a count of 0. */
static enum status start_driver(int *count, struct failure *failure)
{
    CUresult result = cuInit(0);
    *count = 0;
    if (result == CUDA_ERROR_NO_DEVICE || result == CUDA_ERROR_STUB_LIBRARY)
        return STATUS_OK;
    if (!result)
        result = cuDeviceGetCount(count);
    if (!result && *count && driver_version() < NVIDIA_OLDEST_RELEASE)
        return fail(failure, STATUS_NOT_FOUND,
                    "the NVIDIA driver is for CUDA %d.%d, and Kiln needs %d.%d or later; update it "
                    "to 550 or later, or on a data-centre card put NVIDIA's cuda-compat on the "
                    "library path",
                    CUDA_VERSION_ARGS(driver_version()), CUDA_VERSION_ARGS(NVIDIA_OLDEST_RELEASE));
    return driver_status(result, "start the NVIDIA driver", failure);
}

static enum status check_card(CUdevice card, const char *model, struct failure *failure)
{
    static const struct {
        CUdevice_attribute attribute;
        const char *ability;
    } needs[] = {
        {CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING, "share an address space with the host"},
        {CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED, "pin a client's memory"},
        {CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, "manage virtual memory"},
        {CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED,
         "export its memory as a descriptor"},
        {CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, "allocate memory in a stream"},
    };
    if (card_architecture(card) < OLDEST_ARCHITECTURE)
        return fail(failure, STATUS_NOT_FOUND,
                    "the %s is sm_%u, and Kiln needs sm_%d or later; use a T4, an RTX 20 or any "
                    "newer card",
                    model, card_architecture(card), OLDEST_ARCHITECTURE);
    for (size_t i = 0; i < sizeof needs / sizeof *needs; i++) {
        if (!card_attribute(card, needs[i].attribute))
            return fail(failure, STATUS_NOT_FOUND,
                        "the driver says that the %s cannot %s, as may be so under WSL2 or on a "
                        "virtual GPU; use native Linux or a card that is passed through, or enable "
                        "the virtual GPU's unified memory",
                        model, needs[i].ability);
    }
    return STATUS_OK;
}

enum status card_find(const char *uuid, CUdevice *card, struct device_info *info,
                      struct failure *failure)
{
    int count;
    if (!uuid)
        return fail(failure, STATUS_INVALID, "the worker was not told which GPU to open");
    if (is_mig_uuid(uuid) && setenv(VISIBLE, uuid, 1) != 0)
        return fail_no_memory(failure);
    if (start_driver(&count, failure))
        return failure->status;

    /* One card that has fallen off the bus must not hide the rest. */
    for (int ordinal = 0; ordinal < count; ordinal++) {
        if (!describe(ordinal, card, info) && strcmp(info->uuid, uuid) == 0)
            return check_card(*card, info->model, failure);
    }
    return fail(failure, STATUS_NOT_FOUND,
                "the driver no longer shows %s; see nvidia-smi, and restart kilnd if the cards "
                "have changed",
                uuid);
}

/* `seen` is shared memory. */
static bool describe_in_child(const char *uuid, struct device_info *seen)
{
    int outcome = 1;
    pid_t child = fork();
    if (child == 0) {
        CUdevice card;
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        _exit(setenv(VISIBLE, uuid, 1) != 0 || cuInit(0) || describe(0, &card, seen));
    }
    return child > 0 && waitpid(child, &outcome, 0) == child && outcome == 0;
}

/*
 * The driver may show a process only one MIG instance, so each of those in `names` is looked at by
 * a process of its own. That must be forked before this one starts the driver.
 */
static uint32_t describe_instances(const char *names, struct device_info *seen)
{
    uint32_t count = 0;
    while (*names && count < BACKEND_MAX_DEVICES) {
        char uuid[sizeof seen->uuid];
        size_t length = strcspn(names, ",");
        snprintf(uuid, sizeof uuid, "%.*s", (int)length, names);
        count += is_mig_uuid(uuid) && describe_in_child(uuid, &seen[count]);
        names += length + (names[length] == ',');
    }
    return count;
}

static void add_if_new(struct device_info *devices, uint32_t *count, const struct device_info *info)
{
    for (uint32_t i = 0; i < *count; i++) {
        if (strcmp(devices[i].uuid, info->uuid) == 0)
            return;
    }
    if (*count == BACKEND_MAX_DEVICES)
        return;
    devices[*count] = *info;
    snprintf(devices[*count].name, sizeof info->name, "cuda:%u", *count);
    ++*count;
}

enum status cards_list(const char *named, struct device_info *devices, uint32_t *count,
                       struct failure *failure)
{
    const size_t bytes = BACKEND_MAX_DEVICES * sizeof *devices;
    struct device_info *instances =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (instances == MAP_FAILED)
        return fail_no_memory(failure);
    /* No name reaches past what the variable allows. */
    const char *allowed = getenv(VISIBLE);
    uint32_t instance_count = describe_instances(allowed ? allowed : named ? named : "", instances);

    int shown;
    enum status status = start_driver(&shown, failure);
    CUdevice card;
    for (*count = 0; !status && *count < BACKEND_MAX_DEVICES && *count < (uint32_t)shown; ++*count)
        status = driver_status(describe((int)*count, &card, &devices[*count]), "describe a GPU",
                               failure);
    for (uint32_t i = 0; !status && i < instance_count; i++)
        add_if_new(devices, count, &instances[i]);
    munmap(instances, bytes);
    return status;
}
