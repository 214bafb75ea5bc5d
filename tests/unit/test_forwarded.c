/* Networks, and what trusted proxies say about a client. */
#include "base/list.h"
#include "http/syntax/forwarded.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static struct peer peer_from(const char *text)
{
    struct peer peer = {0};
    assert_true(strcmp(text, "-") == 0 || peer_parse(span_of(text), &peer));
    return peer;
}

static void test_networks(void **state)
{
    (void)state;
    static const struct {
        const char *network, *inside, *outside;
    } cases[] = {
        {"192.0.2.7", "192.0.2.7", "192.0.2.6"},
        {"192.0.2.77/25", "192.0.2.127", "192.0.2.128"},
        {"172.16.0.0/12", "::ffff:172.31.0.1", "172.32.0.0"},
        {"::ffff:10.0.0.0/104", "10.9.9.9", "11.0.0.0"},
        {"0.0.0.0/0", "255.255.255.255", "::1"},
        {"::/0", "2001:db8::1", "-"},
        {"2001:DB8::/33", "2001:db8:7fff::1", "2001:db8:8000::1"},
        {"unix", "-", "0.0.0.0"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct cidr cidr;
        struct error error;
        assert_int_equal(cidr_parse(cases[i].network, &cidr, &error), 0);
        struct peer inside = peer_from(cases[i].inside);
        struct peer outside = peer_from(cases[i].outside);
        assert_true(cidr_list_contains(&(struct cidr_list){&cidr, 1}, &inside));
        assert_false(cidr_list_contains(&(struct cidr_list){&cidr, 1}, &outside));
    }
}

static void test_what_is_no_network(void **state)
{
    (void)state;
    static const char *const texts[] = {
        "",       "/8",          "10/8",         "10.0.0.0/",          "10.0.0.0/33", "10.0.0.0/-1",
        "::/129", "example.org", "10.0.0.0/8/8", "::ffff:10.0.0.0/95", "10.0.0.1:80"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        struct cidr cidr;
        struct error error;
        assert_int_equal(cidr_parse(texts[i], &cidr, &error), -EINVAL);
    }
}

static void test_forwarded_clients(void **state)
{
    (void)state;
    static const struct {
        const char *from, *addresses, *schemes, *client;
        bool https;
    } cases[] = {
        {"192.0.2.1", "192.0.2.7", "https", "192.0.2.1", false},
        {"10.0.0.1", NULL, NULL, "10.0.0.1", false},
        {"10.0.0.1", NULL, "HTTPS", "10.0.0.1", true},
        {"10.0.0.1", "10.9.9.9, 192.0.2.7", "https, http", "192.0.2.7", false},
        {"10.0.0.1", "192.0.2.7, 10.0.0.2", "https, http", "192.0.2.7", true},
        {"10.0.0.1", "192.0.2.7,,\t10.0.0.2 ,", "https", "192.0.2.7", true},
        {"10.0.0.1", "10.0.0.3, 10.0.0.2", "gopher", "10.0.0.3", false},
        {"10.0.0.1", "192.0.2.7:4711", NULL, "192.0.2.7", false},
        {"10.0.0.1", "[2001:db8::7]:4711", NULL, "2001:db8::7", false},
        {"10.0.0.1", "[2001:db8::7]", NULL, "2001:db8::7", false},
        {"10.0.0.1", "192.0.2.7, ::ffff:10.0.0.2", NULL, "192.0.2.7", false},
        {"10.0.0.1", "192.0.2.7, unknown, 10.0.0.2", NULL, "10.0.0.2", false},
        {"10.0.0.1", "[2001:db8::7", NULL, "10.0.0.1", false},
        {"10.0.0.1", "192.0.2.7:x", NULL, "10.0.0.1", false},
    };
    struct cidr network = {peer_from("10.0.0.0"), 8};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct http_head head = {0};
        head.fields[FIELD_FORWARDED_FOR] = span_of(cases[i].addresses);
        head.fields[FIELD_FORWARDED_PROTO] = span_of(cases[i].schemes);
        struct peer client = peer_from(cases[i].from);
        struct peer expected = peer_from(cases[i].client);
        bool https = false;
        forwarded_client(&head, &(struct cidr_list){&network, 1}, &client, &https);
        assert_memory_equal(&client, &expected, sizeof client);
        assert_int_equal(https, cases[i].https);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_networks),
        cmocka_unit_test(test_what_is_no_network),
        cmocka_unit_test(test_forwarded_clients),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
