/* Networks as users write them: 192.0.2.0/24, 2001:db8::/32, or one address. */
#pragma once

#include "base/span.h"
#include "net/address.h"

struct cidr {
    struct peer network;
    uint8_t bits;
};

struct cidr_list {
    struct cidr *all;
    size_t count;
};

/* A numeric address with nothing around it. An IPv4-mapped IPv6 address becomes IPv4. */
bool peer_parse(struct span text, struct peer *peer);

/* Also takes "unix", for the clients of Unix sockets. Returns 0 or -EINVAL. */
int cidr_parse(const char *text, struct cidr *cidr, struct error *error);
bool cidr_list_contains(const struct cidr_list *list, const struct peer *peer);
