/* The names in a folder, as hashes. It answers for missing files and siblings with no system call,
 * and keeps floods of them away from the pool and from the kernel's cache. Any thread. */
#pragma once

#include "http/syntax/codings.h"

struct name_set {
    uint64_t seed;
    unsigned codings; /* 1 << coding if some name has its suffix */
    size_t mask;
    uint32_t slots[]; /* open addressing; 0 is free */
};

/* Reads the disk. Returns NULL if it fails, or would take more than `max_bytes`. Use free(). */
struct name_set *name_set_read(int folder_fd, size_t max_bytes);
/* True only if the folder had no such name with the coding's suffix, even where it ignores letter
 * case. */
bool name_set_lacks(const struct name_set *names, struct span name, enum coding coding);

/* NULL is allowed. */
static inline size_t name_set_bytes(const struct name_set *names)
{
    return names ? sizeof *names + (names->mask + 1) * sizeof names->slots[0] : 0;
}
