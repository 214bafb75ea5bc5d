/* Gets the entry for a path by the cheapest means: from the cache, from what the kernel has
 * cached, or from the pool. A load on the pool is a promise that all its requests wait on. */
#pragma once

#include "files/cache/lanes.h"
#include "files/cache/renewal.h"
#include "files/cache/sealed.h"
#include "http/request.h"

#include <phased/promise.h>

struct loads {
    struct files_context *context;
    struct disk_queues *queues;
    struct buffers *buffers;
    struct folders *folders;
    struct cache *cache;
    struct sealer *sealer;
    struct renewal renewal;
    struct lanes lanes;
    struct table table;
    struct list by_age;
    const struct sites *current; /* a load for any others answers its requests, and is not kept */
};

struct load {
    struct table_node node; /* its site and path */
    struct list by_age;     /* linked while requests can join it */
    struct ref ref;
    struct loads *loads;
    ph_promise *promise; /* fulfilled with the entry, which lives as long as the load */
    struct entry *entry;
    struct sites *sites;
    uint64_t began_at, disk_time;
    struct list waits;

    struct disk_job job;
    struct finding finding;
    struct descriptor *within; /* the path's folder, if it is known to be local */
    bool from_root;
    unsigned retries;
    char path[];
};

/* With neither member, the path is known to be missing. */
struct load_result {
    struct entry *entry; /* with a reference for the caller */
    struct load *load;   /* to wait on; borrowed */
    const char *mount;   /* with an error: the name of the one that caused it, or NULL */
};

/* A request's wait for a load. */
struct load_wait {
    struct list node;
    struct load *load;
    ph_request *request;
    uint64_t since;
};

/* Holds the load, and keeps the request told of the mount that it waits for. */
void load_wait_begin(struct load_wait *wait, struct load *load, ph_request *request);
/* Adds the time to the request's. The caller then has the reference to the load. */
void load_wait_end(struct load_wait *wait);

void loads_init(struct loads *loads, struct sealer *sealer, struct buffers *buffers);
/* Forgets all that is cached, which points into the sites before these. */
void loads_begin_afresh(struct loads *loads, const struct sites *sites);

/* Whether an entry, as it stands, may answer a request made at `asked_at`. What is in memory is a
 * whole version even if the file has just changed. What is streamed must be checked first. */
static inline bool load_answers(const struct entry *entry, uint64_t asked_at)
{
    return asked_at < entry->fresh_until && (!entry->streams || asked_at <= entry->looked_up_at);
}

/* Whether a cached entry may answer a request made at `asked_at`. It never waits for a disk. */
bool load_confirm(struct loads *loads, struct entry *entry, uint64_t asked_at);
/* For a request made at `asked_at`. Returns 0 or -errno: -EBUSY for a full queue. */
int load_path(struct loads *loads, const struct tree *tree, struct span path, uint64_t asked_at,
              struct load_result *result);
/* The lane for other pool work on a clean path that has just been loaded. */
uint64_t load_lane(struct loads *loads, const struct tree *tree, struct span path);
/* Rejects the loads that began before `cutoff` with -ETIMEDOUT, unless their queue still moves. */
void loads_give_up(struct loads *loads, uint64_t cutoff);
