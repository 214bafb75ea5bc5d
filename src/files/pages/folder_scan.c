#include "files/pages/folder_scan.h"

#include "files/disk/open.h"
#include "files/pages/sorting.h"
#include "files/site/path.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

enum { PROGRESS_EVERY = 16 }; /* names */

struct row {
    uint64_t size;
    int64_t modified;
    uint32_t name_at, is_folder;
};

struct scanner {
    struct folder_scan *scan;
    const struct tree *tree;
    int fd;
    size_t folder_length;
    char path[CLEAN_PATH_MAX + NAME_MAX]; /* of the folder, and then the name in hand */
};

static const struct stat undated_folder = {.st_mode = S_IFDIR};

static struct listing_row row_at(const struct folder_scan *scan, size_t number)
{
    const struct row *row = (const struct row *)(const void *)scan->rows.data + number;
    return (struct listing_row){scan->names.data + row->name_at, row->size, row->modified,
                                row->is_folder};
}

struct listing_row folder_scan_row(const struct folder_scan *scan, struct listing_view view,
                                   size_t position)
{
    size_t folders = scan->folder_count;
    if (view.descending)
        position = (position < folders ? folders : scan->count + folders) - 1 - position;
    return row_at(scan, scan->orders[view.key * scan->count + position]);
}

static int add_row(struct folder_scan *scan, struct span name, const struct stat *status)
{
    bool is_folder = S_ISDIR(status->st_mode);
    const struct row row = {is_folder ? 0 : (uint64_t)status->st_size, status->st_mtime,
                            (uint32_t)scan->names.length, is_folder};
    size_t bytes = sizeof row + name.length + 1 + LISTING_KEYS * sizeof *scan->orders;
    if (scan->value.bytes + bytes > SCAN_BYTES_MAX)
        return -EFBIG;
    if (!reading_charge(&scan->value, bytes))
        return -ENOMEM;
    scan->count++;
    scan->folder_count += is_folder;
    buffer_append(&scan->names, name);
    return buffer_append(&scan->names, SPAN("\0")) &&
                   buffer_append(&scan->rows, (struct span){(const char *)&row, sizeof row})
               ? 0
               : -ENOMEM;
}

/* Most links stay within their folder, which the kernel can tell in one call. */
static int follow_link(const struct scanner *scanner, struct span path, const char *name,
                       struct stat *status)
{
    int fd = disk_open(scanner->fd, name, DISK_PATH);
    if (fd == -EXDEV || fd == -ENOSYS)
        fd = tree_open(scanner->tree, tree_path(scanner->tree, path), DISK_PATH);
    int err = fd < 0 ? fd : fstat(fd, status) ? -errno : 0;
    disk_close(fd);
    return err;
}

static bool may_serve(int folder, const char *name, mode_t mode)
{
    mode_t for_all = S_ISDIR(mode) ? S_IXUSR | S_IXGRP | S_IXOTH : S_IRUSR | S_IRGRP | S_IROTH;
    return (S_ISREG(mode) || S_ISDIR(mode)) &&
           ((mode & for_all) == for_all ||
            faccessat(folder, name, S_ISDIR(mode) ? X_OK : R_OK, AT_EACCESS) == 0);
}

/* It takes no call to the mount's server, which is not this folder's to wait for. */
static bool is_remote_mount(int folder, const char *name)
{
    struct statx status;
    if (statx(folder, name, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_STATX_DONT_SYNC,
              STATX_MNT_ID, &status) ||
        !(status.stx_attributes & STATX_ATTR_MOUNT_ROOT))
        return false;
    const struct mount *mount = mount_find(&status);
    return mount && mount->remote;
}

/* A name that cannot be looked at is left out, unless that is for want of something. */
static int consider(struct scanner *scanner, const struct dirent *entry)
{
    const char *name = entry->d_name;
    const struct tree *tree = scanner->tree;
    struct span path = span_between(
        scanner->path, put_span(scanner->path + scanner->folder_length, span_of(name)));
    if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0 || path.length + 2 > CLEAN_PATH_MAX ||
        site_hides(tree->site, path) || site_tree(tree->site, path) != tree)
        return 0;
    if (entry->d_type == DT_DIR && is_remote_mount(scanner->fd, name))
        return add_row(scanner->scan, span_of(name), &undated_folder);
    struct stat status;
    int err =
        fstatat(scanner->fd, name, &status, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT) ? -errno : 0;
    if (!err && S_ISLNK(status.st_mode))
        err = follow_link(scanner, path, name, &status);
    if (err)
        return err == -ENOMEM || err == -EMFILE || err == -ENFILE ? err : 0;
    return may_serve(scanner->fd, name, status.st_mode)
               ? add_row(scanner->scan, span_of(name), &status)
               : 0;
}

static int read_names(struct folder_scan *scan, const struct tree *tree, struct span path)
{
    int fd = tree_open(tree, tree_path(tree, path), 0);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    if (!folder) {
        int err = fd < 0 ? fd : -errno;
        disk_close(fd);
        return err == -ENOTDIR || err == -ELOOP || err == -ENAMETOOLONG || err == -ENXIO ? -ENOENT
                                                                                         : err;
    }
    struct scanner scanner = {.scan = scan, .tree = tree, .fd = fd, .folder_length = path.length};
    put_span(scanner.path, path);
    int err = 0;
    for (size_t seen = 0; !err; seen++) {
        if (seen % PROGRESS_EVERY == 0)
            disk_job_note_progress(scan->value.job);
        errno = 0;
        const struct dirent *entry = readdir(folder);
        if (!entry) {
            err = -errno;
            break;
        }
        err = strlen(entry->d_name) > NAME_MAX ? 0 : consider(&scanner, entry);
    }
    closedir(folder);
    return err;
}

/* They get no date, since their disks are not this folder's to wait for. */
static int add_aliases(struct folder_scan *scan, const struct site *site, struct span path)
{
    int err = 0;
    for (const struct tree *alias = site->aliases; !err && alias; alias = alias->next)
        if (span_equals(path_folder(alias->prefix), path))
            err = add_row(scan, path_name(alias->prefix), &undated_folder);
    return err;
}

static const char *name_of(const void *scan, uint32_t row)
{
    return row_at(scan, row).name;
}

/* Rows of the same size or date stay in order of name. */
static void fill_orders(struct folder_scan *scan, const struct sorter *sorter)
{
    size_t folders = scan->folder_count;
    size_t next[2] = {folders, 0};
    for (uint32_t row = 0; row < scan->count; row++)
        scan->orders[next[row_at(scan, row).is_folder]++] = row;
    sort_by_name(sorter, scan->orders, folders);
    sort_by_name(sorter, scan->orders + folders, scan->count - folders);
    for (enum listing_key key = BY_NAME + 1; key < LISTING_KEYS; key++) {
        for (size_t i = 0; i < scan->count; i++) {
            struct listing_row row = row_at(scan, i);
            sorter->keys[i] =
                key == BY_SIZE ? row.size : (uint64_t)row.modified - (uint64_t)INT64_MIN;
        }
        uint32_t *order = scan->orders + key * scan->count;
        memcpy(order, scan->orders, scan->count * sizeof *order);
        sort_by_key(sorter, order, folders);
        sort_by_key(sorter, order + folders, scan->count - folders);
    }
}

static int sort(struct folder_scan *scan)
{
    struct sorter sorter = {calloc(scan->count + 1, sizeof *sorter.keys),
                            calloc(scan->count + 1, sizeof *sorter.spare), name_of, scan};
    scan->orders = calloc(LISTING_KEYS * scan->count + 1, sizeof *scan->orders);
    bool has_memory = scan->orders && sorter.keys && sorter.spare;
    if (has_memory)
        fill_orders(scan, &sorter);
    free(sorter.keys);
    free(sorter.spare);
    return has_memory ? 0 : -ENOMEM;
}

/* So that a response can say its length, and HTTP/1.0 clients and HEAD need nothing special. */
static int measure(struct folder_scan *scan)
{
    struct buffer text = {0};
    for (size_t i = 0; i < scan->count; i++) {
        struct listing_row row = row_at(scan, i);
        for (enum listing_format format = 0; format < LISTING_FORMATS; format++) {
            text.length = 0;
            listing_append_row(&text, format, &row, i + 1 == scan->count);
            scan->rows_length[format] += text.length;
        }
    }
    int err = text.failed ? -ENOMEM : 0;
    buffer_free(&text);
    return err;
}

static int scan_folder(struct reading_value *value, const struct site *site, struct span path,
                       uint64_t known_hash)
{
    struct folder_scan *scan = container_of(value, struct folder_scan, value);
    const struct tree *tree = site_tree(site, path);
    int err = tree ? read_names(scan, tree, path) : 0;
    if (err || (err = add_aliases(scan, site, path)))
        return err;
    if (!tree && scan->count == 0)
        return -ENOENT;
    uint64_t names = XXH3_64bits(scan->names.data, scan->names.length);
    value->hash = XXH3_64bits_withSeed(scan->rows.data, scan->rows.length, names) | 1;
    if (value->hash == known_hash)
        return 0;
    err = sort(scan);
    return err ? err : measure(scan);
}

static void clear_scan(struct reading_value *value)
{
    struct folder_scan *scan = container_of(value, struct folder_scan, value);
    buffer_free(&scan->names);
    buffer_free(&scan->rows);
    free(scan->orders);
    for (enum listing_format format = 0; format < LISTING_FORMATS; format++)
        ref_drop(scan->written[format].owner);
}

const struct reading_kind folder_scan_kind = {"folder scan", scan_folder, clear_scan,
                                              sizeof(struct folder_scan), 0};
