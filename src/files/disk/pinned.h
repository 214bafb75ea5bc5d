/* Pages of a file, held in a pipe, for `sendfile = on`.
 *
 * Sending straight from a file waits for the disk whenever a page has left the cache, as those of a
 * slow client do. A pipe keeps its pages, without copying them. So the pool fills one, and the loop
 * passes it on to the socket and cannot wait. The pages are still the file's: a write shows. */
#pragma once

#include "base/ref.h"

#include <stdbool.h>
#include <stdint.h>

struct pinned {
    struct ref ref;
    int fd; /* to read from; -1 until it is filled */
    size_t length;
};

/* NULL if the process has as many as it may, or no memory. */
struct pinned *pinned_new(void);
/* Takes some or all of the range, and waits for the disk. Returns false if it got none, for
 * whatever reason: a plain read will tell. */
bool pinned_fill(struct pinned *pinned, int file, uint64_t offset, uint64_t length);
