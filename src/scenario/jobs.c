/* The verbs that use the pool. A job that has started gives up soon after its run ends. */
#include "loop/read_file.h"
#include "scenario/machine.h"

#include <errno.h>
#include <limits.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NAP (20 * NS_PER_MS)

struct pool_job {
    struct handle handle;
    struct job job;
    atomic_bool cancelled;
    size_t length;
    int error;
};

static void sleep_on_pool(struct job *job)
{
    struct pool_job *work = container_of(job, struct pool_job, job);
    uint64_t end = clock_now() + work->handle.statement->ms * NS_PER_MS;
    for (uint64_t now; (now = clock_now()) < end && !atomic_load(&work->cancelled);) {
        struct timespec until = ns_timespec(end - now < NAP ? end : now + NAP);
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
    }
}

/* Returns a descriptor or -errno. */
static int open_file(const struct run *run, struct span name)
{
    char path[PATH_MAX];
    if (name.length >= sizeof path)
        return -ENAMETOOLONG;
    *put_span(path, name) = '\0';
    int directory =
        (int)TEMP_FAILURE_RETRY(open(run->options.directory, O_PATH | O_DIRECTORY | O_CLOEXEC));
    if (directory < 0)
        return -errno;
    struct open_how beneath = {.flags = READ_FILE_FLAGS,
                               .resolve = RESOLVE_BENEATH | RESOLVE_NO_MAGICLINKS};
    int fd = run->live ? (int)syscall(SYS_openat2, directory, path, &beneath, sizeof beneath)
                       : (int)TEMP_FAILURE_RETRY(openat(directory, path, READ_FILE_FLAGS));
    if (fd < 0)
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

static void read_on_pool(struct job *job)
{
    struct pool_job *work = container_of(job, struct pool_job, job);
    int fd = open_file(work->handle.run, work->handle.statement->text);
    work->error = fd < 0 ? fd : read_and_close(fd, count_chunk, work);
}

static const char *read_failure(int error)
{
    if (error == -EXDEV)
        return "outside the root";
    return error == -EINVAL ? "not a regular file" : strerror(-error);
}

static void explain_job(struct run *run, const struct pool_job *work)
{
    uint64_t took = work->job.finished_at - work->job.queued_at;
    if (work->error)
        note_step(run, STEP_POOL, took, "failed after %.1f ms on the pool: %s", in_ms(took),
                  read_failure(work->error));
    else if (work->handle.statement->verb == VERB_READ_FILE)
        note_step(run, STEP_POOL, took, "read %zu bytes in %.1f ms on the pool", work->length,
                  in_ms(took));
    else
        note_step(run, STEP_POOL, took, "took %.1f ms on the pool", in_ms(took));
}

static void finish_job(struct task *task)
{
    struct pool_job *work = container_of(task, struct pool_job, job.done);
    struct handle *handle = &work->handle;
    if (enter_callback(handle->run, handle->statement)) {
        explain_job(handle->run, work);
        execute_block(handle->run, handle->statement, NULL);
    }
    handle_set_active(handle, false);
}

static void cancel_job(struct handle *handle)
{
    struct pool_job *work = container_of(handle, struct pool_job, handle);
    atomic_store(&work->cancelled, true);
    if (job_cancel(handle->run->loop, &work->job))
        handle_set_active(handle, false);
}

void verb_pool_job(struct run *run, const struct statement *statement, struct scope *scope)
{
    (void)scope;
    static const struct handle_ops ops = {.cancel = cancel_job};
    struct pool_job *work = handle_new(run, statement, sizeof *work, &ops);
    if (!work)
        return;
    bool reads = statement->verb == VERB_READ_FILE;
    int err = job_submit(run->loop, &work->job, reads ? "scenario readFile" : "scenario queueWork",
                         reads ? read_on_pool : sleep_on_pool, finish_job);
    if (!run_check(run, err))
        handle_set_active(&work->handle, false);
}
