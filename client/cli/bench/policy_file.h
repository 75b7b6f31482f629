/* The policy file that `kiln tune` adds to. Functions that return int return an exit status. */
#ifndef KILN_CLI_BENCH_POLICY_FILE_H
#define KILN_CLI_BENCH_POLICY_FILE_H

#include "client/cli/bench/trials.h"

#include <jansson.h>

struct policy_file {
    const char *path; /* stays the caller's */
    bool existed;
    json_t *root;
    json_t *policy; /* the chosen card's, within the root */
};

/* Reads it if it exists, and checks that it can be written. Close it in either case. */
int policy_file_open(struct policy_file *file, const char *path);
/* Finds or adds the policy for a model of card. The next two functions work on that policy. */
int policy_file_choose(struct policy_file *file, const char *card);
/* Whether the family of that name has been tuned. */
bool policy_file_has(const struct policy_file *file, const char *name);
/* Replaces the family's rules, marks it as tuned under `name`, and saves the file. */
int policy_file_record(struct policy_file *file, const struct family *family, const char *name,
                       const struct candidate best[SEARCH_POINTS]);
/* Takes a zeroed one too. */
void policy_file_close(struct policy_file *file);

#endif
