/* A blocking client of the admin listener: one request per connection, under one deadline. */
#include "base/clock.h"
#include "base/encoding.h"
#include "ctl/ctl.h"
#include "net/address.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    DEFAULT_TIMEOUT_MS = 5000,
    READ_SIZE = 64 * 1024,
    HEAD_MAX = 32 * 1024,
    BODY_MAX = 256 * 1024 * 1024,
    EXPLANATION_MAX = 400,
};

struct exchange {
    int fd;
    uint64_t deadline;
};

const char *admin_or_default(const char *admin)
{
    if (admin)
        return admin;
    const char *preset = getenv("PHASED_ADMIN");
    return preset && *preset ? preset : "127.0.0.1:8081";
}

static int parse_admin(const char *admin, struct address *address, struct error *error)
{
    struct span rest = span_of(admin);
    if (span_starts_with(rest, SPAN("https://")))
        return error_set(error, -EINVAL, "%s: the admin listener speaks plain HTTP", admin);
    if (!span_starts_with(rest, SPAN("http://")))
        return address_parse(admin, address, error);

    rest = span_skip(rest, SPAN("http://").length);
    struct span authority = span_cut(&rest, '/');
    char text[ADDRESS_TEXT_MAX];
    if (rest.length || authority.length >= sizeof text)
        return error_set(error, -EINVAL, "%s: expected http://ADDR:PORT, with no path", admin);
    *put_span(text, authority) = '\0';
    return address_parse(text, address, error);
}

/* Appends the Authorization field, if there is a token. It is trimmed as the daemon's is. */
static int append_token(struct buffer *request, struct error *error)
{
    const char *given = getenv("PHASED_ADMIN_TOKEN");
    if (!given)
        return 0;
    struct span token = utf8_skip_bom(span_of(given));
    while (token.length && strchr(" \t\r\n", token.data[0]))
        token = span_skip(token, 1);
    while (token.length && strchr(" \t\r\n", token.data[token.length - 1]))
        token.length--;
    for (size_t i = 0; i < token.length; i++)
        if ((unsigned char)token.data[i] < ' ')
            return error_set(error, -EINVAL, "PHASED_ADMIN_TOKEN holds a control character");
    if (token.length)
        buffer_printf(request, "Authorization: Bearer %.*s\r\n", (int)token.length, token.data);
    return 0;
}

static int format_request(const struct admin_call *call, const struct address *address,
                          struct buffer *request, struct error *error)
{
    char host[ADDRESS_TEXT_MAX] = "localhost";
    if (address->any.sa_family != AF_UNIX)
        address_format(address, host);
    buffer_printf(request, "%s %s HTTP/1.1\r\nHost: %s\r\nConnection: close\r\n",
                  call->method ? call->method : "GET", call->target, host);
    int err = append_token(request, error);
    if (err < 0)
        return err;
    if (call->method)
        buffer_printf(request, "Content-Length: %zu\r\n", call->body.length);
    buffer_append(request, SPAN("\r\n"));
    return buffer_append(request, call->body) ? 0 : error_set(error, -ENOMEM, "out of memory");
}

static int wait_for(const struct exchange *exchange, short events)
{
    for (;;) {
        uint64_t now = clock_now();
        if (now >= exchange->deadline)
            return -ETIMEDOUT;
        struct timespec left = ns_timespec(exchange->deadline - now);
        struct pollfd watch = {.fd = exchange->fd, .events = events};
        int ready = ppoll(&watch, 1, &left, NULL);
        if (ready > 0)
            return 0;
        if (ready < 0 && errno != EINTR)
            return -errno;
    }
}

static int connect_to(const struct exchange *exchange, const struct address *address)
{
    if (connect(exchange->fd, &address->any, address->length) == 0)
        return 0;
    int err = errno == EINPROGRESS ? wait_for(exchange, POLLOUT) : -errno;
    if (err < 0)
        return err;
    socklen_t length = sizeof err;
    return getsockopt(exchange->fd, SOL_SOCKET, SO_ERROR, &err, &length) < 0 ? -errno : -err;
}

static int send_all(const struct exchange *exchange, struct span bytes)
{
    while (bytes.length) {
        int err = wait_for(exchange, POLLOUT);
        if (err < 0)
            return err;
        ssize_t sent = send(exchange->fd, bytes.data, bytes.length, MSG_NOSIGNAL);
        if (sent >= 0)
            bytes = span_skip(bytes, (size_t)sent);
        else if (errno != EAGAIN)
            return -errno;
    }
    return 0;
}

/* More is expected, so the end of the stream is an error. */
static int receive_more(const struct exchange *exchange, struct buffer *input)
{
    int err = wait_for(exchange, POLLIN);
    if (err < 0)
        return err;
    char chunk[READ_SIZE];
    ssize_t count = recv(exchange->fd, chunk, sizeof chunk, 0);
    if (count < 0)
        return errno == EAGAIN ? 0 : -errno;
    if (count == 0)
        return -ECONNRESET;
    return buffer_append(input, (struct span){chunk, (size_t)count}) ? 0 : -ENOMEM;
}

/* Returns the head's length, up to and including its blank line, or -errno. */
static ssize_t receive_head(const struct exchange *exchange, struct buffer *input)
{
    while (input->length < HEAD_MAX) {
        int err = receive_more(exchange, input);
        if (err < 0)
            return err;
        const char *blank = input->data ? strstr(input->data, "\r\n\r\n") : NULL;
        if (blank)
            return blank + 4 - input->data;
    }
    return -EPROTO;
}

/* The admin listener always states the length of a body. */
static int parse_head(struct span head, int *status, uint64_t *body_length)
{
    struct span line = span_cut(&head, '\r');
    uint64_t code;
    if (!span_starts_with(span_cut(&line, ' '), SPAN("HTTP/1.")) ||
        !span_to_number(span_cut(&line, ' '), &code) || code < 200 || code > 599)
        return -EPROTO;
    *status = (int)code;
    while (head.length) {
        struct span value = span_cut(&head, '\r');
        if (span_equals_nocase(span_cut(&value, ':'), SPAN("\ncontent-length")))
            return span_to_number(span_trim(value), body_length) ? 0 : -EPROTO;
    }
    *body_length = 0;
    return code == 204 ? 0 : -EPROTO;
}

static int receive_reply(const struct exchange *exchange, struct admin_reply *reply)
{
    struct buffer *input = &reply->body;
    ssize_t head_length = receive_head(exchange, input);
    if (head_length < 0)
        return (int)head_length;
    uint64_t length;
    int err = parse_head((struct span){input->data, (size_t)head_length}, &reply->status, &length);
    if (err < 0)
        return err;
    if (length > BODY_MAX)
        return -EMSGSIZE;
    buffer_consume(input, (size_t)head_length);
    while (err == 0 && input->length < length)
        err = receive_more(exchange, input);
    return err;
}

static int converse(const struct address *address, struct span request, unsigned timeout_ms,
                    struct admin_reply *reply)
{
    struct exchange exchange = {
        .fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
        .deadline = clock_now() + timeout_ms * NS_PER_MS,
    };
    if (exchange.fd < 0)
        return -errno;
    int err = connect_to(&exchange, address);
    if (err == 0)
        err = send_all(&exchange, request);
    /* A request that is refused early may be cut off, and its refusal still be readable. */
    if (err == 0 || err == -EPIPE || err == -ECONNRESET)
        err = receive_reply(&exchange, reply);
    close(exchange.fd);
    return err;
}

static int explain(int err, const char *admin, unsigned timeout_ms, struct error *error)
{
    switch (-err) {
    case ECONNREFUSED:
    case ENOENT:
        return error_set(error, err, "nothing listens on %s: is phased running with this --admin?",
                         admin);
    case ETIMEDOUT:
        return error_set(error, err, "%s did not answer within %g s", admin, timeout_ms / 1e3);
    case ECONNRESET:
        return error_set(error, err, "%s closed the connection before its answer ended", admin);
    case EPROTO:
        return error_set(error, err, "%s does not answer as phased's admin listener does", admin);
    default:
        return error_set(error, err, "cannot talk to %s: %s", admin, strerror(-err));
    }
}

int admin_send(const struct admin_call *call, struct admin_reply *reply, struct error *error)
{
    const char *admin = admin_or_default(call->admin);
    unsigned timeout_ms = call->timeout_ms ? call->timeout_ms : DEFAULT_TIMEOUT_MS;
    struct address address;
    struct buffer request = {0};
    *reply = (struct admin_reply){0};

    int err = parse_admin(admin, &address, error);
    if (err == 0)
        err = format_request(call, &address, &request, error);
    if (err == 0 && (err = converse(&address, buffer_span(&request), timeout_ms, reply)) < 0) {
        buffer_free(&reply->body);
        explain(err, admin, timeout_ms, error);
    }
    buffer_free(&request);
    return err;
}

static json_t *parse_body(const struct admin_reply *reply)
{
    return json_loadb(reply->body.data, reply->body.length, JSON_ALLOW_NUL, NULL);
}

static const char *refusal_hint(int status)
{
    if (status == 401)
        return " (phasectl sends the token in $PHASED_ADMIN_TOKEN)";
    return status == 404 ? " (is this the admin listener?)" : "";
}

int admin_refusal(const struct admin_call *call, const struct admin_reply *reply,
                  struct error *error)
{
    json_t *json = parse_body(reply);
    struct span text = span_of(json_string_value(json_object_get(json, "error")));
    if (!text.data) {
        struct span body = buffer_span(&reply->body);
        text = span_cut(&body, '\n');
    }
    int shown = text.length < EXPLANATION_MAX ? (int)text.length : EXPLANATION_MAX;
    error_set(error, -EPROTO, "%s answered %d%s%.*s%s", admin_or_default(call->admin),
              reply->status, shown ? ": " : "", shown, shown ? text.data : "",
              refusal_hint(reply->status));
    json_decref(json);
    return -EPROTO;
}

int admin_fetch_json(const struct admin_call *call, json_t **json, struct error *error)
{
    struct admin_reply reply;
    int err = admin_send(call, &reply, error);
    if (err < 0)
        return err;
    *json = reply.status == 200 ? parse_body(&reply) : NULL;
    if (reply.status != 200)
        err = admin_refusal(call, &reply, error);
    else if (!json_is_object(*json))
        err = explain(-EPROTO, admin_or_default(call->admin), 0, error);
    if (err < 0) {
        json_decref(*json);
        *json = NULL;
    }
    buffer_free(&reply.body);
    return err;
}

int admin_fail(int code, const struct error *error)
{
    ctl_fail("%s", error->text);
    return code == -EINVAL ? EXIT_USAGE : EXIT_FAILURE;
}
