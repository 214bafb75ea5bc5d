/* Decides what answers a request. First come the rules that need no disk: who may ask, the
 * redirect to HTTPS, the site's own redirects. Then paths are tried in stages, each of which may
 * wait for the pool, until one answers.
 *
 * When the answer is simply the file that the request names, and would be so for every client, the
 * cache entry is marked as direct. The next such request goes straight to it. */
#include "files/pages/listing.h"
#include "files/respond.h"
#include "files/site/header_rules.h"
#include "files/site/path.h"
#include "files/site/redirects.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>

#define ALLOW SPAN("Allow: GET, HEAD, OPTIONS\r\n")
#define CHALLENGE SPAN("WWW-Authenticate: Basic realm=\"restricted\", charset=\"UTF-8\"\r\n")
#define ACME_FOLDER SPAN("/.well-known/acme-challenge/")

enum { LOCATION_MAX = HTTP_RESPONSE_FIELDS_MAX - SITE_FIELDS_MAX - 256 };

/* The paths are those for a request of /blog. */
enum stage {
    STAGE_RULES,
    STAGE_TARGET,       /* /blog */
    STAGE_PAGE_BESIDE,  /* it is a folder: is there a /blog.html? */
    STAGE_FOLDER_INDEX, /* there is: does /blog/ have an index, which wins? */
    STAGE_PAGE,         /* /blog.html */
    STAGE_FALLBACK,
    STAGE_NOT_FOUND,
    /* These load no path. */
    STAGE_LISTING,
    STAGE_ADD_SLASH,
    STAGE_PLAIN_404,
    STAGE_DONE, /* the request has its answer, or waits */
};

struct route {
    struct files *files;
    ph_request *request;
    const struct site *site;
    int path_status;        /* as path_clean gave it */
    bool has_path;          /* otherwise `path` is a stand-in */
    struct clean_path path; /* what follows its end is room for a stage's suffix */
};

struct waiter {
    struct files *files;
    ph_request *request;
    struct sites *sites; /* that the stage belongs to */
    enum stage stage;
    struct load_wait wait; /* without a load, the stage is begun again afterwards */
};

static void route_init(struct route *route, struct files *files, ph_request *request)
{
    route->files = files;
    route->request = request;
    route->site = sites_match(files->sites, request->head.host);
    route->path_status = path_clean(request->head.path, &route->path);
    route->has_path = route->path.length > 0;
    route->path.text[0] = '/';
    route->path.length += !route->has_path;
}

static struct span path_of(const struct route *route)
{
    return path_span(&route->path);
}

static enum stage send_status(const struct route *route, int status, struct span fields,
                              const struct entry *page)
{
    respond_with_status(route->files, route->request, route->site, path_of(route), status, fields,
                        page);
    return STAGE_DONE;
}

/* Header rules go by path, so they would tell a client that has not got in which paths exist. */
static void conceal_path(struct route *route)
{
    if (site_is_closed(route->site))
        route->path.length = 1;
}

static enum stage refuse(struct route *route, int status, struct span fields)
{
    conceal_path(route);
    return send_status(route, status, fields, NULL);
}

static enum stage send_error(struct route *route, int err)
{
    if (err == GATE_OVERRUN)
        return refuse(route, 429, SPAN("Retry-After: 5\r\n"));
    respond_with_error(route->files, route->request, route->site, path_of(route), err);
    return STAGE_DONE;
}

/* Ends the Location line, and frees it. */
static enum stage redirect(struct route *route, int status, struct buffer *location)
{
    if (!buffer_append(location, SPAN("\r\n")))
        send_error(route, -ENOMEM);
    else if (location->length > LOCATION_MAX)
        send_status(route, 414, SPAN(""), NULL);
    else
        send_status(route, status, buffer_span(location), NULL);
    buffer_free(location);
    return STAGE_DONE;
}

/* For the server's own redirects, which keep the query and the method. */
static enum stage redirect_for_good(struct route *route, struct buffer *location)
{
    const struct http_head *head = &route->request->head;
    if (head->query.data)
        buffer_append(location, SPAN("?"));
    url_append_encoded(location, head->query);
    return redirect(route, head->method <= HTTP_HEAD ? 301 : 308, location);
}

static enum stage redirect_to_folder(struct route *route)
{
    struct buffer location = {0};
    buffer_append(&location, SPAN("Location: "));
    path_append_encoded(&location, path_of(route));
    buffer_append(&location, SPAN("/"));
    return redirect_for_good(route, &location);
}

static enum stage redirect_to_https(struct route *route)
{
    const struct site *site = route->site;
    struct span host = host_without_port(route->request->head.host);
    if (host.length == 0)
        host = site->name;
    if (host.length == 0)
        return refuse(route, 400, SPAN(""));
    struct buffer location = {0};
    buffer_append(&location, SPAN("Location: https://"));
    buffer_append(&location, host);
    if (site->https_port != HTTPS_PORT)
        buffer_printf(&location, ":%u", site->https_port);
    url_append_encoded(&location, route->request->head.path);
    conceal_path(route);
    return redirect_for_good(route, &location);
}

static enum stage redirect_by_rule(struct route *route, const struct redirect *rule)
{
    struct buffer location = {0};
    buffer_append(&location, SPAN("Location: "));
    redirect_append_target(&location, rule, path_of(route), route->request->head.query);
    return redirect(route, rule->status, &location);
}

static void on_ready(ph_promise *next, void *value, void *arg);
static void on_failed(ph_promise *next, int err, void *arg);

static enum stage wait_for(struct route *route, enum stage stage, ph_promise *promise,
                           struct load *load)
{
    struct files *files = route->files;
    struct waiter *waiter = malloc(sizeof *waiter);
    if (!waiter ||
        ph_promise_then(promise, "file response", on_ready, on_failed, waiter, NULL) != 0) {
        free(waiter);
        return send_error(route, -ENOMEM);
    }
    *waiter = (struct waiter){files,
                              route->request,
                              sites_hold(files->sites),
                              stage,
                              {.since = loop_now(files->context.loop)}};
    if (load)
        load_wait_begin(&waiter->wait, load, route->request);
    return STAGE_DONE;
}

/* A certificate authority must reach these files, whatever else the site asks for. */
static bool is_acme_challenge(const struct route *route)
{
    return span_starts_with(path_of(route), ACME_FOLDER);
}

static bool needs_https(const struct site *site, const ph_request *request)
{
    return site->https_port && !request->secure;
}

/* Returns STAGE_RULES for a client that may go on. No password is asked for in the clear where
 * there is a redirect to HTTPS. */
static enum stage admit(struct route *route)
{
    const struct site *site = route->site;
    if (is_acme_challenge(route))
        return STAGE_RULES;
    if (site->allowed.count > 0 && !cidr_list_contains(&site->allowed, route->request->peer))
        return refuse(route, 403, SPAN(""));
    if (route->path_status != 400 && needs_https(site, route->request))
        return redirect_to_https(route);
    if (!site->auth_file)
        return STAGE_RULES;
    if (needs_https(site, route->request))
        return refuse(route, 400, SPAN(""));
    ph_promise *pending;
    int passes = gate_admit(&route->files->gate, site, route->request, &pending);
    if (passes)
        return passes < 0 ? send_error(route, passes) : STAGE_RULES;
    return pending ? wait_for(route, STAGE_RULES, pending, NULL) : refuse(route, 401, CHALLENGE);
}

/* A rule for everything leaves ACME challenges to a site that has files to answer them with. */
static const struct redirect *find_redirect(const struct route *route)
{
    const struct redirect *rule =
        route->has_path ? redirect_find(route->site, path_of(route)) : NULL;
    bool spared = rule && is_acme_challenge(route) && site_tree(route->site, path_of(route)) &&
                  !span_starts_with(rule->node.name, SPAN("/.well-known"));
    return spared ? NULL : rule;
}

static enum stage apply_rules(struct route *route)
{
    const struct http_head *head = &route->request->head;
    if (head->method == HTTP_UNKNOWN)
        return refuse(route, 501, ALLOW);
    if (admit(route) == STAGE_DONE)
        return STAGE_DONE;
    const struct redirect *rule = find_redirect(route);
    if (rule)
        return redirect_by_rule(route, rule);
    if (head->method > HTTP_OPTIONS)
        return send_status(route, 405, ALLOW, NULL);
    bool for_server = head->method == HTTP_OPTIONS && span_equals(head->path, SPAN("*"));
    if (route->path_status == 400 && !for_server)
        return send_status(route, 400, SPAN(""), NULL);
    if (head->method == HTTP_OPTIONS)
        return send_status(route, 204, ALLOW, NULL);
    return route->path_status ? STAGE_FALLBACK : STAGE_TARGET;
}

static bool looks_like_file(struct span path)
{
    struct span extension = path_is_folder(path) ? (struct span){0} : path_extension(path);
    return extension.data && !memchr(extension.data, '\0', extension.length);
}

/* A missing script or image gets its 404, and so does a probe of /.well-known/. */
static bool may_fall_back(const struct route *route)
{
    struct span path = path_of(route);
    if (!route->has_path || span_starts_with(path, SPAN("/.")) || path_is_hidden(path))
        return false;
    return !looks_like_file(path) ||
           accept_names(route->request->head.fields[FIELD_ACCEPT], SPAN("text/html"));
}

/* What a cache must be told about the answer for a missing path. */
static struct span missing_fields(const struct route *route)
{
    bool negotiated = route->site->fallback.data && looks_like_file(path_of(route));
    return negotiated ? SPAN("Vary: Accept\r\n") : SPAN("");
}

/* Absent if no file can have that name, or it is hidden. */
static struct span with_suffix(struct route *route, struct span suffix)
{
    struct span path = {route->path.text, route->path.length + suffix.length};
    if (path.length + 2 > CLEAN_PATH_MAX)
        return (struct span){0};
    put_span(route->path.text + route->path.length, suffix);
    bool servable = path_name(path).length <= NAME_MAX && !site_hides(route->site, path);
    return servable ? path : (struct span){0};
}

/* Through its open ACME folder, a closed site shows nothing but the files in it. */
static bool shows_only_files(const struct route *route)
{
    return site_is_closed(route->site) && is_acme_challenge(route);
}

/* Absent if the stage does not apply. */
static struct span path_at(struct route *route, enum stage stage)
{
    const struct site *site = route->site;
    const struct span none = {0};
    switch (stage) {
    case STAGE_TARGET:
        return site_hides(site, path_of(route)) ? none : path_of(route);
    case STAGE_PAGE_BESIDE:
    case STAGE_PAGE:
        return site->clean_urls ? with_suffix(route, SPAN(PAGE_SUFFIX)) : none;
    case STAGE_FOLDER_INDEX:
        return with_suffix(route, SPAN("/"));
    case STAGE_FALLBACK:
        return site->fallback.data && may_fall_back(route) ? site->fallback : none;
    default:
        return shows_only_files(route) ? none : site->not_found;
    }
}

static enum stage send_file(const struct route *route, const struct entry *entry,
                            struct span fields)
{
    respond_with_file(route->files, route->request, entry, fields);
    return STAGE_DONE;
}

static enum stage after_target(struct route *route, enum entry_status status, struct entry *entry)
{
    if (status == ENTRY_FILE) {
        entry->direct |= span_equals(route->request->head.path, entry->node.name) &&
                         !site_is_closed(route->site);
        return send_file(route, entry, SPAN(""));
    }
    if (status == ENTRY_DENIED)
        return send_status(route, 403, SPAN(""), NULL);
    if (status == ENTRY_FOLDER)
        return STAGE_PAGE_BESIDE;
    return path_is_folder(path_of(route)) ? STAGE_LISTING : STAGE_PAGE;
}

/* Given what the stage's path leads to, answers the request or says what to try next. */
static enum stage after(struct route *route, enum stage stage, enum entry_status status,
                        struct entry *entry)
{
    bool found = status == ENTRY_FILE;
    switch (stage) {
    case STAGE_TARGET:
        return after_target(route, status, entry);
    case STAGE_PAGE_BESIDE:
        return found ? STAGE_FOLDER_INDEX : STAGE_ADD_SLASH;
    case STAGE_FOLDER_INDEX:
        return found ? STAGE_ADD_SLASH : STAGE_PAGE;
    case STAGE_PAGE:
        if (status == ENTRY_DENIED)
            return send_status(route, 403, SPAN(""), NULL);
        return found ? send_file(route, entry, SPAN("")) : STAGE_FALLBACK;
    case STAGE_FALLBACK:
        return found ? send_file(route, entry, missing_fields(route)) : STAGE_NOT_FOUND;
    default:
        return found ? send_status(route, 404, missing_fields(route), entry) : STAGE_PLAIN_404;
    }
}

static enum stage try_path(struct route *route, enum stage stage)
{
    struct span path = path_at(route, stage);
    const struct tree *tree = path.data ? site_tree(route->site, path) : NULL;
    if (!tree || path.length == tree->prefix.length)
        return after(route, stage, tree ? ENTRY_FOLDER : ENTRY_MISSING, NULL);
    struct load_result result;
    int err = load_path(&route->files->loads, tree, path, route->request->started_at, &result);
    if (err) {
        route->request->mount = result.mount;
        return send_error(route, err);
    }
    if (result.load)
        return wait_for(route, stage, result.load->promise, result.load);
    if (!result.entry)
        return after(route, stage, ENTRY_MISSING, NULL);
    stage = after(route, stage, result.entry->status, result.entry);
    ref_drop(&result.entry->ref);
    return stage;
}

static enum stage try_listing(struct route *route)
{
    struct files *files = route->files;
    struct span path = path_of(route);
    if (!route->site->listing || site_hides(route->site, path) || shows_only_files(route))
        return STAGE_FALLBACK;
    const struct tree *tree = site_tree(route->site, path);
    uint64_t lane = long_job_lane(tree ? load_lane(&files->loads, tree, path) : NO_LANE);
    struct reading_result read;
    int err = reading_get(&files->readings, &folder_scan_kind, route->site, path, lane,
                          route->request->started_at, &read);
    if (!err && read.pending)
        return wait_for(route, STAGE_LISTING, read.pending, NULL);
    if (!err)
        err = listing_respond(route->request, route->site, path,
                              container_of(read.value, struct folder_scan, value));
    if (err == -ENOENT)
        return STAGE_FALLBACK;
    if (err == -EACCES || err == -EPERM)
        return send_status(route, 403, SPAN(""), NULL);
    if (err == -EFBIG && tree)
        files_report(&files->context, tree->folder, tree_path(tree, path),
                     "it has too many names to list");
    return err ? send_error(route, err) : STAGE_DONE;
}

static void proceed(struct route *route, enum stage stage)
{
    while (stage != STAGE_DONE) {
        if (stage == STAGE_RULES)
            stage = apply_rules(route);
        else if (stage == STAGE_LISTING)
            stage = try_listing(route);
        else if (stage == STAGE_ADD_SLASH)
            stage = redirect_to_folder(route);
        else if (stage == STAGE_PLAIN_404)
            stage = send_status(route, 404, missing_fields(route), NULL);
        else
            stage = try_path(route, stage);
    }
}

static void route_in_full(struct files *files, ph_request *request)
{
    struct route route;
    route_init(&route, files, request);
    proceed(&route, STAGE_RULES);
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
        route_in_full(files, request);
}

static void account_for_wait(struct waiter *waiter)
{
    uint64_t waited = loop_now(waiter->files->context.loop) - waiter->wait.since;
    if (waiter->wait.load)
        load_wait_end(&waiter->wait);
    else if (waiter->stage == STAGE_LISTING)
        waiter->request->disk_time += waited;
    else
        waiter->request->pool_wait += waited;
}

static void end_wait(struct waiter *waiter, struct entry *entry, int err)
{
    ph_request *request = waiter->request;
    struct route route;
    account_for_wait(waiter);
    route_init(&route, waiter->files, request);
    if (http_abandoned(request))
        http_respond_status(request, 503, SPAN(""));
    else if (err)
        send_error(&route, err);
    else if (waiter->sites != waiter->files->sites)
        proceed(&route, STAGE_RULES);
    else if (entry && load_answers(entry, request->started_at))
        proceed(&route, after(&route, waiter->stage, entry->status, entry));
    else /* there is no load, or it joined one that was too old */
        proceed(&route, waiter->stage);
    ref_drop(waiter->wait.load ? &waiter->wait.load->ref : NULL);
    sites_drop(waiter->sites);
    free(waiter);
}

static void on_ready(ph_promise *next, void *value, void *arg)
{
    (void)next;
    end_wait(arg, value, 0);
}

static void on_failed(ph_promise *next, int err, void *arg)
{
    (void)next;
    end_wait(arg, NULL, err);
}
