/* The system calls that files are served with. Any thread; errors are negative errnos. A call
 * that is told to use only what is `cached` never waits for a disk, and fails instead. */
#pragma once

#include "base/span.h"

#include <sys/stat.h>
#include <sys/types.h>

enum medium {
    MEDIUM_REMOTE, /* NFS, FUSE or unknown: even statx and close may wait */
    MEDIUM_DISK,
    MEDIUM_DISK_NOATIME,
    MEDIUM_OVERLAY, /* local, but it cannot tell whether a read would wait */
    MEDIUM_MEMORY,
};

/* What tells one version of a file or folder from another. */
struct stamp {
    uint64_t device, inode, size;
    struct timespec modified, changed;
    uint32_t mode, links;
    /* It was old enough when taken that any later change must give another stamp. */
    bool settled;
    bool atime_due; /* by relatime's rule, the next read writes to the inode */
};

int stamp_take(int fd, struct stamp *stamp);
/* For a folder that may turn out to be remote: it does not ask the server. */
int stamp_take_cached(int fd, struct stamp *stamp);
/* For a remote file: it does ask, whatever the mount has cached. */
int stamp_take_from_server(int fd, struct stamp *stamp);
bool stamp_same_file(const struct stamp *a, const struct stamp *b);
bool stamp_equals(const struct stamp *a, const struct stamp *b);
/* Whether nothing can have changed between the two. */
static inline bool stamp_holds(const struct stamp *before, const struct stamp *now)
{
    return before->settled && stamp_equals(before, now);
}
/* Whether a change made this instant could leave the stamp as it is. */
bool stamp_in_current_tick(const struct stamp *stamp);

enum medium disk_medium(int fd);
/* By the name of a file system type, which does not tell about access times. */
enum medium medium_of_type(struct span type);

/* Ignores a negative `fd`. */
void disk_close(int fd);

/* Returns the bytes read, which are fewer than `length` only at the end of the file. */
ssize_t disk_read(int fd, char *out, size_t length, uint64_t offset);
/* The same; or if `cached`, it reads all of it or gives -EAGAIN. */
ssize_t disk_read_as(int fd, enum medium medium, const struct stamp *stamp, bool cached, char *out,
                     size_t length, uint64_t offset);

enum { FILE_EDGE = 4096 };

/* Hashes of a version's first and last FILE_EDGE bytes. */
struct edges {
    uint64_t start, end;
};

/* Of a file that is in memory, and at least FILE_EDGE long. */
struct edges edges_of(struct span content);
/* Of the bytes where the stamp says that such a file starts and ends. */
int disk_hash_edges(int fd, enum medium medium, const struct stamp *stamp, bool cached,
                    struct edges *edges);
/* Has both edges of a large file fetched at once, in pieces that its download can go on from. */
void disk_prefetch_edges(int fd, const struct stamp *stamp);
/* Returns once a write that is under way has ended. */
void disk_await_write(int fd);
/* Passes all of the range to `sink` within the kernel. Returns false if it could not. */
bool disk_send(int sink, int fd, size_t length, uint64_t offset);
