/* Conditional requests (RFC 9110 section 13). */
#pragma once

#include "http/syntax/head.h"

#include <time.h>

struct validators {
    struct span etag; /* strong, with its quotes */
    time_t modified;  /* 0 if the file has no real date */
};

/* Whether build tools give this date to every version of every file, so that it validates none. */
bool date_is_placeholder(time_t date);

static inline bool conditions_present(const struct http_head *head)
{
    return head->fields[FIELD_IF_MATCH].data || head->fields[FIELD_IF_NONE_MATCH].data ||
           head->fields[FIELD_IF_MODIFIED_SINCE].data ||
           head->fields[FIELD_IF_UNMODIFIED_SINCE].data;
}

/* Takes the next member of an If-Match or If-None-Match list, without its W/ if weak ones match.
 * False at the end. */
bool http_next_etag(struct span *list, bool weak_matches, struct span *etag);
/* For GET and HEAD. Returns 304, 412, or 0 if the request goes ahead. */
int conditions_evaluate(const struct http_head *head, const struct validators *validators);
/* Whether If-Range, which may be absent, lets a Range apply. */
bool conditions_allow_range(struct span if_range, const struct validators *validators);
