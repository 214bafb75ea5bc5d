/* The input is a line each for If-Match, If-Unmodified-Since, If-None-Match, If-Modified-Since and
 * If-Range. An empty line is a field that was not sent. */
#include "base/list.h"
#include "fuzz.h"
#include "http/syntax/conditions.h"
#include "http/syntax/syntax.h"

static const struct validators file = {SPAN_INIT("\"5f-2a\""), 784111777};

/* The C library must read the same instant out of it. */
static bool is_date(struct span text, time_t *date)
{
    static const char *const formats[] = {"%a, %d %b %Y %T GMT", "%a %b %e %T %Y"};
    if (!text.data || !http_parse_date(text, date))
        return false;
    char string[64] = {0};
    require(text.length < sizeof string);
    put_span(string, text);
    if (!contains(text, SPAN("-"))) { /* strptime has another rule for two-digit years */
        struct tm tm = {0};
        require(strptime(string, formats[string[3] != ','], &tm) == string + text.length);
        require(timegm(&tm) == *date);
    }
    time_t again;
    require(http_parse_date(span_between(string, put_http_date(string, *date)), &again));
    require(again == *date || contains(text, SPAN("9999")));
    return true;
}

static bool might_match(struct span list)
{
    return span_equals(list, SPAN("*")) || contains(list, file.etag);
}

static bool must_match(struct span list)
{
    return span_equals(list, SPAN("*")) || span_equals(span_cut(&list, ','), file.etag);
}

/* The order of RFC 9110 section 13.2.2. */
static void check_status(const struct span *fields, int status)
{
    struct span match = fields[FIELD_IF_MATCH];
    struct span none_match = fields[FIELD_IF_NONE_MATCH];
    time_t date;
    require(status == 0 || status == 304 || status == 412);
    if (match.data)
        require(status == 412 ? !must_match(match) : might_match(match));
    else
        require((status == 412) ==
                (is_date(fields[FIELD_IF_UNMODIFIED_SINCE], &date) && date < file.modified));
    if (status == 412)
        return;
    if (none_match.data)
        require(status == 304 ? might_match(none_match) : !must_match(none_match));
    else
        require((status == 304) ==
                (is_date(fields[FIELD_IF_MODIFIED_SINCE], &date) && date >= file.modified));
}

void fuzz(struct span input)
{
    static const enum http_field order[] = {FIELD_IF_MATCH, FIELD_IF_UNMODIFIED_SINCE,
                                            FIELD_IF_NONE_MATCH, FIELD_IF_MODIFIED_SINCE,
                                            FIELD_IF_RANGE};
    struct http_head head = {0};
    for (size_t i = 0; i < COUNT_OF(order); i++) {
        struct span line = span_cut(&input, '\n');
        if (line.length > 0)
            head.fields[order[i]] = isolate(span_trim(line));
    }
    int status = conditions_evaluate(&head, &file);
    require(status == 0 || conditions_present(&head));
    check_status(head.fields, status);

    struct span if_range = head.fields[FIELD_IF_RANGE];
    time_t date;
    require(conditions_allow_range(if_range, &file) ==
            (!if_range.data || span_equals(if_range, file.etag) ||
             (is_date(if_range, &date) && date == file.modified)));
    for (size_t i = 0; i < FIELD_COUNT; i++)
        release(head.fields[i]);
}
