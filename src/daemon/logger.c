#include "daemon/logger.h"

#include "base/clock.h"
#include "base/format.h"
#include "base/log.h"
#include "base/outbox.h"

#include <errno.h>
#include <event2/event.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define SD_JOURNAL_SUPPRESS_LOCATION
#include <systemd/sd-journal.h>

enum { RECORD_MAX = 8192, FIELDS_MAX = 32, QUEUED_BYTES_MAX = 256 << 10, STOP_PATIENCE_MS = 500 };

static const char message_field[] = "MESSAGE=";
static bool to_journal, with_fields, queueing;
static _Atomic bool with_times;

static bool stderr_is_journal(void)
{
    const char *stream = getenv("JOURNAL_STREAM");
    struct stat st;
    char own[2 * NUMBER_DIGITS_MAX + 2];
    if (!stream || fstat(STDERR_FILENO, &st) < 0)
        return false;
    snprintf(own, sizeof own, "%ju:%ju", (uintmax_t)st.st_dev, (uintmax_t)st.st_ino);
    return strcmp(stream, own) == 0;
}

/* Not stdio: a stalled write would hold the lock that exit needs. */
static void write_to_stderr(int priority, const char *message)
{
    char line[RECORD_MAX + sizeof "<0>\n"];
    int length = to_journal ? snprintf(line, sizeof line, "<%d>%s\n", priority, message)
                            : snprintf(line, sizeof line, "%s\n", message);
    for (struct span rest = {line, (size_t)length}; rest.length;) {
        ssize_t count = write(STDERR_FILENO, rest.data, rest.length);
        if (count > 0)
            rest = span_skip(rest, (size_t)count);
        else if (count < 0 && errno == EAGAIN)
            poll(&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1, -1);
        else if (count == 0 || errno != EINTR)
            return;
    }
}

static int write_to_journal(int priority, struct span record)
{
    char priority_field[sizeof "PRIORITY=0"];
    char identifier[] = "SYSLOG_IDENTIFIER=phased";
    snprintf(priority_field, sizeof priority_field, "PRIORITY=%d", LOG_PRI(priority));
    struct iovec fields[FIELDS_MAX] = {{priority_field, strlen(priority_field)},
                                       {identifier, strlen(identifier)}};
    int count = 2;
    while (record.data && count < FIELDS_MAX) {
        struct span field = span_cut(&record, '\0');
        fields[count++] = (struct iovec){(char *)field.data, field.length};
    }
    return sd_journal_sendv(fields, count);
}

/* A record is NAME=value fields with NULs between them, the message first. */
static void write_record(int priority, struct span record)
{
    if (!with_fields || write_to_journal(priority, record) < 0)
        write_to_stderr(priority, record.data + strlen(message_field));
}

/* The journal adds the time and the program's name itself. */
static char *put_opening(char *out)
{
    out = put_span(out, span_of(message_field));
    if (to_journal)
        return out;
    if (with_times) {
        struct words now = words_time(clock_read(CLOCK_REALTIME));
        out = put_span(put_span(out, span_of(now.text)), SPAN(" "));
    }
    return put_span(out, SPAN("phased: "));
}

static void deliver(struct outbox *from, const struct letter *letter)
{
    (void)from;
    write_record(letter->tag, (struct span){letter->text, letter->length});
    if (!letter->dropped)
        return;
    char note[256];
    char *end = put_number(put_opening(note), letter->dropped);
    *put_span(end, SPAN(" messages were dropped: the log's reader is too slow")) = '\0';
    write_record(LOG_WARNING, span_of(note));
}

static struct outbox outbox = {.deliver = deliver, .max_bytes = QUEUED_BYTES_MAX};

static void send_line(int priority, const char *message, const char *const *fields)
{
    char record[RECORD_MAX];
    char *end = put_opening(record);
    end = put_span(end, (struct span){message, strnlen(message, sizeof record * 3 / 4)});
    for (; with_fields && fields && *fields; fields++) {
        if (strlen(*fields) + 2 > (size_t)(record + sizeof record - end))
            continue;
        *end++ = '\0';
        end = put_span(end, span_of(*fields));
    }
    *end = '\0';
    /* Without memory to queue it, it may be the line that says so. */
    if (!queueing || outbox_send(&outbox, priority, span_between(record, end), 1) == -ENOMEM)
        write_record(priority, span_between(record, end));
}

/* libevent would write to stderr itself, on a worker, and once for each connection that it cannot
 * watch. Its callers report what matters; only before it exits is its word the last. */
static void log_for_libevent(int severity, const char *message)
{
    if (severity != EVENT_LOG_ERR)
        return;
    char record[1024];
    *put_span(put_opening(record), (struct span){message, strnlen(message, sizeof record / 2)}) =
        '\0';
    write_record(LOG_CRIT, span_of(record));
}

void logger_install(void)
{
    event_set_log_callback(log_for_libevent);
    to_journal = stderr_is_journal();
    /* Without this socket, as in a chroot, libsystemd drops messages and reports success. */
    with_fields = to_journal && access("/run/systemd/journal/socket", W_OK) == 0;
    log_set_sink(send_line);
}

void logger_show_times(bool shown)
{
    with_times = shown;
}

int logger_start(void)
{
    int err = outbox_start(&outbox, "phased log");
    queueing = !err;
    return err;
}

void logger_stop(void)
{
    if (queueing)
        outbox_flush(&outbox, STOP_PATIENCE_MS);
}
