#include "files/disk/calls.h"

#include "base/bounds.h"
#include "base/clock.h"
#include "base/list.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/sendfile.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <unistd.h>
#include <xxhash.h>

/* A write sets the time first and copies afterwards, so a clock tick is not enough to wait. */
#define SETTLE_TIME (250 * NS_PER_MS)
#define ATIME_PERIOD (24 * 3600 * NS_PER_S)
#define WHOLE_SECONDS_TICK (2 * NS_PER_S)

#define ZFS_MAGIC 0x2fc12fc1
#define BCACHEFS_MAGIC 0xca451a4e

static bool changed_near(const struct stamp *stamp, uint64_t now, uint64_t margin)
{
    uint64_t changed = timespec_ns(stamp->changed);
    if (stamp->changed.tv_nsec == 0)
        margin += WHOLE_SECONDS_TICK;
    return changed <= now ? now - changed <= margin : changed - now <= WHOLE_SECONDS_TICK;
}

bool stamp_in_current_tick(const struct stamp *stamp)
{
    return changed_near(stamp, clock_read(CLOCK_REALTIME_COARSE), 0);
}

static int take(int fd, int sync, struct stamp *stamp)
{
    uint64_t now = clock_read(CLOCK_REALTIME_COARSE);
    struct statx status;
    if (TEMP_FAILURE_RETRY(statx(fd, "", AT_EMPTY_PATH | sync, STATX_BASIC_STATS, &status)) < 0)
        return -errno;
    *stamp = (struct stamp){
        .device = makedev(status.stx_dev_major, status.stx_dev_minor),
        .inode = status.stx_ino,
        .size = status.stx_size,
        .modified = {status.stx_mtime.tv_sec, status.stx_mtime.tv_nsec},
        .changed = {status.stx_ctime.tv_sec, status.stx_ctime.tv_nsec},
        .mode = status.stx_mode,
        .links = status.stx_nlink,
    };
    stamp->settled = !changed_near(stamp, now, SETTLE_TIME);
    uint64_t accessed =
        timespec_ns((struct timespec){status.stx_atime.tv_sec, status.stx_atime.tv_nsec});
    stamp->atime_due = accessed <= timespec_ns(stamp->changed) ||
                       accessed <= timespec_ns(stamp->modified) || accessed + ATIME_PERIOD <= now;
    return 0;
}

int stamp_take(int fd, struct stamp *stamp)
{
    return take(fd, AT_STATX_SYNC_AS_STAT, stamp);
}

int stamp_take_cached(int fd, struct stamp *stamp)
{
    return take(fd, AT_STATX_DONT_SYNC, stamp);
}

int stamp_take_from_server(int fd, struct stamp *stamp)
{
    return take(fd, AT_STATX_FORCE_SYNC, stamp);
}

bool stamp_same_file(const struct stamp *a, const struct stamp *b)
{
    return a->inode == b->inode && a->device == b->device;
}

bool stamp_equals(const struct stamp *a, const struct stamp *b)
{
    return stamp_same_file(a, b) && a->size == b->size &&
           timespec_ns(a->modified) == timespec_ns(b->modified) &&
           timespec_ns(a->changed) == timespec_ns(b->changed) && a->links == b->links;
}

static const struct {
    const char *type;
    uint32_t magic;
    enum medium medium;
} local_systems[] = {
    {"ext4", EXT4_SUPER_MAGIC, MEDIUM_DISK},
    {"ext3", EXT3_SUPER_MAGIC, MEDIUM_DISK},
    {"ext2", EXT2_SUPER_MAGIC, MEDIUM_DISK},
    {"xfs", XFS_SUPER_MAGIC, MEDIUM_DISK},
    {"btrfs", BTRFS_SUPER_MAGIC, MEDIUM_DISK},
    {"f2fs", F2FS_SUPER_MAGIC, MEDIUM_DISK},
    {"zfs", ZFS_MAGIC, MEDIUM_DISK},
    {"bcachefs", BCACHEFS_MAGIC, MEDIUM_DISK},
    {"squashfs", SQUASHFS_MAGIC, MEDIUM_DISK},
    {"erofs", EROFS_SUPER_MAGIC_V1, MEDIUM_DISK},
    {"overlay", OVERLAYFS_SUPER_MAGIC, MEDIUM_OVERLAY},
    {"tmpfs", TMPFS_MAGIC, MEDIUM_MEMORY},
    {"rootfs", TMPFS_MAGIC, MEDIUM_MEMORY},
    {"ramfs", RAMFS_MAGIC, MEDIUM_MEMORY},
};

enum medium disk_medium(int fd)
{
    struct statfs system;
    if (fstatfs(fd, &system) < 0)
        return MEDIUM_REMOTE;
    for (size_t i = 0; i < COUNT_OF(local_systems); i++) {
        if ((uint32_t)system.f_type != local_systems[i].magic)
            continue;
        bool no_atime = system.f_flags & (ST_NOATIME | ST_RDONLY);
        enum medium medium = local_systems[i].medium;
        return medium == MEDIUM_DISK && no_atime ? MEDIUM_DISK_NOATIME : medium;
    }
    return MEDIUM_REMOTE;
}

enum medium medium_of_type(struct span type)
{
    for (size_t i = 0; i < COUNT_OF(local_systems); i++)
        if (span_equals(type, span_of(local_systems[i].type)))
            return local_systems[i].medium;
    return MEDIUM_REMOTE;
}

void disk_close(int fd)
{
    if (fd >= 0)
        close(fd);
}

ssize_t disk_read(int fd, char *out, size_t length, uint64_t offset)
{
    size_t done = 0;
    while (done < length) {
        ssize_t count = pread(fd, out + done, length - done, (off_t)(offset + done));
        if (count == 0)
            break;
        if (count < 0 && errno != EINTR)
            return -errno;
        done += count > 0 ? (size_t)count : 0;
    }
    return (ssize_t)done;
}

ssize_t disk_read_as(int fd, enum medium medium, const struct stamp *stamp, bool cached, char *out,
                     size_t length, uint64_t offset)
{
    if (!cached)
        return disk_read(fd, out, length, offset);
    /* Even with RWF_NOWAIT, recording the access can wait for the journal. */
    if (medium == MEDIUM_REMOTE || medium == MEDIUM_OVERLAY ||
        (medium == MEDIUM_DISK && stamp->atime_due))
        return -EAGAIN;
    struct iovec vector = {.iov_len = length};
    vector.iov_base = out;
    int flags = medium == MEDIUM_MEMORY ? 0 : RWF_NOWAIT; /* tmpfs refuses the flag */
    ssize_t count = length ? preadv2(fd, &vector, 1, (off_t)offset, flags) : 0;
    return count == (ssize_t)length ? count : -EAGAIN;
}

struct edges edges_of(struct span content)
{
    return (struct edges){XXH3_64bits(content.data, FILE_EDGE),
                          XXH3_64bits(content.data + content.length - FILE_EDGE, FILE_EDGE)};
}

int disk_hash_edges(int fd, enum medium medium, const struct stamp *stamp, bool cached,
                    struct edges *edges)
{
    char bytes[2 * FILE_EDGE] = {0};
    ssize_t count = disk_read_as(fd, medium, stamp, cached, bytes, FILE_EDGE, 0);
    if (count >= 0)
        count = disk_read_as(fd, medium, stamp, cached, bytes + FILE_EDGE, FILE_EDGE,
                             stamp->size - FILE_EDGE);
    *edges = edges_of((struct span){bytes, sizeof bytes});
    return count < 0 ? (int)count : 0;
}

void disk_prefetch_edges(int fd, const struct stamp *stamp)
{
    enum { PIECE = 128 * 1024 }; /* the kernel's usual readahead */
    posix_fadvise(fd, 0, PIECE, POSIX_FADV_WILLNEED);
    posix_fadvise(fd, (off_t)((stamp->size - FILE_EDGE) / PIECE * PIECE), 0, POSIX_FADV_WILLNEED);
}

/* POSIX has reads and seeks wait for a write, but on ext4 and tmpfs only this kind of seek does. */
void disk_await_write(int fd)
{
    lseek(fd, 0, SEEK_DATA);
}

bool disk_send(int sink, int fd, size_t length, uint64_t offset)
{
    for (off_t at = (off_t)offset, end = (off_t)(offset + length); at < end;) {
        ssize_t count = sendfile(sink, fd, &at, (size_t)(end - at));
        if (count == 0 || (count < 0 && errno != EINTR))
            return false;
    }
    return true;
}
