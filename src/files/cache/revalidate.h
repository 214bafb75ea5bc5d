/* Checks an expired entry against the disk, without waiting for it. */
#pragma once

#include "files/cache/entry.h"

/* False if it needs a lookup. */
bool entry_revalidate(struct folders *folders, struct entry *entry, uint64_t now);
/* Whether the files that it streams are still as its headers will describe them. */
bool entry_streams_unchanged(struct entry *entry);
