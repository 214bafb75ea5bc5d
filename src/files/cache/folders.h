/* Local folders, each resolved again at most once per FRESH_TIME. While a folder's stamp holds, its
 * names lead where they did, so one statx shows whether a file in it is unchanged. */
#pragma once

#include "base/table.h"
#include "files/disk/descriptors.h"
#include "files/disk/lookup.h"

/* What was seen on disk is believed for this long. All that is cached below a root expires with
 * the root, so the windows do not add up. */
#define FRESH_TIME (45 * NS_PER_MS)

struct folders {
    struct files_context *context;
    struct descriptors *descriptors;
    struct table table;
    struct list known, open; /* each from the least to the most recently used */
    struct list wanted;      /* only without openat2: see renewal.h */
    size_t bytes, open_count;
};

struct folder {
    struct table_node node; /* its tree, and its path there, which ends with "/" */
    struct ref ref;
    struct folder *root; /* NULL for the root itself */
    struct list known, open, wanted;
    uint64_t wanted_at;
    struct mount *mount;           /* set by loads.c; may be NULL */
    struct descriptor *descriptor; /* while in the list of open ones */
    /* MEDIUM_REMOTE keeps the loop away from it, until the pool finds it on a local device. */
    enum medium medium;
    struct stamp stamp;
    uint64_t fresh_until;

    struct name_set *names; /* of the folder as its stamp describes it, or NULL */
    size_t lookups;         /* that `names` would have spared */
    bool being_listed;
    bool names_tried; /* with this stamp: it may be too large, or not readable */
    char path[];
};

void folders_init(struct folders *folders, struct descriptors *descriptors);
/* Notes what the pool found. Returns the lookup's folder, or NULL if it is not a local one. */
struct folder *folder_learn(struct folders *folders, const struct lookup *lookup);
/* The deepest known folder on the way to a clean path, or NULL. */
struct folder *folder_nearest(struct folders *folders, const struct tree *tree, struct span path);

/* Brings the stamp up to date without waiting for a disk, or returns false. */
bool folder_check(struct folders *folders, struct folder *folder, uint64_t now);
/* The same, and the folder then has a descriptor. */
bool folder_open(struct folders *folders, struct folder *folder, uint64_t now);

/* Counts a lookup in an open folder, and has the pool list it once that would pay. */
void folder_note_lookup(struct folders *folders, struct folder *folder);
/* For a checked folder: true only if it is certain that there is no such name, or sibling of it. */
bool folder_lacks(const struct folder *folder, struct span name, enum coding coding);

/* Gives up to `limit` of those that were checked since `since`, and returns how many. */
size_t folders_wanted(struct folders *folders, uint64_t since, struct folder **wanted,
                      size_t limit);
/* Takes what the folder's path was just resolved to: no stamp if that failed, and a descriptor or
 * -1, which it takes over. */
void folder_renew(struct folders *folders, struct folder *folder, int fd, const struct stamp *stamp,
                  uint64_t fresh_until);

static inline size_t folders_open_max(const struct folders *folders)
{
    return folders->context->limits.max_descriptors / 16 + 2;
}

/* Closes those last checked before `cutoff`. Returns false if there were none. */
bool folders_close(struct folders *folders, uint64_t cutoff);
void folders_clear(struct folders *folders);

static inline void lru_touch(struct list *head, struct list *member)
{
    list_remove(member);
    list_append(head, member);
}
