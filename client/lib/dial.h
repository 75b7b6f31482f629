/* Finding a daemon's socket, and starting the user's own daemon where there is none. */
#ifndef KILN_LIB_DIAL_H
#define KILN_LIB_DIAL_H

#include "client/lib/connection.h"

/* Sets the connection's socket, address and started_daemon. `path` and `daemon` may be NULL. */
enum status dial(struct patience *patience, const char *path, const char *daemon,
                 struct failure *failure);
/* STATUS_NO_DAEMON where nothing listens there. The caller closes `*connected`. */
enum status dial_address(struct patience *patience, const struct sockaddr_un *address,
                         int *connected, struct failure *failure);

#endif
