/* The Range field (RFC 9110 section 14). */
#pragma once

#include "base/span.h"

enum { RANGES_MAX = 256, CONTENT_RANGE_MAX = 96 };

struct range {
    uint64_t offset, length;
};

struct ranges {
    size_t count;
    struct range items[RANGES_MAX];
};

/* Returns 206 with the ranges, in the order asked, and neighbours that touch merged; 416 if none
 * can be satisfied; or 200 if the field is to be ignored, as it is malformed, has too many ranges
 * or asks for more bytes than the file has. */
int ranges_parse(struct span field, uint64_t size, struct ranges *ranges);

/* Writes a Content-Range line, for a 416 if `range` is NULL, and returns its end. */
char *put_content_range(char *out, const struct range *range, uint64_t size);
