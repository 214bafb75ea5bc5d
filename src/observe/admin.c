/* The admin thread: its start and end, and what it does between requests. */
#include "observe/admin_state.h"

#include "base/thread.h"
#include "net/listener.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { TICK_MS = 1000, SETTLE_MS = 100, CONNECTIONS_MAX = 256 };

#define SUMMARY_WINDOW (10 * NS_PER_S)
#define SHORTEST_SAMPLE (300 * NS_PER_MS)
enum { HISTORY_PATIENCE_S = 3 };

static void collect_stalls(void *arg)
{
    ph_admin *admin = arg;
    if (observer_collect_stalls(&admin->observer, clock_now()))
        ph_timer_refresh(admin->settler);
}

static void hear_of_stall(unsigned events, void *arg)
{
    const struct stall_alarm *alarm = arg;
    eventfd_t count;
    (void)events;
    eventfd_read(alarm->fd, &count);
    collect_stalls(alarm->admin);
}

static void tick(void *arg)
{
    ph_admin *admin = arg;
    struct observer *observer = &admin->observer;
    collect_stalls(admin);
    observer_tick(observer);
    observer_sample(observer, SHORTEST_SAMPLE);

    observer_total(observer, SUMMARY_WINDOW);
    double seconds = window_duration(&observer->total) / NS_PER_S / (double)observer->worker_count;
    struct admin_summary summary = {
        .requests_per_second = window_count(&observer->total, DIST_REQUEST) / seconds,
        .lag_p99 = window_quantile(&observer->total, DIST_LAG, 0.99),
    };
    pthread_mutex_lock(&admin->lock);
    admin->summary = summary;
    pthread_mutex_unlock(&admin->lock);
}

struct admin_summary admin_summarize(ph_admin *admin)
{
    pthread_mutex_lock(&admin->lock);
    struct admin_summary summary = admin->summary;
    pthread_mutex_unlock(&admin->lock);
    const struct observer *observer = &admin->observer;
    for (size_t worker = 0; worker < observer->worker_count; worker++) {
        const struct meter *meter = observer_meter(observer, worker);
        summary.connections += loop_connections(observer->workers[worker].loop);
        summary.blocked_workers += meter_stuck_for(meter) >= observer_threshold(observer);
        for (int cause = 0; cause < CAUSE_COUNT; cause++)
            summary.stalls += counter_get(&meter->stalls.count[cause]);
    }
    return summary;
}

static int watch_worker(ph_admin *admin, struct meter *meter)
{
    int fd = meter_watch(meter);
    if (fd < 0)
        return fd;
    struct stall_alarm *alarm = &admin->alarms[admin->alarm_count++];
    *alarm = (struct stall_alarm){.fd = fd, .admin = admin};
    return ph_watch_start(admin->loop, "stall", fd, PH_READABLE, hear_of_stall, alarm,
                          &alarm->watch);
}

static void note_closed(void *arg)
{
    ph_admin *admin = arg;
    admin->open_parts--;
}

static void end_history(void *arg)
{
    ph_admin *admin = arg;
    struct observer *observer = &admin->observer;
    if (admin->stopping)
        return;
    admin->stopping = true;
    observer_collect_stalls(observer, UINT64_MAX);
    observer_sample(observer, 0);
    history_stop(observer->history);
}

void admin_record_stop(ph_admin *admin)
{
    if (admin->running && ph_loop_post(admin->loop, "history", end_history, admin) == 0)
        history_await_stop(admin->observer.history, NS_PER_S);
}

static void close_everything(struct task *task)
{
    ph_admin *admin = container_of(task, ph_admin, stop);
    end_history(admin);
    ph_listener_close(admin->listener);
    if (admin->server) {
        ph_http_close(admin->server, note_closed);
        ph_http_close_connections(admin->server);
    }
    for (size_t i = 0; i < admin->alarm_count; i++)
        ph_watch_stop(admin->alarms[i].watch);
    if (admin->ticker)
        ph_timer_clear(admin->ticker);
    if (admin->settler)
        ph_timer_clear(admin->settler);
    admin->open_parts--;
}

static int set_up(ph_admin *admin, ph_loop *const *loops, size_t count)
{
    /* One thread, which does the history's work in order. */
    int err = ph_loop_new(1, &admin->loop);
    if (!err)
        err = observer_init(&admin->observer, admin->loop, loops, count);
    if (!err && !(admin->alarms = calloc(count, sizeof *admin->alarms)))
        err = -ENOMEM;
    if (!err)
        err = ph_listener_new(&admin->listener);
    if (!err)
        err = ph_set_interval(admin->loop, "sample", TICK_MS, tick, admin, &admin->ticker);
    if (!err)
        err = ph_set_timeout(admin->loop, "log stalls", SETTLE_MS, collect_stalls, admin,
                             &admin->settler);
    for (size_t i = 0; !err && i < count; i++)
        err = watch_worker(admin, loop_meter(loops[i]));
    return err;
}

int admin_new(ph_loop *const *loops, size_t count, ph_admin **admin)
{
    if (count == 0)
        return -EINVAL;
    ph_admin *made = calloc(1, sizeof *made);
    if (!made)
        return -ENOMEM;
    pthread_mutex_init(&made->lock, NULL);
    made->open_parts = 1;
    task_init(&made->stop, "stop", close_everything);
    int err = set_up(made, loops, count);
    if (err)
        ph_admin_stop(made);
    else
        *admin = made;
    return err;
}

int admin_set_token(ph_admin *admin, const char *token)
{
    struct span text = span_of(token);
    if (token && (text.length == 0 || text.length > TOKEN_MAX))
        return -EINVAL;
    pthread_mutex_lock(&admin->lock);
    int err = !token && admin->needs_token ? -EPERM : 0;
    if (!err) {
        put_span(admin->token.bytes, text);
        admin->token.length = text.length;
    }
    pthread_mutex_unlock(&admin->lock);
    return err;
}

int admin_listen(ph_admin *admin, int fd)
{
    struct address address;
    int err = address_of_socket(fd, &address);
    if (!err && !guard_is_local(&address) && !admin->token.length)
        err = -EPERM;
    if (!err)
        err = ph_listener_adopt(admin->listener, fd, 0);
    if (err)
        return err;
    admin->listens = true;
    admin->needs_token |= !guard_is_local(&address);
    return 0;
}

int admin_add_route(ph_admin *admin, enum http_method method, const char *path,
                    ph_http_handler *handler, void *arg)
{
    struct observer *observer = &admin->observer;
    if (observer->added_route_count == ADDED_ROUTES_MAX)
        return -ENOSPC;
    admin->routes[observer->added_route_count] = (struct added_route){method, handler, arg};
    observer->added_routes[observer->added_route_count++] = path;
    return 0;
}

void admin_extend_metrics(ph_admin *admin, void (*append)(struct buffer *out, void *arg), void *arg)
{
    admin->observer.write_more_metrics = append;
    admin->observer.more_metrics_arg = arg;
}

ph_loop *admin_loop(ph_admin *admin)
{
    return admin->loop;
}

static void *run_thread(void *arg)
{
    int err = ph_loop_run(arg);
    if (err)
        log_line(LOG_ERR, "the admin endpoints have stopped: %s", strerror(-err));
    return NULL;
}

int admin_run(ph_admin *admin)
{
    ph_http_options options = {
        .size = sizeof options, .listener = admin->listener, .max_connections = CONNECTIONS_MAX};
    int err = admin->listens ? ph_http_open(admin->loop, "admin", &options, admin_handle_request,
                                            admin, &admin->server)
                             : 0;
    admin->open_parts += admin->server != NULL;
    if (!err)
        err = thread_start(&admin->thread, "phased admin", run_thread, admin->loop);
    admin->running = err == 0;
    return err;
}

static int listen_at(ph_admin *admin, const char *text)
{
    struct error error;
    struct address address;
    int err = address_parse(text, &address, &error);
    if (err)
        return err;
    if (!guard_is_local(&address) && !admin->token.length)
        return -EPERM;
    int fd = listen_on(&address, &error);
    if (fd < 0)
        return fd;
    err = admin_listen(admin, fd);
    if (err)
        close(fd);
    return err;
}

int ph_admin_start(ph_loop *const *loops, size_t count, const char *address, const char *token,
                   ph_admin **admin)
{
    ph_admin *made;
    int err = admin_new(loops, count, &made);
    if (err)
        return err;
    ph_admin_set_ready(made, true);
    err = admin_set_token(made, token);
    if (!err)
        err = listen_at(made, address);
    if (!err)
        err = admin_run(made);
    if (err)
        ph_admin_stop(made);
    else
        *admin = made;
    return err;
}

uint16_t ph_admin_port(const ph_admin *admin)
{
    return ph_listener_port(admin->listener);
}

void ph_admin_set_limits(ph_admin *admin, uint32_t stall_ms, uint32_t unhealthy_ms)
{
    struct observer *observer = &admin->observer;
    counter_set(&observer->unhealthy_after, (unhealthy_ms ? unhealthy_ms : 1) * NS_PER_MS);
    for (size_t worker = 0; worker < observer->worker_count; worker++)
        counter_set(&observer_meter(observer, worker)->stalls.threshold,
                    (stall_ms ? stall_ms : 1) * NS_PER_MS);
}

void ph_admin_set_ready(ph_admin *admin, bool ready)
{
    admin->observer.ready = ready;
}

/* Strings on their way to the admin's thread. */
struct message {
    ph_admin *admin;
    char text[]; /* two of them, each with its NUL */
};

static int post_message(ph_admin *admin, ph_fn *receive, const char *first, const char *second)
{
    if (!first || !*first)
        return -EINVAL;
    struct message *message = malloc(sizeof *message + strlen(first) + span_of(second).length + 2);
    if (!message)
        return -ENOMEM;
    message->admin = admin;
    *put_span(stpcpy(message->text, first) + 1, span_of(second)) = '\0';
    int err = ph_loop_post(admin->loop, "history", receive, message);
    if (err)
        free(message);
    return err;
}

static void receive_folder(void *arg)
{
    struct message *message = arg;
    struct observer *observer = &message->admin->observer;
    if (!message->admin->stopping) {
        history_use_folder(observer->history, message->text);
        sampler_recall_usual(observer->sampler);
    }
    free(message);
}

int ph_admin_keep_history(ph_admin *admin, const char *folder)
{
    if (atomic_exchange(&admin->keeps_history, true))
        return -EALREADY;
    int err = post_message(admin, receive_folder, folder, NULL);
    admin->keeps_history = err == 0;
    return err;
}

/* The event may be the last that the program does, as when a watchdog is about to end it. */
static void receive_event(void *arg)
{
    struct message *message = arg;
    struct observer *observer = &message->admin->observer;
    if (!message->admin->stopping) {
        history_add_event(observer->history, message->text, strchr(message->text, '\0') + 1);
        observer_sample(observer, SHORTEST_SAMPLE);
        history_flush(observer->history);
    }
    free(message);
}

int ph_admin_note_event(ph_admin *admin, const char *event, const char *detail)
{
    return post_message(admin, receive_event, event, detail);
}

int ph_admin_capture_stacks(ph_admin *admin)
{
    struct observer *observer = &admin->observer;
    if (observer->stalls.stacks)
        return -EALREADY;
    ph_loop **loops = calloc(observer->worker_count, sizeof(ph_loop *));
    if (!loops)
        return -ENOMEM;
    for (size_t i = 0; i < observer->worker_count; i++)
        loops[i] = observer->workers[i].loop;
    struct stacks *stacks;
    int err = stacks_start(loops, observer->worker_count, &stacks);
    if (!err)
        observer->stalls.stacks = stacks;
    free(loops);
    return err;
}

/* Returns false if all that keeps the thread is a history file that hangs. */
static bool end_thread(ph_admin *admin)
{
    task_post(admin->loop, &admin->stop);
    for (int waited = 0; waited < HISTORY_PATIENCE_S; waited += admin->open_parts == 0) {
        struct timespec deadline = ns_timespec(clock_read(CLOCK_REALTIME) + NS_PER_S);
        if (pthread_timedjoin_np(admin->thread, NULL, &deadline) == 0)
            return true;
    }
    log_line(LOG_WARNING, "the history's file does not answer: its last seconds are lost");
    pthread_detach(admin->thread);
    return false;
}

/* One that never ran leaves no record. */
static void end_unstarted(ph_admin *admin)
{
    admin->stopping = true;
    if (admin->ticker)
        task_post(admin->loop, &admin->stop); /* behind any messages */
    else
        close_everything(&admin->stop);
    ph_loop_run(admin->loop);
}

void ph_admin_stop(ph_admin *admin)
{
    if (!admin)
        return;
    bool has_ended = !admin->running || end_thread(admin);
    if (!admin->running && admin->loop)
        end_unstarted(admin);
    for (size_t i = 0; i < admin->alarm_count; i++)
        meter_unwatch(observer_meter(&admin->observer, i));
    observer_detach(&admin->observer);
    if (!has_ended)
        return; /* the rest is left to the thread, which touches the loops no more */
    ph_timer_release(admin->ticker);
    ph_timer_release(admin->settler);
    ph_loop_free(admin->loop);
    observer_destroy(&admin->observer);
    pthread_mutex_destroy(&admin->lock);
    free(admin->alarms);
    free(admin);
}
