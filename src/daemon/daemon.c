/* The daemon's start, in the order that privileges need: read keys and bind ports, change user,
 * check what that user can read and write, and only then start threads. --check takes the same
 * steps. */
#include "daemon/daemon.h"

#include "daemon/logger.h"
#include "daemon/notify.h"
#include "daemon/reload_signal.h"
#include "daemon/user.h"
#include "files/disk/open.h"
#include "net/socket_calls.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

/* A reload and a certificate check may both hang on the disk, and must not hold up a stop. */
enum { MAIN_POOL_THREADS = 3 };

static void on_signal(const ph_signal_info *info, void *arg)
{
    struct daemon *daemon = arg;
    if (info->number == SIGTERM || info->number == SIGINT) {
        stop_on_signal(daemon, info->number == SIGINT);
    } else if (info->number == SIGUSR1) {
        pthread_mutex_lock(&daemon->current_lock);
        access_log_reopen(daemon->current.log);
        pthread_mutex_unlock(&daemon->current_lock);
    } else {
        reload_on_signal(daemon, info->number == RELOAD_SIGNAL ? &info->value : NULL);
    }
}

/* These wait until the daemon serves. SIGTERM and SIGINT may end a start that hangs on the disk. */
static void defer_signals(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGHUP);
    sigaddset(&set, SIGUSR1);
    sigaddset(&set, RELOAD_SIGNAL);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
}

static int start_main_loop(struct daemon *daemon)
{
    const int signals[] = {SIGTERM, SIGINT, SIGHUP, SIGUSR1, RELOAD_SIGNAL};
    int err = ph_loop_new(MAIN_POOL_THREADS, &daemon->loop);
    for (size_t i = 0; !err && i < COUNT_OF(signals); i++) {
        ph_signal *watch = NULL;
        err = ph_signal_start(daemon->loop, "signals", signals[i], on_signal, daemon, &watch);
        if (!err)
            ph_signal_unref(watch);
    }
    return err ? err : stop_prepare(daemon);
}

static int make_admin(struct daemon *daemon)
{
    struct scenario_settings scenarios = apply_scenario_settings(daemon->current.config);
    int err = admin_new(workers_loops(daemon->workers), daemon->capacity.workers, &daemon->admin);
    if (!err)
        err = scenario_serve(daemon->admin, workers_loops(daemon->workers),
                             daemon->capacity.workers, &scenarios, &daemon->scenarios);
    if (!err)
        err = admin_add_route(daemon->admin, HTTP_POST, "/reload", reload_on_request, daemon);
    if (!err)
        admin_extend_metrics(daemon->admin, daemon_write_metrics, daemon);
    return err;
}

static int failed_to(const char *action, int err, struct error *error)
{
    return err ? error_set(error, err, "cannot %s: %s", action, strerror(-err)) : 0;
}

/* NULL if the history is to stay in memory. systemd lists its folders with colons between them. */
static const char *state_folder(const struct daemon *daemon)
{
    static char first[PATH_MAX];
    if (daemon->current.config->state_dir)
        return daemon->current.config->state_dir;
    const char *list = getenv("STATE_DIRECTORY");
    if (!list || !*list)
        return NULL;
    snprintf(first, sizeof first, "%.*s", (int)strcspn(list, ":"), list);
    return first;
}

static int run_admin(struct daemon *daemon, struct error *error)
{
    int err = ph_admin_capture_stacks(daemon->admin);
    if (err)
        log_line(LOG_WARNING, "stalls will have no stacks: %s", strerror(-err));
    const char *folder = state_folder(daemon);
    err = folder ? ph_admin_keep_history(daemon->admin, folder) : 0;
    for (size_t i = 0; !err && i < daemon->sockets.count; i++) {
        struct bound_socket *socket = &daemon->sockets.all[i];
        if (socket->endpoint.kind == ENDPOINT_ADMIN)
            socket->given = !(err = admin_listen(daemon->admin, socket->fd));
    }
    return failed_to("start the admin listener", err ? err : admin_run(daemon->admin), error);
}

static int start_threads(struct daemon *daemon, struct error *error)
{
    int err = failed_to("start the log", logger_start(), error);
    if (!err && !daemon->trial)
        err = failed_to("reach the service manager", notify_start(), error);
    if (!err)
        err = failed_to("watch for signals", start_main_loop(daemon), error);
    if (!err)
        err = failed_to(
            "start the workers",
            workers_new(&daemon->capacity, &daemon->sockets, &daemon->current, &daemon->workers),
            error);
    if (!err)
        err = failed_to("start the admin listener", make_admin(daemon), error);
    if (!err)
        err = apply_generation(daemon, &daemon->current, error);
    if (err || daemon->trial)
        return err;
    daemon->start_allocator();
    err = run_admin(daemon, error);
    if (!err)
        err = failed_to("start the watchdog", health_start(daemon), error);
    if (!err)
        err = failed_to("watch the certificates", certificates_watch(daemon), error);
    return err ? err : failed_to("start the workers", workers_start(daemon->workers), error);
}

/* Returns the exit status. */
static int start(struct daemon *daemon, struct error *error)
{
    const struct command_line *line = daemon->command_line;
    struct generation *current = &daemon->current;
    defer_signals();
    if (generation_load(current, line->config_path, &line->flags, NULL, error))
        return EXIT_BAD_CONFIG;
    daemon->capacity = capacity_measure(current->config);
    int err = sockets_open(&daemon->sockets, current->config, daemon->trial, error);
    if (!err)
        err = apply_check_sockets(&daemon->sockets, current, error);
    if (err)
        return err == -EINVAL ? EXIT_BAD_CONFIG : EXIT_FAILURE;
    if (user_become(current->config->user, daemon->trial ? NULL : state_folder(daemon), error) ||
        generation_check_roots(current, error))
        return EXIT_BAD_CONFIG;
    if (generation_open_log(current, daemon->trial, error))
        return EXIT_BAD_CONFIG;
    err = start_threads(daemon, error);
    if (err)
        return err == -EINVAL ? EXIT_BAD_CONFIG : EXIT_FAILURE;
    return EXIT_SUCCESS;
}

static void announce_resources(const struct daemon *daemon)
{
    unsigned workers = daemon->capacity.workers;
    log_line(LOG_INFO,
             "version " PACKAGE_VERSION ", with %u worker%s and %.1f MiB of cache a worker",
             workers, workers == 1 ? "" : "s",
             (double)capacity_cache_size(&daemon->capacity, daemon->current.config) / (1 << 20));
    bool fast_opens = disk_has_openat2();
    log_line(fast_opens ? LOG_INFO : LOG_WARNING, "openat2 is %s; io_uring is %s",
             fast_opens ? "in use"
                        : "not available, so opening a file costs more (it needs Linux 5.12, and "
                          "no RestrictSUIDSGID= or DynamicUser=)",
             socket_calls_are_batched() ? "in use" : "not available");
}

static void serve(struct daemon *daemon)
{
    sockets_store(&daemon->sockets);
    ph_admin_set_ready(daemon->admin, true);
    announce_resources(daemon);
    sockets_announce(&daemon->sockets);
    notify("READY=1\nSTATUS=Serving");
    ph_loop_ref(daemon->loop);
    int err = ph_loop_run(daemon->loop);
    if (err) { /* its jobs may be using all that release would free */
        log_line(LOG_CRIT, "cannot wait for signals: %s", strerror(-err));
        logger_stop();
        _exit(EXIT_FAILURE);
    }
}

static void release(struct daemon *daemon)
{
    reloader_close(daemon);
    scenario_shutdown(daemon->scenarios);
    if (daemon->workers)
        workers_finish(daemon->workers, 0);
    ph_admin_stop(daemon->admin);
    scenario_service_free(daemon->scenarios);
    workers_free(daemon->workers);
    sockets_close(&daemon->sockets);
    generation_clear(&daemon->current);
    config_free(daemon->started_with);
    ph_timer_release(daemon->stop_timer);
    ph_timer_release(daemon->certificate_timer);
    ph_loop_free(daemon->loop);
    notify_stop();
}

static int run(struct daemon *daemon)
{
    pthread_mutex_init(&daemon->control, NULL);
    pthread_mutex_init(&daemon->current_lock, NULL);
    reloader_init(&daemon->reloader);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    logger_show_times(!daemon->trial);
    struct error error;
    int status = start(daemon, &error);
    if (status == EXIT_SUCCESS) {
        generation_warn_unreadable(&daemon->current);
    } else {
        logger_show_times(false);
        log_line(LOG_ERR, "%s", error.text);
    }
    bool serves = status == EXIT_SUCCESS && !daemon->trial;
    if (serves)
        serve(daemon);
    release(daemon); /* which logs the last stalls */
    if (serves)
        log_line(LOG_INFO, "stopped");
    logger_stop();
    return status;
}

int daemon_run(const struct command_line *command_line, void (*start_allocator)(void))
{
    return run(&(struct daemon){.command_line = command_line, .start_allocator = start_allocator});
}

int daemon_check(const struct command_line *command_line)
{
    int status = run(&(struct daemon){.command_line = command_line, .trial = true});
    if (status == EXIT_SUCCESS)
        puts("the configuration is valid");
    return status == EXIT_SUCCESS ? EXIT_SUCCESS : EXIT_BAD_CONFIG;
}
