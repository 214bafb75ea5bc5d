#include "files/cache/renewal.h"

#include "base/bounds.h"
#include "files/disk/open.h"

#include <stdlib.h>

/* A round has 15 ms of FRESH_TIME to finish in, before requests turn to the pool themselves. */
enum { PERIOD_MS = 30, FOLDERS_MAX = 512 };

#define WANTED_TIME (100 * NS_PER_MS)

struct renewed {
    struct folder *folder;
    bool keeps_fd;
    int fd, error;
    struct stamp stamp;
};

struct round {
    struct disk_job job;
    struct renewal *renewal;
    struct sites *sites; /* which own the folders' trees */
    size_t count;
    struct renewed folders[];
};

static void resolve(struct renewed *renewed, int root_fd)
{
    const char *path = renewed->folder->path + 1;
    renewed->fd =
        root_fd < 0 ? root_fd : disk_open(root_fd, path[0] ? path : ".", DISK_FOLDER | DISK_LOCAL);
    renewed->error =
        renewed->fd < 0 ? renewed->fd : stamp_take_cached(renewed->fd, &renewed->stamp);
    if (!renewed->keeps_fd) {
        disk_close(renewed->fd);
        renewed->fd = -1;
    }
}

static void resolve_all(struct disk_job *job)
{
    struct round *round = container_of(job, struct round, job);
    const struct tree *tree = NULL;
    int root_fd = -1;
    for (size_t i = 0; i < round->count; i++) {
        if (tree != round->folders[i].folder->node.scope) {
            tree = round->folders[i].folder->node.scope;
            disk_close(root_fd);
            root_fd = disk_open_root(tree->folder, DISK_LOCAL);
        }
        resolve(&round->folders[i], root_fd);
    }
    disk_close(root_fd);
}

static void free_round(struct round *round)
{
    for (size_t i = 0; i < round->count; i++)
        ref_drop(&round->folders[i].folder->ref);
    sites_drop(round->sites);
    free(round);
}

static void on_due(void *arg)
{
    struct renewal *renewal = arg;
    renewal_stop(renewal);
    renewal_start(renewal);
}

static void finish(struct disk_job *job)
{
    struct round *round = container_of(job, struct round, job);
    struct renewal *renewal = round->renewal;
    uint64_t began = job->job.started_at;
    for (size_t i = 0; i < round->count; i++) {
        const struct renewed *renewed = &round->folders[i];
        folder_renew(renewal->folders, renewed->folder, renewed->fd,
                     renewed->error ? NULL : &renewed->stamp, began + FRESH_TIME);
    }
    free_round(round);
    renewal->on_pool = false;
    ph_loop *loop = renewal->folders->context->loop;
    if (!loop)
        return;
    uint64_t spent_ms = smaller((clock_now() - began) / NS_PER_MS, PERIOD_MS);
    if (ph_set_timeout(loop, "folder renewal", (uint32_t)(PERIOD_MS - spent_ms), on_due, renewal,
                       &renewal->timer) == 0)
        ph_timer_unref(renewal->timer);
}

void renewal_start(struct renewal *renewal)
{
    static const struct disk_job_kind kind = {"folder renewal", resolve_all, finish};
    struct folders *folders = renewal->folders;
    if (renewal->timer || renewal->on_pool)
        return;
    uint64_t now = loop_now(folders->context->loop);
    struct folder *wanted[FOLDERS_MAX];
    size_t count = folders_wanted(folders, now - smaller(now, WANTED_TIME), wanted, FOLDERS_MAX);
    struct round *round = count ? malloc(sizeof *round + count * sizeof(struct renewed)) : NULL;
    if (!round)
        return;
    const struct tree *tree = wanted[0]->node.scope;
    *round =
        (struct round){.renewal = renewal, .sites = sites_hold(tree->site->sites), .count = count};
    size_t room =
        folders_open_max(folders) - smaller(folders->open_count, folders_open_max(folders));
    for (size_t i = 0; i < count; i++) {
        bool keeps_fd = !wanted[i]->descriptor && room > 0;
        room -= keeps_fd;
        round->folders[i] = (struct renewed){.folder = wanted[i], .keeps_fd = keeps_fd};
        ref_hold(&wanted[i]->ref);
    }
    renewal->on_pool =
        disk_job_submit(folders->descriptors->queues, &round->job, &kind, NO_LANE) == 0;
    if (!renewal->on_pool)
        free_round(round);
}

void renewal_stop(struct renewal *renewal)
{
    if (!renewal->timer)
        return;
    ph_timer_clear(renewal->timer);
    ph_timer_release(renewal->timer);
    renewal->timer = NULL;
}
