#include "files/cache/lanes.h"

#include "files/disk/open.h"
#include "files/site/path.h"

#include <errno.h>

static uint64_t lane_of(const struct tree *tree, struct span prefix)
{
    uint64_t root = XXH3_64bits(tree->folder, strlen(tree->folder));
    return XXH3_64bits_withSeed(prefix.data, prefix.length, root) | 1;
}

/* The name where the lookup stopped. For a file's own name, all those in its folder are one. */
static uint64_t lane_beyond(const struct finding *finding)
{
    struct span folder = path_folder(finding->lookup.path);
    size_t reached = finding->lookup.folder_length;
    struct span rest = span_skip(folder, reached);
    return lane_of(finding->lookup.tree,
                   (struct span){folder.data, reached + span_cut(&rest, '/').length});
}

uint64_t lane_for(struct lanes *lanes, const struct tree *tree, const struct entry *known,
                  uint64_t now)
{
    if (known && known->lane != NO_LANE)
        return known->lane;
    struct folder *root = folder_nearest(lanes->folders, tree, SPAN("/"));
    /* Without openat2 the loop cannot tell, so the lookup itself stops short of a remote root. */
    bool local = root && (disk_has_openat2() ? folder_check(lanes->folders, root, now)
                                             : root->medium != MEDIUM_REMOTE);
    return local ? NO_LANE : lane_of(tree, SPAN(""));
}

static size_t slot_of(const struct lanes *lanes, uint64_t lane)
{
    return lane / 2 % COUNT_OF(lanes->remote_roots);
}

void lanes_plan(struct lanes *lanes, struct finding *finding, const struct folder *nearest,
                const struct entry *expired, uint64_t now)
{
    finding->crossed = expired && expired->lane != NO_LANE;
    finding->lane = lane_for(lanes, finding->lookup.tree, expired, now);
    size_t slot = slot_of(lanes, finding->lane);
    if (finding->crossed)
        finding->mount = expired->mount;
    else if (finding->lane != NO_LANE && lanes->remote_roots[slot].lane == finding->lane)
        finding->mount = lanes->remote_roots[slot].mount;
    else if (nearest)
        finding->mount = nearest->mount;
    bool may_be_local = !finding->crossed && !(finding->mount && finding->mount->remote);
    bool goes_ahead =
        may_be_local && disk_lane_is_full(lanes->folders->descriptors->queues, finding->lane);
    if (goes_ahead)
        finding->lane = NO_LANE;
    finding->lookup.local_root = goes_ahead || (finding->lane == NO_LANE && !disk_has_openat2());
}

bool lanes_review(struct lanes *lanes, struct finding *finding)
{
    if (finding->crossed)
        return false;
    struct lookup *lookup = &finding->lookup;
    bool stopped = lookup_error(lookup) == -EXDEV;
    if (stopped && lookup->local_root && !lookup->root.exists) {
        lookup->local_root = false;
        finding->lane = lane_of(lookup->tree, SPAN(""));
    } else if (stopped) {
        finding->crossed = true;
        finding->lane = lane_beyond(finding);
    } else if (finding->lane != NO_LANE) {
        size_t slot = slot_of(lanes, finding->lane);
        lanes->remote_roots[slot].lane = finding->lane;
        lanes->remote_roots[slot].mount = finding->mount;
    }
    return stopped;
}
