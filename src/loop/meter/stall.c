/* A stall is a time, past a threshold, in which the loop could not look at its events.
 *
 * Most are a long turn, which is judged when it ends: the meter's accounts give the phase and the
 * callback, and the scheduler's give the cause. The other kind is a sleep that should have ended
 * sooner, because the thread was frozen or got no CPU. That shows only afterwards, in the arrival
 * times of the events that follow, so every long sleep stays a suspect for a few turns. */
#include "loop/meter/meter.h"

#include "base/bounds.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    /* The baseline costs two system calls, so it may be this fraction of the threshold old. */
    BASELINE_AGE_DIVISOR = 8,
    /* A request behind a new connection or a handshake is read some turns after the sleep. */
    SUSPECT_TURNS = 8,
    /* A request is blamed for a stall if its callback took this fraction of it. */
    CULPRIT_DIVISOR = 4,
};

void stall_watch_init(struct stall_watch *watch)
{
    counter_set(&watch->threshold, STALL_THRESHOLD_MS * NS_PER_MS);
    watch->schedstat_fd = -1;
    watch->wake_fd = -1;
}

void stall_watch_destroy(struct stall_watch *watch)
{
    if (watch->wake_fd >= 0)
        close(watch->wake_fd);
}

/* The file's second number is the time spent runnable, waiting for a CPU. */
bool schedstat_read(int fd, uint64_t *cpu, uint64_t *run_delay)
{
    char text[3 * (NUMBER_DIGITS_MAX + 1)];
    ssize_t length = fd < 0 ? -1 : pread(fd, text, sizeof text, 0);
    if (length <= 0)
        return false;
    struct span rest = {text, (size_t)length};
    return span_to_number(span_cut(&rest, ' '), cpu) &&
           span_to_number(span_cut(&rest, ' '), run_delay);
}

/* Returns how much each figure has grown since the last baseline. */
static struct thread_times renew_baseline(struct meter *meter)
{
    struct stall_watch *watch = &meter->stalls;
    struct thread_times old = watch->baseline;
    uint64_t cpu_at_last_tick;
    uint64_t run_delay = old.run_delay;
    schedstat_read(watch->schedstat_fd, &cpu_at_last_tick, &run_delay);
    /* Losing the CPU since the last clock reading is part of the span that has just begun. */
    uint64_t too_recent = clock_now() - meter->now;
    /* Last, because reading this clock is apt to make the scheduler switch threads. */
    uint64_t cpu = clock_read(CLOCK_THREAD_CPUTIME_ID);
    watch->baseline = (struct thread_times){meter->now, cpu, ns_between(too_recent, run_delay)};
    return (struct thread_times){meter->now - old.at, ns_between(old.cpu, cpu),
                                 ns_between(old.run_delay, run_delay)};
}

static void announce_wake(const struct stall_watch *watch)
{
    void (*on_wake)(void) = watch->on_wake;
    if (on_wake)
        on_wake();
}

void stall_run_begin(struct meter *meter)
{
    clockid_t cpu_clock;
    if (pthread_getcpuclockid(pthread_self(), &cpu_clock) == 0)
        meter->stalls.cpu_clock = cpu_clock;
    meter->stalls.thread_id = gettid();
    announce_wake(&meter->stalls);
    meter->stalls.schedstat_fd = open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC);
    meter->stalls.suspect.end = 0;
    renew_baseline(meter);
}

void stall_run_end(struct meter *meter)
{
    meter->stalls.thread_id = 0;
    if (meter->stalls.schedstat_fd >= 0)
        close(meter->stalls.schedstat_fd);
    meter->stalls.schedstat_fd = -1;
}

void stall_count(struct stall_watch *watch, struct stall *stall)
{
    atomic_fetch_add(&watch->count[stall->cause], 1);
    atomic_fetch_add(&watch->ns[stall->cause], stall->duration);
    stall->counted = true;
}

static void report(struct stall_watch *watch, struct stall *stall, uint64_t delayed)
{
    stall->number = counter_get(&watch->queued);
    bool full = stall->number - atomic_load(&watch->taken) >= STALL_QUEUE_LENGTH;
    if (full || !watch->counted_when_taken)
        stall_count(watch, stall);
    watch->last_end = 0;
    if (full)
        return;
    watch->last_end = stall->start + stall->duration;
    watch->queue[stall->number % STALL_QUEUE_LENGTH] = *stall;
    atomic_store(&watch->delayed[stall->number % STALL_QUEUE_LENGTH], delayed);
    atomic_store(&watch->queued, stall->number + 1);
    int wake_fd = watch->wake_fd;
    if (wake_fd >= 0)
        eventfd_write(wake_fd, 1); /* if this fails, the watcher looks within a second anyway */
}

static void count_lag(struct meter *meter, uint64_t duration)
{
    unsigned bucket = histogram_bucket(duration);
    counter *count = &meter->turns[bucket].count;
    counter *excess = &meter->turns[bucket].excess;
    /* Released after busy_since changed, so that no reader counts the turn twice. */
    atomic_store_explicit(count, counter_get(count) + 1, memory_order_release);
    atomic_store_explicit(excess, counter_get(excess) + duration - histogram_floor(bucket),
                          memory_order_release);
}

void stall_note_sleep(struct meter *meter, uint64_t start, uint64_t deadline)
{
    if (meter->now - start >= LONG_SLEEP)
        announce_wake(&meter->stalls);
    meter->turn.slept_from = start;
    meter->turn.first_ready = smaller(deadline, meter->now);
    if (meter->now - start < counter_get(&meter->stalls.threshold))
        return;
    meter->stalls.suspect = (struct suspect){
        .start = start,
        .end = meter->now,
        .unseen_from = meter->turn.previous_start,
        .first_ready = meter->turn.first_ready,
        .run_delay = renew_baseline(meter).run_delay,
        .turn = meter->turn.number,
    };
}

static void note_ready(struct meter *meter, uint64_t arrived_at)
{
    struct suspect *suspect = &meter->stalls.suspect;
    if (arrived_at >= meter->turn.previous_start && arrived_at < meter->turn.first_ready)
        meter->turn.first_ready = arrived_at;
    if (arrived_at >= suspect->unseen_from && arrived_at < suspect->first_ready)
        suspect->first_ready = arrived_at;
}

void meter_event_arrived(struct meter *meter, uint64_t arrived_at)
{
    struct suspect *suspect = &meter->stalls.suspect;
    note_ready(meter, arrived_at);
    /* Events run in the order they came, so this one ended the sleep. What seems older was not yet
     * this loop's to see, such as a connection that another loop has just handed over. */
    if (meter->turn.number == suspect->turn && meter->turn.callbacks == 0)
        suspect->unseen_from = UINT64_MAX;
}

static void judge_suspect(struct meter *meter)
{
    struct suspect *suspect = &meter->stalls.suspect;
    uint64_t start = larger(suspect->first_ready, suspect->start);
    uint64_t duration = suspect->end - start;
    if (duration < counter_get(&meter->stalls.threshold)) {
        if (meter->turn.number - suspect->turn >= SUSPECT_TURNS)
            suspect->end = 0;
        return;
    }
    struct stall stall = {.start = start,
                          .duration = duration,
                          .phase = PH_PHASE_POLL,
                          .callback = STALL_IN_WAIT,
                          .callback_ns = duration,
                          .request = suspect->request,
                          .request_waited = true};
    stall.cause = stall_apportion(duration, 0, suspect->run_delay,
                                  counter_get(&meter->stalls.threshold), stall.cause_ns);
    count_lag(meter, duration);
    report(&meter->stalls, &stall, suspect->requests);
    suspect->end = 0;
}

/* The phase that took longest, and the name that took longest in it, over however many calls. */
static void blame(const struct meter *meter, struct stall *stall)
{
    const struct turn *turn = &meter->turn;
    for (int phase = 0; phase < PHASE_COUNT; phase++) {
        stall->phase_ns[phase] = counter_get(&meter->account_ns[phase]) - turn->phase_ns[phase];
        if (stall->phase_ns[phase] > stall->phase_ns[stall->phase])
            stall->phase = phase;
    }
    for (size_t i = 0; i < meter->name_count; i++) {
        const struct callback_figures *named = &meter->names[i];
        if (named->turn != turn->number || named->phase != stall->phase ||
            named->turn_ns <= stall->callback_ns)
            continue;
        bool is_slowest = i < PHASE_COUNT && turn->slowest.ns > named->turn_ns / 2;
        stall->callback = is_slowest ? turn->slowest.name : named->name;
        stall->callback_ns = named->turn_ns;
    }
}

/* Few stalls are one request's doing. In most the time goes to sending for many clients at once, to
 * a crowd of short callbacks, or to the kernel; these name a request that they held up. */
static void name_request(const struct turn *turn, struct stall *stall)
{
    stall->request_waited =
        !turn->slowest.request.length || turn->slowest.ns < stall->duration / CULPRIT_DIVISOR;
    if (!stall->request_waited)
        stall->request = turn->slowest.request;
    else if (turn->requests > 0)
        stall->request = request_text_read(&turn->request);
}

static void report_turn(struct meter *meter, uint64_t tail)
{
    const struct turn *turn = &meter->turn;
    struct stall stall = {.start = turn->start,
                          .duration = meter->now - turn->start,
                          .callbacks = turn->callbacks,
                          .slowest_ns = turn->slowest.ns};
    blame(meter, &stall);
    if (!stall.callback || (stall.phase == PH_PHASE_POLL && tail > stall.callback_ns)) {
        stall.callback = STALL_IN_WAIT;
        stall.callback_ns = tail;
    }
    name_request(turn, &stall);
    struct thread_times grown = renew_baseline(meter);
    stall.cause = stall_apportion(stall.duration, grown.cpu, grown.run_delay,
                                  counter_get(&meter->stalls.threshold), stall.cause_ns);
    report(&meter->stalls, &stall, turn->requests);
}

void stall_note_turn(struct meter *meter, uint64_t tail)
{
    struct stall_watch *watch = &meter->stalls;
    uint64_t threshold = counter_get(&watch->threshold);
    uint64_t duration = meter->now - meter->turn.start;
    uint64_t woke_late =
        meter->turn.start - larger(meter->turn.first_ready, meter->turn.slept_from);
    count_lag(meter, duration);
    if (woke_late > 0 && woke_late < threshold) /* a longer one is counted with its stall */
        count_lag(meter, woke_late);
    if (watch->suspect.end)
        judge_suspect(meter);
    if (duration >= threshold)
        report_turn(meter, tail);
    else if (meter->now - watch->baseline.at > threshold / BASELINE_AGE_DIVISOR)
        renew_baseline(meter);
}

static size_t share_bytes(struct shared_request_text *shared, size_t at, struct span bytes)
{
    for (size_t i = 0; i < bytes.length && at + i < REQUEST_TEXT_MAX; i++)
        atomic_store_explicit(&shared->bytes[at + i], bytes.data[i], memory_order_relaxed);
    return at + bytes.length;
}

static void share_request(struct shared_request_text *shared, struct span action,
                          struct span object)
{
    size_t at = share_bytes(shared, 0, action);
    at = share_bytes(shared, at, SPAN(" "));
    at = share_bytes(shared, at, object);
    atomic_store_explicit(&shared->whole_length, (uint32_t)at, memory_order_release);
}

struct request_text request_text_read(const struct shared_request_text *shared)
{
    uint32_t whole = shared->whole_length;
    struct request_text text = {(uint8_t)smaller(whole, REQUEST_TEXT_MAX), whole > REQUEST_TEXT_MAX,
                                ""};
    for (size_t i = 0; i < text.length; i++)
        text.bytes[i] = atomic_load_explicit(&shared->bytes[i], memory_order_relaxed);
    return text;
}

/* The coarse clock is far cheaper, and fine enough to tell which request stalled. */
static void note_next_request(struct turn *turn)
{
    uint64_t now = clock_read(CLOCK_MONOTONIC_COARSE);
    uint64_t previous_ns = ns_between(turn->request_began, now);
    if (previous_ns > turn->slow_request_ns) {
        turn->slow_request_ns = previous_ns;
        turn->slow_request = request_text_read(&turn->request);
    }
    turn->request_began = now;
}

void meter_resume_request(struct meter *meter, struct span action, struct span object)
{
    struct turn *turn = &meter->turn;
    if (atomic_load_explicit(&turn->serving, memory_order_relaxed))
        note_next_request(turn);
    else
        turn->request_began = meter->now;
    share_request(&turn->request, action, object);
    atomic_store_explicit(&turn->serving, true, memory_order_release);
}

void meter_request(struct meter *meter, struct span action, struct span object, uint64_t arrived_at)
{
    struct stall_watch *watch = &meter->stalls;
    meter->turn.requests++;
    meter_resume_request(meter, action, object);
    note_ready(meter, arrived_at);
    if (arrived_at < watch->last_end) {
        size_t slot = (counter_get(&watch->queued) - 1) % STALL_QUEUE_LENGTH;
        if (counter_get(&watch->delayed[slot]) == 0)
            share_request(&watch->first_delayed[slot], action, object);
        atomic_fetch_add(&watch->delayed[slot], 1);
    }
    if (arrived_at < watch->suspect.end && watch->suspect.requests++ == 0)
        watch->suspect.request = request_text_read(&meter->turn.request);
}
