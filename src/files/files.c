/* A worker's file server as a whole: its life, and the sweep that lets go of what is idle. */
#include "files/state.h"
#include "loop/meter/meter.h"

#include <stdlib.h>

/* Descriptors pin mounts and deleted files, so a sweep closes those unused for this long. Sooner,
 * and most of a site's long tail would be opened again for each check. */
#define IDLE_TIME (10 * NS_PER_S)

const struct files_limits files_default_limits = {
    .cache_size = (size_t)64 * 1024 * 1024,
    .max_descriptors = 256,
    .max_pool_queue = 1024,
    .pool_threads = 16,
};

/* It runs only while something is held, so an idle worker goes to sleep for good. */
static void sweep(void *arg)
{
    struct files *files = arg;
    uint64_t now = loop_now(files->context.loop);
    uint64_t cutoff = now - smaller(now, IDLE_TIME);
    files->context.sweep_due = false;
    loads_give_up(&files->loads, now - smaller(now, DISK_TIMEOUT));
    folders_close(&files->folders, cutoff);
    bool has_readings = readings_sweep(&files->readings, now);
    if (cache_release_descriptors(&files->cache, RELEASED_AT_ONCE, cutoff) == RELEASED_AT_ONCE)
        files_schedule_sweep(&files->context, 1);
    else if (!list_empty(&files->cache.holders) || files->folders.open_count > 0 ||
             files->loads.table.count > 0 || has_readings)
        files_schedule_sweep(&files->context, SWEEP_PERIOD_MS);
}

bool files_release_descriptors(struct files *files)
{
    return cache_release_some_descriptors(&files->cache);
}

static void destroy(struct ref *ref)
{
    struct files *files = container_of(ref, struct files, context.ref);
    table_destroy(&files->cache.entries);
    table_destroy(&files->folders.table);
    table_destroy(&files->loads.table);
    table_destroy(&files->readings.table);
    free(files);
}

static void replace_sites(struct files *files, struct sites *sites)
{
    loads_begin_afresh(&files->loads, sites);
    readings_clear(&files->readings);
    sites_drop(files->sites);
    files->sites = sites_hold(sites);
}

struct files *files_new(ph_loop *loop, struct sites *sites, const struct files_limits *limits)
{
    struct files *files = calloc(1, sizeof *files);
    if (!files)
        return NULL;
    struct files_context *context = &files->context;
    *context = (struct files_context){.ref = {1, destroy}, .loop = loop, .limits = *limits};
    context->figures = meter_figures(loop_meter(loop), &files_figure_table);
    if (!context->figures ||
        ph_set_timeout(loop, "file sweep", SWEEP_PERIOD_MS, sweep, files, &context->sweep) != 0) {
        free(files);
        return NULL;
    }
    ph_timer_unref(context->sweep);
    timer_stop(context->sweep);
    disk_queues_init(&files->queues, context);
    descriptors_init(&files->descriptors, &files->queues);
    files->buffers.context = context;
    folders_init(&files->folders, &files->descriptors);
    cache_init(&files->cache, &files->folders);
    files->sealer.cache = &files->cache;
    loads_init(&files->loads, &files->sealer, &files->buffers);
    readings_init(&files->readings, &files->queues);
    gate_init(&files->gate, &files->readings);
    files->boundary_seed = random_seed();
    replace_sites(files, sites);
    if (forms_init(&files->forms, context) == 0)
        return files;
    files_free(files);
    return NULL;
}

void files_configure(struct files *files, struct sites *sites, const struct files_limits *limits)
{
    if (sites != files->sites)
        replace_sites(files, sites);
    files->context.limits = *limits;
    cache_trim(&files->cache);
}

void files_free(struct files *files)
{
    if (!files)
        return;
    forms_destroy(&files->forms);
    files->context.loop = NULL;
    ph_timer_clear(files->context.sweep);
    ph_timer_release(files->context.sweep);
    replace_sites(files, NULL);
    ref_drop(&files->context.ref);
}
