#include "daemon/common/vendor.h"

#include <dlfcn.h>
#include <string.h>

static enum status open_library(const struct vendor_library *library, struct failure *failure)
{
    void *handle = dlopen(library->file, RTLD_NOW | RTLD_LOCAL);
    if (!handle)
        return fail(failure, STATUS_NOT_FOUND, "cannot load %s", dlerror());
    for (const struct vendor_symbol *symbol = library->symbols; symbol->name; symbol++) {
        void *function = dlsym(handle, symbol->name);
        if (!function) {
            dlclose(handle);
            return fail(failure, STATUS_NOT_FOUND, "%s is too old: it lacks %s", library->file,
                        symbol->name);
        }
        memcpy(symbol->pointer, &function, sizeof function);
    }
    return STATUS_OK;
}

enum status vendor_load(struct vendor_library *library, struct failure *failure)
{
    pthread_mutex_lock(&library->lock);
    enum status status = library->loaded ? STATUS_OK : open_library(library, failure);
    library->loaded = status == STATUS_OK;
    pthread_mutex_unlock(&library->lock);
    return status;
}
