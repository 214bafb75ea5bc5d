/* Starting the library's and the daemon's own threads. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

/* Starts a thread with every signal blocked: it takes none of the program's, and a closed pipe or
 * a file size limit is only a failed write. `name` has at most 15 bytes. Returns 0 or -errno. */
int thread_start(pthread_t *thread, const char *name, void *(*run)(void *arg), void *arg);
/* Whether thread_start made the calling thread. A program's own may take any signal. */
bool thread_blocks_signals(void);
