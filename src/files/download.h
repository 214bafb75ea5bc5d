/* Bodies that are read from a file as the client takes them, or that have several ranges. */
#pragma once

#include "files/multipart.h"

/* Gives the response a source for these ranges: as multipart/byteranges, if there are several.
 * Several are always of the plain file, and a single one is of a variant that is not in memory.
 * Returns false without memory. */
bool download_start(struct files *files, ph_request *request, const struct entry *entry,
                    const struct variant *variant, const struct range *ranges, size_t range_count,
                    struct http_response *response);
