/* The header lines of an entry's responses, which are rendered once, when it is made. */
#pragma once

#include "files/cache/entry.h"
#include "files/site/header_rules.h"
#include "http/request.h"

#define ACCEPT_RANGES_LINE "Accept-Ranges: bytes\r\n" /* follows the ETag's */

/* What the lines say besides the facts of the file. All zeros is for an entry with no file. */
struct headers {
    const struct site *site;
    struct site_fields rules;
    struct span charset; /* to follow the media type */
    bool gzipped;        /* the file is by its nature, and is always sent as such */
};

/* For a clean path. Returns 0, -ENOMEM or -E2BIG; call headers_free in any case. */
int headers_prepare(struct headers *headers, const struct site *site, struct span path,
                    bool utf8_page);
void headers_free(struct headers *headers);
/* The most that the lines take. */
size_t headers_size(const struct headers *headers);
/* Writes the plain file's lines at `out`, and decides which other forms are offered. Returns false
 * if the lines depend on the time, and so cannot be kept. */
bool headers_render(const struct headers *headers, struct entry *entry, char *out);

/* http_respond, with any headers that a program added before it called ph_serve_files. */
void headers_send(ph_request *request, struct http_response *response);
