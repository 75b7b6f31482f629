/*
 * Replaces an interpreter by compiled kernels, from the background, where that pays. A promotion is
 * the loading of one pending kernel. On the loop's thread.
 */
#ifndef KILN_WORKER_PROMOTIONS_H
#define KILN_WORKER_PROMOTIONS_H

#include "daemon/worker/calls.h"

/* For a call that has ended, some of it interpreted: counts the time lost, and starts what is due.
 */
void promotions_note_call(const struct call_record *record);
/* Starts to load all that the stream's plans lack. False once nothing is left to wait for. */
bool promotions_hasten(struct stream *stream);
/* For a stream that is closing: drops those of its promotions that have not begun. */
void promotions_drop(struct stream *stream);

#endif
