#include "daemon/cpu/cpu.h"

int main(int argc, char **argv)
{
    return worker_main(&cpu_backend, argc, argv);
}
