#include "files/cache/revalidate.h"

#include "files/disk/open.h"
#include "files/site/path.h"

#include <limits.h>
#include <stdlib.h>

static bool held_unchanged(struct variant *variant)
{
    struct stamp stamp = {0};
    if (stamp_take(variant->descriptor->fd, &stamp) != 0 || !stamp_holds(&variant->stamp, &stamp))
        return false;
    variant->stamp.atime_due = stamp.atime_due;
    return true;
}

bool entry_streams_unchanged(struct entry *entry)
{
    for (unsigned i = 0; i < entry->variant_count; i++) {
        struct variant *variant = &entry->variants[i];
        if (!variant->content.data &&
            (variant->medium == MEDIUM_REMOTE || !held_unchanged(variant)))
            return false;
    }
    return true;
}

static bool has_same_bytes(const struct variant *variant, int fd, const struct stamp *stamp)
{
    size_t length = variant->content.length;
    char *bytes = malloc(length + 1);
    bool same = bytes && disk_read_as(fd, variant->medium, stamp, true, bytes, length, 0) >= 0 &&
                memcmp(bytes, variant->content.data, length) == 0;
    free(bytes);
    return same;
}

/* For a small file. If it holds no descriptor, it keeps this one while there are some to spare. */
static bool reopen_unchanged(struct folders *folders, struct entry *entry, struct variant *variant,
                             uint64_t now)
{
    char name[NAME_MAX + sizeof ".zst"];
    struct span suffix = coding_names[variant->coding].suffix;
    *put_span(put_span(name, path_name(entry->node.name)), suffix) = '\0';
    if (variant_is_large(variant) || !folder_open(folders, entry->folder, now))
        return false;
    int fd =
        disk_open(entry->folder->descriptor->fd, name, DISK_CACHED | DISK_ONE_MOUNT | DISK_NO_LINK);
    struct stamp stamp;
    bool unchanged = fd >= 0 && stamp_take(fd, &stamp) == 0 &&
                     stamp_holds(&variant->stamp, &stamp) &&
                     (entry_is_recently_read(entry, now) || has_same_bytes(variant, fd, &stamp));
    if (unchanged && !variant->descriptor && descriptors_to_spare(folders->descriptors) &&
        (variant->descriptor = descriptor_new(folders->descriptors, fd, NO_LANE)))
        return true;
    disk_close(fd);
    return unchanged;
}

bool entry_revalidate(struct folders *folders, struct entry *entry, uint64_t now)
{
    struct folder *folder = entry->folder;
    if (!folder || !folder_check(folders, folder, now) ||
        !stamp_holds(&entry->folder_stamp, &folder->stamp))
        return false;
    uint64_t fresh_until = folder->fresh_until;
    bool recent = entry_is_recently_read(entry, now);
    for (unsigned i = 0; i < entry->variant_count; i++) {
        struct variant *variant = &entry->variants[i];
        if (variant->descriptor && recent ? !held_unchanged(variant)
                                          : !reopen_unchanged(folders, entry, variant, now))
            return false;
    }
    entry->fresh_until = fresh_until;
    if (!recent)
        entry->read_at = now;
    entry->renewals++;
    return true;
}
