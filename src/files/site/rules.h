/* A site as the files of src/files read it. Others use sites.h. */
#pragma once

#include "base/buffer.h"
#include "base/list.h"
#include "files/site/sites.h"

struct site {
    struct list node;
    struct sites *sites;
    char *root;
    struct span name;                /* its first host without a wildcard, or absent */
    struct span not_found, fallback; /* clean paths, or absent */
    struct list header_rules;        /* the first for each field */
    bool has_media_types;
    uint16_t https_port;
};

struct header_rule {
    struct list node;
    struct span pattern, name, value;
    struct header_rule *next_of_name; /* the next rule for the same field */
};

/* `host` is as sent, with any port. */
const struct site *sites_match(const struct sites *sites, struct span host);
struct span host_without_port(struct span host);
struct span site_media_type(const struct site *site, struct span path);

/* Memory that lives as long as the set. These return NULL, or an absent span, without memory. */
void *sites_allocate(struct sites *sites, size_t size);
struct span sites_copy(struct sites *sites, struct span text);
int sites_no_memory(struct error *error);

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

/* Without `for_content` it leaves out the fields that describe a file or let caches keep it.
 * Returns 0, -ENOMEM or -E2BIG; free the lines in any case. */
int site_fields_render(const struct site *site, struct span path, bool for_content,
                       struct site_fields *fields);
