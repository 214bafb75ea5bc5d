#include "files/pages/folder_scan.h"

#include "files/disk/open.h"
#include "files/site/path.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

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
    while (!err) {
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

/* Of row numbers. Numbers in names count by value, so that 1.9 comes before 1.10. */
static int compare_names(const void *first, const void *second, void *scan)
{
    struct listing_row a = row_at(scan, *(const uint32_t *)first);
    struct listing_row b = row_at(scan, *(const uint32_t *)second);
    return a.is_folder != b.is_folder ? b.is_folder - a.is_folder : strverscmp(a.name, b.name);
}

struct sorting {
    const struct folder_scan *scan;
    enum listing_key key;
};

/* Of places in the order by name, which settle a tie without a look at the names. */
static int compare_places(const void *first, const void *second, void *arg)
{
    const struct sorting *sorting = arg;
    uint32_t a_place = *(const uint32_t *)first;
    uint32_t b_place = *(const uint32_t *)second;
    struct listing_row a = row_at(sorting->scan, sorting->scan->orders[a_place]);
    struct listing_row b = row_at(sorting->scan, sorting->scan->orders[b_place]);
    if (a.is_folder == b.is_folder && sorting->key == BY_SIZE && a.size != b.size)
        return a.size < b.size ? -1 : 1;
    if (a.is_folder == b.is_folder && sorting->key == BY_DATE && a.modified != b.modified)
        return a.modified < b.modified ? -1 : 1;
    return (a_place > b_place) - (a_place < b_place);
}

static int sort(struct folder_scan *scan)
{
    scan->orders = calloc(LISTING_KEYS * scan->count + 1, sizeof *scan->orders);
    if (!scan->orders)
        return -ENOMEM;
    for (size_t i = 0; i < LISTING_KEYS * scan->count; i++)
        scan->orders[i] = (uint32_t)(i % scan->count);
    qsort_r(scan->orders, scan->count, sizeof *scan->orders, compare_names, scan);
    for (enum listing_key key = BY_NAME + 1; key < LISTING_KEYS; key++) {
        uint32_t *order = scan->orders + key * scan->count;
        qsort_r(order, scan->count, sizeof *order, compare_places, &(struct sorting){scan, key});
        for (size_t i = 0; i < scan->count; i++)
            order[i] = scan->orders[order[i]];
    }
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
