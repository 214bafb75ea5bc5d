/* The PROXY protocol's header, versions 1 and 2. */
#pragma once

#include "base/span.h"
#include "net/address.h"

#include <sys/types.h>

enum { PROXY_HEADER_MAX = 4096 };

/* Returns the header's length, 0 if more bytes are needed, or -EPROTO. `peer` is changed only
 * when a complete header carries a client's address. */
ssize_t proxy_header_parse(struct span bytes, struct peer *peer);
