/* One reload runs at a time. Whoever asks meanwhile waits for the next, which sees their edit. */
#include "daemon/daemon.h"
#include "daemon/notify.h"
#include "daemon/reload_signal.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

enum { WAITING_MAX = 256 };

/* Who asked: a request on the admin's loop, a process that queued a number, or a plain SIGHUP. */
struct asker {
    struct task task;
    ph_request *request;
    bool has_number;
    int number;
    int result;
    struct error outcome;
};

static void answer_process(int number, int result, const char *text)
{
    char packet[1 + sizeof(struct error)];
    int length =
        snprintf(packet, sizeof packet, "%c%s", result ? RELOAD_FAILED : RELOAD_DONE, text);
    struct address address = reload_reply_address(number);
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return;
    if (connect(fd, &address.any, address.length) == 0)
        send(fd, packet, (size_t)length, MSG_NOSIGNAL);
    close(fd);
}

static void respond(ph_request *request, int result, const char *text)
{
    if (result) {
        admin_respond_error(request, result == -ESHUTDOWN || result == -EBUSY ? 503 : 422, "%s",
                            text);
        return;
    }
    char line[sizeof(struct error) + 1];
    int length = snprintf(line, sizeof line, "%s\n", text);
    ph_respond(request, 200, "text/plain; charset=utf-8", line, (size_t)length);
}

static void answer_request(struct task *task)
{
    struct asker *asker = container_of(task, struct asker, task);
    respond(asker->request, asker->result, asker->outcome.text);
    free(asker);
}

static void answer_all(struct daemon *daemon, struct list *askers, int result,
                       const struct error *outcome)
{
    for (struct list *node; (node = list_shift(askers));) {
        struct asker *asker = container_of(node, struct asker, task.node);
        asker->result = result;
        asker->outcome = *outcome;
        if (asker->request) {
            task_post(admin_loop(daemon->admin), &asker->task);
            continue;
        }
        if (asker->has_number)
            answer_process(asker->number, result, outcome->text);
        free(asker);
    }
}

static int refuse_as_stopping(struct error *error)
{
    return error_set(error, -ESHUTDOWN, "phased is stopping");
}

static void describe_success(const struct config *started_with, const struct config *config,
                             struct error *outcome)
{
    size_t length = (size_t)snprintf(outcome->text, sizeof outcome->text, "reloaded");
    const char *separator = "; a restart is needed to change ";
    for (const struct setting *each = settings; each < settings + setting_count; each++) {
        if (each->flags & SETTING_RESTART && config_differs(started_with, config, each)) {
            length += (size_t)snprintf(outcome->text + length, sizeof outcome->text - length,
                                       "%s%s", separator, each->name);
            separator = ", ";
        }
    }
}

/* Leaves the old generation in `next`. */
static void replace_current(struct daemon *daemon, struct generation *next)
{
    pthread_mutex_lock(&daemon->current_lock);
    struct generation old = daemon->current;
    daemon->current = *next;
    pthread_mutex_unlock(&daemon->current_lock);
    *next = old;
}

static int put_in_force(struct daemon *daemon, struct generation *next, struct error *error)
{
    pthread_mutex_lock(&daemon->control);
    int err = daemon->stopping ? refuse_as_stopping(error) : apply_generation(daemon, next, error);
    if (!err)
        replace_current(daemon, next);
    pthread_mutex_unlock(&daemon->control);
    return err;
}

static void reload(struct job *job)
{
    struct daemon *daemon = container_of(job, struct daemon, reloader.job);
    const struct command_line *line = daemon->command_line;
    struct error *outcome = &daemon->reloader.outcome;
    struct generation next;
    ph_tls *tls = daemon_hold_tls(daemon);
    int err = generation_load(&next, line->config_path, &line->flags, tls, outcome);
    ph_tls_release(tls);
    if (!err)
        err = generation_check_roots(&next, outcome);
    if (!err)
        err = generation_open_log(&next, false, outcome);
    if (!err)
        err = put_in_force(daemon, &next, outcome);
    if (!err) {
        if (!daemon->started_with) {
            daemon->started_with = next.config;
            next.config = NULL;
        }
        describe_success(daemon->started_with, daemon->current.config, outcome);
    }
    generation_clear(&next);
    daemon->reloader.result = err;
}

static void report(struct daemon *daemon)
{
    struct reloader *reloader = &daemon->reloader;
    const char *text = reloader->outcome.text;
    if (reloader->result)
        log_line(LOG_ERR, "reload failed, so the old settings stay: %s", text);
    else
        log_line(strchr(text, ';') ? LOG_WARNING : LOG_INFO, "%s", text);
    struct error failure;
    error_set(&failure, 0, "failed: %s", text);
    ph_admin_note_event(daemon->admin, "reload", reloader->result ? failure.text : NULL);
    counter_add(reloader->result ? &daemon->figures.reloads_failed : &daemon->figures.reloads_done,
                1);
    if (!daemon->stopping)
        notify("READY=1");
    answer_all(daemon, &reloader->served, reloader->result, &reloader->outcome);
    reloader->running = false;
}

static void start_next(void *arg);

static void finish(struct task *task)
{
    struct daemon *daemon = container_of(task, struct daemon, reloader.job.done);
    report(daemon);
    start_next(daemon);
}

static void take_waiting(struct reloader *reloader, struct list *to)
{
    pthread_mutex_lock(&reloader->lock);
    list_move_all(to, &reloader->waiting);
    reloader->waiting_count = 0;
    pthread_mutex_unlock(&reloader->lock);
}

static void start_next(void *arg)
{
    struct daemon *daemon = arg;
    struct reloader *reloader = &daemon->reloader;
    if (reloader->running)
        return;
    take_waiting(reloader, &reloader->served);
    if (list_empty(&reloader->served))
        return;
    reloader->running = true;
    notify("RELOADING=1");
    int err = job_submit(daemon->loop, &reloader->job, "reload", reload, finish);
    if (err) {
        reloader->result = error_set(&reloader->outcome, err, "cannot start a thread");
        report(daemon);
    }
}

/* Any thread. After an error nobody will answer the asker. */
static int enqueue(struct daemon *daemon, ph_request *request, const int *number,
                   struct error *error)
{
    struct reloader *reloader = &daemon->reloader;
    struct asker *asker = NULL;
    int err = 0;
    pthread_mutex_lock(&reloader->lock);
    if (reloader->closed) {
        err = refuse_as_stopping(error);
    } else if (reloader->waiting_count == WAITING_MAX) {
        err = error_set(error, -EBUSY, "an earlier reload has not finished");
    } else if (ph_loop_post(daemon->loop, "reload", start_next, daemon) ||
               !(asker = malloc(sizeof *asker))) {
        err = error_set(error, -ENOMEM, "out of memory");
    } else {
        *asker = (struct asker){
            .request = request, .has_number = number != NULL, .number = number ? *number : 0};
        task_init(&asker->task, "answer reload", answer_request);
        list_append(&reloader->waiting, &asker->task.node);
        reloader->waiting_count++;
    }
    pthread_mutex_unlock(&reloader->lock);
    return err;
}

void reload_on_signal(struct daemon *daemon, const int *reply_number)
{
    struct error error;
    int err = enqueue(daemon, NULL, reply_number, &error);
    if (!err)
        return;
    log_line(LOG_ERR, "cannot reload: %s", error.text);
    if (reply_number)
        answer_process(*reply_number, err, error.text);
}

void reload_on_request(ph_request *request, void *arg)
{
    struct error error;
    int err = enqueue(arg, request, NULL, &error);
    if (err)
        respond(request, err, error.text);
}

void reloader_init(struct reloader *reloader)
{
    pthread_mutex_init(&reloader->lock, NULL);
    list_init(&reloader->waiting);
    list_init(&reloader->served);
}

void reloader_close(struct daemon *daemon)
{
    pthread_mutex_lock(&daemon->reloader.lock);
    daemon->reloader.closed = true;
    pthread_mutex_unlock(&daemon->reloader.lock);
    struct list refused;
    struct error error;
    take_waiting(&daemon->reloader, &refused);
    answer_all(daemon, &refused, refuse_as_stopping(&error), &error);
}
