#include "files/site/header_rules.h"

#include "files/site/path.h"
#include "files/site/store.h"
#include "files/site/words.h"
#include "http/syntax/syntax.h"

#include <errno.h>

enum { RULE_LENGTH_MAX = 8192 };

struct header_rule {
    struct list node;
    struct span pattern, name, value;
    struct header_rule *next_of_name; /* the next rule for the same header */
};

static const char *const own_fields[] = {"Accept-Ranges", "Content-Range", "ETag", "Last-Modified",
                                         "Location",      "Retry-After",   NULL};
/* On an error, these would have caches keep it, or would describe a file that is not there. */
static const char *const content_fields[] = {
    "Cache-Control", "CDN-Cache-Control", "Surrogate-Control",   "Expires",
    "Content-Type",  "Content-Encoding",  "Content-Disposition", NULL};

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
    struct header_rule rule = {.pattern = has_pattern ? take_word(&text) : SPAN("*")};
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
    struct header_rule *rule = sites_allocate(site->sites, sizeof *rule);
    if (!rule)
        return sites_no_memory(error);
    rule->pattern = sites_copy(site->sites, parts.pattern);
    rule->name = sites_copy(site->sites, name);
    rule->value = sites_copy(site->sites, parts.value);
    if (!rule->pattern.data || !rule->name.data || !rule->value.data)
        return sites_no_memory(error);
    link_rule(site, rule);
    return 0;
}

/* `file` is the path with the index's name, if it asks for that. */
static const struct header_rule *last_match(const struct header_rule *rule, struct span path,
                                            struct span file)
{
    const struct header_rule *last = NULL;
    for (; rule; rule = rule->next_of_name)
        if (pattern_matches(rule->pattern, path) ||
            (file.length > path.length && pattern_matches(rule->pattern, file)))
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
