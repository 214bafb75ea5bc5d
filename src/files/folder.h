/* Local folders, each resolved again at most once per FRESH_TIME. While a folder's stamp holds, its
 * names lead where they did, so one fstat shows whether a file in it is unchanged. */
#pragma once

#include "files/descriptor.h"
#include "files/lookup.h"
#include "files/site/rules.h"

struct folder {
    struct table_node node; /* its site, and its clean path, which ends with "/" */
    struct ref ref;
    struct folder *root; /* NULL for the root itself */
    struct list known, open;
    struct descriptor *descriptor; /* while in files->open_folders */
    /* MEDIUM_REMOTE keeps the loop away from it, until the pool finds it on a local device. */
    enum medium medium;
    struct stamp stamp;
    uint64_t fresh_until;

    struct listing *listing; /* of the folder as its stamp describes it, or NULL */
    size_t lookups;          /* that a listing would have spared */
    bool being_listed;
    bool listing_tried; /* with this stamp: it may be too large, or not readable */
    char path[];
};

/* Notes what the pool found. Returns the lookup's folder, or NULL if it is not a local one. */
struct folder *folder_learn(struct files *files, const struct site *site,
                            const struct lookup *lookup);
/* The deepest known folder on the way to a clean path, or NULL. */
struct folder *folder_nearest(struct files *files, const struct site *site, struct span path);

/* Brings the stamp up to date without waiting for a disk, or returns false. */
bool folder_check(struct files *files, struct folder *folder, uint64_t now);
/* The same, and the folder then has a descriptor. */
bool folder_open(struct files *files, struct folder *folder, uint64_t now);

/* Counts a lookup in an open folder, and has the pool list it once that would pay. */
void folder_note_lookup(struct files *files, struct folder *folder);
/* For a checked folder: true only if it is certain that there is no such name, or sibling of it. */
bool folder_lacks(const struct folder *folder, struct span name, enum coding coding);

/* Closes those last checked before `cutoff`. Returns false if there were none. */
bool folders_close(struct files *files, uint64_t cutoff);
void folders_clear(struct files *files);

static inline struct folder *folder_root(struct folder *folder)
{
    return folder->root ? folder->root : folder;
}
