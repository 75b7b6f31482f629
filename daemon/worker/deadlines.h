/* Ends overdue calls that are still waiting. One whose turn comes, the scheduler ends itself. */
#ifndef KILN_WORKER_DEADLINES_H
#define KILN_WORKER_DEADLINES_H

struct stream;

/* The stream has been given a call with a deadline. */
void deadlines_watch(struct stream *stream);

#endif
