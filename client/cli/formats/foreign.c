#include "client/cli/formats/foreign.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>
#include <wchar.h>

#define SIGNATURE(text) (text), sizeof(text) - 1

static const char text_file[] = "this is a text file, not an .npy file; convert it, as with "
                                "np.save('a.npy', np.loadtxt(FILE, delimiter=','))";
static const char pickle_file[] = "this is a Python pickle, not an .npy file; load it in Python "
                                  "and write the array with np.save";

static const struct {
    const char *signature;
    size_t length;
    const char *message;
} formats[] = {
    {SIGNATURE("PK\3\4"), "this is an .npz or other zip archive; unpack an array from it, as with "
                          "'unzip -p FILE arr_0.npy | kiln ... -'"},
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
    {SIGNATURE("version https://git-lfs"),
     "this is a Git LFS pointer, not the data; fetch that with 'git lfs pull'"},
    {SIGNATURE("\xef\xbf\xbdNUMPY"),
     "this .npy file was damaged by being handled as text; copy it again in binary mode"},
    {SIGNATURE("\x80\x02\x63"), pickle_file},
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

const char *foreign_format(const char *bytes, size_t count)
{
    for (size_t i = 0; i < sizeof formats / sizeof *formats; i++) {
        if (count >= formats[i].length &&
            memcmp(bytes, formats[i].signature, formats[i].length) == 0)
            return formats[i].message;
    }
    const unsigned char *text = (const unsigned char *)bytes;
    bool utf16 = count > 2 && text[0] == 0xff && text[1] == 0xfe;
    return (utf16 ? is_text(text + 2, count - 2, 2) : is_text(text, count, 1)) ? text_file : NULL;
}
