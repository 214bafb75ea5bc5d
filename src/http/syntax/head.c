#include "http/syntax/head.h"

#include "base/bounds.h"
#include "base/list.h"
#include "base/scan.h"
#include "http/syntax/syntax.h"

enum { INCOMPLETE = 0 };

/* The fields that only the parser needs follow the public ones. */
enum {
    FIELD_HOST = FIELD_COUNT,
    FIELD_CONNECTION,
    FIELD_CONTENT_LENGTH,
    FIELD_TRANSFER_ENCODING,
    FIELD_EXPECT,
    FIELD_OTHER
};

/* Each has four characters or more. */
static const struct span field_names[FIELD_OTHER] = {
    [FIELD_ACCEPT_ENCODING] = SPAN_INIT("accept-encoding"),
    [FIELD_RANGE] = SPAN_INIT("range"),
    [FIELD_IF_RANGE] = SPAN_INIT("if-range"),
    [FIELD_IF_MATCH] = SPAN_INIT("if-match"),
    [FIELD_IF_NONE_MATCH] = SPAN_INIT("if-none-match"),
    [FIELD_IF_MODIFIED_SINCE] = SPAN_INIT("if-modified-since"),
    [FIELD_IF_UNMODIFIED_SINCE] = SPAN_INIT("if-unmodified-since"),
    [FIELD_ACCEPT] = SPAN_INIT("accept"),
    [FIELD_REFERER] = SPAN_INIT("referer"),
    [FIELD_USER_AGENT] = SPAN_INIT("user-agent"),
    [FIELD_AUTHORIZATION] = SPAN_INIT("authorization"),
    [FIELD_FORWARDED_FOR] = SPAN_INIT("x-forwarded-for"),
    [FIELD_FORWARDED_PROTO] = SPAN_INIT("x-forwarded-proto"),
    [FIELD_HOST] = SPAN_INIT("host"),
    [FIELD_CONNECTION] = SPAN_INIT("connection"),
    [FIELD_CONTENT_LENGTH] = SPAN_INIT("content-length"),
    [FIELD_TRANSFER_ENCODING] = SPAN_INIT("transfer-encoding"),
    [FIELD_EXPECT] = SPAN_INIT("expect"),
};

struct parser {
    struct http_head *head;
    struct http_framing *framing;
    bool has_host, has_length, has_coding, has_other_coding, keeps_alive, bad_expectation;
};

/* For a token and a name of lower-case letters and hyphens, one bit is all that may differ. */
static inline bool is_named(struct span token, struct span name)
{
    const uint32_t case_bits = 0x20202020;
    if (token.length != name.length)
        return false;
    uint32_t differences = 0;
#pragma GCC unroll 5
    for (size_t i = 0; i < name.length; i += sizeof differences) {
        size_t at = smaller(i, name.length - sizeof differences);
        uint32_t sent;
        uint32_t known;
        memcpy(&sent, token.data + at, sizeof sent);
        memcpy(&known, name.data + at, sizeof known);
        differences |= (sent | case_bits) ^ known;
    }
    return !differences;
}

static int field_named(struct span name)
{
    /* Unrolled, this compares the length with constants. Without this file's unrolling, a pipelined
     * request with a browser's headers takes 11% more instructions. */
#pragma GCC unroll 32
    for (int field = 0; field < FIELD_OTHER; field++)
        if (is_named(name, field_names[field]))
            return field;
    return FIELD_OTHER;
}

static const char *skip_token(const char *at, const char *end)
{
    while (at < end && http_is_token_char(*at))
        at++;
    return at;
}

static inline uint64_t mark_control(uint64_t word)
{
    return mark_below(word, ' ') | mark_equal(word, 0x7f);
}

static inline uint64_t mark_control_or_space(uint64_t word)
{
    return mark_below(word, ' ' + 1) | mark_equal(word, 0x7f);
}

static enum http_method method_named(struct span name)
{
    static const struct {
        struct span name;
        enum http_method method;
    } methods[] = {
        {SPAN_INIT("GET"), HTTP_GET},           {SPAN_INIT("HEAD"), HTTP_HEAD},
        {SPAN_INIT("POST"), HTTP_POST},         {SPAN_INIT("OPTIONS"), HTTP_OPTIONS},
        {SPAN_INIT("PUT"), HTTP_KNOWN_OTHER},   {SPAN_INIT("DELETE"), HTTP_KNOWN_OTHER},
        {SPAN_INIT("PATCH"), HTTP_KNOWN_OTHER}, {SPAN_INIT("TRACE"), HTTP_KNOWN_OTHER},
    };
#pragma GCC unroll 8
    for (size_t i = 0; i < COUNT_OF(methods); i++)
        if (span_equals(name, methods[i].name))
            return methods[i].method;
    return HTTP_UNKNOWN;
}

/* Takes "http://host" off an absolute-form target. */
static bool take_authority(struct http_head *head)
{
    struct span rest = head->target;
    struct span scheme = span_cut(&rest, ':');
    if ((!span_equals_nocase(scheme, SPAN("http")) && !span_equals_nocase(scheme, SPAN("https"))) ||
        !span_starts_with(rest, SPAN("//")))
        return false;
    rest = span_skip(rest, 2);
    size_t length = 0;
    while (length < rest.length && rest.data[length] != '/' && rest.data[length] != '?')
        length++;
    if (!http_is_host((struct span){rest.data, length}))
        return false;
    head->host = (struct span){rest.data, length};
    head->target = length < rest.length ? span_skip(rest, length) : SPAN("/");
    return true;
}

/* Returns 0 or a status. */
static int split_target(struct http_head *head)
{
    if (head->method == HTTP_OPTIONS && span_equals(head->target, SPAN("*"))) {
        head->path = head->target;
        return 0;
    }
    if (span_equals(head->method_text, SPAN("CONNECT")))
        return 501;
    if ((head->target.data[0] != '/' && !take_authority(head)) ||
        memchr(head->target.data, '#', head->target.length))
        return 400;
    head->query = head->target;
    head->path = span_cut(&head->query, '?');
    if (head->path.length == 0)
        head->path = SPAN("/");
    return 0;
}

static ssize_t parse_version(struct span text, struct http_head *head)
{
    static const char form[] = "HTTP/0.0\r\n";
    size_t length = sizeof form - 1;
    head->version = HTTP_1_1;
    if (span_starts_with(text, SPAN("HTTP/1.1\r\n")))
        return (ssize_t)length;
    for (size_t i = 0; i < length; i++) {
        if (i == text.length)
            return INCOMPLETE;
        char c = text.data[i];
        if (form[i] == '0' ? c < '0' || c > '9' : c != form[i])
            return -400;
    }
    if (span_starts_with(text, SPAN("HTTP/1.0")))
        head->version = HTTP_1_0;
    return span_starts_with(text, SPAN("HTTP/1.")) ? (ssize_t)length : -505;
}

static ssize_t parse_request_line(struct span bytes, struct http_head *head)
{
    const char *end = bytes.data + bytes.length;
    const char *at = skip_token(bytes.data, end);
    if (at == end)
        return INCOMPLETE;
    if (at == bytes.data || *at != ' ')
        return -400;
    head->method_text = span_between(bytes.data, at);
    head->method = method_named(head->method_text);

    const char *target = at + 1;
    at = scan(target, end, mark_control_or_space);
    if (at == end)
        return INCOMPLETE;
    if (at == target || *at != ' ')
        return -400;
    head->target = span_between(target, at++);

    ssize_t version_length = parse_version(span_between(at, end), head);
    if (version_length <= 0)
        return version_length;
    int status = split_target(head);
    return status ? -status : at + version_length - bytes.data;
}

static void note_connection(struct parser *parser, struct span options)
{
    while (options.data) {
        struct span option = span_trim(span_cut(&options, ','));
        parser->framing->closes |= span_equals_nocase(option, SPAN("close"));
        parser->keeps_alive |= span_equals_nocase(option, SPAN("keep-alive"));
    }
}

/* Chunked must come last, and once. */
static bool note_codings(struct parser *parser, struct span codings)
{
    parser->has_coding = true;
    while (codings.data) {
        struct span coding = span_trim(span_cut(&codings, ','));
        if (parser->framing->chunked || coding.length == 0)
            return false;
        parser->framing->chunked = span_equals_nocase(coding, SPAN("chunked"));
        parser->has_other_coding |= !parser->framing->chunked;
    }
    return true;
}

static bool note_host(struct parser *parser, struct span host)
{
    if (parser->has_host || (host.length > 0 && !http_is_host(host)))
        return false;
    parser->has_host = true;
    if (!parser->head->host.data) /* an absolute-form target wins */
        parser->head->host = host;
    return true;
}

static bool note_field(struct parser *parser, struct span name, struct span value)
{
    int field = field_named(name);
    switch (field) {
    case FIELD_HOST:
        return note_host(parser, value);
    case FIELD_TRANSFER_ENCODING:
        return note_codings(parser, value);
    case FIELD_CONTENT_LENGTH:
        if (parser->has_length)
            return false;
        parser->has_length = true;
        return span_to_number(value, &parser->framing->content_length);
    case FIELD_CONNECTION:
        note_connection(parser, value);
        return true;
    case FIELD_EXPECT:
        parser->framing->expects_continue = span_equals_nocase(value, SPAN("100-continue"));
        parser->bad_expectation |= !parser->framing->expects_continue && value.length > 0;
        return true;
    case FIELD_OTHER:
        return true;
    default:
        if (parser->head->fields[field].data)
            parser->framing->repeated_fields |= 1U << field;
        parser->head->fields[field] = value;
        return true;
    }
}

static ssize_t parse_fields(struct parser *parser, struct span bytes)
{
    const char *end = bytes.data + bytes.length;
    for (const char *line = bytes.data;;) {
        const char *at = skip_token(line, end);
        struct span name = span_between(line, at);
        if (name.length > 0 && at < end) {
            if (*at != ':')
                return -400;
            do
                at = scan(at + 1, end, mark_control);
            while (at < end && *at == '\t');
        }
        if (at == end || (at + 1 == end && *at == '\r'))
            return INCOMPLETE;
        if (at[0] != '\r' || at[1] != '\n')
            return -400;
        if (name.length == 0) {
            parser->head->lines = span_between(bytes.data, line);
            return at + 2 - bytes.data;
        }
        if (!note_field(parser, name, span_trim(span_between(line + name.length + 1, at))))
            return -400;
        line = at + 2;
    }
}

/* Returns 0 or a status. */
static int check_framing(const struct parser *parser)
{
    struct http_framing *framing = parser->framing;
    bool old = parser->head->version == HTTP_1_0;
    if (!old && !parser->has_host)
        return 400;
    if (parser->has_coding && (old || parser->has_length || !framing->chunked))
        return 400;
    if (parser->has_other_coding)
        return 501;
    framing->closes |= old && !parser->keeps_alive;
    framing->expects_continue &= !old;
    return parser->bad_expectation && !old ? 417 : 0;
}

/* Looking no further than the limit gives the same answer however the bytes were split. */
static struct span up_to(struct span bytes, size_t limit)
{
    return (struct span){bytes.data, bytes.length < limit ? bytes.length : limit};
}

ssize_t http_parse_head(struct span bytes, struct http_head *head, struct http_framing *framing)
{
    enum { CRLF = 2 };
    *framing = (struct http_framing){0};
    ssize_t line_length = parse_request_line(up_to(bytes, HTTP_TARGET_MAX + CRLF), head);
    if (line_length == INCOMPLETE && bytes.length >= HTTP_TARGET_MAX + CRLF)
        return head->method_text.data ? -414 : -400;
    if (line_length <= 0)
        return line_length;

    struct parser parser = {.head = head, .framing = framing};
    bytes = span_skip(bytes, (size_t)line_length);
    ssize_t fields_length = parse_fields(&parser, up_to(bytes, HTTP_HEAD_MAX + CRLF));
    if (fields_length == INCOMPLETE && bytes.length >= HTTP_HEAD_MAX + CRLF)
        return -431;
    if (fields_length <= 0)
        return fields_length;
    int status = check_framing(&parser);
    return status ? -status : line_length + fields_length;
}

bool http_join_repeated(struct http_head *head, unsigned repeated_fields, struct buffer *storage)
{
    char *out = buffer_reserve(storage, head->lines.length);
    if (!out)
        return false;
    for (int field = 0; field < FIELD_COUNT; field++) {
        if (!(repeated_fields & 1U << field))
            continue;
        char *start = out;
        struct span name;
        struct span value;
        for (struct span lines = head->lines; http_next_field(&lines, &name, &value);)
            if (span_equals_nocase(name, field_names[field]))
                out = put_span(out > start ? put_span(out, SPAN(", ")) : out, value);
        head->fields[field] = span_between(start, out);
    }
    return true;
}
