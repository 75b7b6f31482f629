#include "daemon/common/threads.h"

/* The default follows `ulimit -s`, which clusters often raise to gigabytes. */
enum {
    STACK_BYTES = 8 << 20
};

enum status thread_start(pthread_t *thread, const char *name, void *(*run)(void *argument),
                         void *argument, struct failure *failure)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    int error = pthread_create(thread, &attributes, run, argument);
    pthread_attr_destroy(&attributes);
    if (error)
        return fail(failure, STATUS_NO_MEMORY,
                    "cannot start a thread: the daemon is out of memory (ulimit -v) or of "
                    "processes (ulimit -u)");
    pthread_setname_np(*thread, name);
    return STATUS_OK;
}
