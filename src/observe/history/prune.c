/* Keeping the history within its limits. Detail goes before time does: past the cap on size, the
 * oldest seconds are dropped and their minutes remain. Stalls and incidents have a limit of their
 * own, and the hour that has most of them gives up its smaller half, so that a burst can only push
 * out itself. */
#include "observe/history/samples.h"

/* In the order in which they are given up. */
static const struct layer {
    const char *name; /* in the table `dropped` */
    const char *condition;
    int step;
    bool has_details;
    int64_t always_kept;
} layers[] = {
    {DROPPED_QUIET_SECONDS, "worker = -1 AND NOT notable", STEP_SECOND, false, MS_PER_HOUR},
    {DROPPED_WORKER_MINUTES, "worker >= 0", STEP_MINUTE, false, MS_PER_HOUR},
    {DROPPED_SECONDS, "worker = -1", STEP_SECOND, true, 10 * MS_PER_MINUTE},
    {DROPPED_MINUTES, "worker = -1", STEP_MINUTE, true, MS_PER_HOUR},
};

/* Runs a query that is made with sqlite3_mprintf, and frees it. */
static int64_t number_from(struct database *db, char *sql, int64_t first, int64_t second)
{
    int64_t number = db_number(db, sql, "ii", first, second);
    sqlite3_free(sql);
    return number;
}

int64_t db_bytes(struct database *db, const char *schema)
{
    return number_from(db, sqlite3_mprintf("PRAGMA %s.page_size", schema), 0, 0) *
           (number_from(db, sqlite3_mprintf("PRAGMA %s.page_count", schema), 0, 0) -
            number_from(db, sqlite3_mprintf("PRAGMA %s.freelist_count", schema), 0, 0));
}

static void drop_details(struct database *db, const char *schema, int step, int64_t until)
{
    db_execute(db,
               "DELETE FROM %s.rankings WHERE step = %d AND until <= %lld;"
               "DELETE FROM %s.slow_requests WHERE step = %d AND until <= %lld",
               schema, step, (long long)until, schema, step, (long long)until);
}

/* Drops the layer's oldest hour. Returns false if it has nothing to give. */
static bool drop_oldest(struct database *db, const char *schema, const struct layer *layer,
                        int64_t now)
{
    int64_t oldest = number_from(
        db,
        sqlite3_mprintf("SELECT since FROM %s.samples WHERE step = %d AND %s AND until <= ?1 "
                        "ORDER BY worker, until LIMIT 1",
                        schema, layer->step, layer->condition),
        now - layer->always_kept, 0);
    if (!oldest)
        return false;
    int64_t until = earlier(oldest + MS_PER_HOUR, now - layer->always_kept);
    db_execute(db, "DELETE FROM %s.samples WHERE step = %d AND %s AND until <= %lld", schema,
               layer->step, layer->condition, (long long)until);
    if (sqlite3_changes(db->handle) == 0) { /* the oldest row is longer than an hour */
        until = now - layer->always_kept;
        db_execute(db, "DELETE FROM %s.samples WHERE step = %d AND %s AND since <= %lld", schema,
                   layer->step, layer->condition, (long long)oldest);
    }
    if (layer->has_details)
        drop_details(db, schema, layer->step, until);
    return db_execute(db, "INSERT OR REPLACE INTO %s.dropped VALUES (%Q, %lld, %lld)", schema,
                      layer->name, (long long)oldest, (long long)until) &&
           !db->failure;
}

static void thin(struct database *db, const char *schema, const char *table, const char *key,
                 int64_t limit)
{
    while (!db->failure &&
           number_from(db, sqlite3_mprintf("SELECT count(*) FROM %s.%s", schema, table), 0, 0) >
               limit) {
        long long since =
            MS_PER_HOUR * number_from(db,
                                      sqlite3_mprintf("SELECT until / ?1 FROM %s.%s GROUP BY 1 "
                                                      "ORDER BY count(*) DESC, 1 LIMIT 1",
                                                      schema, table),
                                      MS_PER_HOUR, 0);
        long long until = since + MS_PER_HOUR - 1;
        db_execute(db,
                   "WITH hour AS (SELECT %s, us FROM %s.%s WHERE until BETWEEN %lld AND %lld) "
                   "DELETE FROM %s.%s WHERE (%s) IN (SELECT %s FROM hour ORDER BY us, 1 "
                   "LIMIT (SELECT (count(*) + 1) / 2 FROM hour))",
                   key, schema, table, since, until, schema, table, key, key);
        if (sqlite3_changes(db->handle) == 0)
            return;
        db_execute(db, "INSERT OR REPLACE INTO %s.dropped VALUES (%Q, %lld, %lld)", schema, table,
                   since, until);
    }
}

static void expire(struct database *db, const char *schema, int64_t until)
{
    static const char *const tables[] = {"runs",   "events", "incidents",
                                         "stalls", "usual",  "dropped"};
    static const int steps[] = {STEP_SECOND, STEP_MINUTE, STEP_HOUR};
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        db_execute(db, "DELETE FROM %s.%s WHERE until <= %lld", schema, tables[i],
                   (long long)until);
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        /* Naming each worker lets the key find the old rows. */
        db_execute(db,
                   "WITH RECURSIVE each (n) AS (SELECT -1 UNION ALL SELECT n + 1 FROM each "
                   "WHERE n < (SELECT max(worker) FROM %s.samples WHERE step = %d)) "
                   "DELETE FROM %s.samples WHERE step = %d AND worker IN each AND until <= %lld",
                   schema, steps[i], schema, steps[i], (long long)until);
        drop_details(db, schema, steps[i], until);
    }
}

static void prune_schema(struct database *db, const char *schema, struct db_limits limits,
                         int64_t now)
{
    /* An hour more, so that a question about the last seven days finds all of them. */
    expire(db, schema, now - HISTORY_KEEPS - MS_PER_HOUR);
    thin(db, schema, "stalls", "id, run", limits.rows);
    thin(db, schema, "incidents", "id", limits.rows);
    for (size_t i = 0; i < COUNT_OF(layers); i++)
        while (db_bytes(db, schema) > limits.bytes && drop_oldest(db, schema, &layers[i], now)) {
        }
}

void db_prune(struct database *db, int64_t now)
{
    struct error error;
    prune_schema(db, "main", db->memory_limits, now);
    if (db->attached && db->file_ok)
        prune_schema(db, "file", db->file_limits, now);
    db_check(db, &error);
}
