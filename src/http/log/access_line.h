/* One request as one line of the access log. */
#pragma once

#include "http/request.h"

#include <time.h>

enum access_format { ACCESS_COMBINED, ACCESS_JSON };

/* Keeps the text of the last second that it wrote. All zeros but `format` is a fresh one. */
struct access_formatter {
    enum access_format format;
    time_t second;
    size_t second_length;
    char second_text[32];
};

/* No line for this request is longer. */
size_t access_line_bound(const ph_request *request);
/* Writes the line and its newline, stamped with the wall-clock time `now`. Returns the end. */
char *put_access_line(char *out, struct access_formatter *formatter, const ph_request *request,
                      struct timespec now);
