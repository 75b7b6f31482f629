/* A large library that is opened when it is first needed, so that an idle worker stays small. */
#ifndef KILN_COMMON_VENDOR_H
#define KILN_COMMON_VENDOR_H

#include "proto/failure.h"

#include <limits.h>
#include <pthread.h>
#include <stdbool.h>

struct vendor_symbol {
    const char *name; /* NULL ends a list */
    void *pointer;    /* to a function pointer, which vendor_load() sets */
};

/* For a list of a library's functions as an X macro: a struct's members, and their symbols. */
#define VENDOR_MEMBER(function) __typeof__(function) *(function);
#define VENDOR_SYMBOL(table, function) {#function, &(table).function},

struct vendor_library {
    const char *files[2]; /* its names as dlopen() takes them, the better first; or one and NULL */
    const struct vendor_symbol *symbols;
    /* Optional: an environment variable with folders to try before the loader's, as in PATH. */
    const char *folders_variable;
    /* Optional: refuses the copy at `path`, whose symbols are set, so that the next is tried. */
    enum status (*check)(const char *path, struct failure *failure);
    pthread_mutex_t lock;
    bool loaded;
    char path[PATH_MAX]; /* once it is loaded */
};

#define VENDOR_LIBRARY(file, its_symbols)                                              \
    {                                                                                  \
        .files = {(file)}, .symbols = (its_symbols), .lock = PTHREAD_MUTEX_INITIALIZER \
    }

/*
 * From any thread but the loop's. Quick once it has succeeded; the library then stays. A failure
 * says what is wrong with the first copy that was found, or else that there is none.
 */
enum status vendor_load(struct vendor_library *library, struct failure *failure);

#endif
