#include "client/cli/sample.h"

#include "client/cli/command.h"
#include "proto/clock.h"

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static void add_row(void *context, const kiln_usage_info *usage)
{
    struct sample *sample = context;
    if (sample->count == sample->capacity) {
        size_t capacity = 2 * sample->capacity + 16;
        struct sample_row *rows = reallocarray(sample->rows, capacity, sizeof *rows);
        if (!rows) {
            sample->status = EXIT_FAILURE;
            return;
        }
        sample->rows = rows;
        sample->capacity = capacity;
    }
    struct sample_row *row = &sample->rows[sample->count++];
    *row = (struct sample_row){.usage = *usage};
    row->usage.device = printable(usage->device);
    row->usage.user = printable(usage->user);
    row->usage.process = printable(usage->process);
    if (!row->usage.device || !row->usage.user || !row->usage.process)
        sample->status = EXIT_FAILURE;
}

static int compare_processes(const kiln_usage_info *a, const kiln_usage_info *b)
{
    if (a->scope != b->scope)
        return COMPARE(a->scope, b->scope);
    if (a->uid != b->uid)
        return COMPARE(a->uid, b->uid);
    return a->pid != b->pid ? COMPARE(a->pid, b->pid) : strcmp(a->device, b->device);
}

static int compare_identities(const void *left, const void *right)
{
    const kiln_usage_info *a = &((const struct sample_row *)left)->usage;
    const kiln_usage_info *b = &((const struct sample_row *)right)->usage;
    int order = compare_processes(a, b);
    return order ? order : COMPARE(a->connection, b->connection);
}

/* A counter that has gone down began again with a new daemon. */
static uint64_t growth(uint64_t now, uint64_t before)
{
    return now >= before ? now - before : now;
}

static void subtract(struct sample_row *row, const struct sample *earlier)
{
    static const struct sample_row unseen;
    const struct sample_row *before = earlier->count ? bsearch(row, earlier->rows, earlier->count,
                                                               sizeof *row, compare_identities)
                                                     : NULL;
    if (!before)
        before = &unseen;
    row->calls = growth(row->usage.calls, before->usage.calls);
    row->failed_calls = growth(row->usage.failed_calls, before->usage.failed_calls);
    row->device_ns = growth(row->usage.device_ns, before->usage.device_ns);
    row->queue_ns = growth(row->usage.queue_ns, before->usage.queue_ns);
}

int sample_take(kiln_connection *connection, struct sample *sample)
{
    struct sample earlier = *sample;
    *sample = (struct sample){.status = EXIT_SUCCESS};
    int status = check_status(connection, kiln_list_usage(connection, add_row, sample));
    sample->taken_ns = clock_ns();
    if (status == EXIT_SUCCESS && sample->status != EXIT_SUCCESS)
        status = failed("out of memory");
    if (status == EXIT_SUCCESS && sample->count) {
        qsort(sample->rows, sample->count, sizeof *sample->rows, compare_identities);
        for (size_t i = 0; i < sample->count; i++)
            subtract(&sample->rows[i], &earlier);
    }
    sample_free(&earlier);
    return status;
}

static void merge(struct sample_row *into, const struct sample_row *row)
{
    into->calls += row->calls;
    into->failed_calls += row->failed_calls;
    into->device_ns += row->device_ns;
    into->queue_ns += row->queue_ns;
    into->usage.calls += row->usage.calls;
    into->usage.device_ns += row->usage.device_ns;
    into->usage.queue_ns += row->usage.queue_ns;
    into->usage.connections += row->usage.connections;
    into->usage.device_bytes += row->usage.device_bytes;
    into->usage.host_bytes += row->usage.host_bytes;
}

static int compare_ranks(const void *left, const void *right)
{
    const struct sample_row *a = left;
    const struct sample_row *b = right;
    if (a->usage.scope != b->usage.scope || a->usage.scope == KILN_OF_DEVICE)
        return compare_identities(a, b);
    if (a->device_ns != b->device_ns)
        return COMPARE(b->device_ns, a->device_ns);
    int order = COMPARE(b->usage.device_bytes + b->usage.host_bytes,
                        a->usage.device_bytes + a->usage.host_bytes);
    return order ? order : compare_identities(a, b);
}

struct sample_row *sample_rank(const struct sample *sample, size_t *count)
{
    struct sample_row *ranked = calloc(sample->count + 1, sizeof *ranked);
    if (!ranked)
        return NULL;
    *count = 0;
    for (size_t i = 0; i < sample->count; i++) {
        const struct sample_row *row = &sample->rows[i];
        /* Clients that the daemon's PID namespace cannot see all have the number 0. */
        if (*count && row->usage.pid && !compare_processes(&ranked[*count - 1].usage, &row->usage))
            merge(&ranked[*count - 1], row);
        else
            ranked[(*count)++] = *row;
    }
    qsort(ranked, *count, sizeof *ranked, compare_ranks);
    return ranked;
}

void sample_free(struct sample *sample)
{
    for (size_t i = 0; i < sample->count; i++) {
        free((void *)sample->rows[i].usage.device);
        free((void *)sample->rows[i].usage.user);
        free((void *)sample->rows[i].usage.process);
    }
    free(sample->rows);
}
