#include "daemon/cuda/cubin_store.h"

#include "daemon/common/log.h"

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
    if (!sound)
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
