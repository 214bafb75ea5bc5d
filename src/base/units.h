/* Numbers as operators write them. The parsers return false for anything else, or on overflow. */
#pragma once

#include "base/span.h"

/* Small enough that adding one to a time cannot overflow. */
#define DURATION_MS_MAX (UINT64_C(1) << 57)

/* "250ms", "1.5s", "2m", "1h30m" or "2d". */
bool units_duration_ms(struct span text, uint64_t *ms);
/* "512", "64K", "1.5MB", "1GiB": all in powers of 1024. */
bool units_bytes(struct span text, uint64_t *bytes);
/* on, true, yes or 1; off, false, no or 0. */
bool units_switch(struct span text, bool *on);
