/* The HTTP/1.1 parsers, without sockets. */
#include "base/list.h"
#include "http/syntax/chunked.h"
#include "http/syntax/head.h"
#include "http/syntax/syntax.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define GET "GET / HTTP/1.1\r\nHost: h\r\n"

static struct http_head head;
static struct http_framing framing;

static ssize_t parse(struct span bytes)
{
    head = (struct http_head){0};
    return http_parse_head(bytes, &head, &framing);
}

static void assert_span(struct span actual, const char *expected)
{
    assert_int_equal(actual.length, strlen(expected));
    assert_memory_equal(actual.data, expected, actual.length);
}

static void a_head_is_incomplete_until_its_last_byte(void **state)
{
    (void)state;
    struct span text = SPAN("HEAD /a%20b?x=1?y HTTP/1.1\r\nhOsT:[::1]:80 \r\nX-Empty:\r\n"
                            "RANGE: \tbytes=0-\t1 \r\nUser-Agent: caf\xc3\xa9 long enough\r\n\r\n");
    for (size_t length = 0; length < text.length; length++)
        assert_int_equal(parse((struct span){text.data, length}), 0);
    assert_int_equal(parse(text), text.length);
    assert_int_equal(head.method, HTTP_HEAD);
    assert_span(head.path, "/a%20b");
    assert_span(head.query, "x=1?y");
    assert_span(head.host, "[::1]:80");
    assert_span(head.fields[FIELD_RANGE], "bytes=0-\t1");
    assert_span(head.fields[FIELD_USER_AGENT], "caf\xc3\xa9 long enough");
    assert_null(head.fields[FIELD_IF_MATCH].data);
}

static void an_absolute_target_names_the_host(void **state)
{
    (void)state;
    assert_true(parse(SPAN("GET HTTP://site:1?q HTTP/1.1\r\nHost: other\r\n\r\n")) > 0);
    assert_span(head.host, "site:1");
    assert_span(head.path, "/");
    assert_span(head.query, "q");
}

static void bad_heads_get_their_status(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        int status;
    } cases[] = {
        {" GET / HTTP/1.1\r\n", 400},
        {"GET  / HTTP/1.1\r\n", 400},
        {"GET /\r\n", 400},
        {"GET /#x HTTP/1.1\r\n", 400},
        {"GET * HTTP/1.1\r\n", 400},
        {"GET ftp://h/ HTTP/1.1\r\n", 400},
        {"GET http://user@h/ HTTP/1.1\r\n", 400},
        {"GET /0123456\x7f HTTP/1.1\r\n", 400},
        {"GET / HTTP/1.1\n", 400},
        {"GET / http/1.1\r\n", 400},
        {"PRI * HTTP/2.0\r\n", 505},
        {"CONNECT h:1 HTTP/1.1\r\n", 501},
        {"GET / HTTP/1.1\r\nHost: a b\r\n", 400},
        {"GET / HTTP/1.1\r\nHost: a:x\r\n", 400},
        {"GET / HTTP/1.1\r\nHost: [\r\n", 400},
        {"GET / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n", 400},
        {GET ": x\r\n", 400},
        {GET "X: a\nY: b\r\n", 400},
        {GET "Content-Length: 1, 1\r\n", 400},
        {GET "Content-Length:\r\n", 400},
        {GET "Content-Length: 9223372036854775808\r\n", 400},
        {GET "Transfer-Encoding: chunked, chunked\r\n", 400},
        {GET "Transfer-Encoding: chunked\r\nTransfer-Encoding: gzip\r\n", 400},
        {GET "Transfer-Encoding: gzip, chunked\r\n\r\n", 501},
        {GET "Expect: much\r\n\r\n", 417},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (parse(span_of(cases[i].text)) != -cases[i].status)
            fail_msg("not %d: %s", cases[i].status, cases[i].text);
}

static ssize_t parse_padded(int line_length, int fields_length)
{
    struct buffer text = {0};
    buffer_printf(&text, "GET /%0*d HTTP/1.1\r\nHost: %0*d\r\n\r\n", line_length - 14, 0,
                  fields_length - 8, 0);
    ssize_t result = parse(buffer_span(&text));
    buffer_free(&text);
    return result;
}

static void limits_are_exact(void **state)
{
    (void)state;
    assert_int_equal(parse_padded(8192, 32768), 8192 + 32768 + 4);
    assert_int_equal(parse_padded(8193, 100), -414);
    assert_int_equal(parse_padded(100, 32769), -431);
}

static void repeated_fields_are_joined(void **state)
{
    (void)state;
    struct buffer storage = {0};
    assert_true(parse(SPAN(GET "If-Match: \"a\"\r\nRange: r\r\nif-match:\"b\"\r\n\r\n")) > 0);
    assert_true(http_join_repeated(&head, framing.repeated_fields, &storage));
    assert_span(head.fields[FIELD_IF_MATCH], "\"a\", \"b\"");
    assert_span(head.fields[FIELD_RANGE], "r");
    buffer_free(&storage);
}

static enum chunked_result decode(const char *text, size_t step, struct buffer *out)
{
    struct chunked chunked = {0};
    enum chunked_result result = CHUNKED_MORE;
    for (struct span rest = span_of(text); rest.length > 0 && result == CHUNKED_MORE;) {
        struct span part = {rest.data, rest.length < step ? rest.length : step};
        struct span content;
        result = chunked_decode(&chunked, &part, &content);
        buffer_append(out, content);
        rest = span_skip(rest, (size_t)(part.data - rest.data));
    }
    return result;
}

static void chunks_decode_at_any_split(void **state)
{
    (void)state;
    static const char *const malformed[] = {
        "\r\n",  "1\nx",     "1 \r\n",     "1\r\nxy",      "0x1\r\n",
        "1;a\n", "1;\"\r\n", "0\r\nX\r\n", "0\r\n X:\r\n", "8000000000000000\r\n",
    };
    for (size_t step = 1; step < 12; step++) {
        struct buffer out = {0};
        assert_int_equal(
            decode("3 ;a=\"\\\";\"\r\nabc\r\n00A\r\n0123456789\r\n0\r\nX: y\r\n\r\n", step, &out),
            CHUNKED_DONE);
        assert_string_equal(out.data, "abc0123456789");
        for (size_t i = 0; i < COUNT_OF(malformed); i++)
            assert_int_equal(decode(malformed[i], step, &out), CHUNKED_MALFORMED);
        buffer_free(&out);
    }
}

static void dates_are_read_in_three_forms_and_written_in_one(void **state)
{
    (void)state;
    static const char *const same[] = {"Thu, 04 Mar 2021 05:06:07 GMT",
                                       "Thursday, 04-Mar-21 05:06:07 GMT",
                                       "Thu Mar  4 05:06:07 2021"};
    static const char *const bad[] = {
        "", "Thu, 30 Feb 2021 05:06:07 GMT", "Thu, 04 Mar 2021 24:06:07 GMT",
        "Thu, 04 Mar 2021 05:06:07 UTC", "Thu, 04 Mar 2021 05:06:07 GMT; length=1"};
    time_t time;
    for (size_t i = 0; i < COUNT_OF(same); i++) {
        assert_true(http_parse_date(span_of(same[i]), &time));
        assert_int_equal(time, 1614834367);
    }
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(http_parse_date(span_of(bad[i]), &time));
    char text[HTTP_DATE_LENGTH];
    assert_span(span_between(text, put_http_date(text, 1614834367)), same[0]);
    assert_span(span_between(text, put_http_date(text, INT64_MAX)),
                "Fri, 31 Dec 9999 23:59:59 GMT");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_head_is_incomplete_until_its_last_byte),
        cmocka_unit_test(an_absolute_target_names_the_host),
        cmocka_unit_test(bad_heads_get_their_status),
        cmocka_unit_test(limits_are_exact),
        cmocka_unit_test(repeated_fields_are_joined),
        cmocka_unit_test(chunks_decode_at_any_split),
        cmocka_unit_test(dates_are_read_in_three_forms_and_written_in_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
