#include "daemon/common/vendor.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static enum status adopt(struct vendor_library *library, void *handle, struct failure *failure)
{
    struct link_map *map;
    dlinfo(handle, RTLD_DI_LINKMAP, &map);
    snprintf(library->path, sizeof library->path, "%s", map->l_name);
    for (const struct vendor_symbol *symbol = library->symbols; symbol->name; symbol++) {
        void *function = dlsym(handle, symbol->name);
        if (!function)
            return fail(failure, STATUS_NOT_FOUND, "%s is too old: it lacks %s", library->path,
                        symbol->name);
        memcpy(symbol->pointer, &function, sizeof function);
    }
    return library->check ? library->check(library->path, failure) : STATUS_OK;
}

/* Sets `first` if it is still unset and the file exists, but will not do. */
static bool try_file(struct vendor_library *library, const char *file, struct failure *first)
{
    struct failure later, *failure = first->status ? &later : first;
    void *handle = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    if (!handle) {
        /* The loader names the file that it looked for only as it was asked, until it finds one. */
        const char *error = dlerror();
        if (strchr(file, '/') || strncmp(error, file, strlen(file)) != 0)
            failure_set(failure, STATUS_NOT_FOUND, "cannot load %s", error);
        return false;
    }
    if (adopt(library, handle, failure) == STATUS_OK)
        return true;
    dlclose(handle);
    return false;
}

static bool try_folders(struct vendor_library *library, struct failure *first)
{
    const char *folders = library->folders_variable ? getenv(library->folders_variable) : NULL;
    while (folders && *folders) {
        size_t length = strcspn(folders, ":");
        for (size_t i = 0; length && i < 2 && library->files[i]; i++) {
            char path[PATH_MAX];
            snprintf(path, sizeof path, "%.*s/%s", (int)length, folders, library->files[i]);
            if (access(path, F_OK) == 0 && try_file(library, path, first))
                return true;
        }
        folders += length + (folders[length] == ':');
    }
    return false;
}

static enum status open_library(struct vendor_library *library, struct failure *failure)
{
    const char *const *files = library->files;
    struct failure first = {0};
    if (try_folders(library, &first) || try_file(library, files[0], &first) ||
        (files[1] && try_file(library, files[1], &first)))
        return STATUS_OK;
    if (first.status)
        return fail(failure, STATUS_NOT_FOUND, "%s", first.message);
    return fail(failure, STATUS_NOT_FOUND, "cannot load %s%s%s: it was not found", files[0],
                files[1] ? " or " : "", files[1] ? files[1] : "");
}

enum status vendor_load(struct vendor_library *library, struct failure *failure)
{
    pthread_mutex_lock(&library->lock);
    enum status status = library->loaded ? STATUS_OK : open_library(library, failure);
    library->loaded = status == STATUS_OK;
    pthread_mutex_unlock(&library->lock);
    return status;
}
