/* The memory and the names of a set of sites, for the files of this folder that build one. */
#pragma once

#include "base/table.h"
#include "files/site/site.h"

#include <stdatomic.h>

struct sites {
    atomic_size_t references;
    struct list all;
    size_t count;
    struct table names; /* host names, with no scope; and names within the scope of a site */
    struct allocation *allocations;
};

/* Zeroed memory that lives as long as the set. These give NULL, or an absent span, without it. */
void *sites_allocate(struct sites *sites, size_t size);
/* The copy ends with a NUL. */
struct span sites_copy(struct sites *sites, struct span text);
int sites_no_memory(struct error *error);

/* Serves the extension, with or without its dot and in any letter case, as `type`. */
int site_add_media_type(struct site *site, struct span extension, struct span type,
                        struct error *error);
