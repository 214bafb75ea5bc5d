/* A made-up busy server's seconds and stalls, written as the daemon writes them. */
#pragma once

#include "observe/history/coverage.h"
#include "observe/history/rollup.h"
#include "observe/history/stall_rows.h"
#include "observe/why/incident.h"

#include <stdio.h>
#include <stdlib.h>

struct made_up_server {
    struct database *db;
    struct rollup *rollup;
    struct run run;
    struct detector detector;
    struct findings findings;
    int64_t stalls;
    unsigned short seed[3];
    struct sample workers[];
};

static inline struct made_up_server *made_up_start(struct database *db, size_t workers,
                                                   int64_t since)
{
    struct made_up_server *server = calloc(1, sizeof *server + workers * sizeof(struct sample));
    if (!server || !(server->rollup = rollup_new(workers)))
        abort();
    server->db = db;
    server->run = (struct run){since, since, false, workers};
    db->live_run = since;
    return server;
}

static inline void made_up_end(struct made_up_server *server)
{
    rollup_free(server->rollup);
    free(server);
}

static inline void made_up_slow_disk(struct made_up_server *server, struct sample *total,
                                     uint64_t requests)
{
    struct wait_details *details = &server->findings.details.waits[FOR_DISK];
    total->values[COL_SLOW_TIME + WHY_DISK] = requests * US_PER_S;
    total->values[COL_SLOW_REQUESTS + FOR_DISK] = requests;
    total->values[COL_LONGEST + FOR_DISK] = US_PER_S;
    for (uint64_t i = 0; i < requests; i++) {
        struct slow_record record = {.arrived = total->since, .us = US_PER_S - i, .status = 200};
        snprintf(record.path, sizeof record.path, "/archive/%ld/report-%ld.pdf",
                 nrand48(server->seed) % 30, nrand48(server->seed));
        snprintf(record.client, sizeof record.client, "192.0.2.%ld", nrand48(server->seed) % 200);
        ranking_add(&details->rankings[OF_PATHS], OF_PATHS, record.path, 1, record.us);
        ranking_add(&details->rankings[OF_CLIENTS], OF_CLIENTS, record.client, 1, record.us);
        slowest_add(&details->slowest, &record);
    }
}

/* Each worker serves 1,000 requests, of which `slow` in all wait a second for the disk. */
static inline void made_up_second(struct made_up_server *server, uint64_t slow)
{
    struct sample one = {.since = server->run.until, .until = server->run.until + MS_PER_S};
    struct sample total = {0};
    for (int column = 0; column < COL_STALLS; column++)
        one.values[column] = (uint64_t)nrand48(server->seed) % (column % 3 ? 3000 : 100000);
    one.values[COL_REQUESTS] = 1000;
    for (unsigned bucket = 0; bucket < 40; bucket++)
        one.latency[histogram_bucket(50 * NS_PER_US) / 2 + bucket] = 25;
    for (size_t worker = 0; worker < server->run.workers; worker++) {
        server->workers[worker] = one;
        sample_add_worker(&total, &one);
    }
    details_clear(&server->findings.details);
    made_up_slow_disk(server, &total, slow);
    if (!slow)
        total.values[COL_LONGEST + FOR_DISK] = 0;
    struct incident incident;
    if (detector_add(&server->detector, &total, &server->findings, &incident))
        incident_write(server->db, &incident);
    rollup_add(server->rollup, server->db, &total, server->workers,
               total.values[COL_NOTABLE] ? &server->findings.details : NULL);
    server->run.until = total.until;
    run_write(server->db, &server->run);
}

static inline void made_up_stall(struct made_up_server *server, uint64_t ms)
{
    char timeline[2048] = "[";
    memset(timeline + 1, ' ', sizeof timeline - 3);
    timeline[sizeof timeline - 2] = ']';
    stall_row_write(server->db, &(struct stall_row){.id = ++server->stalls,
                                                    .since = server->run.until - (int64_t)ms,
                                                    .until = server->run.until,
                                                    .us = ms * US_PER_MS,
                                                    .phase = "poll",
                                                    .callback = "read",
                                                    .phases = "{}",
                                                    .stack = "[\"inner\",\"outer\"]",
                                                    .timeline = timeline});
}
