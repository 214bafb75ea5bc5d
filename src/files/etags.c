#include "files/etags.h"

#include "http/syntax/conditions.h"

enum { HASH_DIGITS = 8 };

static struct span without_last(struct span text)
{
    return (struct span){text.data, text.length - 1};
}

char *put_form_etag(char *out, struct span plain, enum coding coding, uint32_t hash)
{
    out = put_span(put_span(out, without_last(plain)), SPAN("-"));
    for (int digit = HASH_DIGITS - 1; digit >= 0; digit--)
        *out++ = "0123456789abcdef"[hash >> 4 * digit & 15];
    return put_span(put_span(out, coding_names[coding].suffix), SPAN("\""));
}

static bool is_form(struct span etag, struct span plain, unsigned codings)
{
    if (etag.length <= plain.length + HASH_DIGITS)
        return codings & 1U << CODING_IDENTITY && span_equals(etag, plain);
    uint32_t hash = 0;
    for (size_t i = 0; i < HASH_DIGITS; i++)
        hash = hash << 4 | (uint32_t)hex_digit(etag.data[plain.length + i]);
    char room[FORM_ETAG_MAX];
    for (enum coding coding = CODING_IDENTITY + 1; coding < CODING_COUNT; coding++)
        if (codings & 1U << coding &&
            span_equals(etag, span_between(room, put_form_etag(room, plain, coding, hash))))
            return true;
    return false;
}

struct span etags_find_form(struct span list, struct span plain, unsigned codings,
                            bool weak_matches)
{
    for (struct span etag; http_next_etag(&list, weak_matches, &etag);)
        if (is_form(etag, plain, codings))
            return etag;
    return (struct span){0};
}
