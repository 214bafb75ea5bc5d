/* Copies of busy, medium-sized files in sealed memory files. Unlike the files themselves they never
 * change, so sendfile can take all of them, and TLS needs no read. */
#pragma once

#include "files/entry.h"

/* For an entry that was found unchanged. The pool takes a snapshot if one would pay. */
void snapshot_consider(struct files *files, struct entry *entry);
