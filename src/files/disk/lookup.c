#include "files/disk/lookup.h"

#include "base/clock.h"
#include "base/list.h"
#include "base/table.h"
#include "files/disk/charset.h"
#include "files/disk/open.h"
#include "files/site/path.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>

enum { READ_ATTEMPTS = 5, TICK_WAIT_MS = 20, SIBLINGS_SOUGHT_ONE_IN = 32 };

struct search {
    struct lookup *lookup;
    int root_fd, folder_fd;
    unsigned flags; /* DISK_CACHED and DISK_ONE_MOUNT */
    char path[PATH_MAX];
};

static void release_file(struct found_file *file, int error)
{
    disk_close(file->fd);
    free(file->content);
    *file = (struct found_file){.error = error, .fd = -1};
}

void lookup_release(struct lookup *lookup)
{
    for (enum coding coding = 0; coding < CODING_COUNT; coding++)
        release_file(&lookup->files[coding], lookup->files[coding].error);
    free(lookup->refusal);
    lookup->refusal = NULL;
}

static void begin(struct lookup *lookup)
{
    lookup->follows_folder = lookup->folder_denied = true;
    for (enum coding coding = 0; coding < CODING_COUNT; coding++)
        lookup->files[coding] = (struct found_file){.error = -ENOENT, .fd = -1};
}

/* Opens search->path. */
static int open_from_root(const struct search *search, unsigned flags)
{
    if (search->root_fd < 0)
        return -EAGAIN;
    int fd = disk_open(search->root_fd, search->path, search->flags | flags);
    if (fd != -EXDEV)
        return fd;
    if (search->flags & DISK_ONE_MOUNT)
        return -EXDEV;
    return disk_open_through_links(search->lookup->tree, search->path, flags,
                                   &search->lookup->refusal);
}

/* Opens the last name of search->path, which is in the folder. */
static int open_name(const struct search *search, unsigned flags)
{
    const char *name = search->path + search->lookup->folder_length - 1;
    int fd = disk_open(search->folder_fd, name, search->flags | flags | DISK_NO_LINK);
    if (fd >= 0 || fd == -ENOENT || fd == -ENAMETOOLONG)
        return fd;
    search->lookup->follows_folder = false;
    bool may_be_link = fd == -ELOOP || fd == -ENOTDIR;
    return may_be_link ? open_from_root(search, flags) : fd;
}

static void set_path(struct search *search, struct span folder, struct span name,
                     struct span suffix)
{
    *put_span(put_span(put_span(search->path, span_skip(folder, 1)), name), suffix) = '\0';
}

static int plain_error(int err)
{
    bool nothing_to_serve =
        err == -ENOTDIR || err == -ELOOP || err == -ENAMETOOLONG || err == -ENXIO || err == -ENODEV;
    return nothing_to_serve ? -ENOENT : err == -EPERM ? -EACCES : err;
}

static int read_small(struct found_file *file, bool cached)
{
    size_t size = (size_t)file->stamp.size;
    free(file->content);
    file->content = content_new(size);
    if (!file->content)
        return -ENOMEM;
    char *bytes = file->content->bytes;
    ssize_t count = disk_read_as(file->fd, file->medium, &file->stamp, cached, bytes, size, 0);
    if (count < 0)
        return (int)count;
    file->stamp.size = (uint64_t)count;
    file->content->size = (size_t)count;
    file->tag = XXH3_64bits(bytes, (size_t)count);
    return 0;
}

/* Two versions written within one tick of the clock can share a stamp, and must not share a tag. */
static int tag_large(struct found_file *file, bool cached)
{
    bool ambiguous = !file->stamp.settled && stamp_in_current_tick(&file->stamp);
    if (ambiguous && cached)
        return -EAGAIN;
    for (int waited = 0; ambiguous && waited < TICK_WAIT_MS; waited++) {
        nanosleep(&(struct timespec){.tv_nsec = (long)NS_PER_MS}, NULL);
        ambiguous = stamp_in_current_tick(&file->stamp);
    }
    const struct stamp *stamp = &file->stamp;
    const uint64_t facts[] = {stamp->inode, stamp->size, timespec_ns(stamp->modified),
                              timespec_ns(stamp->changed), ambiguous ? clock_now() : 0};
    file->tag = XXH3_64bits(facts, sizeof facts);
    if (file->medium == MEDIUM_REMOTE && !cached)
        disk_prefetch_edges(file->fd, stamp);
    /* HEAD and ranges may still work, so an I/O error is left for the download to meet. */
    int err = disk_hash_edges(file->fd, file->medium, stamp, cached, &file->edges);
    return cached ? err : 0;
}

/* For a small file whose stamp cannot vouch for what was read: a second reading has to agree. */
static int read_small_twice(struct found_file *file, bool *agree)
{
    int err = read_small(file, false);
    uint64_t first = file->tag;
    disk_await_write(file->fd);
    if (!err)
        err = read_small(file, false);
    *agree = file->tag == first;
    return err;
}

/* A file that never holds still, such as a busy log, is served if the bytes read from it do. */
static int read_steadily(struct found_file *file, bool cached)
{
    for (int attempt = 1;; attempt++) {
        struct stamp before = file->stamp;
        bool agree = true;
        int err = 0;
        if (before.size > SMALL_FILE_MAX)
            err = tag_large(file, cached);
        else if (before.settled)
            err = read_small(file, cached);
        else
            err = cached ? -EAGAIN : read_small_twice(file, &agree);
        struct stamp after;
        if (!err)
            err = file->medium == MEDIUM_REMOTE ? stamp_take_from_server(file->fd, &after)
                                                : stamp_take(file->fd, &after);
        if (err || (agree && stamp_equals(&before, &after)))
            return err;
        file->stamp.settled = false;
        if (cached || attempt == READ_ATTEMPTS)
            return agree && !cached ? 0 : -EAGAIN;
        file->stamp = after;
        file->stamp.settled = false;
        free(file->content);
        file->content = NULL;
    }
}

static int examine_page(struct found_file *file, bool cached)
{
    if (file->content)
        file->utf8_page = page_is_utf8((struct span){file->content->bytes, file->content->size});
    else if (cached)
        return -EAGAIN;
    else
        file->utf8_page = page_file_is_utf8(file->fd);
    return 0;
}

/* Asking the kernel is the last resort, as it passes the question on to a remote server. */
static enum medium medium_of(const struct lookup *lookup, int fd, const struct stamp *stamp)
{
    if (lookup->folder.exists && stamp->device == lookup->folder.stamp.device)
        return lookup->folder.medium;
    const struct mount *mount = lookup->mount;
    return mount && mount->remote && stamp->device == mount->device ? MEDIUM_REMOTE
                                                                    : disk_medium(fd);
}

static int examine(const struct search *search, enum coding coding)
{
    struct lookup *lookup = search->lookup;
    struct found_file *file = &lookup->files[coding];
    int err = stamp_take(file->fd, &file->stamp);
    if (err)
        return err;
    if (!S_ISREG(file->stamp.mode))
        return S_ISDIR(file->stamp.mode) ? -EISDIR : -ENOENT;
    file->medium = medium_of(lookup, file->fd, &file->stamp);
    lookup->follows_folder &= file->medium != MEDIUM_REMOTE;
    file->unchanged = stamp_holds(&lookup->known[coding], &file->stamp);
    if (!file->unchanged)
        err = read_steadily(file, search->flags & DISK_CACHED);
    if (!err && !file->unchanged && lookup->is_page && coding == CODING_IDENTITY)
        err = examine_page(file, search->flags & DISK_CACHED);
    if (lookup->saves_memory && file->content && file->stamp.size > FILE_EDGE) {
        file->edges = edges_of((struct span){file->content->bytes, file->content->size});
        free(file->content);
        file->content = NULL;
    }
    bool reserved = lookup->first_reserved_fd && file->fd >= lookup->first_reserved_fd;
    /* A remote close is a round trip, which can follow the answer. And without openat2, the loop
     * cannot open a local file again to check it. */
    bool wanted = file->medium == MEDIUM_REMOTE || (lookup->follows_folder && !disk_has_openat2());
    bool kept = wanted && lookup->descriptors_to_spare && !reserved;
    if ((file->unchanged || file->content) && !kept) {
        disk_close(file->fd);
        file->fd = -1;
    }
    return reserved && file->fd >= 0 ? -EMFILE : err;
}

static int find_file(struct search *search, enum coding coding)
{
    struct lookup *lookup = search->lookup;
    struct found_file *file = &lookup->files[coding];
    set_path(search, path_folder(lookup->path), path_name(lookup->path),
             coding_names[coding].suffix);
    file->fd = open_name(search, 0);
    file->error = file->fd < 0 ? plain_error(file->fd) : examine(search, coding);
    if (file->error == -EACCES && file->fd >= 0) { /* a server may deny only the read */
        lookup->folder_denied = false;
    } else if (file->error == -EACCES) { /* a folder needs no right to read it */
        file->fd = open_name(search, DISK_FOLDER);
        file->error = file->fd < 0 ? -EACCES : -EISDIR;
        lookup->folder_denied = file->fd == -EACCES;
    }
    if (file->error)
        release_file(file, file->error);
    return file->error;
}

/* On a remote mount they take three round trips, and most mounts have none. A file's first visitor
 * can do without: the compressor gives the same content. */
static bool are_siblings_worth_seeking(const struct lookup *lookup)
{
    const struct found_file *file = &lookup->files[CODING_IDENTITY];
    struct mount *mount = lookup->mount;
    if (file->medium != MEDIUM_REMOTE)
        return true;
    if (!lookup->compressible && file->stamp.size <= SMALL_FILE_MAX)
        return false;
    return lookup->asked_before || !lookup->tree->site->compress || !mount ||
           atomic_load(&mount->has_siblings) ||
           atomic_fetch_add(&mount->lookups, 1) % SIBLINGS_SOUGHT_ONE_IN == 0;
}

static void find_files(struct search *search, unsigned absent)
{
    struct lookup *lookup = search->lookup;
    if (find_file(search, CODING_IDENTITY) || !are_siblings_worth_seeking(lookup))
        return;
    for (enum coding coding = CODING_IDENTITY + 1; coding < CODING_COUNT; coding++) {
        int err = absent & 1U << coding ? -ENOENT : find_file(search, coding);
        if (!err && lookup->mount)
            atomic_store(&lookup->mount->has_siblings, true);
        if (err && err != -ENOENT && err != -EISDIR && err != -EACCES) {
            lookup->files[CODING_IDENTITY].error = err;
            lookup_release(lookup);
            return;
        }
    }
}

bool lookup_within(struct lookup *lookup, int root_fd, int folder_fd, bool cached)
{
    unsigned flags = DISK_ONE_MOUNT | (cached ? DISK_CACHED : 0);
    struct search search = {lookup, root_fd, folder_fd, flags, ""};
    begin(lookup);
    lookup->folder_length = path_folder(lookup->path).length;
    find_files(&search, lookup->absent);
    return lookup_error(lookup) == 0 || lookup_error(lookup) == -EISDIR;
}

/* Takes over `fd`, which may be an error, as the folder at the first `length` bytes of the path. */
static int enter_folder(struct search *search, int fd, size_t length)
{
    struct lookup *lookup = search->lookup;
    struct stamp stamp;
    int err = fd < 0 ? fd : stamp_take(fd, &stamp);
    if (err) {
        disk_close(fd);
        return plain_error(err);
    }
    lookup->folder = (struct found_folder){true, medium_of(lookup, fd, &stamp), stamp};
    lookup->folder_length = length;
    lookup->follows_folder = true;
    if (search->folder_fd != search->root_fd)
        disk_close(search->folder_fd);
    search->folder_fd = fd;
    return 0;
}

/* Goes as deep as it can. Where it stops says which folder to watch, or which mount is next. */
static int descend(struct search *search)
{
    struct lookup *lookup = search->lookup;
    struct span folder = path_folder(lookup->path);
    if (folder.length == 1)
        return 0;
    set_path(search, folder, SPAN(""), SPAN(""));
    enter_folder(search, open_from_root(search, DISK_FOLDER), folder.length);
    int err = 0;
    while (!err && lookup->folder_length < folder.length) {
        struct span reached = {folder.data, lookup->folder_length};
        struct span rest = span_skip(folder, reached.length);
        struct span name = span_cut(&rest, '/');
        set_path(search, reached, name, SPAN(""));
        err =
            enter_folder(search, open_name(search, DISK_FOLDER), reached.length + name.length + 1);
    }
    return err;
}

/* A deploy that swaps a link and deletes the old tree can do so in the middle of a search. */
static bool is_surely_missing(const struct search *search)
{
    const struct lookup *lookup = search->lookup;
    struct stamp now;
    return lookup->follows_folder && lookup->folder.exists &&
           stamp_take(search->folder_fd, &now) == 0 && stamp_holds(&lookup->folder.stamp, &now);
}

/* Where the loop resolves the root with openat2, the kernel has the last word here too. */
static int open_root(const struct lookup *lookup, bool may_cross)
{
    if (lookup->local_root && !may_cross) {
        int fd = disk_open_root(lookup->tree->folder, DISK_LOCAL);
        if (fd == -EXDEV || !disk_has_openat2())
            return fd;
        disk_close(fd);
    }
    return disk_open_root(lookup->tree->folder, 0);
}

/* Returns false if it found nothing and that is worth a second look. */
static bool search_from_root(struct lookup *lookup, bool may_cross)
{
    int root_fd = open_root(lookup, may_cross);
    struct search search = {lookup, root_fd, root_fd, may_cross ? 0 : DISK_ONE_MOUNT, ""};
    begin(lookup);
    lookup->folder.exists = false;
    lookup->folder_length = 1;
    int err = enter_folder(&search, root_fd, 1);
    lookup->root = lookup->folder;
    if (err || (err = descend(&search)))
        lookup->files[CODING_IDENTITY].error = err;
    else
        find_files(&search, 0);
    bool sure = lookup_error(lookup) != -ENOENT || is_surely_missing(&search);
    if (search.folder_fd != root_fd)
        disk_close(search.folder_fd);
    if (lookup->root.exists)
        disk_close(root_fd);
    return sure;
}

void lookup_from_root(struct lookup *lookup, bool may_cross)
{
    if (!search_from_root(lookup, may_cross))
        search_from_root(lookup, may_cross);
}
