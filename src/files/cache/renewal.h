/* Keeps busy folders fresh where there is no openat2.
 *
 * Without that call the loop cannot resolve a name and be sure not to wait. So while folders are in
 * demand, one pool job resolves them all again shortly before they expire. Their files hold
 * descriptors, and the loop checks those with statx as it always does. */
#pragma once

#include "files/cache/folders.h"

struct renewal {
    struct folders *folders;
    ph_timer *timer; /* NULL unless a round is due */
    bool on_pool;
};

/* For when a folder was wanted and had expired. */
void renewal_start(struct renewal *renewal);
void renewal_stop(struct renewal *renewal);
