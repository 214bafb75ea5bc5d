/* Which form of a file a request gets: the first of these that its client accepts and that can be
 * had without a long wait.
 *
 *   1. A precompressed sibling, once the compressor has found that it unpacks to the file.
 *   2. The compressor's own body.
 *   3. The file as it is. */
#pragma once

#include "files/cache/entry.h"
#include "files/compress/leases.h"
#include "http/request.h"

struct forms {
    struct files_context *context;
    struct form_figures *figures;
    struct leases leases;
};

/* Valid during the call that it is passed to. */
struct form {
    enum coding coding;
    uint32_t hash;                 /* of its bytes, unless it is the plain file */
    struct piece content;          /* with no data if it is to be read from... */
    const struct variant *variant; /* ...this file; NULL for the compressor's body */
};

/* One request for one file. */
struct reply {
    struct files *files;
    ph_request *request;
    const struct entry *entry;
    struct span fields; /* to add to the response */
};

typedef void form_fn(const struct reply *reply, const struct form *form);

/* Returns 0 or -ENOMEM. Destroy them either way. */
int forms_init(struct forms *forms, struct files_context *context);
void forms_destroy(struct forms *forms);

static inline struct form form_of_variant(const struct variant *variant)
{
    return (struct form){variant->coding, (uint32_t)variant->tag, variant->content, variant};
}

/* Calls `send`, now or within a few seconds. The reply is copied if it has to wait. */
void form_choose(struct forms *forms, const struct reply *reply, form_fn *send);
/* For a form that is being sent whole. */
void form_count_sent(struct forms *forms, const struct entry *entry, const struct form *form);
