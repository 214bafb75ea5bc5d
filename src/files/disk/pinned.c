#include "files/disk/pinned.h"

#include "base/bounds.h"
#include "base/list.h"
#include "files/disk/calls.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

/* By default Linux lets a pipe hold 1 MiB, and all of one user's 64 MiB. */
enum { PIPE_BYTES = 1024 * 1024, PIPES_MAX = 48 };

static atomic_uint pipes;

static void free_pinned(struct ref *ref)
{
    struct pinned *pinned = container_of(ref, struct pinned, ref);
    disk_close(pinned->fd);
    free(pinned);
    atomic_fetch_sub(&pipes, 1);
}

struct pinned *pinned_new(void)
{
    struct pinned *pinned = atomic_fetch_add(&pipes, 1) < PIPES_MAX ? malloc(sizeof *pinned) : NULL;
    if (pinned)
        *pinned = (struct pinned){.ref = {1, free_pinned}, .fd = -1};
    else
        atomic_fetch_sub(&pipes, 1);
    return pinned;
}

bool pinned_fill(struct pinned *pinned, int file, uint64_t offset, uint64_t length)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return false;
    pinned->fd = ends[0];
    off_t at = (off_t)offset;
    size_t wanted = (size_t)smaller(length, PIPE_BYTES);
    ssize_t count = fcntl(ends[1], F_SETPIPE_SZ, PIPE_BYTES);
    if (count > 0)
        count = TEMP_FAILURE_RETRY(splice(file, &at, ends[1], NULL, wanted, 0));
    disk_close(ends[1]);
    pinned->length = count > 0 ? (size_t)count : 0;
    return count > 0;
}
