#include "observe/guard.h"

#include "http/syntax/syntax.h"

#include <arpa/inet.h>
#include <openssl/crypto.h>

bool guard_is_local(const struct address *address)
{
    if (address->any.sa_family == AF_INET)
        return ntohl(address->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    if (address->any.sa_family != AF_INET6)
        return address->any.sa_family == AF_UNIX;
    const struct in6_addr *ip = &address->v6.sin6_addr;
    return IN6_IS_ADDR_LOOPBACK(ip) ||
           (IN6_IS_ADDR_V4MAPPED(ip) && ip->s6_addr[12] == IN_LOOPBACKNET);
}

/* A page that has pointed its own name at loopback still sends that name. Any port will do, so
 * that tunnels work; and no browser leaves Host out. */
static bool is_local_host(struct span host)
{
    bool bracketed = span_starts_with(host, SPAN("["));
    struct span rest = host.length ? span_skip(host, bracketed) : host;
    struct span name = span_cut(&rest, bracketed ? ']' : ':');
    if (!host.length || span_equals_nocase(name, SPAN("localhost")))
        return true;
    char text[INET6_ADDRSTRLEN];
    if (name.length >= sizeof text)
        return false;
    *put_span(text, name) = '\0';
    struct address address = {0};
    address.any.sa_family = bracketed ? AF_INET6 : AF_INET;
    void *ip = bracketed ? (void *)&address.v6.sin6_addr : (void *)&address.v4.sin_addr;
    return inet_pton(address.any.sa_family, text, ip) == 1 && guard_is_local(&address);
}

static struct span field_of(const struct http_head *head, struct span wanted)
{
    struct span name;
    struct span value;
    for (struct span lines = head->lines; http_next_field(&lines, &name, &value);)
        if (span_equals_nocase(name, wanted))
            return value;
    return (struct span){0};
}

static bool is_own_origin(struct span origin, struct span host)
{
    struct span scheme =
        span_starts_with(origin, SPAN("https")) ? SPAN("https://") : SPAN("http://");
    return span_starts_with(origin, scheme) &&
           span_equals_nocase(span_skip(origin, scheme.length), host);
}

static bool is_from_another_site(const struct http_head *head)
{
    struct span origin = field_of(head, SPAN("Origin"));
    if (origin.data && !is_own_origin(origin, head->host))
        return true;
    struct span site = field_of(head, SPAN("Sec-Fetch-Site"));
    if (!site.data || span_equals(site, SPAN("same-origin")) || span_equals(site, SPAN("none")))
        return false;
    /* Following a link changes nothing, and shows the other site nothing. */
    return head->method != HTTP_GET ||
           !span_equals(field_of(head, SPAN("Sec-Fetch-Dest")), SPAN("document"));
}

static bool has_token(const struct http_head *head, const struct token *token)
{
    struct span given = field_of(head, SPAN("Authorization"));
    if (!span_equals_nocase(span_cut(&given, ' '), SPAN("Bearer")))
        return false;
    given = span_trim(given);
    return given.length == token->length &&
           CRYPTO_memcmp(given.data, token->bytes, token->length) == 0;
}

int guard_check(const struct http_head *head, bool over_ip, const struct token *token,
                bool is_public, const char **reason)
{
    if (is_from_another_site(head)) {
        *reason = "the Origin or Sec-Fetch-Site shows a page of another site";
        return 403;
    }
    if (!token->length && over_ip && !is_local_host(head->host)) {
        *reason = "without a bearer token, Host must be localhost or a loopback address";
        return 403;
    }
    if (token->length && !is_public && !has_token(head, token)) {
        *reason = "the bearer token is missing or wrong";
        return 401;
    }
    return 0;
}
