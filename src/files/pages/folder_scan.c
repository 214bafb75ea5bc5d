#include "files/pages/folder_scan.h"

#include "base/bounds.h"
#include "files/disk/open.h"
#include "files/pages/sorting.h"
#include "files/site/path.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

enum { BATCH = 16 }; /* names between two signs of progress */

struct row {
    uint64_t size; /* until it has been examined, the inode number */
    int64_t modified;
    uint32_t name_at;
    uint16_t is_folder, is_left_out;
};

struct scanner {
    struct folder_scan *scan;
    const struct tree *tree;
    int fd;
    size_t folder_length;
    char path[CLEAN_PATH_MAX + NAME_MAX]; /* of the folder, and then the name in hand */
};

static struct row *rows_of(const struct folder_scan *scan)
{
    return (struct row *)(void *)scan->rows.data;
}

static struct listing_row row_at(const struct folder_scan *scan, size_t number)
{
    const struct row *row = &rows_of(scan)[number];
    return (struct listing_row){scan->names.data + row->name_at, row->size, row->modified,
                                row->is_folder};
}

static const char *name_of(const void *scan, uint32_t row)
{
    return row_at(scan, row).name;
}

struct listing_row folder_scan_row(const struct folder_scan *scan, struct listing_view view,
                                   size_t position)
{
    size_t folders = scan->folder_count;
    if (view.descending)
        position = (position < folders ? folders : scan->count + folders) - 1 - position;
    return row_at(scan, scan->orders[view.key * scan->count + position]);
}

static int add_row(struct folder_scan *scan, struct span name, uint64_t size, bool is_folder)
{
    const struct row row = {size, 0, (uint32_t)scan->names.length, is_folder, false};
    size_t bytes = sizeof row + name.length + 1 + LISTING_KEYS * sizeof *scan->orders;
    if (scan->value.bytes + bytes > SCAN_BYTES_MAX)
        return -EFBIG;
    if (!reading_charge(&scan->value, bytes))
        return -ENOMEM;
    scan->count++;
    buffer_append(&scan->names, name);
    return buffer_append(&scan->names, SPAN("\0")) &&
                   buffer_append(&scan->rows, (struct span){(const char *)&row, sizeof row})
               ? 0
               : -ENOMEM;
}

static struct span path_to(struct scanner *scanner, struct span name)
{
    return span_between(scanner->path, put_span(scanner->path + scanner->folder_length, name));
}

/* Most links stay within their folder, which the kernel can tell in one call. */
static int follow_link(struct scanner *scanner, const char *name, struct stat *status)
{
    int fd = disk_open(scanner->fd, name, DISK_PATH);
    if (fd == -EXDEV || fd == -ENOSYS)
        fd = tree_open(scanner->tree, tree_path(scanner->tree, path_to(scanner, span_of(name))), DISK_PATH);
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
static int examine(struct scanner *scanner, struct row *row)
{
    const char *name = scanner->scan->names.data + row->name_at;
    row->size = 0;
    if (row->is_folder && is_remote_mount(scanner->fd, name))
        return 0;
    struct stat status;
    int err =
        fstatat(scanner->fd, name, &status, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT) ? -errno : 0;
    if (!err && S_ISLNK(status.st_mode))
        err = follow_link(scanner, name, &status);
    row->is_left_out = err || !may_serve(scanner->fd, name, status.st_mode);
    if (err)
        return err == -ENOMEM || err == -EMFILE || err == -ENFILE ? err : 0;
    row->is_folder = S_ISDIR(status.st_mode);
    row->size = row->is_folder ? 0 : (uint64_t)status.st_size;
    row->modified = status.st_mtime;
    return 0;
}

static void begin_batch(struct folder_scan *scan, const uint32_t *order, size_t count)
{
    disk_job_note_progress(scan->value.job);
    for (size_t i = 0; i < count; i++)
        __builtin_prefetch(name_of(scan, order[i]));
}

/* In order of inode, neighbours share blocks on disk and pages in the kernel's memory. */
static int examine_all(struct scanner *scanner)
{
    struct folder_scan *scan = scanner->scan;
    struct sorter sorter = {0};
    uint32_t *order = calloc(scan->count + 1, sizeof *order);
    int err = order && sorter_init(&sorter, scan->count) ? 0 : -ENOMEM;
    for (uint32_t row = 0; !err && row < scan->count; row++) {
        order[row] = row;
        sorter.keys[row] = rows_of(scan)[row].size;
    }
    if (!err)
        sort_by_key(&sorter, order, scan->count);
    sorter_destroy(&sorter);
    for (size_t i = 0; !err && i < scan->count; i++) {
        if (i % BATCH == 0)
            begin_batch(scan, order + i, smaller(scan->count - i, BATCH));
        err = examine(scanner, &rows_of(scan)[order[i]]);
    }
    free(order);
    return err;
}

static void drop_left_out(struct folder_scan *scan)
{
    size_t count = scan->count;
    scan->count = scan->names.length = 0;
    for (size_t i = 0; i < count; i++) {
        struct row row = rows_of(scan)[i];
        if (row.is_left_out)
            continue;
        size_t size = strlen(scan->names.data + row.name_at) + 1;
        memmove(scan->names.data + scan->names.length, scan->names.data + row.name_at, size);
        row.name_at = (uint32_t)scan->names.length;
        scan->names.length += size;
        rows_of(scan)[scan->count++] = row;
    }
    scan->rows.length = scan->count * sizeof(struct row);
}

static int consider(struct scanner *scanner, const struct dirent *entry)
{
    const struct tree *tree = scanner->tree;
    struct span name = span_of(entry->d_name);
    if (name.length > NAME_MAX || span_equals(name, SPAN(".")) || span_equals(name, SPAN("..")))
        return 0;
    struct span path = path_to(scanner, name);
    if (path.length + 2 > CLEAN_PATH_MAX || site_hides(tree->site, path) ||
        site_tree(tree->site, path) != tree)
        return 0;
    return add_row(scanner->scan, name, entry->d_ino, entry->d_type == DT_DIR);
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
    for (size_t i = 0; !err; i++) {
        if (i % BATCH == 0)
            disk_job_note_progress(scan->value.job);
        errno = 0;
        const struct dirent *entry = readdir(folder);
        if (!entry) {
            err = -errno;
            break;
        }
        err = consider(&scanner, entry);
    }
    if (!err && !(err = examine_all(&scanner)))
        drop_left_out(scan);
    closedir(folder);
    return err;
}

/* They get no date, since their disks are not this folder's to wait for. */
static int add_aliases(struct folder_scan *scan, const struct site *site, struct span path)
{
    int err = 0;
    for (const struct tree *alias = site->aliases; !err && alias; alias = alias->next)
        if (span_equals(path_folder(alias->prefix), path))
            err = add_row(scan, path_name(alias->prefix), 0, true);
    return err;
}

/* Rows of the same size or date stay in order of name. */
static void fill_orders(struct folder_scan *scan, const struct sorter *sorter)
{
    for (size_t row = 0; row < scan->count; row++)
        scan->folder_count += row_at(scan, row).is_folder;
    size_t folders = scan->folder_count;
    size_t next[2] = {folders, 0};
    for (uint32_t row = 0; row < scan->count; row++)
        scan->orders[next[row_at(scan, row).is_folder]++] = row;
    sort_by_name(sorter, scan->orders, folders);
    sort_by_name(sorter, scan->orders + folders, scan->count - folders);
    for (enum listing_key key = BY_NAME + 1; key < LISTING_KEYS; key++) {
        for (size_t i = 0; i < scan->count; i++) {
            struct listing_row row = row_at(scan, i);
            sorter->keys[i] = key == BY_SIZE ? row.size : (uint64_t)row.modified - (uint64_t)INT64_MIN;
        }
        uint32_t *order = scan->orders + key * scan->count;
        memcpy(order, scan->orders, scan->count * sizeof *order);
        sort_by_key(sorter, order, folders);
        sort_by_key(sorter, order + folders, scan->count - folders);
    }
}

static int sort(struct folder_scan *scan)
{
    struct sorter sorter = {.name_of = name_of, .rows = scan};
    scan->orders = calloc(LISTING_KEYS * scan->count + 1, sizeof *scan->orders);
    if (!scan->orders || !sorter_init(&sorter, scan->count))
        return -ENOMEM;
    fill_orders(scan, &sorter);
    sorter_destroy(&sorter);
    return 0;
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
