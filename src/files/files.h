/* One worker's file server: from a parsed request to its response. For the loop's thread. */
#pragma once

#include "files/disk/context.h"
#include "files/site/site.h"

#include <phased/http.h>

struct files;

extern const struct files_limits files_default_limits;

/* Holds `sites`. Touches no file. Returns NULL without memory. */
struct files *files_new(ph_loop *loop, struct sites *sites, const struct files_limits *limits);
/* For a reload; it cannot fail. Responses under way finish as they began. */
void files_configure(struct files *files, struct sites *sites, const struct files_limits *limits);
/* Call once the servers that use it have closed, and before ph_loop_free. NULL is allowed.
 * Its pool jobs keep the loop alive like any other, so a hung mount can keep ph_loop_run from
 * returning: the stop deadline has to end the process. */
void files_free(struct files *files);

/* Closes some descriptors that are only kept for speed. False if there are none. */
bool files_release_descriptors(struct files *files);

/* A ph_http_handler, whose arg is the struct files. The server needs no HTTP_PUBLIC_API. */
void files_handle(ph_request *request, void *arg);
