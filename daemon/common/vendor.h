/* A large library that is opened when it is first needed, so that an idle worker stays small. */
#ifndef KILN_COMMON_VENDOR_H
#define KILN_COMMON_VENDOR_H

#include "proto/failure.h"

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
    const char *file; /* as dlopen() takes it */
    const struct vendor_symbol *symbols;
    pthread_mutex_t lock;
    bool loaded;
};

#define VENDOR_LIBRARY(file, symbols)                       \
    {                                                       \
        (file), (symbols), PTHREAD_MUTEX_INITIALIZER, false \
    }

/* From any thread but the loop's. Quick once it has succeeded; the library then stays. */
enum status vendor_load(struct vendor_library *library, struct failure *failure);

#endif
