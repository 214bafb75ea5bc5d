/* The body of a response with several ranges: multipart/byteranges. */
#pragma once

#include "files/state.h"
#include "http/syntax/ranges.h"

enum { MULTIPART_TYPE_MAX = 96 };

/* Writes the response's Content-Type line, and returns its end. */
char *put_multipart_type(char *out, const struct files *files, const struct entry *entry);

/* Gives the response a source that puts each range after its part's headers. If the file is not
 * in memory, the response must have a source of the ranges' bytes, with no piece that spans two,
 * and that is taken over. Returns false, having changed nothing, without memory. */
bool multipart_start(const struct files *files, const struct entry *entry,
                     const struct range *ranges, size_t range_count,
                     struct http_response *response);
