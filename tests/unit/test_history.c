/* The history's tiers and limits, its rankings, and the recorder of slow requests. */
#include "history_fixture.h"
#include "loop/task.h"
#include "observe/history/history.h"
#include "observe/why/answer.h"

#include <jansson.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define START (INT64_C(1798898527113))

static struct database *db;
static struct made_up_server *server;

static int start_server(void **state)
{
    (void)state;
    db = db_new();
    server = made_up_start(db, 2, START);
    return 0;
}

static int end_server(void **state)
{
    (void)state;
    struct error error;
    int failure = db_take_failure(db, &error);
    made_up_end(server);
    db_free(db);
    return failure;
}

static json_t *ask(answer_fn *answer, int64_t since, int64_t until)
{
    struct buffer out = {0};
    struct history_question question = {
        .now = server->run.until, .period = {since, until}, .worker = ALL_WORKERS};
    assert_int_equal(answer(db, &question, &out), 0);
    json_t *json = json_loadb(out.data, out.length, JSON_REJECT_DUPLICATES, NULL);
    assert_non_null(json);
    buffer_free(&out);
    return json;
}

static const char *text_in(const json_t *json, const char *key)
{
    return json_string_value(json_object_get(json, key));
}

/* Also across a crash, which leaves a minute and an hour unwritten. */
static void any_period_adds_up_exactly(void **state)
{
    (void)state;
    enum { SECONDS = 9000 };
    for (int second = 0; second < SECONDS; second++) {
        if (second == 5000) {
            made_up_end(server);
            server = made_up_start(db, 2, START + second * MS_PER_S);
        }
        made_up_second(server, 0);
    }
    unsigned short seed[3] = {1, 2, 3};
    for (int round = 0; round < 100; round++) {
        int64_t first = nrand48(seed) % SECONDS;
        int64_t count = 1 + nrand48(seed) % (SECONDS - first);
        struct sample sum = {0};
        samples_sum(db, START + first * MS_PER_S, START + (first + count) * MS_PER_S, false, &sum,
                    NULL);
        assert_int_equal(sum.values[COL_REQUESTS], count * 2000);
        assert_in_range(sample_latency(&sum, 1), 1400, 1700);
    }
}

static void the_cap_takes_quiet_seconds_first_and_says_so(void **state)
{
    (void)state;
    db->memory_limits.bytes = 2L << 20;
    for (int second = 0; second < 5 * STEP_HOUR; second++)
        made_up_second(server, second >= 100 && second < 110 ? 40 : 0);
    assert_true(db_bytes(db, "main") > db->memory_limits.bytes);
    db_prune(db, server->run.until);
    assert_true(db_bytes(db, "main") <= db->memory_limits.bytes);

    struct sample sum = {0};
    samples_sum(db, START, server->run.until, false, &sum, NULL);
    assert_int_equal(sum.values[COL_REQUESTS], 5L * STEP_HOUR * 2000);
    json_t *json = ask(answer_why, START, START + 5 * MS_PER_MINUTE);
    assert_string_equal(text_in(json, "cause"), "disk");
    assert_int_equal(json_integer_value(json_object_get(json, "requests")), 10 * 2000);
    assert_int_equal(json_integer_value(json_object_get(json, "slow_requests")), 400);
    assert_string_equal(text_in(json_array_get(json_object_get(json, "paths"), 0), "path"),
                        "/archive/*");
    json_decref(json);
    json = ask(answer_why, START + 10 * MS_PER_MINUTE, START + 10 * MS_PER_MINUTE + 5000);
    assert_string_equal(text_in(json, "cause"), "none");
    assert_true(json_integer_value(json_object_get(json, "requests")) > 0);
    assert_non_null(strstr(text_in(json, "coverage_text"), "seconds were dropped"));
    json_decref(json);
}

static void a_burst_of_stalls_pushes_out_only_itself(void **state)
{
    (void)state;
    db->memory_limits.rows = 200;
    for (int hour = 0; hour < 100; hour++) {
        server->run.until += MS_PER_HOUR;
        made_up_stall(server, 51);
    }
    server->run.until += MS_PER_HOUR;
    made_up_stall(server, 900);
    for (int i = 0; i < 2000; i++)
        made_up_stall(server, 60);
    db_prune(db, server->run.until);
    assert_true(db_number(db, "SELECT count(*) FROM all_stalls", "") <= 200);
    assert_int_equal(db_number(db, "SELECT count(*) FROM all_stalls WHERE id <= 101", ""), 101);
    assert_true(db_has_dropped(db, "stalls", server->run.until - 1, server->run.until + 1));
}

static void what_is_over_a_week_old_goes(void **state)
{
    (void)state;
    for (int second = 0; second < 100; second++)
        made_up_second(server, 3);
    made_up_stall(server, 100);
    server->run.until += HISTORY_KEEPS + 2 * MS_PER_HOUR;
    run_write(db, &server->run);
    db_prune(db, server->run.until);
    assert_int_equal(
        db_number(db,
                  "SELECT (SELECT count(*) FROM samples) + (SELECT count(*) FROM stalls) "
                  "+ (SELECT count(*) FROM rankings) + (SELECT count(*) FROM incidents) "
                  "+ (SELECT count(*) FROM slow_requests)",
                  ""),
        0);
    json_t *json = ask(answer_why, START, START + 50000);
    assert_string_equal(text_in(json, "cause"), "unknown");
    assert_string_equal(text_in(json_array_get(json_object_get(json, "gaps"), 0), "reason"),
                        "dropped");
    json_decref(json);
}

static void a_record_that_ends_in_a_crash_is_not_ordinary(void **state)
{
    (void)state;
    for (int second = 0; second < 10; second++)
        made_up_second(server, 0);
    db->live_run = 0;
    server->run.until += MS_PER_HOUR; /* when it is asked */
    json_t *json = ask(answer_why, START, START + MS_PER_MINUTE);
    assert_string_equal(text_in(json, "cause"), "unknown");
    assert_non_null(strstr(text_in(json, "summary"), "crashed"));
    json_decref(json);
    json = ask(answer_why, START, START + 5000);
    assert_string_equal(text_in(json, "cause"), "none");
    json_decref(json);
}

static void a_spike_too_small_to_be_listed_is_explained_when_asked_about(void **state)
{
    (void)state;
    struct sample spike = {.since = START, .until = START + MS_PER_S};
    spike.values[COL_SLOW_TIME + WHY_DESCHEDULED] = spike.values[COL_LONGEST + FOR_LOOP] = 348000;
    struct incident incident;
    assert_false(detector_add(&server->detector, &spike, &server->findings, &incident));
    samples_write(db, STEP_SECOND, ALL_WORKERS, &spike);
    server->run.until = spike.until;
    for (int second = 0; second < 200; second++)
        made_up_second(server, 0);
    json_t *json = ask(answer_why, START, START + MS_PER_MINUTE - 1);
    assert_string_equal(text_in(json, "cause"), "descheduled");
    json_decref(json);
    json = ask(answer_why, START + MS_PER_S, START + MS_PER_MINUTE);
    assert_string_equal(text_in(json, "cause"), "none");
    json_decref(json);
}

static void an_incident_does_not_span_a_jump_of_the_clock(void **state)
{
    (void)state;
    for (int second = 0; second < 8; second++) {
        server->run.until += second == 4 ? MS_PER_HOUR : 0;
        made_up_second(server, 40);
    }
    assert_int_equal(db_number(db, "SELECT count(*) FROM incidents", ""), 2);
    assert_int_equal(db_number(db, "SELECT max(until - since) FROM incidents", ""), 4000);
}

static void store_second(struct history *history, int64_t since)
{
    struct sample sample = {.since = since, .until = since + MS_PER_S};
    history_add_sample(history, &sample, &sample, NULL);
}

static void write_old_event(struct database *into, const void *time)
{
    event_write(into, *(const int64_t *)time, "reload", NULL);
}

static void expect_text(int status, struct buffer *body, const char *problem, void *text)
{
    if (status != 0 || !strstr(body->data, text))
        fail_msg("no %s in %s", (const char *)text, status ? problem : body->data);
}

static void a_clock_that_is_wrong_for_a_while_loses_and_invents_nothing(void **state)
{
    (void)state;
    int64_t wrong = wall_clock_ms();
    int64_t right = wrong - 30 * MS_PER_DAY;
    ph_loop *loop;
    assert_int_equal(ph_loop_new(1, &loop), 0);
    struct history *history = history_new(loop, 1, right);
    history_write(history, write_old_event, &right, sizeof right);
    store_second(history, wrong);
    struct history_question question = {.now = wrong, .period = {wrong - MS_PER_HOUR, wrong - 1}};
    history_ask(history, answer_why, &question, expect_text, "\"cause\":\"unknown\"");

    store_second(history, right + MS_PER_S);
    question = (struct history_question){.now = right + MS_PER_HOUR, .period = {right, right}};
    history_ask(history, answer_why, &question, expect_text, "reload");
    question.period = (struct period){right + MS_PER_S, right + 2 * MS_PER_S - 1};
    history_ask(history, answer_why, &question, expect_text, "fully recorded");
    question.period = (struct period){right + MS_PER_MINUTE, -1};
    history_ask(history, answer_why, &question, expect_text, "\"reason\":\"not_recorded\"");
    assert_int_equal(ph_loop_run(loop), 0);
    ph_loop_free(loop);
    history_free(history);
}

static void listing_one_workers_stalls_does_not_read_the_others(void **state)
{
    (void)state;
    enum { STALLS = 2000 };
    for (int i = 0; i < STALLS; i++, server->run.until += MS_PER_S)
        made_up_stall(server, 60);
    struct buffer out = {0};
    struct history_question question = {
        .now = server->run.until, .period = {-1, -1}, .worker = 1, .limit = 101};
    int pages;
    int most;
    sqlite3_db_status(db->handle, SQLITE_DBSTATUS_CACHE_HIT, &pages, &most, true);
    assert_int_equal(answer_stalls(db, &question, &out), 0);
    sqlite3_db_status(db->handle, SQLITE_DBSTATUS_CACHE_HIT, &pages, &most, true);
    buffer_free(&out);
    assert_in_range(pages, 1, STALLS / 10);
}

static void a_flood_of_names_does_not_hide_the_worst(void **state)
{
    (void)state;
    struct ranking paths = {0};
    struct ranking clients = {0};
    unsigned short seed[3] = {7, 8, 9};
    for (int i = 0; i < 20000; i++) {
        char name[400] = "/";
        for (long at = 1, length = nrand48(seed) % 399; at < length; at++)
            name[at] = (char)(at == 9 ? '/' : 1 + nrand48(seed) % 255);
        ranking_add(&paths, OF_PATHS, name, 1, 10);
        ranking_add(&clients, OF_CLIENTS, name, 1, 10);
        if (i % 100)
            continue;
        snprintf(name, sizeof name, "/archive/%d/x", i);
        ranking_add(&paths, OF_PATHS, name, 1, 100000);
        ranking_add(&clients, OF_CLIENTS, "192.0.2.7", 1, 100000);
    }
    for (size_t i = 0; i < paths.count; i++) {
        json_t *valid_utf8 = json_string(paths.entries[i].name);
        assert_non_null(valid_utf8);
        json_decref(valid_utf8);
    }
    ranking_condense(&paths, OF_PATHS, 3);
    ranking_condense(&clients, OF_CLIENTS, 0);
    assert_string_equal(paths.entries[0].name, "/archive/*");
    assert_string_equal(clients.entries[0].name, "192.0.2.7");
    assert_true((int)paths.entries[0].requests == 200 && (int)clients.entries[0].requests == 200);
}

/* Notes a download twice a second for ten seconds, and returns the page. */
static const struct slow_page *watch_download(ph_loop *loop, uint64_t bytes_per_s, bool from_disk)
{
    struct slow_recorder *recorder = slow_recorder_of(loop_meter(loop));
    struct slow_request request = {.path = SPAN("/film.mp4?secret")};
    struct slow_progress progress = {0};
    for (int half = 1; half <= 20; half++) {
        *(from_disk ? &request.stages.disk : &request.stages.client) += NS_PER_S / 2;
        request.body_sent = request.acknowledged = 100000 + bytes_per_s * (uint64_t)half / 2;
        slow_note(recorder, &request, &progress);
    }
    return slow_collect(loop_meter(loop));
}

static void a_download_is_slow_only_if_it_hardly_moves(void **state)
{
    (void)state;
    ph_loop *loop;
    assert_int_equal(ph_loop_new(1, &loop), 0);
    const struct slow_page *page = watch_download(loop, 2000000, false);
    assert_int_equal(page->totals[SLOW_CLIENT].ns, 0);
    assert_int_equal(page->totals[SLOW_TRANSFER].ns, 10 * NS_PER_S);
    assert_int_equal(watch_download(loop, 100000, false)->totals[SLOW_CRAWLING].ns,
                     9500 * NS_PER_MS);
    page = watch_download(loop, 4000, false);
    assert_int_equal(page->totals[SLOW_CLIENT].ns, 9500 * NS_PER_MS);
    assert_int_equal(page->totals[SLOW_CLIENT].requests, 1);
    assert_string_equal(page->slowest[SLOW_CLIENT].path, "/film.mp4");
    assert_int_equal(watch_download(loop, 80000000, true)->totals[SLOW_DISK].ns, 0);
    assert_true(watch_download(loop, 500000, true)->totals[SLOW_DISK].ns > 9 * NS_PER_S);
    assert_int_equal(slow_collect(loop_meter(loop))->totals[SLOW_DISK].notes, 0);
    ph_loop_free(loop);
}

#define WITH_SERVER(test) cmocka_unit_test_setup_teardown(test, start_server, end_server)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_SERVER(any_period_adds_up_exactly),
        WITH_SERVER(the_cap_takes_quiet_seconds_first_and_says_so),
        WITH_SERVER(a_burst_of_stalls_pushes_out_only_itself),
        WITH_SERVER(what_is_over_a_week_old_goes),
        WITH_SERVER(a_record_that_ends_in_a_crash_is_not_ordinary),
        WITH_SERVER(a_spike_too_small_to_be_listed_is_explained_when_asked_about),
        WITH_SERVER(an_incident_does_not_span_a_jump_of_the_clock),
        WITH_SERVER(listing_one_workers_stalls_does_not_read_the_others),
        cmocka_unit_test(a_clock_that_is_wrong_for_a_while_loses_and_invents_nothing),
        cmocka_unit_test(a_flood_of_names_does_not_hide_the_worst),
        cmocka_unit_test(a_download_is_slow_only_if_it_hardly_moves),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
