/* Whether the disk has what a set of sites names: the check of a start, a reload and --check. */
#include "files/site/path.h"
#include "files/site/setup.h"
#include "files/site/store.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static int check_folder(const char *setting, const char *folder, struct error *error)
{
    char inside[PATH_MAX + sizeof "/."]; /* which takes the right to search it */
    snprintf(inside, sizeof inside, "%s/.", folder);
    struct stat status;
    return stat(inside, &status) ? error_set(error, -errno, "%s %s: %m", setting, folder) : 0;
}

/* `page` is a clean path, or absent. */
static int check_page(const struct site *site, const char *setting, struct span page,
                      struct error *error)
{
    const struct tree *tree = page.data ? site_tree(site, page) : NULL;
    if (!tree)
        return 0;
    struct buffer name = {0};
    buffer_append(&name, span_of(tree->folder));
    buffer_append(&name, path_folder(tree_path(tree, page)));
    if (!buffer_append(&name, path_name(page))) {
        buffer_free(&name);
        return sites_no_memory(error);
    }
    struct stat status;
    int err = stat(name.data, &status) || access(name.data, R_OK) ? -errno : 0;
    if (err || !S_ISREG(status.st_mode))
        err = error_set(error, err ? err : -EINVAL,
                        "%s = %s names no file: %s: %s; a site without one can say '%s = off'",
                        setting, page.data, name.data, err ? strerror(-err) : "not a regular file",
                        setting);
    buffer_free(&name);
    return err;
}

static int check_site(const struct site *site, struct error *error)
{
    if (!site->tree)
        return error_set(error, -EINVAL, "site %s has no root",
                         site->name.data ? site->name.data : "without a name");
    int err = check_folder("root", site->tree->folder, error);
    if (!err)
        err = check_page(site, "not-found", site->not_found, error);
    return err ? err : check_page(site, "fallback", site->fallback, error);
}

int sites_check(const struct sites *sites, struct error *error)
{
    if (sites->count == 0)
        return error_set(error, -EINVAL, "there is no site to serve");
    list_each (node, &sites->all) {
        int err = check_site(container_of(node, struct site, node), error);
        if (err)
            return err;
    }
    return 0;
}
