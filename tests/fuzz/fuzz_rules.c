/* The input is a request's path, and on each further line a site setting as "name value". */
#include "files/site/header_rules.h"
#include "files/site/path.h"
#include "files/site/setup.h"
#include "fuzz.h"
#include "http/syntax/syntax.h"

#include <errno.h>
#include <stdlib.h>

static void check_headers(const struct site *site, struct span path, bool for_content)
{
    struct site_fields fields = {0};
    int err = site_fields_render(site, path, for_content, &fields);
    require(err == 0 || err == -E2BIG);
    size_t private = 0;
    struct span name;
    struct span value;
    for (struct span lines = buffer_span(&fields.lines); http_next_field(&lines, &name, &value);) {
        require(http_is_token(name) && !http_is_reserved_field(name));
        require(value.length > 0 && http_is_field_value(value));
        if (site_is_closed(site) && span_equals_nocase(name, SPAN("Cache-Control")))
            require(span_starts_with(value, SPAN("private")) && private ++ == 0);
    }
    require(private == site_is_closed(site));
    buffer_free(&fields.lines);
}

static void check_path(const struct site *site, struct span path)
{
    const struct tree *tree = site_tree(site, path);
    if (tree) {
        struct span inside = tree_path(tree, path);
        require(span_starts_with(path, tree->prefix) && tree->folder[0] == '/');
        require(inside.length == 0 || inside.data[0] == '/');
    }
    bool hidden = site_hides(site, path);
    require(site->dotfiles || site->aliases ? hidden <= path_is_hidden(path)
                                            : hidden == path_is_hidden(path));
    check_headers(site, path, true);
    check_headers(site, path, false);
}

void fuzz(struct span input)
{
    struct span sent = stretch(span_cut(&input, '\n'), 2 * CLEAN_PATH_MAX);
    struct sites *sites = sites_new();
    struct site *site = NULL;
    struct error error;
    require(sites && sites_add(sites, &site, &error) == 0);
    while (input.length > 0) {
        struct span line = stretch(span_cut(&input, '\n'), 3 * CLEAN_PATH_MAX);
        struct span rest = line;
        char *name = string_of(span_cut(&rest, ' '));
        char *value = string_of(rest);
        int err = site_set(site, name, value, &error);
        require(err == 0 || err == -EINVAL);
        free(name);
        free(value);
        release(line);
    }
    struct clean_path clean;
    path_clean(sent, &clean);
    if (clean.length > 0)
        check_path(site, path_span(&clean));
    sites_drop(sites);
    release(sent);
}
