/* The diagnosis, on made-up seconds that no machine's load can change, and in a library's program.
 */
#include "observe/why/answer.h"
#include "observe/why/explain.h"
#include "observe/why/incident.h"

#include <jansson.h>
#include <phased/admin.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

/* One worker's second. Times are in ms. */
struct second_told {
    uint64_t busy, cpu, run_queue, handshake_work, lagging, throttled;
    uint64_t long_callbacks, long_calls;
    uint64_t requests, slow, each; /* so many slow ones waited that long each... */
    enum slow_wait wait;           /* ...for this */
    uint64_t stall;
    enum stall_cause stall_cause;
};

static const struct second_told light = {.busy = 20, .cpu = 20, .run_queue = 2, .requests = 500};

struct server {
    struct blame blame;
    struct detector detector;
    struct findings findings;
    struct slow_page page;
    int64_t now;
    enum why_cause cause;
};

static void live(struct server *server, const struct second_told *told)
{
    struct sample sample = {.since = server->now, .until = server->now + MS_PER_S};
    server->now = sample.until;
    uint64_t ended = (uint64_t)sample.until * NS_PER_MS;
    sample.values[COL_REQUESTS] = told->requests;
    sample.values[COL_STALLS] = told->stall > 0;
    memset(server->page.totals, 0, sizeof server->page.totals);
    server->page.totals[told->wait] = (struct slow_totals){
        told->slow * told->each * NS_PER_MS, told->slow, told->slow, told->each * NS_PER_MS, ended};
    server->page.slowest[told->wait].noted_at = ended;
    if (told->stall) {
        uint64_t ns = told->stall * NS_PER_MS;
        struct stall stall = {
            .start = ended - ns, .duration = ns, .cause = told->stall_cause, .callback = "job"};
        stall.cause_ns[stall.cause] = stall.slowest_ns = ns;
        blame_note_stall(&server->blame, &stall, ns);
    }
    struct worker_second second = {
        .length = NS_PER_S,
        .busy = told->busy * NS_PER_MS,
        .cpu = told->cpu * NS_PER_MS,
        .run_queue = told->run_queue * NS_PER_MS,
        .lagging = told->lagging * NS_PER_MS,
        .requests = told->requests,
        .mean_loop_wait = told->slow * told->each * NS_PER_MS / told->requests,
        .handshake_work = told->handshake_work * NS_PER_MS,
        .long_callbacks = told->long_callbacks * NS_PER_MS,
        .long_calls = told->long_calls,
        .page = &server->page,
    };
    struct outside outside = {.throttled = told->throttled * NS_PER_MS};
    details_clear(&server->findings.details);
    memset(server->findings.trouble, 0, sizeof server->findings.trouble);
    blame_second(&server->blame, &second, &outside, &sample, &server->findings);
    struct incident incident;
    if (detector_add(&server->detector, &sample, &server->findings, &incident))
        server->cause = incident.cause;
}

static void each_kind_of_second_gets_its_cause(void **state)
{
    (void)state;
    static const struct second_told full = {.busy = 950, .cpu = 950, .requests = 90000};
    static const struct second_told crowded = {
        .busy = 100, .cpu = 20, .run_queue = 100, .requests = 500};
    static const struct second_told some_stuck = {
        .requests = 500, .slow = 3, .each = 1000, .wait = SLOW_CLIENT};
    static const struct second_told crawling = {
        .requests = 500, .slow = 30, .each = 1000, .wait = SLOW_CRAWLING};
    static const struct second_told long_turns = {
        .busy = 950, .cpu = 950, .requests = 500, .slow = 300, .each = 7};
    // clang-format off
    const struct {
        const char *story;
        const struct second_told *before; /* for ten seconds; NULL for none */
        int64_t seconds;
        struct second_told told;
        enum why_cause cause;
    } cases[] = {
        {"a surge", &light, 4,
         {.busy = 990, .cpu = 900, .run_queue = 90, .requests = 90000, .slow = 90000, .each = 40}, WHY_OVERLOAD},
        {"a surge from the start, sharing a CPU with its client", NULL, 4,
         {.busy = 990, .cpu = 500, .run_queue = 490, .requests = 50000, .slow = 50000, .each = 40}, WHY_OVERLOAD},
        {"a surge on a machine that was always busy", &crowded, 4,
         {.busy = 990, .cpu = 170, .run_queue = 820, .requests = 9000, .slow = 9000, .each = 90}, WHY_OVERLOAD},
        {"bursts", &light, 4,
         {.busy = 450, .cpu = 350, .run_queue = 200, .lagging = 400, .requests = 30000, .slow = 25000, .each = 30}, WHY_OVERLOAD},
        {"a full worker loses half its CPU", &full, 4,
         {.busy = 990, .cpu = 480, .run_queue = 510, .requests = 45000, .slow = 9000, .each = 12}, WHY_DESCHEDULED},
        {"a light one is starved", &light, 4,
         {.busy = 300, .cpu = 20, .run_queue = 900, .requests = 500, .slow = 450, .each = 35}, WHY_DESCHEDULED},
        {"a quota of half a CPU", &light, 4,
         {.busy = 990, .cpu = 500, .run_queue = 500, .throttled = 500, .requests = 50000, .slow = 640, .each = 45}, WHY_THROTTLED},
        {"handshakes", &light, 4,
         {.busy = 990, .cpu = 950, .handshake_work = 800, .requests = 1500, .slow = 1000, .each = 300, .wait = SLOW_HANDSHAKE}, WHY_HANDSHAKES},
        {"handshakes with distant clients", &light, 9,
         {.busy = 60, .cpu = 60, .handshake_work = 40, .requests = 500, .slow = 100, .each = 300, .wait = SLOW_HANDSHAKE}, WHY_NONE},
        {"a short stall of a full worker", &full, 1,
         {.busy = 990, .cpu = 990, .requests = 80000, .slow = 64, .each = 120, .stall = 120}, WHY_CALLBACK},
        {"a sleep that no request met", NULL, 1,
         {.busy = 300, .requests = 1, .stall = 300, .stall_cause = CAUSE_BLOCKED}, WHY_BLOCKED},
        {"callbacks too short to be stalls", &light, 4,
         {.busy = 820, .cpu = 820, .long_callbacks = 800, .long_calls = 20, .requests = 500, .slow = 350, .each = 22}, WHY_CALLBACK},
        {"waits that a free loop does not explain", &light, 4,
         {.busy = 20, .cpu = 20, .requests = 500, .slow = 50, .each = 900}, WHY_UNKNOWN},
        {"late handlers", &light, 4,
         {.busy = 20, .cpu = 20, .requests = 500, .slow = 50, .each = 900, .wait = SLOW_HANDLER}, WHY_UNKNOWN},
        {"a disk that is a little slow", &light, 4,
         {.busy = 20, .cpu = 20, .requests = 500, .slow = 10, .each = 40, .wait = SLOW_DISK}, WHY_DISK},
        {"one slow read", &light, 1,
         {.busy = 20, .cpu = 20, .requests = 500, .slow = 1, .each = 120, .wait = SLOW_DISK}, WHY_NONE},
        {"one hiccup of the machine", &light, 1,
         {.busy = 170, .cpu = 20, .run_queue = 150, .requests = 500, .slow = 60, .each = 80, .stall = 150, .stall_cause = CAUSE_DESCHEDULED}, WHY_NONE},
        {"one client stops reading", &light, 30,
         {.requests = 500, .slow = 1, .each = 1000, .wait = SLOW_CLIENT}, WHY_NONE},
        {"three do", &light, 3, some_stuck, WHY_SLOW_CLIENTS},
        {"three always have", &some_stuck, 30, some_stuck, WHY_NONE},
        {"many begin to crawl", &light, 3, crawling, WHY_SLOW_CLIENTS},
        {"many always have", &crawling, 30, crawling, WHY_NONE},
        {"downloads have always made turns long", &long_turns, 30, long_turns, WHY_NONE},
    };
    // clang-format on
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct server *server = calloc(1, sizeof *server);
        assert_non_null(server);
        server->now = MS_PER_HOUR;
        server->cause = WHY_NONE;
        for (int second = 0; cases[i].before && second < 10; second++)
            live(server, cases[i].before);
        for (int second = 0; second < cases[i].seconds; second++)
            live(server, &cases[i].told);
        enum why_cause cause = server->cause;
        free(server);
        if (cause != cases[i].cause)
            fail_msg("%s: %s", cases[i].story, why_cause_names[cause]);
    }
}

static void clients_that_are_always_stuck_soon_become_usual(void **state)
{
    (void)state;
    static const struct second_told stuck = {
        .requests = 500, .slow = 20, .each = 1000, .wait = SLOW_CLIENT};
    for (int calm = 0; calm <= 1000; calm += 1000) {
        struct server *server = calloc(1, sizeof *server);
        assert_non_null(server);
        server->now = MS_PER_HOUR;
        for (int second = 0; second < calm + 120; second++)
            live(server, second < calm ? &light : &stuck);
        bool goes_on = server->detector.is_incident;
        free(server);
        assert_int_equal(goes_on, calm > 0);
    }
}

static void sleep_in_callback(void *arg)
{
    (void)arg;
    assert_int_equal(usleep(900 * 1000), 0);
}

static void a_library_program_keeps_a_history(void **state)
{
    (void)state;
    char folder[] = "/tmp/phased-why-XXXXXX";
    ph_loop *loop;
    ph_admin *admin;
    assert_non_null(mkdtemp(folder));
    assert_int_equal(ph_loop_new(1, &loop), 0);
    assert_int_equal(ph_admin_start(&loop, 1, "127.0.0.1:0", NULL, &admin), 0);
    assert_int_equal(ph_admin_keep_history(admin, folder), 0);
    assert_int_equal(ph_admin_capture_stacks(admin), 0);
    assert_int_equal(ph_admin_note_event(admin, "deploy", "v2 \"\xff"), 0);
    assert_int_equal(ph_set_timeout(loop, "nap", 20, sleep_in_callback, NULL, NULL), 0);
    assert_int_equal(ph_loop_run(loop), 0);
    ph_admin_stop(admin);
    ph_loop_free(loop);

    struct database *db = db_new();
    struct error error;
    struct buffer out = {0};
    struct history_question question = {.now = wall_clock_ms(), .period = {-1, -1}};
    assert_int_equal(db_read_folder(db, folder, &error), 0);
    assert_int_equal(answer_why(db, &question, &out), 0);
    json_t *json = json_loadb(out.data, out.length, JSON_REJECT_DUPLICATES, NULL);
    const char *cause;
    const char *callback;
    const char *syscall;
    const char *detail;
    if (json_unpack(json, "{s:s,s:[{s:s,s:s}],s:[{},{s:s}]}", "cause", &cause, "stalls", "callback",
                    &callback, "syscall", &syscall, "events", "detail", &detail) < 0)
        fail_msg("%s", out.data);
    assert_string_equal(cause, "blocked");
    assert_string_equal(callback, "nap");
    assert_non_null(strstr(syscall, "nanosleep"));
    assert_string_equal(detail, "v2 \"%FF");
    json_decref(json);
    db_free(db);

    out.length = 0;
    buffer_printf(&out, "%s/" HISTORY_FILE_NAME, folder);
    assert_int_equal(unlink(out.data), 0);
    assert_int_equal(rmdir(folder), 0);
    buffer_free(&out);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_kind_of_second_gets_its_cause),
        cmocka_unit_test(clients_that_are_always_stuck_soon_become_usual),
        cmocka_unit_test(a_library_program_keeps_a_history),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
