/*
 * A client of NVIDIA's Multi-Process Service that ends with work in flight may corrupt or hang the
 * server's other clients. So the worker first has the server end its work.
 */
#ifndef KILN_CUDA_MPS_H
#define KILN_CUDA_MPS_H

#include "proto/failure.h"

/*
 * For a client, once it has a context. From now on, a crash, SIGTERM or a signal from the terminal
 * calls mps_leave() first. Fails if the server cannot be asked to end this process's work.
 */
enum status mps_guard(struct failure *failure);

/*
 * Does nothing unless mps_guard() has succeeded, and takes two seconds at most. The caller then
 * ends the process, and any other thread that comes here waits for that. Safe in a signal handler.
 */
void mps_leave(void);

#endif
