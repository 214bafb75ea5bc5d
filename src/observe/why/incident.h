/* Finds incidents as the seconds come: stretches in which requests waited much longer than usual.
 */
#pragma once

#include "observe/why/blame.h"

enum { SUMMARY_MAX = 200 };

struct incident {
    int64_t id;
    struct interval period;
    bool ongoing;
    enum why_cause cause;
    uint64_t slow_us, p99_us, slow_requests;
    char summary[SUMMARY_MAX];
};

enum { RECENT_SECONDS = 3 };

/* All zeros at first. */
struct detector {
    uint64_t seconds_seen;                                 /* those with traffic */
    double usual[FOR_COUNT];                               /* slow time in each second */
    double usual_slow_share;                               /* of the requests, for the loop */
    double recent_crawling[RECENT_SECONDS], most_crawling; /* at a time; the latter before those */
    /* Clients that have just stopped reading are counted once, and may be trouble only later. */
    uint64_t new_clients;
    struct wait_details new_client_details;

    /* The trouble in progress, which may yet turn out too small to be an incident. */
    int64_t id, troubled_ms;
    struct interval period; /* until is 0 when there is none */
    struct sample sum;
    bool is_incident;
    uint64_t ended[WHY_COUNT]; /* incidents, by cause */
};

/* Takes the next second of all workers. It marks the sample if it is notable, and takes out of it
 * the slow time that is usual. Returns true if it has filled `incident`, to be stored. */
bool detector_add(struct detector *detector, struct sample *sample, struct findings *findings,
                  struct incident *incident);

/* A history_writer, for a struct incident. */
void incident_write(struct database *db, const void *data);
