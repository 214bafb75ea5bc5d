/* The input is the start of a connection from a load balancer. */
#include "fuzz.h"
#include "net/proxy_header.h"

#include <arpa/inet.h>
#include <errno.h>

static const struct peer balancer = {.family = AF_INET, .bytes = {192, 0, 2, 200}};

static ssize_t parse_prefix(struct span bytes, size_t length, struct peer *peer)
{
    struct span prefix = isolate(take(&bytes, length));
    *peer = balancer;
    ssize_t result = proxy_header_parse(prefix, peer);
    require(result == -EPROTO || (result >= 0 && (size_t)result <= prefix.length));
    require(result > 0 || memcmp(peer, &balancer, sizeof *peer) == 0);
    release(prefix);
    return result;
}

/* The address is the source that the header names, never the destination or a mix. */
static void check_source(struct span header, const struct peer *peer)
{
    enum { V2_ADDRESSES = 16, MAPPED_PREFIX = 12 };
    char source[sizeof(struct in6_addr)] = {0};
    bool v6;
    if (header.data[0] == 'P') {
        char text[INET6_ADDRSTRLEN] = {0};
        v6 = span_equals(take(&header, strlen("PROXY TCP6 ")), SPAN("PROXY TCP6 "));
        struct span word = span_cut(&header, ' ');
        put_span(text, take(&word, sizeof text - 1));
        require(inet_pton(v6 ? AF_INET6 : AF_INET, text, source) == 1);
    } else {
        v6 = take(&header, V2_ADDRESSES).data[13] >> 4 == 2;
        put_span(source, take(&header, sizeof source));
    }
    if (peer->family == AF_INET6)
        require(v6 && memcmp(peer->bytes, source, sizeof source) == 0);
    else
        require(memcmp(peer->bytes, source + (v6 ? MAPPED_PREFIX : 0), 4) == 0);
}

void fuzz(struct span input)
{
    struct span bytes = stretch(input, (size_t)2 * PROXY_HEADER_MAX);
    struct peer peer;
    struct peer again;
    ssize_t result = parse_prefix(bytes, bytes.length, &peer);
    require(result <= PROXY_HEADER_MAX && (result != 0 || bytes.length < PROXY_HEADER_MAX));

    /* A part of the bytes gets the same verdict, or none yet. */
    size_t cut = roll(bytes.length + 1);
    ssize_t early = parse_prefix(bytes, cut, &again);
    require(result < 0 ? early <= 0 : early == (cut >= (size_t)result ? result : 0));
    if (result > 0) {
        require(parse_prefix(bytes, (size_t)result - 1, &again) == 0);
        require(parse_prefix(bytes, (size_t)result, &again) == result);
        require(memcmp(&peer, &again, sizeof peer) == 0);
        if (memcmp(&peer, &balancer, sizeof peer) != 0)
            check_source(bytes, &peer);
    }
    release(bytes);
}
