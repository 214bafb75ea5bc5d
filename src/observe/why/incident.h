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

/* The waits that are a fact of life on this server. It is kept from one run to the next. */
struct usual {
    int64_t until;
    uint64_t seconds;        /* with traffic, that it was learnt from */
    double waits[FOR_COUNT]; /* slow time in each second */
    double crawling;         /* the most clients at a time, before the recent seconds */
    double slow_share;       /* of the requests, for the loop */
};

/* All zeros at first. */
struct detector {
    struct usual usual;
    double recent_crawling[RECENT_SECONDS];
    int64_t last_until;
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
/* A history_writer for a struct usual, and an answer_fn that appends its bytes if there is one. */
void usual_write(struct database *db, const void *data);
int usual_read(struct database *db, const struct history_question *question, struct buffer *out);
