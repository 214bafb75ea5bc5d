/* Building a set of sites from settings, for the config file and for ph_serve_files alike.
 *
 * Calls that take an error return 0, -EINVAL or -ENOMEM, and copy their strings. The error names
 * the bad value; the caller adds the setting's name and place. Sites inherit nothing here. */
#pragma once

#include "files/site/site.h"

/* An empty set with one reference, or NULL without memory. */
struct sites *sites_new(void);
/* Adds a site, which the set owns. The first also answers for every host that no site names. */
int sites_add(struct sites *sites, struct site **site, struct error *error);
/* "example.com" in any letter case, or "*.example.com" for all the names below it. */
int site_add_host(struct site *site, const char *host, struct error *error);

/* Applies a site setting, named and written as in the config file: ("fallback", "/index.html").
 * A relative name on disk is taken from the working directory now. Reads no file. */
int site_set(struct site *site, const char *name, const char *value, struct error *error);
/* Whether a site's own value of a repeatable setting takes the place of an inherited one. */
bool site_value_replaces(const char *name, struct span own, struct span inherited);
/* The port that "https-redirect = on" stands for, in the sites added so far; 443 until then. */
void sites_set_https_port(struct sites *sites, uint16_t port);

/* Checks that the calling user can serve each site. Reads the disk. Returns 0 or -errno. */
int sites_check(const struct sites *sites, struct error *error);
