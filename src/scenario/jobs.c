/* The verbs that use the pool. A job that has started gives up soon after its run ends. */
#include "files/disk/open.h"
#include "loop/read_file.h"
#include "scenario/model.h"
#include "scenario/races.h"

#include <errno.h>
#include <limits.h>
#include <sys/mman.h>
#include <unistd.h>

#define NAP (20 * NS_PER_MS)

enum { UNFINISHED_SCANNED = 16 };

struct pool_job {
    struct handle handle;
    struct job job;
    struct list node; /* among the run's jobs, until it is seen to have finished */
    atomic_bool cancelled, finished;
    bool delayed, opened;
    uint64_t queued_at;
    size_t length, trips;
    int error;
};

static bool reads_file(const struct pool_job *work)
{
    return work->handle.statement->verb == VERB_READ_FILE;
}

static void sleep_on_pool(const struct pool_job *work, uint64_t ms)
{
    uint64_t end = clock_now() + ms * NS_PER_MS;
    for (uint64_t now; (now = clock_now()) < end && !atomic_load(&work->cancelled);) {
        struct timespec until = ns_timespec(end - now < NAP ? end : now + NAP);
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
    }
}

/* A scenario may come from a pipe or a request, so its own file is made from its text. */
static int open_own_source(const struct program *program)
{
    int fd = memfd_create("scenario", MFD_CLOEXEC);
    if (fd < 0)
        return -errno;
    ssize_t written = pwrite(fd, program->source, program->source_length, 0);
    if (written == (ssize_t)program->source_length)
        return fd;
    int err = written < 0 ? -errno : -ENOSPC;
    close(fd);
    return err;
}

/* Returns a descriptor or -errno. */
static int open_file(const struct run *run, struct span name)
{
    if (span_equals(name, OWN_SOURCE))
        return open_own_source(run->program);
    char path[PATH_MAX];
    if (name.length >= sizeof path)
        return -ENAMETOOLONG;
    *put_span(path, name) = '\0';
    int directory =
        (int)TEMP_FAILURE_RETRY(open(run->options.directory, O_PATH | O_DIRECTORY | O_CLOEXEC));
    if (directory < 0)
        return -errno;
    int fd = run->live ? disk_open(directory, path, 0)
                       : (int)TEMP_FAILURE_RETRY(openat(directory, path, READ_FILE_FLAGS));
    if (fd < 0 && !run->live)
        fd = -errno;
    close(directory);
    return fd;
}

/* A block cannot see the content, so none is kept, however large the file. */
static int count_chunk(struct span chunk, void *arg)
{
    struct pool_job *work = arg;
    work->length += chunk.length;
    return atomic_load(&work->cancelled) ? -ECANCELED : 0;
}

/* Node 10 makes a trip to open the file, one to stat it, one for each read, and one to close it. */
static size_t trips_needed(const struct pool_job *work)
{
    size_t per_trip = work->handle.run->model->bytes_per_trip;
    if (!per_trip || !work->opened)
        return 1;
    return 3 + (work->length ? (work->length + per_trip - 1) / per_trip : 1);
}

/* The first trip does all the work. Any others only take their turns. */
static void work_on_pool(struct job *job)
{
    struct pool_job *work = container_of(job, struct pool_job, job);
    if (work->trips++ == 0) {
        sleep_on_pool(work, work->handle.statement->ms + (work->delayed ? RACE_DELAY_MS : 0U));
        if (reads_file(work)) {
            int fd = open_file(work->handle.run, work->handle.statement->text);
            work->opened = fd >= 0;
            work->error = fd < 0 ? fd : read_and_close(fd, count_chunk, work);
        }
    }
    atomic_store(&work->finished, work->trips == trips_needed(work));
}

void notice_finished_jobs(struct run *run)
{
    size_t unfinished = 0;
    list_each (node, &run->jobs) {
        struct pool_job *work = container_of(node, struct pool_job, node);
        if (atomic_load(&work->finished)) {
            list_remove(node);
            entry_move(run, &work->handle.entry, IN_POLL);
        } else if (++unfinished == UNFINISHED_SCANNED) {
            break;
        }
    }
}

static const char *read_failure(int error)
{
    if (error == -EXDEV)
        return "outside the root";
    return error == -EINVAL ? "not a regular file" : strerror(-error);
}

static void explain_job(struct run *run, const struct pool_job *work)
{
    uint64_t took = work->job.finished_at - work->queued_at;
    if (work->error)
        note_step(run, STEP_POOL, took, "failed after %.1f ms on the pool: %s", in_ms(took),
                  read_failure(work->error));
    else if (reads_file(work))
        note_step(run, STEP_POOL, took, "read %zu bytes in %.1f ms on the pool", work->length,
                  in_ms(took));
    else
        note_step(run, STEP_POOL, took, "took %.1f ms on the pool", in_ms(took));
}

static void end_job(struct pool_job *work)
{
    list_remove(&work->node);
    handle_set_active(&work->handle, false);
}

static task_fn finish_trip;

static void start_trip(struct pool_job *work)
{
    struct run *run = work->handle.run;
    const char *name = reads_file(work) ? "scenario readFile" : "scenario queueWork";
    if (!run_check(run, job_submit(run->loop, &work->job, name, work_on_pool, finish_trip)))
        end_job(work);
}

static void finish_trip(struct task *task)
{
    struct pool_job *work = container_of(task, struct pool_job, job.done);
    struct handle *handle = &work->handle;
    struct run *run = handle->run;
    if (!atomic_load(&work->finished) && !run->stopped) {
        start_trip(work);
        return;
    }
    record_phase(run, "poll");
    entry_move(run, &handle->entry, IN_POLL);
    if (enter_callback(run, &handle->entry)) {
        explain_job(run, work);
        execute_block(run, handle->statement, NULL);
        leave_callback(run);
    }
    end_job(work);
}

static void cancel_job(struct handle *handle)
{
    struct pool_job *work = container_of(handle, struct pool_job, handle);
    atomic_store(&work->cancelled, true);
    if (job_cancel(handle->run->loop, &work->job))
        end_job(work);
}

void verb_pool_job(struct run *run, const struct statement *statement, struct scope *scope)
{
    (void)scope;
    static const struct handle_ops ops = {.cancel = cancel_job};
    struct pool_job *work = handle_new(run, statement, sizeof *work, &ops);
    if (!work)
        return;
    list_append(&run->jobs, &work->node);
    entry_queue(run, &work->handle.entry, IN_POOL, statement, statement->ms, 0);
    work->delayed = race_before_job(run, &work->handle.entry);
    work->queued_at = clock_now();
    start_trip(work);
}
