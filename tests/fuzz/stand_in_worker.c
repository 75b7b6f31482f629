/* The worker that fuzz_kilnd starts. */
#include "tests/fuzz/backend.h"

int main(int argc, char **argv)
{
    return worker_main(&watchful_backend, argc, argv);
}
