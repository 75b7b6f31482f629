#include "client/cli/formats/array_file.h"

#include "client/cli/formats/foreign.h"
#include "client/cli/formats/fortran.h"
#include "client/cli/formats/npy.h"
#include "client/cli/formats/number.h"
#include "client/cli/formats/safetensors.h"
#include "client/cli/io.h"
#include "client/cli/progress.h"
#include "client/cli/report.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    FORTRAN_BLOCK_BYTES = 32 << 20,
    SPOOL_CHUNK_BYTES = 64 << 10
};

struct array_file {
    char *label;
    int fd;
    int pipe_fd;    /* where the file cannot seek: what is yet to be copied to `fd` */
    uint64_t start; /* standard input need not be at its beginning */
    uint64_t size;  /* from `start` on; of a pipe, so far */
    struct stat opened;
    struct npy_header header;
    struct fortran_reader *fortran;
    int read_error;
    struct safetensors *listing; /* if set, it takes a file's index, and no tensor is opened */
};

static int read_failed(const struct array_file *file, int error)
{
    if (error == ENODATA || error == ESTALE)
        return failed("%s: the file %s while it was read; run this again once it is complete",
                      file->label, error == ENODATA ? "was truncated" : "changed");
    return failed("%s: %s", file->label, strerror(error));
}

/* Call it after a read. A write stamps the file before it changes any data, so if this gives 0, all
   that has been read is of one version. */
static int check_unchanged(const struct array_file *file)
{
    struct stat now;
    if (file->pipe_fd >= 0)
        return 0;
    if (fstat(file->fd, &now) != 0)
        return errno;
    return file_is_unchanged(&file->opened, &now) ? 0 : ESTALE;
}

/* Takes no more from a pipe than is wanted, so that an endless or wrong one is refused quickly. */
static int spool(struct array_file *file, uint64_t wanted)
{
    char chunk[SPOOL_CHUNK_BYTES];
    while (file->pipe_fd >= 0 && file->size < wanted) {
        ssize_t count = read(file->pipe_fd, chunk, sizeof chunk);
        if (count == 0)
            break;
        if (count < 0)
            return read_failed(file, errno);
        int error = write_all(file->fd, chunk, (size_t)count);
        if (error)
            return scratch_failed(error);
        file->size += (uint64_t)count;
        progress_add((uint64_t)count);
    }
    return EXIT_SUCCESS;
}

/* Reads the first `*count` bytes, or as many as there are. */
static int read_head(struct array_file *file, char *bytes, size_t *count)
{
    if (spool(file, *count) != EXIT_SUCCESS)
        return EXIT_FAILURE;
    *count = *count < file->size ? *count : file->size;
    int error = read_at(file->fd, bytes, *count, file->start);
    return error ? read_failed(file, error) : EXIT_SUCCESS;
}

static int open_descriptor(struct array_file *file, const char *path)
{
    file->fd = path ? open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY)
                    : fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    struct stat info;
    if (file->fd < 0 || fstat(file->fd, &info) != 0)
        return read_failed(file, errno);
    if (S_ISDIR(info.st_mode))
        return failed("%s: this is a directory; name an .npy file in it", file->label);
    if (isatty(file->fd))
        return failed("%s: this is a terminal; redirect or pipe an .npy file to it", file->label);

    /* The files of /proc claim to be empty, and so are read as pipes are. */
    off_t start = S_ISREG(info.st_mode) && info.st_size > 0 ? lseek(file->fd, 0, SEEK_CUR) : -1;
    if (start >= 0) {
        file->opened = info;
        file->start = (uint64_t)start;
        file->size = start < info.st_size ? (uint64_t)(info.st_size - start) : 0;
        return EXIT_SUCCESS;
    }
    file->pipe_fd = file->fd;
    file->fd = -1;
    int error = scratch_open(&file->fd);
    return error ? scratch_failed(error) : EXIT_SUCCESS;
}

static int read_npy_header(struct array_file *file, size_t size, enum dtype stated)
{
    size = size > NPY_PREAMBLE_BYTES ? size : NPY_PREAMBLE_BYTES;
    char *bytes = calloc(size + 1, 1);
    if (!bytes)
        return failed("out of memory");
    struct failure failure;
    int status = read_head(file, bytes, &size);
    if (status == EXIT_SUCCESS &&
        npy_parse_header(bytes, size, stated, &file->header, &failure) != STATUS_OK)
        status = failed("%s: %s", file->label, failure.message);
    free(bytes);
    return status;
}

static int open_npy(struct array_file *file, const char *head, size_t head_size,
                    const struct array_type *stated)
{
    if (stated->rank > 0)
        return failed("%s: an .npy file has its own shape; leave the shape off, and use reshape",
                      file->label);
    struct failure failure;
    size_t header_size = 0;
    if (npy_header_size(head, head_size, &header_size, &failure) != STATUS_OK)
        return failed("%s: %s", file->label, failure.message);
    if (read_npy_header(file, header_size, stated->dtype) != EXIT_SUCCESS)
        return EXIT_FAILURE;

    const struct array_type *type = &file->header.type;
    if (spool(file, header_size + array_bytes(type)) != EXIT_SUCCESS)
        return EXIT_FAILURE;
    if (file->size - header_size < array_bytes(type))
        return failed("%s: the file is truncated: %s of shape %s takes %" PRIu64
                      " bytes, and there are %" PRIu64 "; save or copy it again",
                      file->label, dtype_name(type->dtype),
                      format_shape(type->rank, type->shape).text, array_bytes(type),
                      file->size - header_size);
    if (!file->header.fortran_order || !fortran_order_differs(type))
        return EXIT_SUCCESS;
    file->fortran = fortran_open(file->fd, file->start + header_size, type, FORTRAN_BLOCK_BYTES);
    return file->fortran ? EXIT_SUCCESS : failed("out of memory");
}

static int open_raw(struct array_file *file, const struct array_type *stated)
{
    struct array_type *type = &file->header.type;
    *type = *stated;
    if (spool(file, type->rank > 0 ? array_bytes(type) + 1 : UINT64_MAX) != EXIT_SUCCESS)
        return EXIT_FAILURE;
    if (type->rank > 0) {
        if (file->size == array_bytes(type))
            return EXIT_SUCCESS;
        bool more_to_come = file->pipe_fd >= 0 && file->size > array_bytes(type);
        return failed("%s: %s of shape %s takes %" PRIu64 " bytes, but there are %s%" PRIu64,
                      file->label, dtype_name(type->dtype),
                      format_shape(type->rank, type->shape).text, array_bytes(type),
                      more_to_come ? "at least " : "", file->size);
    }
    uint32_t element = dtype_size(type->dtype);
    if (file->size % element != 0)
        return failed("%s: its %" PRIu64 " bytes are not a whole number of %s elements, which have "
                      "%u each",
                      file->label, file->size, dtype_name(type->dtype), element);
    type->rank = 1;
    type->shape[0] = (int64_t)(file->size / element);
    return EXIT_SUCCESS;
}

static int read_index(struct array_file *file, const char *head, size_t head_size,
                      struct safetensors *index)
{
    int status = safetensors_begin(index, file->label, head, head_size);
    if (status == EXIT_SUCCESS)
        status = spool(file, index->data_offset);
    if (status == EXIT_SUCCESS)
        status = safetensors_read(index, file->label, file->fd, file->start, file->size);
    return status;
}

/* A pipe is left after its header. */
static int list_tensors(struct array_file *file, const char *head, size_t head_size)
{
    int status = read_index(file, head, head_size, file->listing);
    if (status == EXIT_SUCCESS && file->pipe_fd < 0)
        status = safetensors_check_size(file->listing, file->label, file->size);
    return status;
}

static int open_tensor(struct array_file *file, const char *head, size_t head_size,
                       const char *name)
{
    struct safetensors index = {0};
    int status = read_index(file, head, head_size, &index);
    if (status == EXIT_SUCCESS)
        status = safetensors_find(&index, file->label, name, &file->header.type,
                                  &file->header.data_offset);
    if (status == EXIT_SUCCESS)
        status = spool(file, index.data_offset + index.data_bytes + 1);
    if (status == EXIT_SUCCESS)
        status = safetensors_check_size(&index, file->label, file->size);
    safetensors_free(&index);
    return status;
}

static int identify(struct array_file *file, const char *tensor, const struct array_type *stated)
{
    char head[FOREIGN_SAMPLE_BYTES];
    size_t count = sizeof head;
    if (read_head(file, head, &count) != EXIT_SUCCESS)
        return EXIT_FAILURE;
    if (!tensor && npy_has_magic(head, count))
        return open_npy(file, head, count, stated);
    bool has_tensors = safetensors_recognised(head, count);
    if (!stated->dtype && (has_tensors || safetensors_path_length(file->label) > 0))
        return file->listing ? list_tensors(file, head, count)
                             : open_tensor(file, head, count, tensor);

    const char *foreign = count > 0 ? foreign_format(head, count)
                                    : "the file is empty; check what should have written it";
    if (!foreign && !stated->dtype)
        foreign = foreign_suffix(file->label);
    if (tensor && !foreign)
        return unknown_dtype(tensor);
    if (has_tensors)
        foreign = "this is a .safetensors file; write FILE:TENSOR";
    if (stated->dtype) {
        /* Accept it anyway as uint8, which suits any file, or if the user gave a shape. */
        if (!foreign || stated->dtype == DTYPE_UINT8 || stated->rank > 0)
            return open_raw(file, stated);
        return failed("%s: %s (if it is raw %s after all, give its shape too)", file->label,
                      foreign, dtype_name(stated->dtype));
    }
    return failed(
        "%s: %s", file->label,
        foreign ? foreign
                : "this is not an .npy file; if it is raw data with no header, write FILE:DTYPE or "
                  "FILE:DTYPE:D0xD1, such as data.bin:float32");
}

static struct array_file *open_path(const char *path, const char *tensor, struct array_type *type,
                                    struct safetensors *listing)
{
    bool is_stdin = strcmp(path, "-") == 0;
    struct array_file *file = malloc(sizeof *file);
    if (file)
        *file = (struct array_file){.label = strdup(is_stdin ? "standard input" : path),
                                    .fd = -1,
                                    .pipe_fd = -1,
                                    .listing = listing};
    int status = file && file->label ? open_descriptor(file, is_stdin ? NULL : path)
                                     : failed("out of memory");
    if (status == EXIT_SUCCESS && file->pipe_fd >= 0)
        progress_begin("reading a pipe", PROGRESS_UNKNOWN);
    if (status == EXIT_SUCCESS)
        status = identify(file, tensor, type);
    progress_end();
    int error = status == EXIT_SUCCESS ? check_unchanged(file) : 0;
    if (error)
        status = read_failed(file, error);
    if (status == EXIT_SUCCESS) {
        *type = file->header.type;
        return file;
    }
    array_file_close(file);
    return NULL;
}

struct array_file *array_file_open(const char *path, const char *tensor, struct array_type *type)
{
    return open_path(path, tensor, type, NULL);
}

int array_file_list(const char *path, struct safetensors *index, struct array_type *type)
{
    *type = (struct array_type){0};
    struct array_file *file = open_path(path, NULL, type, index);
    int status = file ? EXIT_SUCCESS : EXIT_FAILURE;
    array_file_close(file);
    return status;
}

static void swap_bytes(void *data, size_t bytes, size_t unit)
{
    uint16_t *halves = data;
    uint32_t *words = data;
    uint64_t *longs = data;
    for (size_t i = 0; unit == 2 && i < bytes / 2; i++)
        halves[i] = __builtin_bswap16(halves[i]);
    for (size_t i = 0; unit == 4 && i < bytes / 4; i++)
        words[i] = __builtin_bswap32(words[i]);
    for (size_t i = 0; unit == 8 && i < bytes / 8; i++)
        longs[i] = __builtin_bswap64(longs[i]);
    for (size_t i = 0; unit == 16 && i < bytes / 8; i += 2) {
        uint64_t low = __builtin_bswap64(longs[i + 1]);
        longs[i + 1] = __builtin_bswap64(longs[i]);
        longs[i] = low;
    }
}

int array_file_read(void *context, uint64_t first, uint64_t count, void *data)
{
    struct array_file *file = context;
    enum dtype dtype = file->header.type.dtype;
    size_t element = dtype_size(dtype);
    bool in_scratch = false;
    int error = file->fortran ? fortran_read(file->fortran, first, count, data, &in_scratch)
                              : read_at(file->fd, data, count * element,
                                        file->start + file->header.data_offset + first * element);
    if (!error) {
        in_scratch = false;
        error = check_unchanged(file);
    }
    file->read_error = error;
    if (error)
        return in_scratch ? scratch_failed(error) : read_failed(file, error);
    progress_add(count * element);
    if (file->header.big_endian)
        swap_bytes(data, count * element, dtype_size(dtype_of_parts(dtype)));
    /* Raw masks often hold 255 for true. */
    uint8_t *bytes = data;
    for (uint64_t i = 0; dtype == DTYPE_BOOL && i < count; i++)
        bytes[i] = bytes[i] != 0;
    return 0;
}

bool array_file_is_reordered(const struct array_file *file)
{
    return file->fortran != NULL;
}

bool array_file_failed(const struct array_file *file)
{
    return file->read_error != 0;
}

void array_file_close(struct array_file *file)
{
    if (!file)
        return;
    fortran_close(file->fortran);
    if (file->fd >= 0)
        (void)close(file->fd);
    if (file->pipe_fd >= 0)
        (void)close(file->pipe_fd);
    free(file->label);
    free(file);
}
