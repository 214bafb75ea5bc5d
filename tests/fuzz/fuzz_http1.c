/* The input is what an HTTP/1.1 client sends. One client sends it whole, and others in pieces while
 * they read at their own pace. All must get the same responses, with no timer's help. */
#include "exchange.h"
#include "http/syntax/chunked.h"

enum { INPUT_MAX = 48 * 1024, STEPS = 24, STAYERS = CLIENTS_MAX - 1 };

static bool take_final_head(struct span *bytes, struct response *response)
{
    bool whole = take_response_head(bytes, response);
    return whole && response->status == 100 ? take_response_head(bytes, response) : whole;
}

/* Returns how much content there was. Only a whole body may have its last chunk. */
static size_t take_chunks(struct span *bytes, const struct exchange *exchange, bool undisturbed)
{
    struct chunked chunked = {0};
    size_t length = 0;
    enum chunked_result result = CHUNKED_MORE;
    while (bytes->length > 0 && result == CHUNKED_MORE) {
        struct span content = {0};
        result = chunked_decode(&chunked, bytes, &content);
        require(result != CHUNKED_MALFORMED &&
                span_equals(content, content_at(length, content.length)));
        length += content.length;
    }
    require(result == CHUNKED_DONE ? length == exchange->length
                                   : !undisturbed || exchange->deliverable < exchange->length);
    return length;
}

static size_t take_content(struct span *bytes, const struct exchange *exchange, bool undisturbed)
{
    if (exchange->length_unknown && exchange->has_content)
        return take_chunks(bytes, exchange, undisturbed);
    struct span content = take(bytes, exchange->deliverable);
    require(span_equals(content, content_at(0, content.length)));
    return content.length;
}

/* Each request that reached the handler has its response, in order. A refusal may follow. */
static void check_responses(unsigned client, struct span bytes, bool undisturbed)
{
    struct response response;
    list_each (node, &exchanges) {
        const struct exchange *exchange = container_of(node, struct exchange, node);
        if (exchange->client != client)
            continue;
        if (!take_final_head(&bytes, &response)) {
            require(!undisturbed);
            return;
        }
        require(response_field(&response, SPAN("Seen")).data &&
                response.status == (uint64_t)exchange->status);
        require(response.has_length == (response.status != 204 && !exchange->length_unknown));
        require(!response.has_length || response.length == exchange->length);
        require(take_content(&bytes, exchange, undisturbed) == exchange->deliverable ||
                !undisturbed);
        bool cut_short = exchange->has_content && exchange->deliverable < exchange->length;
        require(bytes.length == 0 || (!response.closes && !cut_short));
    }
    if (take_final_head(&bytes, &response)) {
        require(!response_field(&response, SPAN("Seen")).data && response.status >= 400 &&
                response.closes);
        require(bytes.length <= response.length);
    } else {
        require(bytes.length == 0 || !undisturbed);
    }
}

static void step(struct client *client, size_t input_length)
{
    size_t piece = roll(3) ? 1 + roll(3 * input_length / STEPS + 1) : 1 + roll(3);
    client_send(client, piece);
    if (roll(3) == 0)
        client_read(client, 1 + roll(8192));
}

void fuzz(struct span input)
{
    struct span bytes = stretch(input, INPUT_MAX);
    struct client *clients[CLIENTS_MAX];
    exchanges_start();
    bool undisturbed = roll(4) > 0;
    for (size_t i = 0; i < CLIENTS_MAX; i++) {
        clients[i] = rig_connect(i == 1 ? OPEN_PROXIED_HTTP1 : OPEN_HTTP1);
        clients[i]->half_closes = undisturbed || roll(2);
        require(buffer_append(&clients[i]->unsent, bytes));
    }
    client_send(clients[0], SIZE_MAX);
    size_t leaves_at = roll(STEPS);
    for (size_t at = 0; at < STEPS; at++) {
        for (size_t i = 1; i < CLIENTS_MAX; i++)
            step(clients[i], bytes.length);
        if (at == leaves_at)
            client_leave(clients[STAYERS]);
        if (roll(2))
            exchanges_advance(roll(CLIENTS_MAX));
        if (!undisturbed && roll(STEPS / 2) == 0)
            rig_disrupt((unsigned)roll(60));
        turn();
    }
    exchanges_settle();
    for (size_t i = 0; undisturbed && i < STAYERS; i++) {
        require(clients[i]->saw_end);
        require(
            span_equals(buffer_span(&clients[i]->received), buffer_span(&clients[0]->received)));
    }
    exchanges_finish();
    for (unsigned i = 0; i < CLIENTS_MAX; i++)
        check_responses(i, buffer_span(&clients[i]->received), undisturbed && i < STAYERS);
    exchanges_free();
    release(bytes);
}
