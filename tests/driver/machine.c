/* The driver, its cards and their contexts. */
#include "tests/driver/machine.h"

#include <fcntl.h>
#include <jansson.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_CARDS = 8
};

static json_t *machine, *cards[MAX_CARDS], *current;
static int card_count;

const char *own_file(const char *name, char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, "%s/%s", getenv("KILN_STAND_IN"), name);
    return path;
}

void record(const char *format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    int fd = open(own_file("calls", path), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
    va_start(arguments, format);
    vdprintf(fd, format, arguments);
    va_end(arguments);
    close(fd);
}

static int64_t number_of(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static const char *text_of(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static int attribute_of(const json_t *card, CUdevice_attribute attribute)
{
    char key[16];
    snprintf(key, sizeof key, "%d", attribute);
    return (int)number_of(json_object_get(card, "attributes"), key);
}

int64_t card_setting(const char *key)
{
    return number_of(current, key);
}

bool card_has(CUdevice_attribute attribute)
{
    return attribute_of(current, attribute);
}

__attribute__((constructor)) static void read_machine(void)
{
    char path[PATH_MAX];
    machine = json_load_file(own_file("machine.json", path), 0, NULL);
}

/* As drivers before 570 do, it shows a process one MIG instance at most. */
CUresult cuInit(unsigned flags)
{
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    const json_t *all = json_object_get(machine, "cards");
    bool shows_instance = false;
    card_count = 0;
    for (size_t i = 0; i < json_array_size(all) && i < MAX_CARDS; i++) {
        const char *uuid = text_of(json_array_get(all, i), "uuid");
        if ((visible && !strstr(visible, uuid)) || (*uuid == 'M' && shows_instance))
            continue;
        shows_instance |= *uuid == 'M';
        cards[card_count++] = json_array_get(all, i);
    }
    return card_count ? (CUresult)number_of(machine, "start_error") : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDriverGetVersion(int *version)
{
    *version = (int)number_of(machine, "release");
    return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char **name)
{
    static _Thread_local char text[32];
    snprintf(text, sizeof text, "CUDA_ERROR_%d", error);
    *name = text;
    return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char **text)
{
    *text = "the stand-in refuses";
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
    *count = card_count;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    *device = ordinal;
    return ordinal < card_count ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char *name, int capacity, CUdevice device)
{
    snprintf(name, (size_t)capacity, "%s", text_of(cards[device], "model"));
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device)
{
    const char *next = text_of(cards[device], "uuid") + strlen("GPU");
    for (size_t i = 0; i < sizeof uuid->bytes; i++, next += 2) {
        next += *next == '-';
        uuid->bytes[i] = (char)strtol((char[]){next[0], next[1], '\0'}, NULL, 16);
    }
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device)
{
    *bytes = (size_t)16 << 30;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    *value = attribute_of(cards[device], attribute);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    struct stat namespace = {0};
    stat("/proc/self/ns/pid", &namespace);
    current = cards[device];
    record("context %s %d %lu\n", text_of(current, "uuid"), getpid(), namespace.st_ino);
    *context = (CUcontext)current;
    return (CUresult)card_setting("context_error");
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device)
{
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxSetFlags(CUdevice device, unsigned flags)
{
    return CUDA_SUCCESS;
}

CUresult cuCtxGetStreamPriorityRange(int *least, int *greatest)
{
    *least = *greatest = 0;
    return CUDA_SUCCESS;
}
