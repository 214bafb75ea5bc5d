/* What is worked out from the disk and is no file to send: a folder's listing, a site's users.
 * Like a cached file, it is believed for FRESH_TIME, and then read again for the next request that
 * needs it. That is done on the pool, one read at a time, and its requests wait on one promise. */
#pragma once

#include "files/cache/folders.h"

#include <phased/promise.h>
#include <stdatomic.h>

struct readings {
    struct disk_queues *queues;
    struct table table;
    struct list all;
    atomic_size_t bytes; /* of the values, also those being read and those that responses hold */
};

/* The first member of whatever a kind reads. */
struct reading_value {
    struct ref ref;
    const struct reading_kind *kind;
    struct readings *readings;
    struct disk_job *job; /* for the read, to note its progress */
    size_t bytes;
    uint64_t hash; /* of what it was made from */
};

struct reading_kind {
    const char *name; /* of its pool job */
    /* On the pool. Fills in a zeroed value, and returns 0 or -errno. If its hash turns out to be
     * `known_hash`, it may stop there: the value before it is kept. */
    int (*read)(struct reading_value *value, const struct site *site, struct span name,
                uint64_t known_hash);
    /* Frees what the value points to, also after a failed read. */
    void (*clear)(struct reading_value *value);
    size_t value_size;
    uint64_t keep_time; /* how long a value that nobody uses is worth having */
};

/* Either a value, which is borrowed, or a promise to wait on before asking again. */
struct reading_result {
    struct reading_value *value;
    ph_promise *pending;
};

void readings_init(struct readings *readings, struct disk_queues *queues);
/* For a request made at `asked_at`. No two kinds use the same name in a site. Returns 0, the error
 * of the read, or that of the queue. */
int reading_get(struct readings *readings, const struct reading_kind *kind, const struct site *site,
                struct span name, uint64_t lane, uint64_t asked_at, struct reading_result *result);
/* Counts memory that the value takes. False if the worker has no room. */
bool reading_charge(struct reading_value *value, size_t bytes);
/* Gives up on reads that hang, and forgets what is not used. Returns whether anything is left. */
bool readings_sweep(struct readings *readings, uint64_t now);
/* Forgets all. A read under way ends on its own. */
void readings_clear(struct readings *readings);
