#include "files/disk/charset.h"

#include "base/encoding.h"
#include "files/disk/calls.h"

#include <stdlib.h>

enum { CHUNK = 256 * 1024, EXAMINED_MAX = 32 * 1024 * 1024, CHARACTER_MAX = 4, ESCAPE = 0x1b };

static bool starts_with_nocase(struct span text, struct span prefix)
{
    return text.length >= prefix.length &&
           span_equals_nocase((struct span){text.data, prefix.length}, prefix);
}

static struct span skip_any(struct span text, const char *set)
{
    while (text.length > 0 && text.data[0] && strchr(set, text.data[0]))
        text = span_skip(text, 1);
    return text;
}

/* Looks for KEY=VALUE anywhere in the tag, since http-equiv has it inside another value. */
static bool names_another(struct span tag, struct span key)
{
    for (; tag.length > 0; tag = span_skip(tag, 1)) {
        if (!starts_with_nocase(tag, key))
            continue;
        struct span value = skip_any(span_skip(tag, key.length), " \t\r\n\f");
        if (!span_starts_with(value, SPAN("=")))
            continue;
        value = skip_any(span_skip(value, 1), " \t\r\n\f\"'");
        if (!starts_with_nocase(value, SPAN("utf-8")) && !starts_with_nocase(value, SPAN("utf8")))
            return true;
    }
    return false;
}

static bool declares_another(struct span page)
{
    for (span_cut(&page, '<'); page.length > 0; span_cut(&page, '<')) {
        bool meta = starts_with_nocase(page, SPAN("meta"));
        if ((meta || starts_with_nocase(page, SPAN("?xml"))) &&
            names_another(span_cut(&page, '>'), meta ? SPAN("charset") : SPAN("encoding")))
            return true;
    }
    return false;
}

/* How many bytes at the start are UTF-8. NUL and ESC are signs of UTF-16 and ISO-2022. */
static size_t valid_length(struct span text)
{
    size_t at = 0;
    for (size_t length = 0; at < text.length; at += length) {
        uint32_t code = 0;
        length = utf8_decode(span_skip(text, at), &code);
        if (length == 0 || code == 0 || code == ESCAPE)
            break;
    }
    return at;
}

bool page_is_utf8(struct span page)
{
    return valid_length(page) == page.length && !declares_another(page);
}

static bool chunks_are_utf8(int fd, char *chunk)
{
    for (uint64_t offset = 0; offset < EXAMINED_MAX;) {
        ssize_t count = disk_read(fd, chunk, CHUNK, offset);
        struct span text = {chunk, (size_t)count};
        if (count < 0 || (offset == 0 && declares_another(text)))
            return false;
        size_t valid = valid_length(text);
        if (count < CHUNK || valid + CHARACTER_MAX <= CHUNK)
            return valid == text.length;
        offset += valid; /* a character may straddle two chunks */
    }
    return true;
}

bool page_file_is_utf8(int fd)
{
    char *chunk = malloc(CHUNK);
    bool utf8 = chunk && chunks_are_utf8(fd, chunk);
    free(chunk);
    return utf8;
}
