#include "client/cli/formats/tensor_file.h"

#include "client/cli/atomic_file.h"
#include "client/cli/formats/foreign.h"
#include "client/cli/formats/safetensors.h"
#include "client/cli/io.h"
#include "client/cli/json.h"
#include "client/cli/progress.h"
#include "client/cli/report.h"
#include "client/kiln.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum {
    COPY_BYTES = 1 << 20,
    WIDEST_ELEMENT = 8
};

struct tensor_file {
    char *path;
    struct atomic_file *atomic;
    int fd;
    struct tensor results[KILN_MAX_OUTPUTS]; /* they own their shapes */
    size_t result_count;
    uint64_t data_offset; /* 0 until the header is written */
    uint64_t data_bytes;

    int old_fd; /* -1 where there was no file */
    struct stat old_info;
    struct safetensors old;
    uint64_t *moved_to; /* where each of the old tensors begins now */
};

static int write_failed(const struct tensor_file *file, int error)
{
    return failed("cannot write %s: %s", file->path, atomic_file_error(error));
}

static int read_old_header(struct tensor_file *file)
{
    char head[FOREIGN_SAMPLE_BYTES];
    uint64_t size = (uint64_t)file->old_info.st_size;
    size_t count = size < sizeof head ? size : sizeof head;
    int error = read_at(file->old_fd, head, count, 0);
    if (error)
        return write_failed(file, error);
    if (safetensors_begin(&file->old, file->path, head, count) == EXIT_SUCCESS &&
        safetensors_read(&file->old, file->path, file->old_fd, 0, size) == EXIT_SUCCESS &&
        safetensors_check_size(&file->old, file->path, size) == EXIT_SUCCESS)
        return EXIT_SUCCESS;
    return failed("nothing was added to %s; remove it to start a new file", file->path);
}

static int open_old(struct tensor_file *file)
{
    file->old_fd = open(file->path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (file->old_fd < 0 && errno == ENOENT)
        return EXIT_SUCCESS;
    if (file->old_fd < 0 || fstat(file->old_fd, &file->old_info) != 0)
        return write_failed(file, errno);
    if (!S_ISREG(file->old_info.st_mode))
        return failed("cannot write %s: tensors go only to a regular file", file->path);
    /* An empty one, as mktemp leaves it, has nothing to lose. */
    return file->old_info.st_size > 0 ? read_old_header(file) : EXIT_SUCCESS;
}

static int start_file(struct tensor_file *file)
{
    file->moved_to = calloc(file->old.count + 1, sizeof *file->moved_to);
    int error = file->moved_to ? atomic_file_open(file->path, &file->atomic, &file->fd) : ENOMEM;
    return error ? write_failed(file, error) : EXIT_SUCCESS;
}

struct tensor_file *tensor_file_open(const char *path)
{
    struct tensor_file *file = malloc(sizeof *file);
    if (file)
        *file = (struct tensor_file){.path = strdup(path), .fd = -1, .old_fd = -1};
    if (!file || !file->path)
        complain("out of memory");
    else if (open_old(file) == EXIT_SUCCESS && start_file(file) == EXIT_SUCCESS)
        return file;
    tensor_file_close(file);
    return NULL;
}

bool tensor_file_is_at(const struct tensor_file *file, const char *path)
{
    return atomic_file_is_for(file->atomic, path);
}

static const struct tensor *find_result(const struct tensor_file *file, const char *name)
{
    for (size_t i = 0; i < file->result_count; i++) {
        if (strcmp(file->results[i].name, name) == 0)
            return &file->results[i];
    }
    return NULL;
}

static bool is_tensor_name(const char *name)
{
    json_t *text = json_string(name);
    bool is_utf8 = text != NULL;
    json_decref(text);
    return is_utf8 && name[0] && strcmp(name, SAFETENSORS_METADATA) != 0;
}

int tensor_file_add(struct tensor_file *file, const char *name, const struct array_type *type)
{
    const char *code = safetensors_code(type->dtype);
    if (!code)
        return failed("cannot write %s: the format has no %s; cast the result, or save it as .npy",
                      file->path, dtype_name(type->dtype));
    if (!is_tensor_name(name))
        return failed("cannot write %s: '%s' cannot name a tensor; a name is UTF-8 text, and not "
                      "empty or " SAFETENSORS_METADATA,
                      file->path, name);
    if (find_result(file, name))
        return failed("cannot write %s: two results go to the tensor '%s'", file->path, name);
    json_t *shape = json_shape(type->rank, type->shape);
    file->results[file->result_count++] = (struct tensor){name, code, shape, 0, array_bytes(type)};
    return shape ? EXIT_SUCCESS : failed("out of memory");
}

static uint32_t alignment(const struct tensor *tensor)
{
    enum dtype dtype = safetensors_dtype(tensor->code);
    return dtype ? dtype_size(dtype) : 1;
}

/* Gives the tensor the next place in the data, and an entry. False is out of memory. */
static bool place(struct tensor_file *file, json_t *header, const struct tensor *tensor,
                  uint64_t *begin)
{
    *begin = file->data_bytes;
    file->data_bytes += tensor->bytes;
    json_t *entry = json_pack("{ss sO s[II]}", "dtype", tensor->code, "shape", tensor->shape,
                              "data_offsets", (json_int_t)*begin, (json_int_t)file->data_bytes);
    return json_object_set_new(header, tensor->name, entry) == 0;
}

/* The format allows no gaps, so the widest elements go first, which aligns every tensor. */
static char *lay_out(struct tensor_file *file)
{
    json_t *header = json_pack("{sO*}", SAFETENSORS_METADATA,
                               json_object_get(file->old.header, SAFETENSORS_METADATA));
    bool whole = header != NULL;
    for (uint32_t width = WIDEST_ELEMENT; width > 0; width /= 2) {
        for (size_t i = 0; i < file->old.count && whole; i++) {
            const struct tensor *tensor = &file->old.tensors[i];
            if (alignment(tensor) == width && !find_result(file, tensor->name))
                whole = place(file, header, tensor, &file->moved_to[i]);
        }
        for (size_t i = 0; i < file->result_count && whole; i++) {
            struct tensor *tensor = &file->results[i];
            if (alignment(tensor) == width)
                whole = place(file, header, tensor, &tensor->begin);
        }
    }
    char *text = whole ? json_dumps(header, JSON_COMPACT) : NULL;
    json_decref(header);
    return text;
}

static int write_header(struct tensor_file *file)
{
    if (file->data_offset > 0)
        return EXIT_SUCCESS;
    char *text = lay_out(file);
    if (!text)
        return failed("out of memory");
    size_t length = strlen(text);
    size_t padding = -length % WIDEST_ELEMENT;
    uint64_t stored = htole64(length + padding);
    file->data_offset = sizeof stored + length + padding;
    int error = write_all(file->fd, &stored, sizeof stored);
    error = error ? error : write_all(file->fd, text, length);
    error = error ? error : write_all(file->fd, "       ", padding);
    free(text);
    if (length + padding > SAFETENSORS_MAX_HEADER_BYTES)
        return failed("cannot write %s: its header would pass the limit of %d bytes", file->path,
                      SAFETENSORS_MAX_HEADER_BYTES);
    return error ? write_failed(file, error) : EXIT_SUCCESS;
}

int tensor_file_write(struct tensor_file *file, const char *name, uint64_t offset, const void *data,
                      size_t bytes)
{
    if (write_header(file) != EXIT_SUCCESS)
        return EXIT_FAILURE;
    uint64_t begin = file->data_offset + find_result(file, name)->begin;
    int error = write_at(file->fd, data, bytes, begin + offset);
    return error ? write_failed(file, error) : EXIT_SUCCESS;
}

static int copy_tensor(const struct tensor_file *file, size_t which, char *buffer)
{
    const struct tensor *tensor = &file->old.tensors[which];
    uint64_t from = file->old.data_offset + tensor->begin;
    uint64_t to = file->data_offset + file->moved_to[which];
    int error = 0;
    for (uint64_t done = 0; done < tensor->bytes && !error; done += COPY_BYTES) {
        size_t bytes = tensor->bytes - done < COPY_BYTES ? tensor->bytes - done : COPY_BYTES;
        error = read_at(file->old_fd, buffer, bytes, from + done);
        error = error ? error : write_at(file->fd, buffer, bytes, to + done);
        progress_add(bytes);
    }
    return error == ENODATA ? ESTALE : error;
}

static int copy_kept_tensors(const struct tensor_file *file)
{
    uint64_t kept_bytes = file->data_bytes;
    for (size_t i = 0; i < file->result_count; i++)
        kept_bytes -= file->results[i].bytes;
    char *buffer = malloc(COPY_BYTES);
    int error = buffer ? 0 : ENOMEM;
    progress_begin("keeping the other tensors", kept_bytes);
    for (size_t i = 0; i < file->old.count && !error; i++) {
        if (!find_result(file, file->old.tensors[i].name))
            error = copy_tensor(file, i, buffer);
    }
    progress_end();
    free(buffer);
    return error;
}

int tensor_file_finish(struct tensor_file *file)
{
    if (write_header(file) != EXIT_SUCCESS)
        return EXIT_FAILURE;
    int error = copy_kept_tensors(file);
    if (close(file->fd) != 0 && !error)
        error = errno;
    file->fd = -1;
    return error ? write_failed(file, error) : EXIT_SUCCESS;
}

int tensor_file_commit(struct tensor_file *file)
{
    int error = atomic_file_commit_over(file->atomic, file->old_fd >= 0 ? &file->old_info : NULL);
    return error ? write_failed(file, error) : EXIT_SUCCESS;
}

void tensor_file_close(struct tensor_file *file)
{
    if (!file)
        return;
    for (size_t i = 0; i < file->result_count; i++)
        json_decref(file->results[i].shape);
    if (file->fd >= 0)
        (void)close(file->fd);
    atomic_file_free(file->atomic);
    free(file->moved_to);
    safetensors_free(&file->old);
    if (file->old_fd >= 0)
        (void)close(file->old_fd);
    free(file->path);
    free(file);
}
