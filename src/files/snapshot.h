/* Copies of busy, medium-sized files in sealed memory files. Unlike the files themselves they never
 * change, so sendfile can take all of them, and TLS needs no read. */
#pragma once

#include "files/entry.h"

/* For an entry that was found unchanged. The pool takes a snapshot if one would pay. */
void snapshot_consider(struct files *files, struct entry *entry);
/* A file that is downloaded again and again is busy too, before any revalidation can show it. */
void snapshot_note_download(struct files *files, const struct entry *entry);
