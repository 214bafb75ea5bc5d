/* What each site setting means. The daemon's table has their help and defaults. */
#include "files/site/setup.h"

#include "base/units.h"
#include "files/site/header_rules.h"
#include "files/site/path.h"
#include "files/site/pattern.h"
#include "files/site/redirects.h"
#include "files/site/store.h"
#include "files/site/words.h"

#include <errno.h>
#include <limits.h>
#include <unistd.h>

enum { LINKS_TO_MAX = 64, ALLOWED_MAX = 2000 };

/* The spans that these get end with a NUL. */
typedef int setter_fn(struct site *site, struct span value, struct error *error);

static int make_absolute(struct site *site, struct span name, const char **absolute,
                         struct error *error)
{
    char working[PATH_MAX] = "";
    if (name.data[0] != '/' && !getcwd(working, sizeof working))
        return error_set(error, -EINVAL, "there is no working directory: %m");
    char *made = sites_allocate(site->sites, strlen(working) + name.length + 2);
    if (!made)
        return sites_no_memory(error);
    put_span(put_span(put_span(made, span_of(working)), span_of(working[0] ? "/" : "")), name);
    *absolute = made;
    return 0;
}

static int make_tree(struct site *site, struct span prefix, struct span folder, struct tree **tree,
                     struct error *error)
{
    struct tree *made = sites_allocate(site->sites, sizeof *made);
    prefix = sites_copy(site->sites, prefix);
    if (!made || !prefix.data)
        return sites_no_memory(error);
    *made = (struct tree){.site = site, .prefix = prefix, .links_to = site->links_to};
    int err = make_absolute(site, folder, &made->folder, error);
    if (!err)
        *tree = made;
    return err;
}

static int set_root(struct site *site, struct span value, struct error *error)
{
    return make_tree(site, SPAN(""), value, &site->tree, error);
}

/* Takes the prefix of an alias, which is the same with a final "/" or "/" and "*". Returns false
 * if it is none. */
static bool take_prefix(struct span *value, struct clean_path *prefix)
{
    struct span word = take_word(value);
    word.length -= word.length > 1 && span_equals(span_skip(word, word.length - 2), SPAN("/*"));
    if (path_clean(word, prefix) != 0 || memchr(word.data, '*', word.length))
        return false;
    prefix->length -= path_is_folder(path_span(prefix));
    return prefix->length > 0;
}

static int add_alias(struct site *site, struct span value, struct error *error)
{
    struct clean_path prefix;
    if (!take_prefix(&value, &prefix) || without_quotes(value).length == 0)
        return error_set(error, -EINVAL,
                         "expected a path below / and a folder, as in /docs /srv/docs");
    struct tree **at = &site->aliases;
    for (; *at && (*at)->prefix.length >= prefix.length; at = &(*at)->next)
        if (span_equals((*at)->prefix, path_span(&prefix)))
            return error_set(error, -EINVAL, "%s is an alias already", (*at)->prefix.data);
    struct tree *shorter = *at;
    int err = make_tree(site, path_span(&prefix), without_quotes(value), at, error);
    if (!err && *at)
        (*at)->next = shorter;
    return err;
}

static int add_links_to(struct site *site, struct span value, struct error *error)
{
    size_t count = 0;
    while (site->links_to[count])
        count++;
    if (count == LINKS_TO_MAX)
        return error_set(error, -EINVAL, "a site has more than %d of these", LINKS_TO_MAX);
    const char **folders = sites_allocate(site->sites, (count + 2) * sizeof *folders);
    if (!folders)
        return sites_no_memory(error);
    memcpy(folders, site->links_to, count * sizeof *folders);
    site->links_to = folders;
    if (site->tree)
        site->tree->links_to = folders;
    for (struct tree *alias = site->aliases; alias; alias = alias->next)
        alias->links_to = folders;
    return make_absolute(site, value, &folders[count], error);
}

static int add_dotfiles(struct site *site, struct span value, struct error *error)
{
    int err = 0;
    while (!err && value.length > 0)
        err = pattern_compile(site->sites, pattern_take(&value), "./*", &site->dotfiles, error);
    return err;
}

static int add_media_type(struct site *site, struct span value, struct error *error)
{
    struct span extension = take_word(&value);
    if (value.length == 0)
        return error_set(error, -EINVAL, "expected an extension and a type, as in .md text/plain");
    return site_add_media_type(site, extension, without_quotes(value), error);
}

static int set_page(struct site *site, struct span *page, struct span value, struct error *error)
{
    struct clean_path clean;
    *page = (struct span){0};
    if (is_off(value))
        return 0;
    if (path_clean(value, &clean) != 0)
        return error_set(error, -EINVAL, "\"%s\" is not a path in the site like /page.html",
                         value.data);
    *page = sites_copy(site->sites, path_span(&clean));
    return page->data ? 0 : sites_no_memory(error);
}

static int set_not_found(struct site *site, struct span value, struct error *error)
{
    return set_page(site, &site->not_found, value, error);
}

static int set_fallback(struct site *site, struct span value, struct error *error)
{
    return set_page(site, &site->fallback, value, error);
}

static int set_auth_file(struct site *site, struct span value, struct error *error)
{
    site->auth_file = NULL;
    return is_off(value) ? 0 : make_absolute(site, value, &site->auth_file, error);
}

static int add_allowed(struct site *site, struct span value, struct error *error)
{
    struct cidr_list *list = &site->allowed;
    if (list->count == ALLOWED_MAX)
        return error_set(error, -EINVAL, "a site has more than %d of these", ALLOWED_MAX);
    if ((list->count & (list->count - 1)) == 0) { /* its room doubles at each power of two */
        struct cidr *all = sites_allocate(site->sites, (2 * list->count + 1) * sizeof *all);
        if (!all)
            return sites_no_memory(error);
        put_span((char *)all, (struct span){(char *)list->all, list->count * sizeof *all});
        list->all = all;
    }
    int err = cidr_parse(value.data, &list->all[list->count], error);
    list->count += err == 0;
    return err;
}

static int set_https_redirect(struct site *site, struct span value, struct error *error)
{
    bool on = false;
    uint64_t port;
    if (units_switch(value, &on))
        port = on ? HTTPS_PORT : 0;
    else if (!span_to_number(value, &port) || port > UINT16_MAX)
        return error_set(error, -EINVAL, "'%s' is not on, off or a port", value.data);
    site->https_port = (uint16_t)port;
    site->https_port_implied = on;
    return 0;
}

void sites_set_https_port(struct sites *sites, uint16_t port)
{
    list_each (node, &sites->all) {
        struct site *site = container_of(node, struct site, node);
        if (site->https_port_implied)
            site->https_port = port;
    }
}

static const struct {
    const char *name;
    setter_fn *set;   /* NULL for a switch */
    bool repeats;     /* then "off" adds nothing */
    size_t switch_at; /* in the site */
} setters[] = {
    {"root", set_root, false, 0},
    {"alias", add_alias, true, 0},
    {"redirect", redirect_add, true, 0},
    {"header", header_rule_add, true, 0},
    {"mime-type", add_media_type, true, 0},
    {"not-found", set_not_found, false, 0},
    {"fallback", set_fallback, false, 0},
    {"links-to", add_links_to, true, 0},
    {"dotfiles", add_dotfiles, true, 0},
    {"auth-file", set_auth_file, false, 0},
    {"allow", add_allowed, true, 0},
    {"https-redirect", set_https_redirect, false, 0},
    {"clean-urls", .switch_at = offsetof(struct site, clean_urls)},
    {"listing", .switch_at = offsetof(struct site, listing)},
    {"compress", .switch_at = offsetof(struct site, compress)},
    {"sendfile", .switch_at = offsetof(struct site, sendfile)},
};

int site_set(struct site *site, const char *name, const char *value, struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(setters); i++) {
        if (!span_equals_nocase(span_of(name), span_of(setters[i].name)))
            continue;
        if (span_trim(span_of(value)).length == 0)
            return error_set(error, -EINVAL, "the value is missing");
        if (setters[i].repeats && is_off(span_of(value)))
            return 0;
        if (setters[i].set)
            return setters[i].set(site, span_of(value), error);
        if (!units_switch(span_of(value), (bool *)((char *)site + setters[i].switch_at)))
            return error_set(error, -EINVAL, "'%s' is neither on nor off", value);
        return 0;
    }
    return error_set(error, -EINVAL, "'%s' is not a setting of a site", name);
}

bool site_value_replaces(const char *name, struct span own, struct span inherited)
{
    if (is_off(own) || strcmp(name, "allow") == 0) /* adding to a list would open the site wider */
        return true;
    if (strcmp(name, "header") == 0)
        return header_rules_overlap(own, inherited);
    struct clean_path a;
    struct clean_path b;
    return strcmp(name, "alias") == 0 && take_prefix(&own, &a) && take_prefix(&inherited, &b) &&
           span_equals(path_span(&a), path_span(&b));
}
