/* An HTTP/1.1 server whose handler may answer later. The conventions of loop.h apply. */
#ifndef PHASED_HTTP_H
#define PHASED_HTTP_H

#include <phased/loop.h>

typedef struct ph_http_server ph_http_server;
typedef struct ph_request ph_request;

/* Runs in poll, once the whole request has arrived. Every request must be given to ph_respond
 * exactly once, now or later, and stays valid until then, even if its client has gone. */
typedef void ph_http_handler(ph_request *request, void *arg);

/* Listen on "127.0.0.1:8080", "[::1]:8080" or "unix:PATH"; port 0 picks a free one. A request
 * with more than 1 MiB of content gets 413.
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

/* The method; the path as sent, not decoded; the query without its "?", or ""; and the value of
 * the first header field of that name in any letter case, or NULL.
 * Thread: the loop's. Ownership: the strings live until ph_respond. Errors: none. */
PH_API const char *ph_request_method(const ph_request *request);
PH_API const char *ph_request_path(const ph_request *request);
PH_API const char *ph_request_query(const ph_request *request);
PH_API const char *ph_request_header(const ph_request *request, const char *name);

/* The request's content, followed by a NUL that `length` does not count.
 * Thread: the loop's. Ownership: the bytes live until ph_respond. Errors: none. */
PH_API const char *ph_request_body(const ph_request *request, size_t *length);

/* Add a header field to the coming response. Date and Content-Length are added for you.
 * Thread:    the loop's.
 * Ownership: name and value are copied.
 * Errors:    -EINVAL for a bad name, a control character, or a field that the server sets itself;
 *            -E2BIG past 16 KiB of fields; -ENOMEM. */
PH_API int ph_response_header(ph_request *request, const char *name, const char *value);

/* Answer the request. `content_type` may be NULL. For HEAD, 204 and 304 the body is left out.
 * Thread:    the loop's.
 * Ownership: the body is copied. The request is gone afterwards, whatever the result.
 * Errors:    -EINVAL for a status outside 200 to 599 or a bad type, or -ENOMEM; the client then
 *            gets a 500. A client that has gone is not an error. */
PH_API int ph_respond(ph_request *request, int status, const char *content_type, const void *body,
                      size_t length);

#endif
