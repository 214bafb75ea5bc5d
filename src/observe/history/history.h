/* The database, seen from the admin's loop. All work on it is done in order by that loop's pool,
 * which has one thread, so nothing on the loop ever waits for the file. These calls are for the
 * loop's thread, unless they say otherwise. */
#pragma once

#include "observe/history/coverage.h"
#include "observe/history/rollup.h"

struct history;

/* Any thread, before the loop runs. Returns NULL without memory. */
struct history *history_new(ph_loop *loop, size_t worker_count, int64_t started);
/* Once the loop has ended. */
void history_free(struct history *history);

void history_use_folder(struct history *history, const char *folder);
/* True for the moment that the file takes to open, and to tell its last stall's id. */
bool history_is_opening(const struct history *history);
/* One that no stored stall has. */
int64_t history_take_stall_id(struct history *history);

/* Runs `write` later on a copy of `data`. It is dropped if too much is waiting already. */
typedef void history_writer(struct database *db, const void *data);
void history_write(struct history *history, history_writer *write, const void *data, size_t size);
/* As rollup_add. It also flushes and prunes from time to time. */
void history_add_sample(struct history *history, const struct sample *total,
                        const struct sample *workers, const struct details *details);
void history_add_event(struct history *history, const char *event, const char *detail);
/* Has what was written so far moved to the file. */
void history_flush(struct history *history);
/* Records a clean stop, and fails the questions that are waiting. */
void history_stop(struct history *history);
/* Any thread: waits until the file has that stop, or for `patience`. */
void history_await_stop(struct history *history, uint64_t patience);

/* `status` is 0 with the answer in `body`, which is valid during the call. Otherwise it is -ENOENT,
 * or another -errno with a `problem`. It runs once, within seconds whatever the file does. */
typedef void history_reply_fn(int status, struct buffer *body, const char *problem, void *arg);
void history_ask(struct history *history, answer_fn *answer,
                 const struct history_question *question, history_reply_fn *reply, void *arg);

struct history_status {
    bool wants_file, file_ok;
    int64_t bytes;
};

struct history_status history_status(const struct history *history);
