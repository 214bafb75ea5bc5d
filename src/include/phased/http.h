/* An HTTP/1.1 and HTTP/2 server whose handler may answer later, or bit by bit. The conventions of
 * loop.h apply. */
#ifndef PHASED_HTTP_H
#define PHASED_HTTP_H

#include <phased/loop.h>
#include <phased/tls.h>

typedef struct ph_listener ph_listener;
typedef struct ph_http_server ph_http_server;
typedef struct ph_request ph_request;

/* Runs in poll, once the whole request has arrived. Every request must be finished exactly once,
 * now or later: by ph_respond, by ph_response_end or ph_response_abort after ph_response_start, or
 * by ph_serve_files. It stays valid until then, even if its client has gone. */
typedef void ph_http_handler(ph_request *request, void *arg);

/* Make a listener: a set of listening sockets that servers on any number of loops share. Each new
 * connection goes to a server that has few, and whose loop is not stuck.
 * Thread: any. Ownership: end it with ph_listener_close. Errors: -ENOMEM. */
PH_API int ph_listener_new(ph_listener **listener);

enum {
    PH_LISTEN_TLS = 1,           /* HTTPS, with HTTP/2 for the clients that offer it */
    PH_LISTEN_PROXY_PROTOCOL = 2 /* connections begin with a PROXY header, version 1 or 2 */
};

/* Add a socket: a new one on an address as for ph_http_listen, or one that is listening already,
 * such as from systemd. `flags` are PH_LISTEN_ ones, or 0.
 * Thread:    any, before the first server uses the listener.
 * Ownership: the listener takes over `fd`, unless the call fails.
 * Errors:    -EINVAL for a bad address or flag, or a socket that does not listen; -EBADF;
 * -ENOTSOCK; -ENOSPC past 64 sockets; -EBUSY once in use; those of bind(2), such as -EADDRINUSE. */
PH_API int ph_listener_bind(ph_listener *listener, const char *address, unsigned flags);
PH_API int ph_listener_adopt(ph_listener *listener, int fd, unsigned flags);

/* The port of the first socket that has one.
 * Thread: any. Ownership: unchanged. Errors: 0 if there is none. */
PH_API uint16_t ph_listener_port(const ph_listener *listener);

/* Take no more connections; NULL is allowed. The sockets close as soon as the loops that watch them
 * have turned. Servers keep their connections, and still need ph_http_close.
 * Thread: any. Ownership: the listener is gone. Errors: none. */
PH_API void ph_listener_close(ph_listener *listener);

enum {
    PH_HTTP_NO_BODY = 1, /* 413 for any request that has a body */
    /* For a handler that passes every request to ph_serve_files. Bodies are dropped and requests
     * are not copied, so it must not call a ph_request_ function that returns a string. */
    PH_HTTP_FILES_ONLY = 2
};

/* Start from zeros, which stand for the defaults. Later versions add members at the end, and tell
 * by `size` which ones a program knows: ph_http_options options = {.size = sizeof options}; */
typedef struct ph_http_options {
    size_t size;

    /* Where connections come from: one of these two. */
    const char *address; /* as for ph_http_listen; HTTPS if `tls` is set */
    ph_listener *listener;

    ph_tls *tls;    /* needed if the listener has a PH_LISTEN_TLS socket */
    unsigned flags; /* PH_HTTP_ ones */

    uint32_t header_timeout_ms;  /* for a whole handshake, request head or body; 20 s */
    uint32_t idle_timeout_ms;    /* between requests; 75 s */
    uint32_t send_timeout_ms;    /* for a client that takes nothing of its response; 60 s */
    uint32_t handler_timeout_ms; /* for the handler to begin its response; no limit */
    uint32_t max_connections;    /* of this server; 16384 */
    uint32_t max_streams;        /* requests at once on an HTTP/2 connection; 100 */
    /* So many of the process's descriptors are never given to connections, so that a flood of
     * clients leaves some for other uses; none. */
    uint32_t reserved_descriptors;
    size_t max_output; /* queued on a connection before its next request has to wait; 256 KiB */
    size_t max_body;   /* 413 past it; 1 MiB */

    /* NULL, or a NULL-terminated list such as {"10.0.0.0/8", "::1", "unix", NULL}: the proxies
     * whose X-Forwarded-For and X-Forwarded-Proto are believed. */
    const char *const *trusted_proxies;
    /* Called with the handler's arg when descriptors run out, before a connection is closed to make
     * room. It may close some that it keeps for speed, and returns whether it did. */
    bool (*release_descriptors)(void *arg);
} ph_http_options;

/* Serve HTTP on this loop. For several threads on one port, open a server on each one's loop, all
 * with the same listener.
 * Thread:    the loop's.
 * Ownership: the options are copied, and `tls` is held. The server lives, and keeps the loop alive,
 *            until ph_http_close.
 * Errors:    -EINVAL for a bad option; -E2BIG for one that is newer than the library; -ENOMEM;
 *            those of ph_listener_bind. */
PH_API int ph_http_open(ph_loop *loop, const char *name, const ph_http_options *options,
                        ph_http_handler *handler, void *arg, ph_http_server **server);

/* Put these options in the place of the earlier ones, but for `address`, `listener` and
 * PH_HTTP_FILES_ONLY, which stay as they were. Open connections keep their certificate.
 * Thread:    the loop's.
 * Ownership: as for ph_http_open.
 * Errors:    -EINVAL; -E2BIG; -ESHUTDOWN after ph_http_close; -ENOMEM, only with trusted_proxies.
 *            Nothing has changed then. */
PH_API int ph_http_configure(ph_http_server *server, const ph_http_options *options);

/* ph_http_open with only an address: "127.0.0.1:8080", "[::1]:8080" or "unix:PATH"; port 0 picks a
 * free one.
 * Thread:    the loop's.
 * Ownership: the server lives, and keeps the loop alive, until ph_http_close.
 * Errors:    -EINVAL for a bad address; -ENOMEM; those of bind(2), such as -EADDRINUSE. */
PH_API int ph_http_listen(ph_loop *loop, const char *name, const char *address,
                          ph_http_handler *handler, void *arg, ph_http_server **server);

/* The port that the server listens on.
 * Thread: the loop's. Ownership: unchanged. Errors: 0 for a unix socket. */
PH_API uint16_t ph_http_port(const ph_http_server *server);

/* Stop listening, close idle connections, and close the others after their response.
 * Thread:    the loop's.
 * Ownership: when every request is answered, on_close(arg), if not NULL, runs in the close phase
 *            with the handler's arg, and the server is freed.
 * Errors:    none. */
PH_API void ph_http_close(ph_http_server *server, ph_fn *on_close);

/* Close every connection now, such as when ph_http_close has had its time. Requests that are not
 * finished learn of it as of any client that goes.
 * Thread: the loop's, until on_close runs. Ownership: unchanged. Errors: none. */
PH_API void ph_http_close_connections(ph_http_server *server);

/* The method; the path as sent, not decoded; the query without its "?", or ""; and the value of
 * the first header of that name in any letter case, or NULL.
 * Thread: the loop's. Ownership: the strings live as long as the request. Errors: none. */
PH_API const char *ph_request_method(const ph_request *request);
PH_API const char *ph_request_path(const ph_request *request);
PH_API const char *ph_request_query(const ph_request *request);
PH_API const char *ph_request_header(const ph_request *request, const char *name);

typedef struct ph_header {
    const char *name, *value;
} ph_header;

/* All of the request's headers, in order, with repeated ones apart. Over HTTP/2, names are in lower
 * case, and :authority appears as "host".
 * Thread: the loop's. Ownership: the list lives as long as the request. Errors: -ENOMEM. */
PH_API int ph_request_headers(ph_request *request, const ph_header **headers, size_t *count);

enum { PH_PEER_SIZE = 46 };

/* Write the client's address, such as "192.0.2.7" or "::1", to `text`, and return `text`. It comes
 * from the PROXY header or a trusted proxy, if there is one. On a unix socket it is "-".
 * Thread: the loop's. Ownership: unchanged. Errors: none. */
PH_API char *ph_request_peer(const ph_request *request, char text[PH_PEER_SIZE]);

/* Whether the client used HTTPS, to this server or to a trusted proxy.
 * Thread: the loop's. Ownership: unchanged. Errors: none. */
PH_API bool ph_request_is_secure(const ph_request *request);

/* Run fn(arg) once if the response can no longer be delivered: the client has gone or was timed
 * out, or a streamed response may have no body, as for HEAD. It runs in a later poll phase, also if
 * that has happened already, and never once the request is finished. NULL takes it back.
 * From now on, a client that only shuts down its sending side counts as gone.
 * Thread:    the loop's.
 * Ownership: the request must still be finished, in fn or later.
 * Errors:    -ENOMEM. */
PH_API int ph_request_on_abort(ph_request *request, ph_fn *fn, void *arg);

/* Whether that has happened.
 * Thread: the loop's. Ownership: unchanged. Errors: none. */
PH_API bool ph_request_aborted(const ph_request *request);

/* The request's body, followed by a NUL that `length` does not count.
 * Thread: the loop's. Ownership: the bytes live as long as the request. Errors: none. */
PH_API const char *ph_request_body(const ph_request *request, size_t *length);

/* Add a header to the coming response. Date and Content-Length are added for you.
 * Thread:    the loop's.
 * Ownership: name and value are copied.
 * Errors:    -EINVAL for a bad name, a control character, or a header that the server sets itself;
 *            -E2BIG past 16 KiB of headers; -ENOMEM. */
PH_API int ph_response_header(ph_request *request, const char *name, const char *value);

/* Answer the request. `content_type` may be NULL. For HEAD, 204 and 304 the body is left out.
 * Thread:    the loop's.
 * Ownership: the body is copied. The request is gone afterwards, whatever the result.
 * Errors:    -EINVAL for a status outside 200 to 599 or a bad type, or -ENOMEM; the client then
 *            gets a 500. -EALREADY after ph_response_start, whose response is then aborted. A
 *            client that has gone is not an error. */
PH_API int ph_respond(ph_request *request, int status, const char *content_type, const void *body,
                      size_t length);

/* Send the head of a response whose body follows bit by bit, with no length given.
 * Thread:    the loop's.
 * Ownership: the request lives until ph_response_end or ph_response_abort, whatever the result.
 * Errors:    -EINVAL for a status outside 200 to 599 or a bad type; -E2BIG; -ENOMEM; -EALREADY if
 *            the response has begun. Nothing is sent then. A client that has gone is no error. */
PH_API int ph_response_start(ph_request *request, int status, const char *content_type);

enum { PH_RESPONSE_FULL = 1 };

/* Add to the body. Returns 0, or PH_RESPONSE_FULL if the bytes were taken but 64 KiB or more now
 * wait for the client: hold back the rest until the drain callback.
 * Thread:    the loop's.
 * Ownership: the bytes are copied.
 * Errors:    -EINVAL before ph_response_start; -EPIPE once aborted. -ENOMEM, and -ENOBUFS if 16 MiB
 *            were waiting already, abort the response, so that it never has a gap. */
PH_API int ph_response_write(ph_request *request, const void *bytes, size_t length);

/* Run fn(arg), in a poll phase, whenever there is room again after PH_RESPONSE_FULL.
 * Thread: the loop's. Ownership: unchanged. Errors: -ENOMEM, only before ph_response_start. */
PH_API int ph_response_on_drain(ph_request *request, ph_fn *fn, void *arg);

/* Finish a streamed response. After ph_response_end, what is waiting is still sent. After
 * ph_response_abort, the client can tell that the body is incomplete. Before ph_response_start,
 * either answers 500.
 * Thread: the loop's. Ownership: the request is gone afterwards. Errors: none. */
PH_API void ph_response_end(ph_request *request);
PH_API void ph_response_abort(ph_request *request);

#endif
