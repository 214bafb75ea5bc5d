/* Finds a clean path on disk, with its siblings, and reads what is small. Any thread. */
#pragma once

#include "files/disk/buffers.h"
#include "files/disk/mounts.h"
#include "files/site/site.h"
#include "http/syntax/codings.h"

/* Files up to this size are read whole, and take their ETag from their content. */
enum { SMALL_FILE_MAX = 256 * 1024 };

struct found_file {
    int error; /* -EISDIR for a folder; -ENOENT also for a special file or a link that escapes */
    int fd;    /* -1 if it is unchanged or has content, unless the caller has a use for it */
    struct stamp stamp;
    enum medium medium;
    bool unchanged;          /* it has the known stamp, so nothing was read */
    struct content *content; /* of a small file */
    uint64_t tag;
    struct edges edges; /* of a file that is not kept in memory */
    bool utf8_page;
};

struct found_folder {
    bool exists;
    enum medium medium;
    struct stamp stamp;
};

struct lookup {
    const struct tree *tree;
    struct span path;                 /* within the tree */
    struct stamp known[CODING_COUNT]; /* of the versions that the caller has; or zeros */
    unsigned absent;                  /* 1 << coding for siblings that lookup_within may skip */
    int first_reserved_fd;            /* as in files_limits */
    bool descriptors_to_spare;        /* so a small file may keep its own */
    bool local_root;                  /* give up with -EXDEV if the root turns out to be remote */
    bool is_page;                     /* HTML, whose encoding is to be found out */
    bool saves_memory; /* keep a descriptor in place of all but the smallest content */
    /* These spare round trips to a remote mount. */
    struct mount *mount; /* that the path is expected to lead to, or NULL */
    bool compressible;   /* by its media type */
    bool asked_before;

    struct found_folder root;
    /* The path's folder, or else the deepest one above it that was reached. */
    struct found_folder folder;
    size_t folder_length;
    /* While that folder's stamp holds, each name leads to the same file, or still to none. */
    bool follows_folder;
    struct found_file files[CODING_COUNT];
    char *refusal;      /* why a link was not followed, or NULL */
    bool folder_denied; /* with -EACCES: the file may be readable, but it cannot be reached */
};

static inline int lookup_error(const struct lookup *lookup)
{
    return lookup->files[CODING_IDENTITY].error;
}

/* The quick way, given the path's folder as a local `folder_fd` and in lookup->folder. `root_fd`,
 * for links, may be -1. Returns false, with nothing to release, unless it found a file or folder:
 * the descriptors may belong to a release that has just been replaced and deleted. */
bool lookup_within(struct lookup *lookup, int root_fd, int folder_fd, bool cached);
/* Starts from the root's name. Without `may_cross` it gives up with -EXDEV at a mount point or an
 * absolute link, as those may lead to a server that does not answer. */
void lookup_from_root(struct lookup *lookup, bool may_cross);
/* Closes and frees what was found and not taken. */
void lookup_release(struct lookup *lookup);
