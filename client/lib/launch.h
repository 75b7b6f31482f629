/* Starting kilnd so that nothing ties it to the calling process. */
#ifndef KILN_LIB_LAUNCH_H
#define KILN_LIB_LAUNCH_H

#include "proto/failure.h"

/* `*lifeline` reports POLLERR once the daemon has exited. The caller closes it. */
enum status launch_daemon(const char *program, const char *socket, const char *log, int *lifeline,
                          struct failure *failure);

/* The failure for a daemon that exited at once, with the last line of its log. */
enum status launch_explain_exit(const char *log, struct failure *failure);

#endif
