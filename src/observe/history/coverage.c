#include "observe/history/coverage.h"

#include "base/format.h"
#include "observe/history/samples.h"

enum {
    EVENTS_LISTED = 200,
    /* A run that is still writing is at most this far ahead of its last record. */
    UNWRITTEN_MS = 5000,
};

void run_write(struct database *db, const struct run *run)
{
    db_run(db, "INSERT OR REPLACE INTO main.runs VALUES (?,?,?,?,?)", "iiiit", run->since,
           run->until, (int64_t)run->stopped, run->workers, PACKAGE_VERSION);
}

void event_write(struct database *db, int64_t time, const char *event, const char *detail)
{
    db_run(db, "INSERT OR REPLACE INTO main.events VALUES (?,?,?)", "itt", time, event, detail);
}

static void add_gap(struct coverage *coverage, struct interval whole, enum gap_reason reason,
                    bool after_crash)
{
    struct gap gap = {interval_overlap(whole, coverage->period), whole, reason, after_crash};
    if (interval_length(gap.part) == 0)
        return;
    coverage->missing[reason] += interval_length(gap.part);
    struct gap *gaps = coverage->gaps;
    struct gap *last = coverage->gap_count ? &gaps[coverage->gap_count - 1] : NULL;
    if (last && reason == GAP_DROPPED && last->reason == reason &&
        last->part.until == gap.part.since) {
        last->part.until = gap.part.until;
        return;
    }
    if (coverage->gap_count == GAPS_LISTED) {
        size_t shortest = 0;
        for (size_t i = 1; i < GAPS_LISTED; i++)
            if (interval_length(gaps[i].part) < interval_length(gaps[shortest].part))
                shortest = i;
        memmove(&gaps[shortest], &gaps[shortest + 1],
                (--coverage->gap_count - shortest) * sizeof *gaps);
    }
    gaps[coverage->gap_count++] = gap;
}

/* The parts of a run that are too old, or that could not be written. */
static void add_dropped(struct database *db, struct coverage *coverage, struct interval run,
                        int64_t oldest_kept)
{
    add_gap(coverage, (struct interval){run.since, earlier(run.until, oldest_kept)}, GAP_DROPPED,
            false);
    sqlite3_stmt *rows = db_query(db,
                                  "SELECT since, until FROM all_dropped WHERE what = ? AND "
                                  "until > ? AND since < ? ORDER BY since",
                                  "tii", DROPPED_EVERYTHING, run.since, run.until);
    run.since = later(run.since, oldest_kept);
    while (db_next(db, rows)) {
        struct interval lost = {db_time(rows, 0), db_time(rows, 1)};
        add_gap(coverage, interval_overlap(lost, run), GAP_DROPPED, false);
    }
}

void coverage_read(struct database *db, struct interval period, int64_t now,
                   struct coverage *coverage)
{
    *coverage = (struct coverage){.period = period};
    int64_t last_record = db_number(db, "SELECT max(until) FROM all_runs", "");
    int64_t oldest_kept = earlier(later(last_record, 0), now) - HISTORY_KEEPS - MS_PER_HOUR;
    int64_t covered = 0;
    bool crashed = false;
    sqlite3_stmt *rows =
        db_query(db, "SELECT since, until, stopped FROM all_runs ORDER BY since", "");
    while (db_next(db, rows)) {
        struct interval run = {db_time(rows, 0), db_time(rows, 1)};
        if (run.since == db->live_run && now - run.until < UNWRITTEN_MS)
            run.until = later(run.until, now + 1);
        add_gap(coverage, (struct interval){covered, run.since},
                covered ? GAP_DOWN : GAP_NOT_RECORDED, crashed);
        run.since = later(run.since, covered);
        if (interval_length(interval_overlap(run, period)) > 0)
            add_dropped(db, coverage, run, oldest_kept);
        covered = later(covered, run.until);
        crashed = !sqlite3_column_int(rows, 2) && db_time(rows, 0) != db->live_run;
    }
    add_gap(coverage, (struct interval){covered, INT64_MAX}, GAP_NOT_RECORDED, crashed);
    coverage->by_the_minute =
        db_has_dropped(db, DROPPED_QUIET_SECONDS, period.since, period.until) ||
        db_has_dropped(db, DROPPED_SECONDS, period.since, period.until);
}

static int64_t all_missing(const struct coverage *coverage)
{
    int64_t missing = 0;
    for (int reason = 0; reason < GAP_REASON_COUNT; reason++)
        missing += coverage->missing[reason];
    return missing;
}

bool coverage_is_none(const struct coverage *coverage)
{
    return all_missing(coverage) >= interval_length(coverage->period);
}

static void format_instant(struct buffer *out, const char *prefix, int64_t ms)
{
    format_time(out, prefix, (uint64_t)ms * NS_PER_MS);
}

void format_interval(struct buffer *out, const char *prefix, struct interval interval)
{
    format_text(out, prefix);
    format_instant(out, "\"since\":", interval.since);
    format_instant(out, ",\"until\":", later(interval.since, interval.until - 1));
}

static void write_phrase(const struct coverage *coverage, struct buffer *out)
{
    static const char *const phrases[GAP_REASON_COUNT] = {"down", "not recorded", "dropped"};
    bool is_full = all_missing(coverage) == 0;
    bool is_none = coverage_is_none(coverage);
    format_text(out, ",\"coverage_text\":\"");
    format_text(out, is_full ? "fully recorded" : is_none ? "not recorded" : "partly recorded");
    const char *separator = ": ";
    for (int reason = 0; reason < GAP_REASON_COUNT; reason++) {
        if (!coverage->missing[reason] || (is_none && reason == GAP_NOT_RECORDED))
            continue;
        buffer_printf(out, "%s%s %s", separator,
                      words_duration((uint64_t)coverage->missing[reason] * US_PER_MS).text,
                      phrases[reason]);
        separator = ", ";
    }
    format_text(out, coverage->by_the_minute
                         ? "; some seconds were dropped, and their minutes kept\""
                         : "\"");
    format_string(out, ",\"coverage\":", is_full ? "full" : is_none ? "none" : "partial");
}

/* A run that neither stopped nor is still writing crashed after its last record. */
static void write_events(struct database *db, struct interval period, struct buffer *out)
{
    sqlite3_stmt *rows = db_query(
        db,
        "SELECT * FROM (SELECT * FROM (SELECT until AS time, event, detail FROM all_events "
        "UNION ALL SELECT since, 'start', NULL FROM all_runs "
        "UNION ALL SELECT until, iif(stopped, 'stop', 'crash'), NULL FROM all_runs "
        "WHERE since != ?3) WHERE time BETWEEN ?1 AND ?2 ORDER BY time DESC LIMIT ?4) ORDER BY "
        "time",
        "iiii", period.since, period.until, db->live_run, (int64_t)EVENTS_LISTED);
    format_text(out, ",\"events\":[");
    for (const char *comma = ""; db_next(db, rows); comma = ",") {
        format_text(out, comma);
        format_instant(out, "{\"time\":", db_time(rows, 0));
        format_string(out, ",\"event\":", db_text(rows, 1));
        format_string(out, ",\"detail\":", db_text(rows, 2));
        format_text(out, "}");
    }
    format_text(out, "]");
}

void coverage_begin_answer(struct database *db, const struct coverage *coverage,
                           struct interval around, struct buffer *out)
{
    static const char *const reasons[GAP_REASON_COUNT] = {"down", "not_recorded", "dropped"};
    format_interval(out, "{", coverage->period);
    format_text(out, ",\"zone\":\"UTC\"");
    write_phrase(coverage, out);
    format_text(out, ",\"gaps\":[");
    for (size_t i = 0; i < coverage->gap_count; i++) {
        format_interval(out, i ? ",{" : "{", coverage->gaps[i].part);
        format_string(out, ",\"reason\":", reasons[coverage->gaps[i].reason]);
        format_text(out, "}");
    }
    format_text(out, "]");
    write_events(db, around, out);
}
