/* Searching text eight bytes at a time. A test marks the bytes of a word that pass it, by their top
 * bits. Marks may be joined with |. Only the first is exact, which is all that a search needs. */
#pragma once

#include "base/span.h"

#include <endian.h>

typedef uint64_t marks_fn(uint64_t word);

#define EACH_BYTE(value) (UINT64_MAX / 0xff * (value))

static inline uint64_t mark_below(uint64_t word, uint8_t limit)
{
    return (word - EACH_BYTE(limit)) & ~word & EACH_BYTE(0x80);
}

static inline uint64_t mark_equal(uint64_t word, uint8_t byte)
{
    return mark_below(word ^ EACH_BYTE(byte), 1);
}

static inline uint64_t mark_non_ascii(uint64_t word)
{
    return word & EACH_BYTE(0x80);
}

/* Returns the first byte that `test` marks, or `end`. */
static inline const char *scan(const char *at, const char *end, marks_fn *test)
{
    for (uint64_t word; end - at >= (ptrdiff_t)sizeof word; at += sizeof word) {
        memcpy(&word, at, sizeof word);
        uint64_t marks = test(le64toh(word));
        if (marks)
            return at + __builtin_ctzll(marks) / 8;
    }
    while (at < end && !(test((uint8_t)*at) & 0x80))
        at++;
    return at;
}
