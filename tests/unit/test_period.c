#include "base/period.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <time.h>

#include <cmocka.h>

/* Central European time, spelled out so that no zone database is needed. */
#define ZONE "CET-1CEST,M3.5.0,M10.5.0/3"
#define WINTER_AFTERNOON "2027-01-02T13:30:00Z" /* 14:30 there */

static int64_t instant(const char *utc)
{
    if (!utc)
        return -1;
    struct tm fields = {0};
    const char *rest = strptime(utc, "%Y-%m-%dT%H:%M:%S", &fields);
    assert_non_null(rest);
    return (int64_t)timegm(&fields) * 1000 + (*rest == '.' ? strtol(rest + 1, NULL, 10) : 0);
}

static void expect(const char *now, const char *since, const char *until, const char *from,
                   const char *to)
{
    struct period period;
    struct error error = {""};
    if (period_parse(since, until, instant(now), &period, &error) < 0)
        fail_msg("%s", error.text);
    assert_int_equal(period.since, instant(from));
    assert_int_equal(period.until, instant(to));
}

static void each_form_names_its_instant(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {NULL, NULL},
        {"now", WINTER_AFTERNOON},
        {"14:00", "2027-01-02T13:00:00Z"},
        {" 9:05:30.25 ", "2027-01-02T08:05:30.250Z"},
        {"14:30", WINTER_AFTERNOON},
        {"14:31", "2027-01-01T13:31:00Z"},
        {"10m", "2027-01-02T13:20:00Z"},
        {"1.5 min", "2027-01-02T13:28:30Z"},
        {"-90S", "2027-01-02T13:28:30Z"},
        {"1d1h30m250ms", "2027-01-01T11:59:59.750Z"},
        {"999999999d", "1970-01-01T00:00:00Z"},
        {"2026-12-31", "2026-12-30T23:00:00Z"},
        {"2026-07-01 14:00", "2026-07-01T12:00:00Z"},
        {"2024-02-29t14:02:07.113999z", "2024-02-29T14:02:07.113Z"},
        {"2027-01-02T14:00:00+05:30", "2027-01-02T08:30:00Z"},
        {"2027-01-02 01:00 -0800", "2027-01-02T09:00:00Z"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        expect(WINTER_AFTERNOON, cases[i][0], NULL, cases[i][1], NULL);
}

static void until_follows_since(void **state)
{
    (void)state;
    expect(WINTER_AFTERNOON, "14:00", "15:00", "2027-01-02T13:00:00Z", "2027-01-02T14:00:59.999Z");
    expect(WINTER_AFTERNOON, "23:50", "00:10", "2027-01-01T22:50:00Z", "2027-01-01T23:10:59.999Z");
    expect(WINTER_AFTERNOON, "20:00", "21:00", "2027-01-01T19:00:00Z", "2027-01-01T20:00:59.999Z");
    expect(WINTER_AFTERNOON, "2d", "14:00", "2026-12-31T13:30:00Z", "2027-01-02T13:00:59.999Z");
    expect(WINTER_AFTERNOON, NULL, "5m", NULL, "2027-01-02T13:25:00Z");
}

static void until_takes_in_all_that_it_names(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"14:24", "2027-01-02T13:24:00Z", "2027-01-02T13:24:59.999Z"},
        {"14:24:07", "2027-01-02T13:24:07Z", "2027-01-02T13:24:07.999Z"},
        {"14:24:07.5", "2027-01-02T13:24:07.500Z", "2027-01-02T13:24:07.500Z"},
        {"2027-01-01T14:24Z", "2027-01-01T14:24:00Z", "2027-01-01T14:24:59.999Z"},
        {"2026-10-25", "2026-10-24T22:00:00Z", "2026-10-25T22:59:59.999Z"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        expect(WINTER_AFTERNOON, cases[i][0], cases[i][0], cases[i][1], cases[i][2]);
}

static void yesterday_keeps_its_own_offset(void **state)
{
    (void)state;
    expect("2027-03-28T08:00:00Z", "14:00", NULL, "2027-03-27T13:00:00Z", NULL);
}

static void nonsense_is_refused_by_name(void **state)
{
    (void)state;
    static const char *const cases[] = {
        "",           "14",         "24:00",     "14:60",         "14:0",
        "14:00:",     "14:00:00.",  "14:00 pm",  "10x",           "m",
        "10m5",       "2027-02-29", "2027-00-1", "2027-01-02T14", "2027-01-02T14:00+1",
        "9999999999d"};
    struct period period;
    struct error error;
    int64_t now = instant(WINTER_AFTERNOON);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        assert_int_equal(period_parse(NULL, cases[i], now, &period, &error), -EINVAL);
        assert_non_null(strstr(error.text, "--until: '"));
    }
    assert_int_equal(period_parse("5m", "10m", now, &period, &error), -EINVAL);
    assert_string_equal(error.text, "--until 10m is before --since 5m");
}

int main(void)
{
    setenv("TZ", ZONE, 1);
    tzset();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_form_names_its_instant),
        cmocka_unit_test(until_follows_since),
        cmocka_unit_test(until_takes_in_all_that_it_names),
        cmocka_unit_test(yesterday_keeps_its_own_offset),
        cmocka_unit_test(nonsense_is_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
