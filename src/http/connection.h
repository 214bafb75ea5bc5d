/* What the files of src/http share: servers, connections, and a request's life. */
#pragma once

#include "base/bounds.h"
#include "http/clients.h"
#include "http/http1.h"
#include "http/server.h"
#include "http/syntax/syntax.h"
#include "loop/meter/meter.h"
#include "net/stream.h"

/* Every open connection waits for one of these, on a list that is in order of deadline. */
enum wait {
    WAIT_REQUEST,
    WAIT_IDLE,
    WAIT_SEND,
    WAIT_PROGRAM, /* for more of a body of unknown length, with no deadline */
    WAIT_LINGER,
    WAIT_COUNT
};

struct ph_http_server {
    ph_loop *loop;
    struct meter *meter;
    struct http_figures *figures;
    struct slow_recorder *slow;
    const char *name;
    ph_http_handler *handler;
    void *arg;
    http_log_fn *log;
    void *log_arg;
    ph_tls *tls;
    struct http_limits limits;
    bool public_api, draining;

    struct list waits[WAIT_COUNT];
    uint64_t patience[WAIT_COUNT];
    uint64_t alarm_at;
    ph_timer *alarm;
    ph_timer *review; /* see review.c */
    bool review_due;

    struct clients clients;
    uint32_t evictions, files_left_over; /* see http_free_descriptor */
    size_t holds;                        /* connections and requests that are not freed yet */

    time_t date_time;
    char date[HTTP_DATE_LENGTH];

    struct http_acceptor *acceptor; /* may be NULL */
    void *api_memory;               /* for http/api; freed with the server */
    struct task finish;
    ph_fn *on_close;
};

struct connection {
    struct stream stream;
    ph_http_server *server;
    struct holding holding;
    struct list wait_node;
    uint64_t waiting_since;
    struct list active;  /* requests that are being received, handled or streamed */
    struct list unsent;  /* requests whose whole response is in the stream's queue */
    struct buffer input; /* received and not yet parsed */
    union {
        struct http1 http1;
        struct http2 *http2;
    };
    uint64_t arrived_at;   /* of the latest input, or when its turn came */
    uint64_t held_since;   /* since when responses have waited for the client, or 0 */
    uint32_t handshake_us; /* until the first request takes it */
    struct peer peer;
    uint8_t wait;
    uint8_t opening; /* the http_adopt_flags that are still to be dealt with */
};

/* A connection's stream uses the operations of its protocol. */
struct protocol {
    struct stream_ops stream;
    /* The request has its status, and its content in `piece` or `source`. */
    void (*respond)(struct connection *connection, ph_request *request, const struct span *fields);
    void (*resume)(struct connection *connection, ph_request *request);
    /* The server has begun to drain. */
    void (*drain)(struct connection *connection);
    /* The server is about to close the connection: queue any last words. Optional. */
    void (*farewell)(struct connection *connection, bool timed_out);
    /* Whether the responses wait only for the client to allow more. Optional. */
    bool (*is_held_back)(const struct connection *connection);
    /* Close phase, before the requests are ended. Optional. */
    void (*release)(struct connection *connection);
};

/* Switches the connection to HTTP/2. Returns 0 or -ENOMEM. */
int http2_start(struct connection *connection);

static inline struct connection *connection_of(struct stream *stream)
{
    return container_of(stream, struct connection, stream);
}

static inline const struct protocol *protocol_of(const struct connection *connection)
{
    return container_of(connection->stream.ops, const struct protocol, stream);
}

static inline bool connection_answers(const struct connection *connection)
{
    return connection->wait == WAIT_SEND || connection->wait == WAIT_PROGRAM;
}

/* How much of a streamed body may be queued. */
static inline size_t connection_allowance(const struct connection *connection)
{
    return smaller(stream_allowance(&connection->stream), connection->server->limits.max_output);
}

static inline void count_hit(ph_http_server *server, enum http_limit_hit hit)
{
    counter_add(&server->figures->limit_hits[hit], 1);
}

/* Starts the wait afresh. */
void connection_wait(struct connection *connection, enum wait wait);
/* Starts the wait, unless the connection is in it already. */
void connection_keep_waiting(struct connection *connection, enum wait wait);
void connection_close(struct connection *connection);
void connection_reset_on_close(struct connection *connection);
/* For `ended`: whether a handler has asked to know that its client has gone. */
bool connection_watched_for_abort(const struct connection *connection);
/* Closes after a last word that the protocol has for the client, if the socket takes it now. */
void connection_dismiss(struct connection *connection, bool timed_out);
/* For `sent`: counts the bytes. If none are left, ends the unsent requests and returns true. */
bool connection_sent(struct connection *connection, size_t count, uint64_t now);
/* Once the FIN has left: closes when the client does, so that no reset destroys the response. */
void connection_linger(struct connection *connection);
/* Stream operations that every protocol shares. */
void connection_failed(struct stream *stream, int error);
void connection_closed(struct stream *stream);
/* For `drain`: a connection that has not begun a request is as good as idle. */
void connection_idle_if_silent(struct connection *connection);

/* Appends the connection to the list of its wait, and makes sure of the alarm. */
void server_add_waiting(struct connection *connection);
/* A request is still in progress at the end of its turn, so it needs looking at now and then. */
void server_review_soon(ph_http_server *server);
void server_review(void *arg);
void server_release(ph_http_server *server);
struct span server_date(ph_http_server *server);

/* With a copy of `head`, which may be empty. Returns NULL without memory, having failed the
 * connection. */
ph_request *request_new(struct connection *connection, struct span head);
/* Parses `head_text`. Returns as http_parse_head does, with -413 and -503 besides. */
ssize_t request_parse(ph_request *request, struct http_framing *framing);
/* Returns 0, or the status to refuse the request with. */
int request_add_content(ph_request *request, struct span content);
void request_dispatch(ph_request *request, uint64_t arrived_at);
/* Answers in place of the handler. */
void request_refuse(ph_request *request, int status, uint64_t arrived_at);
/* Answers 503 for a handler that has taken too long. The handler keeps the request. */
void request_time_out(ph_request *request);
/* Makes `piece` hold the next content to write. */
enum source_result request_fetch(ph_request *request, bool may_sendfile);
/* Writes that much of `piece` to the stream. */
void request_write(ph_request *request, size_t length);
/* Gives up the content that has not been written. */
void request_stop(ph_request *request);
/* The same, for a client that has gone, with word to a handler that asked for it. */
void request_abort(ph_request *request);
/* The connection is done with the request, at whatever stage. */
void request_end(ph_request *request, uint64_t now);
void requests_end(struct list *requests, uint64_t now);

/* Whether there is room for a new connection, or room could be made. */
bool fairness_admit(ph_http_server *server, const struct peer *peer, unsigned flags);
/* Notes what the connection holds while it waits. */
void fairness_count_memory(struct connection *connection);
/* Closes slow clients' connections while they hold too much. Returns false if they still do. */
bool fairness_reclaim_memory(ph_http_server *server);

void timing_response_begins(ph_request *request, uint64_t now);
/* Adds to the connection's responses the time since `held_since`, which it moves on. */
void timing_count_client_wait(struct connection *connection, uint64_t until);
void timing_note_in_progress(struct connection *connection, uint64_t now);
void timing_request_ends(ph_request *request, uint64_t now);

static inline ph_request *request_of(struct list *node)
{
    return container_of(node, ph_request, node);
}

static inline bool length_unknown(const ph_request *request)
{
    return request->content_length == HTTP_LENGTH_UNKNOWN;
}

/* Whether the next move is the program's, which no deadline of the client's should hurry. */
static inline bool waits_for_program(const ph_request *request)
{
    return request->responded ? request->source_waits && length_unknown(request)
                              : request->dispatched;
}

static inline bool status_has_length(int status)
{
    return status != 204 && status != 304;
}
