/* The names in a folder, as hashes. It answers for missing files and siblings with no system call,
 * and keeps floods of them away from the pool and from the kernel's cache. Any thread. */
#pragma once

#include "http/syntax/codings.h"

struct listing {
    uint64_t seed;
    unsigned codings; /* 1 << coding if some name has its suffix */
    size_t mask;
    uint32_t slots[]; /* open addressing; 0 is free */
};

/* Reads the disk. Returns NULL if it fails, or would take more than `max_bytes`. Use free(). */
struct listing *listing_read(int folder_fd, size_t max_bytes);
/* True only if the folder had no such name with the coding's suffix, even where it ignores letter
 * case. */
bool listing_lacks(const struct listing *listing, struct span name, enum coding coding);

/* NULL is allowed. */
static inline size_t listing_bytes(const struct listing *listing)
{
    return listing ? sizeof *listing + (listing->mask + 1) * sizeof listing->slots[0] : 0;
}
