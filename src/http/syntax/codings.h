/* Content codings, which are served from precompressed siblings (RFC 9110 section 12.5.3). */
#pragma once

#include "base/span.h"

enum coding { CODING_IDENTITY, CODING_BR, CODING_ZSTD, CODING_GZIP, CODING_COUNT };

extern const struct coding_names {
    struct span token, suffix;
} coding_names[CODING_COUNT];

/* Chooses among identity and `offered`, a set of 1 << coding. The highest weight wins; among
 * equals, the first sibling in the order above. With nothing acceptable, it is identity. */
enum coding coding_choose(struct span accept_encoding, unsigned offered);
