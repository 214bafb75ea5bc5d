/* The history's SQLite database. One thread at a time uses a database, and any call may wait for a
 * disk.
 *
 * Rows are always written to tables in memory, the schema `main`. If there is a file, it is the
 * schema `file`, and db_flush moves the rows there. Queries read the views all_samples,
 * all_stalls and so on, which join the two. So a file that is missing, full or locked needs no
 * second code path: the rows stay in memory, under a cap of their own, and are still found. */
#pragma once

#include "base/buffer.h"
#include "base/log.h"
#include "observe/history/sample.h"

#include <sqlite3.h>
#include <sys/types.h>

#define HISTORY_FILE_NAME "history.db"
#define HISTORY_KEEPS (7 * MS_PER_DAY)

enum { HISTORY_VERSION = 1, HISTORY_STATEMENTS_MAX = 96 };

struct db_limits {
    int64_t bytes;
    int64_t rows; /* of stalls, and of incidents */
};

struct database {
    sqlite3 *handle;
    sqlite3_stmt *statements[HISTORY_STATEMENTS_MAX];
    size_t statement_count;
    int failure; /* the first SQLite error since db_take_failure */
    struct error failure_text;

    int64_t live_run; /* the start of the run that is still writing, or 0 */
    struct db_limits memory_limits, file_limits;

    /* For database_file.c. */
    char *folder; /* NULL without a file */
    int folder_fd;
    bool attached, file_ok;
    ino_t damaged_inode;
    uint64_t next_attempt;
    struct error complaint; /* the last one logged */
};

/* An empty database in memory. Returns NULL without memory. */
struct database *db_new(void);
void db_free(struct database *db);

/* Runs one statement with its parameters. `types` has a letter for each: i for an int64_t, d for a
 * double, t for text or NULL, which must outlast the rows. Returns it for db_next; NULL on an
 * error, which db_next accepts. A statement cannot run twice at once. */
sqlite3_stmt *db_query(struct database *db, const char *sql, const char *types, ...);
/* Steps to the next row. To leave before the end, call sqlite3_reset. */
bool db_next(struct database *db, sqlite3_stmt *rows);
/* The first column of the first row; 0 if there is none. */
int64_t db_first(struct database *db, sqlite3_stmt *rows);
#define db_number(db, ...) db_first(db, db_query(db, __VA_ARGS__))
#define db_run(db, ...) ((void)db_number(db, __VA_ARGS__))
/* Runs statements that have no parameters. It is an sqlite3_mprintf format. */
bool db_execute(struct database *db, const char *format, ...);
/* Errors are sticky: run what is needed, then ask once. Returns an SQLite code, or 0. */
int db_take_failure(struct database *db, struct error *error);

static inline const char *db_text(sqlite3_stmt *row, int column)
{
    return (const char *)sqlite3_column_text(row, column);
}

/* Never negative, and small enough to add up and to scale, whatever a file holds. */
static inline uint64_t db_count(sqlite3_stmt *row, int column)
{
    return (uint64_t)earlier(later(sqlite3_column_int64(row, column), 0), INT64_C(1) << 53);
}

static inline int64_t db_time(sqlite3_stmt *row, int column)
{
    return earlier((int64_t)db_count(row, column), INT64_MAX / (int64_t)NS_PER_MS);
}

/* schema.c */

bool schema_create(struct database *db, const char *schema);
/* Makes the views, over the file too if it is attached. */
bool schema_create_views(struct database *db);
/* Moves every row from memory to the file, or none. */
bool schema_move_to_file(struct database *db);

/* database_file.c */

/* Keeps the history in `folder` from now on. It logs what goes wrong, and tries again later. */
void db_use_folder(struct database *db, const char *folder);
/* Attaches the file in `folder` for reading only. Returns 0 or -errno. */
int db_read_folder(struct database *db, const char *folder, struct error *error);
void db_flush(struct database *db);
/* Acts on any failure: a damaged file is left alone from then on. Returns as db_take_failure. */
int db_check(struct database *db, struct error *error);

/* prune.c */

/* Drops what is over a week old, and what is past the limits. */
void db_prune(struct database *db, int64_t now);
int64_t db_bytes(struct database *db, const char *schema);
