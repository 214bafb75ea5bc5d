/* Content that is streamed from a file in constant memory, or that has several ranges. */
#pragma once

#include "files/state.h"
#include "http/syntax/ranges.h"

/* Gives the response a source for these ranges: as multipart/byteranges, if there are several.
 * Returns false without memory. */
bool download_start(struct files *files, ph_request *request, const struct entry *entry,
                    const struct variant *variant, const struct range *ranges, size_t range_count,
                    struct http_response *response);

enum { MULTIPART_TYPE_MAX = 96 };

/* Writes the Content-Type line of a response with several ranges, and returns its end. */
char *put_multipart_type(char *out, const struct files *files, const struct variant *variant);
