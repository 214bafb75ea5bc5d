/* Answering the admin listener's requests. */
#include "observe/admin_state.h"

#include "observe/dashboard/dashboard.h"
#include "observe/history/chart.h"
#include "observe/why/answer.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#define JSON "application/json"
#define PLAIN "text/plain; charset=utf-8"

#define PERIOD (QUERY_SINCE | QUERY_UNTIL)

/* Polling /why must not cut the history into slivers. */
#define FRESH_ENOUGH (500 * NS_PER_MS)

static const struct endpoint {
    const char *path, *content_type;
    report_fn *report; /* from the admin's own memory */
    answer_fn *answer; /* from the history; the probes have neither */
    unsigned keys;     /* with none, the query is ignored */
} endpoints[] = {
    {"/metrics", "text/plain; version=0.0.4; charset=utf-8", report_metrics, NULL, 0},
    {"/stats", JSON, report_stats, NULL, QUERY_WINDOW},
    {"/why", JSON, NULL, answer_why, PERIOD | QUERY_AT | QUERY_LIMIT},
    {"/incidents", JSON, NULL, answer_incidents, PERIOD | QUERY_LIMIT},
    {"/history", JSON, report_history, answer_history,
     PERIOD | QUERY_WINDOW | QUERY_WORKER | QUERY_POINTS},
    {"/stalls", JSON, NULL, answer_stalls,
     PERIOD | QUERY_WORKER | QUERY_LIMIT | QUERY_BEFORE | QUERY_ID},
    {"/trace", JSON, report_trace, answer_trace, QUERY_WORKER | QUERY_STALL},
    {"/healthz", PLAIN, NULL, NULL, 0},
    {"/readyz", PLAIN, NULL, NULL, 0},
};

/* Frees `body`. */
static void respond(ph_request *request, int status, const char *content_type, struct buffer *body)
{
    ph_response_header(request, "Cache-Control", "no-store");
    ph_response_header(request, "X-Content-Type-Options", "nosniff");
    if (body->failed)
        http_respond_status(request, 503, SPAN(""));
    else
        ph_respond(request, status, content_type, body->data, body->length);
    buffer_free(body);
}

void admin_respond_error(ph_request *request, int status, const char *format, ...)
{
    struct error error;
    va_list args;
    va_start(args, format);
    vsnprintf(error.text, sizeof error.text, format, args);
    va_end(args);
    struct buffer body = {0};
    format_string(&body, "{\"error\":", error.text);
    format_text(&body, "}\n");
    respond(request, status, JSON, &body);
}

static void serve_asset(ph_request *request, const struct dashboard_asset *asset)
{
    ph_response_header(request, "Content-Security-Policy", DASHBOARD_CONTENT_SECURITY_POLICY);
    ph_response_header(request, "Cache-Control", "no-cache");
    ph_response_header(request, "X-Content-Type-Options", "nosniff");
    ph_respond(request, 200, asset->content_type, asset->body.data, asset->body.length);
}

static void serve_probe(const struct observer *observer, ph_request *request)
{
    struct buffer body = {0};
    size_t stuck = observer_unhealthy_worker(observer);
    int status = 503;
    if (span_equals(request->head.path, SPAN("/readyz")) && !observer->ready) {
        format_text(&body, "not ready\n");
    } else if (span_equals(request->head.path, SPAN("/healthz")) &&
               stuck < observer->worker_count) {
        const struct meter *meter = observer_meter(observer, stuck);
        const char *callback = meter_running(meter);
        format_count(&body, "worker ", stuck);
        format_count(&body, " has been stuck for ", meter_stuck_for(meter) / NS_PER_MS);
        format_string(&body, " ms in ", callback ? callback : STALL_IN_WAIT);
        format_text(&body, "\n");
    } else {
        status = 200;
        format_text(&body, "ok\n");
    }
    respond(request, status, PLAIN, &body);
}

static void reply(int status, struct buffer *body, const char *problem, void *request)
{
    if (status == -ENOENT)
        admin_respond_error(request, 404, "that stall is not in the history");
    else if (status < 0)
        admin_respond_error(request, 503, "%s", problem);
    else
        respond(request, 200, JSON, body);
}

static void ask_history(struct observer *observer, answer_fn *answer, const struct query *query,
                        ph_request *request)
{
    if (answer == answer_why)
        observer_sample(observer, sampler_has_new_stalls(observer->sampler) ? 0 : FRESH_ENOUGH);
    struct history_question question = {
        .now = wall_clock_ms(),
        .period = query->period,
        .is_moment = query->is_moment,
        .worker = query->names_worker ? (int)query->first_worker : ALL_WORKERS,
        .worker_count = observer->worker_count,
        .limit = (int64_t)query->limit,
        .points = (int64_t)query->points,
        .stall = (int64_t)query->stall,
        .before = (int64_t)query->before,
    };
    if (query->window && question.period.since < 0)
        question.period.since =
            question_interval(&question, (int64_t)(query->window / NS_PER_MS)).since;
    history_ask(observer->history, answer, &question, reply, request);
}

static bool memory_suffices(const struct observer *observer, const struct query *query)
{
    return query->period.since < 0 && query->period.until < 0 && !query->points &&
           query->window <= WINDOW_SECONDS_MAX * NS_PER_S &&
           (!query->stall || recent_stalls_find(&observer->stalls, (int64_t)query->stall));
}

static void serve_report(struct observer *observer, const struct endpoint *endpoint,
                         ph_request *request)
{
    struct query query;
    struct error error;
    struct span text = endpoint->keys ? request->head.query : SPAN("");
    if (query_parse(text, endpoint->keys, observer->worker_count, &query, &error) < 0) {
        admin_respond_error(request, 400, "%s", error.text);
        return;
    }
    observer_collect_stalls(observer, clock_now());
    if (!endpoint->report || !memory_suffices(observer, &query)) {
        ask_history(observer, endpoint->answer, &query, request);
        return;
    }
    struct buffer body = {0};
    endpoint->report(observer, &query, &body);
    respond(request, 200, endpoint->content_type, &body);
}

static void refuse_method(ph_request *request, const char *allowed)
{
    ph_response_header(request, "Allow", allowed);
    admin_respond_error(request, 405, "%s takes %s", ph_request_path(request), allowed);
}

static bool admit(ph_admin *admin, ph_request *request, bool is_public)
{
    const char *reason = NULL;
    pthread_mutex_lock(&admin->lock);
    int status =
        guard_check(&request->head, request->peer->family != 0, &admin->token, is_public, &reason);
    pthread_mutex_unlock(&admin->lock);
    if (status == 401)
        ph_response_header(request, "WWW-Authenticate", "Bearer");
    if (status)
        admin_respond_error(request, status, "%s", reason);
    return status == 0;
}

static void serve_added_route(ph_admin *admin, ph_request *request)
{
    const char *allowed = NULL;
    for (size_t i = 0; i < admin->observer.added_route_count; i++) {
        const struct added_route *route = &admin->routes[i];
        if (!span_equals(request->head.path, span_of(admin->observer.added_routes[i])))
            continue;
        if (route->method == request->head.method) {
            route->handler(request, route->arg);
            return;
        }
        allowed = route->method == HTTP_POST ? "POST" : "GET";
    }
    if (allowed)
        refuse_method(request, allowed);
    else
        admin_respond_error(request, 404, "no such endpoint: %.200s", ph_request_path(request));
}

static const struct endpoint *find_endpoint(struct span path)
{
    for (size_t i = 0; i < COUNT_OF(endpoints); i++)
        if (span_equals(path, span_of(endpoints[i].path)))
            return &endpoints[i];
    return NULL;
}

void admin_handle_request(ph_request *request, void *arg)
{
    ph_admin *admin = arg;
    struct dashboard_asset asset;
    bool is_asset = dashboard_find(request->head.path, &asset);
    const struct endpoint *endpoint = find_endpoint(request->head.path);
    bool is_probe = endpoint && !endpoint->report && !endpoint->answer;
    if (!admit(admin, request, is_asset || is_probe))
        return;
    if (!is_asset && !endpoint)
        serve_added_route(admin, request);
    else if (request->head.method != HTTP_GET && request->head.method != HTTP_HEAD)
        refuse_method(request, "GET, HEAD");
    else if (is_asset)
        serve_asset(request, &asset);
    else if (is_probe)
        serve_probe(&admin->observer, request);
    else
        serve_report(&admin->observer, endpoint, request);
}
