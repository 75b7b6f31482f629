/* Several processes at once: many that make small calls, or one that disturbs another. */
#include "client/cli/bench/calls/trial.h"
#include "proto/clock.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    IN_FLIGHT = 16,
    FLOODERS = 4,
    SMALL_LENGTH = 1 << 16, /* of the calls beside a flood */
    POLL_US = 1000,
    LEAD_NS = 20000000, /* warm-up between the start signal and the start of timing */
    CHURNED_BYTES = 64 << 20,
    CHURNED_FUNCTIONS = 10 /* in each new program */
};

/* What a child shares with its parent. */
struct member {
    pid_t pid;
    uint32_t number;
    atomic_bool ready;
    _Atomic uint64_t start_ns;
    _Atomic uint64_t rounds;
    atomic_bool stop;
    struct histogram times;
};

/* A vector that one call after another adds 1 to. */
struct counter {
    const char *program;
    kiln_arg x;
    uint64_t calls;
    uint64_t submitted_ns;
    kiln_ticket ticket;
};

typedef int member_fn(struct trial *trial, struct member *member, unsigned how);

static int be_member(struct trial *trial, member_fn *work, struct member *member, unsigned how)
{
    const kiln_connection *parents = trial->connection;
    int status = trial_connect(trial, kiln_socket(parents), kiln_device(parents));
    if (!status)
        status = work(trial, member, how);
    kiln_close(trial->connection);
    return status;
}

static bool has_ended(pid_t pid)
{
    siginfo_t info = {0};
    return waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid;
}

/* Returns once each child is ready or has failed. Call disband() unless it gives NULL. */
static struct member *gather(struct trial *trial, uint32_t count, member_fn *work, unsigned how)
{
    struct member *members = mmap(NULL, count * sizeof *members, PROT_READ | PROT_WRITE,
                                  MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (members == MAP_FAILED) {
        complain("cannot share memory with %u processes: %s", count, strerror(errno));
        return NULL;
    }
    for (struct member *member = members; member < members + count; member++) {
        member->number = (uint32_t)(member - members);
        pid_t pid = trial_fork();
        if (pid == 0)
            _exit(be_member(trial, work, member, how));
        member->pid = pid;
        if (pid < 0)
            break;
    }
    for (struct member *member = members; member < members + count; member++) {
        while (member->pid > 0 && !member->ready && !has_ended(member->pid))
            usleep(POLL_US);
    }
    return members;
}

static int disband(struct trial *trial, struct member *members, uint32_t count)
{
    int status = EXIT_SUCCESS;
    for (struct member *member = members; member < members + count; member++) {
        if (member->pid <= 0 || trial_reap(member->pid))
            status = EXIT_FAILURE;
        histogram_merge(&trial->times, &member->times);
    }
    munmap(members, count * sizeof *members);
    return status;
}

static kiln_status count_up(struct trial *trial, struct counter *counter, uint64_t now_ns)
{
    kiln_arg out = counter->x;
    out.name = "out";
    counter->calls++;
    counter->submitted_ns = now_ns;
    return kiln_submit(trial->stream, counter->program, &counter->x, 1, &out, 1, &counter->ticket);
}

static float counted_at(uint64_t index, const void *counter)
{
    return pattern_at(index) + (float)((const struct counter *)counter)->calls;
}

/* Times the calls that end within the trial, and leaves each counter with one in flight. */
static kiln_status keep_counting(struct trial *trial, struct member *member,
                                 struct counter *counters, unsigned depth)
{
    uint64_t start = member->start_ns, end = start + trial->duration_ns, now = clock_ns();
    kiln_status status = KILN_OK;
    for (unsigned i = 0; !status && i < depth; i++)
        status = count_up(trial, &counters[i], now);

    for (unsigned i = 0; !status && now < end; i = i + 1 < depth ? i + 1 : 0) {
        status = kiln_wait(trial->stream, counters[i].ticket, KILN_FOREVER, NULL);
        now = clock_ns();
        if (start <= now && now < end)
            histogram_add(&member->times, now - counters[i].submitted_ns);
        if (!status)
            status = count_up(trial, &counters[i], now);
    }
    return status;
}

static int count_by(struct trial *trial, struct member *member, unsigned depth, const char *program)
{
    struct counter counters[IN_FLIGHT] = {0};
    int status = EXIT_SUCCESS;
    for (unsigned i = 0; !status && i < depth; i++) {
        counters[i].program = program;
        status = trial_vector(trial, "x", KILN_ON_DEVICE, 0, &counters[i].x);
    }
    if (!status)
        status = check_status(trial->connection, count_up(trial, counters, 0));
    if (!status)
        status = trial_settle(trial);
    if (status)
        return status;

    for (member->ready = true; !member->start_ns;)
        usleep(POLL_US);
    status = check_status(trial->connection, keep_counting(trial, member, counters, depth));
    for (unsigned i = 0; !status && i < depth; i++)
        status = trial_check(trial, &counters[i].x, counted_at, &counters[i], 0);
    return status;
}

static int count(struct trial *trial, struct member *member, unsigned depth)
{
    return count_by(trial, member, depth, "x + 1");
}

static int count_own_way(struct trial *trial, struct member *member, unsigned depth)
{
    char program[sizeof "x + 4294967295 - 4294967295"];
    (void)sprintf(program, "x + %u - %u", member->number + 3, member->number + 2);
    return count_by(trial, member, depth, program);
}

static int count_small(struct trial *trial, struct member *member, unsigned depth)
{
    trial->length = MIN(trial->length, SMALL_LENGTH);
    return count_own_way(trial, member, depth);
}

static void start_timing(struct trial *trial, struct member *members, uint32_t count)
{
    uint64_t start_ns = clock_ns() + LEAD_NS;
    for (uint32_t i = 0; i < count; i++)
        members[i].start_ns = start_ns;
    trial->elapsed_ns = trial->duration_ns;
}

static int time_crowd(struct trial *trial, member_fn *work, unsigned depth)
{
    struct member *members = gather(trial, trial->processes, work, depth);
    if (!members)
        return EXIT_FAILURE;
    start_timing(trial, members, trial->processes);
    return disband(trial, members, trial->processes);
}

int case_crowd(struct trial *trial)
{
    return time_crowd(trial, count, 1);
}

int case_mixed(struct trial *trial)
{
    return time_crowd(trial, count_own_way, 1);
}

int case_pipelined(struct trial *trial)
{
    return time_crowd(trial, count, IN_FLIGHT);
}

/* The times are the flood's. */
int case_flood(struct trial *trial)
{
    struct member *flood = gather(trial, FLOODERS, count, 1);
    if (!flood)
        return EXIT_FAILURE;
    struct member *small = gather(trial, 1, count_small, 1);
    int status = EXIT_FAILURE;
    start_timing(trial, flood, FLOODERS);
    if (small) {
        start_timing(trial, small, 1);
        status = disband(trial, small, 1);
    }
    trial->figure_name = "rounds_beside";
    trial->figure = (double)trial->times.count;
    trial->times = (struct histogram){0};
    return disband(trial, flood, FLOODERS) ? EXIT_FAILURE : status;
}

enum {
    COMPILES = 1,
    PINS = 2,
    ALLOCATES = 4,
    RESIZES = 8 /* and nothing else */
};

/* The clock picks the functions, so that no cache has the program. */
static kiln_status compile_new_program(struct trial *trial)
{
    static const char *const functions[] = {"abs",   "floor", "ceil", "rint",
                                            "trunc", "sqrt",  "exp2", "tanh"};
    char program[CHURNED_FUNCTIONS * sizeof "floor()" + 2], *end = program;
    uint64_t choices = clock_ns();
    for (int i = 0; i < CHURNED_FUNCTIONS; i++, choices /= 8)
        end += sprintf(end, "%s(", functions[choices % 8]);
    *end++ = 'x';
    memset(end, ')', CHURNED_FUNCTIONS);
    end[CHURNED_FUNCTIONS] = '\0';

    float x = 1, y;
    kiln_arg input = kiln_value("x", &x, KILN_FLOAT32), out = kiln_value("out", &y, KILN_FLOAT32);
    kiln_status status = kiln_transform(trial->stream, program, &input, 1, &out, NULL);
    return status ? status : kiln_finish_compiling(trial->stream, KILN_FOREVER);
}

static kiln_status make_and_free(struct trial *trial, kiln_place place)
{
    kiln_buffer *buffer = NULL;
    kiln_status status = kiln_buffer_create(trial->connection, place, CHURNED_BYTES, &buffer);
    kiln_buffer_release(buffer);
    return status;
}

static bool begin_round(void *context)
{
    struct member *member = context;
    member->ready = true;
    member->rounds++;
    return !member->stop;
}

static int disturb(struct trial *trial, struct member *member, unsigned how)
{
    if (how == RESIZES)
        return call_with_new_sizes(trial, begin_round, member);
    kiln_status status = KILN_OK;
    for (member->ready = true; !status && !member->stop; member->rounds++) {
        if (how & COMPILES)
            status = compile_new_program(trial);
        if (!status && how & PINS)
            status = make_and_free(trial, KILN_ON_HOST);
        if (!status && how & ALLOCATES)
            status = make_and_free(trial, KILN_ON_DEVICE);
    }
    return check_status(trial->connection, status);
}

static int time_bystander(struct trial *trial, unsigned how)
{
    struct member *other = gather(trial, 1, disturb, how);
    if (!other)
        return EXIT_FAILURE;
    int status = case_sum(trial);
    trial->figure_name = "rounds_beside";
    trial->figure = (double)other->rounds;
    other->stop = true;
    return disband(trial, other, 1) ? EXIT_FAILURE : status;
}

int case_beside_compiles(struct trial *trial)
{
    return time_bystander(trial, COMPILES);
}

int case_beside_pinning(struct trial *trial)
{
    return time_bystander(trial, PINS);
}

int case_beside_allocating(struct trial *trial)
{
    return time_bystander(trial, ALLOCATES);
}

int case_beside_new_sizes(struct trial *trial)
{
    return time_bystander(trial, RESIZES);
}

int case_bystander(struct trial *trial)
{
    return time_bystander(trial, COMPILES | PINS | ALLOCATES);
}
