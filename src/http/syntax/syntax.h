/* Pieces of HTTP's grammar (RFC 9110) that several modules need. */
#pragma once

#include "base/span.h"

#include <time.h>

enum { HTTP_DATE_LENGTH = 29 };

bool http_is_token(struct span text);
/* No control character but tab. */
bool http_is_field_value(struct span text);
/* A host name or IP literal, with an optional port. */
bool http_is_host(struct span text);
/* Whether the field frames a response or is otherwise the server's own, so users may not set it. */
bool http_is_reserved_field(struct span name);
/* Such as "Not Found"; empty for a status that has no name. */
struct span http_reason(int status);

enum { HTTP_STATUS_LENGTH = 3 };

static inline char *put_status(char *out, int status)
{
    unsigned code = (unsigned)status;
    out[0] = (char)('0' + code / 100);
    out[1] = (char)('0' + code / 10 % 10);
    out[2] = (char)('0' + code % 10);
    return out + HTTP_STATUS_LENGTH;
}

/* Writes an IMF-fixdate, with no NUL, and returns its end. Years stop at 0 and 9999. */
char *put_http_date(char *out, time_t time);
/* Accepts the three formats of RFC 9110 section 5.6.7. */
bool http_parse_date(struct span text, time_t *time);

extern const bool http_token_chars[256];

static inline bool http_is_token_char(char c)
{
    return http_token_chars[(unsigned char)c];
}

static inline bool http_is_value_char(char c)
{
    return c == '\t' || ((unsigned char)c >= ' ' && c != 0x7f);
}

/* Takes the first of some "Name: value\r\n" lines. Returns false when there is none left. */
bool http_next_field(struct span *lines, struct span *name, struct span *value);
