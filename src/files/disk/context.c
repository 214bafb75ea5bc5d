#include "files/disk/context.h"

#include "base/clock.h"
#include "base/log.h"

#include <xxhash.h>

#define AT(member) offsetof(struct files_figures, member)

static const struct figure rows[] = {
    {"phased_cache_lookups_total", "result=\"hit\"", FIGURE_COUNTER, AT(hits),
     "Paths looked up, by what it took to answer."},
    {"phased_cache_lookups_total", "result=\"revalidated\"", FIGURE_COUNTER, AT(revalidations),
     NULL},
    {"phased_cache_lookups_total", "result=\"kernel\"", FIGURE_COUNTER, AT(cached_loads), NULL},
    {"phased_cache_lookups_total", "result=\"pool\"", FIGURE_COUNTER, AT(pool_loads), NULL},
    {"phased_cache_lookups_total", "result=\"shared\"", FIGURE_COUNTER, AT(shared_loads), NULL},
    {"phased_cache_entries", NULL, FIGURE_GAUGE, AT(entries), "Paths in the cache."},
    {"phased_cache_bytes", NULL, FIGURE_GAUGE, AT(bytes), "Memory that the cache takes."},
    {"phased_cache_sealed_bytes", NULL, FIGURE_GAUGE, AT(sealed_bytes),
     "Read-only copies of busy files, which resident memory leaves out."},
    {"phased_cache_descriptors", NULL, FIGURE_GAUGE, AT(descriptors),
     "Descriptors held for cached files, folders and downloads."},
    {"phased_cache_evictions_total", NULL, FIGURE_COUNTER, AT(evictions),
     "Paths dropped from the cache to make room."},
    {"phased_file_failures_total", "reason=\"pool_queue\"", FIGURE_COUNTER, AT(queue_full),
     "Requests for files that got a 5xx or were cut short, by reason."},
    {"phased_file_failures_total", "reason=\"timeout\"", FIGURE_COUNTER, AT(timeouts), NULL},
    {"phased_file_failures_total", "reason=\"error\"", FIGURE_COUNTER, AT(errors), NULL},
    {"phased_file_failures_total", "reason=\"changed\"", FIGURE_COUNTER, AT(downloads_cut), NULL},
};

const struct figure_table files_figure_table = {rows, COUNT_OF(rows), sizeof(struct files_figures)};

void files_schedule_sweep(struct files_context *context, uint32_t delay_ms)
{
    if (context->sweep_due || !context->loop)
        return;
    context->sweep_due = true;
    timer_restart(context->sweep, delay_ms);
}

void files_report(struct files_context *context, const char *folder, struct span path,
                  const char *problem)
{
    if (loop_now(context->loop) < context->quiet_until)
        return;
    context->quiet_until = loop_now(context->loop) + NS_PER_S;
    log_line(LOG_WARNING, "%s%.*s: %s", folder, (int)path.length, path.data, problem);
}

void files_report_refusal(struct files_context *context, const char *folder, struct span path,
                          const char *problem)
{
    uint64_t now = loop_now(context->loop);
    uint64_t hash =
        XXH3_64bits_withSeed(path.data, path.length, XXH3_64bits(problem, strlen(problem)));
    size_t spare = COUNT_OF(context->refusals);
    for (size_t i = 0; i < COUNT_OF(context->refusals); i++) {
        if (now >= context->refusals[i].quiet_until)
            spare = i;
        else if (context->refusals[i].hash == hash)
            return;
    }
    if (spare == COUNT_OF(context->refusals))
        return;
    context->refusals[spare].hash = hash;
    context->refusals[spare].quiet_until = now + 60 * NS_PER_S;
    log_line(LOG_WARNING, "%s%.*s: %s", folder, (int)path.length, path.data, problem);
}
