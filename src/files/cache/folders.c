#include "files/cache/folders.h"

#include "base/bounds.h"
#include "files/disk/name_set.h"
#include "files/disk/open.h"
#include "files/site/path.h"

#include <stdlib.h>

enum {
    FOLDER_BYTES_MIN = 64 * 1024,
    DEPTH_SEARCHED = 16,
    FOLDER_BYTES_PER_LOOKUP = 8192, /* listing this much costs about one lookup on the pool */
};

struct names_job {
    struct disk_job job;
    struct folders *folders;
    struct folder *folder;
    struct descriptor *descriptor;
    struct stamp stamp;
    size_t max_bytes;
    struct name_set *names;
};

void folders_init(struct folders *folders, struct descriptors *descriptors)
{
    *folders =
        (struct folders){.context = descriptors->queues->context, .descriptors = descriptors};
    table_init(&folders->table);
    list_init(&folders->known);
    list_init(&folders->open);
    list_init(&folders->wanted);
}

static size_t bytes_allowed(const struct folders *folders)
{
    return larger(folders->context->limits.cache_size / 8, FOLDER_BYTES_MIN);
}

static void free_folder(struct ref *ref)
{
    struct folder *folder = container_of(ref, struct folder, ref);
    if (folder->root)
        ref_drop(&folder->root->ref);
    free(folder);
}

static void close_folder(struct folders *folders, struct folder *folder)
{
    folders->open_count -= folder->descriptor != NULL;
    list_remove(&folder->open);
    descriptor_drop(folder->descriptor);
    folder->descriptor = NULL;
}

static void set_names(struct folders *folders, struct folder *folder, struct name_set *names)
{
    folders->bytes += name_set_bytes(names) - name_set_bytes(folder->names);
    free(folder->names);
    folder->names = names;
    folder->lookups = 0;
    folder->names_tried = false;
}

static void distrust(struct folders *folders, struct folder *folder)
{
    close_folder(folders, folder);
    set_names(folders, folder, NULL);
    folder->medium = MEDIUM_REMOTE;
    folder->fresh_until = 0;
    folder->mount = NULL;
    list_remove(&folder->wanted);
}

static void forget(struct folders *folders, struct folder *folder)
{
    distrust(folders, folder);
    table_remove(&folders->table, &folder->node);
    list_remove(&folder->known);
    folders->bytes -= sizeof *folder + folder->node.name.length;
    ref_drop(&folder->ref);
}

static void trim(struct folders *folders, size_t bytes)
{
    while (folders->bytes > bytes)
        forget(folders, container_of(list_shift(&folders->known), struct folder, known));
}

void folders_clear(struct folders *folders)
{
    trim(folders, 0);
}

bool folders_close(struct folders *folders, uint64_t cutoff)
{
    size_t before = folders->open_count;
    list_each (node, &folders->open) {
        struct folder *folder = container_of(node, struct folder, open);
        if (folder->fresh_until < cutoff)
            close_folder(folders, folder);
    }
    return folders->open_count < before;
}

static struct folder *find(struct folders *folders, const struct tree *tree, struct span path)
{
    struct table_node *node = table_find(&folders->table, tree, path);
    return node ? container_of(node, struct folder, node) : NULL;
}

static struct folder *add(struct folders *folders, const struct tree *tree, struct span path)
{
    struct folder *folder = calloc(1, sizeof *folder + path.length + 1);
    if (!folder)
        return NULL;
    folder->node.scope = tree;
    folder->node.name = span_between(folder->path, put_span(folder->path, path));
    folder->ref = (struct ref){1, free_folder};
    list_init(&folder->open);
    list_init(&folder->wanted);
    list_append(&folders->known, &folder->known);
    folders->bytes += sizeof *folder + path.length;
    table_insert(&folders->table, &folder->node);
    return folder;
}

static struct folder *learn(struct folders *folders, const struct tree *tree, struct span path,
                            const struct found_folder *found)
{
    struct folder *folder = find(folders, tree, path);
    bool local = found->exists && found->medium != MEDIUM_REMOTE;
    if (folder && (!local || folder->stamp.device != found->stamp.device))
        distrust(folders, folder);
    if (!local || (!folder && !(folder = add(folders, tree, path))))
        return NULL;
    folder->medium = found->medium;
    folder->stamp.device = found->stamp.device;
    lru_touch(&folders->known, &folder->known);
    return folder;
}

struct folder *folder_learn(struct folders *folders, const struct lookup *lookup)
{
    const struct tree *tree = lookup->tree;
    trim(folders, bytes_allowed(folders));
    struct folder *root = learn(folders, tree, SPAN("/"), &lookup->root);
    if (!root || lookup->folder_length == 1)
        return root;
    struct span path = {lookup->path.data, lookup->folder_length};
    struct folder *folder = learn(folders, tree, path, &lookup->folder);
    if (folder && folder->root != root) {
        ref_drop(folder->root ? &folder->root->ref : NULL);
        folder->root = root;
        ref_hold(&root->ref);
    }
    return folder;
}

struct folder *folder_nearest(struct folders *folders, const struct tree *tree, struct span path)
{
    struct span whole = path_folder(path);
    struct folder *nearest = find(folders, tree, whole);
    if (nearest)
        return nearest;
    size_t depth = 0;
    for (size_t length = 1; length < whole.length && depth < DEPTH_SEARCHED; length++) {
        if (whole.data[length - 1] != '/')
            continue;
        struct folder *folder = find(folders, tree, (struct span){whole.data, length});
        nearest = folder ? folder : nearest;
        depth++;
    }
    return nearest;
}

void folder_renew(struct folders *folders, struct folder *folder, int fd, const struct stamp *stamp,
                  uint64_t fresh_until)
{
    if (!stamp || stamp->device != folder->stamp.device || folder->medium == MEDIUM_REMOTE) {
        disk_close(fd);
        distrust(folders, folder);
        return;
    }
    if (!stamp_holds(&folder->stamp, stamp))
        set_names(folders, folder, NULL);
    if (!stamp_same_file(&folder->stamp, stamp))
        close_folder(folders, folder);
    folder->stamp = *stamp;
    folder->fresh_until = fresh_until;
    if (fd >= 0 && !folder->descriptor &&
        (folder->descriptor = descriptor_new(folders->descriptors, fd, NO_LANE)))
        folders->open_count++;
    else
        disk_close(fd);
    lru_touch(&folders->known, &folder->known);
    if (folder->descriptor)
        lru_touch(&folders->open, &folder->open);
    while (folders->open_count > folders_open_max(folders))
        close_folder(folders, container_of(folders->open.next, struct folder, open));
}

/* Takes over `fd`, the folder's path as just resolved, or an error. */
static bool adopt(struct folders *folders, struct folder *folder, int fd, uint64_t fresh_until)
{
    struct stamp stamp;
    bool resolved = fd >= 0 && stamp_take_cached(fd, &stamp) == 0;
    folder_renew(folders, folder, fd, resolved ? &stamp : NULL, fresh_until);
    return folder->descriptor != NULL;
}

static bool want(struct folders *folders, struct folder *folder, uint64_t now)
{
    if (folder->medium != MEDIUM_REMOTE) {
        folder->wanted_at = now;
        lru_touch(&folders->wanted, &folder->wanted);
    }
    return now < folder->fresh_until;
}

size_t folders_wanted(struct folders *folders, uint64_t since, struct folder **wanted, size_t limit)
{
    size_t count = 0;
    for (struct list *node = folders->wanted.prev; node != &folders->wanted && count < limit;
         node = node->prev) {
        wanted[count] = container_of(node, struct folder, wanted);
        if (wanted[count]->wanted_at < since)
            break;
        count++;
    }
    return count;
}

static bool open_root(struct folders *folders, struct folder *root, uint64_t now)
{
    if (now < root->fresh_until && root->descriptor) {
        lru_touch(&folders->known, &root->known);
        lru_touch(&folders->open, &root->open);
        return true;
    }
    if (root->medium == MEDIUM_REMOTE)
        return false;
    const struct tree *tree = root->node.scope;
    return adopt(folders, root, disk_open_root(tree->folder, DISK_CACHED), now + FRESH_TIME);
}

bool folder_open(struct folders *folders, struct folder *folder, uint64_t now)
{
    struct folder *root = folder->root;
    if (!disk_has_openat2())
        return want(folders, folder, now) && folder->descriptor;
    if (!root)
        return open_root(folders, folder, now);
    if (now < folder->fresh_until && folder->descriptor)
        return true;
    if (folder->medium == MEDIUM_REMOTE || !open_root(folders, root, now))
        return false;
    unsigned flags = DISK_FOLDER | DISK_CACHED;
    if (folder->stamp.device == root->stamp.device)
        flags |= DISK_ONE_MOUNT;
    return adopt(folders, folder, disk_open(root->descriptor->fd, folder->path + 1, flags),
                 root->fresh_until);
}

bool folder_check(struct folders *folders, struct folder *folder, uint64_t now)
{
    if (!disk_has_openat2())
        return want(folders, folder, now);
    return now < folder->fresh_until || folder_open(folders, folder, now);
}

static void list_names(struct disk_job *job)
{
    struct names_job *list = container_of(job, struct names_job, job);
    list->names = name_set_read(list->descriptor->fd, list->max_bytes);
    struct stamp after;
    if (stamp_take(list->descriptor->fd, &after) != 0 || !stamp_holds(&list->stamp, &after))
        list->stamp.settled = false;
}

static void keep_names(struct disk_job *job)
{
    struct names_job *list = container_of(job, struct names_job, job);
    struct folder *folder = list->folder;
    if (folder->medium != MEDIUM_REMOTE && stamp_holds(&list->stamp, &folder->stamp)) {
        set_names(list->folders, folder, list->names);
        folder->names_tried = true;
    } else {
        free(list->names);
    }
    folder->being_listed = false;
    ref_drop(&folder->ref);
    descriptor_drop(list->descriptor);
    trim(list->folders, bytes_allowed(list->folders));
    free(list);
}

void folder_note_lookup(struct folders *folders, struct folder *folder)
{
    static const struct disk_job_kind kind = {"folder list", list_names, keep_names};
    if (folder->names_tried || folder->being_listed || !folder->stamp.settled ||
        folder->lookups++ < folder->stamp.size / FOLDER_BYTES_PER_LOOKUP ||
        disk_job_admit(folders->descriptors->queues, NO_LANE) != 0)
        return;
    struct names_job *list = malloc(sizeof *list);
    if (!list)
        return;
    *list = (struct names_job){.folders = folders,
                               .folder = folder,
                               .descriptor = folder->descriptor,
                               .stamp = folder->stamp,
                               .max_bytes = bytes_allowed(folders) / 2};
    if (disk_job_submit(folders->descriptors->queues, &list->job, &kind, NO_LANE) != 0) {
        free(list);
        return;
    }
    folder->being_listed = true;
    ref_hold(&folder->ref);
    descriptor_hold(folder->descriptor);
}

bool folder_lacks(const struct folder *folder, struct span name, enum coding coding)
{
    return folder->names && name_set_lacks(folder->names, name, coding);
}
