/* What is served under which host name. One thread builds a set; once it is shared, it never
 * changes, and a reload builds another.
 *
 * Calls that take an error return 0, -EINVAL or -ENOMEM, and copy their strings. The error names
 * the bad value; the caller adds the file and line. Sites inherit nothing from each other. */
#pragma once

#include "base/log.h"

#include <stdint.h>

struct sites;
struct site;

/* An empty set with one reference, or NULL without memory. */
struct sites *sites_new(void);
/* Any thread; NULL is allowed. */
struct sites *sites_hold(struct sites *sites);
void sites_drop(struct sites *sites);

/* Adds a site, which the set owns. The first also answers for every host that no site names. */
int sites_add(struct sites *sites, struct site **site, struct error *error);
/* "example.com" in any letter case, or "*.example.com" for all the names below it. */
int site_add_host(struct site *site, const char *host, struct error *error);
/* The name is resolved again while serving, so it may be a link that deploys re-point. A relative
 * one is taken from the working directory now. Every site needs a root. */
int site_set_root(struct site *site, const char *root, struct error *error);

/* Adds `line`, "Name: value", to the responses whose decoded path matches `pattern`. A pattern
 * starts with "/" or "*", and "*" matches any run of characters. Of the matching rules with one
 * field name, those with the last rule's pattern win. An empty value removes the field. */
int site_add_header(struct site *site, const char *pattern, const char *line, struct error *error);
/* Serves the extension, with or without its dot and in any letter case, as `type`. */
int site_add_media_type(struct site *site, const char *extension, const char *type,
                        struct error *error);
/* The content of a 404, as a path in the site such as "/404.html". */
int site_set_not_found(struct site *site, const char *path, struct error *error);
/* The page of a single-page application, such as "/index.html": served with 200 in place of a
 * missing path that has no extension, or that a browser navigates to. */
int site_set_fallback(struct site *site, const char *path, struct error *error);
/* Redirects plain requests, except ACME challenges, to HTTPS on this port. 0 turns it off. */
void site_set_https_redirect(struct site *site, uint16_t port);

/* Checks that the calling user can serve each site's root. Reads the disk. Returns 0 or -errno. */
int sites_check(const struct sites *sites, struct error *error);
