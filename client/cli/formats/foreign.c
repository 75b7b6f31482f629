#include "client/cli/formats/foreign.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>
#include <wchar.h>

#define SIGNATURE_AT(offset, text) (offset), (text), sizeof(text) - 1
#define SIGNATURE(text) SIGNATURE_AT(0, text)
#define FROM_PYTHON "; load it in Python and write an array with np.save"

static const char text_file[] = "this is a text file, not an .npy file; convert it, as with "
                                "np.save('a.npy', np.loadtxt(FILE, delimiter=','))";
static const char pickle_file[] = "this is a Python pickle, not an .npy file" FROM_PYTHON;
static const char torch_file[] =
    "this is a PyTorch checkpoint; convert its tensors, as with "
    "safetensors.torch.save_file(torch.load(FILE, weights_only=True), 'model.safetensors')";
static const char shard_index[] =
    "this is the index of a model in several files; its weight_map says which .safetensors file "
    "holds each tensor, so give that as FILE:TENSOR";
static const char netcdf_file[] = "this is a NetCDF file" FROM_PYTHON;
static const char image_file[] = "this is an image file" FROM_PYTHON;

static const struct {
    size_t offset;
    const char *signature;
    size_t length;
    const char *message;
} formats[] = {
    {SIGNATURE("PK\3\4"),
     "this is an .npz or other zip archive; if 'unzip -l FILE' lists .npy files, "
     "unpack one, as with 'unzip -p FILE NAME.npy | kiln ... -'"},
    {SIGNATURE("PK\5\6"), "this is an .npz or other zip archive that holds nothing"},
    {SIGNATURE("\x1f\x8b\x08"),
     "the file is compressed with gzip; unpack it, as with 'gzip -dc FILE | kiln ... -'"},
    {SIGNATURE("\x28\xb5\x2f\xfd"),
     "the file is compressed with zstd; unpack it, as with 'zstd -dc FILE | kiln ... -'"},
    {SIGNATURE("\3757zXZ"),
     "the file is compressed with xz; unpack it, as with 'xz -dc FILE | kiln ... -'"},
    {SIGNATURE("BZh91AY"),
     "the file is compressed with bzip2; unpack it, as with 'bzip2 -dc FILE | kiln ... -'"},
    {SIGNATURE("\x89HDF\r\n"), "this is an HDF5 file; write a dataset from it with np.save"},
    {SIGNATURE("GGUF"),
     "this is a GGUF model, whose tensors may be quantised; use its "
     ".safetensors release, or dequantise a tensor in Python and write it with np.save"},
    {SIGNATURE_AT(4, "TFL3"), "this is a TensorFlow Lite model" FROM_PYTHON},
    {SIGNATURE("PAR1"), "this is a Parquet table; write a column from it, as with "
                        "np.save('a.npy', pandas.read_parquet(FILE)[COLUMN].to_numpy())"},
    {SIGNATURE("ARROW1"), "this is an Arrow or Feather table" FROM_PYTHON},
    {SIGNATURE("SQLite format 3"), "this is an SQLite database" FROM_PYTHON},
    {SIGNATURE("MATLAB "), "this is a MATLAB file" FROM_PYTHON},
    {SIGNATURE("SIMPLE  ="), "this is a FITS file" FROM_PYTHON},
    {SIGNATURE("CDF\1"), netcdf_file},
    {SIGNATURE("CDF\2"), netcdf_file},
    {SIGNATURE("\x89PNG\r\n"), image_file},
    {SIGNATURE("\xff\xd8\xff\xe0"), image_file},
    {SIGNATURE("\xff\xd8\xff\xe1"), image_file},
    {SIGNATURE("II*\0"), image_file},
    {SIGNATURE("MM\0*"), image_file},
    {SIGNATURE_AT(8, "WAVEfmt"), "this is a WAV file" FROM_PYTHON},
    {SIGNATURE_AT(257, "ustar"), "this is a tar archive; unpack a file from it, as with "
                                 "'tar -xOf FILE NAME.npy | kiln ... -'"},
    {SIGNATURE("version https://git-lfs"),
     "this is a Git LFS pointer, not the data; fetch that with 'git lfs pull'"},
    {SIGNATURE("\xef\xbf\xbdNUMPY"),
     "this .npy file was damaged by being handled as text; copy it again in binary mode"},
    {SIGNATURE("\x80\x02\x8a\x0a\x6c\xfc\x9c\x46"), torch_file},
    {SIGNATURE("\x80\x02\x63"), pickle_file},
    {SIGNATURE("\x80\x02}q"), pickle_file},
    {SIGNATURE("\x80\x03}q"), pickle_file},
    {SIGNATURE("\x80\x03\x63"), pickle_file},
    {SIGNATURE("\x80\x04\x95"), pickle_file},
    {SIGNATURE("\x80\x05\x95"), pickle_file},
    {SIGNATURE("\xef\xbb\xbf"), text_file},
};

/* Lines of mostly valid UTF-8 with no control characters, or nothing but numerals. */
static bool is_text(const unsigned char *bytes, size_t count, size_t step)
{
    size_t foreign = 0;
    size_t numerals = 0;
    size_t breaks = 0;
    for (size_t i = 0; i < count; i += step) {
        if (iscntrl(bytes[i]) && !isspace(bytes[i]))
            return false;
        size_t character = mbrlen((const char *)bytes + i, count - i, &(mbstate_t){0});
        if (character > count - i)
            foreign++;
        else if (step == 1)
            i += character - 1;
        numerals += isdigit(bytes[i]) || strchr(" \t\r\n,;.+-eE[]", bytes[i]);
        breaks += bytes[i] == '\n' || bytes[i] == '\r';
    }
    size_t length = (count + step - 1) / step;
    return length >= 4 && (numerals == length || (breaks > 0 && foreign <= length / 8));
}

static bool contains(const char *bytes, size_t count, const char *text)
{
    return memmem(bytes, count, text, strlen(text)) != NULL;
}

/* A zip archive whose first member is a pickle. */
static bool is_torch_archive(const char *bytes, size_t count)
{
    return count >= 4 && memcmp(bytes, "PK\3\4", 4) == 0 && contains(bytes, count, "/data.pkl");
}

/* An object, which may be on one line. */
static bool is_json(const char *bytes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (iscntrl((unsigned char)bytes[i]) && !isspace((unsigned char)bytes[i]))
            return false;
    }
    return count > 0 && bytes[0] == '{' && contains(bytes, count, "\":");
}

const char *foreign_format(const char *bytes, size_t count)
{
    if (is_torch_archive(bytes, count))
        return torch_file;
    if (is_json(bytes, count))
        return contains(bytes, count, "\"weight_map\"") ? shard_index
                                                        : "this is a JSON file" FROM_PYTHON;
    for (size_t i = 0; i < sizeof formats / sizeof *formats; i++) {
        if (count >= formats[i].offset + formats[i].length &&
            memcmp(bytes + formats[i].offset, formats[i].signature, formats[i].length) == 0)
            return formats[i].message;
    }
    const unsigned char *text = (const unsigned char *)bytes;
    bool utf16 = count > 2 && text[0] == 0xff && text[1] == 0xfe;
    return (utf16 ? is_text(text + 2, count - 2, 2) : is_text(text, count, 1)) ? text_file : NULL;
}

/* `suffixes` ends with NULL. */
static bool has_suffix(const char *path, const char *const *suffixes)
{
    const char *dot = strrchr(path, '.');
    while (dot && *suffixes && strcasecmp(dot + 1, *suffixes) != 0)
        suffixes++;
    return dot && *suffixes;
}

const char *foreign_suffix(const char *path)
{
    static const char *const suffixes[] = {"onnx", "pb", "msgpack", NULL};
    return has_suffix(path, suffixes) ? "by its name, this is a serialised model" FROM_PYTHON
                                      : NULL;
}

bool foreign_name(const char *path)
{
    static const char *const suffixes[] = {
        "csv",  "tsv",  "txt",  "json",       "jsonl", "xlsx", "parquet", "arrow", "feather",
        "bin",  "raw",  "npz",  "zip",        "gz",    "zst",  "pkl",     "pt",    "pth",
        "ckpt", "gguf", "onnx", "safetensor", "h5",    "hdf5", "nc",      "mat",   "fits",
        "png",  "jpg",  "jpeg", "tif",        "tiff",  "wav",  NULL};
    return has_suffix(path, suffixes);
}
