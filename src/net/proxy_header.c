#include "net/proxy_header.h"

#include <arpa/inet.h>
#include <errno.h>

enum { V1_LINE_MAX = 107 };
enum { V2_COMMAND_AT = 12, V2_PROTOCOL_AT = 13, V2_LENGTH_AT = 14, V2_FIXED = 16, V2_TLV_HEAD = 3 };
enum { V2_LOCAL = 0x20, V2_PROXY = 0x21 };
enum { V2_UNSPECIFIED, V2_INET, V2_INET6, V2_UNIX, V2_FAMILIES };
enum { V2_DATAGRAM = 2 };

static const struct span v1_signature = SPAN_INIT("PROXY ");
static const struct span v2_signature = SPAN_INIT("\r\n\r\n\0\r\nQUIT\n");

static bool could_start_with(struct span bytes, struct span signature)
{
    return span_starts_with(bytes, signature) || span_starts_with(signature, bytes);
}

static bool parse_v1_host(struct span word, int family, struct address *address)
{
    char text[V1_LINE_MAX];
    *put_span(text, word) = '\0';
    address->any.sa_family = (sa_family_t)family;
    void *host = family == AF_INET ? (void *)&address->v4.sin_addr : &address->v6.sin6_addr;
    return strlen(text) == word.length && inet_pton(family, text, host) == 1;
}

static bool is_v1_port(struct span word)
{
    uint64_t port;
    return span_to_number(word, &port) && port <= UINT16_MAX &&
           (word.length == 1 || word.data[0] != '0');
}

/* `words` is what stands between the signature and the CRLF. */
static bool parse_v1_words(struct span words, struct peer *peer)
{
    struct span protocol = span_cut(&words, ' ');
    if (span_equals(protocol, SPAN("UNKNOWN")))
        return true;
    int family = span_equals(protocol, SPAN("TCP4")) ? AF_INET : AF_INET6;
    if (family == AF_INET6 && !span_equals(protocol, SPAN("TCP6")))
        return false;
    struct address source = {0};
    struct address destination = {0};
    if (!parse_v1_host(span_cut(&words, ' '), family, &source) ||
        !parse_v1_host(span_cut(&words, ' '), family, &destination) ||
        !is_v1_port(span_cut(&words, ' ')) || !is_v1_port(words))
        return false;
    *peer = peer_of(&source);
    return true;
}

static ssize_t parse_v1(struct span bytes, struct peer *peer)
{
    size_t searched = bytes.length < V1_LINE_MAX ? bytes.length : V1_LINE_MAX;
    const char *newline = searched ? memchr(bytes.data, '\n', searched) : NULL;
    if (!newline)
        return searched < V1_LINE_MAX ? 0 : -EPROTO;
    if (newline[-1] != '\r' ||
        !parse_v1_words(span_between(bytes.data + v1_signature.length, newline - 1), peer))
        return -EPROTO;
    return newline + 1 - bytes.data;
}

static size_t read_length(const char *bytes)
{
    return (size_t)(uint8_t)bytes[0] << 8 | (uint8_t)bytes[1];
}

/* Their values are not used, but they must fill the header exactly. */
static bool are_v2_extensions(struct span rest)
{
    while (rest.length >= V2_TLV_HEAD && read_length(rest.data + 1) <= rest.length - V2_TLV_HEAD)
        rest = span_skip(rest, V2_TLV_HEAD + read_length(rest.data + 1));
    return rest.length == 0;
}

static bool parse_v2_addresses(unsigned family, struct span block, struct peer *peer)
{
    static const size_t sizes[V2_FAMILIES] = {[V2_INET] = 12, [V2_INET6] = 36, [V2_UNIX] = 216};
    if (block.length < sizes[family] || !are_v2_extensions(span_skip(block, sizes[family])))
        return false;
    if (family == V2_UNIX)
        return true;
    struct address source = {.any.sa_family = family == V2_INET ? AF_INET : AF_INET6};
    if (family == V2_INET)
        memcpy(&source.v4.sin_addr, block.data, sizeof source.v4.sin_addr);
    else
        memcpy(&source.v6.sin6_addr, block.data, sizeof source.v6.sin6_addr);
    *peer = peer_of(&source);
    return true;
}

static ssize_t parse_v2(struct span bytes, struct peer *peer)
{
    if (bytes.length < V2_FIXED)
        return 0;
    unsigned command = (uint8_t)bytes.data[V2_COMMAND_AT];
    unsigned family = (uint8_t)bytes.data[V2_PROTOCOL_AT] >> 4;
    unsigned transport = (uint8_t)bytes.data[V2_PROTOCOL_AT] & 0xf;
    size_t length = V2_FIXED + read_length(bytes.data + V2_LENGTH_AT);
    if ((command != V2_LOCAL && command != V2_PROXY) || length > PROXY_HEADER_MAX)
        return -EPROTO;
    if (command == V2_PROXY && (family >= V2_FAMILIES || transport > V2_DATAGRAM))
        return -EPROTO;
    if (bytes.length < length)
        return 0;
    /* A balancer's own health check, or a client whose address it does not know. */
    if (command == V2_LOCAL || family == V2_UNSPECIFIED || transport == V2_UNSPECIFIED)
        return (ssize_t)length;
    struct span block = {bytes.data + V2_FIXED, length - V2_FIXED};
    return parse_v2_addresses(family, block, peer) ? (ssize_t)length : -EPROTO;
}

ssize_t proxy_header_parse(struct span bytes, struct peer *peer)
{
    if (could_start_with(bytes, v1_signature))
        return parse_v1(bytes, peer);
    if (could_start_with(bytes, v2_signature))
        return parse_v2(bytes, peer);
    return -EPROTO;
}
