/* A worker's state, for the files of src/files. Others use files.h. */
#pragma once

#include "base/ref.h"
#include "base/table.h"
#include "files/figures.h"
#include "files/files.h"
#include "loop/meter/meter.h"

/* What was seen on disk is believed for this long. All that is cached below a root expires with
 * the root, so the windows do not add up. */
#define FRESH_TIME (45 * NS_PER_MS)
/* Descriptors pin mounts and deleted files, so a sweep closes those unused for this long. Sooner,
 * and most of a site's long tail would be opened again for each check. */
#define IDLE_TIME (10 * NS_PER_S)
/* A disk that takes longer than this is taken to have hung. */
#define DISK_TIMEOUT (15 * NS_PER_S)

/* A list, from the least to the most recently used, and the memory that its members take. */
struct lru {
    struct list members;
    size_t bytes;
};

struct files {
    struct ref ref; /* also held by jobs, descriptors and buffers, which may outlive files_free */
    ph_loop *loop;  /* NULL after files_free */
    struct meter *meter;
    struct files_figures *figures;
    struct sites *sites;
    struct files_limits limits;

    struct table entries;
    struct lru found, missing; /* apart, so that a flood of bad names evicts no file */
    struct list holders;       /* the entries that hold descriptors, in order of use */
    unsigned dice;
    size_t content_bytes; /* of small files, also evicted ones that responses still hold */
    size_t snapshot_bytes;
    bool taking_snapshot;

    struct table folders;
    struct lru known_folders;
    struct list open_folders;
    size_t open_folder_count;

    struct table loads;
    struct list loads_by_age;
    struct list running_jobs, waiting_jobs; /* those in a lane: see disk_job.h */
    size_t waiting_job_count;

    struct list unclosed; /* descriptors of deleted files, for the next batch */
    bool closing_batch;

    struct list spare_buffers;
    size_t buffer_count, spare_buffer_count;

    ph_timer *sweep;
    bool sweep_due;
    uint64_t quiet_until; /* so that a failing disk does not flood the log */
    uint64_t boundary;
};

/* Makes sure that a sweep follows, for whatever has just begun to hold something. */
void files_schedule_sweep(struct files *files);
/* Logs at most one line a second. */
void files_report(struct files *files, const char *root, struct span path, const char *problem);

static inline void lru_touch(struct list *head, struct list *member)
{
    list_remove(member);
    list_append(head, member);
}
