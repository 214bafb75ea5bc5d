#include "http/log/access_log.h"

#include "base/clock.h"
#include "loop/meter/figures.h"
#include "loop/task.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* A line waits in its loop until the batch is full, or for this long. */
enum { BATCH_BYTES = 64 << 10, BATCH_DELAY_MS = 20 };
/* Under load, written batches are used again rather than freed. */
enum { SPARE_BATCHES_MAX = 16 };
#define REPORT_INTERVAL (10 * NS_PER_S)

struct batch {
    struct list node;
    size_t length, capacity;
    uint64_t lines;
    char text[];
};

struct access_log {
    enum access_format format;
    int fd;    /* the thread's */
    bool torn; /* the thread's: the output ends in part of a line */
    pthread_t thread;

    pthread_mutex_t lock; /* guards the rest; never held across a write of lines */
    pthread_cond_t has_work, finished;
    struct list queue, spares;
    size_t spare_count, writer_count;
    size_t backlog_bytes; /* of the queue and the batch being written */
    uint64_t backlog_lines;
    uint64_t unreported; /* dropped lines */
    uint64_t next_report_at;
    int drop_cause;
    bool reopen_wanted, closing, ended, abandoned;
    char path[];
};

struct access_figures {
    counter dropped;
};

struct access_writer {
    struct access_log *log;
    struct batch *batch;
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

/* Dropped lines that no loop has counted yet. A log that a reload has replaced may still drop some,
 * so this outlives it. */
static _Atomic uint64_t uncounted;

static struct batch *shift_batch(struct list *list)
{
    struct list *node = list_shift(list);
    return node ? container_of(node, struct batch, node) : NULL;
}

static bool is_standard_output(const char *path)
{
    return strcmp(path, "-") == 0;
}

/* Returns a descriptor or -errno. O_NONBLOCK refuses a FIFO with no reader rather than wait. */
static int open_output(const char *path)
{
    int fd =
        is_standard_output(path)
            ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
            : (int)TEMP_FAILURE_RETRY(open(
                  path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, 0640));
    return fd < 0 ? -errno : fd;
}

static void reopen_output(struct access_log *log)
{
    int fd = open_output(log->path);
    if (fd < 0) {
        log_line(LOG_ERR, "cannot reopen the access log %s, so the old file stays in use: %s",
                 log->path, strerror(-fd));
        return;
    }
    close(log->fd);
    log->fd = fd;
}

/* Returns -1 for anything but a regular file. */
static off_t file_size(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && S_ISREG(status.st_mode) ? status.st_size : -1;
}

/* A pipe keeps only small writes clear of other writers', such as the daemon's own messages. */
static size_t pipe_portion(struct span text)
{
    const char *newline = text.length > PIPE_BUF ? memrchr(text.data, '\n', PIPE_BUF) : NULL;
    return newline ? (size_t)(newline + 1 - text.data) : text.length;
}

/* Takes what was written off `text`. Returns 0 or an errno. */
static int write_all(int fd, struct span *text)
{
    bool is_file = file_size(fd) >= 0;
    while (text->length > 0) {
        ssize_t count = write(fd, text->data, is_file ? text->length : pipe_portion(*text));
        if (count > 0)
            *text = span_skip(*text, (size_t)count);
        else if (count == 0)
            return EIO;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            return errno;
    }
    return 0;
}

/* Removes the last bytes written, if they are still the end of a file. */
static bool take_back(int fd, size_t count)
{
    off_t size = file_size(fd);
    off_t end = size - (off_t)count;
    return end >= 0 && lseek(fd, 0, SEEK_CUR) == size && ftruncate(fd, end) == 0 &&
           lseek(fd, end, SEEK_SET) == end;
}

/* Returns 0, or an errno and the number of lines that are not in the output whole. */
static int write_batch(struct access_log *log, const struct batch *batch, uint64_t *lost)
{
    struct span rest = {batch->text, batch->length};
    int error = log->torn ? write_all(log->fd, &SPAN("\n")) : 0;
    if (!error) {
        log->torn = false;
        error = write_all(log->fd, &rest);
    }
    if (!error)
        return 0;
    const char *newline = memrchr(batch->text, '\n', batch->length - rest.length);
    size_t partial = (size_t)(rest.data - (newline ? newline + 1 : batch->text));
    if (partial > 0)
        log->torn = !take_back(log->fd, partial);
    for (size_t i = 0; i < rest.length; i++)
        *lost += rest.data[i] == '\n';
    return error;
}

/* With the lock held. */
static void note_dropped(struct access_log *log, uint64_t lines, int cause)
{
    atomic_fetch_add(&uncounted, lines);
    log->unreported += lines;
    log->drop_cause = cause;
}

static void report_dropped(const struct access_log *log, uint64_t lines, int cause)
{
    if (lines > 0)
        log_line(LOG_ERR, "dropped %" PRIu64 " lines of the access log %s: %s", lines, log->path,
                 cause == ETIMEDOUT ? "writing does not keep up" : strerror(cause));
}

/* Called with the lock held, which it gives up meanwhile. */
static void write_next(struct access_log *log)
{
    struct batch *batch = shift_batch(&log->queue);
    uint64_t lost = 0;
    pthread_mutex_unlock(&log->lock);
    int error = write_batch(log, batch, &lost);
    pthread_mutex_lock(&log->lock);
    if (error)
        note_dropped(log, lost, error);
    log->backlog_bytes -= batch->capacity;
    log->backlog_lines -= batch->lines;
    if (batch->capacity == BATCH_BYTES && log->spare_count < SPARE_BATCHES_MAX) {
        list_prepend(&log->spares, &batch->node);
        log->spare_count++;
    } else {
        free(batch);
    }
}

static void free_log(struct access_log *log)
{
    list_each (node, &log->spares)
        free(container_of(node, struct batch, node));
    close(log->fd);
    pthread_cond_destroy(&log->has_work);
    pthread_cond_destroy(&log->finished);
    pthread_mutex_destroy(&log->lock);
    free(log);
}

static void *run_thread(void *arg)
{
    struct access_log *log = arg;
    pthread_setname_np(pthread_self(), "access-log");
    pthread_mutex_lock(&log->lock);
    while (!log->ended) {
        if (log->reopen_wanted) {
            log->reopen_wanted = false;
            pthread_mutex_unlock(&log->lock);
            reopen_output(log);
            pthread_mutex_lock(&log->lock);
        } else if (!list_empty(&log->queue)) {
            write_next(log);
        } else if (log->closing && log->writer_count == 0) {
            log->ended = true;
        } else {
            pthread_cond_wait(&log->has_work, &log->lock);
        }
    }
    bool abandoned = log->abandoned;
    pthread_cond_signal(&log->finished);
    pthread_mutex_unlock(&log->lock);
    if (abandoned) {
        report_dropped(log, log->unreported, log->drop_cause);
        free_log(log);
    }
    return NULL;
}

/* With every signal blocked, a closed pipe or a file size limit is only a failed write. */
static int start_thread(struct access_log *log)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&log->thread, NULL, run_thread, log);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return -error;
}

int access_log_open(const char *path, enum access_format format, struct access_log **log,
                    struct error *error)
{
    int fd = open_output(path);
    if (fd < 0)
        return error_set(error, fd, "cannot open the access log %s: %s", path, strerror(-fd));
    size_t path_size = strlen(path) + 1;
    struct access_log *made = malloc(sizeof *made + path_size);
    if (!made) {
        close(fd);
        return error_set(error, -ENOMEM, "out of memory for the access log %s", path);
    }
    *made = (struct access_log){
        .format = format,
        .fd = fd,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .has_work = PTHREAD_COND_INITIALIZER,
        .finished = PTHREAD_COND_INITIALIZER,
    };
    memcpy(made->path, path, path_size);
    list_init(&made->queue);
    list_init(&made->spares);
    int result = start_thread(made);
    if (result < 0) {
        free_log(made);
        return error_set(error, result, "cannot start a thread for the access log %s: %s", path,
                         strerror(-result));
    }
    *log = made;
    return 0;
}

void access_log_reopen(struct access_log *log)
{
    if (!log)
        return;
    pthread_mutex_lock(&log->lock);
    log->reopen_wanted = true;
    pthread_cond_signal(&log->has_work);
    pthread_mutex_unlock(&log->lock);
}

uint64_t access_log_close(struct access_log *log, uint32_t timeout_ms)
{
    if (!log)
        return 0;
    struct timespec deadline = ns_timespec(clock_now() + timeout_ms * NS_PER_MS);
    pthread_mutex_lock(&log->lock);
    log->closing = true;
    pthread_cond_signal(&log->has_work);
    for (int error = 0; !log->ended && !error;)
        error = pthread_cond_clockwait(&log->finished, &log->lock, CLOCK_MONOTONIC, &deadline);
    /* Once the lock is given up, an abandoned log is its thread's to free. */
    uint64_t unwritten = log->backlog_lines;
    report_dropped(log, log->unreported, log->drop_cause);
    log->unreported = 0;
    if (unwritten > 0)
        log_line(LOG_ERR, "gave up waiting for %" PRIu64 " lines of the access log %s", unwritten,
                 log->path);
    bool ended = log->ended;
    pthread_t thread = log->thread;
    log->abandoned = !ended;
    pthread_mutex_unlock(&log->lock);
    if (ended) {
        pthread_join(thread, NULL);
        free_log(log);
    } else {
        pthread_detach(thread);
    }
    return unwritten;
}

/* With the lock held. The writer is left with an empty batch or none. */
static void hand_over(struct access_writer *writer)
{
    struct access_log *log = writer->log;
    struct batch *batch = writer->batch;
    if (!batch || batch->lines == 0)
        return;
    if (log->backlog_bytes + batch->capacity > ACCESS_LOG_BACKLOG_MAX) {
        note_dropped(log, batch->lines, ETIMEDOUT);
    } else {
        list_append(&log->queue, &batch->node);
        log->backlog_bytes += batch->capacity;
        log->backlog_lines += batch->lines;
        pthread_cond_signal(&log->has_work);
        writer->batch = batch = shift_batch(&log->spares);
        log->spare_count -= batch != NULL;
    }
    if (batch)
        batch->length = batch->lines = 0;
}

/* The loops count and report for the log's thread, which may be stuck in a write. */
static void on_timer(void *arg)
{
    struct access_writer *writer = arg;
    struct access_log *log = writer->log;
    uint64_t now = clock_now();
    uint64_t to_report = 0;
    pthread_mutex_lock(&log->lock);
    /* While the disk is behind, only full batches join the backlog, so that it holds more lines. */
    if (list_empty(&log->queue))
        hand_over(writer);
    counter_add(&writer->figures->dropped, atomic_exchange(&uncounted, 0));
    if (log->unreported > 0 && now >= log->next_report_at) {
        to_report = log->unreported;
        log->unreported = 0;
        log->next_report_at = now + REPORT_INTERVAL;
    }
    int cause = log->drop_cause;
    writer->timer_armed = log->backlog_lines > 0 || log->unreported > 0;
    pthread_mutex_unlock(&log->lock);
    report_dropped(log, to_report, cause);
    if (writer->timer_armed)
        ph_timer_refresh(writer->timer);
}

struct access_writer *access_writer_new(struct access_log *log, ph_loop *loop)
{
    struct access_writer *writer = calloc(1, sizeof *writer);
    if (!writer)
        return NULL;
    writer->figures = meter_figures(loop_meter(loop), &figure_table);
    if (!writer->figures ||
        ph_set_timeout(loop, "access log", BATCH_DELAY_MS, on_timer, writer, &writer->timer) < 0) {
        free(writer);
        return NULL;
    }
    ph_timer_unref(writer->timer);
    timer_stop(writer->timer);
    writer->log = log;
    writer->formatter.format = log->format;
    pthread_mutex_lock(&log->lock);
    log->writer_count++;
    pthread_mutex_unlock(&log->lock);
    return writer;
}

static bool has_room(const struct batch *batch, size_t needed)
{
    return batch && batch->capacity - batch->length >= needed;
}

/* Without memory it counts the line as dropped and returns false. */
static bool start_batch(struct access_writer *writer, size_t needed)
{
    struct access_log *log = writer->log;
    pthread_mutex_lock(&log->lock);
    hand_over(writer);
    if (!has_room(writer->batch, needed)) {
        size_t capacity = needed > BATCH_BYTES ? needed : BATCH_BYTES;
        free(writer->batch);
        writer->batch = malloc(sizeof *writer->batch + capacity);
        if (writer->batch)
            *writer->batch = (struct batch){.capacity = capacity};
        else
            note_dropped(log, 1, ENOMEM);
    }
    pthread_mutex_unlock(&log->lock);
    return writer->batch != NULL;
}

void access_writer_log(const ph_request *request, void *writer)
{
    struct access_writer *self = writer;
    if (!self->timer_armed) {
        self->timer_armed = true;
        ph_timer_refresh(self->timer);
    }
    size_t needed = access_line_bound(request);
    if (!has_room(self->batch, needed) && !start_batch(self, needed))
        return;
    struct batch *batch = self->batch;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    char *end = put_access_line(batch->text + batch->length, &self->formatter, request, now);
    batch->length = (size_t)(end - batch->text);
    batch->lines++;
}

void access_writer_free(struct access_writer *writer)
{
    if (!writer)
        return;
    struct access_log *log = writer->log;
    pthread_mutex_lock(&log->lock);
    hand_over(writer);
    counter_add(&writer->figures->dropped, atomic_exchange(&uncounted, 0));
    log->writer_count--;
    pthread_cond_signal(&log->has_work);
    pthread_mutex_unlock(&log->lock);
    ph_timer_clear(writer->timer);
    ph_timer_release(writer->timer);
    free(writer->batch);
    free(writer);
}
