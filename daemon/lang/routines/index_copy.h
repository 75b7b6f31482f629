/*
 * ROUTINE_INDEX_COPY gives its first input, but with row index[i] taken from row i of the source.
 * The index holds integers of up to 64 bits. Its one check is that each names a row. The output may
 * be the first input itself.
 */
#ifndef KILN_LANG_ROUTINES_INDEX_COPY_H
#define KILN_LANG_ROUTINES_INDEX_COPY_H

enum index_copy_array {
    INDEX_COPY_X,
    INDEX_COPY_INDEX,
    INDEX_COPY_SOURCE,
    INDEX_COPY_Y,
};

#endif
