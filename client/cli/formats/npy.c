#include "client/cli/formats/npy.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "elements are kept little-endian");

static const char magic[6] = {'\x93', 'N', 'U', 'M', 'P', 'Y'};

/* NumPy's codes. A dtype that it lacks is saved as one void field with the dtype's name. */
static const char *const type_codes[DTYPE_COUNT] = {
    [DTYPE_BOOL] = "b1",      [DTYPE_INT8] = "i1",        [DTYPE_INT16] = "i2",
    [DTYPE_INT32] = "i4",     [DTYPE_INT64] = "i8",       [DTYPE_UINT8] = "u1",
    [DTYPE_UINT16] = "u2",    [DTYPE_UINT32] = "u4",      [DTYPE_UINT64] = "u8",
    [DTYPE_FLOAT16] = "f2",   [DTYPE_FLOAT32] = "f4",     [DTYPE_FLOAT64] = "f8",
    [DTYPE_COMPLEX64] = "c8", [DTYPE_COMPLEX128] = "c16",
};

enum {
    WORD_BYTES = 32
};

struct npy_parser {
    const char *at;
    enum dtype stated;
    struct npy_header *header;
    struct failure *failure;
};

bool npy_has_magic(const char *bytes, size_t count)
{
    return count >= sizeof magic && memcmp(bytes, magic, sizeof magic) == 0;
}

static size_t preamble_size(const char *bytes)
{
    return bytes[6] == 1 ? 10 : 12;
}

static enum status cut_short(struct failure *failure)
{
    return fail(failure, STATUS_INVALID,
                "the file is truncated: it ends inside its .npy header; save or copy it again");
}

enum status npy_header_size(const char *bytes, size_t count, size_t *size, struct failure *failure)
{
    if (count < NPY_PREAMBLE_BYTES)
        return cut_short(failure);
    if (bytes[6] < 1 || bytes[6] > 3 || bytes[7] != 0)
        return fail(failure, STATUS_INVALID,
                    "the file claims .npy version %d.%d, and kiln reads 1.0 to 3.0; save it again "
                    "with np.save",
                    (uint8_t)bytes[6], (uint8_t)bytes[7]);
    uint32_t length = 0;
    memcpy(&length, bytes + 8, preamble_size(bytes) - 8);
    if (length > NPY_MAX_HEADER_BYTES)
        return fail(failure, STATUS_LIMIT,
                    "the .npy header claims %u bytes, and the limit is %d; the file is damaged",
                    length, NPY_MAX_HEADER_BYTES);
    *size = preamble_size(bytes) + length;
    return STATUS_OK;
}

static enum status damaged(const struct npy_parser *parser, const char *expectation)
{
    return fail(parser->failure, STATUS_INVALID,
                "the .npy header is damaged: expected %s before \"%.16s\"; save the array again",
                expectation, parser->at);
}

static bool take(struct npy_parser *parser, const char *token)
{
    parser->at += strspn(parser->at, " \t\r\n");
    if (strncmp(parser->at, token, strlen(token)) != 0)
        return false;
    parser->at += strlen(token);
    return true;
}

static bool take_string(struct npy_parser *parser, char word[WORD_BYTES])
{
    (void)take(parser, "u"); /* Python 2 */
    if (!take(parser, "'") && !take(parser, "\""))
        return false;
    const char *end = strchr(parser->at, parser->at[-1]);
    if (!end || end - parser->at >= WORD_BYTES)
        return false;
    *(char *)mempcpy(word, parser->at, (size_t)(end - parser->at)) = '\0';
    parser->at = end + 1;
    return true;
}

static enum status refuse_code(const char *descr, char kind, struct failure *failure)
{
    static const struct {
        const char *kinds, *holds, *way_out;
    } refusals[] = {
        {"O", "pickled Python objects", "save numbers, as with np.save(f, a.astype('float64'))"},
        {"SUa", "strings", "convert them to numbers, as with a.astype('float64')"},
        {"M", "datetimes", "save their counts with a.view('int64')"},
        {"m", "timedeltas", "save their counts with a.view('int64')"},
        {"f", "long doubles", "convert them with a.astype('float64')"},
        {"c", "complex long doubles", "convert them with a.astype('complex128')"},
    };
    for (size_t i = 0; kind && i < sizeof refusals / sizeof *refusals; i++) {
        if (strchr(refusals[i].kinds, kind))
            return fail(failure, STATUS_INVALID, "the array holds %s (dtype '%s'); %s",
                        refusals[i].holds, descr, refusals[i].way_out);
    }
    return fail(failure, STATUS_INVALID,
                "the array has the unknown dtype '%s'; convert it with astype", descr);
}

static enum status resolve_void(struct npy_parser *parser, const char *descr, unsigned long size)
{
    enum dtype dtype = parser->stated;
    /* NumPy's own voids have no byte order, so '<V2' is ml_dtypes' only 2-byte type, bfloat16. */
    if (!dtype && size == 2 && descr[0] == '<')
        dtype = DTYPE_BFLOAT16;
    if (dtype && dtype_size(dtype) != size)
        return fail(parser->failure, STATUS_INVALID,
                    "the elements have %lu bytes each (dtype '%s'), so they cannot be %s", size,
                    descr, dtype_name(dtype));
    parser->header->type.dtype = dtype;
    if (dtype)
        return STATUS_OK;

    const char *example = ":DTYPE";
    if (size == 1)
        example = ":float8_e4m3fn or :float8_e5m2";
    else if (size == 2 || size == 16)
        example = size == 2 ? ":bfloat16" : ":int128";
    return fail(parser->failure, STATUS_INVALID,
                "the file does not say what its void dtype '%s' holds; add %s to its name", descr,
                example);
}

static enum status resolve_code(struct npy_parser *parser, const char *descr)
{
    const char *code = descr + (descr[0] && strchr("<>|=", descr[0]));
    parser->header->big_endian = descr[0] == '>';
    if (code[0] == 'V')
        return resolve_void(parser, descr, strtoul(code + 1, NULL, 10));

    /* This is how np.save spells the float8_e5m2 of ml_dtypes. */
    enum dtype found = strcmp(code, "f1") == 0 ? DTYPE_FLOAT8_E5M2 : DTYPE_NONE;
    for (enum dtype dtype = DTYPE_BOOL; dtype < DTYPE_COUNT; dtype++) {
        if (type_codes[dtype] && strcmp(type_codes[dtype], code) == 0)
            found = dtype;
    }
    parser->header->type.dtype = found;
    return found ? STATUS_OK : refuse_code(descr, code[0], parser->failure);
}

static enum status parse_fields(struct npy_parser *parser)
{
    char name[WORD_BYTES];
    char code[WORD_BYTES];
    if (take(parser, "(") && take_string(parser, name) && take(parser, ",") &&
        take_string(parser, code) && take(parser, ")") && take(parser, "]")) {
        enum dtype dtype = dtype_from_name(name, strlen(name));
        if (dtype && strncmp(code, "|V", 2) == 0 &&
            strtoul(code + 2, NULL, 10) == dtype_size(dtype)) {
            parser->header->type.dtype = dtype;
            return STATUS_OK;
        }
    }
    return fail(parser->failure, STATUS_INVALID,
                "the array is structured (it has named fields); save each field on its own, as "
                "with np.save(f, a['field'])");
}

static enum status parse_descr(struct npy_parser *parser)
{
    char descr[WORD_BYTES];
    if (take(parser, "["))
        return parse_fields(parser);
    return take_string(parser, descr) ? resolve_code(parser, descr) : damaged(parser, "a dtype");
}

static enum status parse_order(struct npy_parser *parser)
{
    parser->header->fortran_order = take(parser, "True");
    if (parser->header->fortran_order || take(parser, "False"))
        return STATUS_OK;
    return damaged(parser, "True or False");
}

static enum status parse_shape(struct npy_parser *parser)
{
    struct array_type *type = &parser->header->type;
    if (!take(parser, "("))
        return damaged(parser, "a shape");
    for (type->rank = 0; !take(parser, ")");) {
        if (type->rank == LIMIT_DIMS)
            return fail(parser->failure, STATUS_LIMIT,
                        "the array has more than %d dimensions; merge some with reshape",
                        LIMIT_DIMS);
        if (!scan_length(&parser->at, &type->shape[type->rank++]))
            return damaged(parser, "a length");
        (void)take(parser, "L"); /* Python 2 */
        if (!take(parser, ",") && *parser->at != ')')
            return damaged(parser, "',' or ')'");
    }
    return STATUS_OK;
}

static enum status parse_dictionary(struct npy_parser *parser)
{
    static const struct {
        const char *key;
        enum status (*parse)(struct npy_parser *parser);
    } entries[] = {{"descr", parse_descr}, {"fortran_order", parse_order}, {"shape", parse_shape}};
    enum {
        ENTRY_COUNT = sizeof entries / sizeof *entries
    };

    if (!take(parser, "{"))
        return damaged(parser, "'{'");
    bool seen[ENTRY_COUNT] = {false};
    for (int done = 0; done < ENTRY_COUNT; done++) {
        char key[WORD_BYTES];
        int i = take_string(parser, key) ? 0 : ENTRY_COUNT;
        while (i < ENTRY_COUNT && strcmp(entries[i].key, key) != 0)
            i++;
        if (i == ENTRY_COUNT || seen[i] || !take(parser, ":"))
            return damaged(parser, "descr, fortran_order and shape, once each,");
        seen[i] = true;
        enum status status = entries[i].parse(parser);
        if (status != STATUS_OK)
            return status;
        (void)take(parser, ",");
    }
    return take(parser, "}") ? STATUS_OK : damaged(parser, "'}'");
}

enum status npy_parse_header(const char *bytes, size_t count, enum dtype stated,
                             struct npy_header *header, struct failure *failure)
{
    size_t size = 0;
    enum status status = npy_header_size(bytes, count, &size, failure);
    if (status != STATUS_OK)
        return status;
    if (count < size)
        return cut_short(failure);

    *header = (struct npy_header){.data_offset = size};
    struct npy_parser parser = {bytes + preamble_size(bytes), stated, header, failure};
    status = parse_dictionary(&parser);
    if (status != STATUS_OK)
        return status;
    /* A header that has grown or shrunk would shift every element. */
    if (parser.at >= bytes + size || bytes[size - 1] != '\n')
        return fail(failure, STATUS_INVALID,
                    "the .npy header does not end where it should, as after a copy in text mode; "
                    "save or copy the file again");
    if (stated && stated != header->type.dtype)
        return fail(failure, STATUS_INVALID,
                    "the array holds %s, not %s; leave the dtype off, and cast with %s(x)",
                    dtype_name(header->type.dtype), dtype_name(stated), dtype_name(stated));
    if (!array_fits(&header->type))
        return fail(failure, STATUS_LIMIT, "the .npy header is damaged: no file holds the shape %s",
                    format_shape(header->type.rank, header->type.shape).text);
    return STATUS_OK;
}

size_t npy_format_header(const struct array_type *type, char out[NPY_WRITTEN_HEADER_BYTES])
{
    enum {
        PREAMBLE = 10,
        ALIGNMENT = 64
    };
    char descr[48];
    uint32_t element = dtype_size(type->dtype);
    if (type_codes[type->dtype])
        (void)snprintf(descr, sizeof descr, "'%c%s'", element == 1 ? '|' : '<',
                       type_codes[type->dtype]);
    else
        (void)snprintf(descr, sizeof descr, "[('%s', '|V%u')]", dtype_name(type->dtype), element);

    size_t used =
        PREAMBLE + (size_t)snprintf(out + PREAMBLE, NPY_WRITTEN_HEADER_BYTES - PREAMBLE,
                                    "{'descr': %s, 'fortran_order': False, 'shape': %s, }", descr,
                                    format_shape(type->rank, type->shape).text);
    size_t size = (used / ALIGNMENT + 1) * ALIGNMENT;
    memset(out + used, ' ', size - used);
    out[size - 1] = '\n';

    const uint16_t version_and_length[] = {1, (uint16_t)(size - PREAMBLE)};
    memcpy(mempcpy(out, magic, sizeof magic), version_and_length, sizeof version_and_length);
    return size;
}
