/* The access log. Each loop formats lines into batches, and the log's own thread writes them. */
#pragma once

#include "base/log.h"
#include "http/log/access_line.h"

/* Lines that wait for the disk. Past this they are dropped, counted and reported. */
enum { ACCESS_LOG_BACKLOG_MAX = 16 << 20 };

struct access_log;
struct access_writer;

/* Appends to `path`, or to standard output for "-", and starts a thread. Two logs may have one
 * file open, as during a reload. Returns 0 or -errno. */
int access_log_open(const char *path, enum access_format format, struct access_log **log,
                    struct error *error);
/* Any thread; does not wait. Opens the path afresh, after rotation. If that fails, the failure is
 * reported and lines keep going to the old file. NULL is allowed. */
void access_log_reopen(struct access_log *log);
/* Any thread; NULL is allowed. Waits up to `timeout_ms` for the writers to be freed and the lines
 * to be written, and returns how many were not. The log lives on until its last writer goes. */
uint64_t access_log_close(struct access_log *log, uint32_t timeout_ms);

/* For the loop's thread. A writer does not keep the loop alive. Returns NULL without memory.
 * Dropped lines show in the loop's figures, as phased_access_log_dropped_lines_total. */
struct access_writer *access_writer_new(struct access_log *log, ph_loop *loop);
/* An http_log_fn: http_server_set_log(server, access_writer_log, writer). */
void access_writer_log(const ph_request *request, void *writer);
/* Hands over the last lines. Call it before ph_loop_free; NULL is allowed. */
void access_writer_free(struct access_writer *writer);
