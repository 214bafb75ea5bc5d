/* The input is a request's target, and on each further line a redirect rule. */
#include "files/site/path.h"
#include "files/site/redirects.h"
#include "files/site/setup.h"
#include "fuzz.h"

#include <errno.h>
#include <stdlib.h>

static bool matches(const struct redirect *rule, struct span path)
{
    if (!span_starts_with(path, rule->node.name))
        return false;
    struct span rest = span_skip(path, rule->node.name.length);
    return rule->is_prefix ? !span_equals(rest, SPAN("..")) && !span_starts_with(rest, SPAN("../"))
                           : rest.length == 0;
}

static const struct redirect *first_match(const struct site *site, struct span path)
{
    const struct redirect *rule = redirect_first(site);
    while (rule && !matches(rule, path))
        rule = rule->next;
    return rule;
}

/* The host is the rule's own, however a browser reads the rest, and the line stays one line. */
static void check_target(const struct redirect *rule, struct span path, struct span query)
{
    struct buffer made = {0};
    redirect_append_target(&made, rule, path, query);
    for (size_t i = 0; i < made.length; i++)
        require(made.data[i] > ' ' && made.data[i] < 0x7f && made.data[i] != '\\');
    struct span url = buffer_span(&made);
    struct span written = rule->target;
    struct span host = url_take_host(&url);
    require(span_equals(host, url_take_host(&written)));
    require(host.data || (span_starts_with(url, SPAN("/")) && !span_starts_with(url, SPAN("//"))));
    buffer_free(&made);
}

void fuzz(struct span input)
{
    struct span query = stretch(span_cut(&input, '\n'), 2 * CLEAN_PATH_MAX);
    struct span target = query;
    struct sites *sites = sites_new();
    struct site *site = NULL;
    struct error error;
    require(sites && sites_add(sites, &site, &error) == 0 && !site_add_host(site, "a", &error));
    while (input.length > 0) {
        struct span line = stretch(span_cut(&input, '\n'), 2 * CLEAN_PATH_MAX);
        char *rule = string_of(line);
        int err = site_set(site, "redirect", rule, &error);
        require(err == 0 || err == -EINVAL);
        free(rule);
        release(line);
    }
    struct clean_path clean;
    path_clean(span_cut(&query, '?'), &clean);
    const struct redirect *rule = clean.length > 0 ? redirect_find(site, path_span(&clean)) : NULL;
    require(clean.length == 0 || rule == first_match(site, path_span(&clean)));
    if (rule)
        check_target(rule, path_span(&clean), query);
    int err = sites_check(sites, &error); /* with no root, it reads no disk */
    require(err == 0 || err == -EINVAL);
    sites_drop(sites);
    release(target);
}
