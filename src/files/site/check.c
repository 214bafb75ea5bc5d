/* Whether the disk has what a set of sites names: the check of a start, a reload and --check. */
#include "files/site/setup.h"
#include "files/site/store.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

static int check_folder(const char *setting, const char *folder, struct error *error)
{
    char inside[PATH_MAX + sizeof "/."]; /* which takes the right to search it */
    snprintf(inside, sizeof inside, "%s/.", folder);
    struct stat status;
    return stat(inside, &status) ? error_set(error, -errno, "%s %s: %m", setting, folder) : 0;
}

static int check_site(const struct site *site, struct error *error)
{
    if (!site->tree)
        return error_set(error, -EINVAL, "site %s has no root",
                         site->name.data ? site->name.data : "without a name");
    return check_folder("root", site->tree->folder, error);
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
