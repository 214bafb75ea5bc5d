#include "files/respond.h"

#include "files/download.h"
#include "files/site/header_rules.h"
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

static struct span fields_from(const struct variant *variant, size_t start,
                               const ph_request *request)
{
    size_t end = request->secure ? variant->secure_end : variant->plain_end;
    return (struct span){variant->fields + start, end - start};
}

static void send_ranges(struct files *files, ph_request *request, const struct entry *entry,
                        const struct variant *variant, const struct range *ranges, size_t count,
                        struct http_response *response)
{
    if (count == 1 && (variant->content.data || request->head.method == HTTP_HEAD)) {
        response->content = variant->content;
        piece_advance(&response->content, (size_t)ranges->offset);
        response->content.length = (size_t)ranges->length;
    } else if (!download_start(files, request, entry, variant, ranges, count, response)) {
        respond_with_error(files, request, entry->node.scope, entry->node.name, -ENOMEM);
        return;
    }
    bool streams = !variant->content.data && request->head.method == HTTP_GET;
    http_respond(request, response);
    if (streams)
        sealer_note_download(&files->sealer, entry);
}

static void send_whole(struct files *files, ph_request *request, const struct entry *entry,
                       const struct variant *variant, struct http_response *response)
{
    const struct range whole = {0, variant->content.length};
    send_ranges(files, request, entry, variant, &whole, 1, response);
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
        response.fields[0] = (struct span){page->variants[0].fields, page->variants[0].type_end};
        send_whole(files, request, page, &page->variants[0], &response);
    } else {
        if (status != 204) {
            struct span reason = http_reason(status);
            response.fields[0] = SPAN(PLAIN_TEXT_LINE);
            response.content = (struct piece){.data = reason.data, .length = reason.length};
        }
        http_respond(request, &response);
    }
    buffer_free(&added.lines);
}

/* Returns false, having done nothing, if the Range field is to be ignored. */
static bool send_partial(struct files *files, ph_request *request, const struct entry *entry,
                         const struct variant *variant, struct span fields)
{
    struct ranges ranges;
    uint64_t size = variant->content.length;
    int status = ranges_parse(request->head.fields[FIELD_RANGE], size, &ranges);
    if (status == 200)
        return false;
    char room[CONTENT_RANGE_MAX + MULTIPART_TYPE_MAX];
    bool multipart = ranges.count > 1;
    struct span line = span_between(
        room, multipart ? put_multipart_type(room, files, variant)
                        : put_content_range(room, status == 206 ? ranges.items : NULL, size));
    if (status == 416) {
        respond_with_status(files, request, entry->node.scope, entry->node.name, 416, line, NULL);
        return true;
    }
    struct http_response response = {
        .status = 206,
        .fields = {line, fields_from(variant, multipart ? variant->type_end : 0, request), fields},
    };
    send_ranges(files, request, entry, variant, ranges.items, ranges.count, &response);
    return true;
}

/* With several ranges, a Content-Encoding would seem to apply to the multipart wrapping. */
static const struct variant *choose_variant(const struct entry *entry, const struct http_head *head)
{
    struct span range = head->fields[FIELD_RANGE];
    if (!entry->offered || (range.data && memchr(range.data, ',', range.length)))
        return &entry->variants[0];
    return entry_variant(entry, coding_choose(head->fields[FIELD_ACCEPT_ENCODING], entry->offered));
}

void respond_with_file(struct files *files, ph_request *request, const struct entry *entry,
                       struct span fields)
{
    const struct http_head *head = &request->head;
    const struct variant *variant = choose_variant(entry, head);
    int status = conditions_present(head) ? conditions_evaluate(head, &variant->validators) : 0;
    if (status == 412) {
        respond_with_status(files, request, entry->node.scope, entry->node.name, 412, fields, NULL);
        return;
    }
    if (status == 0 && head->fields[FIELD_RANGE].data && head->method == HTTP_GET &&
        conditions_allow_range(head->fields[FIELD_IF_RANGE], &variant->validators) &&
        send_partial(files, request, entry, variant, fields))
        return;
    struct http_response response = {
        .status = status ? status : 200,
        .fields = {fields_from(variant, status ? variant->etag_start : 0, request), fields},
        .content = variant->content,
    };
    if (status || variant->content.data)
        http_respond(request, &response);
    else
        send_whole(files, request, entry, variant, &response);
}
