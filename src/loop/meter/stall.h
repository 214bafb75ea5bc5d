/* Finding stalls, and what caused them. Only the meter makes these calls. */
#pragma once

#include "base/clock.h"
#include "base/span.h"
#include "loop/meter/figures.h"

#include <phased/loop.h>

enum { PHASE_COUNT = PH_PHASE_MICROTASK + 1 };
enum { STALL_THRESHOLD_MS = 50, STALL_QUEUE_LENGTH = 32, REQUEST_TEXT_MAX = 190 };

/* Stands for the callback when the time went in the call to the kernel's poller. */
#define STALL_IN_WAIT "(wait)"

enum stall_cause { CAUSE_CPU, CAUSE_BLOCKED, CAUSE_DESCHEDULED, CAUSE_COUNT };

/* "GET /path", as the client's bytes. It is empty when there is no request. */
struct request_text {
    uint8_t length;
    bool cut;
    char bytes[REQUEST_TEXT_MAX];
};

struct stall {
    uint64_t number; /* counts one loop's queued stalls from 0 */
    uint64_t start, duration;
    uint64_t cause_ns[CAUSE_COUNT], phase_ns[PHASE_COUNT];
    uint64_t callbacks; /* of every name */
    const char *callback;
    uint64_t callback_ns;
    ph_phase phase;
    enum stall_cause cause;
    struct request_text request;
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
    struct request_text request, slow_request;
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
};

struct stall_watch {
    counter threshold;
    struct thread_times baseline;
    struct suspect suspect;
    uint64_t last_end; /* a request from before this was delayed by the last queued stall */
    int schedstat_fd;
    counter count[CAUSE_COUNT], ns[CAUSE_COUNT];

    /* A queue to the one thread that watches the loop. When it is full, stalls are only counted. */
    atomic_bool watched;
    _Atomic int wake_fd;
    counter queued, taken;
    counter delayed[STALL_QUEUE_LENGTH]; /* still grows after its stall was queued */
    struct stall queue[STALL_QUEUE_LENGTH];
};

struct meter;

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
