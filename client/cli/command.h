/* What every command shares: its row in the table, its options, its connection and its errors. */
#ifndef KILN_CLI_COMMAND_H
#define KILN_CLI_COMMAND_H

#include "client/cli/report.h"
#include "client/kiln.h"

#include <stdbool.h>

struct option_spec {
    const char *name;  /* "--axis" */
    const char *alias; /* "-o", or NULL */
    bool takes_value;
    bool repeats;
};

struct given_option {
    const struct option_spec *spec;
    const char *value; /* "" where the option takes none */
};

/* A parsed command line. Its strings point into argv. */
struct invocation {
    const struct command *command;
    const char *socket; /* NULL where not given */
    const char *device; /* likewise */
    bool json;
    const char **operands;
    size_t operand_count;
    struct given_option *options;
    size_t option_count;
};

struct command {
    const char *name;
    const char *summary;
    const char *usage; /* what follows the name */
    const char *help;
    /* Besides those of every command. NULL, or ended by a row with no name. */
    const struct option_spec *options;
    size_t min_operands, max_operands;
    int (*run)(const struct invocation *invocation); /* gives the exit status */
};

extern const struct command transform_command, reduce_command, run_command, ops_command,
    put_command, get_command, ls_command, rm_command, status_command, top_command, metrics_command,
    doctor_command, stop_command, bench_command, tune_command;

/*
 * Parses argv. The first operand names one of `commands`, which ends with NULL; with no operand,
 * `command` stays NULL. Returns an exit status. Always call invocation_free() afterwards.
 */
int invocation_parse(struct invocation *invocation, const struct command *const *commands,
                     char **argv);
void invocation_free(struct invocation *invocation);

/* The value that an option was given, or NULL. `name` is the long one. */
const char *option_value(const struct invocation *invocation, const char *name);

/* Leaves `*value` alone where the option was not given. Gives an exit status. */
int option_number(const struct invocation *invocation, const char *name, unsigned long least,
                  unsigned long most, unsigned long *value);

/* Complains, shows the command's usage and gives EXIT_USAGE. */
int usage_error(const struct invocation *invocation, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* The kilnd that was built or installed with this program, or NULL. `path` has PATH_MAX bytes. */
const char *find_daemon(char *path);

/*
 * Connects to `device`, or with NULL to the one that the user chose, and starts the user's own
 * daemon where none listens. Gives NULL after complaining. The caller closes the connection.
 */
kiln_connection *connect_to_device(const struct invocation *invocation, const char *device);
/* Connects to no device and starts nothing. As with kiln_connect(), always close `*connection`. */
kiln_status connect_to_daemon(const struct invocation *invocation, kiln_connection **connection);

/* Gives the exit status for a library call's status, and complains if that is a failure. */
int check_status(kiln_connection *connection, kiln_status status);

#endif
