/* The access log. Each loop gathers lines, and the log's own thread writes them. */
#pragma once

#include "base/log.h"
#include "http/log/access_line.h"

struct access_log;
struct access_writer;

/* Appends to `path`, or to standard output for "-". A log that is still open under that path, as
 * during a reload, is shared and moves to the newly opened file. Returns 0 or -errno. */
int access_log_open(const char *path, struct access_log **log, struct error *error);
/* Fails as access_log_open would, but makes no file. */
int access_log_check(const char *path, struct error *error);
/* Any thread; does not wait. Opens the path afresh, after rotation. If that fails, the failure is
 * reported and lines keep going to the old file. NULL is allowed. */
void access_log_reopen(struct access_log *log);
/* Any thread; NULL is allowed. The last to close waits up to `patience_ms` for the lines to be
 * written. The log lives on until its last writer goes. */
void access_log_close(struct access_log *log, uint32_t patience_ms);

/* For the loop's thread. A writer does not keep the loop alive. Returns NULL without memory.
 * Dropped lines show in the loop's metrics, as phased_access_log_dropped_lines_total. */
struct access_writer *access_writer_new(struct access_log *log, enum access_format format,
                                        ph_loop *loop);
/* An http_log_fn: http_server_set_log(server, access_writer_log, writer). */
void access_writer_log(const ph_request *request, void *writer);
/* Hands over the last lines. Call it before ph_loop_free; NULL is allowed. */
void access_writer_free(struct access_writer *writer);
