#include "daemon/capacity.h"

#include "observe/system/cgroup.h"

#include <sched.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    DESCRIPTORS_MAX = 1 << 20,
    OWN_DESCRIPTORS = 40, /* with the reserved ones */
    WORKER_DESCRIPTORS = 8,
    DESCRIPTORS_PER_AUTO_WORKER = 64,
    AMPLE_DESCRIPTORS = 8192,
    CACHE_SHARE = 4, /* by default, all caches together take a quarter of a memory limit */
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
    struct cgroup_limits cgroup = cgroup_limits("");
    struct capacity capacity = {.descriptors = raise_descriptor_limit(),
                                .millicpus = allowed_cpus() * MILLICPUS_PER_CPU,
                                .memory = cgroup.memory_bytes,
                                .pool_threads = (unsigned)config->pool_threads};
    capacity.has_quota = cgroup.millicpus && cgroup.millicpus < capacity.millicpus;
    if (capacity.has_quota)
        capacity.millicpus = cgroup.millicpus;
    /* Rounded down: one worker more could use up the quota, and then all are frozen. */
    uint64_t automatic = MIN(capacity.millicpus / MILLICPUS_PER_CPU,
                             capacity.descriptors / DESCRIPTORS_PER_AUTO_WORKER);
    capacity.workers = (unsigned)(config->workers ? config->workers : MAX(automatic, 1));
    return capacity;
}

size_t capacity_cache_size(const struct capacity *capacity, const struct config *config)
{
    if (!config->cache_size_auto || !capacity->memory)
        return config->cache_size;
    /* Compressed bodies take half of one more cache. */
    uint64_t half_caches = 2 * (uint64_t)capacity->workers + 1;
    return MIN(config->cache_size, capacity->memory / CACHE_SHARE / half_caches * 2);
}

static uint64_t file_descriptors(const struct capacity *capacity)
{
    return capacity->descriptors / (capacity->descriptors >= AMPLE_DESCRIPTORS ? 4 : 8);
}

uint64_t capacity_connections(const struct capacity *capacity)
{
    uint64_t reserved = OWN_DESCRIPTORS + (uint64_t)capacity->workers * WORKER_DESCRIPTORS +
                        file_descriptors(capacity);
    return MAX(capacity->descriptors, reserved + capacity->workers) - reserved;
}

int capacity_first_reserved(const struct capacity *capacity)
{
    return (int)capacity->descriptors - RESERVED_DESCRIPTORS;
}

size_t capacity_cached_files(const struct capacity *capacity)
{
    return file_descriptors(capacity) / capacity->workers;
}
