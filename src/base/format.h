/* Values as JSON and Prometheus text have them. Each is appended after a literal `prefix`. */
#pragma once

#include "base/buffer.h"
#include "base/clock.h"

static inline void format_text(struct buffer *out, const char *text)
{
    buffer_append(out, span_of(text));
}

void format_count(struct buffer *out, const char *prefix, uint64_t count);
/* value / unit, exactly and without trailing zeros. The unit is a power of ten up to 10^9. */
void format_decimal(struct buffer *out, const char *prefix, uint64_t value, uint64_t unit);

static inline void format_ms(struct buffer *out, const char *prefix, uint64_t ns)
{
    format_decimal(out, prefix, ns, NS_PER_MS);
}

static inline void format_seconds(struct buffer *out, const char *prefix, uint64_t ns)
{
    format_decimal(out, prefix, ns, NS_PER_S);
}

void format_flag(struct buffer *out, const char *prefix, bool flag);
/* words_time, in quotes. */
void format_time(struct buffer *out, const char *prefix, uint64_t ns_since_epoch);
/* In quotes, valid as both a JSON string and a label value; null for NULL. */
void format_string(struct buffer *out, const char *prefix, const char *text);
/* A JSON string that keeps control characters. Text that is not UTF-8 gets %XX escapes instead. */
void format_json_text(struct buffer *out, const char *prefix, struct span text);

/* The lines that begin a family of Prometheus samples. */
void format_family(struct buffer *out, const char *name, const char *type, const char *help);
/* A whole family that has one sample, of value / unit. */
void format_series(struct buffer *out, const char *name, const char *type, const char *help,
                   uint64_t value, uint64_t unit);

/* Numbers for a sentence. */
struct words {
    char text[32];
};

/* Two or three digits and a unit, such as "2.1 ms" or "20 s". */
struct words words_duration(uint64_t us);
/* Such as "5,323". */
struct words words_count(uint64_t count);
/* Such as "2027-01-02T14:02:07.113Z". */
struct words words_time(uint64_t ns_since_epoch);

enum { UTC_SECOND_MAX = sizeof "2027-01-02T14:02:07" };

/* Writes at most UTC_SECOND_MAX bytes, the last a NUL, and returns the end of the text. */
char *put_utc_second(char *out, time_t second);

enum { PRINTABLE_GROWTH = 3 };

/* Copies `text`, with %XX for each byte of a control character or of bad UTF-8, and returns the
 * end. It may grow by a factor of PRINTABLE_GROWTH. */
char *put_printable(char *out, struct span text);

enum { JSON_GROWTH = 6 };

/* A JSON string in which each byte that is not UTF-8 is U+FFFD, or null for an absent span. Its
 * text may grow by a factor of JSON_GROWTH. */
char *put_json_text(char *out, struct span text);
/* As web servers' logs have it: \xHH for a quote, a backslash and all but printable ASCII. */
char *put_log_text(char *out, struct span text);
