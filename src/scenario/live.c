/* A request is parsed and answered on the admin's thread, and run on a worker's. */
#include "scenario/live.h"

#include "base/format.h"
#include "loop/task.h"
#include "observe/admin.h"
#include "scenario/examples.h"
#include "scenario/javascript.h"
#include "scenario/language.h"
#include "scenario/races.h"
#include "scenario/transcript.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

enum { BODY_MAX = 64 * 1024, RUNS_MAX = 8 };

struct worker {
    ph_loop *loop;
    struct task cancel;
    pthread_mutex_t *lock; /* the service's, which guards `cancel_posted` */
    bool cancel_posted;
    struct list visits; /* the worker's thread only */
};

struct scenario_service {
    ph_loop *admin_loop;

    pthread_mutex_t lock;
    struct list visits; /* posted, and not yet sent back */
    size_t visit_count;
    bool allowed, stopping;
    char *root;
    uint32_t time_limit_ms;

    size_t worker_count;
    struct worker workers[];
};

/* One request. Its task carries it to the worker and back. */
struct visit {
    struct task task;
    struct list in_service, in_worker;
    struct scenario_service *service;
    ph_request *request;
    size_t worker;
    uint32_t id;
    _Atomic enum run_status cancelled;
    char *root;
    struct program program;
    struct run_options options;
    struct run *run;

    bool looks_for_races;
    struct race_search search;
    /* The first run, then each other outcome, then the run in progress. */
    struct transcript transcripts[RACE_OUTCOMES_MAX];
    size_t finished;
};

/* Frees `body`. */
static void respond_json(ph_request *request, int status, struct buffer *body)
{
    if (buffer_append(body, SPAN("}\n")))
        ph_respond(request, status, "application/json", body->data, body->length);
    else
        admin_respond_error(request, 503, "out of memory");
    buffer_free(body);
}

static void visit_free(struct visit *visit)
{
    for (size_t i = 0; i < RACE_OUTCOMES_MAX; i++)
        transcript_free(&visit->transcripts[i]);
    program_free(&visit->program);
    free(visit->root);
    free(visit);
}

static void write_javascript_line(struct span text, uint32_t line, void *arg)
{
    struct buffer *out = arg;
    bool is_first = out->failed || out->data[out->length - 1] == '[';
    format_json_text(out, is_first ? "{\"text\":" : ",{\"text\":", text);
    format_count(out, ",\"line\":", line);
    format_text(out, "}");
}

static void respond_with_result(struct visit *visit, int status)
{
    struct buffer body = {0};
    format_count(&body, "{\"worker\":", visit->worker);
    format_string(&body, ",\"model\":", model_names[visit->options.model]);
    format_text(&body, ",");
    transcript_write(&visit->transcripts[0], &body);
    for (size_t i = 1; i < visit->finished; i++) {
        format_text(&body, i == 1 ? ",\"race\":{\"outcomes\":[{" : "},{");
        transcript_write(&visit->transcripts[i], &body);
    }
    format_text(&body, visit->finished > 1 ? "}]}" : ",\"race\":null");
    if (visit->program.statements) {
        format_text(&body, ",\"javascript\":[");
        if (javascript_write(&visit->program, NULL, write_javascript_line, &body) < 0)
            body.failed = true;
        format_text(&body, "]");
    } else {
        format_text(&body, ",\"javascript\":null");
    }
    respond_json(visit->request, status, &body);
}

static void finish_visit(struct task *task)
{
    struct visit *visit = container_of(task, struct visit, task);
    respond_with_result(visit, 200);
    visit_free(visit);
}

static void send_back(struct visit *visit)
{
    struct scenario_service *service = visit->service;
    list_remove(&visit->in_worker);
    pthread_mutex_lock(&service->lock);
    list_remove(&visit->in_service);
    service->visit_count--;
    pthread_mutex_unlock(&service->lock);
    task_init(&visit->task, "scenario", finish_visit);
    task_post(service->admin_loop, &visit->task);
}

static bool start_run(struct visit *visit)
{
    ph_loop *loop = visit->service->workers[visit->worker].loop;
    visit->run = run_live(loop, &visit->program, &visit->options);
    return visit->run != NULL;
}

static void on_run_done(const struct run_result *result, void *arg)
{
    struct visit *visit = arg;
    struct transcript *transcript = &visit->transcripts[visit->finished];
    transcript->result = *result;
    if (visit->finished == 0)
        race_search_begin(&visit->search, result);
    if (visit->finished == 0 || race_search_note(&visit->search, result))
        visit->finished++;
    else
        transcript_free(transcript);
    if (!visit->looks_for_races || !race_search_next(&visit->search, &visit->options) ||
        !start_run(visit))
        send_back(visit);
}

static int keep_step(const struct step *step, void *arg)
{
    struct visit *visit = arg;
    return transcript_add(&visit->transcripts[visit->finished], step);
}

static void begin_visit(struct task *task)
{
    struct visit *visit = container_of(task, struct visit, task);
    list_append(&visit->service->workers[visit->worker].visits, &visit->in_worker);
    if (!start_run(visit))
        on_run_done(&(struct run_result){.status = RUN_FAILED, .error.text = "out of memory"},
                    visit);
}

static void notice_cancellations(struct task *task)
{
    struct worker *worker = container_of(task, struct worker, cancel);
    pthread_mutex_lock(worker->lock);
    worker->cancel_posted = false;
    pthread_mutex_unlock(worker->lock);
    list_each (node, &worker->visits)
        run_continues(container_of(node, struct visit, in_worker)->run);
}

/* Under the lock. A run that holds its loop sees the flag, and one that waits needs the task. */
static void cancel_visit(struct visit *visit, enum run_status status)
{
    struct worker *worker = &visit->service->workers[visit->worker];
    atomic_store(&visit->cancelled, status);
    if (!worker->cancel_posted)
        task_post(worker->loop, &worker->cancel);
    worker->cancel_posted = true;
}

/* Under the lock, so that it reaches the worker before any order to stop. Returns 0 or -errno. */
static int post_visit(struct scenario_service *service, struct visit *visit)
{
    if (service->stopping)
        return -ESHUTDOWN;
    if (service->visit_count == RUNS_MAX)
        return -EBUSY;
    visit->options.directory = visit->root = strdup(service->root);
    if (!visit->root)
        return -ENOMEM;
    if (visit->options.time_limit_ms >= service->time_limit_ms) {
        visit->options.time_limit_ms = service->time_limit_ms;
        visit->options.time_limit_name = "scenario-time-limit";
    }
    list_append(&service->visits, &visit->in_service);
    service->visit_count++;
    task_init(&visit->task, "scenario", begin_visit);
    task_post(service->workers[visit->worker].loop, &visit->task);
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
    } else if (span_equals(key, SPAN("model"))) {
        if (!model_parse(value, &visit->options.model))
            return error_set(error, -EINVAL, "model must be " MODEL_CHOICES);
    } else if (span_equals(key, SPAN("limit_ms"))) {
        if (!valid || number == 0)
            return error_set(error, -EINVAL, "limit_ms must be a whole number above 0");
        visit->options.time_limit_ms = (uint32_t)number;
    } else if (span_equals(key, SPAN("id"))) {
        if (!valid || number == 0)
            return error_set(error, -EINVAL, "id must be from 1 to %u", UINT32_MAX);
        visit->id = (uint32_t)number;
    } else if (span_equals(key, SPAN("jitter"))) {
        if (!valid)
            return error_set(error, -EINVAL, "jitter must be a whole number");
        visit->options.jitter_seed = (uint32_t)number;
    } else if (span_equals(key, SPAN("races"))) {
        if (!valid || number > 1)
            return error_set(error, -EINVAL, "races must be 0 or 1");
        visit->looks_for_races = number == 1;
    } else if (key.length > 0) {
        return error_set(error, -EINVAL, "unknown parameter '%.*s'", WORD(key));
    }
    return 0;
}

/* Returns NULL once it has answered the request instead. */
static struct visit *visit_new(struct scenario_service *service, ph_request *request)
{
    struct visit *visit = calloc(1, sizeof *visit);
    if (!visit) {
        admin_respond_error(request, 503, "out of memory");
        return NULL;
    }
    visit->service = service;
    visit->request = request;
    visit->options = (struct run_options){
        .on_step = keep_step,
        .on_done = on_run_done,
        .arg = visit,
        .time_limit_ms = UINT32_MAX,
        .time_limit_name = "limit_ms",
        .cancelled = &visit->cancelled,
    };
    struct error error;
    for (struct span query = span_of(ph_request_query(request)); query.data;) {
        if (read_parameter(visit, span_cut(&query, '&'), &error) < 0) {
            admin_respond_error(request, 400, "%s", error.text);
            visit_free(visit);
            return NULL;
        }
    }
    return visit;
}

/* Returns false once it has answered the request instead. */
static bool parse_body(struct visit *visit)
{
    struct span body;
    body.data = ph_request_body(visit->request, &body.length);
    if (body.length > BODY_MAX) {
        admin_respond_error(visit->request, 413, "a live scenario may have at most %d bytes",
                            BODY_MAX);
        return false;
    }
    struct run_result *result = &visit->transcripts[0].result;
    int err = program_parse(body, &visit->program, &result->error);
    if (!err)
        err = program_check_model(&visit->program, visit->options.model, &result->error);
    if (err == -EINVAL) {
        result->status = RUN_BAD_SCENARIO;
        result->end_line = result->error.line;
        respond_with_result(visit, 400);
    } else if (err) {
        admin_respond_error(visit->request, 503, "out of memory");
    }
    return !err;
}

/* Returns false once it has answered the request instead. */
static bool send_to_worker(struct visit *visit)
{
    pthread_mutex_lock(&visit->service->lock);
    int err = post_visit(visit->service, visit);
    pthread_mutex_unlock(&visit->service->lock);
    if (err == -EBUSY)
        admin_respond_error(visit->request, 429, "%d scenarios are running already", RUNS_MAX);
    else if (err)
        admin_respond_error(visit->request, 503, "%s",
                            err == -ENOMEM ? "out of memory" : "the daemon is stopping");
    return !err;
}

static void post_scenario(ph_request *request, void *arg)
{
    struct scenario_service *service = arg;
    pthread_mutex_lock(&service->lock);
    bool allowed = service->allowed;
    pthread_mutex_unlock(&service->lock);
    if (!allowed) {
        admin_respond_error(request, 403, "scenarios are off: start phased with --allow-scenarios");
        return;
    }
    struct visit *visit = visit_new(service, request);
    if (visit && !(parse_body(visit) && send_to_worker(visit)))
        visit_free(visit);
}

/* Nothing runs, so it needs no permission. */
static void post_javascript(ph_request *request, void *arg)
{
    struct visit *visit = visit_new(arg, request);
    if (!visit)
        return;
    if (parse_body(visit))
        respond_with_result(visit, 200);
    visit_free(visit);
}

static void post_stop(ph_request *request, void *arg)
{
    struct scenario_service *service = arg;
    struct visit *wanted = visit_new(service, request);
    if (!wanted)
        return;
    uint32_t id = wanted->id;
    visit_free(wanted);
    if (!id) {
        admin_respond_error(request, 400, "id is needed: the one that the run was started with");
        return;
    }
    bool found = false;
    pthread_mutex_lock(&service->lock);
    list_each (node, &service->visits) {
        struct visit *visit = container_of(node, struct visit, in_service);
        if (visit->id == id) {
            cancel_visit(visit, RUN_STOPPED);
            found = true;
        }
    }
    pthread_mutex_unlock(&service->lock);
    struct buffer body = {0};
    format_flag(&body, "{\"stopped\":", found);
    respond_json(request, 200, &body);
}

static void get_examples(ph_request *request, void *arg)
{
    struct scenario_service *service = arg;
    struct buffer body = {0};
    pthread_mutex_lock(&service->lock);
    format_flag(&body, "{\"allowed\":", service->allowed);
    format_count(&body, ",\"time_limit_ms\":", service->time_limit_ms);
    pthread_mutex_unlock(&service->lock);
    examples_write(&body);
    respond_json(request, 200, &body);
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
    list_init(&made->visits);
    for (size_t i = 0; i < count; i++) {
        made->workers[i].loop = loops[i];
        made->workers[i].lock = &made->lock;
        task_init(&made->workers[i].cancel, "scenario cleanup", notice_cancellations);
        list_init(&made->workers[i].visits);
    }
    int err = scenario_configure(made, settings);
    if (!err)
        err = admin_add_route(admin, HTTP_POST, "/scenario", post_scenario, made);
    if (!err)
        err = admin_add_route(admin, HTTP_POST, "/scenario/js", post_javascript, made);
    if (!err)
        err = admin_add_route(admin, HTTP_POST, "/scenario/stop", post_stop, made);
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
    service->stopping = true;
    list_each (node, &service->visits)
        cancel_visit(container_of(node, struct visit, in_service), RUN_FAILED);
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
