#include "daemon/cpu/memory.h"

#include "daemon/common/threads.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    MEBIBYTE = 1 << 20,
    SPARE_BYTES = 64 * MEBIBYTE, /* left for page tables, and for the worker itself */
    HUGE_PAGE_BYTES = 2 * MEBIBYTE,
    TEMPORARY_ALIGNMENT = 256,
};

struct cpu_mapping {
    struct memory memory;
    void *pages;
};

static atomic_uint freeing_threads;

/* What follows `key` on the first line of a file that starts with it, or NULL. Uses `line`. */
static char *read_entry(const char *folder, const char *name, const char *key, char line[PATH_MAX])
{
    char *value = NULL;

    if (snprintf(line, PATH_MAX, "%s/%s", folder, name) >= PATH_MAX)
        return NULL;
    FILE *file = fopen(line, "re");
    if (!file)
        return NULL;
    while (!value && fgets(line, PATH_MAX, file)) {
        line[strcspn(line, "\n")] = '\0';
        if (strncmp(line, key, strlen(key)) == 0)
            value = line + strlen(key);
    }
    (void)fclose(file);
    return value;
}

static uint64_t read_number(const char *folder, const char *name, const char *key, uint64_t missing)
{
    char line[PATH_MAX];
    const char *text = read_entry(folder, name, key, line);
    char *end = NULL;

    if (!text)
        return missing;
    uint64_t number = strtoull(text, &end, 10);
    return end == text ? missing : number;
}

/* What a control group has left. Its page cache does not count as used, since the kernel can
   reclaim that. */
static uint64_t available_in_group(const char *folder)
{
    uint64_t limit = read_number(folder, "memory.max", "", UINT64_MAX);

    if (limit == UINT64_MAX)
        return limit;
    uint64_t used = read_number(folder, "memory.stat", "anon ", 0) +
                    read_number(folder, "memory.stat", "shmem ", 0);
    return limit - MIN(used, limit);
}

uint64_t memory_available(const char *root)
{
    uint64_t available =
        1024 * read_number(root, "proc/meminfo", "MemAvailable:", UINT64_MAX >> 10);
    char line[PATH_MAX];
    char folder[2 * PATH_MAX];
    char *group = read_entry(root, "proc/self/cgroup", "0::", line);

    while (group) {
        (void)snprintf(folder, sizeof folder, "%s/sys/fs/cgroup%s", root, group);
        uint64_t in_group = available_in_group(folder);
        available = MIN(available, in_group);

        char *slash = strrchr(group, '/');
        if (!slash)
            break;
        *slash = '\0';
    }
    return available;
}

enum status memory_claim(struct memory_claims *claims, uint64_t size, struct failure *failure)
{
    bool may_grow = freeing_threads;
    uint64_t available = memory_available("");
    uint64_t claimed = atomic_load(&claims->bytes);

    while (may_grow && size > available - MIN(available, claimed + SPARE_BYTES)) {
        usleep(1000);
        may_grow = freeing_threads;
        available = memory_available("");
    }
    do {
        uint64_t left = available - MIN(available, claimed + SPARE_BYTES);
        if (size > left) {
            return fail(failure, STATUS_NO_MEMORY,
                        "out of memory: %" PRIu64 " MiB are needed and %" PRIu64
                        " MiB are available on this machine",
                        size / MEBIBYTE + (size % MEBIBYTE != 0), left / MEBIBYTE);
        }
    } while (!atomic_compare_exchange_weak(&claims->bytes, &claimed, claimed + size));
    return STATUS_OK;
}

void memory_unclaim(struct memory_claims *claims, uint64_t size)
{
    atomic_fetch_sub(&claims->bytes, size);
}

static enum status fail_with_errno(struct failure *failure, const char *verb, uint64_t size)
{
    enum status status = errno == ENOMEM || errno == ENOSPC ? STATUS_NO_MEMORY : STATUS_SYSTEM;

    return fail(failure, status, "cannot %s a buffer of %" PRIu64 " bytes: %s", verb, size,
                strerror(errno));
}

static enum status create_memfd(uint64_t size, int *created, struct failure *failure)
{
    int fd = memfd_create("kiln-device", MFD_CLOEXEC | MFD_ALLOW_SEALING);

    if (fd < 0)
        return fail_with_errno(failure, "make", size);
    if ((size > 0 && TEMP_FAILURE_RETRY(fallocate(fd, 0, 0, (off_t)size)) != 0) ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
        enum status status = fail_with_errno(failure, "make", size);
        close(fd);
        return status;
    }
    *created = fd;
    return STATUS_OK;
}

enum status memory_create(struct memory_claims *claims, uint64_t size, int *fd,
                          struct failure *failure)
{
    enum status status = memory_claim(claims, size, failure);

    if (status != STATUS_OK)
        return status;
    status = create_memfd(size, fd, failure);
    memory_unclaim(claims, size);
    return status;
}

enum status memory_map(int fd, uint64_t size, bool host, bool read_only, struct memory **memory,
                       struct failure *failure)
{
    struct cpu_mapping *mapping = calloc(1, sizeof *mapping);

    if (!mapping)
        return fail_no_memory(failure);
    if (size > 0) {
        /* A client's memfd may be sparse, so only our own is faulted in ahead of the first call. */
        mapping->pages = mmap(NULL, size, read_only ? PROT_READ : PROT_READ | PROT_WRITE,
                              host ? MAP_SHARED : MAP_SHARED | MAP_POPULATE, fd, 0);
    }
    if (mapping->pages == MAP_FAILED) {
        enum status status = fail_with_errno(failure, "map", size);
        free(mapping);
        return status;
    }
    mapping->memory = (struct memory){(uintptr_t)mapping->pages, size, host};
    *memory = &mapping->memory;
    return STATUS_OK;
}

void memory_unmap(struct memory *memory)
{
    struct cpu_mapping *mapping = (struct cpu_mapping *)memory;

    if (mapping->pages)
        munmap(mapping->pages, memory->size);
    free(mapping);
}

void *memory_private(uint64_t size)
{
    bool huge = size >= 2ULL * HUGE_PAGE_BYTES;
    void *bytes = NULL;

    if (posix_memalign(&bytes, huge ? HUGE_PAGE_BYTES : TEMPORARY_ALIGNMENT, size) != 0)
        return NULL;
    /* Huge pages make first touches much cheaper. It does no harm if the kernel declines. */
    if (huge)
        madvise(bytes, size, MADV_HUGEPAGE);
    return bytes;
}

static void *free_on_thread(void *bytes)
{
    free(bytes);
    freeing_threads--;
    return NULL;
}

void memory_free_aside(void *bytes)
{
    pthread_t thread;
    struct failure unused;

    freeing_threads++;
    if (thread_start(&thread, "kiln-free", free_on_thread, bytes, &unused))
        free_on_thread(bytes);
    else
        pthread_detach(thread);
}
