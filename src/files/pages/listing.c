#include "files/pages/listing.h"

#include "base/bounds.h"
#include "files/cache/headers.h"
#include "files/site/header_rules.h"
#include "http/syntax/conditions.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* A piece ends with the row that passes these. The loop writes the first one itself. */
enum { FIRST_PIECE = 7 << 10, LATER_PIECE = 30 << 10 };
enum { FETCHED_AT_ONCE = 32 };

struct text {
    struct ref ref;
    struct buffer bytes;
};

struct listing {
    struct http_source source;
    ph_request *request; /* NULL once released */
    struct folder_scan *scan;
    struct listing_view view;
    struct disk_job job;
    bool on_pool;
    /* The pool's while `on_pool`. */
    size_t position, enough;
    struct text *text; /* written, or being so, and not yet given out */
};

bool accept_names(struct span accept, struct span type)
{
    while (accept.length > 0) {
        struct span parameters = span_cut(&accept, ',');
        if (span_equals_nocase(span_trim(span_cut(&parameters, ';')), type))
            return !span_equals_nocase(span_trim(parameters), SPAN("q=0"));
    }
    return false;
}

/* What the query does not know is ignored, as it is for files. */
static struct listing_view choose_view(const struct http_head *head)
{
    struct span accept = head->fields[FIELD_ACCEPT];
    bool wants_json =
        accept_names(accept, SPAN("application/json")) && !accept_names(accept, SPAN("text/html"));
    struct listing_view view = {wants_json ? LISTING_JSON : LISTING_HTML, BY_NAME, false};
    for (struct span query = head->query; query.length > 0;) {
        struct span value = span_cut(&query, '&');
        struct span name = span_cut(&value, '=');
        if (span_equals(name, SPAN("format")))
            view.format = span_equals_nocase(value, SPAN("json")) ? LISTING_JSON : LISTING_HTML;
        if (span_equals(name, SPAN("order")))
            view.descending = span_equals_nocase(value, SPAN("desc"));
        for (enum listing_key key = 0; span_equals(name, SPAN("sort")) && key < LISTING_KEYS; key++)
            if (span_equals_nocase(value, span_of(listing_key_names[key])))
                view.key = key;
    }
    return view;
}

static void free_text(struct ref *ref)
{
    struct text *text = container_of(ref, struct text, ref);
    buffer_free(&text->bytes);
    free(text);
}

static bool begin_text(struct listing *listing)
{
    listing->text = malloc(sizeof *listing->text);
    if (listing->text)
        *listing->text = (struct text){.ref = {1, free_text}};
    return listing->text != NULL;
}

/* Rows are scattered in memory, and cache misses cost less side by side than one at a time.
 * That saves 5% of the CPU for 100,000 names. */
static void fetch_rows(const struct listing *listing)
{
    size_t end = smaller(listing->position + FETCHED_AT_ONCE, listing->scan->count);
    for (size_t position = listing->position; position < end; position++)
        __builtin_prefetch(folder_scan_row(listing->scan, listing->view, position).name);
}

static void write_rows(struct listing *listing, size_t enough)
{
    struct buffer *out = &listing->text->bytes;
    size_t count = listing->scan->count;
    while (listing->position < count && out->length < enough && !out->failed) {
        if (listing->position % FETCHED_AT_ONCE == 0)
            fetch_rows(listing);
        struct listing_row row = folder_scan_row(listing->scan, listing->view, listing->position++);
        listing_append_row(out, listing->view.format, &row, listing->position == count);
    }
    if (listing->position == count)
        buffer_append(out, listing_tail(listing->view.format));
}

static void free_listing(struct listing *listing)
{
    ref_drop(listing->text ? &listing->text->ref : NULL);
    ref_drop(&listing->scan->value.ref);
    free(listing);
}

static void write_on_pool(struct disk_job *job)
{
    struct listing *listing = container_of(job, struct listing, job);
    write_rows(listing, listing->enough);
}

static void resume(struct disk_job *job)
{
    struct listing *listing = container_of(job, struct listing, job);
    listing->on_pool = false;
    if (!listing->request) {
        free_listing(listing);
        return;
    }
    listing->request->pool_wait += job->job.finished_at - job->job.queued_at;
    http_resume(listing->request);
}

static struct piece piece_of(struct text *text)
{
    return (struct piece){
        .data = text->bytes.data, .length = text->bytes.length, .owner = &text->ref};
}

static enum source_result next(struct http_source *source, bool may_sendfile, struct piece *piece)
{
    static const struct disk_job_kind kind = {"listing", write_on_pool, resume};
    struct listing *listing = container_of(source, struct listing, source);
    (void)may_sendfile;
    if (listing->on_pool)
        return SOURCE_WAIT;
    if (!listing->text) {
        struct disk_queues *queues = listing->scan->value.readings->queues;
        size_t wanted = listing->request->piece_wanted;
        listing->enough = smaller(wanted - wanted / 16, LATER_PIECE);
        listing->on_pool =
            begin_text(listing) && disk_job_submit(queues, &listing->job, &kind, NO_LANE) == 0;
        return listing->on_pool ? SOURCE_WAIT : SOURCE_FAILED;
    }
    if (listing->text->bytes.failed)
        return SOURCE_FAILED;
    *piece = piece_of(listing->text);
    listing->text = NULL;
    return SOURCE_PIECE;
}

static void release(struct http_source *source)
{
    struct listing *listing = container_of(source, struct listing, source);
    listing->request = NULL;
    if (!listing->on_pool || disk_job_cancel(&listing->job))
        free_listing(listing);
}

static int give_body(struct http_response *response, ph_request *request, struct span path,
                     struct folder_scan *scan, struct listing_view view)
{
    bool usual = view.key == BY_NAME && !view.descending;
    if (usual && scan->written[view.format].data) {
        response->content = scan->written[view.format];
        return 0;
    }
    struct listing *listing = malloc(sizeof *listing);
    if (!listing)
        return -ENOMEM;
    *listing = (struct listing){.source = {.next = next, .release = release},
                                .request = request,
                                .scan = scan,
                                .view = view};
    ref_hold(&scan->value.ref);
    if (!begin_text(listing)) {
        free_listing(listing);
        return -ENOMEM;
    }
    buffer_reserve(&listing->text->bytes, FIRST_PIECE);
    listing_append_head(&listing->text->bytes, view, path, scan->count);
    response->source = &listing->source;
    response->source_length = listing->text->bytes.length + scan->rows_length[view.format] +
                              listing_tail(view.format).length;
    write_rows(listing, FIRST_PIECE);
    struct text *text = listing->text;
    if (usual && listing->position == scan->count && !text->bytes.failed) {
        reading_charge(&scan->value, text->bytes.length);
        ref_hold(&text->ref);
        scan->written[view.format] = piece_of(text);
    }
    return 0;
}

int listing_respond(ph_request *request, const struct site *site, struct span path,
                    struct folder_scan *scan)
{
    struct listing_view view = choose_view(&request->head);
    char etag[32];
    snprintf(etag, sizeof etag, "\"%016" PRIx64 "-%u%u%d\"", scan->value.hash, view.format,
             view.key, view.descending);
    int status = conditions_evaluate(&request->head, &(struct validators){.etag = span_of(etag)});
    const char *type = view.format == LISTING_JSON ? "Content-Type: application/json\r\n"
                                                   : "Content-Type: text/html; charset=utf-8\r\n";
    char own[192];
    snprintf(own, sizeof own, "%sETag: %s\r\nVary: Accept\r\nCache-Control: no-cache\r\n",
             status ? "" : type, etag);
    /* Rules such as "Content-Disposition: attachment" are meant for the files in the folder. */
    struct site_fields added = {0};
    int err = site_fields_render(site, path, false, &added);
    struct span lines = {added.lines.data,
                         request->secure ? added.lines.length : added.plain_length};
    struct http_response response = {.status = status ? status : 200,
                                     .fields = {span_of(own), lines, site_default_fields(&added)}};
    if (!err && !status)
        err = give_body(&response, request, path, scan, view);
    if (!err)
        headers_send(request, &response);
    buffer_free(&added.lines);
    return err;
}
