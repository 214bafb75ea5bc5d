/* What all the parts of one worker's file server have in common. */
#pragma once

#include "base/ref.h"
#include "base/span.h"
#include "loop/meter/figures.h"
#include "loop/task.h"

/* Each is one worker's share. */
struct files_limits {
    size_t cache_size;      /* bytes of content and bookkeeping */
    size_t max_descriptors; /* kept open to check cached files cheaply */
    int first_reserved_fd;  /* a download may not keep one this high; 0 if it may keep any */
    size_t max_pool_queue;  /* lookups that may wait for a pool thread; 503 past it */
    unsigned pool_threads;  /* as given to ph_loop_new: one slow mount never gets them all */
};

struct files_figures {
    counter hits, revalidations, cached_loads, pool_loads, shared_loads;
    counter entries, bytes, sealed_bytes, descriptors, evictions;
    counter queue_full, timeouts, errors, downloads_cut;
};

extern const struct figure_table files_figure_table;

struct files_context {
    struct ref ref; /* keeps all the parts: jobs, descriptors and content may outlive files_free */
    ph_loop *loop;  /* NULL after files_free */
    struct files_figures *figures;
    struct files_limits limits;
    ph_timer *sweep;
    bool sweep_due;
    /* These keep a failing disk, or a crawler, from flooding the log. */
    uint64_t quiet_until;
    struct {
        uint64_t hash, quiet_until;
    } refusals[16];
};

enum { SWEEP_PERIOD_MS = 5000 };

/* Makes sure that a sweep follows, for whatever has just begun to hold something. */
void files_schedule_sweep(struct files_context *context, uint32_t delay_ms);
/* Logs at most one line a second. */
void files_report(struct files_context *context, const char *folder, struct span path,
                  const char *problem);
/* For what the server will not or may not serve. Each is logged once a minute, and 16 in all. */
void files_report_refusal(struct files_context *context, const char *folder, struct span path,
                          const char *problem);
