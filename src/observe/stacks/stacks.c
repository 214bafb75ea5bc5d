/* The thread that notices stalls while they last, and the samples that it keeps of them.
 *
 * It reads from each loop's meter when the present turn began, and starts sampling once a turn has
 * lasted half the stall threshold. That costs the loops nothing. When they have all been asleep for
 * a while it sleeps too, and the first to wake rouses it. Addresses get their names only when a
 * stack is asked for. */
#include "observe/stacks/stacks.h"

#include "base/bounds.h"
#include "base/thread.h"
#include "loop/meter/meter.h"
#include "loop/task.h"
#include "observe/stacks/sampling.h"

#include <errno.h>
#include <inttypes.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <xxhash.h>

enum {
    SAMPLES_KEPT = 64, /* of each loop */
    /* The time between samples grows to this fraction of the stall, so they cover a long one. */
    BACK_OFF_DIVISOR = 10,
};

#define INTERVAL_MIN (8 * NS_PER_MS)
#define INTERVAL_MAX NS_PER_S

struct target {
    struct meter *meter;
    uint64_t iterations;
    uint64_t sampled_turn, next_sample_at; /* the turn's start, or 0 */
    size_t sample_count;
    struct stack_sample samples[SAMPLES_KEPT]; /* a ring */
};

struct stacks {
    pthread_t thread;
    bool probing, running;
    atomic_bool stopping;
    pthread_mutex_t lock; /* guards the samples and `symbols` */
    struct symbols *symbols;
    struct probe *probes;
    size_t count;
    struct target targets[];
};

/* Static, because a loop may be posting to it while the thread is stopped. */
static sem_t roused;

static void make_semaphore(void)
{
    sem_init(&roused, 0, 0);
}

static void rouse(void)
{
    sem_post(&roused);
}

static void keep(struct target *target, const struct stack_sample *sample)
{
    target->samples[target->sample_count++ % SAMPLES_KEPT] = *sample;
}

static void sample_turn(struct stacks *stacks, size_t worker)
{
    struct target *target = &stacks->targets[worker];
    const struct stall_watch *watch = &target->meter->stalls;
    pid_t thread = watch->thread_id;
    struct stack_sample sample;
    if (!sample_sleeping(stacks->symbols, thread, &sample))
        probe_arm(&stacks->probes[worker], thread, watch->cpu_clock);
    else if (counter_get(&target->meter->busy_since) == target->sampled_turn)
        keep(target, &sample);
}

/* Returns when to look at this loop again. */
static uint64_t look_at(struct stacks *stacks, size_t worker, uint64_t now)
{
    struct target *target = &stacks->targets[worker];
    struct stack_sample sample;
    if (probe_take(&stacks->probes[worker], &sample))
        keep(target, &sample);
    uint64_t since = counter_get(&target->meter->busy_since);
    if (target->sampled_turn && target->sampled_turn != since) {
        probe_disarm(&stacks->probes[worker]);
        target->sampled_turn = 0;
    }
    uint64_t patience = larger(counter_get(&target->meter->stalls.threshold) / 2, INTERVAL_MIN);
    uint64_t age = since ? ns_between(since, now) : 0;
    if (age < patience)
        return now + patience - age;
    if (!target->sampled_turn || now >= target->next_sample_at) {
        target->sampled_turn = since;
        target->next_sample_at =
            now + smaller(larger(age / BACK_OFF_DIVISOR, INTERVAL_MIN), INTERVAL_MAX);
        sample_turn(stacks, worker);
    }
    return smaller(target->next_sample_at,
                   now + patience); /* this stall may end, and another begin */
}

static bool has_stirred(struct target *target)
{
    uint64_t before = target->iterations;
    bool busy = counter_get(&target->meter->busy_since) != 0;
    target->iterations = counter_get(&target->meter->iterations);
    return busy || target->iterations != before;
}

static void *run_thread(void *arg)
{
    struct stacks *stacks = arg;
    uint64_t quiet_since = clock_now();
    while (!stacks->stopping) {
        uint64_t now = clock_now();
        uint64_t next = UINT64_MAX;
        pthread_mutex_lock(&stacks->lock);
        for (size_t worker = 0; worker < stacks->count; worker++) {
            next = smaller(next, look_at(stacks, worker, now));
            if (has_stirred(&stacks->targets[worker]))
                quiet_since = clock_now();
        }
        pthread_mutex_unlock(&stacks->lock);
        /* By now each loop's sleep is a long one, at whose end it rouses this thread. */
        bool all_asleep = ns_between(quiet_since, now) > LONG_SLEEP;
        struct timespec until = ns_timespec(next);
        if ((all_asleep ? sem_wait(&roused) : sem_clockwait(&roused, CLOCK_MONOTONIC, &until)) == 0)
            quiet_since = clock_now();
    }
    return NULL;
}

static int start(struct stacks *stacks, ph_loop *const *loops)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_semaphore);
    stacks->probes = calloc(stacks->count, sizeof *stacks->probes);
    int err = stacks->probes ? probes_start(stacks->probes, stacks->count) : -ENOMEM;
    if (err)
        return err;
    stacks->probing = true;
    for (size_t i = 0; i < stacks->count; i++) {
        stacks->targets[i].meter = loop_meter(loops[i]);
        stacks->targets[i].meter->stalls.on_wake = rouse;
        if (!err)
            err = ph_loop_post(loops[i], "allow stack samples", probes_admit, NULL);
    }
    if (!err && !(stacks->symbols = symbols_new()))
        err = -ENOMEM;
    if (!err)
        err = thread_start(&stacks->thread, "phased stacks", run_thread, stacks);
    stacks->running = !err;
    return err;
}

int stacks_start(ph_loop *const *loops, size_t count, struct stacks **stacks)
{
    struct stacks *made = calloc(1, sizeof *made + count * sizeof *made->targets);
    if (!made)
        return -ENOMEM;
    made->count = count;
    pthread_mutex_init(&made->lock, NULL);
    int err = start(made, loops);
    if (err)
        stacks_stop(made);
    else
        *stacks = made;
    return err;
}

void stacks_stop(struct stacks *stacks)
{
    if (!stacks)
        return;
    if (stacks->running) {
        stacks->stopping = true;
        rouse();
        pthread_join(stacks->thread, NULL);
    }
    if (stacks->probing) {
        for (size_t i = 0; i < stacks->count; i++)
            stacks->targets[i].meter->stalls.on_wake = NULL;
        probes_stop();
    }
    symbols_free(stacks->symbols);
    pthread_mutex_destroy(&stacks->lock);
    free(stacks->probes);
    free(stacks);
}

/* Samples seldom agree to the byte, so they are compared by function, or by file for want of one.
 */
static uint64_t fingerprint(struct symbols *symbols, const struct stack_sample *sample)
{
    uint64_t hash = XXH3_64bits(sample->syscall, strlen(sample->syscall));
    for (size_t i = 0; i < sample->depth; i++) {
        struct stack_frame frame = symbols_frame(symbols, sample->addresses[i]);
        const char *name = frame.function ? frame.function : frame.file;
        hash = XXH3_64bits_withSeed(name, strlen(name), hash);
    }
    return hash;
}

static void describe(struct symbols *symbols, const struct stack_sample *sample,
                     struct stack *stack)
{
    memcpy(stack->syscall, sample->syscall, sizeof stack->syscall);
    stack->depth = sample->depth;
    for (size_t i = 0; i < sample->depth; i++) {
        struct stack_frame frame = symbols_frame(symbols, sample->addresses[i]);
        if (frame.function) /* without what the tools add, as in send.part.0 and read@GLIBC_2.2.5 */
            snprintf(stack->frames[i], FRAME_NAME_MAX, "%.*s", (int)strcspn(frame.function, ".@"),
                     frame.function);
        else
            snprintf(stack->frames[i], FRAME_NAME_MAX, "%.40s+0x%" PRIxPTR, frame.file,
                     frame.offset);
    }
}

bool stacks_find(struct stacks *stacks, size_t worker, uint64_t from, uint64_t until,
                 struct stack *stack)
{
    struct target *target = &stacks->targets[worker];
    uint64_t fingerprints[SAMPLES_KEPT];
    const struct stack_sample *commonest = NULL;
    struct stack_sample latest;
    *stack = (struct stack){0};
    pthread_mutex_lock(&stacks->lock);
    if (probe_take(&stacks->probes[worker], &latest))
        keep(target, &latest);
    symbols_refresh(stacks->symbols);
    for (size_t i = 0; i < smaller(target->sample_count, SAMPLES_KEPT); i++) {
        const struct stack_sample *sample = &target->samples[i];
        if (sample->at < from || sample->at > until)
            continue;
        uint64_t own = fingerprints[stack->samples_in_all++] = fingerprint(stacks->symbols, sample);
        unsigned alike = 0;
        for (size_t other = 0; other < stack->samples_in_all; other++)
            alike += fingerprints[other] == own;
        if (alike > stack->samples) {
            stack->samples = alike;
            commonest = sample;
        }
    }
    if (commonest)
        describe(stacks->symbols, commonest, stack);
    pthread_mutex_unlock(&stacks->lock);
    return commonest != NULL;
}
