#include "net/address.h"

#include "base/span.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>

static int parse_unix(const char *path, struct address *address, struct error *error)
{
    size_t length = strlen(path);
    if (length == 0 || length >= sizeof address->local.sun_path)
        return error_set(error, -EINVAL, "a unix socket's path needs 1 to %zu bytes: '%s'",
                         sizeof address->local.sun_path - 1, path);
    address->local.sun_family = AF_UNIX;
    memcpy(address->local.sun_path, path, length + 1);
    address->length = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length + 1);
    return 0;
}

static bool parse_host(struct span host, uint16_t port, struct address *address)
{
    char text[INET6_ADDRSTRLEN];
    bool bracketed = host.length >= 2 && host.data[0] == '[' && host.data[host.length - 1] == ']';
    if (bracketed)
        host = (struct span){host.data + 1, host.length - 2};
    else if (span_equals_nocase(host, SPAN("localhost")))
        host = SPAN("127.0.0.1");
    if (host.length >= sizeof text)
        return false;
    *put_span(text, host) = '\0';
    if (bracketed) {
        address->v6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons(port)};
        address->length = sizeof address->v6;
        return inet_pton(AF_INET6, text, &address->v6.sin6_addr) == 1;
    }
    address->v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port)};
    address->length = sizeof address->v4;
    return inet_pton(AF_INET, text, &address->v4.sin_addr) == 1;
}

int address_parse(const char *text, struct address *address, struct error *error)
{
    memset(address, 0, sizeof *address);
    if (span_starts_with(span_of(text), SPAN("unix:")))
        return parse_unix(text + strlen("unix:"), address, error);
    const char *colon = strrchr(text, ':');
    uint64_t port;
    if (!colon || !span_to_number(span_of(colon + 1), &port) || port > UINT16_MAX)
        return error_set(error, -EINVAL,
                         "'%s' needs a port from 0 to 65535, as in 127.0.0.1:8080 or [::1]:8080",
                         text);
    if (!parse_host(span_between(text, colon), (uint16_t)port, address))
        return error_set(error, -EINVAL,
                         "'%s' needs an IP address before the port, such as 127.0.0.1, 0.0.0.0 "
                         "or [::]",
                         text);
    return 0;
}

void address_format(const struct address *address, char text[ADDRESS_TEXT_MAX])
{
    if (address->any.sa_family == AF_UNIX) {
        snprintf(text, ADDRESS_TEXT_MAX, "unix:%.*s", (int)sizeof address->local.sun_path,
                 address->local.sun_path);
        return;
    }
    char host[INET6_ADDRSTRLEN];
    struct peer peer = peer_of(address);
    peer_format(&peer, host);
    snprintf(text, ADDRESS_TEXT_MAX, peer.family == AF_INET6 ? "[%s]:%u" : "%s:%u", host,
             address_port(address));
}

int address_of_socket(int fd, struct address *address)
{
    memset(address, 0, sizeof *address);
    address->length = sizeof address->local;
    return getsockname(fd, &address->any, &address->length) < 0 ? -errno : 0;
}

uint16_t address_port(const struct address *address)
{
    if (address->any.sa_family == AF_INET)
        return ntohs(address->v4.sin_port);
    return address->any.sa_family == AF_INET6 ? ntohs(address->v6.sin6_port) : 0;
}

struct peer peer_of(const struct address *address)
{
    enum { V4_BYTES = 4, MAPPED_PREFIX = 12 };
    struct peer peer = {.family = AF_INET};
    const struct in6_addr *v6 = &address->v6.sin6_addr;
    if (address->any.sa_family == AF_INET) {
        memcpy(peer.bytes, &address->v4.sin_addr, V4_BYTES);
    } else if (address->any.sa_family != AF_INET6) {
        peer.family = 0;
    } else if (IN6_IS_ADDR_V4MAPPED(v6)) {
        memcpy(peer.bytes, v6->s6_addr + MAPPED_PREFIX, V4_BYTES);
    } else {
        peer.family = AF_INET6;
        memcpy(peer.bytes, v6, sizeof peer.bytes);
    }
    return peer;
}

void peer_format(const struct peer *peer, char text[INET6_ADDRSTRLEN])
{
    if (peer->family == AF_INET) { /* inet_ntop uses printf, and the access log is hot */
        for (int i = 0; i < 4; i++) {
            text = put_number(text, peer->bytes[i]);
            *text++ = i < 3 ? '.' : '\0';
        }
    } else if (!inet_ntop(peer->family, peer->bytes, text, INET6_ADDRSTRLEN)) {
        memcpy(text, "-", sizeof "-");
    }
}
