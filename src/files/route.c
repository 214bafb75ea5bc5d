/* Decides what answers a request: its file, a redirect, or the site's page for a missing path. */
#include "files/respond.h"
#include "files/site/header_rules.h"
#include "files/site/path.h"

#include <errno.h>
#include <stdlib.h>

#define ALLOW SPAN("Allow: GET, HEAD, OPTIONS\r\n")

enum { HTTPS_PORT = 443, LOCATION_MAX = HTTP_RESPONSE_FIELDS_MAX - SITE_FIELDS_MAX - 256 };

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

/* Ends the Location line with the request's query, and frees it. */
static void redirect(struct files *files, ph_request *request, const struct site *site,
                     struct span path, struct buffer *location)
{
    if (request->head.query.data) {
        buffer_append(location, SPAN("?"));
        url_append_encoded(location, request->head.query);
    }
    int status = request->head.method <= HTTP_HEAD ? 301 : 308;
    if (!buffer_append(location, SPAN("\r\n")))
        respond_with_error(files, request, site, path, -ENOMEM);
    else if (location->length > LOCATION_MAX)
        respond_with_status(files, request, site, path, 414, SPAN(""), NULL);
    else
        respond_with_status(files, request, site, path, status, buffer_span(location), NULL);
    buffer_free(location);
}

static void redirect_to_folder(struct files *files, ph_request *request, const struct site *site,
                               struct span path)
{
    struct buffer location = {0};
    buffer_append(&location, SPAN("Location: "));
    path_append_encoded(&location, path);
    buffer_append(&location, SPAN("/"));
    redirect(files, request, site, path, &location);
}

static void redirect_to_https(struct files *files, ph_request *request, const struct site *site,
                              struct span path)
{
    struct span host = host_without_port(request->head.host);
    if (host.length == 0)
        host = site->name;
    if (host.length == 0) {
        respond_with_status(files, request, site, path, 400, SPAN(""), NULL);
        return;
    }
    struct buffer location = {0};
    buffer_append(&location, SPAN("Location: https://"));
    buffer_append(&location, host);
    if (site->https_port != HTTPS_PORT)
        buffer_printf(&location, ":%u", site->https_port);
    url_append_encoded(&location, request->head.path);
    redirect(files, request, site, path, &location);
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
static bool answer(const struct route *route, enum stage stage, struct entry *entry)
{
    if (entry->status == ENTRY_MISSING || (stage != STAGE_TARGET && entry->status != ENTRY_FILE))
        return false;
    if (stage == STAGE_TARGET && entry->status == ENTRY_FILE &&
        span_equals(route->request->head.path, entry->node.name))
        entry->direct = true;
    if (entry->status == ENTRY_FOLDER)
        redirect_to_folder(route->files, route->request, route->site, entry->node.name);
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
    *waiter = (struct waiter){route->files, route->request, load, stage,
                              loop_now(route->files->context.loop)};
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
        int err = path.data ? load_path(&route->files->loads, site_tree(route->site, path), path,
                                        route->request->started_at, &result)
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

static bool needs_https(const struct site *site, const ph_request *request)
{
    return site->https_port && !request->secure;
}

static void handle_in_full(struct files *files, ph_request *request)
{
    struct route route;
    int status = route_init(&route, files, request);
    enum http_method method = request->head.method;
    bool for_server = method == HTTP_OPTIONS && span_equals(request->head.path, SPAN("*"));
    if (method == HTTP_UNKNOWN)
        send_status(&route, 501, ALLOW, NULL);
    else if (status != 400 && needs_https(route.site, request) &&
             !span_starts_with(path_span(&route.path), SPAN("/.well-known/acme-challenge/")))
        redirect_to_https(files, request, route.site, path_span(&route.path));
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
    struct entry *entry = cache_find(&files->cache, site, request->head.path);
    if (entry && entry->direct && request->head.method <= HTTP_HEAD &&
        !needs_https(site, request) && load_confirm(&files->loads, entry, request->started_at))
        respond_with_file(files, request, entry, SPAN(""));
    else
        handle_in_full(files, request);
}

static void account_for_wait(const struct waiter *waiter)
{
    uint64_t waited = loop_now(waiter->files->context.loop) - waiter->since;
    uint64_t on_disk = waiter->load->disk_time < waited ? waiter->load->disk_time : waited;
    waiter->request->disk_time += on_disk;
    waiter->request->pool_wait += waited - on_disk;
}

static void end_wait(struct waiter *waiter, struct entry *entry, int err)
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
