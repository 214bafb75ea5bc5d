/* Copies of busy, medium-sized files in sealed memory files. Unlike the files themselves they never
 * change, so sendfile can take all of them, and TLS needs no read.
 *
 * A copy counts in the cache as part of its entry. Stalled downloads can keep it alive after that,
 * so all copies together stay within a quarter of the cache's size. */
#pragma once

#include "files/cache/cache.h"

struct sealer {
    struct cache *cache;
    size_t bytes; /* of all copies, also evicted ones that downloads still hold */
    bool busy;    /* it makes one copy at a time */
};

/* For an entry that was found unchanged. The pool makes a copy if one would pay. */
void sealer_consider(struct sealer *sealer, struct entry *entry);
/* A file that is downloaded again and again is busy too, before any revalidation can show it. */
void sealer_note_download(struct sealer *sealer, const struct entry *entry);
