/* The history's file: attaching it, and what to do when it cannot be used. Nothing here replaces,
 * repairs or removes a file. One that is damaged, foreign or newer is left as it is, with a line in
 * the log, and the history stays in memory until the operator has moved it away. */
#include "observe/history/database.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    APPLICATION_ID = 0x50485344, /* "PHSD" */
    /* Reading a larger file whole would delay the first answers; its damage shows when it is met.
     */
    CHECKED_BYTES_MAX = 32 * 1024 * 1024,
};

#define RETRY_INTERVAL (5 * NS_PER_S)

static void complain(struct database *db, const char *problem)
{
    db->file_ok = false;
    if (strcmp(problem, db->complaint.text) == 0)
        return;
    error_set(&db->complaint, 0, "%s", problem);
    log_line(LOG_ERR, "cannot keep history in %s/" HISTORY_FILE_NAME ": %s; %s", db->folder,
             problem, "it is kept in memory for now, and the file is left as it is");
}

static void detach(struct database *db)
{
    for (size_t i = 0; i < db->statement_count; i++)
        sqlite3_reset(db->statements[i]);
    db->attached = false;
    /* Closing would otherwise copy the write-ahead log into the file. */
    sqlite3_db_config(db->handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    db_execute(db, "DETACH file");
    sqlite3_db_config(db->handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, NULL);
    schema_create_views(db);
    db->failure = 0;
}

static bool attach(struct database *db, const char *folder, const char *parameter)
{
    struct buffer uri = {0};
    buffer_append(&uri, SPAN("file:"));
    for (const char *at = folder; *at; at++)
        buffer_printf(&uri, "%%%02x", (unsigned char)*at);
    buffer_printf(&uri, "/" HISTORY_FILE_NAME "?%s", parameter);
    db->attached = !uri.failed && db_execute(db, "ATTACH %Q AS file", uri.data);
    buffer_free(&uri);
    return db->attached;
}

static int sqlite_error(struct database *db, struct error *error)
{
    return db_take_failure(db, error) ? -EIO : error_set(error, -ENOMEM, "out of memory");
}

/* Returns 0, 1 for a file with nothing in it yet, or -errno. */
static int check_format(struct database *db, struct error *error)
{
    int64_t application = db_number(db, "PRAGMA file.application_id", "");
    int64_t version = db_number(db, "PRAGMA file.user_version", "");
    int64_t tables = db_number(db, "SELECT count(*) FROM file.sqlite_schema", "");
    if (db->failure)
        return sqlite_error(db, error);
    if (!application && !version && !tables)
        return 1;
    if (application != APPLICATION_ID || version < 1)
        return error_set(error, -EINVAL, "it is not a history of phased");
    if (version > HISTORY_VERSION)
        return error_set(error, -EINVAL,
                         "its schema is version %lld, from a newer phased; this one knows %d",
                         (long long)version, HISTORY_VERSION);
    return 0;
}

static int check_pages(struct database *db, struct error *error)
{
    if (db_bytes(db, "file") > CHECKED_BYTES_MAX)
        return 0;
    sqlite3_stmt *rows = db_query(db, "PRAGMA file.quick_check(1)", "");
    if (!db_next(db, rows))
        return sqlite_error(db, error);
    const char *verdict = db_text(rows, 0);
    bool sound = verdict && strcmp(verdict, "ok") == 0;
    sqlite3_reset(rows);
    return sound ? 0 : error_set(error, -EIO, "the file is damaged");
}

static bool create_tables(struct database *db)
{
    if (db_execute(db, "PRAGMA file.journal_mode = WAL; BEGIN") && schema_create(db, "file") &&
        db_execute(db, "PRAGMA file.application_id = %d; PRAGMA file.user_version = %d; COMMIT",
                   APPLICATION_ID, HISTORY_VERSION))
        return true;
    db_execute(db, "ROLLBACK");
    return false;
}

/* Returns 0 or -errno. The lock lasts as long as the descriptor. */
static int lock_folder(struct database *db, struct error *error)
{
    if (db->folder_fd >= 0)
        close(db->folder_fd);
    db->folder_fd = -1;
    if ((mkdir(db->folder, 0700) < 0 && errno != EEXIST) ||
        (db->folder_fd = open(db->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return error_set(error, -errno, "%s", strerror(errno));
    if (flock(db->folder_fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return error_set(error, -EBUSY, "another process keeps its history there");
    return 0;
}

/* A copy that was put back from a backup may have any mode. */
static void close_to_others(const struct database *db)
{
    static const char *const names[] = {HISTORY_FILE_NAME, HISTORY_FILE_NAME "-wal",
                                        HISTORY_FILE_NAME "-shm"};
    struct stat st;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (fstatat(db->folder_fd, names[i], &st, 0) == 0 && st.st_mode & (S_IRWXG | S_IRWXO) &&
            fchmodat(db->folder_fd, names[i], st.st_mode & S_IRWXU, 0) < 0)
            log_line(LOG_WARNING, "cannot close %s/%s to other users: %s", db->folder, names[i],
                     strerror(errno));
}

static int open_for_writing(struct database *db, struct error *error)
{
    int err = lock_folder(db, error);
    if (err)
        return err;
    /* SQLite would make it readable by all. Its other files take this one's mode. */
    int fd =
        openat(db->folder_fd, HISTORY_FILE_NAME, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd >= 0)
        close(fd);
    else if (errno != EEXIST)
        return error_set(error, -errno, "%s", strerror(errno));
    struct stat st;
    if (fd < 0 && fstatat(db->folder_fd, HISTORY_FILE_NAME, &st, 0) == 0 &&
        st.st_ino == db->damaged_inode)
        return error_set(error, -EIO, "%s", db->complaint.text);

    if (!attach(db, db->folder, "mode=rw"))
        return sqlite_error(db, error);
    err = check_format(db, error);
    if (err == 1)
        err = create_tables(db) ? 0 : sqlite_error(db, error);
    else if (!err)
        err = check_pages(db, error);
    /* A commit then outlives the process at once, and reaches the disk with the next checkpoint. */
    if (!err &&
        !(schema_create_views(db) && db_execute(db, "PRAGMA file.synchronous = NORMAL;"
                                                    "PRAGMA file.cache_size = -256;"
                                                    "PRAGMA file.journal_size_limit = 4194304")))
        err = sqlite_error(db, error);
    if (err)
        detach(db);
    else
        close_to_others(db);
    return err;
}

static void try_file(struct database *db)
{
    struct error error;
    db->next_attempt = clock_now() + RETRY_INTERVAL;
    if (open_for_writing(db, &error) < 0)
        complain(db, error.text);
}

void db_use_folder(struct database *db, const char *folder)
{
    if (!db->folder && (db->folder = strdup(folder)))
        try_file(db);
}

int db_check(struct database *db, struct error *error)
{
    int failure = db_take_failure(db, error);
    if (!db->attached || !db->folder || (failure != SQLITE_CORRUPT && failure != SQLITE_NOTADB))
        return failure;
    struct stat st;
    if (fstatat(db->folder_fd, HISTORY_FILE_NAME, &st, 0) == 0)
        db->damaged_inode = st.st_ino;
    complain(db, error->text);
    detach(db);
    return failure;
}

/* Rows written to a file that has been removed or renamed would be lost at the next start. */
static bool file_has_moved(struct database *db)
{
    int moved = 0;
    sqlite3_file_control(db->handle, "file", SQLITE_FCNTL_HAS_MOVED, &moved);
    return moved;
}

void db_flush(struct database *db)
{
    struct error error;
    db_check(db, &error);
    if (db->attached && file_has_moved(db))
        detach(db);
    if (db->folder && !db->attached && clock_now() >= db->next_attempt)
        try_file(db);
    if (!db->attached)
        return;
    if (!schema_move_to_file(db)) {
        db_check(db, &error);
        complain(db, error.text);
        return;
    }
    if (*db->complaint.text)
        log_line(LOG_NOTICE, "history is kept in %s/" HISTORY_FILE_NAME " again", db->folder);
    *db->complaint.text = '\0';
    db->file_ok = true;
}

static int open_for_reading(struct database *db, const char *folder, int folder_fd,
                            struct error *error)
{
    if (faccessat(folder_fd, HISTORY_FILE_NAME, R_OK, 0) < 0)
        return error_set(error, -errno, "%s", strerror(errno));
    bool in_use = flock(folder_fd, LOCK_SH | LOCK_NB) < 0 && errno == EWOULDBLOCK;
    flock(folder_fd, LOCK_UN);
    /* After a clean stop there is no write-ahead log, and opening in the usual way would make one.
     */
    bool has_log = faccessat(folder_fd, HISTORY_FILE_NAME "-wal", F_OK, 0) == 0;
    if (!attach(db, folder, in_use || has_log ? "mode=ro" : "immutable=1"))
        return sqlite_error(db, error);
    int err = check_format(db, error);
    if (err)
        return err < 0 ? err : error_set(error, -ENODATA, "it is empty");
    if (!schema_create_views(db))
        return sqlite_error(db, error);
    if (in_use)
        db->live_run = db_number(db, "SELECT max(since) FROM all_runs", "");
    return 0;
}

int db_read_folder(struct database *db, const char *folder, struct error *error)
{
    struct error problem;
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int err = fd < 0 ? error_set(&problem, -errno, "%s", strerror(errno))
                     : open_for_reading(db, folder, fd, &problem);
    if (fd >= 0)
        close(fd);
    return err ? error_set(error, err, "cannot read %s/" HISTORY_FILE_NAME ": %s", folder,
                           problem.text)
               : 0;
}
