/*
 * A band of whole rows lies in the file as one run for each column. Where those runs are long
 * enough, bands are gathered as they are asked for. Otherwise the rows are so long that gathering
 * would pass over the file again and again, and it is transposed once into a temporary file.
 */
#include "client/cli/formats/fortran.h"

#include "client/cli/io.h"
#include "proto/transpose.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MIN_RUN_BYTES = 512
};

struct box {
    uint64_t start[LIMIT_DIMS];
    uint64_t extent[LIMIT_DIMS];
};

struct fortran_reader {
    int fd;
    uint64_t offset;
    size_t element;
    uint32_t rank; /* at least 2; lengths of 1 are left out */
    uint64_t shape[LIMIT_DIMS];
    uint64_t block_elements;
    char *gathered; /* a box as the file has it */
    char *ordered;  /* the same in C order */

    uint64_t row_elements;
    uint64_t band_rows;              /* 0 where the file is transposed instead */
    uint64_t band_first, band_count; /* the elements in `ordered` */
    int copy_fd;
};

static uint64_t smaller(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static uint64_t product(const uint64_t *lengths, uint32_t count)
{
    uint64_t result = 1;
    for (uint32_t i = 0; i < count; i++)
        result *= lengths[i];
    return result;
}

/* Steps to the next index, whose first place turns fastest. False after the last. */
static bool advance(uint64_t *index, const uint64_t *extent, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        if (++index[i] < extent[i])
            return true;
        index[i] = 0;
    }
    return false;
}

/* Reads a box from the Fortran-order file, or writes one to the C-order copy. */
static int move_box(const struct fortran_reader *reader, const struct box *box, bool to_copy)
{
    /* Leading dimensions of the file merge into one run; the others are stepped through. */
    uint64_t extent[LIMIT_DIMS] = {0};
    uint64_t strides[LIMIT_DIMS] = {0};
    uint32_t stepped = 0;
    uint64_t origin = to_copy ? 0 : reader->offset;
    uint64_t stride = reader->element;
    size_t run = reader->element;
    for (uint32_t i = 0; i < reader->rank; i++) {
        uint32_t d = to_copy ? reader->rank - 1 - i : i;
        if (run == stride) {
            run *= box->extent[d];
        } else {
            extent[stepped] = box->extent[d];
            strides[stepped++] = stride;
        }
        origin += box->start[d] * stride;
        stride *= reader->shape[d];
    }

    uint64_t index[LIMIT_DIMS] = {0};
    for (size_t done = 0;; done += run) {
        uint64_t position = origin;
        for (uint32_t i = 0; i < stepped; i++)
            position += index[i] * strides[i];
        int error = to_copy ? write_at(reader->copy_fd, reader->ordered + done, run, position)
                            : read_at(reader->fd, reader->gathered + done, run, position);
        if (error || !advance(index, extent, stepped))
            return error;
    }
}

static int load_box(struct fortran_reader *reader, const struct box *box)
{
    int error = move_box(reader, box, false);
    if (error)
        return error;
    uint32_t last = reader->rank - 1;
    uint64_t planes = product(box->extent + 1, last - 1);
    uint64_t to_bytes = box->extent[last] * reader->element;
    uint64_t from_bytes = box->extent[0] * reader->element;
    struct transposition plane = {.to_step = (int64_t)(planes * to_bytes),
                                  .from_step = (int64_t)(planes * from_bytes),
                                  .to_lines = (int64_t)box->extent[0],
                                  .from_lines = (int64_t)box->extent[last]};
    uint64_t index[LIMIT_DIMS] = {0};
    for (uint64_t from = 0; from < planes; from++) {
        uint64_t to = 0;
        for (uint32_t d = 1; d < last; d++)
            to = to * box->extent[d] + index[d];
        (void)advance(index + 1, box->extent + 1, last - 1);
        plane.to = reader->ordered + to * to_bytes;
        plane.from = reader->gathered + from * from_bytes;
        transpose(&plane, (uint32_t)reader->element);
    }
    return 0;
}

static int load_band(struct fortran_reader *reader, uint64_t element)
{
    struct box box = {{0}, {0}};
    memcpy(box.extent, reader->shape, sizeof box.extent);
    uint64_t row = element / reader->row_elements;
    box.start[0] = row - row % reader->band_rows;
    box.extent[0] = smaller(reader->band_rows, reader->shape[0] - box.start[0]);
    int error = load_box(reader, &box);
    reader->band_first = box.start[0] * reader->row_elements;
    reader->band_count = error ? 0 : box.extent[0] * reader->row_elements;
    return error;
}

/* A block whose runs are long in both orders. */
static void choose_block(const struct fortran_reader *reader, uint64_t *block)
{
    uint64_t room = (uint64_t)sqrt((double)reader->block_elements);
    for (uint32_t d = 0; d < reader->rank; d++) {
        block[d] = smaller(reader->shape[d], room);
        room /= block[d];
    }
    for (uint32_t d = reader->rank; d-- > 0;) {
        uint64_t others = product(block, reader->rank) / block[d];
        block[d] = smaller(reader->shape[d], reader->block_elements / others);
    }
}

static int make_copy(struct fortran_reader *reader, bool *in_scratch)
{
    uint64_t block[LIMIT_DIMS] = {0};
    choose_block(reader, block);
    struct box box = {{0}, {0}};
    int error = scratch_open(&reader->copy_fd);
    while (!error) {
        for (uint32_t d = 0; d < reader->rank; d++)
            box.extent[d] = smaller(block[d], reader->shape[d] - box.start[d]);
        error = load_box(reader, &box);
        if (error) {
            *in_scratch = false;
            break;
        }
        error = move_box(reader, &box, true);

        uint32_t d = 0;
        for (; d < reader->rank && box.start[d] + block[d] >= reader->shape[d]; d++)
            box.start[d] = 0;
        if (d == reader->rank)
            break;
        box.start[d] += block[d];
    }
    return error;
}

int fortran_read(struct fortran_reader *reader, uint64_t first, uint64_t count, void *data,
                 bool *in_scratch)
{
    size_t element = reader->element;
    *in_scratch = reader->band_rows == 0;
    if (reader->band_rows == 0) {
        int error = reader->copy_fd < 0 ? make_copy(reader, in_scratch) : 0;
        return error ? error : read_at(reader->copy_fd, data, count * element, first * element);
    }
    while (count > 0) {
        if (first - reader->band_first >= reader->band_count) {
            int error = load_band(reader, first);
            if (error)
                return error;
        }
        uint64_t skipped = first - reader->band_first;
        uint64_t taken = smaller(count, reader->band_count - skipped);
        data = mempcpy(data, reader->ordered + skipped * element, taken * element);
        first += taken;
        count -= taken;
    }
    return 0;
}

bool fortran_order_differs(const struct array_type *type)
{
    int long_dimensions = 0;
    for (uint32_t d = 0; d < type->rank; d++)
        long_dimensions += type->shape[d] > 1;
    return long_dimensions > 1 && array_elements(type) > 0;
}

struct fortran_reader *fortran_open(int fd, uint64_t offset, const struct array_type *type,
                                    uint64_t block_bytes)
{
    struct fortran_reader *reader = malloc(sizeof *reader);
    if (!reader)
        return NULL;
    size_t element = dtype_size(type->dtype);
    *reader = (struct fortran_reader){
        .fd = fd,
        .offset = offset,
        .element = element,
        .block_elements = smaller(block_bytes / element, array_elements(type)),
        .copy_fd = -1,
    };
    for (uint32_t d = 0; d < type->rank; d++) {
        if (type->shape[d] > 1)
            reader->shape[reader->rank++] = (uint64_t)type->shape[d];
    }
    reader->row_elements = product(reader->shape + 1, reader->rank - 1);
    uint64_t rows = reader->block_elements / reader->row_elements;
    reader->band_rows = rows == reader->shape[0] || rows * element >= MIN_RUN_BYTES ? rows : 0;

    reader->gathered = malloc(reader->block_elements * element);
    reader->ordered = malloc(reader->block_elements * element);
    if (reader->gathered && reader->ordered)
        return reader;
    fortran_close(reader);
    return NULL;
}

void fortran_close(struct fortran_reader *reader)
{
    if (!reader)
        return;
    if (reader->copy_fd >= 0)
        (void)close(reader->copy_fd);
    free(reader->gathered);
    free(reader->ordered);
    free(reader);
}
