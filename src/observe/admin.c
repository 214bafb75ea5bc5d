/* The admin thread: its start and end, and what it does between requests. */
#include "observe/admin_state.h"

#include "net/listener.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

enum { TICK_MS = 1000, SETTLE_MS = 100, CONNECTIONS_MAX = 256, SEND_TIMEOUT_MS = 120 * 1000 };

#define SUMMARY_WINDOW (10 * NS_PER_S)

static void collect_stalls(void *arg)
{
    ph_admin *admin = arg;
    if (observer_collect_stalls(&admin->observer, clock_now()))
        ph_timer_refresh(admin->settler);
}

static void hear_of_stall(struct task *task)
{
    collect_stalls(container_of(task, struct stall_alarm, watcher.task)->admin);
}

static void tick(void *arg)
{
    ph_admin *admin = arg;
    struct observer *observer = &admin->observer;
    observer_tick(observer);
    collect_stalls(admin);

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
    alarm->admin = admin;
    watcher_init(&alarm->watcher, admin->loop, "stall", hear_of_stall);
    return watcher_start(&alarm->watcher, fd, EV_READ | EV_ET);
}

static void close_everything(struct task *task)
{
    ph_admin *admin = container_of(task, ph_admin, stop);
    for (size_t i = 0; i < admin->server_count; i++) {
        http_server_abort(admin->servers[i]);
        ph_http_close(admin->servers[i], NULL);
    }
    for (size_t i = 0; i < admin->alarm_count; i++)
        watcher_stop(&admin->alarms[i].watcher);
    if (admin->ticker)
        ph_timer_clear(admin->ticker);
    if (admin->settler)
        ph_timer_clear(admin->settler);
}

static int set_up(ph_admin *admin, ph_loop *const *loops, size_t count)
{
    int err = observer_init(&admin->observer, loops, count);
    if (!err && !(admin->alarms = calloc(count, sizeof *admin->alarms)))
        err = -ENOMEM;
    if (!err)
        err = ph_loop_new(1, &admin->loop);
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
    int err = admin->server_count < ADMIN_LISTENERS_MAX ? address_of_socket(fd, &address) : -ENOSPC;
    if (err)
        return err;
    if (!guard_is_local(&address) && !admin->token.length)
        return -EPERM;
    ph_http_server *server =
        http_server_new(admin->loop, "admin", HTTP_PUBLIC_API, admin_handle_request, admin);
    if (!server)
        return -ENOMEM;
    err = http_server_listen(server, fd);
    if (err) {
        ph_http_close(server, NULL);
        return err;
    }
    struct http_limits limits = http_default_limits;
    limits.max_connections = CONNECTIONS_MAX;
    limits.send_timeout_ms = SEND_TIMEOUT_MS; /* a route may take its time to answer */
    http_server_set_limits(server, &limits);
    admin->servers[admin->server_count++] = server;
    admin->needs_token |= !guard_is_local(&address);
    if (!admin->port)
        admin->port = address_port(&address);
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
    pthread_setname_np(pthread_self(), "phased admin");
    int err = ph_loop_run(arg);
    if (err)
        log_line(LOG_ERR, "the admin endpoints have stopped: %s", strerror(-err));
    return NULL;
}

int admin_run(ph_admin *admin)
{
    sigset_t all;
    sigset_t saved;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &saved);
    int err = pthread_create(&admin->thread, NULL, run_thread, admin->loop);
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    admin->running = err == 0;
    return -err;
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
    return admin->port;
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

void ph_admin_stop(ph_admin *admin)
{
    if (!admin)
        return;
    if (admin->running) {
        task_post(admin->loop, &admin->stop);
        pthread_join(admin->thread, NULL);
        observer_collect_stalls(&admin->observer, UINT64_MAX);
    } else if (admin->loop) {
        close_everything(&admin->stop);
        ph_loop_run(admin->loop);
    }
    for (size_t i = 0; i < admin->alarm_count; i++)
        meter_unwatch(observer_meter(&admin->observer, i));
    ph_timer_release(admin->ticker);
    ph_timer_release(admin->settler);
    ph_loop_free(admin->loop);
    observer_destroy(&admin->observer);
    pthread_mutex_destroy(&admin->lock);
    free(admin->alarms);
    free(admin);
}
