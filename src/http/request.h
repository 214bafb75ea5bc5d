/* One request and its response, the same over HTTP/1.1 and HTTP/2. */
#pragma once

#include "base/buffer.h"
#include "base/list.h"
#include "http/slow.h"
#include "http/syntax/head.h"
#include "net/address.h"
#include "net/output.h"

#include <phased/http.h>

enum { HTTP_RESPONSE_FIELDS_MAX = 32000 };

enum source_result { SOURCE_PIECE, SOURCE_WAIT, SOURCE_END, SOURCE_FAILED };

#define HTTP_LENGTH_UNKNOWN UINT64_MAX

/* Content that is produced a piece at a time, as the client takes it. */
struct http_source {
    /* SOURCE_PIECE: a piece that is not empty, with a reference to its owner for the caller. It
     * must be in memory unless `may_sendfile`. SOURCE_WAIT: the source will call http_resume.
     * SOURCE_END: a body of unknown length is complete. SOURCE_FAILED: the response is cut
     * short. It runs amid a batch of writes, so it must not run a program's callbacks. */
    enum source_result (*next)(struct http_source *source, bool may_sendfile, struct piece *piece);
    /* Runs once, at any point. The source must not touch the request after it. */
    void (*release)(struct http_source *source);
    /* What to count to the client. Neither may change after http_respond. */
    bool holds_descriptor;
    bool lends_memory; /* its pieces point into memory that is shared, such as a cache */
};

#define PLAIN_TEXT_LINE "Content-Type: text/plain; charset=utf-8\r\n"

enum { RESPONSE_FIELD_BLOCKS = 4 };

struct http_response {
    int status;
    /* Blocks of "Name: value\r\n" lines, checked by the caller and copied by http_respond, up to
     * HTTP_RESPONSE_FIELDS_MAX in all. Date, Content-Length and Connection are added. */
    struct span fields[RESPONSE_FIELD_BLOCKS];
    /* The content: either this piece, which must be in memory... */
    struct piece content;
    /* ...or `source_length` bytes from a source, which http_respond takes over. A source of
     * HTTP_LENGTH_UNKNOWN may wait for as long as it likes. */
    struct http_source *source;
    uint64_t source_length;
};

struct ph_request {
    struct http_head head;
    const struct peer *peer; /* the client: behind a trusted proxy, the one that it names */
    bool secure;             /* the client used HTTPS, to this server or to a trusted proxy */
    uint64_t started_at;     /* when the handler was called */

    /* Optional, for a handler that answers later. Runs at most once, if the client goes or the
     * handler's time runs out before the whole response is queued. It may only take note and queue
     * tasks. While it is set, a client that shuts down its sending side counts as gone. */
    void (*on_abort)(ph_request *request);
    void *api_state; /* for http/api */

    /* The handler, and its source, add the time that the request spent waiting on the pool. */
    uint64_t pool_wait, disk_time;
    /* That it waits or waited for, such as "/srv/www (fuse)". Lives as long as the process. */
    const char *mount;
    /* For its source: a longer piece than this would wait in memory. Never 0. */
    size_t piece_wanted;

    /* For the log hook. The duration is the sum of pool_wait, disk_time and the four that follow
     * it. */
    int status; /* 499 if the client went before the response began */
    uint64_t content_sent;
    uint64_t arrived_at, duration;
    uint64_t handshake_time; /* of TLS, for a connection's first request */
    uint64_t loop_wait;      /* before the response began */
    uint64_t send_time;      /* waiting for the loop after that */
    uint64_t client_wait;    /* for room in the socket or the HTTP/2 window */

    /* The rest belongs to src/http. */
    struct list node;
    struct peer client; /* where `peer` points */
    ph_http_server *server;
    struct connection *connection;         /* NULL once the client has gone */
    uint64_t content_length, content_left; /* left to write to the stream */
    uint64_t content_received;
    uint64_t responded_at, source_waits_since, source_wait;
    struct slow_progress slow;
    struct http_source *source;
    int32_t stream_id;
    uint32_t eviction_tried; /* see http_free_descriptor */
    bool dispatched, responded, closes, source_waits;
    bool has_priority;  /* HTTP/2: its client gave one */
    bool answers_later; /* the handler returned without answering */
    bool with_handler;  /* which must call http_respond before the request can be freed */
    bool has_head;      /* it has been parsed */
    struct piece piece; /* content fetched and not yet written */
    struct buffer joined_fields, strings, body, added_fields;
    size_t head_length;
    char head_text[]; /* what `head` points into */
};

/* Answers the request, which is then no longer the handler's. It holds the content's owner itself.
 * For HEAD, 204 and 304 it leaves the content out. Runs no handler, and cannot fail. */
void http_respond(ph_request *request, const struct http_response *response);
/* Answers with a short plain text that names the status. `fields` may be empty. */
void http_respond_status(ph_request *request, int status, struct span fields);
/* For a source that returned SOURCE_WAIT and is ready to be asked again. */
void http_resume(ph_request *request);

/* For a handler that is out of descriptors: closes another connection that holds some, if the rule
 * in fairness.c allows, and releases its sources. Returns false if the request must be refused,
 * and true if it is worth another try. Counts each close and refusal. Not from a source's
 * callbacks. */
bool http_free_descriptor(ph_request *request);

/* Whether the client has gone, or got a 503 because the handler took too long. The request must be
 * answered all the same. */
static inline bool http_abandoned(const ph_request *request)
{
    return !request->connection || request->responded;
}
