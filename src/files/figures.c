#include "files/figures.h"

#include "base/list.h"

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
