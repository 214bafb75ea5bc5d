#include "base/list.h"
#include "net/proxy_header.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#define V2 "\r\n\r\n\0\r\nQUIT\n"
#define V4_BLOCK "\xc0\x00\x02\x07\x0a\x00\x00\x01\x30\x39\x01\xbb"
#define ZEROS_10 "\0\0\0\0\0\0\0\0\0\0"
#define V6_REST ZEROS_10 "\0\0\0\0\0\1\x30\x39\x01\xbb"
#define LONGEST_V6 "ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff"
#define LONGEST_UNKNOWN "PROXY UNKNOWN " LONGEST_V6 " " LONGEST_V6 " 65535 65535"

static const char socket_peer[] = "127.0.0.1";

/* Parses a copy of exactly this size, so that a sanitizer sees any read beyond it. */
static ssize_t parse(struct span bytes, char *client)
{
    char *copy = malloc(bytes.length + (bytes.length == 0));
    assert_non_null(copy);
    put_span(copy, bytes);
    struct peer peer = {.family = AF_INET, .bytes = {127, 0, 0, 1}};
    ssize_t result = proxy_header_parse((struct span){copy, bytes.length}, &peer);
    free(copy);
    peer_format(&peer, client);
    return result;
}

static void a_header_is_taken_only_when_whole(void **state)
{
    (void)state;
    static const struct {
        struct span header;
        const char *client;
    } cases[] = {
        {SPAN_INIT("PROXY TCP4 192.0.2.7 10.0.0.1 12345 443\r\n"), "192.0.2.7"},
        {SPAN_INIT("PROXY TCP4 0.0.0.0 255.255.255.255 0 65535\r\n"), "0.0.0.0"},
        {SPAN_INIT("PROXY TCP6 2001:DB8::7 ::1 1 2\r\n"), "2001:db8::7"},
        {SPAN_INIT("PROXY TCP6 ::ffff:192.0.2.7 ::1 1 2\r\n"), "192.0.2.7"},
        {SPAN_INIT("PROXY UNKNOWN\r\n"), socket_peer},
        {SPAN_INIT(LONGEST_UNKNOWN "\r\n"), socket_peer},
        {SPAN_INIT(V2 "\x21\x11\0\x0c" V4_BLOCK), "192.0.2.7"},
        {SPAN_INIT(V2 "\x21\x11\0\x14" V4_BLOCK "\x01\0\x02h2\x04\0\0"), "192.0.2.7"},
        {SPAN_INIT(V2 "\x21\x21\0\x24\x20\x01\x0d\xb8" ZEROS_10 "\0\x07" V6_REST), "2001:db8::7"},
        {SPAN_INIT(V2 "\x20\0\0\0"), socket_peer},
        {SPAN_INIT(V2 "\x20\x11\0\x0c" V4_BLOCK), socket_peer},
        {SPAN_INIT(V2 "\x21\0\0\x02zz"), socket_peer},
    };
    char client[INET6_ADDRSTRLEN];
    char stream[256];
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct span header = cases[i].header;
        char *end = put_span(put_span(stream, header), SPAN("GET /\r\n"));
        for (char *cut = stream; cut <= end; cut++) {
            bool whole = cut >= stream + header.length;
            assert_int_equal(parse(span_between(stream, cut), client), whole ? header.length : 0);
            assert_string_equal(client, whole ? cases[i].client : socket_peer);
        }
    }
}

static void unix_addresses_leave_the_peer_alone(void **state)
{
    (void)state;
    const char header[16 + 216] = V2 "\x21\x31\0\xd8/run/client.sock";
    char client[INET6_ADDRSTRLEN];
    assert_int_equal(parse((struct span){header, sizeof header}, client), sizeof header);
    assert_string_equal(client, socket_peer);
}

static void anything_else_is_refused(void **state)
{
    (void)state;
    static const struct span cases[] = {
        SPAN_INIT("G"),
        SPAN_INIT("POST"),
        SPAN_INIT("\x16\x03\x01"),
        SPAN_INIT("\r\nGET"),
        SPAN_INIT("proxy UNKNOWN\r\n"),
        SPAN_INIT("PROXY \n"),
        SPAN_INIT("PROXY \r\n"),
        SPAN_INIT("PROXY UNKNOWN\n"),
        SPAN_INIT("PROXY UNKNOWNS\r\n"),
        SPAN_INIT(LONGEST_UNKNOWN "5\r"),
        SPAN_INIT("PROXY TCP4\r\n"),
        SPAN_INIT("PROXY UDP4 192.0.2.7 10.0.0.1 1 2\r\n"),
        SPAN_INIT("PROXY TCP4  192.0.2.7 10.0.0.1 1 2\r\n"),
        SPAN_INIT("PROXY TCP4 192.0.2.7 10.0.0.1 1\r\n"),
        SPAN_INIT("PROXY TCP4 192.0.2.7 10.0.0.1 1 2 \r\n"),
        SPAN_INIT("PROXY TCP4 192.0.2.7 10.0.0.1 01 2\r\n"),
        SPAN_INIT("PROXY TCP4 192.0.2.7 10.0.0.1 1 65536\r\n"),
        SPAN_INIT("PROXY TCP4 192.0.2.7 10.0.0.1 +1 2\r\n"),
        SPAN_INIT("PROXY TCP4 192.0.02.7 10.0.0.1 1 2\r\n"),
        SPAN_INIT("PROXY TCP4 192.0.2.7\0x 10.0.0.1 1 2\r\n"),
        SPAN_INIT("PROXY TCP4 192.0.2.7 ::1 1 2\r\n"),
        SPAN_INIT("PROXY TCP6 192.0.2.7 ::1 1 2\r\n"),
        SPAN_INIT(V2 "\x11\x11\0\x0c"),
        SPAN_INIT(V2 "\x22\x11\0\x0c"),
        SPAN_INIT(V2 "\x21\x41\0\x0c"),
        SPAN_INIT(V2 "\x21\x13\0\x0c"),
        SPAN_INIT(V2 "\x21\x11\x0f\xf1"),
        SPAN_INIT(V2 "\x21\x21\0\x0c" V4_BLOCK),
        SPAN_INIT(V2 "\x21\x11\0\x0e" V4_BLOCK "\x04\0"),
        SPAN_INIT(V2 "\x21\x11\0\x10" V4_BLOCK "\x01\0\x02h"),
    };
    char client[INET6_ADDRSTRLEN];
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        if (parse(cases[i], client) != -EPROTO)
            fail_msg("case %zu was not refused", i);
        assert_string_equal(client, socket_peer);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_header_is_taken_only_when_whole),
        cmocka_unit_test(unix_addresses_leave_the_peer_alone),
        cmocka_unit_test(anything_else_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
