/* Other threads direct the workers in steps: a step is a function that every worker runs on its own
 * loop, while the caller waits. A reload is two steps, so that it takes effect everywhere or
 * nowhere. Before the threads have started, the caller runs the steps itself. */
#include "daemon/workers.h"

#include "base/clock.h"
#include "base/thread.h"
#include "daemon/logger.h"
#include "daemon/welcome.h"
#include "files/files.h"
#include "http/api/open.h"
#include "http/server.h"

#include <errno.h>
#include <inttypes.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

struct worker {
    struct workers *team;
    unsigned number;
    ph_loop *loop;
    const struct http_figures *figures;
    pthread_t thread;
    struct task step_task, abort_task;
    int step_result;
    atomic_bool joinable;

    /* The rest belongs to its own thread. */
    ph_http_server *server;
    struct files *files;
    struct access_writer *writer, *next_writer;
    bool has_sites;
};

typedef int worker_step_fn(struct worker *worker);

struct workers {
    struct worker *all;
    ph_loop **loops;
    unsigned count, started;
    struct capacity capacity;
    ph_listener *listener; /* NULL once they have been told to finish */
    struct buffer welcome_page;

    /* The step that all workers are taking, and what they take it with. */
    worker_step_fn *step;
    const struct generation *generation;
    sem_t stepped, finished;
};

static void handle(ph_request *request, void *arg)
{
    struct worker *worker = arg;
    if (worker->has_sites)
        files_handle(request, worker->files);
    else
        welcome_respond(request, buffer_span(&worker->team->welcome_page));
}

static void take_step(struct task *task)
{
    struct worker *worker = container_of(task, struct worker, step_task);
    worker->step_result = worker->team->step(worker);
    sem_post(&worker->team->stepped);
}

/* Has every worker run `step`, and returns the first error. */
static int step_all(struct workers *team, const char *name, worker_step_fn *step)
{
    team->step = step;
    for (unsigned i = 0; i < team->count; i++) {
        task_init(&team->all[i].step_task, name, take_step);
        if (i < team->started)
            task_post(team->all[i].loop, &team->all[i].step_task);
        else
            take_step(&team->all[i].step_task);
    }
    for (unsigned left = team->count; left > 0;)
        left -= sem_wait(&team->stepped) == 0;
    for (unsigned i = 0; i < team->count; i++)
        if (team->all[i].step_result)
            return team->all[i].step_result;
    return 0;
}

static uint64_t connection_share(const struct worker *worker, const struct config *config)
{
    const struct workers *team = worker->team;
    uint64_t total = capacity_connections(&team->capacity);
    if (config->max_connections)
        total = MIN(total, config->max_connections);
    return MAX(1, total / team->count + (worker->number < total % team->count));
}

static bool release_descriptors(void *arg)
{
    struct worker *worker = arg;
    return worker->files && files_release_descriptors(worker->files);
}

static ph_http_options server_options(const struct worker *worker)
{
    const struct generation *generation = worker->team->generation;
    const struct config *config = generation->config;
    return (ph_http_options){
        .size = sizeof(ph_http_options),
        .listener = worker->team->listener,
        .tls = generation->tls,
        .flags = PH_HTTP_FILES_ONLY | (config->max_body ? 0 : PH_HTTP_NO_BODY),
        .header_timeout_ms = (uint32_t)config->header_timeout_ms,
        .idle_timeout_ms = (uint32_t)config->idle_timeout_ms,
        .send_timeout_ms = (uint32_t)config->send_timeout_ms,
        .handler_timeout_ms = (uint32_t)config->send_timeout_ms,
        .max_connections = (uint32_t)connection_share(worker, config),
        .max_streams = (uint32_t)config->max_streams,
        .reserved_descriptors = RESERVED_DESCRIPTORS,
        .max_output = config->max_output,
        .max_body = config->max_body,
        .release_descriptors = release_descriptors,
    };
}

static int configure_server(struct worker *worker)
{
    ph_http_options options = server_options(worker);
    int err = ph_http_configure(worker->server, &options);
    http_server_trust(worker->server, worker->team->generation->config->trusted_proxies);
    return err;
}

static struct files_limits file_limits(const struct worker *worker)
{
    const struct capacity *capacity = &worker->team->capacity;
    const struct config *config = worker->team->generation->config;
    return (struct files_limits){
        .cache_size = capacity_cache_size(capacity, config),
        .max_descriptors = capacity_cached_files(capacity),
        .first_reserved_fd = capacity_first_reserved(capacity),
        .max_pool_queue = config->max_pool_queue,
        .pool_threads = capacity->pool_threads,
    };
}

/* All that can fail, so that a reload takes effect on every worker or on none. */
static int prepare(struct worker *worker)
{
    const struct generation *generation = worker->team->generation;
    struct files_limits limits = file_limits(worker);
    if (generation->config->sites && !worker->files &&
        !(worker->files = files_new(worker->loop, generation->config->sites, &limits)))
        return -ENOMEM;
    if (generation->log && !(worker->next_writer = access_writer_new(
                                 generation->log, generation->config->access_format, worker->loop)))
        return -ENOMEM;
    return 0;
}

static int abandon(struct worker *worker)
{
    access_writer_free(worker->next_writer);
    worker->next_writer = NULL;
    return 0;
}

static void switch_writer(struct worker *worker)
{
    access_writer_free(worker->writer);
    worker->writer = worker->next_writer;
    worker->next_writer = NULL;
    http_server_set_log(worker->server, worker->writer ? access_writer_log : NULL, worker->writer);
}

static int commit(struct worker *worker)
{
    const struct generation *generation = worker->team->generation;
    const struct config *config = generation->config;
    struct files_limits limits = file_limits(worker);
    worker->has_sites = config->sites != NULL;
    if (config->sites)
        files_configure(worker->files, config->sites, &limits);
    switch_writer(worker);
    return configure_server(worker);
}

int workers_configure(struct workers *workers, const struct generation *generation)
{
    workers->generation = generation;
    int err = step_all(workers, "load settings", prepare);
    step_all(workers, "load settings", err ? abandon : commit);
    return err;
}

void workers_renew_certificates(struct workers *workers, const struct generation *generation)
{
    workers->generation = generation;
    step_all(workers, "load certificates", configure_server);
}

static void server_closed(void *arg)
{
    struct worker *worker = arg;
    worker->server = NULL;
    access_writer_free(worker->writer);
    files_free(worker->files);
}

static void drain(struct task *task)
{
    ph_http_close(container_of(task, struct worker, step_task)->server, server_closed);
}

static void begin_drain(struct workers *team)
{
    ph_listener_close(team->listener);
    team->listener = NULL;
    for (unsigned i = 0; i < team->count && team->all[i].server; i++) {
        struct worker *worker = &team->all[i];
        task_init(&worker->step_task, "drain", drain);
        if (i < team->started) {
            task_post(worker->loop, &worker->step_task);
        } else { /* the start has failed */
            drain(&worker->step_task);
            ph_loop_run(worker->loop);
        }
    }
}

static void abort_connections(struct task *task)
{
    struct worker *worker = container_of(task, struct worker, abort_task);
    if (worker->server)
        ph_http_close_connections(worker->server);
}

static void abort_all(struct workers *team)
{
    uint64_t open = 0;
    for (unsigned i = 0; i < team->started; i++) {
        open += counter_get(&team->all[i].figures->connections);
        task_post(team->all[i].loop, &team->all[i].abort_task);
    }
    if (open)
        log_line(LOG_WARNING, "stop-timeout has passed: closing %" PRIu64 " connection%s", open,
                 open == 1 ? "" : "s");
}

/* In the order that they end, since one of them may never. */
static void join_one(struct workers *team)
{
    for (unsigned i = 0; i < team->started; i++) {
        if (atomic_exchange(&team->all[i].joinable, false)) {
            pthread_join(team->all[i].thread, NULL);
            return;
        }
    }
}

void workers_finish(struct workers *workers, uint64_t deadline)
{
    if (workers->listener)
        begin_drain(workers);
    struct timespec until = ns_timespec(deadline);
    bool aborted = false;
    for (unsigned left = workers->started; left > 0;) {
        int result = aborted ? sem_wait(&workers->finished)
                             : sem_clockwait(&workers->finished, CLOCK_MONOTONIC, &until);
        if (result == 0) {
            join_one(workers);
            left--;
        } else if (errno == ETIMEDOUT) {
            abort_all(workers);
            aborted = true;
        }
    }
    workers->started = 0;
}

static void *run_worker(void *arg)
{
    struct worker *worker = arg;
    int err = ph_loop_run(worker->loop);
    if (err) {
        log_line(LOG_CRIT, "worker %u cannot wait for events: %s", worker->number, strerror(-err));
        logger_stop();
        _exit(EXIT_FAILURE);
    }
    worker->joinable = true;
    sem_post(&worker->team->finished);
    return NULL;
}

int workers_start(struct workers *workers)
{
    int err = 0;
    while (!err && workers->started < workers->count) {
        struct worker *worker = &workers->all[workers->started];
        char name[32];
        snprintf(name, sizeof name, "phased w%u", worker->number);
        err = thread_start(&worker->thread, name, run_worker, worker);
        workers->started += !err;
    }
    return err;
}

static int make_worker(struct workers *team, unsigned number)
{
    struct worker *worker = &team->all[number];
    *worker = (struct worker){.team = team, .number = number};
    task_init(&worker->abort_task, "close connections", abort_connections);
    int err = ph_loop_new(team->capacity.pool_threads, &worker->loop);
    if (err)
        return err;
    team->loops[number] = worker->loop;
    ph_http_options options = server_options(worker);
    err = ph_http_open(worker->loop, "http", &options, handle, worker, &worker->server);
    if (!err)
        worker->figures = http_server_figures(worker->server);
    return err;
}

int workers_new(const struct capacity *capacity, struct sockets *sockets,
                const struct generation *generation, struct workers **workers)
{
    struct workers *team = malloc(sizeof *team);
    if (!team)
        return -ENOMEM;
    *team = (struct workers){.all = calloc(capacity->workers, sizeof *team->all),
                             .loops = calloc(capacity->workers, sizeof(ph_loop *)),
                             .count = capacity->workers,
                             .capacity = *capacity,
                             .generation = generation};
    sem_init(&team->stepped, 0, 0);
    sem_init(&team->finished, 0, 0);
    if (!team->all || !team->loops || !welcome_render(&team->welcome_page, sockets) ||
        ph_listener_new(&team->listener)) {
        workers_free(team);
        return -ENOMEM;
    }
    int err = sockets_give(sockets, team->listener);
    for (unsigned i = 0; !err && i < team->count; i++)
        err = make_worker(team, i);
    if (err) {
        workers_finish(team, 0);
        workers_free(team);
        return err;
    }
    *workers = team;
    return 0;
}

ph_loop *const *workers_loops(const struct workers *workers)
{
    return workers->loops;
}

void workers_free(struct workers *workers)
{
    if (!workers)
        return;
    for (unsigned i = 0; workers->loops && i < workers->count; i++)
        ph_loop_free(workers->loops[i]);
    sem_destroy(&workers->stepped);
    sem_destroy(&workers->finished);
    buffer_free(&workers->welcome_page);
    free(workers->loops);
    free(workers->all);
    free(workers);
}
