/* The times at which the whole process was frozen, by SIGSTOP or by its cgroup's freezer. */
#pragma once

#include <stdint.h>

struct freezes;

/* Starts a thread, which sleeps until it is asked. Returns 0 or -errno. */
int freezes_start(struct freezes **freezes);
/* NULL is allowed. */
void freezes_stop(struct freezes *freezes);

/* The two below are for one thread. A freeze is dated only to the time between two calls. */

uint64_t freezes_total(struct freezes *freezes);
/* The frozen time that may lie between two instants, leaving out freezes longer than `longest`. */
uint64_t freezes_between(struct freezes *freezes, uint64_t from, uint64_t until, uint64_t longest);
