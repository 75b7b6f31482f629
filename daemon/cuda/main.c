#include "daemon/cuda/aside.h"
#include "daemon/cuda/cards.h"
#include "daemon/cuda/examine.h"
#include "daemon/cuda/interpreter.h"
#include "daemon/cuda/launcher.h"
#include "daemon/cuda/memory.h"
#include "daemon/cuda/meter.h"
#include "daemon/cuda/mps.h"
#include "daemon/cuda/program.h"
#include "daemon/cuda/teams.h"
#include "daemon/cuda/workspaces.h"

#include <string.h>

int main(int argc, char **argv)
{
    static const struct tier_table tiers = {
        .start = interpreter_start,
        .is_starting = interpreter_is_starting,
        .stop = aside_stop,
        .renew = program_renew,
        .load = program_load,
        .compile_ahead = program_compile_ahead,
    };
    static const struct backend_table table = {
        .list = cards_list,
        .open = device_open,
        .close = device_close,
        .abandon = mps_leave,
        .examine = device_examine,
        .allocate = memory_allocate,
        .attach = memory_attach,
        .detach = memory_detach,
        .compile = program_compile,
        .find_routine = routine_find,
        .source = program_source,
        .measure = meter_measure,
        .recall = program_recall,
        .check = device_check,
        .tidy = workspaces_age,
        .discard = program_discard,
        .can_reserve = workspace_can_reserve,
        .reserve = workspace_reserve,
        .unreserve = workspace_unreserve,
        .welcomes_residents = teams_are_welcome,
        .launch = launcher_launch,
        .poll = launcher_poll,
        .tiers = &tiers,
    };
    if (argc > 1 && strcmp(argv[1], ASIDE_OPTION) == 0)
        return aside_main(argc, argv);
    return worker_main(&table, argc, argv);
}
