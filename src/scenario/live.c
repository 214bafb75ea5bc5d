/* A request is parsed and answered on the admin's thread, and run on a worker's. */
#include "scenario/live.h"

#include "loop/task.h"
#include "observe/admin.h"
#include "scenario/examples.h"
#include "scenario/transcript.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

enum { BODY_MAX = 64 * 1024, RUNS_MAX = 8 };

struct worker {
    ph_loop *loop;
    struct task cancel;
    struct list visits; /* the worker's thread only */
    size_t expected;    /* visits posted and not yet sent back; under the lock */
};

struct scenario_service {
    ph_loop *admin_loop;
    size_t runs; /* the admin's thread only */
    atomic_bool stopping;

    pthread_mutex_t lock;
    bool allowed;
    char *root;
    uint32_t time_limit_ms;

    size_t worker_count;
    struct worker workers[];
};

/* One request. Its task carries it to the worker and back. */
struct visit {
    struct task task;
    struct list node;
    struct scenario_service *service;
    ph_request *request;
    size_t worker;
    char *root;
    struct program program;
    struct run_options options;
    struct run *run;
    struct transcript transcript;
    struct run_result result;
};

static int append_json(const char *bytes, size_t length, void *arg)
{
    return buffer_append(arg, (struct span){bytes, length}) ? 0 : -1;
}

/* Takes over `json`, which may be NULL. */
static void respond_json(ph_request *request, int status, json_t *json)
{
    struct buffer body = {0};
    if (json && json_dump_callback(json, append_json, &body, JSON_REAL_PRECISION(12)) == 0 &&
        buffer_append(&body, SPAN("\n")))
        ph_respond(request, status, "application/json", body.data, body.length);
    else
        admin_respond_error(request, 503, "out of memory");
    buffer_free(&body);
    json_decref(json);
}

static void visit_free(struct visit *visit)
{
    transcript_free(&visit->transcript);
    program_free(&visit->program);
    free(visit->root);
    free(visit);
}

static void respond_with_result(struct visit *visit, int status)
{
    respond_json(visit->request, status,
                 transcript_json(&visit->transcript, &visit->result, visit->worker));
}

static void finish_visit(struct task *task)
{
    struct visit *visit = container_of(task, struct visit, task);
    visit->service->runs--;
    respond_with_result(visit, 200);
    visit_free(visit);
}

static void send_back(const struct run_result *result, void *arg)
{
    struct visit *visit = arg;
    struct scenario_service *service = visit->service;
    visit->result = *result;
    list_remove(&visit->node);
    pthread_mutex_lock(&service->lock);
    service->workers[visit->worker].expected--;
    pthread_mutex_unlock(&service->lock);
    task_init(&visit->task, "scenario", finish_visit);
    task_post(service->admin_loop, &visit->task);
}

static int keep_step(const struct step *step, void *arg)
{
    struct visit *visit = arg;
    return transcript_add(&visit->transcript, step);
}

static void begin_visit(struct task *task)
{
    struct visit *visit = container_of(task, struct visit, task);
    struct worker *worker = &visit->service->workers[visit->worker];
    list_append(&worker->visits, &visit->node);
    visit->run = run_live(worker->loop, &visit->program, &visit->options);
    if (!visit->run)
        send_back(&(struct run_result){.status = RUN_FAILED, .error.text = "out of memory"}, visit);
}

static void cancel_visits(struct task *task)
{
    struct worker *worker = container_of(task, struct worker, cancel);
    list_each (node, &worker->visits)
        run_cancel(container_of(node, struct visit, node)->run);
}

/* Under the lock, so that it reaches the worker before any order to stop. Returns 0 or -errno. */
static int post_visit(struct scenario_service *service, struct visit *visit)
{
    if (atomic_load(&service->stopping))
        return -ESHUTDOWN;
    visit->options.directory = visit->root = strdup(service->root);
    if (!visit->root)
        return -ENOMEM;
    if (visit->options.time_limit_ms > service->time_limit_ms)
        visit->options.time_limit_ms = service->time_limit_ms;
    struct worker *worker = &service->workers[visit->worker];
    worker->expected++;
    service->runs++;
    task_init(&visit->task, "scenario", begin_visit);
    task_post(worker->loop, &visit->task);
    return 0;
}

static int read_parameter(struct visit *visit, struct span value, struct error *error)
{
    struct span key = span_cut(&value, '=');
    uint64_t number = 0;
    bool valid = span_to_number(value, &number) && number <= UINT32_MAX;
    if (span_equals(key, SPAN("worker"))) {
        size_t count = visit->service->worker_count;
        if (!valid || number >= count)
            return error_set(error, -EINVAL, "worker must be from 0 to %zu", count - 1);
        visit->worker = number;
    } else if (span_equals(key, SPAN("limit_ms"))) {
        if (!valid || number == 0)
            return error_set(error, -EINVAL, "limit_ms must be a whole number above 0");
        visit->options.time_limit_ms = (uint32_t)number;
    } else if (span_equals(key, SPAN("jitter"))) {
        if (!valid)
            return error_set(error, -EINVAL, "jitter must be a whole number");
        visit->options.jitter_seed = (uint32_t)number;
    } else if (key.length > 0) {
        return error_set(error, -EINVAL, "unknown parameter '%.*s'", WORD(key));
    }
    return 0;
}

/* Returns false once it has answered the request instead. */
static bool start_visit(struct visit *visit, struct span body)
{
    struct error error;
    for (struct span query = span_of(ph_request_query(visit->request)); query.data;) {
        if (read_parameter(visit, span_cut(&query, '&'), &error) < 0) {
            admin_respond_error(visit->request, 400, "%s", error.text);
            return false;
        }
    }
    int err = program_parse(body, &visit->program, &visit->result.error);
    if (err == -EINVAL) {
        visit->result.status = RUN_BAD_SCENARIO;
        respond_with_result(visit, 400);
        return false;
    }
    if (!err) {
        pthread_mutex_lock(&visit->service->lock);
        err = post_visit(visit->service, visit);
        pthread_mutex_unlock(&visit->service->lock);
    }
    if (err)
        admin_respond_error(visit->request, 503, "%s",
                            err == -ENOMEM ? "out of memory" : "the daemon is stopping");
    return !err;
}

static bool is_allowed(struct scenario_service *service)
{
    pthread_mutex_lock(&service->lock);
    bool allowed = service->allowed;
    pthread_mutex_unlock(&service->lock);
    return allowed;
}

static void visit_worker(struct scenario_service *service, ph_request *request, struct span body)
{
    struct visit *visit = calloc(1, sizeof *visit);
    if (!visit) {
        admin_respond_error(request, 503, "out of memory");
        return;
    }
    visit->service = service;
    visit->request = request;
    visit->options = (struct run_options){
        .on_step = keep_step,
        .on_done = send_back,
        .arg = visit,
        .time_limit_ms = UINT32_MAX,
        .cancelled = &service->stopping,
    };
    if (!start_visit(visit, body))
        visit_free(visit);
}

static void post_scenario(ph_request *request, void *arg)
{
    struct scenario_service *service = arg;
    struct span body;
    body.data = ph_request_body(request, &body.length);
    if (!is_allowed(service))
        admin_respond_error(request, 403, "scenarios are off: start phased with --allow-scenarios");
    else if (body.length > BODY_MAX)
        admin_respond_error(request, 413, "a live scenario may have at most %d bytes", BODY_MAX);
    else if (service->runs == RUNS_MAX)
        admin_respond_error(request, 429, "%d scenarios are running already", RUNS_MAX);
    else
        visit_worker(service, request, body);
}

static void get_examples(ph_request *request, void *arg)
{
    json_t *examples = json_array();
    json_t *json = json_pack("{sb so}", "allowed", is_allowed(arg), "examples", examples);
    for (const struct example *example = scenario_examples; json && example->name; example++) {
        json_t *item = json_pack("{ss ss}", "name", example->name, "text", example->text);
        if (json_array_append_new(examples, item) < 0) {
            json_decref(json);
            json = NULL;
        }
    }
    respond_json(request, 200, json);
}

int scenario_configure(struct scenario_service *service, const struct scenario_settings *settings)
{
    char *root = strdup(settings->root ? settings->root : ""); /* which names no directory */
    if (!root)
        return -ENOMEM;
    pthread_mutex_lock(&service->lock);
    free(service->root);
    service->root = root;
    service->allowed = settings->allowed;
    service->time_limit_ms =
        settings->time_limit_ms ? settings->time_limit_ms : SCENARIO_TIME_LIMIT_MS;
    pthread_mutex_unlock(&service->lock);
    return 0;
}

int scenario_serve(ph_admin *admin, ph_loop *const *loops, size_t count,
                   const struct scenario_settings *settings, struct scenario_service **service)
{
    struct scenario_service *made = calloc(1, sizeof *made + count * sizeof(struct worker));
    if (!made)
        return -ENOMEM;
    pthread_mutex_init(&made->lock, NULL);
    made->admin_loop = admin_loop(admin);
    made->worker_count = count;
    for (size_t i = 0; i < count; i++) {
        made->workers[i].loop = loops[i];
        task_init(&made->workers[i].cancel, "scenario cleanup", cancel_visits);
        list_init(&made->workers[i].visits);
    }
    int err = scenario_configure(made, settings);
    if (!err)
        err = admin_add_route(admin, HTTP_POST, "/scenario", post_scenario, made);
    if (!err)
        err = admin_add_route(admin, HTTP_GET, "/scenario/examples", get_examples, made);
    if (err)
        scenario_service_free(made);
    else
        *service = made;
    return err;
}

void scenario_shutdown(struct scenario_service *service)
{
    if (!service)
        return;
    pthread_mutex_lock(&service->lock);
    if (!atomic_exchange(&service->stopping, true))
        for (size_t i = 0; i < service->worker_count; i++)
            if (service->workers[i].expected > 0)
                task_post(service->workers[i].loop, &service->workers[i].cancel);
    pthread_mutex_unlock(&service->lock);
}

void scenario_service_free(struct scenario_service *service)
{
    if (!service)
        return;
    pthread_mutex_destroy(&service->lock);
    free(service->root);
    free(service);
}
