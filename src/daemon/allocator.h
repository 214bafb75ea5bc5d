/* The daemon links jemalloc, which gives freed memory back to the system. */
#pragma once

/* Has memory go back also while the daemon is idle. It starts a thread, so change user first. */
void allocator_start(void);
