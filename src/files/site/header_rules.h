/* The headers that a site adds to responses, by path. */
#pragma once

#include "base/buffer.h"
#include "files/site/site.h"

enum { SITE_FIELDS_MAX = 16384 };

/* What a site's header rules add for one path. All zeros is empty. */
struct site_fields {
    struct buffer lines;
    size_t plain_length;      /* the lines past it may be sent only over TLS */
    bool rules_sniffing;      /* a rule sets or removes X-Content-Type-Options */
    struct span content_type; /* absent unless a rule sets it; empty if one removes it */
};

/* Sent unless a rule says otherwise, so that no browser runs a file as what it is not. */
static inline struct span site_default_fields(const struct site_fields *fields)
{
    return fields->rules_sniffing ? SPAN("") : SPAN("X-Content-Type-Options: nosniff\r\n");
}

/* Without `for_content` it leaves out the headers that describe a file or let caches keep it.
 * Returns 0, -ENOMEM or -E2BIG; free the lines in any case. */
int site_fields_render(const struct site *site, struct span path, bool for_content,
                       struct site_fields *fields);

/* Adds a rule, written as "[PATTERN] Name: value". Of the matching rules with one header name,
 * those with the last rule's pattern win. An empty value removes the header. */
int header_rule_add(struct site *site, struct span text, struct error *error);
/* Whether two rules have the same pattern and name. */
bool header_rules_overlap(struct span a, struct span b);
