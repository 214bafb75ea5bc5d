#include "files/load.h"

#include "files/cache.h"
#include "files/revalidate.h"
#include "files/site/path.h"
#include "files/snapshot.h"

#include <errno.h>
#include <stdlib.h>

enum { EVICTED_BYTES_MAX = 32 * 1024 * 1024 };

static int keep(struct files *files, struct finding *finding, bool admitted, struct entry **entry)
{
    int err = entry_make(files, finding, entry);
    if (!err && admitted) {
        cache_insert(files, *entry);
        snapshot_consider(files, *entry);
    }
    return err;
}

static void set_folder(struct finding *finding, struct folder *folder)
{
    struct lookup *lookup = &finding->lookup;
    struct span name = path_name(lookup->path);
    finding->folder = folder;
    finding->fresh_until = folder->fresh_until;
    lookup->folder = (struct found_folder){true, folder->medium, folder->stamp};
    for (enum coding coding = CODING_IDENTITY + 1; coding < CODING_COUNT; coding++)
        if (folder_lacks(folder, name, coding))
            lookup->absent |= 1U << coding;
}

static void free_load(struct ref *ref)
{
    struct load *load = container_of(ref, struct load, ref);
    if (load->entry)
        ref_drop(&load->entry->ref);
    if (load->finding.previous)
        ref_drop(&load->finding.previous->ref);
    if (load->finding.folder)
        ref_drop(&load->finding.folder->ref);
    descriptor_drop(load->within);
    ph_promise_release(load->promise);
    sites_drop(load->sites);
    free(load);
}

static void settle(struct files *files, struct load *load, int err)
{
    if (!list_linked(&load->by_age))
        return;
    list_remove(&load->by_age);
    table_remove(&files->loads, &load->node);
    if (err)
        ph_promise_reject(load->promise, err);
    else
        ph_promise_resolve(load->promise, load->entry);
}

static void search(struct disk_job *job)
{
    struct load *load = container_of(job, struct load, job);
    struct finding *finding = &load->finding;
    if (!load->from_root && lookup_within(&finding->lookup, -1, load->within->fd, false))
        return;
    load->from_root = true;
    finding->fresh_until = clock_now() + FRESH_TIME;
    lookup_from_root(&finding->lookup, finding->crossed);
}

static void finish(struct disk_job *job);

static int submit(struct files *files, struct load *load)
{
    static const struct disk_job_kind kind = {"file load", search, finish};
    int err = disk_job_admit(files, load->finding.lane);
    if (err == -EBUSY && load->finding.was_cached) /* those are bounded by the cache */
        err = 0;
    return err ? err : disk_job_submit(files, &load->job, &kind, load->finding.lane);
}

static uint64_t lane_of(const struct site *site, struct span prefix)
{
    uint64_t root = XXH3_64bits(site->root, strlen(site->root));
    return XXH3_64bits_withSeed(prefix.data, prefix.length, root) | 1;
}

/* The name where the lookup stopped. For a file's own name, all those in its folder are one. */
static uint64_t lane_beyond(const struct finding *finding)
{
    struct span folder = path_folder(finding->lookup.path);
    size_t reached = finding->lookup.folder_length;
    struct span rest = span_skip(folder, reached);
    return lane_of(finding->site,
                   (struct span){folder.data, reached + span_cut(&rest, '/').length});
}

/* Whether the pool should have another go. */
static bool prepare_retry(struct files *files, struct load *load)
{
    struct finding *finding = &load->finding;
    int err = lookup_error(&finding->lookup);
    if (err == -EXDEV && !finding->crossed) {
        finding->crossed = true;
        finding->lane = lane_beyond(finding);
        return true;
    }
    if (load->retried || (err != -EMFILE && err != -ENFILE && err != -ESTALE))
        return false;
    load->retried = true;
    return err == -ESTALE || files_release_descriptors(files);
}

static void learn_folder(struct files *files, struct finding *finding)
{
    struct folder *folder = folder_learn(files, finding->site, &finding->lookup);
    if (folder)
        ref_hold(&folder->ref);
    if (finding->folder)
        ref_drop(&finding->folder->ref);
    finding->folder = folder;
}

static void finish(struct disk_job *job)
{
    struct load *load = container_of(job, struct load, job);
    struct files *files = job->files;
    bool wanted = list_linked(&load->by_age);
    bool current = wanted && load->sites == files->sites;
    load->disk_time += disk_job_run_time(job);
    if (current && load->from_root)
        learn_folder(files, &load->finding);
    int err = 0;
    if (!wanted || !prepare_retry(files, load))
        err = keep(files, &load->finding, current, &load->entry);
    else if ((err = submit(files, load)) == 0)
        return;
    settle(files, load, err);
    ref_drop(&load->ref);
}

void loads_give_up(struct files *files, uint64_t cutoff)
{
    list_each (node, &files->loads_by_age) {
        struct load *load = container_of(node, struct load, by_age);
        if (load->began_at >= cutoff)
            return;
        settle(files, load, -ETIMEDOUT);
        if (disk_job_cancel(&load->job))
            ref_drop(&load->ref);
    }
}

/* Takes the references that the finding needs to outlive this callback. */
static int start(struct files *files, const struct finding *finding, struct load **started)
{
    struct span path = finding->lookup.path;
    struct load *load = malloc(sizeof *load + path.length);
    if (!load)
        return -ENOMEM;
    *load = (struct load){.node.scope = finding->site,
                          .ref = {1, free_load},
                          .sites = sites_hold(files->sites),
                          .began_at = loop_now(files->loop),
                          .finding = *finding,
                          .from_root = !finding->folder};
    load->node.name = span_between(load->path, put_span(load->path, path));
    load->finding.lookup.path = load->node.name;
    if (finding->previous)
        ref_hold(&finding->previous->ref);
    if (finding->folder) {
        ref_hold(&finding->folder->ref);
        load->within = descriptor_hold(finding->folder->descriptor);
    }
    int err = ph_promise_new(files->loop, "file load", &load->promise);
    if (err || (err = submit(files, load))) {
        ref_drop(&load->ref);
        return err;
    }
    table_insert(&files->loads, &load->node);
    list_append(&files->loads_by_age, &load->by_age);
    files_schedule_sweep(files);
    counter_add(&files->figures->pool_loads, 1);
    *started = load;
    return 0;
}

static bool is_listed_as_missing(const struct folder *folder, struct span path)
{
    struct span rest = span_skip(path, folder->node.name.length);
    return folder_lacks(folder, rest.length > 0 ? span_cut(&rest, '/') : path_name(path),
                        CODING_IDENTITY);
}

static bool find_cached(struct finding *finding)
{
    struct folder *folder = finding->folder;
    const struct descriptor *root = folder_root(folder)->descriptor;
    return lookup_within(&finding->lookup, root ? root->fd : -1, folder->descriptor->fd, true);
}

/* Until the root is known to be local, it is a lane of its own. */
static void choose_lane(struct files *files, struct finding *finding, const struct entry *expired,
                        uint64_t now)
{
    struct folder *root = folder_nearest(files, finding->site, SPAN("/"));
    finding->crossed = expired && expired->lane != NO_LANE;
    if (finding->crossed)
        finding->lane = expired->lane;
    else if (!root || !folder_check(files, root, now))
        finding->lane = lane_of(finding->site, SPAN(""));
}

static int look_up(struct files *files, const struct site *site, struct span path,
                   struct entry *expired, uint64_t now, struct load_result *result)
{
    struct folder *folder = folder_nearest(files, site, path);
    if (folder && folder_check(files, folder, now) && is_listed_as_missing(folder, path)) {
        if (expired)
            cache_remove(files, expired);
        counter_add(&files->figures->hits, 1);
        return 0;
    }
    struct table_node *pending = table_find(&files->loads, site, path);
    if (pending) {
        result->load = container_of(pending, struct load, node);
        counter_add(&files->figures->shared_loads, 1);
        return 0;
    }
    struct finding finding;
    finding_init(&finding, site, path, expired, now);
    finding.lookup.first_reserved_fd = files->limits.first_reserved_fd;
    /* Slow readers keep what the cache has evicted. While they keep too much, files are streamed.
     */
    finding.lookup.saves_memory =
        files->content_bytes > files->limits.cache_size + EVICTED_BYTES_MAX;
    if (folder && folder_open(files, folder, now)) {
        folder_note_lookup(files, folder);
        if (folder->node.name.length == path_folder(path).length)
            set_folder(&finding, folder);
    }
    if (finding.folder && find_cached(&finding)) {
        counter_add(&files->figures->cached_loads, 1);
        uint64_t size = finding.lookup.files[CODING_IDENTITY].stamp.size;
        bool admitted = expired || size > SMALL_FILE_MAX || cache_admits(files, (size_t)size);
        return keep(files, &finding, admitted, &result->entry);
    }
    choose_lane(files, &finding, expired, now);
    if (finding.folder && !finding.folder->descriptor)
        finding.folder = NULL;
    return start(files, &finding, &result->load);
}

static uint64_t not_before(const struct files *files, uint64_t asked_at)
{
    return asked_at > loop_now(files->loop) ? asked_at : loop_now(files->loop);
}

bool load_confirm(struct files *files, struct entry *entry, uint64_t asked_at)
{
    if (asked_at < entry->fresh_until) {
        counter_add(&files->figures->hits, 1);
        return true;
    }
    uint64_t now = not_before(files, asked_at);
    if (entry->doubted_at == now || !entry_revalidate(files, entry, now)) {
        entry->doubted_at = now;
        return false;
    }
    counter_add(&files->figures->revalidations, 1);
    cache_touch(files, entry);
    snapshot_consider(files, entry);
    return true;
}

int load_path(struct files *files, const struct site *site, struct span path, uint64_t asked_at,
              struct load_result *result)
{
    *result = (struct load_result){0};
    struct entry *entry = cache_find(files, site, path);
    if (!entry || !load_confirm(files, entry, asked_at))
        return look_up(files, site, path, entry, not_before(files, asked_at), result);
    ref_hold(&entry->ref);
    result->entry = entry;
    return 0;
}
