#include "observe/history/history.h"

#include "observe/history/stall_rows.h"

#include <errno.h>
#include <semaphore.h>
#include <stdlib.h>

enum { WAITING_BYTES_MAX = 8 * 1024 * 1024 };

/* Samples come each second, so a crash loses at most 3 s. */
#define FLUSH_INTERVAL (1500 * NS_PER_MS)
#define PRUNE_INTERVAL (30 * NS_PER_S)
#define OPENING_PATIENCE (2 * NS_PER_S)
#define ANSWER_PATIENCE (4 * NS_PER_S)

struct history {
    /* The loop's. */
    ph_loop *loop;
    size_t waiting_bytes;
    struct list questions; /* not yet answered, oldest first */
    uint64_t opening_since, flushed_at, flushing_since;
    int64_t last_stall_id;
    struct history_status status;
    bool stopped;

    /* The pool thread's. */
    struct database *db;
    struct rollup *rollup;
    struct run run;
    int64_t sampled_until;
    struct interval skipped; /* the latest time that the samples leapt over */
    uint64_t pruned_at;

    sem_t closed;
};

struct history_job {
    struct history *history;
    void (*work)(struct history_job *job);
    void (*done)(struct history_job *job); /* optional */
    history_writer *write;
    size_t size;
    _Alignas(max_align_t) char data[];
};

struct history *history_new(ph_loop *loop, size_t worker_count, int64_t started)
{
    struct history *history = calloc(1, sizeof *history);
    if (!history)
        return NULL;
    history->loop = loop;
    list_init(&history->questions);
    sem_init(&history->closed, 0, 0);
    history->run = (struct run){started, started, false, worker_count};
    history->sampled_until = started;
    history->db = db_new();
    history->rollup = rollup_new(worker_count);
    if (!history->db || !history->rollup) {
        history_free(history);
        return NULL;
    }
    history->db->live_run = started;
    run_write(history->db, &history->run);
    return history;
}

void history_free(struct history *history)
{
    if (!history)
        return;
    db_free(history->db);
    rollup_free(history->rollup);
    sem_destroy(&history->closed);
    free(history);
}

/* Returns NULL without memory, or if too much is waiting. Small jobs have some room of their own.
 */
static struct history_job *job_new(struct history *history, void (*work)(struct history_job *),
                                   size_t size)
{
    size_t limit = size > sizeof(struct sample) ? WAITING_BYTES_MAX : 2 * WAITING_BYTES_MAX;
    bool has_room = history->waiting_bytes < limit && !history->stopped;
    struct history_job *job = has_room ? malloc(sizeof *job + size) : NULL;
    if (job)
        *job = (struct history_job){.history = history, .work = work, .size = size};
    return job;
}

static void run_job(void *arg)
{
    struct history_job *job = arg;
    job->work(job);
}

static void finish_job(int error, void *arg)
{
    struct history_job *job = arg;
    (void)error;
    job->history->waiting_bytes -= sizeof *job + job->size;
    if (job->done)
        job->done(job);
    free(job);
}

/* Takes the job, which may be NULL. Returns whether it will run. */
static bool submit(struct history_job *job)
{
    if (!job || ph_work_submit(job->history->loop, "history", run_job, finish_job, job, NULL) < 0) {
        free(job);
        return false;
    }
    job->history->waiting_bytes += sizeof *job + job->size;
    return true;
}

struct flush_result {
    struct history_status status;
    int64_t last_stall_id;
};

static void flush(struct history_job *job)
{
    struct history *history = job->history;
    struct database *db = history->db;
    db_flush(db);
    if (clock_now() - history->pruned_at >= PRUNE_INTERVAL) {
        /* A clock that is set far ahead by mistake has an hour to be put right. */
        bool has_leapt = history->sampled_until - history->skipped.until < MS_PER_HOUR;
        db_prune(db, has_leapt ? history->skipped.since : history->sampled_until);
        history->pruned_at = clock_now();
    }
    *(struct flush_result *)job->data = (struct flush_result){
        {db->folder != NULL, db->file_ok, db_bytes(db, db->attached ? "file" : "main")},
        stall_rows_last_id(db),
    };
}

static void note_flushed(struct history_job *job)
{
    struct history *history = job->history;
    const struct flush_result *result = (void *)job->data;
    history->status = result->status;
    history->last_stall_id = later(history->last_stall_id, result->last_stall_id);
    history->flushing_since = 0;
    if (result->status.wants_file)
        history->opening_since = 0;
}

void history_flush(struct history *history)
{
    struct history_job *job = job_new(history, flush, sizeof(struct flush_result));
    if (job)
        job->done = note_flushed;
    history->flushed_at = clock_now();
    if (submit(job) && !history->flushing_since)
        history->flushing_since = history->flushed_at;
}

static void call_writer(struct history_job *job)
{
    job->write(job->history->db, job->data);
}

void history_write(struct history *history, history_writer *write, const void *data, size_t size)
{
    struct history_job *job = job_new(history, call_writer, size);
    if (job) {
        job->write = write;
        memcpy(job->data, data, size);
    }
    submit(job);
}

static void open_folder(struct database *db, const void *folder)
{
    db_use_folder(db, folder);
}

void history_use_folder(struct history *history, const char *folder)
{
    history->opening_since = clock_now();
    history->status.wants_file = true;
    history_write(history, open_folder, folder, strlen(folder) + 1);
    history_flush(history);
}

bool history_is_opening(const struct history *history)
{
    return history->opening_since && clock_now() - history->opening_since < OPENING_PATIENCE;
}

int64_t history_take_stall_id(struct history *history)
{
    /* Without the file's last id, the time is one that it cannot have reached. */
    if (history->status.wants_file && !history->status.file_ok && history->last_stall_id == 0)
        history->last_stall_id = wall_clock_ms();
    return ++history->last_stall_id;
}

struct sample_job {
    bool has_details;
    size_t sample_count;
    struct sample samples[]; /* the total, and then any workers; after them, any details */
};

/* Samples were dropped, the machine slept or the clock was set. Time that was leapt over is not on
 * record, unless the clock goes back to it. */
static void note_leap(struct history *history, int64_t to)
{
    struct interval *skipped = &history->skipped;
    if (to > history->sampled_until) {
        *skipped = (struct interval){history->sampled_until, to};
    } else {
        skipped->until = earlier(skipped->until, later(to, skipped->since));
        history->run.until = history->run.since;
    }
    if (skipped->until)
        db_run(history->db, "INSERT OR REPLACE INTO main.dropped VALUES (?,?,?)", "tii",
               DROPPED_EVERYTHING, skipped->since, skipped->until);
}

static void write_sample(struct history_job *job)
{
    struct history *history = job->history;
    const struct sample_job *data = (void *)job->data;
    const struct sample *total = &data->samples[0];
    if (total->since != history->sampled_until)
        note_leap(history, total->since);
    history->sampled_until = total->until;
    rollup_add(history->rollup, history->db, total, total + 1,
               data->has_details ? (const void *)(total + data->sample_count) : NULL);
    history->run.until = later(history->run.until, total->until);
    run_write(history->db, &history->run);
}

struct question_job {
    struct list node;
    uint64_t asked_at;
    history_reply_fn *reply;
    void *arg;
    atomic_bool given_up;

    answer_fn *answer;
    struct history_question question;
    int status;
    struct buffer body;
    struct error error;
};

static void give_up_on_questions(struct history *history, uint64_t patience, const char *problem)
{
    list_each (node, &history->questions) {
        struct question_job *asked = container_of(node, struct question_job, node);
        if (clock_now() - asked->asked_at < patience)
            return;
        list_remove(node);
        asked->given_up = true;
        asked->reply(-ETIMEDOUT, NULL, problem, asked->arg);
    }
}

void history_add_sample(struct history *history, const struct sample *total,
                        const struct sample *workers, const struct details *details)
{
    size_t count = history->run.workers > 1 ? 1 + history->run.workers : 1;
    struct history_job *job = job_new(history, write_sample,
                                      sizeof(struct sample_job) + count * sizeof *total +
                                          (details ? sizeof *details : 0));
    if (job) {
        struct sample_job *data = (void *)job->data;
        *data = (struct sample_job){details != NULL, count};
        data->samples[0] = *total;
        memcpy(&data->samples[1], workers, (count - 1) * sizeof *workers);
        if (details)
            memcpy(&data->samples[count], details, sizeof *details);
    }
    submit(job);
    if (!history->flushing_since && clock_now() - history->flushed_at >= FLUSH_INTERVAL)
        history_flush(history);
    give_up_on_questions(history, ANSWER_PATIENCE, "the history's file is not answering");
}

struct event_job {
    struct run *run;
    int64_t time;
    char event[DETAIL_TEXT_MAX], detail[DETAIL_TEXT_MAX];
};

static void write_event(struct database *db, const void *data)
{
    const struct event_job *event = data;
    event_write(db, event->time, event->event, text_or_null(event->detail));
    event->run->until = later(event->run->until, event->time + 1);
    run_write(db, event->run);
}

void history_add_event(struct history *history, const char *event, const char *detail)
{
    struct event_job data = {.run = &history->run, .time = wall_clock_ms()};
    detail_text(data.event, event);
    detail_text(data.detail, detail);
    history_write(history, write_event, &data, sizeof data);
}

static void end_run(struct history_job *job)
{
    struct history *history = job->history;
    rollup_finish(history->rollup, history->db);
    history->run.stopped = true;
    run_write(history->db, &history->run);
    history->db->next_attempt = 0;
    db_flush(history->db);
    db_free(history->db); /* here, because closing the file writes to it */
    history->db = NULL;
    sem_post(&history->closed);
}

void history_stop(struct history *history)
{
    give_up_on_questions(history, 0, "the server is stopping");
    submit(job_new(history, end_run, 0));
    history->stopped = true;
}

void history_await_stop(struct history *history, uint64_t patience)
{
    struct timespec deadline = ns_timespec(clock_read(CLOCK_REALTIME) + patience);
    while (sem_timedwait(&history->closed, &deadline) < 0 && errno == EINTR)
        continue;
}

static void answer_question(struct history_job *job)
{
    struct question_job *asked = (void *)job->data;
    struct database *db = job->history->db;
    db_check(db, &asked->error);
    /* Once more if the file turned out to be damaged: what is in memory can still be told. */
    for (bool had_file = true; had_file && !asked->given_up;) {
        had_file = db->attached;
        asked->body.length = 0;
        asked->status = asked->answer(db, &asked->question, &asked->body);
        if (asked->status == -ENOMEM)
            error_set(&asked->error, 0, "out of memory");
        if (db_check(db, &asked->error))
            asked->status = -EIO;
        if (asked->status != -EIO || db->attached)
            return;
    }
}

static void deliver_answer(struct history_job *job)
{
    struct question_job *asked = (void *)job->data;
    if (!asked->given_up) {
        list_remove(&asked->node);
        asked->reply(asked->status, &asked->body, asked->error.text, asked->arg);
    }
    buffer_free(&asked->body);
}

void history_ask(struct history *history, answer_fn *answer,
                 const struct history_question *question, history_reply_fn *reply, void *arg)
{
    struct history_job *job = job_new(history, answer_question, sizeof(struct question_job));
    struct question_job *asked = job ? (void *)job->data : NULL;
    if (job) {
        job->done = deliver_answer;
        *asked = (struct question_job){.asked_at = clock_now(),
                                       .reply = reply,
                                       .arg = arg,
                                       .answer = answer,
                                       .question = *question};
    }
    if (submit(job))
        list_append(&history->questions, &asked->node);
    else
        reply(-EBUSY, NULL, "the history has too much waiting for its file", arg);
}

struct history_status history_status(const struct history *history)
{
    struct history_status status = history->status;
    if (history->flushing_since && clock_now() - history->flushing_since > ANSWER_PATIENCE)
        status.file_ok = false;
    return status;
}
