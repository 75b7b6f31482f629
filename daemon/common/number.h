/* Numbers as command-line options spell them. `option` names the option in the message. */
#ifndef KILN_DAEMON_COMMON_NUMBER_H
#define KILN_DAEMON_COMMON_NUMBER_H

#include "proto/failure.h"

#include <stdint.h>

/* A whole decimal number from `least` to `most`. */
enum status number_parse(const char *option, const char *text, uint64_t least, uint64_t most,
                         uint64_t *value, struct failure *failure);
/* The same for bytes, which may end in K, M, G or T (or KiB, and so on): powers of 1024. */
enum status number_parse_size(const char *option, const char *text, uint64_t least, uint64_t most,
                              uint64_t *value, struct failure *failure);

#endif
