#pragma once

#include <stddef.h>

enum { CACHE_LINE = 64 };

/* Asks the CPU to start fetching every `stride`th byte. */
static inline __attribute__((always_inline)) void prefetch_bytes(const char *bytes, size_t length,
                                                                 size_t stride)
{
    for (size_t at = 0; at < length; at += stride)
        __builtin_prefetch(bytes + at);
}
