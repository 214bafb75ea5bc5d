/* Reading a request. */
#include "http/api/exchange.h"
#include "http/syntax/syntax.h"

#include <errno.h>
#include <stdlib.h>

_Static_assert(PH_PEER_SIZE >= INET6_ADDRSTRLEN, "room for any address");

const char *ph_request_method(const ph_request *request)
{
    return request->strings.data;
}

const char *ph_request_path(const ph_request *request)
{
    return ph_request_method(request) + request->head.method_text.length + 1;
}

const char *ph_request_query(const ph_request *request)
{
    return ph_request_path(request) + request->head.path.length + 1;
}

const char *ph_request_header(const ph_request *request, const char *name)
{
    struct span found;
    struct span value;
    for (struct span lines = request->head.lines; http_next_field(&lines, &found, &value);) {
        if (span_equals_nocase(found, span_of(name))) {
            /* The head is the request's own copy, and a blank or CR follows the value. */
            ((char *)value.data)[value.length] = '\0';
            return value.data;
        }
    }
    return NULL;
}

const char *ph_request_body(const ph_request *request, size_t *length)
{
    *length = request->body.length;
    return request->body.length > 0 ? request->body.data : "";
}

/* Copies a string, which may hold the NUL that ph_request_header has put there. */
static const char *put_string(char **out, struct span text)
{
    const char *copy = *out;
    *out = put_span(*out, text);
    *(*out)++ = '\0';
    return copy;
}

/* One block: the array, then the strings, which take no more room than their lines. */
static bool list_headers(struct exchange *exchange, struct span lines)
{
    struct span name;
    struct span value;
    size_t count = 0;
    for (struct span rest = lines; http_next_field(&rest, &name, &value);)
        count++;
    ph_header *headers = exchange->headers = malloc((count + 1) * sizeof *headers + lines.length);
    if (!headers)
        return false;
    char *out = (char *)(headers + count);
    for (ph_header *header = headers; http_next_field(&lines, &name, &value); header++) {
        header->name = put_string(&out, name);
        header->value = put_string(&out, value);
    }
    exchange->header_count = count;
    return true;
}

int ph_request_headers(ph_request *request, const ph_header **headers, size_t *count)
{
    struct exchange *exchange = exchange_of(request);
    if (!exchange || (!exchange->headers && !list_headers(exchange, request->head.lines)))
        return -ENOMEM;
    *headers = exchange->headers;
    *count = exchange->header_count;
    return 0;
}

char *ph_request_peer(const ph_request *request, char text[PH_PEER_SIZE])
{
    peer_format(request->peer, text);
    return text;
}

bool ph_request_is_secure(const ph_request *request)
{
    return request->secure;
}
