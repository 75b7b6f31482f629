#include "client/cli/output.h"

#include "client/cli/atomic_file.h"
#include "client/cli/formats/npy.h"
#include "client/cli/formats/safetensors.h"
#include "client/cli/formats/tensor_file.h"
#include "client/cli/io.h"
#include "client/cli/progress.h"
#include "proto/array_name.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_PRINTED_IN_MEMORY = 1 << 20
};

bool target_is_stdout(const char *target)
{
    return strcmp(target, "-") == 0 || strcmp(target, "/dev/stdout") == 0 ||
           strcmp(target, "/dev/fd/1") == 0;
}

bool target_takes_several(const char *target)
{
    return target[0] != '@' && safetensors_path_length(target) == strlen(target);
}

static int write_failed(const struct output *output, int error)
{
    if (!output->target)
        return scratch_failed(error);
    return failed("cannot write %s: %s",
                  target_is_stdout(output->target) ? "to standard output" : output->target,
                  atomic_file_error(error));
}

/* Put off until there is data, so that a refused call sends nothing down a pipe. */
static int write_header(struct output *output)
{
    if (output->header_written || !output->target)
        return 0;
    output->header_written = true;
    char header[NPY_WRITTEN_HEADER_BYTES];
    return write_all(output->fd, header, npy_format_header(&output->type, header));
}

static int write_elements(void *context, uint64_t first, uint64_t count, void *data)
{
    (void)first; /* they come in order */
    struct output *output = context;
    int error = write_header(output);
    if (!error)
        error = write_all(output->fd, data, count * dtype_size(output->type.dtype));
    progress_add(count * dtype_size(output->type.dtype));
    output->write_failed = error != 0;
    return error ? write_failed(output, error) : 0;
}

static int write_tensor(void *context, uint64_t first, uint64_t count, void *data)
{
    struct output *output = context;
    size_t element = dtype_size(output->type.dtype);
    int status = tensor_file_write(output->tensor_file, output->tensor, first * element, data,
                                   count * element);
    progress_add(count * element);
    output->write_failed = status != EXIT_SUCCESS;
    return status;
}

static int open_tensor(struct output *output, const struct output *first, size_t path_length)
{
    char *path = strndup(output->target, path_length);
    if (!path)
        return failed("out of memory");
    for (const struct output *other = first; other < output; other++) {
        if (other->owns_tensor_file && tensor_file_is_at(other->tensor_file, path))
            output->tensor_file = other->tensor_file;
    }
    output->owns_tensor_file = !output->tensor_file;
    if (output->owns_tensor_file)
        output->tensor_file = tensor_file_open(path);
    free(path);

    if (output->target[path_length] == ':')
        output->tensor = output->target + path_length + 1;
    else if (!output->tensor)
        output->tensor = output->name;
    return output->tensor_file ? tensor_file_add(output->tensor_file, output->tensor, &output->type)
                               : EXIT_FAILURE;
}

static int open_descriptor(struct output *output)
{
    struct stat info;
    if (!output->target)
        return scratch_open(&output->fd);
    if (target_is_stdout(output->target))
        output->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    /* A device, a FIFO or an open file with no name cannot be replaced. */
    else if (stat(output->target, &info) == 0 && (!S_ISREG(info.st_mode) || info.st_nlink == 0))
        output->fd = open(output->target, O_WRONLY | O_TRUNC | O_CLOEXEC | O_NOCTTY);
    else
        return atomic_file_open(output->target, &output->atomic, &output->fd);
    return output->fd < 0 ? errno : 0;
}

static int open_named_array(struct output *output, kiln_connection *connection, kiln_arg *arg)
{
    /* Checked now, before any work is done or another output is put in place. */
    struct failure failure;
    if (array_name_check(output->target + 1, &failure) != STATUS_OK)
        return failed("%s", failure.message);
    uint64_t bytes = array_bytes(&output->type);
    kiln_buffer *buffer = NULL;
    kiln_status status = kiln_buffer_create(connection, KILN_ON_DEVICE, bytes ? bytes : 1, &buffer);
    *arg = kiln_array(output->name, buffer, arg->dtype, arg->ndim, output->type.shape);
    output->view = *arg;
    output->view.name = output->target + 1;
    return check_status(connection, status);
}

int output_open(struct output *output, const struct output *first, kiln_connection *connection,
                kiln_arg *arg)
{
    struct array_type *type = &output->type;
    *type = array_type_of((enum dtype)arg->dtype, arg->ndim, arg->shape);

    if (output->target && output->target[0] == '@')
        return open_named_array(output, connection, arg);
    size_t path_length = output->target ? safetensors_path_length(output->target) : 0;
    if (path_length > 0) {
        *arg =
            kiln_streamed(output->name, write_tensor, output, arg->dtype, type->rank, type->shape);
        return open_tensor(output, first, path_length);
    }
    if (!output->target && array_bytes(type) <= MAX_PRINTED_IN_MEMORY) {
        output->memory = malloc(array_bytes(type) + 1);
        *arg = kiln_memory(output->name, output->memory, arg->dtype, type->rank, type->shape);
        return output->memory ? EXIT_SUCCESS : failed("out of memory");
    }
    *arg = kiln_streamed(output->name, write_elements, output, arg->dtype, type->rank, type->shape);
    int error = open_descriptor(output);
    return error ? write_failed(output, error) : EXIT_SUCCESS;
}

int output_finish(struct output *output)
{
    if (output->owns_tensor_file)
        return tensor_file_finish(output->tensor_file);
    if (!output->target || output->fd < 0)
        return EXIT_SUCCESS;
    int error = write_header(output);
    /* A network file system may report a full disk only now. */
    if (close(output->fd) != 0 && !error)
        error = errno;
    output->fd = -1;
    return error ? write_failed(output, error) : EXIT_SUCCESS;
}

int output_commit(struct output *output, kiln_connection *connection)
{
    if (output->view.buffer)
        return check_status(connection, kiln_publish(connection, &output->view, output->group));
    if (output->owns_tensor_file)
        return tensor_file_commit(output->tensor_file);
    int error = output->atomic ? atomic_file_commit(output->atomic) : 0;
    return error ? write_failed(output, error) : EXIT_SUCCESS;
}

void output_close(struct output *output)
{
    if (output->fd >= 0)
        (void)close(output->fd);
    atomic_file_free(output->atomic);
    if (output->owns_tensor_file)
        tensor_file_close(output->tensor_file);
    free(output->memory);
}

int output_read(const struct output *output, uint64_t first, uint64_t count, void *data)
{
    size_t element = dtype_size(output->type.dtype);
    if (output->memory) {
        memcpy(data, output->memory + first * element, count * element);
        return EXIT_SUCCESS;
    }
    int error = read_at(output->fd, data, count * element, first * element);
    return error ? scratch_failed(error) : EXIT_SUCCESS;
}
