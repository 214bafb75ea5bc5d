#include "http/log/access_line.h"

#include <jansson.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

static const struct timespec instant = {1798898527, 13999999};
static const struct peer client = {.family = AF_INET, .bytes = {192, 0, 2, 7}};

static ph_request sample(void)
{
    return (ph_request){
        .head = {.method_text = SPAN("GET"),
                 .target = SPAN("/a?b=c"),
                 .host = SPAN("example.com"),
                 .fields = {[FIELD_USER_AGENT] = SPAN("curl/8")},
                 .version = HTTP_1_1},
        .peer = &client,
        .secure = true,
        .status = 200,
        .content_sent = 512,
        .duration = 1236002800,
        .handshake_time = 2000000,
        .loop_wait = 700,
        .pool_wait = 700,
        .disk_time = 4000700,
        .send_time = 700,
        .client_wait = 1230000000,
    };
}

/* The caller frees it. */
static char *line_of(enum access_format format, const ph_request *request)
{
    size_t bound = access_line_bound(request);
    char *line = malloc(bound + 1);
    assert_non_null(line);
    char *end =
        put_access_line(line, &(struct access_formatter){.format = format}, request, instant);
    assert_in_range(end - line, 1, bound);
    *end = '\0';
    return line;
}

static void assert_line_has(enum access_format format, const ph_request *request, const char *part)
{
    char *line = line_of(format, request);
    if (!strstr(line, part))
        fail_msg("no %s in %s", part, line);
    free(line);
}

static void both_formats_carry_a_split_that_adds_up(void **state)
{
    (void)state;
    ph_request request = sample();
    assert_line_has(ACCESS_COMBINED, &request,
                    "192.0.2.7 - - [02/Jan/2027:14:02:07 +0000] \"GET /a?b=c HTTP/1.1\" 200 512 "
                    "\"-\" \"curl/8\" duration_ms=1234.002 loop_wait_ms=0.000 pool_wait_ms=0.001 "
                    "disk_ms=4.001 send_ms=1230.000\n");
    assert_line_has(ACCESS_JSON, &request,
                    "{\"time\":\"2027-01-02T14:02:07.013Z\",\"client\":\"192.0.2.7\","
                    "\"scheme\":\"https\",\"host\":\"example.com\",\"method\":\"GET\","
                    "\"target\":\"/a?b=c\",\"protocol\":\"HTTP/1.1\",\"status\":200,\"bytes\":512,"
                    "\"referer\":null,\"user_agent\":\"curl/8\",\"duration_ms\":1234.002,"
                    "\"loop_wait_ms\":0.000,\"pool_wait_ms\":0.001,\"disk_ms\":4.001,"
                    "\"send_ms\":1230.000,\"client_wait_ms\":1230.000,\"handshake_ms\":2.000}\n");
}

static void a_request_may_lack_its_whole_head(void **state)
{
    (void)state;
    ph_request request = {.peer = &(struct peer){.family = 0}, .status = 400};
    assert_line_has(ACCESS_COMBINED, &request, "- - - [02/Jan/2027:14:02:07 +0000] \"-\" 400 0 ");
    assert_line_has(ACCESS_JSON, &request, "\"method\":null,\"target\":null,\"protocol\":null,");
}

static void the_second_moves_on(void **state)
{
    (void)state;
    ph_request request = sample();
    struct access_formatter formatter = {.format = ACCESS_COMBINED};
    char line[1024];
    *put_access_line(line, &formatter, &request, (struct timespec){0}) = '\0';
    assert_non_null(strstr(line, "[01/Jan/1970:00:00:00 +0000]"));
    *put_access_line(line, &formatter, &request, instant) = '\0';
    assert_non_null(strstr(line, "[02/Jan/2027:14:02:07 +0000]"));
}

static void a_client_s_text_is_escaped(void **state)
{
    (void)state;
    ph_request request = sample();
    request.head.fields[FIELD_REFERER] =
        SPAN("\"\\\n\0\x7f é\xc2\x9b\xe2\x80\xa8\xc0\xaf\xed\xa0\x80\xf0\x9f");
    assert_line_has(ACCESS_COMBINED, &request, " \"\\x22\\x5C\\x0A\\x00\\x7F \\xC3\\xA9\\xC2\\x9B");
    assert_line_has(ACCESS_JSON, &request,
                    ":\"\\\"\\\\\\u000A\\u0000\\u007F é\\u009B\\u2028"
                    "\\uFFFD\\uFFFD\\uFFFD\\uFFFD\\uFFFD\\uFFFD\\uFFFD\",");
}

static void the_widest_line_fits_its_bound(void **state)
{
    (void)state;
    struct peer peer = {.family = AF_INET6};
    memset(peer.bytes, 0xff, sizeof peer.bytes);
    struct span text = SPAN("\1\1\1\1\1\1\1\1");
    ph_request request = sample();
    request.peer = &peer;
    request.head.method_text = request.head.target = request.head.host = text;
    request.head.fields[FIELD_REFERER] = request.head.fields[FIELD_USER_AGENT] = text;
    request.content_sent = request.duration = UINT64_MAX;
    request.loop_wait = request.pool_wait = request.disk_time = request.send_time = UINT64_MAX / 8;
    request.client_wait = request.handshake_time = UINT64_MAX / 8;
    assert_line_has(ACCESS_JSON, &request, "18446744073709551615");
    assert_line_has(ACCESS_COMBINED, &request, "18446744073709551615");
}

/* jansson is the judge both of the line and of whether the bytes were UTF-8. */
static void any_bytes_give_valid_json_and_valid_text_survives(void **state)
{
    (void)state;
    static const char edges[] =
        "\0\n\"\\a\x7f\x80\x8f\x90\x9f\xa0\xbf\xc0\xc2\xdf\xe0\xe2\xed\xef\xf0\xf4\xf5\xff";
    unsigned seed = 1;
    for (int round = 0; round < 20000; round++) {
        char sent[6];
        size_t length = (size_t)rand_r(&seed) % sizeof sent;
        for (size_t i = 0; i < length; i++)
            sent[i] = edges[(size_t)rand_r(&seed) % (sizeof edges - 1)];
        ph_request request = sample();
        request.head.target = (struct span){sent, length};
        char *line = line_of(ACCESS_JSON, &request);
        json_t *parsed = json_loads(line, JSON_ALLOW_NUL, NULL);
        assert_non_null(parsed);
        json_t *as_text = json_stringn(sent, length);
        if (as_text)
            assert_true(json_equal(json_object_get(parsed, "target"), as_text));
        json_decref(as_text);
        json_decref(parsed);
        free(line);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(both_formats_carry_a_split_that_adds_up),
        cmocka_unit_test(a_request_may_lack_its_whole_head),
        cmocka_unit_test(the_second_moves_on),
        cmocka_unit_test(a_client_s_text_is_escaped),
        cmocka_unit_test(the_widest_line_fits_its_bound),
        cmocka_unit_test(any_bytes_give_valid_json_and_valid_text_survives),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
