/* Ends overdue calls that are still waiting for their turn. The scheduler checks the deadline
   itself when a call's turn comes. */
#ifndef KILN_WORKER_DEADLINES_H
#define KILN_WORKER_DEADLINES_H

struct stream;

/* The stream has been given a call with a deadline. */
void deadlines_watch(struct stream *stream);

#endif
