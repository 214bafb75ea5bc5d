/* The admin's parts that need no socket, and its public functions. */
#include "http/server.h"
#include "observe/admin.h"
#include "observe/guard.h"
#include "observe/observer.h"

#include <errno.h>
#include <jansson.h>
#include <stdlib.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static ph_loop *loop, *own_loop;
static struct observer *observer;
static int lines_logged;

static void count_line(int priority, const char *message, const char *const *fields)
{
    (void)priority, (void)message;
    lines_logged++;
    if (fields)
        assert_string_equal(fields[1], "STALL_WORKER=0");
}

static int make_observer(void **state)
{
    (void)state;
    lines_logged = 0;
    observer = calloc(1, sizeof *observer);
    return !observer || ph_loop_new(1, &loop) || ph_loop_new(1, &own_loop) ||
           observer_init(observer, own_loop, &loop, 1);
}

static int free_observer(void **state)
{
    (void)state;
    ph_loop_run(own_loop);
    ph_loop_free(own_loop);
    observer_destroy(observer);
    free(observer);
    ph_loop_free(loop);
    return 0;
}

static json_t *report_of(report_fn *report, const char *text)
{
    struct query query;
    struct error error;
    struct buffer out = {0};
    assert_int_equal(query_parse(span_of(text), ~0U, 1, &query, &error), 0);
    report(observer, &query, &out);
    json_t *json = json_loadb(out.data, out.length, JSON_REJECT_DUPLICATES, NULL);
    assert_non_null(json);
    buffer_free(&out);
    return json;
}

static void values_are_written_exactly(void **state)
{
    (void)state;
    struct buffer out = {0};
    format_ms(&out, "", 1050000);
    format_seconds(&out, " ", 1);
    format_seconds(&out, " ", UINT64_MAX);
    format_time(&out, " ", 1798898527113 * NS_PER_MS);
    format_string(&out, " ", "\"\\\n\xc3\xa9\xc3(\xc2\x9b\xed\xa0\x80");
    format_string(&out, " ", NULL);
    assert_string_equal(out.data, "1.05 0.000000001 18446744073.709551615 "
                                  "\"2027-01-02T14:02:07.113Z\" "
                                  "\"\\\"\\\\%0A\xc3\xa9%C3(%C2%9B%ED%A0%80\" null");
    buffer_free(&out);
}

static void any_bytes_make_a_json_string(void **state)
{
    (void)state;
    unsigned short seed[3] = {4, 5, 6};
    for (int round = 0; round < 20000; round++) {
        char text[8] = "";
        for (size_t i = 0; i + 1 < sizeof text; i++)
            text[i] = (char)(nrand48(seed) | (round % 2 ? 0x80 : 0));
        struct buffer out = {0};
        format_string(&out, "", text);
        json_t *json = json_loadb(out.data, out.length, JSON_DECODE_ANY, NULL);
        assert_true(json_is_string(json));
        json_decref(json);
        buffer_free(&out);
    }
}

static void queries_are_read_or_refused_with_the_cause(void **state)
{
    (void)state;
    struct query query;
    struct error error;
    assert_int_equal(query_parse(SPAN("window=1m30s&&_=1&since=2027-01-02T15%3A02%3A07.113+01:00&"
                                      "until=1798898600.5&worker=1&limit="),
                                 ~0U, 3, &query, &error),
                     0);
    assert_int_equal(query.window, 90 * NS_PER_S);
    assert_int_equal(query.period.since, 1798898527113);
    assert_int_equal(query.period.until, 1798898600500);
    assert_true(query.first_worker == 1 && query.end_worker == 2 && query.limit == 0);

    static const char *const bad[][2] = {
        {"window=999ms", "window"}, {"window=8d", "window"},    {"window=1.x", "window"},
        {"since=soon", "since"},    {"until=25:00", "until"},   {"since=9&until=8", "before"},
        {"worker=3", "no worker"},  {"limit=0", "limit"},       {"id=-1", "id"},
        {"id=%4", "escaped"},       {"id=1%00", "escaped"},     {"windw=1s", "windw"},
        {"at=noon", "at: 'noon'"},  {"at=5&since=4", "either"}, {"points=2001", "points"},
    };
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_int_equal(query_parse(span_of(bad[i][0]), ~0U, 3, &query, &error), -EINVAL);
        assert_non_null(strstr(error.text, bad[i][1]));
    }
    assert_int_equal(query_parse(SPAN("window=301"), QUERY_WINDOW, 3, &query, &error), -EINVAL);
}

static void the_guard_admits_only_the_operator(void **state)
{
    (void)state;
    static const struct {
        const char *host, *lines;
        enum http_method method;
        bool has_token;
        int status;
    } cases[] = {
        {"127.0.0.1:8081", "", HTTP_GET, false, 0},
        {"[::1]:9", "", HTTP_GET, false, 0},
        {"[::ffff:127.0.0.1]", "", HTTP_GET, false, 0},
        {"LocalHost", "", HTTP_GET, false, 0},
        {"", "", HTTP_GET, false, 0},
        {"localhost.example", "", HTTP_GET, false, 403},
        {"127.0.0.1.example", "", HTTP_GET, false, 403},
        {"[::2]", "", HTTP_GET, false, 403},
        {"localhost:1", "Origin: http://localhost:1\r\n", HTTP_POST, false, 0},
        {"localhost:1", "Origin: http://localhost:2\r\n", HTTP_POST, false, 403},
        {"localhost", "origin: null\r\n", HTTP_POST, false, 403},
        {"localhost", "Sec-Fetch-Site: same-site\r\n", HTTP_GET, false, 403},
        {"localhost", "Sec-Fetch-Site: cross-site\r\nSec-Fetch-Dest: document\r\n", HTTP_GET, false,
         0},
        {"localhost", "Sec-Fetch-Site: cross-site\r\nSec-Fetch-Dest: document\r\n", HTTP_POST,
         false, 403},
        {"a.example", "Authorization: bearer secret\r\n", HTTP_GET, true, 0},
        {"a.example", "Authorization: Bearer secrets\r\n", HTTP_GET, true, 401},
        {"a.example", "Authorization: Basic secret\r\n", HTTP_GET, true, 401},
        {"a.example", "Authorization: Bearer\r\n", HTTP_GET, true, 401},
        {"localhost", "", HTTP_GET, true, 401},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct http_head head = {.host = span_of(cases[i].host),
                                 .lines = span_of(cases[i].lines),
                                 .method = cases[i].method};
        struct token token = {cases[i].has_token ? strlen("secret") : 0, "secret"};
        const char *reason;
        assert_int_equal(guard_check(&head, true, &token, false, &reason), cases[i].status);
    }
}

/* Second n has a thousand requests, spread evenly up to n ms. */
static void windows_give_percentiles_within_5_percent(void **state)
{
    (void)state;
    enum { SECONDS = 400, EACH = 1000 };
    struct series *series = &observer->workers[0];
    struct http_figures *http = meter_figures(loop_meter(loop), &http_figure_table);
    for (uint64_t second = 1; second <= SECONDS; second++) {
        for (uint64_t i = 1; i <= EACH; i++)
            histogram_add(&http->duration, i * second * NS_PER_US, 1);
        series_refresh(series, loop_meter(loop)->born_at + second * NS_PER_S);
        series_tick(series, &observer->scratch);
    }
    for (uint64_t length = 1; length <= WINDOW_SECONDS_MAX; length += 23) {
        observer_total(observer, length * NS_PER_S);
        assert_int_equal((uint64_t)window_count(&observer->total, DIST_REQUEST), length * EACH);
        assert_int_equal(window_quantile(&observer->total, DIST_LAG, 1), 0);
        for (uint64_t percent = 1; percent < 100; percent += 7) {
            uint64_t us =
                window_quantile(&observer->total, DIST_REQUEST, (double)percent / 100) / NS_PER_US;
            uint64_t below_low = 0;
            uint64_t below_high = 0;
            for (uint64_t second = SECONDS - length + 1; second <= SECONDS; second++) {
                uint64_t low = us * 100 / 105 / second;
                uint64_t high = us * 100 / 95 / second;
                below_low += low < EACH ? low : EACH;
                below_high += high < EACH ? high : EACH;
            }
            assert_in_range(length * EACH * percent / 100, below_low, below_high);
        }
    }
    observer_total(observer, 1500 * NS_PER_MS);
    assert_int_equal((uint64_t)window_count(&observer->total, DIST_REQUEST), 1500);

    json_t *history = report_of(report_history, "");
    json_t *requests =
        json_object_get(json_array_get(json_object_get(history, "workers"), 0), "requests");
    assert_int_equal(json_array_size(requests), WINDOW_SECONDS_MAX);
    assert_int_equal(json_integer_value(json_array_get(requests, 0)), EACH);
    json_decref(history);
}

static void parse_reply(int status, struct buffer *body, const char *problem, void *json)
{
    (void)problem;
    assert_int_equal(status, 0);
    *(json_t **)json = json_loadb(body->data, body->length, JSON_REJECT_DUPLICATES, NULL);
}

static json_t *stored(answer_fn *answer, int64_t stall)
{
    json_t *json = NULL;
    struct history_question question = {
        .now = wall_clock_ms(), .period = {-1, -1}, .worker = ALL_WORKERS, .stall = stall};
    history_ask(observer->history, answer, &question, parse_reply, &json);
    assert_int_equal(ph_loop_run(own_loop), 0);
    assert_non_null(json);
    return json;
}

static void a_storm_keeps_the_worst_stall_and_logs_little(void **state)
{
    (void)state;
    struct meter *meter = loop_meter(loop);
    uint64_t start = clock_now() - 4 * NS_PER_S;
    recorder_add(&meter->recorder,
                 (struct trace_span){start, NS_PER_S, "worst", TRACE_CALLBACK, PH_PHASE_POLL});
    for (uint64_t i = 0; i < 2 * RECENT_STALLS_MAX; i++) {
        struct stall stall = {.start = start + i * NS_PER_US,
                              .duration = i ? NS_PER_MS : NS_PER_S,
                              .callback = "storm",
                              .request = {6, true, "GET /\xff"}};
        recent_stalls_add(&observer->stalls, 0, meter, &stall, false);
        memset(&meter->recorder, 0, sizeof meter->recorder);
    }
    assert_false(recent_stalls_settle(&observer->stalls, UINT64_MAX));
    assert_in_range(lines_logged, 11, 15);
    assert_int_equal(observer->stalls.count, RECENT_STALLS_MAX);
    assert_non_null(recent_stalls_find(&observer->stalls, 2L * RECENT_STALLS_MAX));

    json_t *json = stored(answer_stalls, 1);
    const char *request;
    const char *name;
    assert_int_equal(json_unpack(json, "{s:[{s:s,s:[{s:s}!]}!]}", "stalls", "request", &request,
                                 "timeline", "name", &name),
                     0);
    assert_string_equal(request, "GET /%FF...");
    assert_string_equal(name, "worst");
    json_decref(json);
    json = stored(answer_trace, 1);
    assert_int_equal(json_unpack(json, "{s:[{},{s:s}]}", "traceEvents", "name", &name), 0);
    assert_string_equal(name, "worst");
    json_decref(json);
    json_decref(report_of(report_trace, ""));
    json_decref(report_of(report_stats, ""));
}

static void the_public_functions_check_their_input(void **state)
{
    (void)state;
    ph_admin *admin;
    ph_admin *second;
    assert_int_equal(ph_admin_start(&loop, 0, "127.0.0.1:0", NULL, &admin), -EINVAL);
    assert_int_equal(ph_admin_start(&loop, 1, "nonsense", NULL, &admin), -EINVAL);
    assert_int_equal(ph_admin_start(&loop, 1, "127.0.0.1:0", "", &admin), -EINVAL);
    assert_int_equal(ph_admin_start(&loop, 1, "0.0.0.0:0", NULL, &admin), -EPERM);
    assert_int_equal(ph_admin_start(&loop, 1, "127.0.0.1:0", NULL, &admin), 0);
    assert_int_not_equal(ph_admin_port(admin), 0);
    assert_int_equal(ph_admin_start(&loop, 1, "127.0.0.1:0", NULL, &second), -EBUSY);
    assert_int_equal(ph_admin_keep_history(admin, ""), -EINVAL);
    assert_int_equal(ph_admin_note_event(admin, NULL, NULL), -EINVAL);
    assert_int_equal(ph_admin_capture_stacks(admin), 0);
    assert_int_equal(ph_admin_capture_stacks(admin), -EALREADY);
    ph_admin_set_limits(admin, 7, 0);
    assert_int_equal(observer_threshold(observer), 7 * NS_PER_MS);
    assert_int_equal(admin_summarize(admin).blocked_workers, 0);
    ph_admin_stop(admin);
    ph_admin_stop(NULL);
}

#define WITH_OBSERVER(test) cmocka_unit_test_setup_teardown(test, make_observer, free_observer)

int main(void)
{
    log_set_sink(count_line);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_are_written_exactly),
        cmocka_unit_test(any_bytes_make_a_json_string),
        cmocka_unit_test(queries_are_read_or_refused_with_the_cause),
        cmocka_unit_test(the_guard_admits_only_the_operator),
        WITH_OBSERVER(windows_give_percentiles_within_5_percent),
        WITH_OBSERVER(a_storm_keeps_the_worst_stall_and_logs_little),
        WITH_OBSERVER(the_public_functions_check_their_input),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
