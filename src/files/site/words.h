/* Lines, words and quotes in the files that operators write. */
#pragma once

#include "base/span.h"

static inline bool is_off(struct span value)
{
    return span_equals_nocase(value, SPAN("off"));
}

/* Takes what precedes the first space or tab from `rest`, and the blanks after it. */
static inline struct span take_word(struct span *rest)
{
    struct span word = {rest->data, 0};
    while (word.length < rest->length && !strchr(" \t", word.data[word.length]))
        word.length++;
    *rest = span_trim(span_skip(*rest, word.length));
    return word;
}

/* Takes a line that ends with LF, CRLF or CR, and trims it. */
static inline struct span take_line(struct span *rest)
{
    struct span line = {rest->data, 0};
    while (line.length < rest->length && line.data[line.length] != '\n' &&
           line.data[line.length] != '\r')
        line.length++;
    *rest = span_skip(*rest, line.length);
    while (rest->length > 1 && span_starts_with(*rest, SPAN("\r\r\n")))
        *rest = span_skip(*rest, 1);
    if (span_starts_with(*rest, SPAN("\r\n")))
        *rest = span_skip(*rest, 1);
    if (rest->length)
        *rest = span_skip(*rest, 1);
    return span_trim(line);
}

/* Of the string in single or double quotes that starts `text`, with its quotes; or 0. A quote
 * after a backslash does not end it. */
static inline size_t quoted_length(struct span text)
{
    if (text.length == 0 || (text.data[0] != '"' && text.data[0] != '\''))
        return 0;
    for (size_t i = 1; i < text.length; i += text.data[i] == '\\' ? 2 : 1)
        if (text.data[i] == text.data[0])
            return i + 1;
    return 0;
}

/* The inside of `text` if it is one quoted string, and otherwise all of it. */
static inline struct span without_quotes(struct span text)
{
    bool quoted = text.length > 0 && quoted_length(text) == text.length;
    return quoted ? (struct span){text.data + 1, text.length - 2} : text;
}
