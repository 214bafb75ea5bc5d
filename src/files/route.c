/* Decides what answers a request: its file, a redirect, or the site's page for a missing path. */
#include "files/cache.h"
#include "files/load.h"
#include "files/respond.h"
#include "files/site/path.h"

#include <errno.h>
#include <stdlib.h>

#define ALLOW SPAN("Allow: GET, HEAD, OPTIONS\r\n")

/* The paths that are tried, in order, for as long as each is missing. */
enum stage { STAGE_TARGET, STAGE_FALLBACK, STAGE_NOT_FOUND, STAGE_NONE };

struct route {
    struct files *files;
    ph_request *request;
    const struct site *site;
    struct clean_path path;
};

struct waiter {
    struct files *files;
    ph_request *request;
    struct load *load;
    enum stage stage;
    uint64_t since;
};

static void send_status(const struct route *route, int status, struct span fields,
                        const struct entry *page)
{
    respond_with_status(route->files, route->request, route->site, path_span(&route->path), status,
                        fields, page);
}

static void send_error(const struct route *route, int err)
{
    respond_with_error(route->files, route->request, route->site, path_span(&route->path), err);
}

static bool accepts_html(struct span accept)
{
    while (accept.length > 0) {
        struct span member = span_cut(&accept, ',');
        if (span_equals_nocase(span_trim(span_cut(&member, ';')), SPAN("text/html")))
            return true;
    }
    return false;
}

static bool looks_like_file(struct span path)
{
    return path.data[path.length - 1] != '/' && path_extension(path).data;
}

/* A missing script or image gets its 404, and so does a probe of /.well-known/. */
static bool may_fall_back(const struct route *route)
{
    struct span path = path_span(&route->path);
    if (span_starts_with(path, SPAN("/.")) || path_is_hidden(path))
        return false;
    return !looks_like_file(path) || accepts_html(route->request->head.fields[FIELD_ACCEPT]);
}

/* What a cache must be told about the answer for a missing path. */
static struct span missing_fields(const struct route *route)
{
    bool negotiated = route->site->fallback.data && looks_like_file(path_span(&route->path));
    return negotiated ? SPAN("Vary: Accept\r\n") : SPAN("");
}

/* Absent if the stage does not apply. */
static struct span path_at(const struct route *route, enum stage stage)
{
    struct span path = path_span(&route->path);
    if (stage == STAGE_TARGET)
        return path_is_hidden(path) ? (struct span){0} : path;
    if (stage == STAGE_NOT_FOUND)
        return route->site->not_found;
    return route->site->fallback.data && may_fall_back(route) ? route->site->fallback
                                                              : (struct span){0};
}

/* Returns false if the entry is no answer, so the next stage has to be. */
static bool answer(const struct route *route, enum stage stage, const struct entry *entry)
{
    if (entry->status == ENTRY_MISSING || (stage != STAGE_TARGET && entry->status != ENTRY_FILE))
        return false;
    if (entry->status == ENTRY_FOLDER)
        respond_with_folder_redirect(route->files, route->request, route->site, entry->node.name);
    else if (entry->status == ENTRY_DENIED)
        send_status(route, 403, SPAN(""), NULL);
    else if (stage == STAGE_NOT_FOUND)
        send_status(route, 404, missing_fields(route), entry);
    else
        respond_with_file(route->files, route->request, entry,
                          stage == STAGE_FALLBACK ? missing_fields(route) : SPAN(""));
    return true;
}

static void on_loaded(ph_promise *next, void *entry, void *arg);
static void on_failed(ph_promise *next, int err, void *arg);

static int wait_for(const struct route *route, enum stage stage, struct load *load)
{
    struct waiter *waiter = malloc(sizeof *waiter);
    if (!waiter)
        return -ENOMEM;
    *waiter =
        (struct waiter){route->files, route->request, load, stage, loop_now(route->files->loop)};
    int err = ph_promise_then(load->promise, "file response", on_loaded, on_failed, waiter, NULL);
    if (err) {
        free(waiter);
        return err;
    }
    ref_hold(&load->ref);
    return 0;
}

static void proceed(const struct route *route, enum stage stage)
{
    for (; stage < STAGE_NONE; stage++) {
        struct span path = path_at(route, stage);
        struct load_result result = {0};
        int err = path.data ? load_path(route->files, route->site, path, route->request->started_at,
                                        &result)
                            : 0;
        if (result.load && (err = wait_for(route, stage, result.load)) == 0)
            return;
        if (err) {
            send_error(route, err);
            return;
        }
        if (!result.entry)
            continue;
        bool answered = answer(route, stage, result.entry);
        ref_drop(&result.entry->ref);
        if (answered)
            return;
    }
    send_status(route, 404, missing_fields(route), NULL);
}

/* Returns 0, or the status for a path that is refused; the route's is then "/". */
static int route_init(struct route *route, struct files *files, ph_request *request)
{
    route->files = files;
    route->request = request;
    route->site = sites_match(files->sites, request->head.host);
    int status = path_clean(request->head.path, &route->path);
    if (status) {
        route->path.text[0] = '/';
        route->path.length = 1;
    }
    return status;
}

static bool needs_https(const struct route *route)
{
    return route->site->https_port && !route->request->secure &&
           !span_starts_with(path_span(&route->path), SPAN("/.well-known/acme-challenge/"));
}

static __attribute__((noinline)) void handle_in_full(struct files *files, ph_request *request)
{
    struct route route;
    int status = route_init(&route, files, request);
    enum http_method method = request->head.method;
    bool for_server = method == HTTP_OPTIONS && span_equals(request->head.path, SPAN("*"));
    if (method == HTTP_UNKNOWN)
        send_status(&route, 501, ALLOW, NULL);
    else if (status != 400 && needs_https(&route))
        respond_with_https_redirect(files, request, route.site, path_span(&route.path));
    else if (method > HTTP_OPTIONS)
        send_status(&route, 405, ALLOW, NULL);
    else if (status == 400 && !for_server)
        send_status(&route, 400, SPAN(""), NULL);
    else if (method == HTTP_OPTIONS)
        send_status(&route, 204, ALLOW, NULL);
    else
        proceed(&route, status ? STAGE_NOT_FOUND : STAGE_TARGET);
}

void files_handle(ph_request *request, void *arg)
{
    struct files *files = arg;
    const struct site *site = sites_match(files->sites, request->head.host);
    struct entry *entry = cache_find(files, site, request->head.path);
    if (entry && entry->status == ENTRY_FILE)
        entry_prefetch(entry);
    if (entry && entry->status == ENTRY_FILE && entry->as_sent &&
        request->head.method <= HTTP_HEAD && (request->secure || !site->https_port) &&
        load_confirm(files, entry, request->started_at))
        respond_with_file(files, request, entry, SPAN(""));
    else
        handle_in_full(files, request);
}

static void account_for_wait(const struct waiter *waiter)
{
    uint64_t waited = loop_now(waiter->files->loop) - waiter->since;
    uint64_t on_disk = waiter->load->disk_time < waited ? waiter->load->disk_time : waited;
    waiter->request->disk_time += on_disk;
    waiter->request->pool_wait += waited - on_disk;
}

static void end_wait(struct waiter *waiter, const struct entry *entry, int err)
{
    ph_request *request = waiter->request;
    struct route route;
    account_for_wait(waiter);
    route_init(&route, waiter->files, request);
    if (http_abandoned(request))
        http_respond_status(request, 503, SPAN(""));
    else if (!entry)
        send_error(&route, err);
    else if (waiter->load->sites != waiter->files->sites)
        handle_in_full(waiter->files, request);
    else if (request->started_at >= entry->fresh_until) /* it joined a load that was too old */
        proceed(&route, waiter->stage);
    else if (!answer(&route, waiter->stage, entry))
        proceed(&route, waiter->stage + 1);
    ref_drop(&waiter->load->ref);
    free(waiter);
}

static void on_loaded(ph_promise *next, void *entry, void *arg)
{
    (void)next;
    end_wait(arg, entry, 0);
}

static void on_failed(ph_promise *next, int err, void *arg)
{
    (void)next;
    end_wait(arg, NULL, err);
}
