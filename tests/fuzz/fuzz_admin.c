/* The input is the head of a request to the admin listener: its query, and its right to be there.
 */
#include "base/format.h"
#include "fuzz.h"
#include "http/syntax/head.h"
#include "observe/guard.h"
#include "observe/history/database.h"
#include "observe/query.h"
#include "observe/window.h"

#include <errno.h>
#include <jansson.h>

enum { WORKERS = 4, ALL_KEYS = 2 * QUERY_STALL - 1 };

/* Errors quote the client's text, which must stay one JSON string. */
static void check_error(const struct error *error)
{
    struct buffer body = {0};
    format_string(&body, "", error->text);
    json_t *string = json_loadb(body.data, body.length, JSON_DECODE_ANY, NULL);
    require(json_is_string(string) && json_string_length(string) > 0);
    json_decref(string);
    buffer_free(&body);
}

static void check_query(struct span text, unsigned allowed)
{
    struct query query;
    struct error error = {0};
    int err = query_parse(text, allowed, WORKERS, &query, &error);
    if (err) {
        require(err == -EINVAL);
        check_error(&error);
        return;
    }
    uint64_t longest =
        allowed & QUERY_SINCE ? HISTORY_KEEPS * NS_PER_MS : WINDOW_SECONDS_MAX * NS_PER_S;
    require(query.window == 0 || (query.window >= NS_PER_S && query.window <= longest));
    require(query.period.since >= -1 && query.period.until >= -1);
    require(query.period.until < 0 || query.period.since <= query.period.until);
    require(query.first_worker < query.end_worker && query.end_worker <= WORKERS);
    require(query.window == 0 || allowed & QUERY_WINDOW);
    require(query.period.since < 0 || allowed & (QUERY_SINCE | QUERY_AT));
    require(query.end_worker - query.first_worker == WORKERS || allowed & QUERY_WORKER);
}

/* An address or "localhost": never a name that DNS could point here. */
static bool could_be_local(struct span host)
{
    if (host.length == 0 || span_starts_with(host, SPAN("[")))
        return true;
    struct span name = span_cut(&host, ':');
    for (size_t i = 0; i < name.length; i++)
        if (name.data[i] != '.' && (name.data[i] < '0' || name.data[i] > '9'))
            return span_equals_nocase(name, SPAN("localhost"));
    return span_starts_with(name, SPAN("127."));
}

static void check_guard(const struct http_head *head)
{
    static const struct token none = {0};
    static const struct token token = {6, "sesame"};
    const char *reason = NULL;
    int status = guard_check(head, true, &none, false, &reason);
    require(status == 0 ? could_be_local(head->host) : status == 403 && reason);
    status = guard_check(head, true, &token, false, &reason);
    require(status == 0 ? contains(head->lines, SPAN("sesame")) : status == 401 || status == 403);
    require(status != 0 || !contains(head->lines, SPAN("\nOrigin: null\r")) ||
            contains(head->lines, SPAN("//")));
}

void fuzz(struct span input)
{
    struct span line = input;
    struct span query = span_cut(&line, '\n');
    span_cut(&query, '?');
    query = isolate(span_cut(&query, ' '));
    check_query(query, ALL_KEYS);
    check_query(query, (unsigned)roll(ALL_KEYS));
    release(query);

    struct http_head head = {0};
    struct http_framing framing;
    if (http_parse_head(input, &head, &framing) > 0)
        check_guard(&head);
}
