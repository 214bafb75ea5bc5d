#include "files/site/store.h"

#include "files/site/setup.h"

#include <errno.h>
#include <stdlib.h>

struct allocation {
    struct allocation *next;
    max_align_t bytes[];
};

struct sites *sites_new(void)
{
    struct sites *sites = calloc(1, sizeof *sites);
    if (!sites)
        return NULL;
    atomic_init(&sites->references, 1);
    list_init(&sites->all);
    table_init(&sites->names);
    return sites;
}

struct sites *sites_hold(struct sites *sites)
{
    if (sites)
        atomic_fetch_add(&sites->references, 1);
    return sites;
}

void sites_drop(struct sites *sites)
{
    if (!sites || atomic_fetch_sub(&sites->references, 1) > 1)
        return;
    for (struct allocation *allocation; (allocation = sites->allocations);) {
        sites->allocations = allocation->next;
        free(allocation);
    }
    table_destroy(&sites->names);
    free(sites);
}

void *sites_allocate(struct sites *sites, size_t size)
{
    struct allocation *allocation = calloc(1, sizeof *allocation + size);
    if (!allocation)
        return NULL;
    allocation->next = sites->allocations;
    sites->allocations = allocation;
    return allocation->bytes;
}

struct span sites_copy(struct sites *sites, struct span text)
{
    char *copy = sites_allocate(sites, text.length + 1);
    return copy ? span_between(copy, put_span(copy, text)) : (struct span){0};
}

int sites_no_memory(struct error *error)
{
    return error_set(error, -ENOMEM, "out of memory");
}
