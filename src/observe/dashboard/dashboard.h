/* The files of the dashboard and the visualiser, built into the program. */
#pragma once

#include "base/span.h"

/* Send with every asset: the page runs only its own files and talks only to its own origin. */
#define DASHBOARD_CONTENT_SECURITY_POLICY                                                          \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "                    \
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "            \
    "require-trusted-types-for 'script'"

struct dashboard_asset {
    const char *content_type;
    struct span body; /* static */
};

/* Finds the asset at `path`, such as "/" or "/dashboard/ring.js". Assets hold no data, so they
 * need no bearer token: the page asks its user for one when /stats answers 401. */
bool dashboard_find(struct span path, struct dashboard_asset *asset);
