#include "base/clock.h"
#include "base/thread.h"
#include "daemon/logger.h"
#include "daemon/welcome.h"
#include "daemon/worker.h"
#include "loop/meter/meter.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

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
    for (unsigned i = 0; i < team->started; i++) {
        task_init(&team->all[i].step_task, name, take_step);
        task_post(team->all[i].loop, &team->all[i].step_task);
    }
    for (unsigned left = team->started; left > 0;)
        left -= sem_wait(&team->stepped) == 0;
    for (unsigned i = 0; i < team->started; i++)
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

static struct files_limits file_limits(const struct worker *worker)
{
    const struct capacity *capacity = &worker->team->capacity;
    const struct config *config = worker->team->generation->config;
    return (struct files_limits){
        .cache_size = config->cache_size,
        .max_descriptors = capacity_cached_files(capacity),
        .connection_room = capacity_connections(capacity) / capacity->workers,
        .connections = &worker->figures->connections,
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
    worker->connection_limit = connection_share(worker, config);
    http_server_set_limits(worker->server,
                           &(struct http_limits){
                               .header_timeout_ms = (uint32_t)config->header_timeout_ms,
                               .idle_timeout_ms = (uint32_t)config->idle_timeout_ms,
                               .send_timeout_ms = (uint32_t)config->send_timeout_ms,
                               .handler_timeout_ms = (uint32_t)config->send_timeout_ms,
                               .max_connections = (uint32_t)worker->connection_limit,
                               .max_streams = (uint32_t)config->max_streams,
                               .max_output = config->max_output,
                               .max_body = config->max_body,
                           });
    http_server_set_tls(worker->server, generation->tls);
    switch_writer(worker);
    return 0;
}

int workers_configure(struct workers *workers, const struct generation *generation)
{
    workers->generation = generation;
    int err = step_all(workers, "load settings", prepare);
    step_all(workers, "load settings", err ? abandon : commit);
    return err;
}

int workers_start_accepting(struct workers *workers)
{
    return step_all(workers, "start accepting", accept_start);
}

static void server_closed(void *arg)
{
    struct worker *worker = arg;
    worker->server = NULL;
    access_writer_free(worker->writer);
    files_free(worker->files);
    ph_loop_unref(worker->loop);
}

void worker_close(struct worker *worker)
{
    ph_http_close(worker->server, server_closed);
}

static void drain(struct task *task)
{
    struct worker *worker = container_of(task, struct worker, step_task);
    accept_stop(worker);
    if (worker->number >= ACCEPTING_WORKERS)
        return;
    worker->team->closed_acceptors++;
    sem_post(&worker->team->stepped);
}

static void begin_drain(struct workers *team)
{
    for (unsigned i = 0; !team->draining && i < team->started; i++) {
        task_init(&team->all[i].step_task, "drain", drain);
        task_post(team->all[i].loop, &team->all[i].step_task);
    }
    team->draining = true;
}

bool workers_drain(struct workers *workers, uint64_t deadline)
{
    begin_drain(workers);
    struct timespec until = ns_timespec(deadline);
    /* The count orders what follows also for ThreadSanitizer, which does not know sem_clockwait. */
    while (workers->closed_acceptors < MIN(workers->started, ACCEPTING_WORKERS))
        if (sem_clockwait(&workers->stepped, CLOCK_MONOTONIC, &until) < 0 && errno == ETIMEDOUT)
            return false;
    return true;
}

static void abort_connections(struct task *task)
{
    struct worker *worker = container_of(task, struct worker, abort_task);
    if (worker->server)
        http_server_abort(worker->server);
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

static int start_worker(struct workers *team, unsigned number)
{
    struct worker *worker = &team->all[number];
    *worker = (struct worker){.team = team, .number = number};
    task_init(&worker->abort_task, "close connections", abort_connections);
    int err = ph_loop_new(team->capacity.pool_threads, &worker->loop);
    if (err)
        return err;
    team->loops[number] = worker->loop;
    if (!(worker->server = http_server_new(worker->loop, "http", 0, handle, worker)))
        return -ENOMEM;
    worker->meter = loop_meter(worker->loop);
    worker->figures = http_server_figures(worker->server);
    ph_loop_ref(worker->loop);
    char name[32];
    snprintf(name, sizeof name, "phased w%u", number);
    err = thread_start(&worker->thread, name, run_worker, worker);
    if (err)
        http_server_discard(worker->server);
    else
        team->started++;
    return err;
}

int workers_new(const struct capacity *capacity, const struct sockets *sockets,
                struct workers **workers)
{
    struct workers *team = malloc(sizeof *team);
    if (!team)
        return -ENOMEM;
    *team = (struct workers){.all = calloc(capacity->workers, sizeof *team->all),
                             .loops = calloc(capacity->workers, sizeof(ph_loop *)),
                             .count = capacity->workers,
                             .capacity = *capacity,
                             .sockets = sockets};
    sem_init(&team->stepped, 0, 0);
    sem_init(&team->finished, 0, 0);
    if (!team->all || !team->loops || !welcome_render(&team->welcome_page, sockets)) {
        workers_free(team);
        return -ENOMEM;
    }
    int err = 0;
    for (unsigned i = 0; !err && i < team->count; i++)
        err = start_worker(team, i);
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
