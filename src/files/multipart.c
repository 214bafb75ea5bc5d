#include "files/multipart.h"

#include <stdlib.h>

enum { DELIMITER_MAX = 64 + CONTENT_RANGE_MAX };

struct multipart {
    struct http_source source;
    struct http_source *download; /* or NULL, and then the bytes are in `whole` */
    struct piece whole;
    struct span type_line;
    uint64_t boundary;
    uint64_t part_left; /* 0 when a delimiter is next */
    const struct range *next_range, *ranges_end;
    struct range ranges[];
};

static char *put_boundary(char *out, uint64_t boundary)
{
    return put_number(put_span(out, SPAN("phased")), boundary);
}

/* Secret, so that no file can hold it; and different for each, as every client is told one. */
static uint64_t boundary_of(const struct files *files, const struct entry *entry)
{
    return XXH3_64bits_withSeed(&entry->variants[0].tag, sizeof(uint64_t), files->boundary_seed);
}

char *put_multipart_type(char *out, const struct files *files, const struct entry *entry)
{
    out = put_span(out, SPAN("Content-Type: multipart/byteranges; boundary="));
    return put_span(put_boundary(out, boundary_of(files, entry)), SPAN("\r\n"));
}

/* What comes before a range, or after them all. */
static char *put_delimiter(char *out, const struct multipart *body, const struct range *range,
                           struct span type_line)
{
    out = put_boundary(put_span(out, SPAN("\r\n--")), body->boundary);
    if (range == body->ranges_end)
        return put_span(out, SPAN("--\r\n"));
    out = put_span(put_span(out, SPAN("\r\n")), type_line);
    return put_span(put_content_range(out, range, body->whole.length), SPAN("\r\n"));
}

static uint64_t length_of(const struct multipart *body)
{
    uint64_t length = 0;
    char room[DELIMITER_MAX];
    for (const struct range *range = body->ranges; range <= body->ranges_end; range++) {
        length += (uint64_t)(put_delimiter(room, body, range, SPAN("")) - room);
        length += range < body->ranges_end ? body->type_line.length + range->length : 0;
    }
    return length;
}

static enum source_result next_delimiter(struct multipart *body, struct piece *piece)
{
    struct content *text = content_new(DELIMITER_MAX + body->type_line.length);
    if (!text)
        return SOURCE_FAILED;
    char *end = put_delimiter(text->bytes, body, body->next_range, body->type_line);
    *piece = (struct piece){
        .data = text->bytes, .length = (size_t)(end - text->bytes), .owner = &text->ref};
    if (body->next_range < body->ranges_end)
        body->part_left = body->next_range++->length;
    return SOURCE_PIECE;
}

static enum source_result next(struct http_source *source, bool may_sendfile, struct piece *piece)
{
    struct multipart *body = container_of(source, struct multipart, source);
    if (body->part_left == 0)
        return next_delimiter(body, piece);
    if (body->download) {
        enum source_result result = body->download->next(body->download, may_sendfile, piece);
        if (result != SOURCE_PIECE)
            return result;
    } else {
        *piece = body->whole;
        piece_advance(piece, (size_t)body->next_range[-1].offset);
        piece->length = (size_t)body->part_left;
        ref_hold(piece->owner);
    }
    body->part_left -= piece->length;
    return SOURCE_PIECE;
}

static void release(struct http_source *source)
{
    struct multipart *body = container_of(source, struct multipart, source);
    if (body->download)
        body->download->release(body->download);
    ref_drop(body->whole.owner);
    free(body);
}

bool multipart_start(const struct files *files, const struct entry *entry,
                     const struct range *ranges, size_t range_count, struct http_response *response)
{
    struct multipart *body =
        malloc(sizeof *body + range_count * sizeof *ranges + entry->lines.type_end);
    if (!body)
        return false;
    char *type_line = (char *)(body->ranges + range_count);
    *body = (struct multipart){
        .source = {.next = next,
                   .release = release,
                   .holds_descriptor = response->source != NULL,
                   .lends_memory = response->source == NULL},
        .download = response->source,
        .whole = entry->variants[0].content,
        .type_line = {type_line, entry->lines.type_end},
        .boundary = boundary_of(files, entry),
        .next_range = body->ranges,
        .ranges_end = body->ranges + range_count,
    };
    ref_hold(body->whole.owner);
    memcpy(body->ranges, ranges, range_count * sizeof *ranges);
    memcpy(type_line, entry->lines.text, entry->lines.type_end);
    response->source = &body->source;
    response->source_length = length_of(body);
    return true;
}
