/* Where daemons listen. */
#ifndef KILN_PROTO_SOCKET_PATH_H
#define KILN_PROTO_SOCKET_PATH_H

#include "proto/failure.h"

#include <stdbool.h>
#include <sys/un.h>

#define SOCKET_PATH_SYSTEM "/run/kiln/kiln.sock"

/* $KILN_SOCKET, or NULL where that is unset or empty. */
const char *socket_path_from_environment(void);

/* Refuses a path that is empty or too long for a socket. */
enum status socket_path_address(const char *path, struct sockaddr_un *address,
                                struct failure *failure);

/*
 * The user's own socket: $XDG_RUNTIME_DIR/kiln.sock, or else /tmp/kiln-UID/kiln.sock. That folder
 * is refused unless it is the user's, with mode 0700. Where it is missing, `create` makes it;
 * without `create` the address is filled in and the status is STATUS_NO_DAEMON.
 */
enum status socket_path_own(bool create, struct sockaddr_un *address, struct failure *failure);

#endif
