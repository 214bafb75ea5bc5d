/* Reading UTF-8 and percent escapes. */
#pragma once

#include "base/span.h"

#define UTF8_BOM SPAN("\xef\xbb\xbf")

static inline struct span utf8_skip_bom(struct span text)
{
    return span_starts_with(text, UTF8_BOM) ? span_skip(text, UTF8_BOM.length) : text;
}

/* Returns the length of the character that starts `text`, or 0 if it is not valid UTF-8. */
static inline size_t utf8_decode(struct span text, uint32_t *code)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    *code = (uint8_t)text.data[0];
    if (*code < 0x80)
        return 1;
    size_t length = 2 + (size_t)(*code >= 0xe0) + (size_t)(*code >= 0xf0);
    if (*code < 0xc0 || *code >= 0xf8 || length > text.length)
        return 0;
    *code &= 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if (((uint8_t)text.data[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | ((uint8_t)text.data[i] & 0x3f);
    }
    bool surrogate = *code >= 0xd800 && *code <= 0xdfff;
    return *code >= least[length] && *code <= 0x10ffff && !surrogate ? length : 0;
}

/* Takes one byte or %XX from `text`, which is not empty. Returns the byte, or -1 for a bad escape.
 */
static inline int percent_decode(struct span *text)
{
    if (text->data[0] != '%') {
        int byte = (uint8_t)text->data[0];
        *text = span_skip(*text, 1);
        return byte;
    }
    int high = text->length >= 3 ? hex_digit(text->data[1]) : -1;
    int low = high >= 0 ? hex_digit(text->data[2]) : -1;
    if (low < 0)
        return -1;
    *text = span_skip(*text, 3);
    return high << 4 | low;
}
