/* Requests out of HTTP/2 frames. A header block is written to the connection's input buffer as an
 * HTTP/1.1 head, so that one parser decides what a request means. nghttp2 has already refused CR,
 * LF and NUL in it. */
#include "http/h2/session.h"

enum {
    HEAD_USUAL = 1023,
    HEAD_KEPT_MAX = HTTP_TARGET_MAX + HTTP_HEAD_MAX + 8, /* enough for the parser to refuse it */
    HEAD_DECODED_MAX = 8 * HTTP_HEAD_MAX, /* HPACK can make megabytes out of a few frames */
};

static struct span span_of_rcbuf(nghttp2_rcbuf *rcbuf)
{
    nghttp2_vec vector = nghttp2_rcbuf_get_buf(rcbuf);
    return (struct span){(const char *)vector.base, vector.len};
}

void http2_drop_heading(struct http2 *http2)
{
    for (struct pseudo_value *value = http2->pseudo; value < http2->pseudo + PSEUDO_COUNT;
         value++) {
        if (value->holder)
            nghttp2_rcbuf_decref(value->holder);
        *value = (struct pseudo_value){0};
    }
    http2->heading = 0;
}

/* Two faults that nghttp2 lets pass: it skips PRIORITY frames unread, and it cannot tell a stream
 * id that was used before from the trailers of a stream that we have reset. */
static int check_frame(nghttp2_session *session, const nghttp2_frame_hd *header, void *arg)
{
    const struct connection *connection = arg;
    struct http2 *http2 = connection->http2;
    int32_t id = header->stream_id;
    if (header->type == NGHTTP2_PRIORITY && id == 0)
        nghttp2_session_terminate_session(session, NGHTTP2_PROTOCOL_ERROR);
    if (header->type != NGHTTP2_HEADERS)
        return 0;
    if (id > http2->last_opened)
        http2->last_opened = id;
    else if (id > http2->last_reset && !http2->said_last_goaway &&
             nghttp2_session_get_stream_remote_close(session, id) < 0)
        nghttp2_session_terminate_session(session, id < http2->last_opened ? NGHTTP2_PROTOCOL_ERROR
                                                                           : NGHTTP2_STREAM_CLOSED);
    return 0;
}

static int32_t *early_priority_slot(struct http2 *http2, int32_t id)
{
    return &http2->prioritized_early[(size_t)id / 2 % COUNT_OF(http2->prioritized_early)];
}

static void note_priority_update(struct http2 *http2, const nghttp2_ext_priority_update *update)
{
    int32_t id = update->stream_id;
    ph_request *request = nghttp2_session_get_stream_user_data(http2->session, id);
    if (request)
        request->has_priority = true;
    else
        *early_priority_slot(http2, id) = id;
}

static int begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *arg)
{
    (void)session;
    struct connection *connection = arg;
    struct http2 *http2 = connection->http2;
    http2_drop_heading(http2);
    http2->head_size = 0;
    /* A last GOAWAY that is still queued promises that later streams were not processed. */
    if (frame->headers.cat != NGHTTP2_HCAT_REQUEST || http2->said_last_goaway)
        return 0;
    http2->heading = frame->hd.stream_id;
    http2->heading_has_priority = *early_priority_slot(http2, http2->heading) == http2->heading;
    connection->input.length = 0;
    return buffer_reserve(&connection->input, HEAD_USUAL) ? 0 : NGHTTP2_ERR_CALLBACK_FAILURE;
}

static inline void append_line(struct buffer *head, struct span first, struct span between,
                               struct span second, struct span last)
{
    size_t length = first.length + between.length + second.length + last.length;
    char *out = head->length < HEAD_KEPT_MAX ? buffer_reserve(head, length) : NULL;
    if (!out)
        return;
    put_span(put_span(put_span(put_span(out, first), between), second), last);
    head->length += length;
}

/* Pseudo-fields come first, in any order. */
static void write_request_line(struct buffer *head, const struct http2 *http2)
{
    struct span authority = http2->pseudo[PSEUDO_AUTHORITY].text;
    struct span path = http2->pseudo[PSEUDO_PATH].text;
    append_line(head, http2->pseudo[PSEUDO_METHOD].text, SPAN(" "), path.data ? path : authority,
                SPAN(" HTTP/1.1\r\n"));
    if (authority.data)
        append_line(head, SPAN("host"), SPAN(": "), authority, SPAN("\r\n"));
}

static void keep_pseudo_field(struct http2 *http2, struct span name, struct pseudo_value value)
{
    static const struct span names[PSEUDO_COUNT] = {SPAN_INIT(":method"), SPAN_INIT(":path"),
                                                    SPAN_INIT(":authority")};
#pragma GCC unroll 4
    for (int i = 0; i < PSEUDO_COUNT; i++) {
        if (span_equals(name, names[i]) && !http2->pseudo[i].holder) {
            nghttp2_rcbuf_incref(value.holder);
            http2->pseudo[i] = value;
        }
    }
}

static int take_field(nghttp2_session *session, const nghttp2_frame *frame,
                      nghttp2_rcbuf *name_buffer, nghttp2_rcbuf *value_buffer, uint8_t flags,
                      void *arg)
{
    (void)session, (void)frame, (void)flags;
    struct connection *connection = arg;
    struct http2 *http2 = connection->http2;
    struct span name = span_of_rcbuf(name_buffer);
    struct span value = span_of_rcbuf(value_buffer);
    http2->head_size += name.length + value.length;
    if (http2->head_size > HEAD_DECODED_MAX)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    if (!http2->heading) /* trailers */
        return 0;
    if (span_starts_with(name, SPAN(":"))) {
        keep_pseudo_field(http2, name, (struct pseudo_value){value, value_buffer});
        return 0;
    }
    if (connection->input.length == 0)
        write_request_line(&connection->input, http2);
    http2->heading_has_priority |= span_equals(name, SPAN("priority"));
    struct span authority = http2->pseudo[PSEUDO_AUTHORITY].text;
    if (!span_equals(name, SPAN("host")) || !authority.data ||
        !span_equals_nocase(value, authority))
        append_line(&connection->input, name, SPAN(": "), value, SPAN("\r\n"));
    return 0;
}

/* Unlike HTTP/1.1, a malformed field would otherwise be dropped without a word. */
static int refuse_field(nghttp2_session *session, const nghttp2_frame *frame, nghttp2_rcbuf *name,
                        nghttp2_rcbuf *value, uint8_t flags, void *arg)
{
    (void)name, (void)value, (void)flags, (void)arg;
    nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, frame->hd.stream_id,
                              NGHTTP2_PROTOCOL_ERROR);
    return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
}

/* A status of 0 means that the handler answers. */
static void answer(struct connection *connection, ph_request *request, int status)
{
    struct http2 *http2 = connection->http2;
    http2->answering_count++;
    http2->progressed = true;
    http2->has_refused |= status != 0;
    if (status)
        request_refuse(request, status, connection->arrived_at);
    else
        request_dispatch(request, connection->arrived_at);
}

/* Makes a request of the header block that has just ended. Returns NULL without memory. */
static ph_request *open_request(struct connection *connection)
{
    struct http2 *http2 = connection->http2;
    struct buffer *head = &connection->input;
    if (head->length == 0)
        write_request_line(head, http2);
    ph_request *request =
        buffer_append(head, SPAN("\r\n")) ? request_new(connection, buffer_span(head)) : NULL;
    if (!request)
        return NULL;
    request->stream_id = http2->heading;
    request->has_priority = http2->heading_has_priority;
    nghttp2_session_set_stream_user_data(http2->session, request->stream_id, request);
    list_append(&connection->active, &request->node);
    http2->open_count++;
    http2_drop_heading(http2);
    return request;
}

/* Returns 0, or the status to refuse the request with. */
static int parse_head(ph_request *request, struct http_framing *framing)
{
    ssize_t length = request_parse(request, framing);
    request->head.version = HTTP_2;
    if (length <= 0)
        return length < 0 ? (int)-length : 400;
    char first = request->head_text[request->head.method_text.length + 1];
    return first == '/' || first == '*' ? 0 : 400; /* only HTTP/1.1's target may name a host */
}

static void expect_content(struct connection *connection, ph_request *request)
{
    struct http_framing framing;
    int status = parse_head(request, &framing);
    request->arrived_at = connection->arrived_at; /* for fairness.c, until it is dispatched */
    if (status)
        answer(connection, request, status);
    else if (framing.expects_continue)
        http2_send_continue(connection, request);
}

void http2_answer_complete(struct connection *connection)
{
    struct http2 *http2 = connection->http2;
    for (struct list *node; (node = list_shift(&http2->complete));) {
        ph_request *request = request_of(node);
        struct http_framing framing;
        list_append(&connection->active, node);
        answer(connection, request, request->has_head ? 0 : parse_head(request, &framing));
    }
}

static void say_last_goaway(struct connection *connection)
{
    nghttp2_session *session = connection->http2->session;
    if (!connection->server->draining || connection->http2->said_last_goaway)
        return;
    connection->http2->said_last_goaway = true;
    http2_submitted(connection,
                    nghttp2_submit_goaway(session, NGHTTP2_FLAG_NONE,
                                          nghttp2_session_get_last_proc_stream_id(session),
                                          NGHTTP2_NO_ERROR, NULL, 0));
}

static int take_frame(nghttp2_session *session, const nghttp2_frame *frame, void *arg)
{
    struct connection *connection = arg;
    const nghttp2_frame_hd *header = &frame->hd;
    if (header->type == NGHTTP2_PING && (header->flags & NGHTTP2_FLAG_ACK))
        say_last_goaway(connection);
    if (header->type == NGHTTP2_PRIORITY_UPDATE)
        note_priority_update(connection->http2, frame->ext.payload);
    if (header->type != NGHTTP2_HEADERS && header->type != NGHTTP2_DATA)
        return 0;
    struct http2 *http2 = connection->http2;
    bool is_head = header->type == NGHTTP2_HEADERS && header->stream_id == http2->heading;
    ph_request *request = is_head
                              ? open_request(connection)
                              : nghttp2_session_get_stream_user_data(session, header->stream_id);
    if (!request)
        return is_head ? NGHTTP2_ERR_CALLBACK_FAILURE : 0;
    if (request->dispatched || (!is_head && !request->has_head))
        return 0;
    if (header->flags & NGHTTP2_FLAG_END_STREAM) {
        list_remove(&request->node);
        list_append(&http2->complete, &request->node);
    } else if (is_head) {
        expect_content(connection, request);
    }
    return 0;
}

static int take_content(nghttp2_session *session, uint8_t flags, int32_t stream_id,
                        const uint8_t *data, size_t length, void *arg)
{
    (void)flags;
    ph_request *request = nghttp2_session_get_stream_user_data(session, stream_id);
    if (!request || request->dispatched)
        return 0;
    int status = request_add_content(request, (struct span){(const char *)data, length});
    if (status)
        answer(arg, request, status);
    return 0;
}

static int count_refused_stream(nghttp2_session *session, const nghttp2_frame *frame, int error,
                                void *arg)
{
    (void)session, (void)error;
    struct connection *connection = arg;
    http2_note_reset(connection->http2, frame->hd.stream_id);
    if (frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST &&
        connection->http2->open_count >= connection->server->limits.max_streams)
        count_hit(connection->server, HIT_STREAMS);
    return 0;
}

static int close_stream(nghttp2_session *session, int32_t stream_id, uint32_t error, void *arg)
{
    (void)error;
    struct connection *connection = arg;
    struct http2 *http2 = connection->http2;
    ph_request *request = nghttp2_session_get_stream_user_data(session, stream_id);
    if (stream_id == http2->heading)
        http2_drop_heading(http2);
    if (!request)
        return 0;
    http2->open_count--;
    http2->answering_count -= request->dispatched;
    if (request->responded && request->content_left == 0) {
        list_remove(&request->node);
        list_append(&connection->unsent, &request->node);
    } else {
        timing_count_client_wait(connection, loop_now(connection->server->loop));
        request_end(request, loop_now(connection->server->loop));
    }
    return 0;
}

void http2_set_receive_callbacks(nghttp2_session_callbacks *callbacks)
{
    nghttp2_session_callbacks_set_on_begin_frame_callback(callbacks, check_frame);
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, begin_headers);
    nghttp2_session_callbacks_set_on_header_callback2(callbacks, take_field);
    nghttp2_session_callbacks_set_on_invalid_header_callback2(callbacks, refuse_field);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, take_frame);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, take_content);
    nghttp2_session_callbacks_set_on_invalid_frame_recv_callback(callbacks, count_refused_stream);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, close_stream);
}
