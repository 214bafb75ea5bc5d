#include "observe/history/samples.h"

#include "observe/history/varint.h"

#include <stdio.h>

enum { AT_UNTIL = 2, AT_SINCE, AT_LATENCY, AT_VALUES };

/* Pairs of varints: how many buckets to skip, and the count in the next. */
static size_t encode_latency(const struct sample *sample, uint8_t *out)
{
    uint8_t *end = out;
    for (size_t bucket = 0, next = 0; bucket < LATENCY_BUCKETS; bucket++) {
        if (!sample->latency[bucket])
            continue;
        end = put_varint(put_varint(end, bucket - next), sample->latency[bucket]);
        next = bucket + 1;
    }
    return (size_t)(end - out);
}

static void decode_latency(const uint8_t *in, size_t length, struct sample *sample)
{
    memset(sample->latency, 0, sizeof sample->latency);
    if (!in)
        return;
    const uint8_t *end = in + length;
    for (uint64_t bucket = 0; in < end; bucket++) {
        bucket += take_varint(&in, end);
        if (bucket >= LATENCY_BUCKETS)
            return;
        sample->latency[bucket] = take_varint(&in, end);
    }
}

void samples_write(struct database *db, enum step step, int worker, const struct sample *sample)
{
    char sql[64 + 2 * COL_COUNT];
    char *end = put_span(sql, SPAN("INSERT OR REPLACE INTO main.samples VALUES (?,?,?,?,?"));
    for (int column = 0; column < COL_COUNT; column++)
        end = put_span(end, SPAN(",?"));
    *put_span(end, SPAN(")")) = '\0';
    sqlite3_stmt *insert =
        db_query(db, sql, "iiii", (int64_t)step, (int64_t)worker, sample->until, sample->since);
    if (!insert)
        return;
    uint8_t latency[LATENCY_BUCKETS * 2 * VARINT_MAX];
    sqlite3_bind_blob(insert, AT_LATENCY + 1, latency, (int)encode_latency(sample, latency),
                      SQLITE_STATIC);
    for (int column = 0; column < COL_COUNT; column++)
        sqlite3_bind_int64(insert, AT_VALUES + column + 1, (int64_t)sample->values[column]);
    db_next(db, insert);
}

static void write_slowest(struct database *db, enum step step, int64_t until, enum waited_for kind,
                          const struct slowest *slowest)
{
    for (size_t rank = 0; rank < slowest->count; rank++) {
        const struct slow_record *record = &slowest->records[rank];
        const uint64_t *us = record->stage_us;
        db_run(db,
               "INSERT OR REPLACE INTO main.slow_requests "
               "VALUES (?,?,?,?,?,?,nullif(?,0),?,?,?,?,?,?,?,?,?,?,?)",
               "iitiiiittttiiiiiii", (int64_t)step, until, waited_for_names[kind], rank + 1,
               record->arrived, record->us, (int64_t)record->status, record->path,
               text_or_null(record->host), text_or_null(record->client),
               text_or_null(record->mount), us[STAGE_HANDSHAKE], us[STAGE_LOOP], us[STAGE_POOL],
               us[STAGE_DISK], us[STAGE_HANDLER], us[STAGE_SEND], us[STAGE_CLIENT]);
    }
}

void samples_write_details(struct database *db, enum step step, int64_t until,
                           const struct details *details)
{
    for (enum waited_for kind = 0; kind < FOR_COUNT; kind++) {
        write_slowest(db, step, until, kind, &details->waits[kind].slowest);
        for (int of = 0; of < OF_COUNT; of++) {
            const struct ranking *ranking = &details->waits[kind].rankings[of];
            for (const struct ranking_entry *entry = ranking->entries;
                 entry < ranking->entries + ranking->count; entry++)
                db_run(db, "INSERT OR REPLACE INTO main.rankings VALUES (?,?,?,?,?,?,?)", "iitttdi",
                       (int64_t)step, until, waited_for_names[kind], ranking_names[of], entry->name,
                       entry->requests, entry->us);
        }
    }
}

bool db_has_dropped(struct database *db, const char *what, int64_t since, int64_t until)
{
    return db_number(db, "SELECT 1 FROM all_dropped WHERE what = ? AND until > ? AND since < ?",
                     "tii", what, since, until);
}

static bool lacks_finer(const struct sample_reader *reader, enum step step,
                        const struct sample *sample)
{
    const char *layers[2] = {0};
    if (reader->worker != ALL_WORKERS) {
        if (step == STEP_MINUTE)
            return true;
        layers[0] = DROPPED_WORKER_MINUTES;
    } else if (step == STEP_HOUR) {
        layers[0] = DROPPED_MINUTES;
    } else {
        layers[0] = DROPPED_SECONDS;
        layers[1] = reader->only_notable ? NULL : DROPPED_QUIET_SECONDS;
    }
    for (size_t i = 0; i < COUNT_OF(layers) && layers[i]; i++)
        if (db_has_dropped(reader->db, layers[i], sample->since, sample->until))
            return true;
    return false;
}

static void read_values(sqlite3_stmt *row, struct sample *sample)
{
    for (int column = 0; column < COL_COUNT; column++)
        sample->values[column] = db_count(row, AT_VALUES + column);
    const uint8_t *latency = sqlite3_column_blob(row, AT_LATENCY);
    decode_latency(latency, (size_t)sqlite3_column_bytes(row, AT_LATENCY), sample);
}

/* Reads the rows of `step`, none coarser than `wanted` unless the finer ones are gone. */
static void read_step(struct sample_reader *reader, enum step step, enum step wanted, int64_t since,
                      int64_t until)
{
    if (since >= until)
        return;
    char sql[128];
    snprintf(
        sql, sizeof sql,
        "SELECT * FROM all_samples WHERE step = %d AND worker = ? AND until > ? ORDER BY until",
        step);
    enum step finer = step == STEP_HOUR ? STEP_MINUTE : STEP_SECOND;
    sqlite3_stmt *rows = db_query(reader->db, sql, "ii", (int64_t)reader->worker, since);
    struct sample sample;
    int64_t done = since;
    while (db_next(reader->db, rows)) {
        sample.since = db_time(rows, AT_SINCE);
        sample.until = db_time(rows, AT_UNTIL);
        if (sample.since >= until) {
            sqlite3_reset(rows);
            break;
        }
        bool fits = step <= wanted && sample.since >= since && sample.until <= until;
        if (step != STEP_SECOND && !fits && !lacks_finer(reader, step, &sample))
            continue;
        if (step != STEP_SECOND)
            read_step(reader, finer, wanted, done, sample.since);
        read_values(rows, &sample);
        reader->visit(reader, step, &sample);
        done = sample.until;
    }
    if (step != STEP_SECOND)
        read_step(reader, finer, wanted, done, until);
}

void samples_read(struct sample_reader *reader, enum step step, int64_t since, int64_t until)
{
    read_step(reader, STEP_HOUR, step, since, until);
}

static int index_of(const char *const *names, int count, const char *name)
{
    int index = 0;
    while (index < count && !(name && strcmp(names[index], name) == 0))
        index++;
    return index;
}

static void read_rankings(struct database *db, enum step step, int64_t until,
                          struct details *details)
{
    sqlite3_stmt *rows = db_query(db,
                                  "SELECT waited_for, kind, name, requests, us FROM all_rankings "
                                  "WHERE step = ? AND until = ?",
                                  "ii", (int64_t)step, until);
    while (db_next(db, rows)) {
        int kind = index_of(waited_for_names, FOR_COUNT, db_text(rows, 0));
        int of = index_of(ranking_names, OF_COUNT, db_text(rows, 1));
        double requests = sqlite3_column_double(rows, 3);
        if (kind < FOR_COUNT && of < OF_COUNT && requests >= 0 && requests < 1e15)
            ranking_add(&details->waits[kind].rankings[of], of, db_text(rows, 2), requests,
                        db_count(rows, 4));
    }
}

static void read_slowest(struct database *db, enum step step, int64_t until,
                         struct details *details)
{
    enum { KIND = 2, ARRIVED = 4, US, STATUS, PATH, HOST, CLIENT, MOUNT, STAGES };
    sqlite3_stmt *rows =
        db_query(db, "SELECT * FROM all_slow_requests WHERE step = ? AND until = ?", "ii",
                 (int64_t)step, until);
    while (db_next(db, rows)) {
        struct slow_record record = {.arrived = db_time(rows, ARRIVED),
                                     .us = db_count(rows, US),
                                     .status = sqlite3_column_int(rows, STATUS)};
        detail_text(record.path, db_text(rows, PATH));
        detail_text(record.host, db_text(rows, HOST));
        detail_text(record.client, db_text(rows, CLIENT));
        detail_text(record.mount, db_text(rows, MOUNT));
        for (int stage = 0; stage < STAGE_COUNT; stage++)
            record.stage_us[stage] = db_count(rows, STAGES + stage);
        int kind = index_of(waited_for_names, FOR_COUNT, db_text(rows, KIND));
        record.waited_for = kind;
        if (kind < FOR_COUNT)
            slowest_add(&details->waits[kind].slowest, &record);
    }
}

struct adder {
    struct sample_reader reader;
    struct sample *sum;
    struct details *details;
};

static void add_up(struct sample_reader *reader, enum step step, const struct sample *sample)
{
    struct adder *adder = container_of(reader, struct adder, reader);
    sample_add(adder->sum, sample);
    if (!adder->details || !sample->values[COL_NOTABLE])
        return;
    read_rankings(reader->db, step, sample->until, adder->details);
    read_slowest(reader->db, step, sample->until, adder->details);
}

void samples_sum(struct database *db, int64_t since, int64_t until, bool is_incident,
                 struct sample *sum, struct details *details)
{
    struct adder adder = {{db, ALL_WORKERS, is_incident, add_up}, sum, details};
    samples_read(&adder.reader, STEP_HOUR, since, until);
}
