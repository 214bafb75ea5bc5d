/* Divides the slow time of one worker's second among the causes. */
#pragma once

#include "http/slow.h"
#include "observe/history/details.h"
#include "observe/history/question.h"

/* The server's own callbacks that the diagnosis knows by name. */
#define HANDSHAKE_CALLBACK "tls handshake"
#define OUTPUT_CALLBACK "send output"

/* A callback is long if its calls take this much on average. */
#define LONG_CALLBACK (5 * NS_PER_MS)

/* Durations here are nanoseconds, and instants are by the monotonic clock. */

/* What the kernel did to the whole process during the second. */
struct outside {
    uint64_t throttled, frozen;
    bool connections_queued;
};

struct worker_second {
    uint64_t length;
    int64_t wall_offset_ms; /* added to an instant in ms, it gives the time since 1970 */
    uint64_t busy, cpu, run_queue;
    uint64_t lagging; /* time in which a new request would have had to wait noticeably */
    uint64_t requests, mean_loop_wait;
    uint64_t handshake_work;
    uint64_t long_callbacks, long_calls;
    const char *long_callback;    /* the name with most of that time */
    const struct slow_page *page; /* may be NULL */
};

enum { BLAMED_STALLS_MAX = 32 };

/* What a worker carries from second to second. All zeros at first. */
struct blame {
    size_t stall_count;
    struct blamed_stall {
        struct stall stall;
        uint64_t fresh; /* the part that no earlier second has counted */
    } stalls[BLAMED_STALLS_MAX];
    double last_weights[WHY_DOWN], last_held, last_longest_stall;
    bool was_saturated, had_queue;
    struct {
        bool is_known;
        double cpu_share; /* of the time */
        double got;       /* of the CPU time that it wanted */
    } calm;               /* the seconds in which the worker kept up with its requests */
};

/* A stall has ended, or is still going on at the end of the second. */
void blame_note_stall(struct blame *blame, const struct stall *stall, uint64_t fresh);

/* What all workers add to, for one second. */
struct findings {
    struct details details;
    struct interval trouble[FOR_COUNT]; /* when the longest waits began and ended; 0 for none */
};

/* Ends the second: fills the sample's columns of slow time and slow requests. */
void blame_second(struct blame *blame, const struct worker_second *second,
                  const struct outside *outside, struct sample *sample, struct findings *findings);

/* Trouble that holds up every worker alike, whether or not a request came. */
void blame_process(const struct outside *outside, struct sample *total);
