#include "observe/history/stall_rows.h"

#include "base/format.h"
#include "observe/history/coverage.h"
#include "observe/history/samples.h"

enum { DEFAULT_LIMIT = 1000 };

/* JSON from the file goes into answers as it is, so it is checked first. */
#define SELECT_STALLS                                                                              \
    "SELECT id, run, since, until, worker, ongoing, us, phase, callback, callback_us, callbacks, " \
    "request, cause, cpu_us, blocked_us, descheduled_us, throttled_us, stopped_us, "               \
    "delayed_requests, request_waited, "                                                           \
    "iif(json_valid(phases), phases, '{}'), syscall, stack_samples, "                              \
    "iif(json_valid(stack), stack, '[]')"

/* A plus keeps SQLite from going by the ids, which would read every row and not just an index. */
#define MATCHING                                                                                   \
    " FROM all_stalls WHERE until >= ?1 AND since < ?2 AND ?3 IN (worker, -1) AND +id < ?4 "

void stall_row_write(struct database *db, const struct stall_row *row)
{
    db_run(db,
           "INSERT OR REPLACE INTO main.stalls "
           "VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)",
           "iiiiiiittiittiiiiiiittitt", row->id, db->live_run, row->since, row->until, row->worker,
           (int64_t)row->in_progress, row->us, row->phase, row->callback, row->callback_us,
           row->callbacks, row->request, stall_cause_name(row->cause), row->cause_us[CAUSE_CPU],
           row->cause_us[CAUSE_BLOCKED], row->cause_us[CAUSE_DESCHEDULED],
           row->cause_us[CAUSE_THROTTLED], row->cause_us[CAUSE_STOPPED], row->delayed_requests,
           (int64_t)row->request_waited, row->phases, row->syscall, row->stack_samples, row->stack,
           row->timeline);
}

int64_t stall_rows_last_id(struct database *db)
{
    return db_number(db, "SELECT id FROM all_stalls ORDER BY id DESC LIMIT 1", "");
}

static struct stall_row read_row(const struct database *db, sqlite3_stmt *rows)
{
    struct stall_row row = {0};
    int column = 0;
    row.id = (int64_t)db_count(rows, column++);
    int64_t run = db_time(rows, column++);
    row.since = db_time(rows, column++);
    row.until = db_time(rows, column++);
    row.worker = (int64_t)db_count(rows, column++);
    row.in_progress = db_count(rows, column++);
    row.us = db_count(rows, column++);
    row.phase = db_text(rows, column++);
    row.callback = db_text(rows, column++);
    row.callback_us = db_count(rows, column++);
    row.callbacks = db_count(rows, column++);
    row.request = db_text(rows, column++);
    struct span cause_name = span_of(db_text(rows, column++));
    for (enum stall_cause cause = 0; cause < CAUSE_COUNT; cause++) {
        row.cause_us[cause] = db_count(rows, column++);
        if (span_equals(cause_name, span_of(stall_cause_name(cause))))
            row.cause = cause;
    }
    row.delayed_requests = db_count(rows, column++);
    row.request_waited = db_count(rows, column++);
    row.phases = db_text(rows, column++);
    row.syscall = db_text(rows, column++);
    row.stack_samples = db_count(rows, column++);
    row.stack = db_text(rows, column++);
    row.timeline = column < sqlite3_column_count(rows) ? db_text(rows, column) : NULL;
    row.unfinished = row.in_progress && run != db->live_run;
    return row;
}

void stall_row_format(struct buffer *out, const struct stall_row *row)
{
    format_count(out, "{\"id\":", (uint64_t)row->id);
    format_time(out, ",\"time\":", (uint64_t)row->since * NS_PER_MS);
    format_count(out, ",\"worker\":", (uint64_t)row->worker);
    format_decimal(out, ",\"ms\":", row->us, US_PER_MS);
    format_flag(out, ",\"in_progress\":", row->in_progress);
    format_flag(out, ",\"unfinished\":", row->unfinished);
    format_string(out, ",\"phase\":", row->phase);
    format_string(out, ",\"callback\":", row->callback);
    format_decimal(out, ",\"callback_ms\":", row->callback_us, US_PER_MS);
    format_count(out, ",\"callbacks\":", row->callbacks);
    format_string(out, ",\"request\":", row->request);
    format_flag(out, ",\"request_waited\":", row->request_waited);
    format_string(out, ",\"cause\":", stall_cause_name(broad_cause(row->cause)));
    format_string(out, ",\"exact_cause\":", stall_cause_name(row->cause));
    for (enum stall_cause cause = 0; cause < CAUSE_COUNT; cause++) {
        uint64_t us = 0;
        for (enum stall_cause part = 0; part < CAUSE_COUNT; part++)
            us += part == cause || broad_cause(part) == cause ? row->cause_us[part] : 0;
        buffer_printf(out, ",\"%s_ms\":", stall_cause_name(cause));
        format_decimal(out, "", us, US_PER_MS);
    }
    format_count(out, ",\"delayed_requests\":", row->delayed_requests);
    format_string(out, ",\"syscall\":", row->syscall);
    format_count(out, ",\"stack_samples\":", row->stack_samples);
    buffer_printf(out, ",\"stack\":%s,\"phases\":%s", row->stack, row->phases);
}

/* Returns how many there were. */
static int64_t visit_rows(struct database *db, sqlite3_stmt *rows, stall_visitor *visit, void *arg)
{
    int64_t count = 0;
    for (; db_next(db, rows); count++) {
        struct stall_row row = read_row(db, rows);
        visit(&row, arg);
    }
    return count;
}

bool stall_rows_find(struct database *db, int64_t id, stall_visitor *visit, void *arg)
{
    return visit_rows(db,
                      db_query(db,
                               SELECT_STALLS ", iif(json_valid(timeline), timeline, '[]') "
                                             "FROM all_stalls WHERE id = ? "
                                             "ORDER BY run DESC LIMIT 1",
                               "i", id),
                      visit, arg);
}

void stall_rows_longest(struct database *db, struct interval period, const char *cause,
                        int64_t limit, stall_visitor *visit, void *arg)
{
    visit_rows(db,
               db_query(db,
                        SELECT_STALLS " FROM all_stalls WHERE until >= ?1 AND since < ?2 AND "
                                      "(?3 IS NULL OR cause = ?3) ORDER BY us DESC LIMIT ?4",
                        "iiti", period.since, period.until, cause, limit),
               visit, arg);
}

struct listing {
    struct buffer *out;
    const struct history_question *question;
    struct interval period;
    bool any;
    int64_t oldest; /* the start of the first that was listed */
};

static void list_stall(const struct stall_row *row, void *arg)
{
    struct listing *listing = arg;
    int worker = listing->question->worker;
    if (row->until < listing->period.since || row->since >= listing->period.until ||
        (worker != ALL_WORKERS && row->worker != worker))
        return;
    format_text(listing->out, listing->any ? ",\n" : "");
    stall_row_format(listing->out, row);
    if (row->timeline)
        buffer_printf(listing->out, ",\"timeline\":%s", row->timeline);
    format_text(listing->out, "}");
    listing->oldest = listing->any ? listing->oldest : row->since;
    listing->any = true;
}

/* The samples count every stall, also those that are no longer kept. */
static uint64_t count_dropped(struct database *db, struct interval period)
{
    if (!db_has_dropped(db, "stalls", period.since, period.until))
        return 0;
    struct sample sum = {0};
    samples_sum(db, period.since, period.until, false, &sum, NULL);
    int64_t kept = db_number(db, "SELECT count(*) FROM all_stalls WHERE until BETWEEN ? AND ?",
                             "ii", sum.since, sum.until);
    return ns_between((uint64_t)kept, sum.values[COL_STALLS]);
}

/* Returns whether older ones were left out. */
static bool list_newest(struct database *db, struct listing *listing)
{
    const struct history_question *question = listing->question;
    int64_t since = listing->period.since;
    int64_t until = listing->period.until;
    int64_t worker = question->worker;
    int64_t before = question->before ? question->before : INT64_MAX;
    int64_t limit = question->limit ? question->limit : DEFAULT_LIMIT;
    int64_t left_out = db_number(db, "SELECT id" MATCHING "ORDER BY +id DESC LIMIT 1 OFFSET ?5",
                                 "iiiii", since, until, worker, before, limit);
    visit_rows(db,
               db_query(db, SELECT_STALLS MATCHING "AND +id > ?5 ORDER BY since, id", "iiiii",
                        since, until, worker, before, left_out),
               list_stall, listing);
    return left_out != 0;
}

int answer_stalls(struct database *db, const struct history_question *question, struct buffer *out)
{
    struct interval period = question_interval(question, HISTORY_KEEPS);
    int64_t first_record = db_number(db, "SELECT min(since) FROM all_runs", "");
    if (question->period.since < 0 && first_record < period.until)
        period.since = later(period.since, first_record);
    struct coverage coverage;
    coverage_read(db, period, question->now, &coverage);
    coverage_begin_answer(db, &coverage, period, out);

    struct listing listing = {.out = out, .question = question, .period = period};
    if (question->period.since < 0) /* a stall may be older than the first record */
        listing.period.since = 0;
    bool more = false;
    format_text(out, ",\"stalls\":[");
    if (question->stall)
        stall_rows_find(db, question->stall, list_stall, &listing);
    else
        more = list_newest(db, &listing);
    if (more)
        period.since = listing.oldest;
    format_flag(out, "],\"more\":", more);
    format_count(out, ",\"dropped\":", question->stall ? 0 : count_dropped(db, period));
    format_text(out, "}\n");
    return 0;
}
