#include "daemon/capacity.h"

#include <sched.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    DESCRIPTORS_MAX = 1 << 20,
    OWN_DESCRIPTORS = 40,
    RESERVED_DESCRIPTORS = 8, /* of those */
    WORKER_DESCRIPTORS = 8,
    DESCRIPTORS_PER_AUTO_WORKER = 64,
    FILE_SHARE = 8, /* one descriptor in this many is left to files */
};

static uint64_t raise_descriptor_limit(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    struct rlimit raised = {MIN(limit.rlim_max, DESCRIPTORS_MAX), limit.rlim_max};
    if (raised.rlim_cur > limit.rlim_cur && setrlimit(RLIMIT_NOFILE, &raised) == 0)
        return raised.rlim_cur;
    return MIN(limit.rlim_cur, DESCRIPTORS_MAX);
}

static uint64_t allowed_cpus(void)
{
    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof cpus, &cpus) < 0)
        return CPU_SETSIZE; /* the machine has more than a set can hold */
    return (uint64_t)CPU_COUNT(&cpus);
}

struct capacity capacity_measure(const struct config *config)
{
    uint64_t descriptors = raise_descriptor_limit();
    uint64_t workers = config->workers;
    if (!workers)
        workers = MIN(allowed_cpus(), descriptors / DESCRIPTORS_PER_AUTO_WORKER);
    return (struct capacity){descriptors, MAX(workers, 1), (unsigned)config->pool_threads};
}

uint64_t capacity_connections(const struct capacity *capacity)
{
    uint64_t reserved = OWN_DESCRIPTORS + (uint64_t)capacity->workers * WORKER_DESCRIPTORS +
                        capacity->descriptors / FILE_SHARE;
    return MAX(capacity->descriptors, reserved + capacity->workers) - reserved;
}

int capacity_first_reserved(const struct capacity *capacity)
{
    return (int)capacity->descriptors - RESERVED_DESCRIPTORS;
}

size_t capacity_cached_files(const struct capacity *capacity)
{
    return capacity->descriptors / FILE_SHARE / capacity->workers;
}
