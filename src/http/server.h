/* The connections of one loop that share a handler. All calls are for that loop's thread. */
#pragma once

#include "http/request.h"
#include "loop/meter/figures.h"
#include "net/cidr.h"
#include "net/tls/context.h"

#define STATUS_CODE_LIMIT 600

struct http_limits {
    uint32_t header_timeout_ms; /* for a whole handshake, head or request content */
    uint32_t idle_timeout_ms;
    uint32_t send_timeout_ms;    /* with no progress on a response */
    uint32_t handler_timeout_ms; /* until a response begins, and then 503; 0 for no limit */
    uint32_t max_connections;    /* at the limit, see fairness.c */
    uint32_t max_streams;        /* per HTTP/2 connection */
    size_t max_output;           /* queued on a connection before its next request has to wait */
    size_t max_body;             /* 413 past it */
    /* Whose X-Forwarded headers to believe. Borrowed until the limits are next set. */
    struct cidr_list trusted_proxies;
};

extern const struct http_limits http_default_limits;

enum http_limit_hit {
    HIT_HEADER_TIMEOUT,
    HIT_IDLE_TIMEOUT,
    HIT_SEND_TIMEOUT,
    HIT_CONNECTIONS,
    HIT_STREAMS,
    HIT_OUTPUT,
    HIT_DESCRIPTORS,
    HIT_MEMORY,
    HIT_COUNT
};

/* One per loop, summed over its servers: see meter_figures. */
struct http_figures {
    counter connections, accepted, bytes_received, bytes_sent;
    counter handshakes_full, handshakes_resumed, handshakes_failed, proxy_headers_refused;
    counter limit_hits[HIT_COUNT];
    counter requests[STATUS_CODE_LIMIT];
    struct histogram duration, handshake_time, loop_wait, pool_wait, disk_time, send_time,
        client_wait;
};

extern const struct figure_table http_figure_table;

/* What feeds a server with connections, and so has to stop before the server can. */
struct http_acceptor {
    /* Clears the server's `acceptor`, and calls ph_http_close again. */
    void (*close)(struct http_acceptor *acceptor, ph_fn *on_close);
};

enum http_server_flags {
    /* For the ph_request_ functions: keep content, and end each string with a NUL. Without it,
     * content is read and dropped, and a request that is answered at once is never copied. */
    HTTP_PUBLIC_API = 1,
};

/* A server with no listener: feed it with http_server_adopt. It does not keep the loop alive, but
 * its connections do. End it with ph_http_close. Returns NULL without memory. */
ph_http_server *http_server_new(ph_loop *loop, const char *name, unsigned flags,
                                ph_http_handler *handler, void *arg);
/* Frees at once a server that has had no connection. */
void http_server_discard(ph_http_server *server);

void http_server_set_limits(ph_http_server *server, const struct http_limits *limits);
/* For connections from now on. The server holds the context. */
void http_server_set_tls(ph_http_server *server, ph_tls *tls);
/* `log` sees each request once its response has left or failed; NULL turns it off. The head of a
 * malformed request may be partly absent. */
typedef void http_log_fn(const ph_request *request, void *arg);
void http_server_set_log(ph_http_server *server, http_log_fn *log, void *arg);

enum http_adopt_flags { HTTP_TLS = 1, HTTP_PROXY_PROTOCOL = 2 };

/* Takes over an accepted, non-blocking socket; closes it if it cannot be served. */
void http_server_adopt(ph_http_server *server, int fd, const struct peer *peer, unsigned flags);
/* For a listener that is out of descriptors. Both close a connection if they can, and count the
 * hit. The first is for when accept fails: only an idle or stuck connection goes. The second is for
 * a newcomer that was accepted into a reserve, and counts its refusal too. */
bool http_server_make_room(ph_http_server *server);
bool http_server_free_descriptor(ph_http_server *server, const struct peer *newcomer,
                                 unsigned flags);
/* Closes every connection now, such as when ph_http_close has had its time. */
void http_server_abort(ph_http_server *server);
/* Any thread may read these. */
const struct http_figures *http_server_figures(const ph_http_server *server);
