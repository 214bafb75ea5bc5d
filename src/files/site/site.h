/* What is served under which host name, as requests read it. One thread builds a set of sites with
 * setup.h. Once the set is shared it never changes, and a reload builds another. */
#pragma once

#include "base/list.h"
#include "base/log.h"
#include "base/span.h"
#include "net/cidr.h"

enum { HTTPS_PORT = 443 };

/* A folder on disk that a site serves: its root, or an alias. */
struct tree {
    const struct site *site;
    const char *folder; /* absolute; resolved again while serving, since deploys re-point links */
    struct span prefix; /* of its URL paths, with no final "/": empty for the root */
    const char *const *links_to; /* where else links may lead: absolute names, and then NULL */
    struct tree *next;           /* among the site's aliases */
};

struct site {
    struct list node;
    struct sites *sites;
    struct span name;     /* its first host without a wildcard, or absent */
    struct tree *tree;    /* the root; NULL if it has none */
    struct tree *aliases; /* the longest prefix first */
    const char *const *links_to;
    const struct glob *dotfiles;     /* the hidden names and paths that are served */
    struct redirects *redirects;     /* NULL if it has none */
    struct span not_found, fallback; /* clean paths, or absent */
    struct list header_rules;        /* the first for each header name */
    bool has_media_types;
    bool compress, clean_urls, listing, sendfile;
    struct cidr_list allowed; /* empty if everyone is */
    const char *auth_file;    /* absolute, or NULL */
    uint16_t https_port;      /* where plain requests are redirected; 0 if they are served */
    bool https_port_implied;
};

/* Whether only some clients may see it. */
static inline bool site_is_closed(const struct site *site)
{
    return site->auth_file || site->allowed.count > 0;
}

/* Any thread; NULL is allowed. */
struct sites *sites_hold(struct sites *sites);
void sites_drop(struct sites *sites);

/* `host` is as sent, with any port. */
const struct site *sites_match(const struct sites *sites, struct span host);
/* NULL if no site names the host. */
const struct site *sites_find(const struct sites *sites, struct span host);
struct span host_without_port(struct span host);

/* These take clean paths. */
struct span site_media_type(const struct site *site, struct span path);
/* Whether a name in the path starts with a dot, and no setting has it served. */
bool site_hides(const struct site *site, struct span path);
/* NULL if no folder serves the path. */
const struct tree *site_tree(const struct site *site, struct span path);

/* What follows the prefix in one of the tree's paths. It starts with "/", unless the path is
 * the bare prefix of an alias: then it is empty. */
static inline struct span tree_path(const struct tree *tree, struct span path)
{
    return span_skip(path, tree->prefix.length);
}
