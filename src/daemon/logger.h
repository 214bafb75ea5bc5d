/* Where log_line goes: to the journal, with priorities and fields, if stderr leads there. */
#pragma once

#include <stdbool.h>

/* Call before any thread starts. */
void logger_install(void);
/* Whether lines outside the journal begin with the time: a log's do, a command's answer does not.
 */
void logger_show_times(bool shown);
/* From here on no caller waits for the reader. Returns 0 or -errno. */
int logger_start(void);
/* Waits a moment for the last lines. */
void logger_stop(void);
