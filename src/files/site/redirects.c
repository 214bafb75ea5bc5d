#include "files/site/redirects.h"

#include "files/site/path.h"
#include "files/site/store.h"
#include "files/site/words.h"
#include "http/syntax/syntax.h"

#include <errno.h>

enum { TARGET_MAX = 4096 };

/* There is one for each length that a prefix has, from the shortest to the longest. */
struct prefix_length {
    struct prefix_length *next;
    size_t length;
};

/* The rules are in the set's table: exact ones in the scope of this, and prefixes in `lengths`. */
struct redirects {
    struct redirect *first, *last;
    struct prefix_length *lengths;
};

static size_t count_of(struct span text, char c)
{
    size_t count = 0;
    for (size_t i = 0; i < text.length; i++)
        count += text.data[i] == c;
    return count;
}

struct span url_take_host(struct span *url)
{
    struct span rest = *url;
    struct span scheme = span_cut(&rest, ':');
    if (!(span_equals_nocase(scheme, SPAN("http")) || span_equals_nocase(scheme, SPAN("https"))) ||
        !span_starts_with(rest, SPAN("//")))
        return (struct span){0};
    struct span host = {rest.data + 2, 0};
    while (host.length + 2 < rest.length && !strchr("/?#", host.data[host.length]))
        host.length++;
    *url = span_skip(rest, host.length + 2);
    return host;
}

static const char *problem_with_source(struct span from, struct clean_path *clean)
{
    if (!span_starts_with(from, SPAN("/")))
        return "FROM must be a path that starts with /; a [site] heading chooses the host";
    if (count_of((struct span){from.data, from.length - 1}, '*') > 0)
        return "a * can only end FROM";
    if (count_of(from, '?') + count_of(from, '#') > 0)
        return "FROM is matched against the path alone, without a query or fragment";
    if (from.data[from.length - 1] == '$' || memmem(from.data, from.length, "/:", 2))
        return "FROM has no regular expressions or :names; end it with * to match the rest";
    path_clean(from, clean);
    return clean->length > 0 ? NULL : "FROM is not a valid path; write % as %25";
}

static const char *problem_with_target(struct span to, bool is_prefix)
{
    struct span rest = to;
    struct span host = url_take_host(&rest);
    if (!host.data && (!span_starts_with(to, SPAN("/")) || span_starts_with(to, SPAN("//"))))
        return "TO must start with one /, or with https:// or http://";
    if (count_of(host, '*') > 0)
        return "a * in TO must come after the host and a /";
    if (memmem(to.data, to.length, "$1", 2) || memmem(to.data, to.length, ":splat", 6) ||
        memmem(to.data, to.length, "$request_uri", 12) || memmem(to.data, to.length, "{uri}", 5) ||
        count_of(host, '$') > 0)
        return "TO has no variables; a * in it stands for what the * in FROM matched";
    if (to.data[to.length - 1] == ';')
        return "no ; ends a line here; if TO does end with one, write it as %3B";
    if (host.data && (host.length == 0 || !http_is_host(host)))
        return "TO has no valid host";
    if (count_of(to, '*') > is_prefix)
        return "TO can have one *, and only if FROM ends with one";
    return to.length > TARGET_MAX ? "TO is longer than 4096 bytes" : NULL;
}

static bool parse_status(struct span text, int *status)
{
    uint64_t number = 301;
    if (text.length > 0 && !span_to_number(text, &number))
        return false;
    *status = (int)number;
    return (number >= 301 && number <= 303) || number == 307 || number == 308;
}

static bool note_length(struct site *site, size_t length)
{
    struct prefix_length **at = &site->redirects->lengths;
    while (*at && (*at)->length < length)
        at = &(*at)->next;
    if (*at && (*at)->length == length)
        return true;
    struct prefix_length *added = sites_allocate(site->sites, sizeof *added);
    if (!added)
        return false;
    *added = (struct prefix_length){*at, length};
    *at = added;
    return true;
}

/* Returns false without memory. */
static bool keep_rule(struct site *site, struct redirect rule, struct span from, struct span to)
{
    struct sites *sites = site->sites;
    if (!site->redirects && !(site->redirects = sites_allocate(sites, sizeof *site->redirects)))
        return false;
    struct redirects *all = site->redirects;
    rule.node.scope = rule.is_prefix ? (void *)&all->lengths : (void *)all;
    if (table_find(&sites->names, rule.node.scope, from))
        return true; /* the earlier one always wins */
    struct buffer target = {0};
    struct span fragment = to;
    url_append_encoded(&target, span_cut(&fragment, '#'));
    buffer_append(&target, span_of(fragment.data ? "#" : ""));
    url_append_encoded(&target, fragment);
    rule.target = target.failed ? (struct span){0} : sites_copy(sites, buffer_span(&target));
    buffer_free(&target);
    rule.node.name = sites_copy(sites, from);
    rule.number = all->last ? all->last->number + 1 : 0;
    struct redirect *kept = sites_allocate(sites, sizeof *kept);
    if (!kept || !rule.target.data || !rule.node.name.data ||
        (rule.is_prefix && !note_length(site, from.length)))
        return false;
    *kept = rule;
    table_insert(&sites->names, &kept->node);
    *(all->last ? &all->last->next : &all->first) = kept;
    all->last = kept;
    return true;
}

int redirect_add(struct site *site, struct span text, struct error *error)
{
    struct span from = without_quotes(take_word(&text));
    struct span to = without_quotes(take_word(&text));
    if (to.length == 0)
        return error_set(error, -EINVAL, "expected FROM TO [STATUS], as in /old/* /new/* 302");
    struct redirect rule = {.is_prefix = from.length > 0 && from.data[from.length - 1] == '*'};
    struct clean_path clean;
    const char *problem = problem_with_source(from, &clean);
    if (problem || (problem = problem_with_target(to, rule.is_prefix)))
        return error_set(error, -EINVAL, "%s", problem);
    if (!parse_status(text, &rule.status))
        return error_set(error, -EINVAL,
                         "'%.*s' is not 301, 302, 303, 307 or 308; write a space in a path as %%20",
                         (int)text.length, text.data);
    clean.length -= rule.is_prefix;
    return keep_rule(site, rule, path_span(&clean), to) ? 0 : sites_no_memory(error);
}

const struct redirect *redirect_first(const struct site *site)
{
    return site->redirects ? site->redirects->first : NULL;
}

static const struct redirect *find_rule(const struct site *site, const void *scope,
                                        struct span name)
{
    struct table_node *node = table_find(&site->sites->names, scope, name);
    return node ? container_of(node, struct redirect, node) : NULL;
}

/* What follows a prefix that ends within a name may be "..", which would climb out of TO. */
static bool climbs(struct span rest)
{
    return span_equals(span_cut(&rest, '/'), SPAN(".."));
}

const struct redirect *redirect_find(const struct site *site, struct span path)
{
    const struct redirects *all = site->redirects;
    if (!all)
        return NULL;
    const struct redirect *first = find_rule(site, all, path);
    for (const struct prefix_length *each = all->lengths; each && each->length <= path.length;
         each = each->next) {
        const struct redirect *rule =
            find_rule(site, &all->lengths, (struct span){path.data, each->length});
        if (rule && (!first || rule->number < first->number) &&
            !climbs(span_skip(path, each->length)))
            first = rule;
    }
    return first;
}

/* Puts `matched` where `part` of a target has a "*". In the path, it makes no "//", which at the
 * start would name a host. */
static void append_part(struct buffer *out, struct span part, struct span matched, bool is_path)
{
    struct span before = span_cut(&part, '*');
    buffer_append(out, before);
    if (!part.data)
        return;
    if (!is_path) {
        query_append_encoded(out, matched);
    } else {
        if (before.data[before.length - 1] == '/' && span_starts_with(matched, SPAN("/")))
            matched = span_skip(matched, 1);
        path_append_encoded(out, matched);
        while (out->length > 0 && out->data[out->length - 1] == '/' &&
               span_starts_with(part, SPAN("/")))
            part = span_skip(part, 1);
    }
    buffer_append(out, part);
}

void redirect_append_target(struct buffer *out, const struct redirect *rule, struct span path,
                            struct span query)
{
    struct span matched = span_skip(path, rule->node.name.length);
    struct span fragment = rule->target;
    struct span own_query = span_cut(&fragment, '#');
    append_part(out, span_cut(&own_query, '?'), matched, true);
    if (own_query.data || query.data)
        buffer_append(out, SPAN("?"));
    append_part(out, own_query, matched, false);
    if (own_query.length > 0 && query.length > 0)
        buffer_append(out, SPAN("&"));
    url_append_encoded(out, query);
    if (fragment.data)
        buffer_append(out, SPAN("#"));
    append_part(out, fragment, matched, false);
}
