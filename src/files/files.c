/* A worker's file server as a whole: its life, and the sweep that lets go of what is idle. */
#include "files/cache.h"
#include "files/load.h"
#include "files/read_buffer.h"

#include <stdlib.h>

enum { RELEASED_AT_ONCE = 256 };

#define SWEEP_PERIOD (5 * NS_PER_S)

const struct files_limits files_default_limits = {
    .cache_size = (size_t)64 * 1024 * 1024,
    .max_descriptors = 256,
    .max_pool_queue = 1024,
    .pool_threads = 16,
};

static void sweep_after(struct files *files, uint64_t delay)
{
    files->sweep_due = true;
    timer_restart(files->sweep, (uint32_t)(delay / NS_PER_MS));
}

void files_schedule_sweep(struct files *files)
{
    if (!files->sweep_due && files->loop)
        sweep_after(files, SWEEP_PERIOD);
}

static uint64_t ago(const struct files *files, uint64_t duration)
{
    return loop_now(files->loop) > duration ? loop_now(files->loop) - duration : 0;
}

/* It runs only while something is held, so an idle worker goes to sleep for good. */
static void sweep(void *arg)
{
    struct files *files = arg;
    uint64_t cutoff = ago(files, IDLE_TIME);
    files->sweep_due = false;
    loads_give_up(files, ago(files, DISK_TIMEOUT));
    folders_close(files, cutoff);
    if (files->buffer_count == 0)
        read_buffers_free_spares(files);
    if (cache_release_descriptors(files, RELEASED_AT_ONCE, cutoff) == RELEASED_AT_ONCE)
        sweep_after(files, NS_PER_MS);
    else if (!list_empty(&files->holders) || files->open_folder_count > 0 || files->loads.count > 0)
        files_schedule_sweep(files);
}

bool files_release_descriptors(struct files *files)
{
    return cache_release_descriptors(files, RELEASED_AT_ONCE, UINT64_MAX) > 0 ||
           folders_close(files, UINT64_MAX);
}

void files_report(struct files *files, const char *root, struct span path, const char *problem)
{
    if (loop_now(files->loop) < files->quiet_until)
        return;
    files->quiet_until = loop_now(files->loop) + NS_PER_S;
    log_line(LOG_WARNING, "%s%.*s: %s", root, (int)path.length, path.data, problem);
}

static void destroy(struct ref *ref)
{
    struct files *files = container_of(ref, struct files, ref);
    table_destroy(&files->entries);
    table_destroy(&files->folders);
    table_destroy(&files->loads);
    free(files);
}

struct files *files_new(ph_loop *loop, struct sites *sites, const struct files_limits *limits)
{
    struct files *files = calloc(1, sizeof *files);
    if (!files)
        return NULL;
    files->meter = loop_meter(loop);
    files->figures = meter_figures(files->meter, &files_figure_table);
    if (!files->figures || ph_set_timeout(loop, "file sweep", (uint32_t)(SWEEP_PERIOD / NS_PER_MS),
                                          sweep, files, &files->sweep) != 0) {
        free(files);
        return NULL;
    }
    ph_timer_unref(files->sweep);
    timer_stop(files->sweep);
    files->ref = (struct ref){1, destroy};
    files->loop = loop;
    files->sites = sites_hold(sites);
    files->limits = *limits;
    files->boundary = random_seed();
    table_init(&files->entries);
    table_init(&files->folders);
    table_init(&files->loads);
    struct list *lists[] = {&files->found.members, &files->missing.members,
                            &files->holders,       &files->known_folders.members,
                            &files->open_folders,  &files->loads_by_age,
                            &files->running_jobs,  &files->waiting_jobs,
                            &files->spare_buffers, &files->unclosed};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        list_init(lists[i]);
    return files;
}

/* Entries and folders point to their sites, and fields were rendered by the old rules. */
static void replace_sites(struct files *files, struct sites *sites)
{
    folders_clear(files);
    cache_clear(files);
    sites_drop(files->sites);
    files->sites = sites_hold(sites);
}

void files_configure(struct files *files, struct sites *sites, const struct files_limits *limits)
{
    if (sites != files->sites)
        replace_sites(files, sites);
    files->limits = *limits;
    cache_trim(files);
}

void files_free(struct files *files)
{
    if (!files)
        return;
    files->loop = NULL;
    ph_timer_clear(files->sweep);
    ph_timer_release(files->sweep);
    replace_sites(files, NULL);
    read_buffers_free_spares(files);
    ref_drop(&files->ref);
}
