#include "daemon/cuda/codegen/cubin_store.h"

#include "daemon/common/log.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <nettle/base16.h>
#include <nettle/sha2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
    LARGEST_ENTRY = 64 << 20
};

static void entry_path(char path[PATH_MAX], const char *folder, const struct digest *key,
                       const char *suffix)
{
    char name[2 * sizeof key->bytes + 1] = {0};
    base16_encode_update(name, sizeof key->bytes, key->bytes);
    snprintf(path, PATH_MAX, "%s/%s.%s", folder, name, suffix);
}

/* Covers the key as well, so that an entry under another's name counts as damaged. */
static struct digest checksum(const struct digest *key, const char *bytes, size_t size)
{
    struct sha256_ctx hash;
    struct digest sum;

    sha256_init(&hash);
    sha256_update(&hash, sizeof key->bytes, key->bytes);
    sha256_update(&hash, size, (const uint8_t *)bytes);
    sha256_digest(&hash, sizeof sum.bytes, sum.bytes);
    return sum;
}

static bool read_entry(int fd, const struct digest *key, struct cubin *cubin)
{
    struct stat file;
    /* A cubin runs beside every user's data, so one that another user wrote is not trusted. */
    if (fstat(fd, &file) != 0 || file.st_uid != geteuid() ||
        file.st_size <= (off_t)sizeof(struct digest) || file.st_size > LARGEST_ENTRY)
        return false;

    cubin->size = (size_t)file.st_size - sizeof(struct digest);
    cubin->bytes = malloc((size_t)file.st_size);
    if (cubin->bytes && read(fd, cubin->bytes, (size_t)file.st_size) == file.st_size) {
        struct digest sum = checksum(key, cubin->bytes, cubin->size);
        if (memcmp(sum.bytes, cubin->bytes + cubin->size, sizeof sum.bytes) == 0)
            return true;
    }
    free(cubin->bytes);
    return false;
}

bool cubin_store_read(const char *folder, const struct digest *key, struct cubin *cubin)
{
    char path[PATH_MAX];
    entry_path(path, folder, key, "cubin");
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return false;

    bool sound = read_entry(fd, key, cubin);
    if (sound)
        futimens(fd, NULL); /* the time of its last use */
    else
        log_warning("%s is damaged or another user's; compiling it again", path);
    close(fd);
    return sound;
}

void cubin_store_write(const char *folder, const struct digest *key, const struct cubin *cubin)
{
    char path[PATH_MAX], draft[PATH_MAX];
    struct digest sum = checksum(key, cubin->bytes, cubin->size);
    struct iovec parts[] = {{cubin->bytes, cubin->size}, {sum.bytes, sizeof sum.bytes}};

    entry_path(path, folder, key, "cubin");
    entry_path(draft, folder, key, "XXXXXX");
    int fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0) {
        log_warning("cannot keep kernels in %s: %s", folder, strerror(errno));
        return;
    }
    errno = ENOSPC; /* what a short write means */
    if (writev(fd, parts, 2) != (ssize_t)(cubin->size + sizeof sum.bytes) || rename(draft, path)) {
        log_warning("cannot write %s: %s", path, strerror(errno));
        unlink(draft);
    }
    close(fd);
}

struct entry {
    const char *name;
    struct timespec used;
    uint64_t bytes;
};

/* Whether the file is Kiln's own: a cubin, or a temporary file that a killed worker left. */
static int is_entry(const struct dirent *file)
{
    size_t digits = strspn(file->d_name, "0123456789abcdef");
    const char *suffix = file->d_name + digits;
    return digits == 2 * sizeof(struct digest) &&
           (strcmp(suffix, ".cubin") == 0 ||
            (*suffix == '.' && strlen(suffix) == strlen(".XXXXXX")));
}

static int newest_first(const void *a, const void *b)
{
    const struct timespec *left = &((const struct entry *)a)->used;
    const struct timespec *right = &((const struct entry *)b)->used;
    if (left->tv_sec != right->tv_sec)
        return left->tv_sec < right->tv_sec ? 1 : -1;
    return (left->tv_nsec < right->tv_nsec) - (left->tv_nsec > right->tv_nsec);
}

static void keep_newest(int folder, struct dirent **files, size_t count, uint64_t bytes)
{
    struct entry *entries = calloc(count + 1, sizeof *entries);
    if (!entries)
        return;
    size_t found = 0;
    for (size_t i = 0; i < count; i++) {
        struct stat file;
        if (fstatat(folder, files[i]->d_name, &file, AT_SYMLINK_NOFOLLOW) == 0)
            entries[found++] =
                (struct entry){files[i]->d_name, file.st_mtim, (uint64_t)file.st_size};
    }
    qsort(entries, found, sizeof *entries, newest_first);
    uint64_t total = 0;
    for (size_t i = 0; i < found; i++) {
        total += entries[i].bytes;
        if (total > bytes)
            unlinkat(folder, entries[i].name, 0);
    }
    free(entries);
}

void cubin_store_trim(const char *folder, struct cubin_budget *budget, size_t written)
{
    /* Trimming to a sixteenth below the limit means that the folder is not walked again until that
       much more has been written. */
    uint64_t margin = budget->limit / 16;
    int64_t bytes = (int64_t)(written + sizeof(struct digest));
    if (atomic_fetch_sub(&budget->room, bytes) >= bytes)
        return;
    budget->room = (int64_t)margin;

    struct dirent **files;
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return;
    int count = scandirat(fd, ".", &files, is_entry, NULL);
    if (count >= 0) {
        keep_newest(fd, files, (size_t)count, budget->limit - margin);
        while (count)
            free(files[--count]);
        free((void *)files);
    }
    close(fd);
}
