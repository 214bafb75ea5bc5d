/* Which lane a lookup runs in (see disk/queues.h), and which mount it is taken to wait for.
 *
 * A lookup first runs outside any lane, and stops at a mount point or an absolute link. It then
 * runs again in a lane named after that place. A root that is not known to be local is a lane too.
 * But a local one must not wait behind mounts that hang: while that lane is full, a lookup goes
 * ahead outside it, and stops short of the root if that is remote. */
#pragma once

#include "files/cache/entry.h"

struct lanes {
    struct folders *folders;
    struct {
        uint64_t lane;
        struct mount *mount;
    } remote_roots[16]; /* to say what a lookup waits for before it has run */
};

/* For a path of the tree. `known` is its last entry, or NULL. */
uint64_t lane_for(struct lanes *lanes, const struct tree *tree, const struct entry *known,
                  uint64_t now);
/* Sets the lane and mount for a first attempt. The folder and entry may be NULL. */
void lanes_plan(struct lanes *lanes, struct finding *finding, const struct folder *nearest,
                const struct entry *expired, uint64_t now);
/* After an attempt. Returns true, having chosen another lane, if it stopped short of a mount. */
bool lanes_review(struct lanes *lanes, struct finding *finding);
