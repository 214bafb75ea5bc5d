/* A loop's writer formats lines into a buffer, and sends that to the log's outbox when it is full
 * or 20 ms old. The outbox's thread does all that may wait for the disk. There is one log for each
 * path, whatever the number of reloads, so a stalled disk ties up one thread and one backlog. */
#include "http/log/access_log.h"

#include "base/clock.h"
#include "base/outbox.h"
#include "http/log/log_file.h"
#include "loop/meter/figures.h"
#include "loop/task.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

enum { SEND_AT_BYTES = 60 << 10, SEND_AFTER_MS = 20, BACKLOG_MAX = 16 << 20 };
#define REPORT_INTERVAL (10 * NS_PER_S)

struct access_log {
    struct outbox outbox;
    struct log_file file; /* the outbox thread's */
    struct list node;     /* this and `users` are under logs_lock */
    size_t users;

    /* For the outbox's thread to act on before its next write. */
    atomic_bool reopen_wanted;
    atomic_int next_fd;

    _Atomic uint64_t unreported; /* dropped lines */
    _Atomic uint64_t next_report_at;
    atomic_int drop_cause;
    char path[];
};

struct access_figures {
    counter dropped;
};

struct access_writer {
    struct access_log *log;
    struct buffer text;
    uint64_t lines;
    struct access_formatter formatter;
    struct access_figures *figures;
    ph_timer *timer;
    bool timer_armed;
};

static const struct figure figure_rows[] = {
    {"phased_access_log_dropped_lines_total", NULL, FIGURE_COUNTER,
     offsetof(struct access_figures, dropped),
     "Access log lines lost to a stalled, full or failing disk."},
};

static const struct figure_table figure_table = {figure_rows, COUNT_OF(figure_rows),
                                                 sizeof(struct access_figures)};

static pthread_mutex_t logs_lock = PTHREAD_MUTEX_INITIALIZER;
static struct list logs = {&logs, &logs};
/* Dropped lines that no loop has counted yet. A log that a reload has replaced may still drop some,
 * so this outlives it. */
static _Atomic uint64_t uncounted;

static void note_dropped(struct access_log *log, uint64_t lines, int cause)
{
    log->drop_cause = cause;
    log->unreported += lines;
    uncounted += lines;
}

static void report_dropped(struct access_log *log)
{
    uint64_t lines = atomic_exchange(&log->unreported, 0);
    int cause = log->drop_cause;
    if (lines > 0)
        log_line(LOG_ERR, "dropped %" PRIu64 " lines of the access log %s: %s", lines, log->path,
                 cause == -ENOBUFS ? "writing does not keep up" : strerror(-cause));
}

static void switch_file(struct access_log *log, int fd)
{
    if (fd < 0)
        return;
    close(log->file.fd);
    log->file.fd = fd;
}

static void write_lines(struct outbox *outbox, const struct letter *letter)
{
    struct access_log *log = container_of(outbox, struct access_log, outbox);
    switch_file(log, atomic_exchange(&log->next_fd, -1));
    if (atomic_exchange(&log->reopen_wanted, false)) {
        int fd = log_file_open(log->path);
        if (fd < 0)
            log_line(LOG_ERR, "cannot reopen the access log %s, so the old file stays in use: %s",
                     log->path, strerror(-fd));
        switch_file(log, fd);
    }
    uint64_t lost = 0;
    int err = log_file_write(&log->file, (struct span){letter->text, letter->length}, &lost);
    if (lost > 0)
        note_dropped(log, lost, err);
}

static void free_log(struct outbox *outbox)
{
    struct access_log *log = container_of(outbox, struct access_log, outbox);
    pthread_mutex_lock(&logs_lock);
    list_remove(&log->node);
    pthread_mutex_unlock(&logs_lock);
    report_dropped(log);
    switch_file(log, log->next_fd);
    close(log->file.fd);
    free(log);
}

static void wake_thread(struct access_log *log)
{
    outbox_send(&log->outbox, 0, SPAN(""), 0); /* a full outbox is awake already */
}

static struct access_log *share_log(const char *path)
{
    struct access_log *found = NULL;
    pthread_mutex_lock(&logs_lock);
    list_each (node, &logs) {
        struct access_log *log = container_of(node, struct access_log, node);
        if (!found && strcmp(log->path, path) == 0 && outbox_hold(&log->outbox)) {
            log->users++;
            log->file.retired = false;
            found = log;
        }
    }
    pthread_mutex_unlock(&logs_lock);
    return found;
}

static int new_log(const char *path, int fd, struct access_log **log)
{
    size_t path_size = strlen(path) + 1;
    struct access_log *made = malloc(sizeof *made + path_size);
    if (!made)
        return -ENOMEM;
    *made = (struct access_log){
        .outbox = {.deliver = write_lines, .ended = free_log, .max_bytes = BACKLOG_MAX},
        .file.fd = fd,
        .users = 1,
        .next_fd = -1,
    };
    memcpy(made->path, path, path_size);
    int err = outbox_start(&made->outbox, "access-log");
    if (err) {
        free(made);
        return err;
    }
    pthread_mutex_lock(&logs_lock);
    list_append(&logs, &made->node);
    pthread_mutex_unlock(&logs_lock);
    *log = made;
    return 0;
}

static int explain(int err, const char *path, struct error *error)
{
    return err ? error_set(error, err, "cannot open the access log %s: %s", path, strerror(-err))
               : 0;
}

int access_log_open(const char *path, struct access_log **log, struct error *error)
{
    int fd = log_file_open(path);
    if (fd < 0)
        return explain(fd, path, error);
    int err = 0;
    if ((*log = share_log(path))) {
        int unused = atomic_exchange(&(*log)->next_fd, fd);
        if (unused >= 0)
            close(unused);
        wake_thread(*log);
    } else if ((err = new_log(path, fd, log))) {
        close(fd);
    }
    return explain(err, path, error);
}

int access_log_check(const char *path, struct error *error)
{
    return explain(log_file_check(path), path, error);
}

void access_log_reopen(struct access_log *log)
{
    if (!log)
        return;
    log->reopen_wanted = true;
    wake_thread(log);
}

void access_log_close(struct access_log *log, uint32_t patience_ms)
{
    if (!log)
        return;
    pthread_mutex_lock(&logs_lock);
    bool last = --log->users == 0;
    log->file.retired = last;
    pthread_mutex_unlock(&logs_lock);
    if (last) {
        uint64_t unwritten = outbox_flush(&log->outbox, patience_ms);
        report_dropped(log);
        if (unwritten > 0)
            log_line(LOG_ERR, "gave up waiting for %" PRIu64 " lines of the access log %s",
                     unwritten, log->path);
    }
    outbox_release(&log->outbox);
}

static void send_lines(struct access_writer *writer)
{
    struct outbox *outbox = &writer->log->outbox;
    int err = writer->lines ? outbox_send(outbox, 0, buffer_span(&writer->text), writer->lines) : 0;
    if (err)
        note_dropped(writer->log, writer->lines, err);
    writer->text.length = writer->lines = 0;
    counter_add(&writer->figures->dropped, atomic_exchange(&uncounted, 0));
}

/* The loops count and report for the log's thread, which may be stuck in a write. */
static void on_timer(void *arg)
{
    struct access_writer *writer = arg;
    struct access_log *log = writer->log;
    send_lines(writer);
    uint64_t now = clock_now();
    uint64_t due = log->next_report_at;
    if (log->unreported > 0 && now >= due &&
        atomic_compare_exchange_strong(&log->next_report_at, &due, now + REPORT_INTERVAL))
        report_dropped(log);
    writer->timer_armed = outbox_flush(&log->outbox, 0) > 0 || log->unreported > 0 || uncounted > 0;
    if (writer->timer_armed)
        ph_timer_refresh(writer->timer);
}

struct access_writer *access_writer_new(struct access_log *log, enum access_format format,
                                        ph_loop *loop)
{
    struct access_writer *writer = calloc(1, sizeof *writer);
    if (!writer)
        return NULL;
    writer->figures = meter_figures(loop_meter(loop), &figure_table);
    if (!writer->figures ||
        ph_set_timeout(loop, "access log", SEND_AFTER_MS, on_timer, writer, &writer->timer) < 0) {
        free(writer);
        return NULL;
    }
    ph_timer_unref(writer->timer);
    timer_stop(writer->timer);
    writer->log = log;
    writer->formatter.format = format;
    outbox_hold(&log->outbox);
    return writer;
}

void access_writer_log(const ph_request *request, void *writer)
{
    struct access_writer *self = writer;
    if (!self->timer_armed) {
        self->timer_armed = true;
        ph_timer_refresh(self->timer);
    }
    char *out = buffer_reserve(&self->text, access_line_bound(request));
    if (!out) {
        note_dropped(self->log, 1, -ENOMEM);
        send_lines(self);
        buffer_free(&self->text); /* its failure would be lasting */
        return;
    }
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    self->text.length += (size_t)(put_access_line(out, &self->formatter, request, now) - out);
    self->lines++;
    if (self->text.length >= SEND_AT_BYTES)
        send_lines(self);
}

void access_writer_free(struct access_writer *writer)
{
    if (!writer)
        return;
    send_lines(writer);
    outbox_release(&writer->log->outbox);
    ph_timer_clear(writer->timer);
    ph_timer_release(writer->timer);
    buffer_free(&writer->text);
    free(writer);
}
