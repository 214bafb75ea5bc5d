#include "files/site/header_rules.h"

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

/* `file` is the path with the index's name, if it asks for that. */
static const struct header_rule *last_match(const struct header_rule *rule, struct span path,
                                            struct span file)
{
    const struct header_rule *last = NULL;
    for (; rule; rule = rule->next_of_name)
        if (globs_match(rule->globs, path) ||
            (file.length > path.length && globs_match(rule->globs, file)))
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

int site_fields_render(const struct site *site, struct span path, bool for_content,
                       struct site_fields *fields)
{
    if (list_empty(&site->header_rules))
        return 0;
    char room[CLEAN_PATH_MAX + sizeof INDEX_NAME];
    struct span file =
        span_between(room, put_span(put_span(room, path_folder(path)), path_name(path)));
    const struct header_rule *hsts = NULL;
    list_each (node, &site->header_rules) {
        const struct header_rule *first = container_of(node, struct header_rule, node);
        if (!for_content && is_among(first->name, content_fields))
            continue;
        const struct header_rule *winner = last_match(first, path, file);
        if (winner && span_equals_nocase(first->name, SPAN("X-Content-Type-Options")))
            fields->rules_sniffing = true;
        if (span_equals_nocase(first->name, SPAN("Strict-Transport-Security")))
            hsts = first; /* never without TLS: RFC 6797 section 7.2 */
        else if (winner && span_equals_nocase(first->name, SPAN("Content-Type")))
            fields->content_type = winner->value;
        else
            append_lines(&fields->lines, first, winner);
    }
    fields->plain_length = fields->lines.length;
    append_lines(&fields->lines, hsts, last_match(hsts, path, file));
    if (fields->lines.failed)
        return -ENOMEM;
    return fields->lines.length > SITE_FIELDS_MAX ? -E2BIG : 0;
}
