#include "observe/history/details.h"

#include "base/bounds.h"
#include "base/format.h"

#include <stdlib.h>

enum { NEGLIGIBLE_PERCENT = 2, SAME_ARRIVAL_MS = 20 };

const char *const ranking_names[OF_COUNT] = {"path", "client", "mount", "callback", "culprit"};
const char *const stage_names[STAGE_COUNT] = {"handshake", "loop", "pool",  "disk",
                                              "handler",   "send", "client"};

void detail_text(char out[DETAIL_TEXT_MAX], const char *text)
{
    char printable[DETAIL_TEXT_MAX * PRINTABLE_GROWTH + 1];
    struct span whole = {text, text ? strnlen(text, DETAIL_TEXT_MAX) : 0};
    char *end = put_printable(printable, whole);
    *end = '\0';
    /* One byte is left for a folder's star. */
    size_t length = smaller((size_t)(end - printable), DETAIL_TEXT_MAX - 2);
    while (length && (printable[length] & 0xc0) == 0x80)
        length--;
    *put_span(out, (struct span){printable, length}) = '\0';
}

/* The length of the deepest folder that holds both paths, with its last slash. The root holds only
 * its own files, or it would swallow everything. */
static size_t common_folder(const char *a, const char *b)
{
    size_t length = 0;
    for (size_t i = 0; a[i] && a[i] == b[i]; i++)
        if (a[i] == '/')
            length = i + 1;
    return length == 1 && (strchr(a + 1, '/') || strchr(b + 1, '/')) ? 0 : length;
}

static bool folder_holds(const char *folder, const char *path)
{
    size_t length = common_folder(folder, path);
    return length && strcmp(folder + length, "*") == 0;
}

static void remove_entry(struct ranking *ranking, size_t index)
{
    ranking->entries[index] = ranking->entries[--ranking->count];
}

static uint64_t total_time(const struct ranking *ranking)
{
    uint64_t total = 0;
    for (size_t i = 0; i < ranking->count; i++)
        total += ranking->entries[i].us;
    return total;
}

/* A single path with most of the time keeps its own name. */
static bool may_join(const struct ranking_entry *entry, uint64_t total)
{
    return entry->us <= total / 2 || folder_holds(entry->name, entry->name);
}

/* Joins the paths of the deepest folder that has several. Returns false if none has. */
static bool join_folder(struct ranking *ranking)
{
    uint64_t total = total_time(ranking);
    struct ranking_entry folder = {0};
    size_t deepest = 0;
    for (size_t i = 0; i < ranking->count; i++) {
        for (size_t j = 0; j < i && may_join(&ranking->entries[i], total); j++) {
            const char *name = ranking->entries[i].name;
            size_t length = common_folder(name, ranking->entries[j].name);
            if (length <= deepest || length > DETAIL_TEXT_MAX - 2 ||
                !may_join(&ranking->entries[j], total))
                continue;
            deepest = length;
            memcpy(put_span(folder.name, (struct span){name, length}), "*", sizeof "*");
        }
    }
    if (!deepest)
        return false;
    for (size_t i = ranking->count; i-- > 0;) {
        const struct ranking_entry *entry = &ranking->entries[i];
        if (!folder_holds(folder.name, entry->name) || !may_join(entry, total))
            continue;
        folder.requests += entry->requests;
        folder.us += entry->us;
        remove_entry(ranking, i);
    }
    ranking->entries[ranking->count++] = folder;
    return true;
}

static struct ranking_entry *find_entry(struct ranking *ranking, enum ranking_of of,
                                        const char *name)
{
    struct ranking_entry *folder = NULL;
    for (struct ranking_entry *entry = ranking->entries; entry < ranking->entries + ranking->count;
         entry++) {
        if (strcmp(entry->name, name) == 0)
            return entry;
        if (of == OF_PATHS && folder_holds(entry->name, name) &&
            (!folder || strlen(entry->name) > strlen(folder->name)))
            folder = entry;
    }
    return folder;
}

static void drop_least(struct ranking *ranking)
{
    size_t least = 0;
    for (size_t i = 1; i < RANKING_ENTRIES; i++)
        if (ranking->entries[i].us < ranking->entries[least].us)
            least = i;
    remove_entry(ranking, least);
}

void ranking_add(struct ranking *ranking, enum ranking_of of, const char *name, double requests,
                 uint64_t us)
{
    char text[DETAIL_TEXT_MAX];
    detail_text(text, name);
    if (!*text)
        return;
    struct ranking_entry *entry = find_entry(ranking, of, text);
    if (!entry) {
        entry = &ranking->entries[ranking->count++];
        *entry = (struct ranking_entry){0};
        put_span(entry->name, span_of(text));
    }
    entry->requests += requests;
    entry->us += us;
    if (ranking->count > RANKING_ENTRIES && !(of == OF_PATHS && join_folder(ranking)))
        drop_least(ranking);
}

static int most_time_first(const void *a, const void *b)
{
    const struct ranking_entry *left = a;
    const struct ranking_entry *right = b;
    return (left->us < right->us) - (left->us > right->us);
}

void ranking_sort(struct ranking *ranking)
{
    qsort(ranking->entries, ranking->count, sizeof *ranking->entries, most_time_first);
}

void ranking_condense(struct ranking *ranking, enum ranking_of of, size_t wanted)
{
    while (of == OF_PATHS && ranking->count > wanted && join_folder(ranking)) {
    }
    ranking_sort(ranking);
    while (ranking->count && ranking->entries[ranking->count - 1].us <
                                 ranking->entries[0].us / 100 * NEGLIGIBLE_PERCENT)
        ranking->count--;
}

static bool is_same_request(const struct slow_record *a, const struct slow_record *b)
{
    return (!a->status || !b->status || a->us == b->us) &&
           llabs(a->arrived - b->arrived) <= SAME_ARRIVAL_MS && strcmp(a->path, b->path) == 0 &&
           strcmp(a->client, b->client) == 0;
}

/* A download that met a stall is no slower for having taken minutes. */
static uint64_t wait_of(const struct slow_record *record)
{
    return record->waited_for >= FOR_CLIENT
               ? record->us
               : ns_between(record->stage_us[STAGE_CLIENT], record->us);
}

void slowest_add(struct slowest *slowest, const struct slow_record *record)
{
    size_t at = 0;
    while (at < slowest->count && !is_same_request(&slowest->records[at], record))
        at++;
    if (at == SLOWEST_KEPT)
        at--;
    if (at == slowest->count)
        slowest->count++;
    else if (wait_of(&slowest->records[at]) > wait_of(record))
        return;
    for (; at > 0 && wait_of(&slowest->records[at - 1]) < wait_of(record); at--)
        slowest->records[at] = slowest->records[at - 1];
    slowest->records[at] = *record;
}

void wait_details_add(struct wait_details *sum, const struct wait_details *part)
{
    for (enum ranking_of of = 0; of < OF_COUNT; of++) {
        for (size_t i = 0; i < part->rankings[of].count; i++) {
            const struct ranking_entry *entry = &part->rankings[of].entries[i];
            ranking_add(&sum->rankings[of], of, entry->name, entry->requests, entry->us);
        }
    }
    for (size_t i = 0; i < part->slowest.count; i++)
        slowest_add(&sum->slowest, &part->slowest.records[i]);
}

void details_add(struct details *sum, const struct details *part)
{
    for (int kind = 0; kind < FOR_COUNT; kind++)
        wait_details_add(&sum->waits[kind], &part->waits[kind]);
}

void wait_details_clear(struct wait_details *details)
{
    for (int of = 0; of < OF_COUNT; of++)
        if (details->rankings[of].count)
            details->rankings[of].count = 0;
    if (details->slowest.count)
        details->slowest.count = 0;
}

void details_clear(struct details *details)
{
    for (int kind = 0; kind < FOR_COUNT; kind++)
        wait_details_clear(&details->waits[kind]);
}
