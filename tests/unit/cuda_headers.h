/* Keeps track of which of the headers in kernels/ a test has compiled. Include it after cmocka.h.
 */
#ifndef KILN_TESTS_UNIT_CUDA_HEADERS_H
#define KILN_TESTS_UNIT_CUDA_HEADERS_H

#include "daemon/cuda/codegen/embedded.h"

#include <stdbool.h>
#include <string.h>

enum {
    OLDEST_ARCHITECTURE = 75
};

struct header_set {
    bool has[1024]; /* by their place in embedded_headers */
};

static inline void note_includes(struct header_set *set, const char *text)
{
    for (size_t i = 0; embedded_headers[i].name; i++) {
        assert_true(i < sizeof set->has);
        if (!set->has[i] && strstr(text, embedded_headers[i].name)) {
            set->has[i] = true;
            note_includes(set, embedded_headers[i].text);
        }
    }
}

#endif
