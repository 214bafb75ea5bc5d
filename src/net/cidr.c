#include "net/cidr.h"

#include <arpa/inet.h>
#include <errno.h>

enum { IPV4_BITS = 32, IPV6_BITS = 128, MAPPED_PREFIX_BITS = IPV6_BITS - IPV4_BITS };

bool peer_parse(struct span text, struct peer *peer)
{
    char copy[INET6_ADDRSTRLEN];
    if (text.length == 0 || text.length >= sizeof copy || memchr(text.data, '\0', text.length))
        return false;
    *put_span(copy, text) = '\0';
    struct peer parsed = {.family = AF_INET};
    struct in6_addr v6;
    if (inet_pton(AF_INET, copy, parsed.bytes) != 1) {
        if (inet_pton(AF_INET6, copy, &v6) != 1)
            return false;
        size_t skipped = IN6_IS_ADDR_V4MAPPED(&v6) ? MAPPED_PREFIX_BITS / 8 : 0;
        memcpy(parsed.bytes, v6.s6_addr + skipped, sizeof v6 - skipped);
        parsed.family = skipped ? AF_INET : AF_INET6;
    }
    *peer = parsed;
    return true;
}

static struct peer network_of(struct peer peer, unsigned bits)
{
    for (unsigned i = bits / 8; i < sizeof peer.bytes; i++)
        peer.bytes[i] &= i == bits / 8 ? (uint8_t)(0xff00 >> bits % 8) : 0;
    return peer;
}

int cidr_parse(const char *text, struct cidr *cidr, struct error *error)
{
    *cidr = (struct cidr){0};
    struct span suffix = span_of(text);
    if (span_equals_nocase(suffix, SPAN("unix")))
        return 0;
    struct span address = span_cut(&suffix, '/');
    if (!peer_parse(address, &cidr->network))
        return error_set(error, -EINVAL,
                         "\"%s\" is not an address or a network, such as 192.0.2.0/24", text);
    unsigned most = strchr(text, ':') ? IPV6_BITS : IPV4_BITS;
    unsigned least = cidr->network.family == AF_INET ? most - IPV4_BITS : 0;
    uint64_t bits = most;
    if (suffix.data && (!span_to_number(suffix, &bits) || bits < least || bits > most))
        return error_set(error, -EINVAL, "the prefix length of \"%s\" must be from %u to %u", text,
                         least, most);
    cidr->bits = (uint8_t)(bits - least);
    cidr->network = network_of(cidr->network, cidr->bits);
    return 0;
}

bool cidr_list_contains(const struct cidr_list *list, const struct peer *peer)
{
    for (size_t i = 0; i < list->count; i++) {
        struct peer network = network_of(*peer, list->all[i].bits);
        if (memcmp(&network, &list->all[i].network, sizeof network) == 0)
            return true;
    }
    return false;
}
