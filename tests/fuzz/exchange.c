#include "exchange.h"

#include "http/syntax/syntax.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { CONTENT_MAX = 70000, PIECES_USUAL = 4, LONG_FIELD = 20000 };

struct list exchanges;
static char content[CONTENT_MAX];
static char long_field[LONG_FIELD];
static int content_fd = -1;
static size_t pieces_held, log_count;
static bool logs;

struct span content_at(size_t offset, size_t length)
{
    require(offset + length <= CONTENT_MAX);
    return (struct span){content + offset, length};
}

static void make_content(void)
{
    for (size_t i = 0; i < CONTENT_MAX; i++)
        content[i] = (char)(i * i >> 5 ^ i);
    content_fd = memfd_create("content", 0);
    require(write(content_fd, content, CONTENT_MAX) == CONTENT_MAX);
    memset(long_field, 'x', LONG_FIELD);
    put_span(long_field, SPAN("Long: "));
    put_span(long_field + LONG_FIELD - 2, SPAN("\r\n"));
}

static void free_piece(struct ref *ref)
{
    pieces_held--;
    free(ref);
}

/* A copy of its own, so that a use after the last reference is caught. */
static struct piece make_piece(size_t offset, size_t length)
{
    struct ref *owner = malloc(sizeof *owner + length);
    require(owner);
    *owner = (struct ref){1, free_piece};
    pieces_held++;
    put_span((char *)(owner + 1), content_at(offset, length));
    return (struct piece){.data = (char *)(owner + 1), .length = length, .owner = owner};
}

static enum source_result next_piece(struct http_source *source, bool may_sendfile,
                                     struct piece *piece)
{
    struct exchange *exchange = container_of(source, struct exchange, source);
    require(!exchange->source_released && exchange->has_content);
    require(exchange->produced < exchange->length || exchange->length_unknown);
    require(exchange->request->piece_wanted > 0);
    exchange->source_waits |= exchange->may_wait && roll(2);
    if (exchange->source_waits)
        return SOURCE_WAIT;
    size_t left = exchange->deliverable - exchange->produced;
    if (left == 0)
        return exchange->produced == exchange->length ? SOURCE_END : SOURCE_FAILED;
    size_t usual = exchange->length / PIECES_USUAL;
    /* Chunks show where each piece ended, and all clients must get the same bytes. */
    size_t length = 1 + (exchange->length_unknown ? usual : roll(2 * usual + 1));
    *piece = make_piece(exchange->produced, length < left ? length : left);
    if (exchange->in_file && may_sendfile) {
        piece->data = NULL;
        piece->in_file = true;
        piece->fd = content_fd;
        piece->offset = exchange->produced;
    }
    exchange->produced += piece->length;
    return SOURCE_PIECE;
}

static void release_source(struct http_source *source)
{
    struct exchange *exchange = container_of(source, struct exchange, source);
    require(!exchange->source_released);
    exchange->source_released = true;
    exchange->source_waits = false;
}

static uint64_t fingerprint(const ph_request *request)
{
    const struct http_head *head = &request->head;
    const struct span parts[] = {head->method_text, head->target, head->path,
                                 head->query,       head->host,   head->lines};
    uint64_t hash = head->version + 4 * request->content_received;
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        hash = hash_more(hash, parts[i]);
    for (size_t i = 0; i < FIELD_COUNT; i++)
        hash = hash_more(hash, head->fields[i]);
    return request->body.length ? hash_more(hash, buffer_span(&request->body)) : hash;
}

static void answer(struct exchange *exchange)
{
    require(fingerprint(exchange->request) == exchange->fingerprint);
    char line[64];
    snprintf(line, sizeof line, "Seen: %" PRIx64 "\r\n", exchange->fingerprint);
    struct http_response response = {
        .status = exchange->status,
        .fields = {span_of(line), {long_field, exchange->long_fields ? LONG_FIELD : 0}},
        .source = exchange->streams ? &exchange->source : NULL,
        .source_length = exchange->length_unknown ? HTTP_LENGTH_UNKNOWN : exchange->length,
    };
    if (!exchange->streams)
        response.content = make_piece(0, exchange->length);
    exchange->answered = true;
    http_respond(exchange->request, &response);
    ref_drop(response.content.owner);
}

/* What handlers rely on without looking. */
static void check_head(const struct http_head *head)
{
    require(http_is_token(head->method_text));
    require(span_starts_with(head->path, SPAN("/")) ||
            (head->method == HTTP_OPTIONS && span_equals(head->path, SPAN("*"))));
    require(http_is_field_value(head->target) && head->target.length <= HTTP_TARGET_MAX);
    require(!contains(head->target, SPAN(" ")) && !contains(head->target, SPAN("\t")));
    require(!contains(head->target, SPAN("#")) && !contains(head->path, SPAN("?")));
    require(http_is_field_value(head->host) && !contains(head->host, SPAN("/")));
    require(head->lines.length <= HTTP_HEAD_MAX);
    struct span name;
    struct span value;
    for (struct span lines = head->lines; http_next_field(&lines, &name, &value);)
        require(http_is_token(name) && http_is_field_value(value));
}

static void handle(ph_request *request, void *arg)
{
    (void)arg;
    check_head(&request->head);
    struct span path = request->head.path;
    uint64_t length;
    length = span_to_number(request->head.query, &length) ? length % CONTENT_MAX : 5;
    struct exchange *exchange = malloc(sizeof *exchange);
    require(exchange);
    *exchange = (struct exchange){
        .source = {.next = next_piece, .release = release_source, .holds_descriptor = roll(2)},
        .request = request,
        .client = request->peer->bytes[0],
        .stream_id = request->stream_id,
        .fingerprint = fingerprint(request),
        .status = contains(path, SPAN("e")) ? 204 : 200,
        .length = length,
        .streams = contains(path, SPAN("s")),
        .may_wait = contains(path, SPAN("w")),
        .in_file = contains(path, SPAN("k")),
        .long_fields = contains(path, SPAN("h")),
    };
    exchange->length_unknown =
        exchange->streams && contains(path, SPAN("u")) && request->head.version != HTTP_1_0;
    exchange->has_content = exchange->status == 200 && request->head.method != HTTP_HEAD;
    if (exchange->has_content)
        exchange->deliverable =
            exchange->streams && contains(path, SPAN("f")) ? length / 2 : length;
    list_append(&exchanges, &exchange->node);
    if (!contains(path, SPAN("l")))
        answer(exchange);
}

static struct exchange *unlogged_exchange(const ph_request *request)
{
    list_each (node, &exchanges) {
        struct exchange *exchange = container_of(node, struct exchange, node);
        if (exchange->request == request && !exchange->logged)
            return exchange;
    }
    return NULL;
}

static void log_request(const ph_request *request, void *arg)
{
    (void)arg;
    uint64_t seen = fingerprint(request);
    struct exchange *exchange = unlogged_exchange(request);
    log_count++;
    require(request->duration == request->loop_wait + request->pool_wait + request->disk_time +
                                     request->send_time + request->client_wait +
                                     request->handshake_time);
    if (!exchange) {
        require(request->status >= 400);
        return;
    }
    require(seen == exchange->fingerprint);
    require(request->status == (exchange->answered ? exchange->status : 499));
    require(request->content_sent <= exchange->deliverable);
    exchange->logged = true;
}

void exchanges_start(void)
{
    if (content_fd < 0)
        make_content();
    list_init(&exchanges);
    log_count = 0;
    logs = roll(2);
    rig_start(handle, logs ? log_request : NULL, roll(2) ? HTTP_PUBLIC_API : 0);
}

static bool waits(const struct exchange *exchange)
{
    return !exchange->answered || exchange->source_waits;
}

bool exchanges_advance(size_t number)
{
    struct exchange *chosen = NULL;
    list_each (node, &exchanges) {
        struct exchange *exchange = container_of(node, struct exchange, node);
        if (!waits(exchange))
            continue;
        chosen = exchange;
        if (number-- == 0)
            break;
    }
    if (chosen && !chosen->answered) {
        answer(chosen);
    } else if (chosen) {
        chosen->source_waits = false;
        http_resume(chosen->request);
    }
    return chosen != NULL;
}

void exchanges_settle(void)
{
    for (bool advanced = true; advanced;) {
        rig_settle();
        for (advanced = false; exchanges_advance(0);)
            advanced = true;
    }
}

void exchanges_finish(void)
{
    exchanges_settle();
    uint64_t counted = rig_finish();
    uint64_t handled = 0;
    list_each (node, &exchanges) {
        const struct exchange *exchange = container_of(node, struct exchange, node);
        require(exchange->source_released == exchange->streams && exchange->logged == logs);
        handled++;
    }
    require(logs ? counted == log_count : counted >= handled);
    require(pieces_held == 0);
}

void exchanges_free(void)
{
    list_each (node, &exchanges)
        free(container_of(node, struct exchange, node));
}
