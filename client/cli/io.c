#include "client/cli/io.h"

#include "client/cli/report.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_READERS = 8,
    MIN_BYTES_PER_READER = 1 << 20
};

struct reading {
    char *data;
    size_t bytes;
    uint64_t offset;
    int fd;
    int error;
};

static void *read_part(void *context)
{
    struct reading *part = context;
    for (size_t done = 0; done < part->bytes && !part->error;) {
        ssize_t count =
            pread(part->fd, part->data + done, part->bytes - done, (off_t)(part->offset + done));
        if (count > 0)
            done += (size_t)count;
        else if (count == 0 || errno != EINTR)
            part->error = count == 0 ? ENODATA : errno;
    }
    return NULL;
}

/* One thread copies from the page cache at a fraction of the memory's speed. */
static size_t reader_count(size_t bytes)
{
    size_t count = bytes / MIN_BYTES_PER_READER;
    cpu_set_t cpus;
    if (count < 2 || sched_getaffinity(0, sizeof cpus, &cpus) != 0)
        return 1;
    size_t available = (size_t)CPU_COUNT(&cpus);
    count = count < available ? count : available;
    return count < MAX_READERS ? count : MAX_READERS;
}

int read_at(int fd, void *data, size_t bytes, uint64_t offset)
{
    struct reading parts[MAX_READERS];
    pthread_t threads[MAX_READERS];
    bool started[MAX_READERS];
    size_t count = reader_count(bytes);
    for (size_t i = 0; i < count; i++) {
        size_t first = bytes / count * i;
        bool last = i + 1 == count;
        parts[i] = (struct reading){(char *)data + first, last ? bytes - first : bytes / count,
                                    offset + first, fd, 0};
        started[i] = !last && pthread_create(&threads[i], NULL, read_part, &parts[i]) == 0;
        if (!started[i])
            read_part(&parts[i]);
    }
    int error = 0;
    for (size_t i = 0; i < count; i++) {
        if (started[i])
            (void)pthread_join(threads[i], NULL);
        error = error ? error : parts[i].error;
    }
    return error;
}

/* A negative offset is the file's own position. */
static int write_fully(int fd, const char *data, size_t bytes, off_t offset)
{
    for (size_t done = 0; done < bytes;) {
        ssize_t count = offset < 0 ? write(fd, data + done, bytes - done)
                                   : pwrite(fd, data + done, bytes - done, offset + (off_t)done);
        if (count >= 0)
            done += (size_t)count;
        else if (errno != EINTR)
            return errno;
    }
    return 0;
}

int write_at(int fd, const void *data, size_t bytes, uint64_t offset)
{
    return write_fully(fd, data, bytes, (off_t)offset);
}

int write_all(int fd, const void *data, size_t bytes)
{
    return write_fully(fd, data, bytes, -1);
}

bool file_is_unchanged(const struct stat *before, const struct stat *after)
{
    return after->st_dev == before->st_dev && after->st_ino == before->st_ino &&
           after->st_size == before->st_size && after->st_mtim.tv_sec == before->st_mtim.tv_sec &&
           after->st_mtim.tv_nsec == before->st_mtim.tv_nsec;
}

const char *scratch_folder(void)
{
    const char *folder = getenv("TMPDIR");
    return folder && *folder ? folder : "/tmp";
}

int scratch_open(int *fd)
{
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/kiln.XXXXXX", scratch_folder()) >= (int)sizeof path)
        return ENAMETOOLONG;
    *fd = mkostemp(path, O_CLOEXEC);
    return *fd < 0 || unlink(path) != 0 ? errno : 0;
}

int scratch_failed(int error)
{
    return failed("cannot use a temporary file in %s: %s; set TMPDIR to a folder with room",
                  scratch_folder(), strerror(error));
}
