/* What the files of the HTTP/2 glue share. nghttp2 does the framing, HPACK and flow control. */
#pragma once

#include "http/connection.h"
#include "http/h2/memory.h"

#include <errno.h>
#include <nghttp2/nghttp2.h>

/* One per loop. */
struct http2_shared {
    struct attachment attachment;
    nghttp2_session_callbacks *callbacks;
    nghttp2_option *options;
    struct buffer field_array; /* the nghttp2_nv of the response being submitted */
};

enum pseudo_field { PSEUDO_METHOD, PSEUDO_PATH, PSEUDO_AUTHORITY, PSEUDO_COUNT };

struct http2 {
    nghttp2_session *session;
    struct http2_shared *shared;
    /* Requests that ended in the bytes being parsed. Answering them together afterwards keeps each
     * stage's code in the CPU's cache, and spares the work for one that is reset at once. */
    struct list complete;
    uint32_t open_count;
    uint32_t answering_count; /* those that have been dispatched */
    bool progressed;          /* a request or response moved on since the wait began */
    bool said_last_goaway;
    bool has_refused; /* only a refusal can be sent before its request has ended */

    int32_t last_opened, last_reset; /* the highest stream ids: the client's, and reset by us */
    int32_t prioritized_early[8];    /* the latest streams to get a priority before they opened */

    struct http2_memory memory;

    /* The header block being received; blocks cannot interleave. */
    int32_t heading; /* its stream, if it opens a request, or 0 */
    bool heading_has_priority;
    struct pseudo_value {
        struct span text;
        nghttp2_rcbuf *holder;
    } pseudo[PSEUDO_COUNT];
    size_t head_size;
};

void http2_set_receive_callbacks(nghttp2_session_callbacks *callbacks);
void http2_answer_complete(struct connection *connection);
void http2_drop_heading(struct http2 *http2);

void http2_set_send_callbacks(nghttp2_session_callbacks *callbacks);
void http2_respond(struct connection *connection, ph_request *request, const struct span *fields);
void http2_resume(struct connection *connection, ph_request *request);
void http2_send_continue(struct connection *connection, const ph_request *request);
void http2_fill(struct stream *stream);

static inline void http2_note_reset(struct http2 *http2, int32_t stream_id)
{
    if (stream_id > http2->last_reset)
        http2->last_reset = stream_id;
}

/* Fails the connection if `result`, from an nghttp2_submit function, says that memory ran out. */
static inline void http2_submitted(struct connection *connection, int result)
{
    if (nghttp2_is_fatal(result))
        stream_fail(&connection->stream, -ENOMEM);
    else
        stream_cork(&connection->stream);
}
