/* Readiness from libevent. Its callbacks only record: the loop runs the work, in its own phase. */
#include "loop/loop.h"

#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

/* One wait reports at most 32 events at first, and twice as many after each that was full. So the
 * events of a long gap may be spread over this many passes. */
enum { LATE_PASSES = 8 };

#define LONG_GAP (2 * NS_PER_MS)
#define VERY_LONG_GAP (10 * NS_PER_MS)

static void take_posts(evutil_socket_t fd, short events, void *arg)
{
    (void)fd, (void)events;
    ph_loop *loop = arg;
    pthread_mutex_lock(&loop->poller.lock);
    list_append_all(&loop->queues[QUEUE_POLL], &loop->poller.posted);
    pthread_mutex_unlock(&loop->poller.lock);
}

void task_post(ph_loop *loop, struct task *task)
{
    struct poller *poller = &loop->poller;
    pthread_mutex_lock(&poller->lock);
    bool first = list_empty(&poller->posted);
    list_append(&poller->posted, &task->node);
    if (first)
        poller->wakers++;
    pthread_mutex_unlock(&poller->lock);
    if (!first)
        return;
    /* Outside the lock, or the loop that this wakes would at once wait for it. */
    while (eventfd_write(poller->wake_fd, 1) < 0 && errno == EINTR)
        continue;
    poller->wakers--;
}

static void note_alarm(evutil_socket_t fd, short events, void *arg)
{
    (void)fd, (void)events;
    ((ph_loop *)arg)->poller.alarm_at = NEVER;
}

/* Edge-triggered, so that neither descriptor ever has to be read. */
static int add_own_event(ph_loop *loop, struct event *event, int fd, event_callback_fn record)
{
    event_assign(event, loop->poller.base, fd, EV_READ | EV_ET | EV_PERSIST, record, loop);
    return event_add(event, NULL);
}

/* Set while this thread makes a base. */
static _Thread_local jmp_buf *escape;

static void leave_libevent(int exit_status)
{
    (void)exit_status;
    if (escape)
        longjmp(*escape, 1);
}

static struct event_base *new_base_or_null(const struct event_config *config)
{
    jmp_buf here;
    if (setjmp(here)) {
        escape = NULL;
        errno = EMFILE;
        return NULL;
    }
    escape = &here;
    struct event_base *base = event_base_new_with_config(config);
    escape = NULL;
    return base;
}

/* Without descriptors for its signal pipe, libevent ends the process. It cannot be told to do
 * without the pipe, so the only way on is to jump out, abandoning the half-made base. */
static int new_base(const struct event_config *config, struct event_base **base)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    event_set_fatal_callback(leave_libevent);
    *base = new_base_or_null(config);
    int err = errno == EMFILE || errno == ENFILE ? -EMFILE : -ENOMEM;
    event_set_fatal_callback(NULL);
    pthread_mutex_unlock(&lock);
    return *base ? 0 : err;
}

/* So that a base is abandoned only if another thread takes the last descriptors just then. */
static int check_room_for_base(int any_fd)
{
    int spare[3];
    size_t count = 0;
    while (count < COUNT_OF(spare) && (spare[count] = fcntl(any_fd, F_DUPFD_CLOEXEC, 0)) >= 0)
        count++;
    int err = count < COUNT_OF(spare) ? -errno : 0;
    while (count > 0)
        close(spare[--count]);
    return err;
}

static int make_base(struct poller *poller)
{
    struct event_config *config = event_config_new();
    if (!config)
        return -ENOMEM;
    event_config_require_features(config, EV_FEATURE_ET | EV_FEATURE_EARLY_CLOSE);
    event_config_set_flag(config, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_IGNORE_ENV);
    int err = check_room_for_base(poller->wake_fd);
    if (!err)
        err = new_base(config, &poller->base);
    event_config_free(config);
    return err;
}

int poller_init(ph_loop *loop)
{
    struct poller *poller = &loop->poller;
    pthread_mutex_init(&poller->lock, NULL);
    list_init(&poller->posted);
    poller->alarm_at = NEVER;
    poller->wake_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    /* libevent's own timers use the coarse clock, whose error would be reported as lag. */
    poller->alarm_fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    if (poller->wake_fd < 0 || poller->alarm_fd < 0)
        return -errno;
    int err = make_base(poller);
    if (err)
        return err;
    if (add_own_event(loop, &poller->wake, poller->wake_fd, take_posts) < 0 ||
        add_own_event(loop, &poller->alarm, poller->alarm_fd, note_alarm) < 0)
        return -ENOMEM;
    return 0;
}

void poller_destroy(struct poller *poller)
{
    /* A task can run before its poster has written, and a closed descriptor's number is reused. */
    while (poller->wakers > 0)
        usleep(100);
    if (poller->base)
        event_base_free(poller->base);
    if (poller->wake_fd >= 0)
        close(poller->wake_fd);
    if (poller->alarm_fd >= 0)
        close(poller->alarm_fd);
    pthread_mutex_destroy(&poller->lock);
}

static void set_alarm(struct poller *poller, uint64_t deadline)
{
    if (deadline == poller->alarm_at)
        return;
    struct itimerspec when = {.it_value = ns_timespec(deadline == NEVER ? 0 : deadline)};
    timerfd_settime(poller->alarm_fd, TFD_TIMER_ABSTIME, &when, NULL);
    poller->alarm_at = deadline;
}

/* What ends a sleep has only just arrived. Without one, events came at any time in the turn. */
static void note_look(struct poller *poller, uint64_t began, uint64_t now)
{
    poller->looked_before = poller->looked_at;
    poller->looked_at = now;
    uint64_t busy = began - poller->looked_before;
    poller->arrival_estimate = now - began > busy ? now : now - (now - poller->looked_before) / 2;
    if (now - poller->looked_before >= LONG_GAP) {
        poller->last_gap = (struct loop_gap){poller->looked_before, began, now};
        poller->late_passes = LATE_PASSES;
    } else if (poller->late_passes > 0) {
        poller->late_passes--;
    }
    if (now - poller->looked_before >= VERY_LONG_GAP)
        poller->very_late_passes = LATE_PASSES;
    else if (poller->very_late_passes > 0)
        poller->very_late_passes--;
}

bool loop_may_be_late(const ph_loop *loop)
{
    return loop->poller.late_passes > 0 || loop->now - loop->poller.looked_before >= LONG_GAP;
}

bool loop_may_be_very_late(const ph_loop *loop)
{
    const struct poller *poller = &loop->poller;
    return poller->very_late_passes > 0 || loop->now - poller->looked_before >= VERY_LONG_GAP;
}

uint64_t loop_arrival_estimate(const ph_loop *loop)
{
    return loop->poller.arrival_estimate;
}

const struct loop_gap *loop_last_gap(const ph_loop *loop)
{
    return &loop->poller.last_gap;
}

int poller_wait(ph_loop *loop, uint64_t deadline)
{
    uint64_t began = loop->now;
    bool sleeps = deadline > began;
    if (sleeps) {
        set_alarm(&loop->poller, deadline);
        atomic_store_explicit(&loop->busy_from, deadline, memory_order_relaxed);
        began = loop_update_clock(loop);
    }
    meter_wait_begin(loop->meter, began, sleeps ? deadline : 0);
    int result = event_base_loop(loop->poller.base, EVLOOP_ONCE | (sleeps ? 0 : EVLOOP_NONBLOCK));
    atomic_store_explicit(&loop->busy_from, loop_update_clock(loop), memory_order_relaxed);
    meter_wait_end(loop->meter, loop->now);
    note_look(&loop->poller, began, loop->now);
    return result < 0 ? -EIO : 0;
}

static void note_ready(evutil_socket_t fd, short events, void *arg)
{
    (void)fd;
    struct watcher *watcher = arg;
    watcher->ready = (short)(watcher->ready | events);
    if (watcher->on_ready)
        watcher->on_ready(watcher);
    else
        task_queue(watcher->loop, QUEUE_POLL, &watcher->task);
}

void watcher_init(struct watcher *watcher, ph_loop *loop, const char *name, task_fn *run)
{
    task_init(&watcher->task, name, run);
    watcher->loop = loop;
    watcher->on_ready = NULL;
    watcher->ready = 0;
    watcher->active = false;
}

int watcher_start(struct watcher *watcher, int fd, short events)
{
    if (watcher->active)
        event_del(&watcher->event);
    event_assign(&watcher->event, watcher->loop->poller.base, fd, (short)(events | EV_PERSIST),
                 note_ready, watcher);
    errno = ENOMEM;
    watcher->active = event_add(&watcher->event, NULL) == 0;
    return watcher->active ? 0 : -errno;
}

void watcher_stop(struct watcher *watcher)
{
    if (watcher->active)
        event_del(&watcher->event);
    watcher->active = false;
    task_cancel(&watcher->task);
}
