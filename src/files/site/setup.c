/* What each site setting means. The daemon's table has their help and defaults. */
#include "files/site/setup.h"

#include "base/buffer.h"
#include "base/units.h"
#include "files/site/header_rules.h"
#include "files/site/path.h"
#include "files/site/store.h"
#include "files/site/words.h"

#include <errno.h>
#include <limits.h>
#include <unistd.h>

enum { HTTPS_PORT = 443 };

/* The spans that these get end with a NUL. */
typedef int setter_fn(struct site *site, struct span value, struct error *error);

static int set_switch(bool *on, struct span value, struct error *error)
{
    if (!units_switch(value, on))
        return error_set(error, -EINVAL, "'%s' is neither on nor off", value.data);
    return 0;
}

static int make_absolute(struct site *site, struct span name, const char **absolute,
                         struct error *error)
{
    char working[PATH_MAX] = "";
    if (name.data[0] != '/' && !getcwd(working, sizeof working))
        return error_set(error, -EINVAL, "%s: no working directory: %m", name.data);
    char *made = sites_allocate(site->sites, strlen(working) + name.length + 2);
    if (!made)
        return sites_no_memory(error);
    put_span(put_span(put_span(made, span_of(working)), span_of(working[0] ? "/" : "")), name);
    *absolute = made;
    return 0;
}

static int set_root(struct site *site, struct span value, struct error *error)
{
    static const char *const none[] = {NULL};
    struct tree *tree = sites_allocate(site->sites, sizeof *tree);
    if (!tree)
        return sites_no_memory(error);
    *tree = (struct tree){site, NULL, SPAN(""), none};
    int err = make_absolute(site, value, &tree->folder, error);
    if (!err)
        site->tree = tree;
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

static int set_compress(struct site *site, struct span value, struct error *error)
{
    return set_switch(&site->compress, value, error);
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
    setter_fn *set;
} setters[] = {
    {"root", set_root},
    {"header", header_rule_add},
    {"mime-type", add_media_type},
    {"not-found", set_not_found},
    {"fallback", set_fallback},
    {"compress", set_compress},
    {"https-redirect", set_https_redirect},
};

int site_set(struct site *site, const char *name, const char *value, struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(setters); i++) {
        if (!span_equals_nocase(span_of(name), span_of(setters[i].name)))
            continue;
        if (!*value)
            return error_set(error, -EINVAL, "the value is missing");
        return setters[i].set(site, span_of(value), error);
    }
    return error_set(error, -EINVAL, "'%s' is not a setting of a site", name);
}

bool site_value_replaces(const char *name, const char *own, const char *inherited)
{
    return strcmp(name, "header") == 0 && header_rules_overlap(span_of(own), span_of(inherited));
}

int site_set_root(struct site *site, const char *root, struct error *error)
{
    return site_set(site, "root", root, error);
}

int site_set_not_found(struct site *site, const char *path, struct error *error)
{
    return site_set(site, "not-found", path, error);
}

int site_set_fallback(struct site *site, const char *path, struct error *error)
{
    return site_set(site, "fallback", path, error);
}

int site_add_header(struct site *site, const char *pattern, const char *line, struct error *error)
{
    struct buffer rule = {0};
    int err = buffer_printf(&rule, "%s %s", pattern, line)
                  ? site_set(site, "header", rule.data, error)
                  : sites_no_memory(error);
    buffer_free(&rule);
    return err;
}
