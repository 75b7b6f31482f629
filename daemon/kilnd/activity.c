#include "daemon/kilnd/activity.h"

#include "daemon/kilnd/connection.h"

static struct tally *tally_of(const struct connection *connection)
{
    return &connection->device->board->tallies[connection->tally];
}

uint32_t activity_place(struct connection *connection)
{
    struct tally_places *places = &connection->device->tally_places;
    if (connection->tally)
        return connection->tally;
    if (places->first_free)
        connection->tally = places->first_free;
    else if (places->last_made + 1 < TALLY_TABLE_SIZE)
        connection->tally = ++places->last_made;
    else
        return 0;

    struct tally *tally = tally_of(connection);
    uint64_t next_free = tally->counters[0];
    places->first_free = next_free <= places->last_made ? (uint32_t)next_free : 0;
    for (uint32_t i = 0; i < TALLY_COUNTERS; i++)
        tally->counters[i] = 0;
    return connection->tally;
}

void activity_gather(struct connection *connection)
{
    for (uint32_t i = 0; connection->tally && i < TALLY_COUNTERS; i++) {
        uint64_t growth = tally_of(connection)->counters[i] - connection->counts[i];
        connection->counts[i] += growth;
        connection->user->counts[i] += growth;
        connection->device->counts[i] += growth;
    }
}

void activity_end(struct connection *connection)
{
    if (!connection->tally)
        return;
    activity_gather(connection);
    struct tally_places *places = &connection->device->tally_places;
    tally_of(connection)->counters[0] = places->first_free;
    places->first_free = connection->tally;
}
