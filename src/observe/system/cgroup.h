/* The process's own control group, in version 1 or 2: its limits, and how long the CPU quota has
 * held it back. A limit on any group above it counts too. All of this may be read unprivileged. */
#pragma once

#include <stdint.h>

/* `root` goes before every path that is read: it is "" except in tests. Whatever cannot be read
 * counts as no limit. */

struct cgroup_limits {
    uint64_t millicpus;    /* the CPU quota, where 1000 is one whole CPU; 0 for none */
    uint64_t memory_bytes; /* 0 for none */
};

struct cgroup_limits cgroup_limits(const char *root);

/* The time is summed over CPUs. */
struct throttling {
    uint64_t ns, periods;
};

/* Follows the CPU quota, also when it is changed or the process is moved to another group. */
struct cpu_group;

/* Returns NULL without memory. */
struct cpu_group *cpu_group_new(const char *root);
void cpu_group_free(struct cpu_group *group);
/* Looks again at which groups limit the process, and returns the quota as `millicpus`. */
uint64_t cpu_group_refresh(struct cpu_group *group);
/* Since cpu_group_new. It never decreases. */
struct throttling cpu_group_throttling(struct cpu_group *group);
