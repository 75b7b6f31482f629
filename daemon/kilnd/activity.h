/* Adds up the workers' tallies, for each connection, user and device. */
#ifndef KILN_KILND_ACTIVITY_H
#define KILN_KILND_ACTIVITY_H

#include "daemon/common/tally.h"

struct connection;

/* The free slots in a device's table of tallies. When zeroed, all are free. */
struct tally_places {
    uint32_t last_made;
    uint32_t first_free; /* 0, or a free tally whose first counter is the index of the next */
};

/* The connection's slot in its device's table, assigned on first use; 0 if the table is full. */
uint32_t activity_place(struct connection *connection);
/* Brings the counts of the connection, its user and its device up to date. */
void activity_gather(struct connection *connection);
/* Gathers for the last time, once the worker has let go of the connection. */
void activity_end(struct connection *connection);

#endif
