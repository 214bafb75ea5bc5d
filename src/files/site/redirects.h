/* A site's redirect rules. Finding one costs a hash lookup for each distinct length of the rules'
 * prefixes, however many rules there are. */
#pragma once

#include "base/buffer.h"
#include "base/table.h"
#include "files/site/site.h"

struct redirect {
    struct table_node node; /* its name is the clean path, or the prefix before the "*" */
    struct redirect *next;  /* in the order written */
    size_t number;
    bool is_prefix;
    int status;
    struct span target; /* an encoded URL or path, with at most one "*" */
};

/* Adds a rule, written as "FROM TO [STATUS]". Returns 0, -EINVAL or -ENOMEM. */
int redirect_add(struct site *site, struct span text, struct error *error);
/* The site's first rule, or NULL. */
const struct redirect *redirect_first(const struct site *site);
/* The first rule that matches a clean path, or NULL. */
const struct redirect *redirect_find(const struct site *site, struct span path);
/* Where the rule sends a request. `query` is as sent, or absent. The request's text is escaped, and
 * never becomes part of the host. */
void redirect_append_target(struct buffer *out, const struct redirect *rule, struct span path,
                            struct span query);

/* Takes "scheme://host" from the front of a target, and returns the host; absent for a path. */
struct span url_take_host(struct span *url);
