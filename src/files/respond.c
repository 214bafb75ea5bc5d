#include "files/respond.h"

#include "files/cache/headers.h"
#include "files/download.h"
#include "files/etags.h"
#include "files/site/path.h"
#include "http/syntax/syntax.h"

#include <errno.h>

void respond_with_error(struct files *files, ph_request *request, const struct site *site,
                        struct span path, int err)
{
    struct files_figures *figures = files->context.figures;
    const char *problem = NULL;
    switch (-err) {
    case EBUSY:
        counter_add(&figures->queue_full, 1);
        problem = "too many lookups are waiting for the disk";
        break;
    case ETIMEDOUT:
        counter_add(&figures->timeouts, 1);
        problem = "the disk does not answer";
        break;
    default:
        counter_add(&figures->errors, 1);
        problem = err == -E2BIG ? "its configured headers exceed 16 KiB" : strerror(-err);
    }
    const struct tree *tree = site_tree(site, path);
    files_report(&files->context, tree ? tree->folder : "", tree ? tree_path(tree, path) : path,
                 problem);
    bool passing = err == -EBUSY || err == -ETIMEDOUT || err == -ENOMEM || err == -EMFILE ||
                   err == -ENFILE || err == -EAGAIN || err == -EINTR;
    http_respond_status(request, passing ? 503 : 500, span_of(passing ? "Retry-After: 1\r\n" : ""));
}

static void send_ranges(const struct reply *reply, const struct form *form,
                        const struct range *ranges, size_t count, struct http_response *response)
{
    struct files *files = reply->files;
    ph_request *request = reply->request;
    const struct entry *entry = reply->entry;
    if (count == 1 && (form->content.data || request->head.method == HTTP_HEAD)) {
        response->content = form->content;
        piece_advance(&response->content, (size_t)ranges->offset);
        response->content.length = (size_t)ranges->length;
    } else if (!download_start(files, request, entry, form->variant, ranges, count, response)) {
        respond_with_error(files, request, entry->node.scope, entry->node.name, -ENOMEM);
        return;
    }
    bool streams = !form->content.data && request->head.method == HTTP_GET;
    headers_send(request, response);
    if (streams)
        sealer_note_download(&files->sealer, entry);
}

static void send_whole(const struct reply *reply, const struct form *form,
                       struct http_response *response)
{
    send_ranges(reply, form, &(struct range){0, form->content.length}, 1, response);
}

void respond_with_status(struct files *files, ph_request *request, const struct site *site,
                         struct span path, int status, struct span fields, const struct entry *page)
{
    struct site_fields added = {0};
    int err = site_fields_render(site, path, false, &added);
    struct span lines = {added.lines.data,
                         request->secure ? added.lines.length : added.plain_length};
    struct http_response response = {
        .status = status, .fields = {SPAN(""), fields, lines, site_default_fields(&added)}};
    if (err) {
        respond_with_error(files, request, site, path, err);
    } else if (page) {
        response.fields[0] = entry_type_line(page);
        struct form plain = form_of_variant(&page->variants[0]);
        send_whole(&(struct reply){files, request, page, fields}, &plain, &response);
    } else {
        if (status != 204) {
            struct span reason = http_reason(status);
            response.fields[0] = SPAN(PLAIN_TEXT_LINE);
            response.content = (struct piece){.data = reason.data, .length = reason.length};
        }
        headers_send(request, &response);
    }
    buffer_free(&added.lines);
}

static void send_status(const struct reply *reply, int status, struct span fields)
{
    const struct table_node *key = &reply->entry->node;
    respond_with_status(reply->files, reply->request, key->scope, key->name, status, fields, NULL);
}

/* The plain file's header lines from `start` on, as a client may see them. */
static struct span lines_from(const struct reply *reply, size_t start)
{
    const struct header_lines *plain = &reply->entry->lines;
    size_t end = reply->request->secure ? plain->secure_end : plain->plain_end;
    return (struct span){plain->text + start, end - start};
}

/* The lines that a response writes for itself. */
struct own_lines {
    char *end;
    char text[sizeof ACCEPT_RANGES_LINE "Content-Encoding: zstd\r\nETag: " + FORM_ETAG_MAX +
              CONTENT_RANGE_MAX + MULTIPART_TYPE_MAX];
};

/* Takes the plain file's lines from `start` on, with `etag` in place of its own, and without
 * Accept-Ranges. */
static struct http_response response_for(const struct reply *reply, int status, size_t start,
                                         struct own_lines *own, struct span etag)
{
    const struct header_lines *plain = &reply->entry->lines;
    struct span plain_etag = plain->validators.etag;
    size_t rest = (size_t)(plain_etag.data - plain->text) + plain_etag.length +
                  strlen("\r\n" ACCEPT_RANGES_LINE);
    own->end = put_span(put_span(put_span(own->end, SPAN("ETag: ")), etag), SPAN("\r\n"));
    return (struct http_response){
        .status = status,
        .fields = {{plain->text + start, plain->etag_start - start},
                   span_between(own->text, own->end),
                   lines_from(reply, rest),
                   reply->fields},
    };
}

/* Its ETag is that of the form which the client holds, so that a cache refreshes the right one. */
static void send_not_modified(const struct reply *reply, struct span etag)
{
    struct own_lines own;
    own.end = own.text;
    struct http_response response =
        response_for(reply, 304, reply->entry->lines.etag_start, &own, etag);
    headers_send(reply->request, &response);
}

/* Returns false, having done nothing, if the Range header is to be ignored. With several ranges, a
 * Content-Encoding would seem to apply to the multipart wrapping. */
static bool send_partial(const struct reply *reply, const struct form *form, struct own_lines *own,
                         struct span etag)
{
    struct ranges ranges;
    uint64_t size = form->content.length;
    int status = ranges_parse(reply->request->head.fields[FIELD_RANGE], size, &ranges);
    if (status == 416) {
        own->end = put_content_range(own->text, NULL, size);
        send_status(reply, 416, span_between(own->text, own->end));
        return true;
    }
    bool multipart = status == 206 && ranges.count > 1;
    if (status == 200 || (multipart && form->coding != CODING_IDENTITY))
        return false;
    own->end = multipart ? put_multipart_type(own->end, reply->files, reply->entry)
                         : put_content_range(own->end, ranges.items, size);
    struct http_response response =
        response_for(reply, 206, multipart ? reply->entry->lines.type_end : 0, own, etag);
    send_ranges(reply, form, ranges.items, ranges.count, &response);
    return true;
}

static bool asks_for_range(const struct http_head *head)
{
    return head->fields[FIELD_RANGE].data && head->method == HTTP_GET;
}

/* Of the entry's compressed forms, as a set of 1 << coding. */
static unsigned accepted_codings(const struct reply *reply)
{
    struct span accepted = reply->request->head.fields[FIELD_ACCEPT_ENCODING];
    unsigned offered = reply->entry->siblings | reply->entry->compressible;
    unsigned codings = 0;
    for (enum coding coding = CODING_IDENTITY + 1; coding < CODING_COUNT; coding++)
        if (offered & 1U << coding && coding_choose(accepted, 1U << coding) == coding)
            codings |= 1U << coding;
    return codings;
}

/* Any form of a version stands for it, except that only the very same bytes can be resumed. */
static int evaluate_conditions(const struct reply *reply, struct validators validators)
{
    struct http_head head = reply->request->head;
    struct span plain = reply->entry->lines.validators.etag;
    if (!asks_for_range(&head) &&
        etags_find_form(head.fields[FIELD_IF_MATCH], plain, ~0U, false).data)
        head.fields[FIELD_IF_MATCH] = SPAN("*");
    return conditions_evaluate(&head, &validators);
}

/* A date does not say which form the client has the start of. */
static bool may_resume(const struct reply *reply, struct validators validators)
{
    struct span if_range = reply->request->head.fields[FIELD_IF_RANGE];
    if (if_range.data && accepted_codings(reply))
        validators.modified = 0;
    return conditions_allow_range(if_range, &validators);
}

static void send_form(const struct reply *reply, const struct form *form)
{
    const struct http_head *head = &reply->request->head;
    struct validators validators = reply->entry->lines.validators;
    char etag[FORM_ETAG_MAX];
    struct own_lines own;
    own.end = own.text;
    if (form->coding == CODING_IDENTITY) { /* a new range is never of another form */
        own.end = put_span(own.end, SPAN(ACCEPT_RANGES_LINE));
    } else {
        validators.etag =
            span_between(etag, put_form_etag(etag, validators.etag, form->coding, form->hash));
        own.end = put_span(own.end, SPAN("Content-Encoding: "));
        own.end = put_span(put_span(own.end, coding_names[form->coding].token), SPAN("\r\n"));
    }
    int status = conditions_present(head) ? evaluate_conditions(reply, validators) : 0;
    if (status == 304) {
        send_not_modified(reply, validators.etag);
    } else if (status) {
        send_status(reply, status, reply->fields);
    } else if (!asks_for_range(head) || !may_resume(reply, validators) ||
               !send_partial(reply, form, &own, validators.etag)) {
        if (form->coding != CODING_IDENTITY && head->method == HTTP_GET)
            form_count_sent(&reply->files->forms, reply->entry, form);
        struct http_response response = response_for(reply, 200, 0, &own, validators.etag);
        send_whole(reply, form, &response);
    }
}

/* The ETag of a form of this version that the client has and can use, if that settles the request.
 * A revalidation then never waits for the compressor, or fetches a body that is merely smaller. */
static struct span form_held(const struct reply *reply)
{
    const struct span *fields = reply->request->head.fields;
    if (!fields[FIELD_IF_NONE_MATCH].data || fields[FIELD_IF_MATCH].data ||
        fields[FIELD_IF_UNMODIFIED_SINCE].data)
        return (struct span){0};
    return etags_find_form(fields[FIELD_IF_NONE_MATCH], reply->entry->lines.validators.etag,
                           accepted_codings(reply) | 1U << CODING_IDENTITY, true);
}

/* A range is of the plain file, unless the request goes on with another form. */
static bool wants_plain_range(const struct reply *reply)
{
    const struct http_head *head = &reply->request->head;
    if (!asks_for_range(head))
        return false;
    struct span plain = reply->entry->lines.validators.etag;
    if (head->fields[FIELD_IF_RANGE].data)
        return span_equals(head->fields[FIELD_IF_RANGE], plain);
    return !etags_find_form(head->fields[FIELD_IF_MATCH], plain, ~(1U << CODING_IDENTITY), false)
                .data;
}

void respond_with_file(struct files *files, ph_request *request, const struct entry *entry,
                       struct span fields)
{
    const struct reply reply = {files, request, entry, fields};
    const struct http_head *head = &request->head;
    struct form plain = form_of_variant(&entry->variants[0]);
    bool negotiates =
        (entry->siblings | entry->compressible) && head->fields[FIELD_ACCEPT_ENCODING].data;
    struct span held = form_held(&reply);
    if (held.data)
        send_not_modified(&reply, held);
    else if (negotiates && !wants_plain_range(&reply))
        form_choose(&files->forms, &reply, send_form);
    else
        send_form(&reply, &plain);
}
