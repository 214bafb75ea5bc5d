#include "files/cache/headers.h"

#include "files/compress/compress.h"
#include "files/site/path.h"
#include "http/syntax/syntax.h"

enum { OWN_FIELDS_MAX = 256 }; /* besides the media type */

int headers_prepare(struct headers *headers, const struct site *site, struct span path,
                    bool utf8_page)
{
    struct site_fields *rules = &headers->rules;
    *headers = (struct headers){.site = site};
    int err = site_fields_render(site, path, true, rules);
    if (!rules->content_type.data) {
        rules->content_type = site_media_type(site, path);
        headers->charset = utf8_page ? SPAN("; charset=utf-8") : SPAN("");
    }
    headers->gzipped = span_equals_nocase(path_extension(path), SPAN("svgz"));
    return err;
}

void headers_free(struct headers *headers)
{
    buffer_free(&headers->rules.lines);
}

size_t headers_size(const struct headers *headers)
{
    return OWN_FIELDS_MAX + headers->rules.content_type.length + headers->rules.lines.length;
}

static bool rules_set_coding(const struct headers *headers)
{
    for (struct span lines = buffer_span(&headers->rules.lines); lines.length > 0;) {
        struct span line = span_cut(&lines, '\n');
        if (span_equals_nocase(span_cut(&line, ':'), SPAN("Content-Encoding")))
            return true;
    }
    return false;
}

static char *put_line(char *out, struct span name, struct span value)
{
    return put_span(put_span(put_span(out, name), value), SPAN("\r\n"));
}

static char *put_etag(char *out, const struct variant *variant)
{
    *out++ = '"';
    for (int shift = 60; shift >= 0; shift -= 4)
        *out++ = "0123456789abcdef"[variant->tag >> shift & 15];
    return put_span(out, SPAN("\""));
}

static char *put_last_modified(char *out, struct entry *entry, time_t now)
{
    time_t modified = entry->variants[0].stamp.modified.tv_sec;
    if (modified > now) /* RFC 9110 section 8.8.2.1 */
        modified = now;
    entry->lines.validators.modified = date_is_placeholder(modified) ? 0 : modified;
    if (entry->lines.validators.modified == 0)
        return out;
    return put_span(put_http_date(put_span(out, SPAN("Last-Modified: ")), modified), SPAN("\r\n"));
}

static void render_lines(char *out, struct entry *entry, const struct headers *headers, time_t now)
{
    const struct site_fields *site_fields = &headers->rules;
    bool varies = entry->siblings || entry->compressible;
    const char *start = entry->lines.text = out;
    if (site_fields->content_type.length > 0)
        out = put_line(put_span(out, SPAN("Content-Type: ")), site_fields->content_type,
                       headers->charset);
    entry->lines.type_end = (uint16_t)(out - start);
    if (headers->gzipped && !rules_set_coding(headers))
        out = put_span(out, SPAN("Content-Encoding: gzip\r\n"));
    out = put_last_modified(out, entry, now);
    entry->lines.etag_start = (uint16_t)(out - start);
    char *etag = put_span(out, SPAN("ETag: "));
    out = put_etag(etag, &entry->variants[0]);
    entry->lines.validators.etag = span_between(etag, out);
    out = put_span(out, SPAN("\r\n" ACCEPT_RANGES_LINE));
    if (varies)
        out = put_span(out, SPAN("Vary: Accept-Encoding\r\n"));
    out = put_span(out, site_default_fields(site_fields));
    entry->lines.plain_end = (uint16_t)((size_t)(out - start) + site_fields->plain_length);
    out = put_span(out, buffer_span(&site_fields->lines));
    entry->lines.secure_end = (uint16_t)(out - start);
}

static void offer_forms(const struct headers *headers, struct entry *entry)
{
    if (headers->gzipped || rules_set_coding(headers))
        return;
    for (unsigned i = 1; i < entry->variant_count; i++)
        entry->siblings |= 1U << entry->variants[i].coding;
    if (headers->site->compress &&
        compress_gains(headers->rules.content_type, entry->variants[0].content.length))
        entry->compressible = 1U << CODING_BR | 1U << CODING_ZSTD | 1U << CODING_GZIP;
}

bool headers_render(const struct headers *headers, struct entry *entry, char *out)
{
    if (entry->variant_count == 0)
        return true;
    offer_forms(headers, entry);
    time_t now = time(NULL);
    render_lines(out, entry, headers, now);
    return entry->variants[0].stamp.modified.tv_sec <= now;
}

void headers_send(ph_request *request, struct http_response *response)
{
    struct buffer *lines = &request->added_fields;
    if (lines->length == 0) {
        http_respond(request, response);
        return;
    }
    for (size_t i = 0; i < RESPONSE_FIELD_BLOCKS; i++) {
        buffer_append(lines, response->fields[i]);
        response->fields[i] = SPAN("");
    }
    response->fields[0] = buffer_span(lines);
    if (!lines->failed && lines->length <= HTTP_RESPONSE_FIELDS_MAX) {
        http_respond(request, response);
        return;
    }
    if (response->source)
        response->source->release(response->source);
    http_respond_status(request, 500, SPAN(""));
}
