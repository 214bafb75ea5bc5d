/* X-Forwarded-For and X-Forwarded-Proto. Each proxy appends the address that it was reached from,
 * so the list is read from its end, and only as far as it was written by trusted proxies. */
#pragma once

#include "http/syntax/head.h"
#include "net/cidr.h"

/* `client` and `https` come in as those of the connection. If that is a trusted proxy's, they are
 * changed to the last untrusted address and the scheme that it used. The walk also ends at an
 * entry that is not an address, and then `client` is the proxy that wrote it. */
void forwarded_client(const struct http_head *head, const struct cidr_list *trusted,
                      struct peer *client, bool *https);
