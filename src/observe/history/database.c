#include "observe/history/database.h"

#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

enum { MIB = 1024 * 1024, LOCK_PATIENCE_MS = 100 };

static bool succeeded(struct database *db, int result)
{
    if (result == SQLITE_OK || result == SQLITE_ROW || result == SQLITE_DONE)
        return true;
    if (!db->failure) {
        db->failure = result;
        error_set(&db->failure_text, 0, "%s",
                  result == sqlite3_errcode(db->handle) ? sqlite3_errmsg(db->handle)
                                                        : sqlite3_errstr(result));
    }
    return false;
}

int db_take_failure(struct database *db, struct error *error)
{
    int failure = db->failure;
    if (failure)
        *error = db->failure_text;
    db->failure = 0;
    return failure;
}

struct database *db_new(void)
{
    struct database *db = calloc(1, sizeof *db);
    if (!db)
        return NULL;
    db->folder_fd = -1;
    db->memory_limits = (struct db_limits){16L * MIB, 2000};
    /* With the write-ahead log, and what comes between two prunings, that is under 256 MiB. */
    db->file_limits = (struct db_limits){240L * MIB, 20000};
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX;
    if (sqlite3_open_v2(":memory:", &db->handle, flags, NULL) == SQLITE_OK &&
        sqlite3_busy_timeout(db->handle, LOCK_PATIENCE_MS) == SQLITE_OK &&
        db_execute(db, "PRAGMA temp_store = MEMORY; PRAGMA trusted_schema = OFF") &&
        schema_create(db, "main") && schema_create_views(db))
        return db;
    db_free(db);
    return NULL;
}

void db_free(struct database *db)
{
    if (!db)
        return;
    for (size_t i = 0; i < db->statement_count; i++)
        sqlite3_finalize(db->statements[i]);
    sqlite3_close(db->handle);
    if (db->folder_fd >= 0)
        close(db->folder_fd);
    free(db->folder);
    free(db);
}

bool db_execute(struct database *db, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *sql = sqlite3_vmprintf(format, args);
    va_end(args);
    bool done = succeeded(db, sql ? sqlite3_exec(db->handle, sql, NULL, NULL, NULL) : SQLITE_NOMEM);
    sqlite3_free(sql);
    return done;
}

static sqlite3_stmt *prepare(struct database *db, const char *sql)
{
    for (size_t i = 0; sql && i < db->statement_count; i++)
        if (strcmp(sqlite3_sql(db->statements[i]), sql) == 0)
            return db->statements[i];
    sqlite3_stmt *statement = NULL;
    bool has_room = sql && db->statement_count < HISTORY_STATEMENTS_MAX;
    if (succeeded(db, has_room ? sqlite3_prepare_v2(db->handle, sql, -1, &statement, NULL)
                               : SQLITE_NOMEM))
        db->statements[db->statement_count++] = statement;
    return statement;
}

sqlite3_stmt *db_query(struct database *db, const char *sql, const char *types, ...)
{
    sqlite3_stmt *statement = prepare(db, sql);
    if (!statement)
        return NULL;
    va_list args;
    va_start(args, types);
    for (int i = 0; types[i]; i++) {
        if (types[i] == 'i')
            sqlite3_bind_int64(statement, i + 1, va_arg(args, int64_t));
        else if (types[i] == 'd')
            sqlite3_bind_double(statement, i + 1, va_arg(args, double));
        else
            sqlite3_bind_text(statement, i + 1, va_arg(args, const char *), -1, SQLITE_STATIC);
    }
    va_end(args);
    return statement;
}

bool db_next(struct database *db, sqlite3_stmt *rows)
{
    if (!rows)
        return false;
    int result = sqlite3_step(rows);
    if (result == SQLITE_ROW)
        return true;
    succeeded(db, result);
    sqlite3_reset(rows);
    return false;
}

int64_t db_first(struct database *db, sqlite3_stmt *rows)
{
    if (!db_next(db, rows))
        return 0;
    int64_t number = sqlite3_column_int64(rows, 0);
    sqlite3_reset(rows);
    return number;
}
