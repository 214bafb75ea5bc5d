/* The stored format, which docs/history.md describes. A change needs a new HISTORY_VERSION, and a
 * step that upgrades older files. */
#include "observe/history/database.h"

static const struct table_info {
    const char *name, *columns;
    const char *key;
    bool is_updated; /* a row in memory may be a newer form of one in the file */
} tables[] = {
    {"runs", "since INT, until INT, stopped INT, workers INT, version TEXT", "since", true},
    {"events", "until INT, event TEXT, detail TEXT", "until, event", false},
    {"samples", "step INT, worker INT, until INT, since INT, latency BLOB", "step, worker, until",
     false},
    {"rankings",
     "step INT, until INT, waited_for TEXT, kind TEXT, name TEXT, requests REAL, us INT",
     "step, until, waited_for, kind, name", false},
    {"slow_requests",
     "step INT, until INT, waited_for TEXT, rank INT, arrived INT, us INT, status INT, path TEXT, "
     "host TEXT, client TEXT, mount TEXT, handshake_us INT, loop_us INT, pool_us INT, disk_us INT, "
     "handler_us INT, send_us INT, client_us INT",
     "step, until, waited_for, rank", false},
    {"incidents",
     "id INT, run INT, since INT, until INT, ongoing INT, us INT, cause TEXT, summary TEXT, "
     "p99_us INT, slow_requests INT",
     "id", true},
    {"stalls",
     "id INT, run INT, since INT, until INT, worker INT, ongoing INT, us INT, phase TEXT, "
     "callback TEXT, callback_us INT, callbacks INT, request TEXT, cause TEXT, cpu_us INT, "
     "blocked_us INT, descheduled_us INT, throttled_us INT, stopped_us INT, "
     "delayed_requests INT, request_waited INT, phases TEXT, syscall TEXT, "
     "stack_samples INT, stack TEXT, timeline TEXT",
     "id, run", true},
    {"usual",
     "id INT, until INT, seconds INT, disk REAL, handler REAL, clients REAL, crawling REAL, "
     "slow_share REAL",
     "id", true},
    {"dropped", "what TEXT, since INT, until INT", "what, since", true},
};

static bool create_table(struct database *db, const char *schema, const struct table_info *table)
{
    struct buffer columns = {0};
    buffer_append(&columns, span_of(table->columns));
    for (int i = 0; strcmp(table->name, "samples") == 0 && i < COL_COUNT; i++)
        buffer_printf(&columns, ", %s INT", sample_columns[i].name);
    /* A stall's row is too large to be kept in its key's tree. */
    bool done =
        !columns.failed && db_execute(db, "CREATE TABLE %s.%s (%s, PRIMARY KEY (%s)) %s", schema,
                                      table->name, columns.data, table->key,
                                      strcmp(table->name, "stalls") == 0 ? "" : "WITHOUT ROWID");
    buffer_free(&columns);
    return done;
}

bool schema_create(struct database *db, const char *schema)
{
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        if (!create_table(db, schema, &tables[i]))
            return false;
    return db_execute(
        db, "CREATE INDEX %s.stalls_by_time ON stalls (until, since, us, worker, id, run)", schema);
}

static bool create_view(struct database *db, const struct table_info *table)
{
    const char *name = table->name;
    if (!db_execute(db, "DROP VIEW IF EXISTS temp.all_%s", name))
        return false;
    if (!db->attached)
        return db_execute(db, "CREATE TEMP VIEW all_%s AS SELECT * FROM main.%s", name, name);
    /* Running the view once shows that the file has the table, with the same columns. */
    return db_execute(db,
                      "CREATE TEMP VIEW all_%s AS SELECT * FROM main.%s UNION ALL "
                      "SELECT * FROM file.%s WHERE %d OR (%s) NOT IN (SELECT %s FROM main.%s);"
                      "SELECT * FROM all_%s LIMIT 1",
                      name, name, name, !table->is_updated, table->key, table->key, name, name);
}

bool schema_create_views(struct database *db)
{
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        if (!create_view(db, &tables[i]))
            return false;
    return true;
}

bool schema_move_to_file(struct database *db)
{
    bool done = db_execute(db, "BEGIN");
    for (size_t i = 0; done && i < COUNT_OF(tables); i++)
        done = db_execute(db, "INSERT OR REPLACE INTO file.%s SELECT * FROM main.%s",
                          tables[i].name, tables[i].name);
    if (!done || !db_execute(db, "COMMIT")) {
        db_execute(db, "ROLLBACK");
        return false;
    }
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        db_execute(db, "DELETE FROM main.%s", tables[i].name);
    return true;
}
