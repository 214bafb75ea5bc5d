#include "files/site/header_rules.h"

#include "base/bounds.h"
#include "files/site/path.h"
#include "files/site/pattern.h"
#include "files/site/store.h"
#include "files/site/words.h"
#include "http/syntax/syntax.h"

#include <errno.h>

enum { RULE_LENGTH_MAX = 8192 };

struct header_rule {
    struct list node;
    struct span pattern, name, value;
    const struct glob *globs;
    struct header_rule *next_of_name; /* the next rule for the same header */
};

static const char *const own_fields[] = {"Accept-Ranges", "Content-Range", "ETag", "Last-Modified",
                                         "Location",      "Retry-After",   NULL};
/* On an error, these would have caches keep it, or would describe a file that is not there. */
static const char *const content_fields[] = {
    "Cache-Control", "CDN-Cache-Control", "Surrogate-Control",   "Expires",
    "Content-Type",  "Content-Encoding",  "Content-Disposition", NULL};

/* Shared caches obey these in place of Cache-Control. */
static const char *const proxy_fields[] = {"CDN-Cache-Control", "Cloudflare-CDN-Cache-Control",
                                           "Surrogate-Control", "X-Accel-Expires", NULL};
/* The values of these are quoted strings by their own grammar, so the quotes belong to them. */
static const char *const quoted_fields[] = {"Clear-Site-Data", "Speculation-Rules", NULL};

static bool is_among(struct span name, const char *const *names)
{
    while (*names && !span_equals_nocase(name, span_of(*names)))
        names++;
    return *names != NULL;
}

/* The site's list has the first rule for each field; the others follow that one. */
static void link_rule(struct site *site, struct header_rule *rule)
{
    list_each (node, &site->header_rules) {
        struct header_rule *last = container_of(node, struct header_rule, node);
        if (!span_equals_nocase(last->name, rule->name))
            continue;
        while (last->next_of_name)
            last = last->next_of_name;
        last->next_of_name = rule;
        return;
    }
    list_append(&site->header_rules, &rule->node);
}

static struct header_rule split_rule(struct span text)
{
    bool has_pattern = span_starts_with(text, SPAN("/")) || span_starts_with(text, SPAN("*"));
    struct header_rule rule = {.pattern = has_pattern ? pattern_take(&text) : SPAN("*")};
    rule.name = span_trim(span_cut(&text, ':'));
    rule.value = span_trim(text);
    return rule;
}

bool header_rules_overlap(struct span a, struct span b)
{
    struct header_rule first = split_rule(a);
    struct header_rule second = split_rule(b);
    return span_equals(first.pattern, second.pattern) &&
           span_equals_nocase(first.name, second.name);
}

/* As it comes from nginx's add_header, or from a word processor. Browsers would ignore it. */
static bool is_misquoted(struct span value)
{
    size_t quoted = quoted_length(value);
    struct span after = span_trim(span_skip(value, quoted));
    return span_starts_with(value, SPAN("\xe2\x80\x9c")) ||
           (quoted && (span_equals(after, SPAN(";")) || span_starts_with(after, SPAN("always"))));
}

/* Takes off the quotes around the whole, and the backslash before a quote or backslash in them. */
static struct span copy_value(struct site *site, struct span name, struct span value)
{
    struct span inside = without_quotes(value);
    bool own_quotes = is_among(name, quoted_fields) && span_starts_with(value, SPAN("\"")) &&
                      !memchr(inside.data, '"', inside.length) && inside.length > 0;
    if (inside.data == value.data || own_quotes)
        return sites_copy(site->sites, value);
    char *copy = sites_allocate(site->sites, inside.length + 1);
    size_t length = 0;
    for (size_t i = 0; copy && i < inside.length; i++) {
        i += inside.data[i] == '\\' && strchr("\"'\\", inside.data[i + 1]);
        copy[length++] = inside.data[i];
    }
    return span_trim((struct span){copy, length});
}

int header_rule_add(struct site *site, struct span text, struct error *error)
{
    struct header_rule parts = split_rule(text);
    struct span name = parts.name;
    if (!parts.value.data)
        return error_set(error, -EINVAL, "expected 'Name: value', perhaps after a path pattern");
    if (name.length + parts.value.length > RULE_LENGTH_MAX)
        return error_set(error, -EINVAL, "header \"%.40s...\" is longer than %d bytes", name.data,
                         RULE_LENGTH_MAX);
    if (!http_is_token(name) || !http_is_field_value(parts.value))
        return error_set(error, -EINVAL,
                         "\"%.*s\" is not a header like \"Name: value\"; a pattern before it must "
                         "start with / or *",
                         (int)text.length, text.data);
    if (http_is_reserved_field(name) || is_among(name, own_fields))
        return error_set(error, -EINVAL, "header %.*s is set by the server", (int)name.length,
                         name.data);
    if (is_misquoted(parts.value))
        return error_set(error, -EINVAL,
                         "header %.*s: write the value bare or in plain quotes, with no ; or "
                         "'always' after them",
                         (int)name.length, name.data);
    struct header_rule *rule = sites_allocate(site->sites, sizeof *rule);
    if (!rule)
        return sites_no_memory(error);
    rule->pattern = sites_copy(site->sites, parts.pattern);
    rule->name = sites_copy(site->sites, name);
    rule->value = copy_value(site, name, parts.value);
    if (!rule->pattern.data || !rule->name.data || !rule->value.data)
        return sites_no_memory(error);
    int err = pattern_compile(site->sites, parts.pattern, "/*", &rule->globs, error);
    if (!err)
        link_rule(site, rule);
    return err;
}

/* The other name of what a path serves: a folder's index, or a page's clean URL. Or absent. */
static struct span other_name(const struct site *site, struct span path, bool for_content,
                              char room[CLEAN_PATH_MAX + sizeof INDEX_NAME])
{
    if (path_is_folder(path))
        return span_between(room, put_span(put_span(room, path), SPAN(INDEX_NAME)));
    struct span bare = {path.data, path.length - smaller(path.length, strlen(PAGE_SUFFIX))};
    bool is_page = span_equals(span_skip(path, bare.length), SPAN(PAGE_SUFFIX));
    return is_page && for_content && site->clean_urls ? bare : (struct span){0};
}

/* A clean URL counts only for a rule that spells it out: "*.js" is not meant for main.js.html. */
static bool rule_matches(const struct header_rule *rule, struct span path, struct span other)
{
    for (const struct glob *glob = rule->globs; glob; glob = glob->next)
        if (glob_matches(glob->text, path) ||
            (other.length > path.length ? glob_matches(glob->text, other)
                                        : span_equals(glob->text, other)))
            return true;
    return false;
}

static const struct header_rule *last_match(const struct header_rule *rule, struct span path,
                                            struct span other)
{
    const struct header_rule *last = NULL;
    for (; rule; rule = rule->next_of_name)
        if (rule_matches(rule, path, other))
            last = rule;
    return last;
}

static void append_lines(struct buffer *lines, const struct header_rule *rule,
                         const struct header_rule *winner)
{
    for (; rule && winner && winner->value.length > 0; rule = rule->next_of_name) {
        if (rule->value.length == 0 || !span_equals(rule->pattern, winner->pattern))
            continue;
        const struct span parts[] = {rule->name, SPAN(": "), rule->value, SPAN("\r\n")};
        for (size_t i = 0; i < COUNT_OF(parts); i++)
            buffer_append(lines, parts[i]);
    }
}

/* For a closed site: the rules' own directives, less those that let a shared cache keep it. */
static void append_private(struct buffer *lines, const struct header_rule *rule,
                           const struct header_rule *winner)
{
    static const char *const dropped[] = {"public", "private", "s-maxage", "", NULL};
    buffer_append(lines, SPAN("Cache-Control: private"));
    for (; rule && winner && winner->value.length > 0; rule = rule->next_of_name) {
        struct span rest = span_equals(rule->pattern, winner->pattern) ? rule->value : SPAN("");
        while (rest.length > 0) {
            struct span directive = span_trim(span_cut(&rest, ','));
            struct span argument = directive;
            if (!is_among(span_cut(&argument, '='), dropped))
                buffer_printf(lines, ", %.*s", (int)directive.length, directive.data);
        }
    }
    buffer_append(lines, SPAN("\r\n"));
}

int site_fields_render(const struct site *site, struct span path, bool for_content,
                       struct site_fields *fields)
{
    bool closed = site_is_closed(site);
    if (list_empty(&site->header_rules) && !closed)
        return 0;
    char room[CLEAN_PATH_MAX + sizeof INDEX_NAME];
    struct span other = other_name(site, path, for_content, room);
    const struct header_rule *hsts = NULL;
    const struct header_rule *caching = NULL;
    list_each (node, &site->header_rules) {
        const struct header_rule *first = container_of(node, struct header_rule, node);
        if ((!for_content && is_among(first->name, content_fields)) ||
            (closed && is_among(first->name, proxy_fields)))
            continue;
        const struct header_rule *winner = last_match(first, path, other);
        if (winner && span_equals_nocase(first->name, SPAN("X-Content-Type-Options")))
            fields->rules_sniffing = true;
        if (span_equals_nocase(first->name, SPAN("Strict-Transport-Security")))
            hsts = first; /* never without TLS: RFC 6797 section 7.2 */
        else if (closed && span_equals_nocase(first->name, SPAN("Cache-Control")))
            caching = first;
        else if (winner && span_equals_nocase(first->name, SPAN("Content-Type")))
            fields->content_type = winner->value;
        else
            append_lines(&fields->lines, first, winner);
    }
    if (closed)
        append_private(&fields->lines, caching, last_match(caching, path, other));
    fields->plain_length = fields->lines.length;
    append_lines(&fields->lines, hsts, last_match(hsts, path, other));
    if (fields->lines.failed)
        return -ENOMEM;
    return fields->lines.length > SITE_FIELDS_MAX ? -E2BIG : 0;
}
