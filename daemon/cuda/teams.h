/*
 * The resident lanes. Each is a team of the interpreter's blocks, which is launched when a message
 * finds it absent, and leaves by itself. See kernels/interpreter/resident_abi.h and backend.h.
 */
#ifndef KILN_CUDA_TEAMS_H
#define KILN_CUDA_TEAMS_H

#include "daemon/cuda/device.h"

/* Makes backend->teams, which the caller frees with free(), and sets the traits of its lanes. */
enum status teams_open(struct backend *backend, struct backend_traits *traits,
                       struct failure *failure);
/* From any thread, while nothing is launched: waits until the teams have left. */
void teams_send_away(struct backend *backend);

/*
 * From any thread, around a call that waits for every kernel to end, as loading a module does.
 * Until the last bar is lifted, a team stays only for the messages that it has.
 */
void teams_bar(struct backend *backend);
void teams_lift_bar(struct backend *backend);

/* The rest are for the loop's thread. */

bool teams_are_welcome(struct backend *backend);
/* The teams leave once they have no message, so that a large launch finds room. */
void teams_dismiss(struct backend *backend);
/* The lane's next launch will follow all that its stream holds by now. */
void team_renew(struct backend *backend, uint32_t lane);

enum status team_launch(struct backend *backend, struct launch *launch, struct failure *failure);
enum status team_poll(struct backend *backend, struct launch *launch, bool *ended,
                      struct failure *failure);

#endif
