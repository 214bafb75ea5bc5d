/* Borrowed bytes, not NUL-terminated. A span with NULL data is absent, which is not empty. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct span {
    const char *data;
    size_t length;
};

#define SPAN_INIT(literal)                                                                         \
    {                                                                                              \
        "" literal, sizeof(literal) - 1                                                            \
    }
#define SPAN(literal) ((struct span)SPAN_INIT(literal))

static inline struct span span_of(const char *text)
{
    return (struct span){text, text ? strlen(text) : 0};
}

static inline struct span span_between(const char *start, const char *end)
{
    return (struct span){start, (size_t)(end - start)};
}

static inline struct span span_skip(struct span text, size_t count)
{
    return (struct span){text.data + count, text.length - count};
}

static inline char ascii_lower(char c)
{
    return (char)(c >= 'A' && c <= 'Z' ? c + ('a' - 'A') : c);
}

/* Returns the digit's value, or -1. */
static inline int hex_digit(char c)
{
    if (c >= '0' && c <= '9')
        return c - '0';
    c = ascii_lower(c);
    return c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}

static inline bool span_equals(struct span a, struct span b)
{
    return a.length == b.length && (a.length == 0 || memcmp(a.data, b.data, a.length) == 0);
}

static inline bool span_equals_nocase(struct span a, struct span b)
{
    if (a.length != b.length)
        return false;
    for (size_t i = 0; i < a.length; i++)
        if (ascii_lower(a.data[i]) != ascii_lower(b.data[i]))
            return false;
    return true;
}

static inline bool span_starts_with(struct span text, struct span prefix)
{
    return text.length >= prefix.length &&
           span_equals((struct span){text.data, prefix.length}, prefix);
}

/* Drops spaces and tabs at both ends. */
static inline struct span span_trim(struct span text)
{
    while (text.length && (text.data[0] == ' ' || text.data[0] == '\t'))
        text = span_skip(text, 1);
    while (text.length && (text.data[text.length - 1] == ' ' || text.data[text.length - 1] == '\t'))
        text.length--;
    return text;
}

/* Returns what precedes `separator` and leaves what follows in `rest`, absent if there was none. */
static inline struct span span_cut(struct span *rest, char separator)
{
    struct span whole = *rest;
    const char *at = whole.length ? memchr(whole.data, separator, whole.length) : NULL;
    *rest = at ? span_between(at + 1, whole.data + whole.length) : (struct span){0};
    return at ? span_between(whole.data, at) : whole;
}

/* Accepts one or more decimal digits and nothing else, up to INT64_MAX. */
static inline bool span_to_number(struct span text, uint64_t *number)
{
    uint64_t value = 0;
    for (size_t i = 0; i < text.length; i++) {
        unsigned digit = (unsigned)(text.data[i] - '0');
        if (digit > 9 || value > ((uint64_t)INT64_MAX - digit) / 10)
            return false;
        value = value * 10 + digit;
    }
    *number = value;
    return text.length > 0;
}

/* The put functions write to room that the caller has made, and return the end. */
static inline char *put_span(char *out, struct span text)
{
    if (text.length)
        memcpy(out, text.data, text.length);
    return out + text.length;
}

enum { NUMBER_DIGITS_MAX = 20 };

static inline char *put_number(char *out, uint64_t number)
{
    char *end = out + 1;
    for (uint64_t tenth = number / 10, power = 1; power <= tenth; power *= 10)
        end++;
    for (char *at = end; at > out; number /= 10)
        *--at = (char)('0' + number % 10);
    return end;
}
