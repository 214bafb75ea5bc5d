#include "http/log/access_line.h"

#include "base/format.h"
#include "http/syntax/syntax.h"

enum { FIXED_TEXT_MAX = 640 }; /* everything but the client's text */

static const struct span version_names[] = {
    [HTTP_1_0] = SPAN_INIT("HTTP/1.0"),
    [HTTP_1_1] = SPAN_INIT("HTTP/1.1"),
    [HTTP_2] = SPAN_INIT("HTTP/2.0"),
};

static char *put_combined_text(char *out, struct span text)
{
    return text.length ? put_log_text(out, text) : put_span(out, SPAN("-"));
}

static char *put_thousandths(char *out, unsigned thousandths)
{
    *out++ = '.';
    *out++ = (char)('0' + thousandths / 100);
    *out++ = (char)('0' + thousandths / 10 % 10);
    *out++ = (char)('0' + thousandths % 10);
    return out;
}

static char *put_milliseconds(char *out, uint64_t us)
{
    return put_thousandths(put_number(out, us / 1000), (unsigned)(us % 1000));
}

enum { SPLIT_PARTS = 4 };

/* The running total is what gets rounded, so that the parts add up to the duration as written. That
 * begins with the request's arrival, which is after any handshake. */
static char *put_split(char *out, const struct span *labels, const ph_request *request)
{
    const uint64_t parts[SPLIT_PARTS] = {request->loop_wait, request->pool_wait, request->disk_time,
                                         request->send_time + request->client_wait};
    out = put_milliseconds(put_span(out, labels[0]),
                           (request->duration - request->handshake_time) / NS_PER_US);
    uint64_t total = 0;
    for (size_t i = 0; i < SPLIT_PARTS; i++) {
        uint64_t before = total / NS_PER_US;
        total += parts[i];
        out = put_milliseconds(put_span(out, labels[i + 1]), total / NS_PER_US - before);
    }
    return out;
}

static void set_second(struct access_formatter *formatter, time_t second)
{
    char *text = formatter->second_text;
    formatter->second = second;
    if (formatter->format == ACCESS_JSON) {
        formatter->second_length = (size_t)(put_utc_second(text, second) - text);
        return;
    }
    /* strftime's month follows the locale: turn "02 Jan 2027 07:48:55" into 02/Jan/2027:07:48:55.
     */
    char date[HTTP_DATE_LENGTH];
    char *end = put_http_date(date, second);
    end = put_span(text, span_between(date + strlen("Sat, "), end - strlen(" GMT")));
    text[strlen("02")] = text[strlen("02 Jan")] = '/';
    text[strlen("02 Jan 2027")] = ':';
    formatter->second_length = (size_t)(end - text);
}

static char *put_peer(char *out, const struct peer *peer)
{
    peer_format(peer, out);
    return out + strlen(out);
}

static char *put_combined_line(char *out, const ph_request *request, struct span second)
{
    static const struct span labels[] = {
        SPAN_INIT("\" duration_ms="), SPAN_INIT(" loop_wait_ms="), SPAN_INIT(" pool_wait_ms="),
        SPAN_INIT(" disk_ms="),       SPAN_INIT(" send_ms="),
    };
    const struct http_head *head = &request->head;
    out = put_span(put_peer(out, request->peer), SPAN(" - - ["));
    out = put_span(put_span(out, second), SPAN(" +0000] \""));
    out = put_combined_text(out, head->method_text);
    if (head->target.data) {
        out = put_combined_text(put_span(out, SPAN(" ")), head->target);
        out = put_span(put_span(out, SPAN(" ")), version_names[head->version]);
    }
    out = put_number(put_span(out, SPAN("\" ")), (uint64_t)request->status);
    out = put_number(put_span(out, SPAN(" ")), request->content_sent);
    out = put_combined_text(put_span(out, SPAN(" \"")), head->fields[FIELD_REFERER]);
    out = put_combined_text(put_span(out, SPAN("\" \"")), head->fields[FIELD_USER_AGENT]);
    return put_span(put_split(out, labels, request), SPAN("\n"));
}

static char *put_json_line(char *out, const ph_request *request, struct span second, unsigned ms)
{
    static const struct span labels[] = {
        SPAN_INIT(",\"duration_ms\":"),  SPAN_INIT(",\"loop_wait_ms\":"),
        SPAN_INIT(",\"pool_wait_ms\":"), SPAN_INIT(",\"disk_ms\":"),
        SPAN_INIT(",\"send_ms\":"),
    };
    const struct http_head *head = &request->head;
    out = put_thousandths(put_span(put_span(out, SPAN("{\"time\":\"")), second), ms);
    out = put_peer(put_span(out, SPAN("Z\",\"client\":\"")), request->peer);
    out = put_span(out, SPAN("\",\"scheme\":\"http"));
    if (request->secure)
        *out++ = 's';
    out = put_json_text(put_span(out, SPAN("\",\"host\":")), head->host);
    out = put_json_text(put_span(out, SPAN(",\"method\":")), head->method_text);
    out = put_json_text(put_span(out, SPAN(",\"target\":")), head->target);
    out = put_json_text(put_span(out, SPAN(",\"protocol\":")),
                        head->target.data ? version_names[head->version] : (struct span){0});
    out = put_number(put_span(out, SPAN(",\"status\":")), (uint64_t)request->status);
    out = put_number(put_span(out, SPAN(",\"bytes\":")), request->content_sent);
    out = put_json_text(put_span(out, SPAN(",\"referer\":")), head->fields[FIELD_REFERER]);
    out = put_json_text(put_span(out, SPAN(",\"user_agent\":")), head->fields[FIELD_USER_AGENT]);
    out = put_span(put_split(out, labels, request), SPAN(",\"client_wait_ms\":"));
    out = put_span(put_milliseconds(out, request->client_wait / NS_PER_US),
                   SPAN(",\"handshake_ms\":"));
    return put_span(put_milliseconds(out, request->handshake_time / NS_PER_US), SPAN("}\n"));
}

size_t access_line_bound(const ph_request *request)
{
    const struct http_head *head = &request->head;
    size_t sent = head->host.length + head->method_text.length + head->target.length +
                  head->fields[FIELD_REFERER].length + head->fields[FIELD_USER_AGENT].length;
    return FIXED_TEXT_MAX + JSON_GROWTH * sent;
}

char *put_access_line(char *out, struct access_formatter *formatter, const ph_request *request,
                      struct timespec now)
{
    if (now.tv_sec != formatter->second || formatter->second_length == 0)
        set_second(formatter, now.tv_sec);
    struct span second = {formatter->second_text, formatter->second_length};
    if (formatter->format == ACCESS_COMBINED)
        return put_combined_line(out, request, second);
    return put_json_line(out, request, second, (unsigned)((uint64_t)now.tv_nsec / NS_PER_MS));
}
