/* Finding stalls, and what caused them. */
#pragma once

#include "base/clock.h"
#include "base/span.h"
#include "loop/meter/figures.h"

#include <phased/loop.h>

enum { PHASE_COUNT = PH_PHASE_MICROTASK + 1 };
enum { STALL_THRESHOLD_MS = 50, STALL_QUEUE_LENGTH = 32, REQUEST_TEXT_MAX = 190 };

#define LONG_SLEEP (100 * NS_PER_MS)

/* Stands for the callback when the time went in the call to the kernel's poller. */
#define STALL_IN_WAIT "(wait)"

/* The loop's thread can tell only the first three apart: see stall_explain. */
enum stall_cause {
    CAUSE_CPU,
    CAUSE_BLOCKED,
    CAUSE_DESCHEDULED,
    CAUSE_THROTTLED,
    CAUSE_STOPPED,
    CAUSE_COUNT
};

/* As in metrics, such as "cpu". */
const char *stall_cause_name(enum stall_cause cause);

/* What a request asks for, in its client's bytes. It is empty when there is no request. */
struct request_text {
    uint8_t length;
    bool cut;
    char bytes[REQUEST_TEXT_MAX];
};

/* The same, where another thread may read it. */
struct shared_request_text {
    _Atomic uint32_t whole_length;
    _Atomic char bytes[REQUEST_TEXT_MAX];
};

struct request_text request_text_read(const struct shared_request_text *shared);

struct stall {
    uint64_t number; /* counts one loop's queued stalls from 0 */
    uint64_t start, duration;
    uint64_t cause_ns[CAUSE_COUNT], phase_ns[PHASE_COUNT];
    uint64_t callbacks; /* of every name */
    const char *callback;
    uint64_t callback_ns;
    uint64_t slowest_ns; /* the longest single callback */
    ph_phase phase;
    enum stall_cause cause;
    /* The request that took the time. If none did, one that had to wait. */
    struct request_text request;
    bool request_waited;
    bool counted;
};

struct turn {
    uint64_t number, start, previous_start;
    uint64_t slept_from, first_ready; /* the sleep before it, and the earliest event in that */
    uint64_t phase_ns[PHASE_COUNT];   /* the accounts at the start */
    uint64_t callbacks;
    uint64_t requests; /* begun, and not yet known to have left in good time */
    struct {
        uint64_t ns;
        const char *name;
        struct request_text request;
    } slowest;
    /* The running callback may serve several requests: the latest, and the slowest before it. */
    struct shared_request_text request;
    struct request_text slow_request;
    atomic_bool serving; /* whether the latest is the running callback's */
    uint64_t request_began, slow_request_ns;
};

/* What the scheduler had given the thread at some time. */
struct thread_times {
    uint64_t at, cpu, run_delay;
};

/* A long sleep. It was a stall if events turn out to have been ready well before it ended. */
struct suspect {
    uint64_t start, end;  /* end is 0 when there is no suspect */
    uint64_t unseen_from; /* the poll before it would have seen an earlier event */
    uint64_t first_ready, run_delay, requests, turn;
    struct request_text request; /* the first of those */
};

struct stall_watch {
    counter threshold;
    struct thread_times baseline;
    struct suspect suspect;
    uint64_t last_end; /* a request from before this was delayed by the last queued stall */
    int schedstat_fd;
    _Atomic int thread_id; /* 0 while the loop does not run */
    _Atomic clockid_t cpu_clock;
    /* Optional. Called when the loop starts to run, and after each sleep of LONG_SLEEP or more. */
    void (*_Atomic on_wake)(void);
    counter count[CAUSE_COUNT], ns[CAUSE_COUNT];

    /* A queue to the one thread that watches the loop. When it is full, stalls are only counted. */
    atomic_bool watched;
    atomic_bool counted_when_taken; /* by the watcher, which knows more causes */
    _Atomic int wake_fd;
    counter queued, taken;
    counter delayed[STALL_QUEUE_LENGTH]; /* still grows after its stall was queued */
    struct shared_request_text first_delayed[STALL_QUEUE_LENGTH];
    struct stall queue[STALL_QUEUE_LENGTH];
};

struct meter;

/* Only the meter makes these calls. */
void stall_watch_init(struct stall_watch *watch);
void stall_watch_destroy(struct stall_watch *watch);
void stall_run_begin(struct meter *meter);
void stall_run_end(struct meter *meter);
/* A sleep that began at `start` has just ended, and the next turn has begun. */
void stall_note_sleep(struct meter *meter, uint64_t start, uint64_t deadline);
/* A turn has just ended, with `tail` spent after its last callback. */
void stall_note_turn(struct meter *meter, uint64_t tail);

/* Divides a stall's duration among the causes, and returns the main one. */
enum stall_cause stall_apportion(uint64_t duration, uint64_t cpu, uint64_t run_delay,
                                 uint64_t threshold, uint64_t cause_ns[CAUSE_COUNT]);
/* To the thread, a CPU quota looks like other processes, and a freeze like a blocking call. This
 * gives up to that much of those two causes' time to the true ones, and revises the main cause. */
void stall_explain(struct stall *stall, uint64_t throttled, uint64_t frozen, uint64_t threshold);
/* Any thread. */
void stall_count(struct stall_watch *watch, struct stall *stall);

/* Reads a thread's `schedstat` file in /proc. `fd` may be -1. */
bool schedstat_read(int fd, uint64_t *cpu, uint64_t *run_delay);
