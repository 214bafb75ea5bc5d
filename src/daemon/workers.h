/* The threads that serve, each with a loop of its own. One thread at a time makes these calls, and
 * they wait for the workers. An int result is 0 or -errno. */
#pragma once

#include "daemon/capacity.h"
#include "daemon/generation.h"
#include "daemon/sockets.h"

struct workers;

/* Starts the threads, with nothing to do yet. `sockets` must outlive them. */
int workers_new(const struct capacity *capacity, const struct sockets *sockets,
                struct workers **workers);
/* Any thread. One for each worker. */
ph_loop *const *workers_loops(const struct workers *workers);

/* Workers hold what they keep of the generation. Only a lack of memory can fail it. */
int workers_configure(struct workers *workers, const struct generation *generation);
int workers_start_accepting(struct workers *workers);

/* Has each worker stop accepting and end its connections, whether or not another is stuck. Returns
 * whether all had let go of the listening sockets by `deadline`. Call it at most once. */
bool workers_drain(struct workers *workers, uint64_t deadline);
/* Drains, if that has not begun. Lets responses end until `deadline`, then closes what is left, and
 * waits for the threads. A hung pool job keeps it from returning. Harmless when repeated. */
void workers_finish(struct workers *workers, uint64_t deadline);
/* After workers_finish. NULL is allowed. */
void workers_free(struct workers *workers);
