/* How long the history takes to answer, with seven busy days in its file.
 * Usage: why WORKERS FOLDER
 *
 * The days are made up, and written by the daemon's own code: an incident of 20 s every ten
 * minutes, one of six hours, and a stall every 20 s. Each answer opens the file afresh, as phasectl
 * does. */
#include "../../tests/unit/history_fixture.h"
#include "base/bounds.h"
#include "observe/history/chart.h"
#include "observe/why/answer.h"

#include <inttypes.h>

enum { ROUNDS = 5, LIMIT_MS = 200, LONG_INCIDENT_HOUR = 100, LONG_INCIDENT_HOURS = 6 };

static void write_week(const char *folder, size_t workers, int64_t since)
{
    struct database *db = db_new();
    db_use_folder(db, folder);
    struct made_up_server *server = made_up_start(db, workers, since);
    for (int64_t second = 0; second < HISTORY_KEEPS / MS_PER_S; second++) {
        int64_t hour = second / STEP_HOUR - LONG_INCIDENT_HOUR;
        bool is_slow = second % 600 < 20 || (hour >= 0 && hour < LONG_INCIDENT_HOURS);
        made_up_second(server, is_slow ? 40 : 0);
        if (second % 20 == 0)
            made_up_stall(server, 50 + (uint64_t)second % 300);
        if (second % 600 == 599)
            db_flush(db);
        if (second % STEP_HOUR == STEP_HOUR - 1)
            db_prune(db, server->run.until);
    }
    printf("%zu workers: %" PRId64 " MiB, %" PRId64 " rows of samples, %" PRId64 " incidents\n",
           workers, db_bytes(db, "file") >> 20,
           db_number(db, "SELECT count(*) FROM all_samples", ""),
           db_number(db, "SELECT count(*) FROM all_incidents", ""));
    made_up_end(server);
    db_free(db);
}

/* Returns the slowest of the rounds, in ms. */
static double time_answer(const char *folder, answer_fn *answer,
                          const struct history_question *question, const char *expected)
{
    uint64_t slowest = 0;
    for (int round = 0; round < ROUNDS; round++) {
        uint64_t start = clock_now();
        struct buffer out = {0};
        struct error error = {"a wrong answer"};
        struct database *db = db_new();
        if (db_read_folder(db, folder, &error) || answer(db, question, &out) ||
            db_take_failure(db, &error) || !strstr(out.data, expected)) {
            fprintf(stderr, "%s\n%.2000s\n", error.text, out.length ? out.data : "");
            exit(EXIT_FAILURE);
        }
        db_free(db);
        buffer_free(&out);
        slowest = larger(slowest, clock_now() - start);
    }
    return (double)slowest / NS_PER_MS;
}

int main(int argc, char **argv)
{
    uint64_t workers;
    if (argc != 3 || !span_to_number(span_of(argv[1]), &workers) || workers == 0) {
        fputs("Usage: why WORKERS FOLDER\n", stderr);
        return 2;
    }
    int64_t now = wall_clock_ms();
    int64_t since = now - HISTORY_KEEPS;
    int64_t day_2 = since + MS_PER_DAY;
    int64_t long_one = since + (LONG_INCIDENT_HOUR + 1) * MS_PER_HOUR;
    int64_t calm = now - 5 * MS_PER_MINUTE;
    const char *disk = "\"cause\":\"disk\"";
    const struct {
        const char *name;
        answer_fn *answer;
        struct period period;
        bool is_moment;
        int worker;
        const char *expected;
    } cases[] = {
        {"why, no time given", answer_why, {-1, -1}, false, ALL_WORKERS, disk},
        {"why, a minute six days ago", answer_why, {day_2, day_2 + 59999}, true, ALL_WORKERS, disk},
        {"why, in a six-hour incident", answer_why, {long_one, long_one}, true, ALL_WORKERS, disk},
        {"why, a calm minute", answer_why, {calm, calm + 59999}, true, ALL_WORKERS, "\"none\""},
        {"why, all seven days", answer_why, {since, now}, false, ALL_WORKERS, disk},
        {"incidents, seven days", answer_incidents, {since, now}, false, ALL_WORKERS, disk},
        {"stalls, seven days", answer_stalls, {since, now}, false, ALL_WORKERS, "\"more\":true"},
        {"stalls, one worker's", answer_stalls, {-1, -1}, false, 0, "\"more\":true"},
        {"history, seven days", answer_history, {since, now}, false, ALL_WORKERS, "\"total\""},
        {"history, one worker's", answer_history, {since, now}, false, 0, "\"id\":0"},
    };
    write_week(argv[2], workers, since);
    int status = EXIT_SUCCESS;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct history_question question = {.now = now,
                                            .period = cases[i].period,
                                            .is_moment = cases[i].is_moment,
                                            .worker = cases[i].worker,
                                            .worker_count = workers};
        double ms = time_answer(argv[2], cases[i].answer, &question, cases[i].expected);
        printf("  %-30s %6.1f ms\n", cases[i].name, ms);
        if (cases[i].answer == answer_why && ms > LIMIT_MS)
            status = EXIT_FAILURE;
    }
    return status;
}
