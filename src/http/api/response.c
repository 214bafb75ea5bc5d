/* Answering a request, at once or bit by bit.
 *
 * A streamed body is an http_source of unknown length. What the program writes gathers in one
 * buffer, which the connection takes whole whenever it has sent the last. So a slow client shows as
 * a buffer that grows, and its being taken is the moment to ask the program for more. */
#include "http/api/exchange.h"
#include "http/server.h"
#include "http/syntax/syntax.h"

#include <errno.h>
#include <stdlib.h>

enum { ADDED_FIELDS_MAX = 16 * 1024, FULL_AT = 64 * 1024, WAITING_MAX = 16 << 20 };

int ph_response_header(ph_request *request, const char *name, const char *value)
{
    struct buffer *fields = &request->added_fields;
    if (!http_is_token(span_of(name)) || http_is_reserved_field(span_of(name)) ||
        !http_is_field_value(span_of(value)))
        return -EINVAL;
    if (fields->length + strlen(name) + strlen(value) + strlen(": \r\n") > ADDED_FIELDS_MAX)
        return -E2BIG;
    return buffer_printf(fields, "%s: %s\r\n", name, value) ? 0 : -ENOMEM;
}

/* Bytes of a body, until the kernel has them. */
struct body_part {
    struct ref ref;
    struct buffer bytes;
};

static void free_part(struct ref *ref)
{
    struct body_part *part = container_of(ref, struct body_part, ref);
    buffer_free(&part->bytes);
    free(part);
}

/* Moves the bytes into a piece, or frees them and returns false. */
static bool make_piece(struct buffer *bytes, struct piece *piece)
{
    struct body_part *part = bytes->failed ? NULL : malloc(sizeof *part);
    if (!part) {
        buffer_free(bytes);
        return false;
    }
    *part = (struct body_part){{1, free_part}, *bytes};
    *piece = (struct piece){.data = bytes->data, .length = bytes->length, .owner = &part->ref};
    *bytes = (struct buffer){0};
    return true;
}

static int make_head(ph_request *request, int status, const char *content_type,
                     struct http_response *response)
{
    int err = status < 200 || status >= STATUS_CODE_LIMIT ? -EINVAL : 0;
    if (!err && content_type)
        err = ph_response_header(request, "Content-Type", content_type);
    *response =
        (struct http_response){.status = status, .fields = {buffer_span(&request->added_fields)}};
    return !err && request->added_fields.failed ? -ENOMEM : err;
}

static bool has_started(const ph_request *request)
{
    const struct exchange *exchange = request->api_state;
    return exchange && exchange->started;
}

int ph_respond(ph_request *request, int status, const char *content_type, const void *body,
               size_t length)
{
    if (has_started(request)) {
        ph_response_abort(request);
        return -EALREADY;
    }
    struct http_response response;
    int err = make_head(request, status, content_type, &response);
    if (!err && length > 0) {
        struct buffer copy = {0};
        buffer_append(&copy, (struct span){body, length});
        err = make_piece(&copy, &response.content) ? 0 : -ENOMEM;
    }
    exchange_finish(request);
    if (err)
        http_respond_status(request, 500, SPAN(""));
    else
        http_respond(request, &response);
    ref_drop(response.content.owner);
    return err;
}

static enum source_result next_piece(struct http_source *source, bool may_sendfile,
                                     struct piece *piece)
{
    (void)may_sendfile;
    struct exchange *exchange = container_of(source, struct exchange, source);
    if (exchange->state == EXCHANGE_ABORTED)
        return SOURCE_FAILED;
    if (exchange->waiting.length == 0)
        return exchange->state == EXCHANGE_ENDED ? SOURCE_END : SOURCE_WAIT;
    if (exchange->drain_wanted)
        exchange_queue_notice(exchange);
    exchange->drain_wanted = false;
    return make_piece(&exchange->waiting, piece) ? SOURCE_PIECE : SOURCE_FAILED;
}

static void release_source(struct http_source *source)
{
    struct exchange *exchange = container_of(source, struct exchange, source);
    exchange_abort(exchange);
    ref_drop(&exchange->ref);
}

int ph_response_start(ph_request *request, int status, const char *content_type)
{
    if (has_started(request))
        return -EALREADY;
    struct exchange *exchange = exchange_of(request);
    if (!exchange)
        return -ENOMEM;
    struct http_response response;
    int err = make_head(request, status, content_type, &response);
    if (err)
        return err;
    exchange->started = true;
    if (http_abandoned(request)) {
        exchange_abort(exchange);
        return 0;
    }
    exchange->state = EXCHANGE_STREAMING;
    exchange->source = (struct http_source){.next = next_piece, .release = release_source};
    ref_hold(&exchange->ref);
    response.source = &exchange->source;
    response.source_length = HTTP_LENGTH_UNKNOWN;
    request->on_abort = exchange_note_abort; /* or an idle stream would not see a plain close */
    http_respond(request, &response);
    request->with_handler = true; /* until `finish` */
    return 0;
}

int ph_response_write(ph_request *request, const void *bytes, size_t length)
{
    struct exchange *exchange = request->api_state;
    if (!has_started(request))
        return -EINVAL;
    if (exchange->state == EXCHANGE_ABORTED)
        return -EPIPE;
    int err = exchange->waiting.length >= WAITING_MAX ? -ENOBUFS : 0;
    if (!err && !buffer_append(&exchange->waiting, (struct span){bytes, length}))
        err = -ENOMEM;
    if (err)
        exchange_abort(exchange);
    /* Before the connection looks: it may take the buffer at once, and should then ask for more. */
    bool full = exchange->waiting.length >= FULL_AT;
    exchange->drain_wanted |= full;
    http_resume(request);
    if (err)
        return err;
    return full ? PH_RESPONSE_FULL : 0;
}

static void finish(ph_request *request, enum exchange_state state)
{
    struct exchange *exchange = request->api_state;
    if (exchange && exchange->state == EXCHANGE_STREAMING) {
        exchange->state = state;
        http_resume(request);
    }
    exchange_finish(request);
    http_respond_status(request, 500, SPAN("")); /* after a start, this only gives it back */
}

void ph_response_end(ph_request *request)
{
    finish(request, EXCHANGE_ENDED);
}

void ph_response_abort(ph_request *request)
{
    finish(request, EXCHANGE_ABORTED);
}
