/* How many workers and connections the machine has room for. */
#pragma once

#include "daemon/config/config.h"

struct capacity {
    uint64_t descriptors; /* the process's limit */
    unsigned workers, pool_threads;
};

/* Raises the limit on open files as far as it may go, and settles `workers = auto`. */
struct capacity capacity_measure(const struct config *config);
/* The connections that fit beside the daemon's own descriptors and those of open files. */
uint64_t capacity_connections(const struct capacity *capacity);
/* The kernel gives out the lowest free number. Clients and their downloads keep none from this one
 * up, so that some are always left for the admin listener and a reload. */
int capacity_first_reserved(const struct capacity *capacity);
/* The descriptors that each worker's file cache may keep. */
size_t capacity_cached_files(const struct capacity *capacity);
