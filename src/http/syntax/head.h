/* A strict parser of a request's line and fields (RFC 9112). It copies and allocates nothing. */
#pragma once

#include "base/buffer.h"

#include <sys/types.h>

enum http_method { HTTP_GET, HTTP_HEAD, HTTP_OPTIONS, HTTP_POST, HTTP_KNOWN_OTHER, HTTP_UNKNOWN };
enum http_version { HTTP_1_0, HTTP_1_1, HTTP_2 };

/* The fields that the parser picks out. Repeated lines of one field are joined with commas. */
enum http_field {
    FIELD_ACCEPT_ENCODING,
    FIELD_RANGE,
    FIELD_IF_RANGE,
    FIELD_IF_MATCH,
    FIELD_IF_NONE_MATCH,
    FIELD_IF_MODIFIED_SINCE,
    FIELD_IF_UNMODIFIED_SINCE,
    FIELD_ACCEPT,
    FIELD_REFERER,
    FIELD_USER_AGENT,
    FIELD_AUTHORIZATION,
    FIELD_FORWARDED_FOR,
    FIELD_FORWARDED_PROTO,
    FIELD_COUNT
};

enum { HTTP_TARGET_MAX = 8192, HTTP_HEAD_MAX = 32768 };

/* The spans point into the bytes that were parsed. */
struct http_head {
    struct span method_text;
    struct span target;              /* path and query */
    struct span path;                /* as sent: starts with "/", or is "*" for OPTIONS */
    struct span query;               /* after the "?"; absent without one */
    struct span host;                /* checked for syntax, with any port; may be empty */
    struct span lines;               /* all field lines, each ending in CRLF */
    struct span fields[FIELD_COUNT]; /* absent when not sent */
    enum http_method method;
    enum http_version version;
};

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
