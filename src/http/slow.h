/* One loop's record of its slow requests, for `phasectl why`. The loop writes it, and one other
 * thread collects it, without either waiting for the other. Its memory is fixed. */
#pragma once

#include "base/clock.h"
#include "base/span.h"
#include "net/address.h"

/* A quicker request costs one comparison with this. */
#define SLOW_REQUEST (5 * NS_PER_MS)
/* How often requests in progress are to be noted. */
enum { SLOW_SWEEP_MS = 500 };

/* A request's time so far. The stages add up to its duration. */
struct request_stages {
    uint64_t handshake; /* for the first request of a TLS connection */
    uint64_t loop;
    uint64_t pool, disk;
    uint64_t handler; /* a handler holds it, and it is not known to wait for a disk or the loop */
    uint64_t send;    /* answered, and waiting for the loop to write */
    uint64_t client;  /* waiting for the client to make room */
};

/* The spans and pointers are needed only during slow_note. */
struct slow_request {
    struct span path; /* never with the query */
    struct span host;
    const struct peer *client;
    const char *mount; /* such as "/srv/www/archive (fuse)"; NULL if it has waited for no disk */
    struct request_stages stages;
    uint64_t until_response; /* the time before the response began; all of it, if it has not */
    uint64_t body_sent;
    /* For a request in progress that has waited for its client: the bytes that the client has
     * acknowledged on the whole connection. */
    uint64_t acknowledged;
    int status; /* 0 while in progress */
};

/* What earlier notes of a request have counted. All zeros at first. */
struct slow_progress {
    uint32_t loop_ms, handshake_ms, pool_ms, disk_ms, handler_ms, client_ms, until_response_ms;
    uint32_t sent_kib, acknowledged_kib;
    uint16_t stuck_credit_ms, crawling_credit_ms; /* how long the client may pause */
    uint8_t counted_as;                           /* a bit for each slow_wait */
    uint8_t client_pace;                          /* a slow_wait, once `client_seen` */
    bool client_seen;
};

struct meter;
struct slow_recorder;

/* The loop's recorder, which is freed with it. For its thread. Returns NULL without memory. */
struct slow_recorder *slow_recorder_of(struct meter *meter);

/* Call for a request that has taken SLOW_REQUEST or more: when it ends, and every SLOW_SWEEP_MS
 * until then. */
void slow_note(struct slow_recorder *recorder, const struct slow_request *request,
               struct slow_progress *progress);

/* The rest is for the thread that collects. */

enum slow_wait {
    SLOW_LOOP,
    SLOW_HANDSHAKE,
    SLOW_DISK, /* and the pool */
    SLOW_HANDLER,
    SLOW_CLIENT,   /* which takes next to nothing */
    SLOW_CRAWLING, /* a client that reads steadily, but slowly */
    SLOW_TRANSFER, /* a large response that moves at a usual speed */
    SLOW_WAIT_COUNT
};

enum { SLOW_EXAMPLES = 64, SLOW_PATH_MAX = 160, SLOW_HOST_MAX = 64, SLOW_MOUNT_MAX = 112 };

struct slow_example {
    struct request_stages stages;
    uint64_t ns;       /* what this note added to its wait */
    uint64_t noted_at; /* by the coarse monotonic clock */
    struct peer client;
    uint16_t status;
    bool is_first; /* the request had not been counted under this wait before */
    /* As the client sent them, cut to fit. */
    char path[SLOW_PATH_MAX], host[SLOW_HOST_MAX], mount[SLOW_MOUNT_MAX];
};

/* The notes between two collections. The totals are exact. */
struct slow_page {
    uint64_t pool_ns; /* the part of SLOW_DISK that went in waiting for a thread */
    struct slow_totals {
        uint64_t ns;
        uint64_t notes;    /* in which this was the main wait */
        uint64_t requests; /* those of the notes that were a request's first */
        uint64_t longest;  /* that one request has had this wait */
        uint64_t last_at;  /* of a note whose wait was half the longest so far, or more */
    } totals[SLOW_WAIT_COUNT];
    struct slow_example slowest[SLOW_WAIT_COUNT];
    /* All the notes, or an even random choice of them. */
    struct slow_example examples[SLOW_WAIT_COUNT][SLOW_EXAMPLES];
};

/* Returns what was noted since the last call, valid until the next. Returns NULL if the loop has
 * no recorder, or is writing a note at this instant: the next call then has it all. */
const struct slow_page *slow_collect(const struct meter *meter);
