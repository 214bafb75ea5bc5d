#include "files/compress/queue.h"

#include "base/bounds.h"
#include "base/clock.h"
#include "base/thread.h"

#include <errno.h>
#include <sys/resource.h>
#include <unistd.h>

enum { NICENESS = 5 };

#define CPU_SHARE 0.125 /* for each of the two budgets */
#define BURST (500 * NS_PER_MS)
/* For each CPU of a quota. Both budgets together then take under half of a 100 ms period. */
#define QUOTA_BURST (10 * NS_PER_MS)
#define LINGER NS_PER_S

/* A token bucket of CPU time. */
struct budget {
    double credit;
    uint64_t filled_at;
};

struct queue {
    struct list jobs;
    pthread_cond_t has_work;
    size_t length; /* this and `bytes` count the running job too */
    uint64_t bytes;
    bool has_thread;
};

/* A job in memory holds a copy of its input, and one for a file holds descriptors. */
static const struct {
    size_t length;
    uint64_t bytes;
} capacities[WORK_QUEUE_COUNT] = {
    [WORK_SMALL] = {512, 8 << 20},
    [WORK_LARGE] = {8, 32 << 20},
    [WORK_SLOW] = {2, 32 << 20},
    [WORK_BACKGROUND] = {4096, UINT64_MAX},
};

#define QUEUE_INIT(index)                                                                          \
    [index] = {.jobs = {&queues[index].jobs, &queues[index].jobs},                                 \
               .has_work = PTHREAD_COND_INITIALIZER}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards all that follows */
static struct queue queues[WORK_QUEUE_COUNT] = {QUEUE_INIT(WORK_SMALL), QUEUE_INIT(WORK_LARGE),
                                                QUEUE_INIT(WORK_SLOW), QUEUE_INIT(WORK_BACKGROUND)};
static struct budget visitors, background;
static double rate = CPU_SHARE, burst = BURST;
static uint64_t cpu_ns, span_count;
static struct compress_span recent[COMPRESS_SPANS_MAX];

void queues_configure(const struct compress_limits *limits)
{
    pthread_mutex_lock(&lock);
    rate = limits->cpus * CPU_SHARE;
    burst = limits->has_quota ? limits->cpus * QUOTA_BURST : BURST;
    pthread_mutex_unlock(&lock);
}

static struct budget *refill(enum work_queue queue)
{
    struct budget *budget = queue == WORK_BACKGROUND ? &background : &visitors;
    uint64_t now = clock_now();
    budget->credit += (double)(now - budget->filled_at) * rate;
    budget->filled_at = now;
    if (budget->credit > burst)
        budget->credit = burst;
    return budget;
}

bool queue_admits(enum work_queue queue, uint64_t size)
{
    pthread_mutex_lock(&lock);
    const struct queue *own = &queues[queue];
    bool fits = own->length == 0 || (own->length < capacities[queue].length &&
                                     own->bytes + size <= capacities[queue].bytes);
    /* Work is refused well before it would be paced, so that only a large job ever is. */
    bool admits = fits && (queue == WORK_BACKGROUND || refill(queue)->credit > burst / 2);
    pthread_mutex_unlock(&lock);
    return admits;
}

bool queue_is_overdrawn(const struct compress_job *job)
{
    pthread_mutex_lock(&lock);
    bool overdrawn = refill(job->queue)->credit < 0;
    pthread_mutex_unlock(&lock);
    return overdrawn;
}

/* Returns how long the budget needs to get back to zero. */
static uint64_t charge(struct compress_job *job)
{
    uint64_t cpu = clock_read(CLOCK_THREAD_CPUTIME_ID);
    pthread_mutex_lock(&lock);
    struct budget *budget = refill(job->queue);
    budget->credit -= (double)(cpu - job->charged_cpu);
    cpu_ns += cpu - job->charged_cpu;
    job->charged_cpu = cpu;
    uint64_t pause = budget->credit < 0 ? (uint64_t)(-budget->credit / rate) : 0;
    pthread_mutex_unlock(&lock);
    return pause;
}

void queue_pace(struct compress_job *job)
{
    struct timespec pause = ns_timespec(charge(job));
    if (pause.tv_sec || pause.tv_nsec)
        nanosleep(&pause, NULL);
}

/* Returns NULL when the thread is to end. */
static struct compress_job *take_job(struct queue *queue)
{
    struct timespec until = ns_timespec(clock_now() + LINGER);
    pthread_mutex_lock(&lock);
    while (list_empty(&queue->jobs) &&
           pthread_cond_clockwait(&queue->has_work, &lock, CLOCK_MONOTONIC, &until) != ETIMEDOUT)
        continue;
    struct list *node = list_shift(&queue->jobs);
    queue->has_thread = node != NULL;
    pthread_mutex_unlock(&lock);
    return node ? container_of(node, struct compress_job, node) : NULL;
}

static void run_job(struct queue *queue, struct compress_job *job)
{
    uint64_t start = clock_now();
    job->charged_cpu = clock_read(CLOCK_THREAD_CPUTIME_ID);
    job->run(job);
    charge(job);
    pthread_mutex_lock(&lock);
    queue->length--;
    queue->bytes -= job->size;
    recent[span_count++ % COMPRESS_SPANS_MAX] =
        (struct compress_span){start, clock_now() - start, job->name, job->queue};
    pthread_mutex_unlock(&lock);
    job->release(job);
}

static void *run_queue(void *arg)
{
    /* On Linux this is the thread's alone. Where it is refused, the budgets still hold. */
    id_t self = (id_t)gettid();
    setpriority(PRIO_PROCESS, self, getpriority(PRIO_PROCESS, self) + NICENESS);
    for (struct compress_job *job; (job = take_job(arg));)
        run_job(arg, job);
    return NULL;
}

int queue_submit(struct compress_job *job)
{
    struct queue *queue = &queues[job->queue];
    pthread_mutex_lock(&lock);
    pthread_t thread;
    int err = queue->has_thread ? 0 : thread_start(&thread, "phased compress", run_queue, queue);
    if (!err) {
        if (!queue->has_thread)
            pthread_detach(thread); /* a mount that hangs must not keep the process from ending */
        queue->has_thread = true;
        queue->length++;
        queue->bytes += job->size;
        list_append(&queue->jobs, &job->node);
    }
    pthread_mutex_unlock(&lock);
    pthread_cond_signal(&queue->has_work);
    return err;
}

uint64_t queues_cpu_ns(void)
{
    pthread_mutex_lock(&lock);
    uint64_t total = cpu_ns;
    pthread_mutex_unlock(&lock);
    return total;
}

size_t compress_spans(struct compress_span spans[COMPRESS_SPANS_MAX])
{
    pthread_mutex_lock(&lock);
    size_t count = smaller(span_count, COMPRESS_SPANS_MAX);
    for (size_t i = 0; i < count; i++)
        spans[i] = recent[(span_count - count + i) % COMPRESS_SPANS_MAX];
    pthread_mutex_unlock(&lock);
    return count;
}
