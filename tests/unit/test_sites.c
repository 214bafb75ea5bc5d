/* Building a set of sites, and the errors that name what is wrong with it. */
#include "files/pages/listing_text.h"
#include "files/site/header_rules.h"
#include "files/site/setup.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#include <cmocka.h>

static struct sites *sites;
static struct site *site;
static struct error error;

static int make_site(void **state)
{
    (void)state;
    sites = sites_new();
    return sites ? sites_add(sites, &site, &error) : -1;
}

static int drop_site(void **state)
{
    (void)state;
    sites_drop(sites);
    return 0;
}

static void assert_refused(int result, const char *cause)
{
    assert_true(result < 0);
    if (!strstr(error.text, cause))
        fail_msg("\"%s\" is not in: %s", cause, error.text);
}

static void refuses_bad_hosts(void **state)
{
    (void)state;
    static const char *const hosts[] = {"", "*", "*.", ".a", "a.*.b", "a b", "a,b", "http://a/"};
    for (size_t i = 0; i < COUNT_OF(hosts); i++)
        assert_refused(site_add_host(site, hosts[i], &error), "not a host name");
    assert_refused(site_add_host(site, "a.test:80", &error), "must not have a port");
    struct site *other = NULL;
    assert_int_equal(sites_add(sites, &other, &error), 0);
    assert_int_equal(site_add_host(other, "A.test.", &error), 0);
    assert_int_equal(site_add_host(other, "[::1]", &error), 0);
    assert_refused(site_add_host(site, "a.TEST", &error), "belongs to another site");
    assert_ptr_equal(sites_match(sites, SPAN("[::1]:443")), other);
    assert_ptr_equal(sites_match(sites, (struct span){0}), site);
}

static void refuses_bad_rules(void **state)
{
    (void)state;
    assert_refused(site_set(site, "header", "assets/* A: b", &error), "must start with / or *");
    assert_refused(site_set(site, "header", "A b", &error), "expected 'Name: value'");
    assert_refused(site_set(site, "header", "A b: c", &error), "not a header");
    assert_refused(site_set(site, "header", "A: b\r\nC: d", &error), "not a header");
    assert_refused(site_set(site, "header", "content-length: 1", &error), "set by the server");
    assert_refused(site_set(site, "header", "etag: 1", &error), "set by the server");
    assert_refused(site_set(site, "mime-type", ".tar.gz a/b", &error), "not a file extension");
    assert_refused(site_set(site, "mime-type", "md text", &error), "not a media type");
    assert_refused(site_set(site, "mime-type", "md a/b;\n", &error), "not a media type");
    assert_refused(site_set(site, "not-found", "404.html", &error), "not a path in the site");
    assert_refused(site_set(site, "fallback", "/../index.html", &error), "not a path in the site");
}

static void bounds_the_fields_of_a_response(void **state)
{
    (void)state;
    char line[9000];
    snprintf(line, sizeof line, "A: %08500d", 0);
    assert_refused(site_set(site, "header", line, &error), "longer than 8192 bytes");
    line[8000] = '\0';
    for (int count = 1; count <= 3; count++) {
        struct site_fields fields = {0};
        assert_int_equal(site_set(site, "header", line, &error), 0);
        assert_int_equal(site_fields_render(site, SPAN("/"), true, &fields),
                         count < 3 ? 0 : -E2BIG);
        buffer_free(&fields.lines);
    }
}

static void checks_roots(void **state)
{
    (void)state;
    assert_refused(sites_check(sites, &error), "has no root");
    assert_refused(site_set(site, "root", "", &error), "the value is missing");
    assert_int_equal(site_set(site, "root", "/dev/null", &error), 0);
    assert_refused(sites_check(sites, &error), "root /dev/null: Not a directory");
    assert_int_equal(site_set(site, "root", "no such folder", &error), 0);
    assert_refused(sites_check(sites, &error), "/no such folder: No such file or directory");
    assert_int_equal(site_set(site, "root", ".", &error), 0);
    assert_int_equal(sites_check(sites, &error), 0);
}

/* Each day for over 400 years, which is the calendar's whole cycle. */
static void lists_dates_as_the_c_library_does(void **state)
{
    (void)state;
    struct buffer row = {0};
    for (time_t time = 1; time < 420 * (time_t)366 * 86400; time += 86399) {
        char date[32];
        struct tm parts;
        strftime(date, sizeof date, "\"%FT%TZ\"", gmtime_r(&time, &parts));
        row.length = 0;
        listing_append_row(&row, LISTING_JSON, &(struct listing_row){"a", 0, time, false}, true);
        if (!strstr(row.data, date))
            fail_msg("%s is not in %s", date, row.data);
    }
    buffer_free(&row);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(refuses_bad_hosts, make_site, drop_site),
        cmocka_unit_test_setup_teardown(refuses_bad_rules, make_site, drop_site),
        cmocka_unit_test_setup_teardown(bounds_the_fields_of_a_response, make_site, drop_site),
        cmocka_unit_test_setup_teardown(checks_roots, make_site, drop_site),
        cmocka_unit_test(lists_dates_as_the_c_library_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
