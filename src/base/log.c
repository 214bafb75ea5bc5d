#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>

enum { MESSAGE_MAX = 1280, ESCAPE_LENGTH = 4 };

static void write_to_stderr(int priority, const char *message, const char *const *fields)
{
    (void)priority, (void)fields;
    fprintf(stderr, "phased: %s\n", message);
}

static log_sink_fn *current_sink = write_to_stderr;

void log_set_sink(log_sink_fn *sink)
{
    current_sink = sink;
}

void log_with_fields(int priority, const char *const *fields, const char *format, ...)
{
    char raw[MESSAGE_MAX];
    va_list args;
    va_start(args, format);
    vsnprintf(raw, sizeof raw, format, args);
    va_end(args);

    char escaped[MESSAGE_MAX * ESCAPE_LENGTH];
    char *out = escaped;
    for (const unsigned char *in = (const unsigned char *)raw; *in; in++) {
        if (*in < ' ' || *in == 0x7f)
            out += snprintf(out, ESCAPE_LENGTH + 1, "\\x%02x", *in);
        else
            *out++ = (char)*in;
    }
    *out = '\0';
    current_sink(priority, escaped, fields);
}

int error_set(struct error *error, int code, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(error->text, sizeof error->text, format, args);
    va_end(args);
    return code;
}
