/* Messages for the operator. Priorities are syslog's. */
#pragma once

#include <syslog.h>

/* `fields` is NULL or a NULL-terminated array of "NAME=value", for the journal. */
typedef void log_sink_fn(int priority, const char *message, const char *const *fields);

/* Call before any thread starts. The default sink writes "phased: message" to stderr. */
void log_set_sink(log_sink_fn *sink);

/* Any thread. Control characters in the message are escaped, so it stays one line. */
void log_with_fields(int priority, const char *const *fields, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
#define log_line(priority, ...) log_with_fields(priority, NULL, __VA_ARGS__)

/* Why a call failed, in words that name the file or setting. */
struct error {
    char text[1024];
};

/* Returns `code`, a negative errno, so that a failure is one statement. */
int error_set(struct error *error, int code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
