#include "base/format.h"

#include "base/encoding.h"
#include "base/scan.h"

#include <stdio.h>

void format_count(struct buffer *out, const char *prefix, uint64_t count)
{
    format_decimal(out, prefix, count, 1);
}

void format_decimal(struct buffer *out, const char *prefix, uint64_t value, uint64_t unit)
{
    char text[2 * NUMBER_DIGITS_MAX];
    char *end = put_number(text, value / unit);
    if (value % unit) {
        char *point = end;
        end = put_number(point, unit + value % unit); /* the leading 1 keeps the zeros */
        *point = '.';
        while (end[-1] == '0')
            end--;
    }
    format_text(out, prefix);
    buffer_append(out, span_between(text, end));
}

void format_flag(struct buffer *out, const char *prefix, bool flag)
{
    format_text(out, prefix);
    format_text(out, flag ? "true" : "false");
}

char *put_utc_second(char *out, time_t second)
{
    struct tm fields = {0};
    gmtime_r(&second, &fields);
    return out + strftime(out, UTC_SECOND_MAX, "%FT%T", &fields);
}

struct words words_time(uint64_t ns_since_epoch)
{
    struct words words;
    char *end = put_utc_second(words.text, (time_t)(ns_since_epoch / NS_PER_S));
    snprintf(end, sizeof ".000Z", ".%03uZ", (unsigned)(ns_since_epoch / NS_PER_MS % 1000));
    return words;
}

void format_time(struct buffer *out, const char *prefix, uint64_t ns_since_epoch)
{
    buffer_printf(out, "%s\"%s\"", prefix, words_time(ns_since_epoch).text);
}

void format_family(struct buffer *out, const char *name, const char *type, const char *help)
{
    buffer_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

void format_series(struct buffer *out, const char *name, const char *type, const char *help,
                   uint64_t value, uint64_t unit)
{
    format_family(out, name, type, help);
    format_text(out, name);
    format_decimal(out, " ", value, unit);
    format_text(out, "\n");
}

struct words words_duration(uint64_t us)
{
    static const struct {
        double below, unit;
        const char *name;
    } scales[] = {{999.5e3, 1e3, "ms"},
                  {120e6, 1e6, "s"},
                  {7200e6, 60e6, "min"},
                  {172800e6, 3600e6, "h"},
                  {0, 86400e6, "days"}};
    size_t i = 0;
    while (scales[i].below > 0 && (double)us >= scales[i].below)
        i++;
    double value = (double)us / scales[i].unit;
    struct words words;
    snprintf(words.text, sizeof words.text, value < 9.95 ? "%.2g %s" : "%.0f %s", value,
             scales[i].name);
    return words;
}

struct words words_count(uint64_t count)
{
    char digits[NUMBER_DIGITS_MAX];
    size_t length = (size_t)(put_number(digits, count) - digits);
    struct words words = {0};
    char *end = words.text;
    for (size_t i = 0; i < length; i++) {
        if (i > 0 && (length - i) % 3 == 0)
            *end++ = ',';
        *end++ = digits[i];
    }
    return words;
}

static const char hex_digits[] = "0123456789ABCDEF";

static inline uint64_t mark_escaped(uint64_t word)
{
    return mark_below(word, ' ') | mark_equal(word, 0x7f) | mark_non_ascii(word) |
           mark_equal(word, '"') | mark_equal(word, '\\');
}

/* Copies the leading bytes that need no escape in either format, and takes them off `text`. */
static char *put_plain(char *out, struct span *text)
{
    if (text->length == 0)
        return out;
    size_t count = (size_t)(scan(text->data, text->data + text->length, mark_escaped) - text->data);
    out = put_span(out, (struct span){text->data, count});
    *text = span_skip(*text, count);
    return out;
}

static char *put_hex_byte(char *out, uint8_t byte)
{
    *out++ = hex_digits[byte >> 4];
    *out++ = hex_digits[byte & 0xf];
    return out;
}

char *put_log_text(char *out, struct span text)
{
    for (out = put_plain(out, &text); text.length > 0; out = put_plain(out, &text)) {
        out = put_hex_byte(put_span(out, SPAN("\\x")), (uint8_t)text.data[0]);
        text = span_skip(text, 1);
    }
    return out;
}

/* Terminals act on these, and some readers take them for the end of a line. */
static bool is_control(uint32_t code)
{
    return code < 0xa0 || code == 0x2028 || code == 0x2029;
}

static char *put_json_character(char *out, struct span *text)
{
    uint32_t code;
    size_t length = utf8_decode(*text, &code);
    if (length == 0) {
        out = put_span(out, SPAN("\\uFFFD"));
        length = 1;
    } else if (code == '"' || code == '\\') {
        *out++ = '\\';
        *out++ = (char)code;
    } else if (is_control(code)) {
        out = put_hex_byte(put_span(out, SPAN("\\u")), (uint8_t)(code >> 8));
        out = put_hex_byte(out, (uint8_t)code);
    } else {
        out = put_span(out, (struct span){text->data, length});
    }
    *text = span_skip(*text, length);
    return out;
}

char *put_json_text(char *out, struct span text)
{
    if (!text.data)
        return put_span(out, SPAN("null"));
    *out++ = '"';
    for (out = put_plain(out, &text); text.length > 0; out = put_plain(out, &text))
        out = put_json_character(out, &text);
    *out++ = '"';
    return out;
}

/* The length of the first character, or 0 if it is a control or is not well-formed UTF-8. */
static size_t printable_length(struct span text)
{
    uint32_t code;
    size_t length = utf8_decode(text, &code);
    return code >= 0xa0 || (code >= ' ' && code < 0x7f) ? length : 0;
}

/* Writes at most four bytes. */
static char *put_next_character(char *out, struct span *text)
{
    size_t length = printable_length(*text);
    unsigned char lead = (unsigned char)text->data[0];
    if (length)
        out = put_span(out, (struct span){text->data, length});
    else
        out = put_hex_byte(put_span(out, SPAN("%")), lead);
    *text = span_skip(*text, length ? length : 1);
    return out;
}

char *put_printable(char *out, struct span text)
{
    while (text.length)
        out = put_next_character(out, &text);
    return out;
}

static void append_quoted(struct buffer *out, struct span text)
{
    format_text(out, "\"");
    while (text.length) {
        char character[4];
        if (text.data[0] == '"' || text.data[0] == '\\')
            format_text(out, "\\");
        buffer_append(out, span_between(character, put_next_character(character, &text)));
    }
    format_text(out, "\"");
}

void format_string(struct buffer *out, const char *prefix, const char *text)
{
    format_text(out, prefix);
    if (text)
        append_quoted(out, span_of(text));
    else
        format_text(out, "null");
}

void format_json_text(struct buffer *out, const char *prefix, struct span text)
{
    uint32_t code;
    struct span rest = text;
    for (size_t length; rest.length && (length = utf8_decode(rest, &code)) > 0;)
        rest = span_skip(rest, length);
    format_text(out, prefix);
    char *room = rest.length ? NULL : buffer_reserve(out, JSON_GROWTH * text.length + 2);
    if (!room) {
        append_quoted(out, text);
        return;
    }
    out->length += (size_t)(put_json_text(room, text.data ? text : SPAN("")) - room);
    out->data[out->length] = '\0';
}
