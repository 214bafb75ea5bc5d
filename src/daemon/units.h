/* Numbers as operators write them. The parsers return false for anything else, or on overflow. */
#pragma once

#include "base/span.h"

/* "250ms", "1.5s", "2m", "1h", or a bare 0. */
bool units_duration_ms(struct span text, uint64_t *ms);
/* "512", "64K", "1.5MB", "1GiB": all in powers of 1024. */
bool units_bytes(struct span text, uint64_t *bytes);
/* on, true, yes or 1; off, false, no or 0. */
bool units_switch(struct span text, bool *on);
