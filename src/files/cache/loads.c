#include "files/cache/loads.h"

#include "files/cache/revalidate.h"
#include "files/compress/compress.h"
#include "files/disk/open.h"
#include "files/site/path.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { RETRIES_MAX = 4 };

void loads_init(struct loads *loads, struct sealer *sealer, struct buffers *buffers)
{
    struct cache *cache = sealer->cache;
    *loads = (struct loads){.context = cache->context,
                            .queues = cache->descriptors->queues,
                            .buffers = buffers,
                            .folders = cache->folders,
                            .cache = cache,
                            .sealer = sealer,
                            .lanes.folders = cache->folders,
                            .renewal.folders = cache->folders};
    table_init(&loads->table);
    list_init(&loads->by_age);
}

void loads_begin_afresh(struct loads *loads, const struct sites *sites)
{
    renewal_stop(&loads->renewal);
    folders_clear(loads->folders);
    cache_clear(loads->cache);
    loads->current = sites;
}

static void report_refusal(struct files_context *context, const struct lookup *lookup)
{
    if (lookup->refusal) {
        files_report_refusal(context, "not served", SPAN(""), lookup->refusal);
    } else if (lookup_error(lookup) == -EACCES) {
        char denial[96];
        snprintf(denial, sizeof denial, "Permission denied: user %u may not %s", geteuid(),
                 lookup->folder_denied ? "enter a folder on the way to it" : "read it");
        files_report_refusal(context, lookup->tree->folder, lookup->path, denial);
    }
}

/* A small local file that was just read is in the kernel's cache, whichever thread read it. */
static bool is_admitted(struct loads *loads, const struct finding *finding)
{
    const struct found_file *file = &finding->lookup.files[CODING_IDENTITY];
    return finding->was_cached || !file->content || file->medium == MEDIUM_REMOTE ||
           cache_admits(loads->cache, file->content->size);
}

static int keep(struct loads *loads, struct finding *finding, bool current, struct entry **entry)
{
    bool admitted = current && is_admitted(loads, finding);
    if (loads->context->loop)
        report_refusal(loads->context, &finding->lookup);
    int err = entry_make(loads->folders->descriptors, loads->buffers, finding, entry);
    if (!err && admitted) {
        cache_insert(loads->cache, *entry);
        sealer_consider(loads->sealer, *entry);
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

static void settle(struct loads *loads, struct load *load, int err)
{
    if (!list_linked(&load->by_age))
        return;
    list_remove(&load->by_age);
    table_remove(&loads->table, &load->node);
    if (err)
        ph_promise_reject(load->promise, err);
    else
        ph_promise_resolve(load->promise, load->entry);
}

static void search(struct disk_job *job)
{
    struct load *load = container_of(job, struct load, job);
    struct finding *finding = &load->finding;
    finding->looked_up_at = larger(clock_now(), finding->looked_up_at);
    if (!load->from_root && lookup_within(&finding->lookup, -1, load->within->fd, false))
        return;
    load->from_root = true;
    finding->fresh_until = finding->looked_up_at + FRESH_TIME;
    struct lookup *lookup = &finding->lookup;
    lookup->compressible =
        compress_gains(site_media_type(lookup->tree->site, finding->path), COMPRESS_FILE_MIN);
    lookup->mount = finding->mount;
    lookup->asked_before = finding->was_cached;
    lookup_from_root(lookup, finding->crossed);
    if (!finding->crossed &&
        (lookup_error(lookup) == -EXDEV || finding->lane != NO_LANE || !finding->mount))
        finding->mount = tree_mount(lookup->tree, lookup->path);
}

void load_wait_begin(struct load_wait *wait, struct load *load, ph_request *request)
{
    *wait = (struct load_wait){
        .load = load, .request = request, .since = loop_now(load->loads->context->loop)};
    list_append(&load->waits, &wait->node);
    ref_hold(&load->ref);
    request->mount = mount_name(load->job.mount);
}

void load_wait_end(struct load_wait *wait)
{
    uint64_t waited = loop_now(wait->load->loads->context->loop) - wait->since;
    uint64_t on_disk = smaller(wait->load->disk_time, waited);
    wait->request->disk_time += on_disk;
    wait->request->pool_wait += waited - on_disk;
    list_remove(&wait->node);
}

static void finish(struct disk_job *job);

static int submit(struct loads *loads, struct load *load)
{
    static const struct disk_job_kind kind = {"file load", search, finish};
    int err = disk_job_admit(loads->queues, load->finding.lane);
    if (err == -EBUSY && load->finding.was_cached) /* those are bounded by the cache */
        err = 0;
    return err ? err : disk_job_submit(loads->queues, &load->job, &kind, load->finding.lane);
}

/* The cache gives way first. What it lets go of stays open if a download holds it too, so then the
 * client that holds most gives way. */
static bool free_descriptor(struct loads *loads, const struct load *load)
{
    const struct descriptors *descriptors = loads->folders->descriptors;
    size_t before = descriptors->count;
    while (descriptors->count == before && cache_release_some_descriptors(loads->cache))
        continue;
    if (descriptors->count < before)
        return true;
    list_each (node, &load->waits) {
        ph_request *request = container_of(node, struct load_wait, node)->request;
        if (!http_abandoned(request))
            return http_free_descriptor(request);
    }
    return false;
}

/* Whether the pool should have another go. */
static bool prepare_retry(struct loads *loads, struct load *load)
{
    struct finding *finding = &load->finding;
    int err = lookup_error(&finding->lookup);
    if (lanes_review(&loads->lanes, finding))
        return true;
    bool no_descriptor = err == -EMFILE || err == -ENFILE;
    if ((!no_descriptor && err != -ESTALE) || load->retries++ == RETRIES_MAX)
        return false;
    return !no_descriptor || free_descriptor(loads, load);
}

static void learn_folder(struct loads *loads, struct finding *finding)
{
    struct folder *folder = folder_learn(loads->folders, &finding->lookup);
    if (folder && finding->lookup.follows_folder && lookup_error(&finding->lookup) != -EXDEV)
        folder->mount = finding->mount;
    if (folder)
        ref_hold(&folder->ref);
    if (finding->folder)
        ref_drop(&finding->folder->ref);
    finding->folder = folder;
}

static void finish(struct disk_job *job)
{
    struct load *load = container_of(job, struct load, job);
    struct loads *loads = load->loads;
    bool wanted = list_linked(&load->by_age);
    bool current = wanted && load->sites == loads->current;
    load->disk_time += disk_job_run_time(job);
    job->mount = load->finding.mount;
    list_each (node, &load->waits)
        container_of(node, struct load_wait, node)->request->mount = mount_name(job->mount);
    if (current && load->from_root)
        learn_folder(loads, &load->finding);
    int err = 0;
    if (!wanted || !prepare_retry(loads, load))
        err = keep(loads, &load->finding, current, &load->entry);
    else if ((err = submit(loads, load)) == 0)
        return;
    settle(loads, load, err);
    ref_drop(&load->ref);
}

void loads_give_up(struct loads *loads, uint64_t cutoff)
{
    list_each (node, &loads->by_age) {
        struct load *load = container_of(node, struct load, by_age);
        if (load->began_at >= cutoff)
            return;
        if (!disk_job_is_stuck(&load->job, cutoff))
            continue;
        settle(loads, load, -ETIMEDOUT);
        if (disk_job_cancel(&load->job))
            ref_drop(&load->ref);
    }
}

/* Takes the references that the finding needs to outlive this callback. */
static int start(struct loads *loads, const struct finding *finding, struct load **started)
{
    const struct tree *tree = finding->lookup.tree;
    struct span path = finding->path;
    struct load *load = malloc(sizeof *load + path.length);
    if (!load)
        return -ENOMEM;
    *load = (struct load){.node.scope = tree->site,
                          .loads = loads,
                          .ref = {1, free_load},
                          .sites = sites_hold(tree->site->sites),
                          .began_at = loop_now(loads->context->loop),
                          .job.mount = finding->mount,
                          .finding = *finding,
                          .from_root = !finding->folder};
    list_init(&load->waits);
    load->node.name = span_between(load->path, put_span(load->path, path));
    load->finding.path = load->node.name;
    load->finding.lookup.path = tree_path(tree, load->node.name);
    if (finding->previous)
        ref_hold(&finding->previous->ref);
    if (finding->folder) {
        ref_hold(&finding->folder->ref);
        load->within = descriptor_hold(finding->folder->descriptor);
    }
    int err = ph_promise_new(loads->context->loop, "file load", &load->promise);
    if (err || (err = submit(loads, load))) {
        ref_drop(&load->ref);
        return err;
    }
    table_insert(&loads->table, &load->node);
    list_append(&loads->by_age, &load->by_age);
    files_schedule_sweep(loads->context, SWEEP_PERIOD_MS);
    counter_add(&loads->context->figures->pool_loads, 1);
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
    const struct descriptor *root = (folder->root ? folder->root : folder)->descriptor;
    return lookup_within(&finding->lookup, root ? root->fd : -1, folder->descriptor->fd, true);
}

uint64_t load_lane(struct loads *loads, const struct tree *tree, struct span path)
{
    return lane_for(&loads->lanes, tree, cache_find(loads->cache, tree->site, path),
                    loop_now(loads->context->loop));
}

/* Slow readers keep what the cache has evicted. While they keep too much, files are streamed. */
static bool holds_too_much(const struct loads *loads)
{
    enum { LEEWAY = 4 * 1024 * 1024 };
    size_t size = loads->context->limits.cache_size;
    return loads->buffers->content_bytes + loads->sealer->bytes > size + size / 4 + LEEWAY;
}

static int look_up(struct loads *loads, const struct tree *tree, struct span path,
                   struct entry *expired, uint64_t now, struct load_result *result)
{
    struct span within = tree_path(tree, path);
    struct folder *folder = folder_nearest(loads->folders, tree, within);
    if (folder && folder_check(loads->folders, folder, now) &&
        is_listed_as_missing(folder, within)) {
        if (expired)
            cache_remove(loads->cache, expired);
        counter_add(&loads->context->figures->hits, 1);
        return 0;
    }
    struct table_node *pending = table_find(&loads->table, tree->site, path);
    if (pending) {
        result->load = container_of(pending, struct load, node);
        counter_add(&loads->context->figures->shared_loads, 1);
        return 0;
    }
    struct finding finding;
    finding_init(&finding, tree, path, expired, now);
    finding.lookup.first_reserved_fd = loads->context->limits.first_reserved_fd;
    finding.lookup.saves_memory = holds_too_much(loads);
    if (folder && folder_open(loads->folders, folder, now)) {
        folder_note_lookup(loads->folders, folder);
        if (folder->node.name.length == path_folder(within).length)
            set_folder(&finding, folder);
    }
    /* Where every read needs the pool, the loop can only find that a file is unchanged. */
    if (finding.folder && (finding.previous || folder->medium != MEDIUM_OVERLAY) &&
        find_cached(&finding)) {
        counter_add(&loads->context->figures->cached_loads, 1);
        finding.mount = folder->mount;
        return keep(loads, &finding, true, &result->entry);
    }
    lanes_plan(&loads->lanes, &finding, folder, expired, now);
    if (finding.folder && !finding.folder->descriptor)
        finding.folder = NULL;
    result->mount = mount_name(finding.mount);
    finding.lookup.descriptors_to_spare = descriptors_to_spare(loads->folders->descriptors);
    if (!disk_has_openat2())
        renewal_start(&loads->renewal);
    return start(loads, &finding, &result->load);
}

bool load_confirm(struct loads *loads, struct entry *entry, uint64_t asked_at)
{
    if (asked_at < entry->fresh_until) {
        if (!load_answers(entry, asked_at) && !entry_streams_unchanged(entry))
            return false;
        counter_add(&loads->context->figures->hits, 1);
        return true;
    }
    uint64_t now = larger(asked_at, loop_now(loads->context->loop));
    if (entry->doubted_at == now || !entry_revalidate(loads->folders, entry, now)) {
        entry->doubted_at = now;
        return false;
    }
    counter_add(&loads->context->figures->revalidations, 1);
    cache_touch(loads->cache, entry);
    sealer_consider(loads->sealer, entry);
    return true;
}

int load_path(struct loads *loads, const struct tree *tree, struct span path, uint64_t asked_at,
              struct load_result *result)
{
    *result = (struct load_result){0};
    struct entry *entry = cache_find(loads->cache, tree->site, path);
    if (!entry || !load_confirm(loads, entry, asked_at))
        return look_up(loads, tree, path, entry, larger(asked_at, loop_now(loads->context->loop)),
                       result);
    ref_hold(&entry->ref);
    result->entry = entry;
    return 0;
}
