#include "daemon/cpu/loops/define.h"

#include <string.h>

enum isa isa_best(void)
{
#ifdef __x86_64__
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
        return ISA_BASELINE;
    if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512bw") ||
        !__builtin_cpu_supports("avx512dq") || !__builtin_cpu_supports("avx512vl"))
        return ISA_AVX2;
    return ISA_AVX512;
#else
    return ISA_BASELINE;
#endif
}

const char *isa_name(enum isa isa)
{
    static const char *const names[] = {"baseline", "avx2", "avx512"};

    return names[isa];
}

#define INSTALLERS(isa)                                                                        \
    {                                                                                          \
        install_integers_##isa, install_floats_##isa, install_maths_##isa, install_casts_##isa \
    }

void loops_init(struct loops *loops, enum isa isa)
{
    static install_fn *const installers[][4] = {
        [ISA_BASELINE] = INSTALLERS(baseline),
#ifdef __x86_64__
        [ISA_AVX2] = INSTALLERS(avx2),
        [ISA_AVX512] = INSTALLERS(avx512),
#endif
    };

    memset(loops, 0, sizeof *loops);
    install_wide(loops);
    for (size_t i = 0; i < sizeof installers[0] / sizeof installers[0][0]; i++)
        installers[isa][i](loops);
}
