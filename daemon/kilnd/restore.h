/* Taking over the named arrays that an earlier daemon left in systemd's store. */
#ifndef KILN_KILND_RESTORE_H
#define KILN_KILND_RESTORE_H

#include "daemon/kilnd/server.h"

/* Once the devices are known. What cannot be restored is logged, and taken out of the store. */
void restore_names(struct server *server);

#endif
