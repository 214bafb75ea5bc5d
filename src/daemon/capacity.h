/* How many workers and connections, and how much cache, the machine or container has room for. */
#pragma once

#include "daemon/config/config.h"

/* Kept from clients and their downloads, so that some are left for the admin listener and a reload.
 */
enum { RESERVED_DESCRIPTORS = 8 };
enum { MILLICPUS_PER_CPU = 1000 };

struct capacity {
    uint64_t descriptors; /* the process's limit */
    uint64_t millicpus; /* of the CPUs that it may run on, or its cgroup's quota if that is less */
    bool has_quota;
    uint64_t memory; /* its cgroup's limit, or 0 */
    unsigned workers, pool_threads;
};

/* Raises the limit on open files as far as it may go, and settles `workers = auto`. */
struct capacity capacity_measure(const struct config *config);
/* Settles `cache-size = auto`, for each worker. */
size_t capacity_cache_size(const struct capacity *capacity, const struct config *config);
/* The connections that fit beside the daemon's own descriptors and those of open files. */
uint64_t capacity_connections(const struct capacity *capacity);
/* The kernel gives out the lowest free number. The reserved ones begin with this. */
int capacity_first_reserved(const struct capacity *capacity);
/* The descriptors that each worker's file cache may keep. */
size_t capacity_cached_files(const struct capacity *capacity);
