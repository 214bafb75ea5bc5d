/* One worker's file server: from a parsed request to its response. For the loop's thread. */
#pragma once

#include "files/site/sites.h"
#include "loop/meter/figures.h"

#include <phased/http.h>

struct files;

/* Each is one worker's share. */
struct files_limits {
    size_t cache_size;      /* bytes of content and bookkeeping */
    size_t max_descriptors; /* kept open to check cached files cheaply */
    /* More may be borrowed from the room for connections, less the number that are open. */
    size_t connection_room;
    const counter *connections; /* NULL for none */
    int first_reserved_fd;      /* a download may not keep one this high; 0 if it may keep any */
    size_t max_pool_queue;      /* lookups that may wait for a pool thread; 503 past it */
    unsigned pool_threads;      /* as given to ph_loop_new: one slow mount never gets them all */
};

extern const struct files_limits files_default_limits;

/* Holds `sites`. Touches no file. Returns NULL without memory. */
struct files *files_new(ph_loop *loop, struct sites *sites, const struct files_limits *limits);
/* For a reload; it cannot fail. Responses under way finish as they began. */
void files_configure(struct files *files, struct sites *sites, const struct files_limits *limits);
/* Call once the servers that use it have closed, and before ph_loop_free. NULL is allowed.
 * Its pool jobs keep the loop alive like any other, so a hung mount can keep ph_loop_run from
 * returning: the stop deadline has to end the process. */
void files_free(struct files *files);

/* For each new connection: closes borrowed descriptors that are no longer to spare. */
void files_return_descriptors(struct files *files);
/* Closes some descriptors that are only kept for speed. False if there are none. */
bool files_release_descriptors(struct files *files);

/* A ph_http_handler, whose arg is the struct files. The server needs no HTTP_PUBLIC_API. */
void files_handle(ph_request *request, void *arg);
