/* An answer starts from the incidents that overlap the question, which were found as they happened.
 * It adds up their samples and details, compares them with the calm seconds before, and has that
 * explained. Without an incident, the period's coverage decides among none, down and unknown. */
#include "observe/why/answer.h"

#include "base/format.h"
#include "observe/history/samples.h"
#include "observe/history/stall_rows.h"
#include "observe/why/explain.h"
#include "observe/why/incident.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    INCIDENTS_LISTED = 100,
    INCIDENTS_LISTED_MAX = 1000,
    INCIDENTS_ADDED_UP = 16,
    NAMES_LISTED = 5,
    PATHS_APART = 3,
    STALLS_LISTED = 3,
    /* A quicker restart is only an event, unless it is most of what was asked about. */
    OUTAGE_MS = 2000,
    /* A crash and a prompt restart leave a shorter gap than this, which any incident outranks. */
    RESTART_MS = 4000,
    /* An instant that people name is seldom exact. */
    MOMENT_SLACK_MS = 1000,
    SPIKE_MS = 250,
};

/* In a longer period, incidents have little to do with each other: only the worst is explained. */
#define RELATED_WITHIN (10 * MS_PER_MINUTE)

struct incidents {
    size_t count;
    bool more;
    struct incident *all; /* worst first */
};

static void read_incident(const struct database *db, sqlite3_stmt *row, struct incident *incident)
{
    enum { RUN = 1, SINCE, UNTIL, ONGOING, US, CAUSE, SUMMARY, P99, SLOW_REQUESTS };
    *incident = (struct incident){
        .period = {db_time(row, SINCE), db_time(row, UNTIL)},
        .ongoing = db_count(row, ONGOING) && db_time(row, RUN) == db->live_run,
        .cause = WHY_UNKNOWN,
        .slow_us = db_count(row, US),
        .p99_us = db_count(row, P99),
        .slow_requests = db_count(row, SLOW_REQUESTS),
    };
    for (enum why_cause cause = 0; cause < WHY_DOWN; cause++)
        if (span_equals(span_of(db_text(row, CAUSE)), span_of(why_cause_names[cause])))
            incident->cause = cause;
    detail_text(incident->summary, db_text(row, SUMMARY));
}

static bool is_outage(const struct gap *gap, struct interval period)
{
    return gap->reason == GAP_DOWN &&
           (gap->after_crash || interval_length(gap->part) >= OUTAGE_MS ||
            2 * interval_length(gap->part) >= interval_length(period));
}

/* As if one request had waited through it. */
static void add_outage(struct incidents *incidents, const struct gap *gap)
{
    struct incident outage = {.period = gap->whole,
                              .cause = WHY_DOWN,
                              .slow_us = (uint64_t)interval_length(gap->whole) * US_PER_MS};
    struct buffer text = {0};
    explain_outage(gap, &text);
    detail_text(outage.summary, text.failed ? NULL : text.data);
    buffer_free(&text);
    size_t at = incidents->count++;
    for (; at > 0 && incidents->all[at - 1].slow_us < outage.slow_us; at--)
        incidents->all[at] = incidents->all[at - 1];
    incidents->all[at] = outage;
}

/* Returns false without memory. */
static bool find_incidents(struct database *db, const struct coverage *coverage,
                           struct interval period, int64_t limit, struct incidents *incidents)
{
    limit = earlier(limit ? limit : INCIDENTS_LISTED, INCIDENTS_LISTED_MAX);
    *incidents =
        (struct incidents){.all = calloc((size_t)limit + 1 + GAPS_LISTED, sizeof *incidents->all)};
    if (!incidents->all)
        return false;
    sqlite3_stmt *rows = db_query(
        db, "SELECT * FROM all_incidents WHERE until > ? AND since < ? ORDER BY us DESC LIMIT ?",
        "iii", period.since, period.until, limit + 1);
    while (db_next(db, rows))
        read_incident(db, rows, &incidents->all[incidents->count++]);
    for (size_t i = 0; i < coverage->gap_count; i++)
        if (is_outage(&coverage->gaps[i], coverage->period))
            add_outage(incidents, &coverage->gaps[i]);
    incidents->more = incidents->count > (size_t)limit ||
                      db_has_dropped(db, "incidents", period.since, period.until);
    incidents->count = (size_t)earlier((int64_t)incidents->count, limit);
    return true;
}

static void write_incidents(const struct incidents *incidents, struct buffer *out)
{
    format_text(out, ",\"incidents\":[");
    for (size_t i = 0; i < incidents->count; i++) {
        const struct incident *incident = &incidents->all[i];
        format_interval(out, i ? ",\n{" : "{", incident->period);
        format_string(out, ",\"cause\":", why_cause_names[incident->cause]);
        format_string(out, ",\"summary\":", incident->summary);
        format_decimal(out, ",\"p99_ms\":", incident->p99_us, US_PER_MS);
        format_count(out, ",\"slow_requests\":", incident->slow_requests);
        format_flag(out, ",\"ongoing\":", incident->ongoing);
        format_text(out, "}");
    }
    format_flag(out, "],\"more\":", incidents->more);
    format_text(out, "}\n");
}

int answer_incidents(struct database *db, const struct history_question *question,
                     struct buffer *out)
{
    struct interval period = question_interval(question, MS_PER_DAY);
    struct coverage coverage;
    struct incidents incidents;
    coverage_read(db, period, question->now, &coverage);
    if (!find_incidents(db, &coverage, period, question->limit, &incidents))
        return -ENOMEM;
    coverage_begin_answer(db, &coverage, period, out);
    write_incidents(&incidents, out);
    free(incidents.all);
    return 0;
}

struct diagnosis {
    struct interval asked, period;
    struct coverage coverage;
    struct incidents incidents;
    struct evidence evidence;
    bool has_incident, ongoing;
    size_t cause_count;
    enum why_cause causes[WHY_COUNT];
    double shares[WHY_COUNT];  /* by cause */
    struct wait_details named; /* the paths, clients and requests that the answer names */
    struct buffer text;        /* for one sentence at a time */
};

struct baseline_reader {
    struct sample_reader reader;
    struct evidence *evidence;
};

static void add_if_calm(struct sample_reader *reader, enum step step, const struct sample *sample)
{
    (void)step;
    struct evidence *evidence = container_of(reader, struct baseline_reader, reader)->evidence;
    if (sample->values[COL_NOTABLE] == TROUBLED || !sample->values[COL_REQUESTS])
        return;
    sample_add(&evidence->before, sample);
    evidence->before_ms += sample->until - sample->since;
}

/* The last five minutes, or else the last hour. */
static void read_baseline(struct database *db, int64_t until, struct evidence *evidence)
{
    struct baseline_reader baseline = {{db, ALL_WORKERS, false, add_if_calm}, evidence};
    samples_read(&baseline.reader, STEP_SECOND, until - 5 * MS_PER_MINUTE, until);
    if (!evidence->before_ms)
        samples_read(&baseline.reader, STEP_MINUTE, until - MS_PER_HOUR, until);
}

/* Adds up the worst incidents. A moment gets the whole of one; a period gets what lies within it.
 */
static void gather_incidents(struct database *db, const struct history_question *question,
                             struct diagnosis *diagnosis)
{
    bool only_worst = question->is_moment || interval_length(diagnosis->asked) > RELATED_WITHIN;
    size_t taken = 0;
    for (size_t i = 0; i < diagnosis->incidents.count; i++) {
        const struct incident *incident = &diagnosis->incidents.all[i];
        if (incident->cause == WHY_DOWN || taken == (only_worst ? 1 : INCIDENTS_ADDED_UP))
            continue;
        struct interval part = question->is_moment
                                   ? incident->period
                                   : interval_overlap(incident->period, diagnosis->asked);
        struct evidence *evidence = &diagnosis->evidence;
        samples_sum(db, part.since, part.until, true, &evidence->sum, &evidence->details);
        diagnosis->period.since = taken ? earlier(diagnosis->period.since, part.since) : part.since;
        diagnosis->period.until = taken ? later(diagnosis->period.until, part.until) : part.until;
        diagnosis->ongoing |= incident->ongoing;
        taken++;
    }
    diagnosis->has_incident = taken > 0 && total_slow_time(&diagnosis->evidence.sum) > 0;
}

/* An outage has no slow time to compare, so it is ranked by its length. */
static void rank_outage(struct diagnosis *diagnosis, bool is_moment)
{
    struct gap *outage = &diagnosis->evidence.outage;
    for (size_t i = 0; i < diagnosis->coverage.gap_count; i++) {
        const struct gap *gap = &diagnosis->coverage.gaps[i];
        if (is_outage(gap, diagnosis->asked) &&
            interval_length(gap->part) > interval_length(outage->part))
            *outage = *gap;
    }
    if (!outage->whole.until)
        return;
    int64_t down = interval_length(outage->part);
    int64_t slow =
        diagnosis->has_incident ? later(interval_length(diagnosis->period), RESTART_MS) : 0;
    double share = (double)down / (double)(down + slow);
    for (int cause = 0; cause < WHY_DOWN; cause++)
        diagnosis->shares[cause] *= 1 - share;
    diagnosis->shares[WHY_DOWN] = share;
    size_t at = diagnosis->cause_count++;
    for (; at > 0 && diagnosis->shares[diagnosis->causes[at - 1]] < share; at--)
        diagnosis->causes[at] = diagnosis->causes[at - 1];
    diagnosis->causes[at] = WHY_DOWN;

    struct interval shown = is_moment ? outage->whole : outage->part;
    if (diagnosis->has_incident)
        shown = (struct interval){earlier(shown.since, diagnosis->period.since),
                                  later(shown.until, diagnosis->period.until)};
    if (diagnosis->has_incident || is_moment)
        diagnosis->period = shown;
}

/* They keep their own names, even where their folder is among the paths. If they are the main
 * cause, they go first. */
static void add_culprits(struct ranking *paths, struct ranking *culprits, bool go_first)
{
    ranking_condense(culprits, OF_PATHS, PATHS_APART);
    struct ranking all = *culprits;
    all.count = (size_t)earlier((int64_t)all.count, PATHS_APART);
    size_t culprit_count = all.count;
    for (const struct ranking_entry *path = paths->entries; path < paths->entries + paths->count;
         path++) {
        size_t i = 0;
        while (i < culprit_count && strcmp(all.entries[i].name, path->name) != 0)
            i++;
        if (i < culprit_count)
            all.entries[i].requests = fmax(all.entries[i].requests, path->requests);
        else if (all.count < RANKING_ENTRIES)
            all.entries[all.count++] = *path;
    }
    if (!go_first)
        ranking_sort(&all);
    *paths = all;
}

/* Each kind of wait is condensed apart, so that a second cause's names are not lost as negligible.
 */
static void gather_names(struct diagnosis *diagnosis)
{
    struct evidence *evidence = &diagnosis->evidence;
    for (enum waited_for kind = 0; kind < FOR_COUNT; kind++) {
        struct wait_details *details = &evidence->details.waits[kind];
        if (diagnosis->has_incident && wait_is_explained(&evidence->sum, kind)) {
            ranking_condense(&details->rankings[OF_PATHS], OF_PATHS, PATHS_APART);
            ranking_condense(&details->rankings[OF_CLIENTS], OF_CLIENTS, 0);
            for (int of = OF_PATHS; of <= OF_CLIENTS; of++)
                details->rankings[of].count =
                    (size_t)earlier((int64_t)details->rankings[of].count, NAMES_LISTED);
            wait_details_add(&diagnosis->named, details);
        } else if (!diagnosis->has_incident) {
            for (size_t i = 0; i < details->slowest.count; i++)
                slowest_add(&diagnosis->named.slowest, &details->slowest.records[i]);
        }
    }
    struct ranking *rankings = diagnosis->named.rankings;
    enum why_cause cause = main_cause(&evidence->sum);
    ranking_sort(&rankings[OF_PATHS]);
    ranking_sort(&rankings[OF_CLIENTS]);
    add_culprits(&rankings[OF_PATHS], &rankings[OF_CULPRITS],
                 cause == WHY_CALLBACK || cause == WHY_BLOCKED);
}

/* Whoever asks about one minute has seen something, even if it is too little to be listed. The
 * samples reach a little beyond the question, where the wait may be a listed incident's. */
static bool has_spike(struct database *db, struct interval asked, const struct sample *sum)
{
    return interval_length(asked) <= MS_PER_MINUTE + 1 && total_slow_time(sum) > 0 &&
           sum->values[COL_LONGEST + FOR_LOOP] >= SPIKE_MS * US_PER_MS &&
           sum->until - sum->since <= interval_length(asked) + 3 * MS_PER_S &&
           !db_number(db, "SELECT 1 FROM all_incidents WHERE until > ? AND since < ?", "ii",
                      sum->since, sum->until);
}

static bool diagnose(struct database *db, const struct history_question *question,
                     struct diagnosis *diagnosis)
{
    struct evidence *evidence = &diagnosis->evidence;
    struct interval searched = diagnosis->asked = question_interval(question, MS_PER_DAY);
    if (question->is_moment && interval_length(searched) <= MOMENT_SLACK_MS)
        searched = (struct interval){searched.since - MOMENT_SLACK_MS / 2,
                                     searched.until + MOMENT_SLACK_MS / 2};
    coverage_read(db, diagnosis->asked, question->now, &diagnosis->coverage);
    if (!find_incidents(db, &diagnosis->coverage, searched, question->limit, &diagnosis->incidents))
        return false;

    gather_incidents(db, question, diagnosis);
    if (!diagnosis->has_incident) {
        diagnosis->period = diagnosis->asked;
        diagnosis->ongoing = false;
        evidence->sum = (struct sample){0};
        samples_sum(db, diagnosis->asked.since, diagnosis->asked.until, false, &evidence->sum,
                    &evidence->details);
        diagnosis->has_incident = has_spike(db, diagnosis->asked, &evidence->sum);
    }
    if (diagnosis->has_incident) {
        diagnosis->cause_count = rank_causes(&evidence->sum, diagnosis->causes);
        for (int cause = 0; cause < WHY_DOWN; cause++)
            diagnosis->shares[cause] = (double)evidence->sum.values[COL_SLOW_TIME + cause] /
                                       (double)total_slow_time(&evidence->sum);
    }
    rank_outage(diagnosis, question->is_moment);
    read_baseline(db, diagnosis->period.since, evidence);
    gather_names(diagnosis);
    coverage_read(db, diagnosis->period, question->now, &diagnosis->coverage);
    return true;
}

/* Writes the sentence in `text` as a JSON string, and empties it. */
static void write_sentence(struct diagnosis *diagnosis, const char *prefix, struct buffer *out)
{
    out->failed |= diagnosis->text.failed;
    format_string(out, prefix, diagnosis->text.length ? diagnosis->text.data : "");
    diagnosis->text.length = 0;
}

static enum why_cause write_summary(struct diagnosis *diagnosis, struct buffer *out)
{
    const struct evidence *evidence = &diagnosis->evidence;
    struct buffer *text = &diagnosis->text;
    const struct coverage *coverage = &diagnosis->coverage;
    enum why_cause cause = diagnosis->cause_count ? diagnosis->causes[0] : WHY_NONE;
    if (cause == WHY_DOWN) {
        explain_outage(&evidence->outage, text);
    } else if (cause != WHY_NONE) {
        explain_summary(cause, &evidence->sum, text);
    } else if (coverage_is_none(coverage)) {
        cause = WHY_UNKNOWN;
        format_text(text, "There is no record of this period.");
    } else if (coverage->gap_count && coverage->gaps[coverage->gap_count - 1].after_crash) {
        cause = WHY_UNKNOWN;
        format_text(text, "The record ends here: the server crashed or was killed.");
    } else if (2 * coverage->missing[GAP_DROPPED] > interval_length(coverage->period)) {
        cause = WHY_UNKNOWN;
        format_text(text, "Most of this period is missing from the record.");
    } else {
        format_text(text, "Nothing out of the ordinary was recorded");
        if (evidence->sum.values[COL_STALLS])
            buffer_printf(text, ", apart from %s short stall%s",
                          words_count(evidence->sum.values[COL_STALLS]).text,
                          evidence->sum.values[COL_STALLS] == 1 ? "" : "s");
        format_text(text, ".");
    }
    format_string(out, ",\"cause\":", why_cause_names[cause]);
    write_sentence(diagnosis, ",\"summary\":", out);
    return cause;
}

static void write_causes(struct diagnosis *diagnosis, struct buffer *out)
{
    enum { SCALE = 1000 };
    format_text(out, ",\"causes\":[");
    for (size_t i = 0; i < diagnosis->cause_count; i++) {
        enum why_cause cause = diagnosis->causes[i];
        format_string(out, i ? ",{\"cause\":" : "{\"cause\":", why_cause_names[cause]);
        format_decimal(out, ",\"share\":", (uint64_t)llround(diagnosis->shares[cause] * SCALE),
                       SCALE);
        explain_evidence(cause, &diagnosis->evidence, &diagnosis->text);
        write_sentence(diagnosis, ",\"evidence\":", out);
        format_string(out, ",\"advice\":", explain_advice(cause, &diagnosis->evidence));
        format_text(out, "}");
    }
    const char *phrases[RULED_OUT_MAX];
    size_t count = diagnosis->has_incident ? explain_ruled_out(&diagnosis->evidence, phrases) : 0;
    format_text(out, "],\"ruled_out\":[");
    for (size_t i = 0; i < count; i++)
        format_string(out, i ? "," : "", phrases[i]);
    format_text(out, "]");
}

static void write_p99(const char *prefix, const struct sample *sample, struct buffer *out)
{
    if (sample->values[COL_REQUESTS])
        format_decimal(out, prefix, sample_latency(sample, 0.99), US_PER_MS);
    else
        format_string(out, prefix, NULL);
}

static void write_requests(struct diagnosis *diagnosis, struct buffer *out)
{
    const struct evidence *evidence = &diagnosis->evidence;
    uint64_t slow = diagnosis->has_incident ? requests_of_causes(&evidence->sum) : 0;
    if (evidence->sum.until)
        explain_headline(evidence, slow, &diagnosis->text);
    write_sentence(diagnosis, ",\"headline\":", out);
    write_p99(",\"p99_ms\":", &evidence->sum, out);
    write_p99(",\"baseline_p99_ms\":", &evidence->before, out);
    format_count(out, ",\"requests\":", evidence->sum.values[COL_REQUESTS]);
    format_count(out, ",\"slow_requests\":", slow);
    format_count(out, ",\"errors\":", evidence->sum.values[COL_STATUS_5XX]);
}

static void write_ranking(const char *list, const char *key, const struct ranking *ranking,
                          struct buffer *out)
{
    buffer_printf(out, ",\"%s\":[", list);
    for (size_t i = 0; i < ranking->count; i++) {
        buffer_printf(out, "%s{\"%s\":", i ? "," : "", key);
        format_string(out, "", ranking->entries[i].name);
        format_count(out, ",\"slow_requests\":", (uint64_t)llround(ranking->entries[i].requests));
        format_decimal(out, ",\"slow_ms\":", ranking->entries[i].us, US_PER_MS);
        format_text(out, "}");
    }
    format_text(out, "]");
}

static void write_slowest(const struct slowest *slowest, struct buffer *out)
{
    format_text(out, ",\"slowest\":[");
    for (size_t i = 0; i < slowest->count; i++) {
        const struct slow_record *record = &slowest->records[i];
        format_time(out, i ? ",{\"time\":" : "{\"time\":", (uint64_t)record->arrived * NS_PER_MS);
        format_string(out, ",\"path\":", record->path);
        format_string(out, ",\"host\":", text_or_null(record->host));
        format_string(out, ",\"client\":", text_or_null(record->client));
        format_string(out, ",\"mount\":", text_or_null(record->mount));
        if (record->status > 0)
            format_count(out, ",\"status\":", (uint64_t)record->status);
        else
            format_string(out, ",\"status\":", NULL);
        format_decimal(out, ",\"ms\":", record->us, US_PER_MS);
        for (int stage = 0; stage < STAGE_COUNT; stage++) {
            format_string(out, stage ? "," : ",\"stages_ms\":{", stage_names[stage]);
            format_decimal(out, ":", record->stage_us[stage], US_PER_MS);
        }
        format_text(out, "}}");
    }
    format_text(out, "]");
}

static void write_stall(const struct stall_row *row, void *arg)
{
    struct buffer *out = arg;
    format_text(out, out->length && out->data[out->length - 1] == '}' ? "," : "");
    stall_row_format(out, row);
    format_text(out, "}");
}

int answer_why(struct database *db, const struct history_question *question, struct buffer *out)
{
    struct diagnosis *diagnosis = calloc(1, sizeof *diagnosis);
    if (!diagnosis || !diagnose(db, question, diagnosis)) {
        free(diagnosis);
        return -ENOMEM;
    }
    struct interval asked = diagnosis->asked;
    struct interval period = diagnosis->period;
    struct interval around = {earlier(asked.since, period.since), later(asked.until, period.until)};
    coverage_begin_answer(db, &diagnosis->coverage, around, out);
    format_interval(out, ",\"asked\":{", asked);
    format_flag(out, "},\"ongoing\":", diagnosis->ongoing);
    enum why_cause cause = write_summary(diagnosis, out);
    write_requests(diagnosis, out);
    write_causes(diagnosis, out);
    write_ranking("paths", "path", &diagnosis->named.rankings[OF_PATHS], out);
    write_ranking("clients", "address", &diagnosis->named.rankings[OF_CLIENTS], out);
    write_slowest(&diagnosis->named.slowest, out);
    format_text(out, ",\"stalls\":[");
    const char *kind = cause == WHY_BLOCKED ? "blocked" : NULL;
    stall_rows_longest(db, period, kind, STALLS_LISTED, write_stall, out);
    format_text(out, "]");
    write_incidents(&diagnosis->incidents, out);
    buffer_free(&diagnosis->text);
    free(diagnosis->incidents.all);
    free(diagnosis);
    return 0;
}
