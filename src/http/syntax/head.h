/* A strict parser of a request's line and fields (RFC 9112). It copies and allocates nothing. */
#pragma once

#include "http/request.h"

#include <sys/types.h>

/* What a head says about the message's content and the connection. */
struct http_framing {
    uint64_t content_length;
    bool chunked, closes, expects_continue;
    unsigned repeated_fields; /* a bit per enum http_field; see http_join_repeated */
};

/* `head` must be zeroed. Returns the head's length; 0 if more bytes are needed; or minus the status
 * to refuse it with, and then `head` has what was understood. */
ssize_t http_parse_head(struct span bytes, struct http_head *head, struct http_framing *framing);

/* Points each repeated field at its values joined with commas. Returns false without memory. */
bool http_join_repeated(struct http_head *head, unsigned repeated_fields, struct buffer *storage);
