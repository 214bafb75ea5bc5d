/* Checks an expired entry against the disk, without waiting for it. */
#pragma once

#include "files/entry.h"

/* False if it needs a lookup. */
bool entry_revalidate(struct files *files, struct entry *entry, uint64_t now);
