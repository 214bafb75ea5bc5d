/* A loop's thread pool. Threads start when first needed, and take jobs in order. */
#include "loop/loop.h"

#include "base/thread.h"

#include <errno.h>
#include <stdlib.h>

static struct job *job_of(struct task *task)
{
    return container_of(task, struct job, done);
}

/* One thread is woken at a time, and wakes the next if it leaves jobs behind. So a burst costs the
 * loop one system call, and quick jobs do not rouse every thread. */
static void unlock_and_wake(struct pool *pool)
{
    bool wake = pool->sleepers > 0 && !pool->waking && !list_empty(&pool->queue);
    if (wake) {
        pool->sleepers--;
        pool->waking = true;
    }
    pthread_mutex_unlock(&pool->lock);
    if (wake)
        sem_post(&pool->wake_ups);
}

static void sleep_unlocked(struct pool *pool)
{
    pool->sleepers++;
    pthread_mutex_unlock(&pool->lock);
    while (sem_wait(&pool->wake_ups) < 0 && errno == EINTR)
        continue;
    pthread_mutex_lock(&pool->lock);
    pool->waking = false;
}

/* Returns NULL when the pool stops. */
static struct job *take_job(struct pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    while (!pool->stopping && list_empty(&pool->queue))
        sleep_unlocked(pool);
    struct job *job = NULL;
    if (!pool->stopping) {
        job = job_of(task_of(list_shift(&pool->queue)));
        job->taken = true;
    }
    unlock_and_wake(pool);
    return job;
}

static void *run_thread(void *arg)
{
    ph_loop *loop = arg;
    pthread_mutex_lock(&loop->pool.lock);
    unsigned number = loop->pool.numbered++;
    pthread_mutex_unlock(&loop->pool.lock);
    for (struct job *job; (job = take_job(&loop->pool));) {
        job->thread = number;
        job->started_at = clock_now();
        job->work(job);
        job->finished_at = clock_now();
        task_post(loop, &job->done);
    }
    return NULL;
}

static void add_thread(ph_loop *loop)
{
    struct pool *pool = &loop->pool;
    if (!pool->threads && !(pool->threads = calloc(pool->thread_limit, sizeof *pool->threads)))
        return;
    if (thread_start(&pool->threads[pool->thread_count], "phased pool", run_thread, loop) == 0)
        pool->thread_count++;
}

static void finish_job(struct task *task)
{
    struct job *job = job_of(task);
    job->loop->pool.unfinished--;
    job->loop->refs--;
    meter_job_finished(
        job->loop->meter, task->name,
        &(struct job_times){job->queued_at, job->started_at, job->finished_at, job->thread});
    job->on_done(task);
}

int job_submit(ph_loop *loop, struct job *job, const char *name, void (*work)(struct job *),
               task_fn *done)
{
    struct pool *pool = &loop->pool;
    if (pool->thread_count <= pool->unfinished && pool->thread_count < pool->thread_limit)
        add_thread(loop);
    if (pool->thread_count == 0)
        return -EAGAIN;
    *job = (struct job){.work = work, .on_done = done, .loop = loop, .queued_at = clock_now()};
    task_init(&job->done, name, finish_job);
    pool->unfinished++;
    loop->refs++;
    meter_job_submitted(loop->meter);

    pthread_mutex_lock(&pool->lock);
    list_append(&pool->queue, &job->done.node);
    unlock_and_wake(pool);
    return 0;
}

bool job_cancel(ph_loop *loop, struct job *job)
{
    struct pool *pool = &loop->pool;
    pthread_mutex_lock(&pool->lock);
    bool waiting = !job->taken;
    if (waiting)
        task_cancel(&job->done);
    pthread_mutex_unlock(&pool->lock);
    if (waiting) {
        pool->unfinished--;
        loop->refs--;
        meter_job_cancelled(loop->meter);
    }
    return waiting;
}

unsigned pool_size(const ph_loop *loop)
{
    return loop->pool.thread_limit;
}

size_t pool_backlog(const ph_loop *loop)
{
    const struct pool *pool = &loop->pool;
    return pool->unfinished > pool->thread_limit ? pool->unfinished - pool->thread_limit : 0;
}

struct pool_load loop_pool_load(const ph_loop *loop)
{
    uint64_t threads = loop->pool.thread_limit;
    uint64_t jobs = counter_get(&loop->meter->jobs);
    uint64_t running = jobs < threads ? jobs : threads;
    return (struct pool_load){threads, running, jobs - running};
}

void pool_init(struct pool *pool, unsigned thread_limit)
{
    pthread_mutex_init(&pool->lock, NULL);
    sem_init(&pool->wake_ups, 0, 0);
    list_init(&pool->queue);
    pool->thread_limit = thread_limit;
}

void pool_destroy(struct pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    pool->stopping = true;
    pthread_mutex_unlock(&pool->lock);
    for (unsigned i = 0; i < pool->thread_count; i++)
        sem_post(&pool->wake_ups);
    for (unsigned i = 0; i < pool->thread_count; i++)
        pthread_join(pool->threads[i], NULL);
    free(pool->threads);
    sem_destroy(&pool->wake_ups);
    pthread_mutex_destroy(&pool->lock);
}

bool job_discard(struct task *task)
{
    if (task->run != finish_job || !job_of(task)->discard)
        return false;
    job_of(task)->discard(job_of(task));
    return true;
}
