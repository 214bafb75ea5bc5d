/* The threads that serve, each with a loop, an HTTP server and a file cache of its own. One thread
 * at a time makes these calls, and they wait for the workers. An int result is 0 or -errno. */
#pragma once

#include "daemon/capacity.h"
#include "daemon/generation.h"
#include "daemon/sockets.h"

struct workers;

/* Makes the loops and their servers, which take over the sockets that serve the sites. */
int workers_new(const struct capacity *capacity, struct sockets *sockets,
                const struct generation *generation, struct workers **workers);
/* Any thread. One for each worker. */
ph_loop *const *workers_loops(const struct workers *workers);

/* Workers hold what they keep of the generation. Only a lack of memory can fail it. */
int workers_configure(struct workers *workers, const struct generation *generation);
/* For a generation that differs from the last only in its certificates. */
void workers_renew_certificates(struct workers *workers, const struct generation *generation);
/* Starts the threads, after the first workers_configure. */
int workers_start(struct workers *workers);

/* Has each worker stop accepting, whether or not another is stuck. Lets responses end until
 * `deadline`, then closes what is left, and waits for the threads. A hung pool job keeps it from
 * returning. Harmless when repeated. */
void workers_finish(struct workers *workers, uint64_t deadline);
/* After workers_finish. NULL is allowed. */
void workers_free(struct workers *workers);
