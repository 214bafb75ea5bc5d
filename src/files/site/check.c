/* Whether a set of sites can be served as written: the check of a start, a reload and --check. */
#include "files/site/password_file.h"
#include "files/site/path.h"
#include "files/site/redirects.h"
#include "files/site/setup.h"
#include "files/site/store.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum { NAME_ROOM = PATH_MAX + CLEAN_PATH_MAX, HOPS_MAX = 20 /* where browsers give up */ };

static int check_folder(const char *setting, const char *folder, struct error *error)
{
    char inside[NAME_ROOM]; /* to look at this takes the right to search the folder */
    snprintf(inside, sizeof inside, "%s/.", folder);
    struct stat status;
    return stat(inside, &status) ? error_set(error, -errno, "%s %s: %m", setting, folder) : 0;
}

/* What a clean path and a suffix lead to on disk. Returns the S_IFMT bits, or -errno. */
static int kind_on_disk(const struct site *site, struct span path, const char *suffix,
                        char name[NAME_ROOM])
{
    const struct tree *tree = site_tree(site, path);
    if (!tree)
        return -ENOENT;
    path = tree_path(tree, path);
    snprintf(name, NAME_ROOM, "%s%.*s%s", tree->folder, (int)path.length, path.data, suffix);
    struct stat status;
    if (stat(name, &status) || (S_ISREG(status.st_mode) && access(name, R_OK)))
        return -errno;
    return (int)(status.st_mode & S_IFMT);
}

/* `page` is a clean path, or absent. A site that only redirects may inherit one. */
static int check_page(const struct site *site, const char *setting, struct span page,
                      struct error *error)
{
    if (!page.data || !site_tree(site, page))
        return 0;
    char name[NAME_ROOM];
    int kind = kind_on_disk(site, page, path_is_folder(page) ? INDEX_NAME : "", name);
    if (kind == S_IFREG)
        return 0;
    return error_set(error, kind < 0 ? kind : -EINVAL,
                     "%s = %s names no file: %s: %s; a site without one can say '%s = off'",
                     setting, page.data, name, kind < 0 ? strerror(-kind) : "not a regular file",
                     setting);
}

/* Whether a request for the path gets the redirect that adds a "/". */
static bool gains_slash(const struct site *site, struct span path)
{
    char name[NAME_ROOM];
    if (path_is_folder(path) || kind_on_disk(site, path, "", name) != S_IFDIR)
        return false;
    return !site->clean_urls || kind_on_disk(site, path, PAGE_SUFFIX, name) != S_IFREG ||
           kind_on_disk(site, path, "/" INDEX_NAME, name) == S_IFREG;
}

/* Follows one redirect, as a browser would. Returns false if none leads to a site of this set. */
static bool hop(const struct site **site, struct clean_path *path, struct buffer *target)
{
    const struct redirect *rule = redirect_find(*site, path_span(path));
    target->length = 0;
    if (rule) {
        redirect_append_target(target, rule, path_span(path), (struct span){0});
    } else if (gains_slash(*site, path_span(path))) {
        path_append_encoded(target, path_span(path));
        buffer_append(target, SPAN("/"));
    }
    if (target->length == 0 || target->failed)
        return false;
    struct span url = buffer_span(target);
    struct span host = url_take_host(&url);
    /* On a port of its own, it may well be another server. */
    if (host.data && (host_without_port(host).length < host.length ||
                      !(*site = sites_find((*site)->sites, host))))
        return false;
    url.length = strcspn(url.data, "?#");
    return path_clean(url.length > 0 ? url : SPAN("/"), path) != 400 && path->length > 0;
}

/* Tries the rule with `rest` in place of its "*". */
static int check_rule(const struct site *site, const struct redirect *rule, struct span rest,
                      struct error *error)
{
    enum { HOPS_SHOWN = 3 };
    struct clean_path path;
    path.length = (size_t)(put_span(put_span(path.text, rule->node.name), rest) - path.text);
    struct buffer way = {0};
    struct buffer target = {0};
    buffer_append(&way, site->name);
    path_append_encoded(&way, path_span(&path));
    int hops = 0;
    while (hops <= HOPS_MAX && hop(&site, &path, &target))
        if (hops++ < HOPS_SHOWN)
            buffer_printf(&way, " -> %s", target.data);
    int err = 0;
    if (way.failed || target.failed)
        err = sites_no_memory(error);
    else if (hops > HOPS_MAX)
        err = error_set(error, -EINVAL, "redirect: a loop, or more than %d in a row: %s -> ...",
                        HOPS_MAX, way.data);
    buffer_free(&way);
    buffer_free(&target);
    return err;
}

static int check_redirects(const struct site *site, struct error *error)
{
    int err = 0;
    for (const struct redirect *rule = redirect_first(site); !err && rule; rule = rule->next) {
        err = check_rule(site, rule, SPAN(""), error);
        if (!err && rule->is_prefix)
            err = check_rule(site, rule, SPAN("*"), error);
    }
    return err;
}

static int check_site(const struct site *site, struct error *error)
{
    if (!site->tree && !site->aliases && !site->redirects)
        return error_set(error, -EINVAL, "site %s has no root",
                         site->name.data ? site->name.data : "without a name");
    int err = site->tree ? check_folder("root", site->tree->folder, error) : 0;
    for (const struct tree *alias = site->aliases; !err && alias; alias = alias->next)
        err = check_folder("alias", alias->folder, error);
    for (const char *const *folder = site->links_to; !err && *folder; folder++)
        err = check_folder("links-to", *folder, error);
    if (!err && site->auth_file)
        err = password_file_check(site->auth_file, error);
    if (err || (err = check_page(site, "not-found", site->not_found, error)) ||
        (err = check_page(site, "fallback", site->fallback, error)))
        return err;
    return check_redirects(site, error);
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
