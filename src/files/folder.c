#include "files/folder.h"

#include "files/disk_job.h"
#include "files/listing.h"
#include "files/site/path.h"

#include <stdlib.h>

enum {
    FOLDER_BYTES_MIN = 64 * 1024,
    DEPTH_SEARCHED = 16,
    FOLDER_BYTES_PER_LOOKUP = 8192, /* listing this much costs about one lookup on the pool */
};

struct listing_job {
    struct disk_job job;
    struct folder *folder;
    struct descriptor *descriptor;
    struct stamp stamp;
    size_t max_bytes;
    struct listing *listing;
};

static size_t bytes_allowed(const struct files *files)
{
    size_t share = files->limits.cache_size / 8;
    return share > FOLDER_BYTES_MIN ? share : FOLDER_BYTES_MIN;
}

static void free_folder(struct ref *ref)
{
    struct folder *folder = container_of(ref, struct folder, ref);
    if (folder->root)
        ref_drop(&folder->root->ref);
    free(folder);
}

static void close_folder(struct files *files, struct folder *folder)
{
    files->open_folder_count -= folder->descriptor != NULL;
    list_remove(&folder->open);
    descriptor_drop(folder->descriptor);
    folder->descriptor = NULL;
}

static void set_listing(struct files *files, struct folder *folder, struct listing *listing)
{
    files->known_folders.bytes += listing_bytes(listing) - listing_bytes(folder->listing);
    free(folder->listing);
    folder->listing = listing;
    folder->lookups = 0;
    folder->listing_tried = false;
}

static void distrust(struct files *files, struct folder *folder)
{
    close_folder(files, folder);
    set_listing(files, folder, NULL);
    folder->medium = MEDIUM_REMOTE;
    folder->fresh_until = 0;
}

static void forget(struct files *files, struct folder *folder)
{
    distrust(files, folder);
    table_remove(&files->folders, &folder->node);
    list_remove(&folder->known);
    files->known_folders.bytes -= sizeof *folder + folder->node.name.length;
    ref_drop(&folder->ref);
}

static void trim(struct files *files, size_t bytes)
{
    struct lru *known = &files->known_folders;
    while (known->bytes > bytes)
        forget(files, container_of(list_shift(&known->members), struct folder, known));
}

void folders_clear(struct files *files)
{
    trim(files, 0);
}

bool folders_close(struct files *files, uint64_t cutoff)
{
    size_t before = files->open_folder_count;
    list_each (node, &files->open_folders) {
        struct folder *folder = container_of(node, struct folder, open);
        if (folder->fresh_until < cutoff)
            close_folder(files, folder);
    }
    return files->open_folder_count < before;
}

static struct folder *find(struct files *files, const struct site *site, struct span path)
{
    struct table_node *node = table_find(&files->folders, site, path);
    return node ? container_of(node, struct folder, node) : NULL;
}

static struct folder *add(struct files *files, const struct site *site, struct span path)
{
    struct folder *folder = calloc(1, sizeof *folder + path.length + 1);
    if (!folder)
        return NULL;
    folder->node.scope = site;
    folder->node.name = span_between(folder->path, put_span(folder->path, path));
    folder->ref = (struct ref){1, free_folder};
    list_init(&folder->open);
    list_append(&files->known_folders.members, &folder->known);
    files->known_folders.bytes += sizeof *folder + path.length;
    table_insert(&files->folders, &folder->node);
    return folder;
}

static struct folder *learn(struct files *files, const struct site *site, struct span path,
                            const struct found_folder *found)
{
    struct folder *folder = find(files, site, path);
    bool local = found->exists && found->medium != MEDIUM_REMOTE;
    if (folder && (!local || folder->stamp.device != found->stamp.device))
        distrust(files, folder);
    if (!local || (!folder && !(folder = add(files, site, path))))
        return NULL;
    folder->medium = found->medium;
    folder->stamp.device = found->stamp.device;
    lru_touch(&files->known_folders.members, &folder->known);
    return folder;
}

struct folder *folder_learn(struct files *files, const struct site *site,
                            const struct lookup *lookup)
{
    trim(files, bytes_allowed(files));
    struct folder *root = learn(files, site, SPAN("/"), &lookup->root);
    if (!root || lookup->folder_length == 1)
        return root;
    struct span path = {lookup->path.data, lookup->folder_length};
    struct folder *folder = learn(files, site, path, &lookup->folder);
    if (folder && folder->root != root) {
        ref_drop(folder->root ? &folder->root->ref : NULL);
        folder->root = root;
        ref_hold(&root->ref);
    }
    return folder;
}

struct folder *folder_nearest(struct files *files, const struct site *site, struct span path)
{
    struct span whole = path_folder(path);
    struct folder *nearest = find(files, site, whole);
    if (nearest)
        return nearest;
    size_t depth = 0;
    for (size_t length = 1; length < whole.length && depth < DEPTH_SEARCHED; length++) {
        if (whole.data[length - 1] != '/')
            continue;
        struct folder *folder = find(files, site, (struct span){whole.data, length});
        nearest = folder ? folder : nearest;
        depth++;
    }
    return nearest;
}

/* Takes over `fd`, the folder's path as just resolved, or an error. */
static bool adopt(struct files *files, struct folder *folder, int fd, uint64_t fresh_until)
{
    struct stamp stamp = {0};
    if (fd < 0 || stamp_take_cached(fd, &stamp) != 0 || stamp.device != folder->stamp.device) {
        disk_close(fd);
        distrust(files, folder);
        return false;
    }
    if (!stamp_holds(&folder->stamp, &stamp))
        set_listing(files, folder, NULL);
    if (!stamp_same_file(&folder->stamp, &stamp))
        close_folder(files, folder);
    folder->stamp = stamp;
    folder->fresh_until = fresh_until;
    if (!folder->descriptor && (folder->descriptor = descriptor_new(files, fd, NO_LANE)))
        files->open_folder_count++;
    else
        disk_close(fd);
    if (!folder->descriptor)
        return false;
    lru_touch(&files->known_folders.members, &folder->known);
    lru_touch(&files->open_folders, &folder->open);
    while (files->open_folder_count > files->limits.max_descriptors / 16 + 2)
        close_folder(files, container_of(files->open_folders.next, struct folder, open));
    return true;
}

static bool open_root(struct files *files, struct folder *root, uint64_t now)
{
    if (now < root->fresh_until && root->descriptor) {
        lru_touch(&files->known_folders.members, &root->known);
        lru_touch(&files->open_folders, &root->open);
        return true;
    }
    if (root->medium == MEDIUM_REMOTE)
        return false;
    const struct site *site = root->node.scope;
    return adopt(files, root, disk_open_root(site->root, true), now + FRESH_TIME);
}

bool folder_open(struct files *files, struct folder *folder, uint64_t now)
{
    struct folder *root = folder->root;
    if (!root)
        return open_root(files, folder, now);
    if (now < folder->fresh_until && folder->descriptor)
        return true;
    if (folder->medium == MEDIUM_REMOTE || !open_root(files, root, now))
        return false;
    unsigned flags = DISK_FOLDER | DISK_CACHED;
    if (folder->stamp.device == root->stamp.device)
        flags |= DISK_ONE_MOUNT;
    return adopt(files, folder, disk_open(root->descriptor->fd, folder->path + 1, flags),
                 root->fresh_until);
}

bool folder_check(struct files *files, struct folder *folder, uint64_t now)
{
    return now < folder->fresh_until || folder_open(files, folder, now);
}

static void list_names(struct disk_job *job)
{
    struct listing_job *list = container_of(job, struct listing_job, job);
    list->listing = listing_read(list->descriptor->fd, list->max_bytes);
    struct stamp after;
    if (stamp_take(list->descriptor->fd, &after) != 0 || !stamp_holds(&list->stamp, &after))
        list->stamp.settled = false;
}

static void keep_listing(struct disk_job *job)
{
    struct listing_job *list = container_of(job, struct listing_job, job);
    struct folder *folder = list->folder;
    if (folder->medium != MEDIUM_REMOTE && stamp_holds(&list->stamp, &folder->stamp)) {
        set_listing(job->files, folder, list->listing);
        folder->listing_tried = true;
    } else {
        free(list->listing);
    }
    folder->being_listed = false;
    ref_drop(&folder->ref);
    descriptor_drop(list->descriptor);
    trim(job->files, bytes_allowed(job->files));
    free(list);
}

void folder_note_lookup(struct files *files, struct folder *folder)
{
    static const struct disk_job_kind kind = {"folder list", list_names, keep_listing};
    if (folder->listing_tried || folder->being_listed || !folder->stamp.settled ||
        folder->lookups++ < folder->stamp.size / FOLDER_BYTES_PER_LOOKUP ||
        disk_job_admit(files, NO_LANE) != 0)
        return;
    struct listing_job *list = malloc(sizeof *list);
    if (!list)
        return;
    *list = (struct listing_job){.folder = folder,
                                 .descriptor = folder->descriptor,
                                 .stamp = folder->stamp,
                                 .max_bytes = bytes_allowed(files) / 2};
    if (disk_job_submit(files, &list->job, &kind, NO_LANE) != 0) {
        free(list);
        return;
    }
    folder->being_listed = true;
    ref_hold(&folder->ref);
    descriptor_hold(folder->descriptor);
}

bool folder_lacks(const struct folder *folder, struct span name, enum coding coding)
{
    return folder->listing && listing_lacks(folder->listing, name, coding);
}
