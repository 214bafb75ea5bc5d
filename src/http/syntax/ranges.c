#include "http/syntax/ranges.h"

/* A position too large for any file is still well formed. */
static bool parse_position(struct span text, uint64_t *position)
{
    for (size_t i = 0; i < text.length; i++)
        if (text.data[i] < '0' || text.data[i] > '9')
            return false;
    if (!span_to_number(text, position))
        *position = INT64_MAX;
    return text.length > 0;
}

/* Returns false if it is malformed. One that cannot be satisfied has no length. */
static bool parse_range(struct span text, uint64_t size, struct range *range)
{
    struct span first_text = span_cut(&text, '-');
    uint64_t first = 0;
    uint64_t last = INT64_MAX;
    if (first_text.length == 0) {
        uint64_t suffix = 0;
        if (!parse_position(text, &suffix))
            return false;
        first = suffix < size ? size - suffix : 0;
    } else if (!text.data || !parse_position(first_text, &first) ||
               (text.length > 0 && !parse_position(text, &last)) || last < first) {
        return false;
    }
    uint64_t end = last < size ? last + 1 : size;
    *range = (struct range){first, first < end ? end - first : 0};
    return true;
}

static bool merge(struct range *into, struct range range)
{
    uint64_t into_end = into->offset + into->length;
    uint64_t end = range.offset + range.length;
    if (range.offset > into_end || into->offset > end)
        return false;
    into->offset = into->offset < range.offset ? into->offset : range.offset;
    into->length = (into_end > end ? into_end : end) - into->offset;
    return true;
}

static bool fit_in(const struct ranges *ranges, uint64_t size)
{
    for (size_t i = 0; i < ranges->count; i++) {
        if (ranges->items[i].length > size)
            return false;
        size -= ranges->items[i].length;
    }
    return true;
}

int ranges_parse(struct span field, uint64_t size, struct ranges *ranges)
{
    ranges->count = 0;
    if (size == 0 || !span_equals_nocase(span_cut(&field, '='), SPAN("bytes")))
        return 200;
    bool asked = false;
    while (field.length > 0) {
        struct span text = span_trim(span_cut(&field, ','));
        struct range range;
        if (text.length == 0)
            continue;
        if (!parse_range(text, size, &range))
            return 200;
        asked = true;
        if (range.length == 0 ||
            (ranges->count > 0 && merge(&ranges->items[ranges->count - 1], range)))
            continue;
        if (ranges->count == RANGES_MAX)
            return 200;
        ranges->items[ranges->count++] = range;
    }
    if (ranges->count == 0)
        return asked ? 416 : 200;
    return fit_in(ranges, size) ? 206 : 200;
}

char *put_content_range(char *out, const struct range *range, uint64_t size)
{
    out = put_span(out, SPAN("Content-Range: bytes "));
    if (range) {
        out = put_span(put_number(out, range->offset), SPAN("-"));
        out = put_number(out, range->offset + range->length - 1);
    } else {
        out = put_span(out, SPAN("*"));
    }
    return put_span(put_number(put_span(out, SPAN("/")), size), SPAN("\r\n"));
}
