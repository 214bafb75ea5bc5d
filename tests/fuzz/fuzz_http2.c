/* The input is a script for an HTTP/2 client and for the handler, an action a line. A capital
 * letter sends a frame; a digit N for stream 2N-1 (or 0) and a hex digit of flags follow it.
 *   G  a request: the path, then "|name value" fields   H, C  HEADERS, CONTINUATION: fields alone
 *   D  DATA     R  RST_STREAM     W  WINDOW_UPDATE      I  SETTINGS with an initial window
 *   P  PING     F  any frame: a hex digit for its type, then its payload
 *   s  send N bytes and turn      r  read N bytes       a  answer or resume exchange N
 *   q  settle   d  disrupt        x  half-close         z  leave
 * At the end the windows open, and every stream that the handler saw must finish. */
#include "exchange.h"

#include <nghttp2/nghttp2.h>

enum { INPUT_MAX = 96 * 1024, STREAMS = 24, FRAME_HEADER = 9, FRAME_MAX = 16384 };

struct stream_seen {
    uint64_t status, length;
    size_t received;
    bool has_length, from_handler, ended, reset, cancelled;
};

static struct client *client;
static struct stream_seen streams[2 * STREAMS];
static bool sends_no_more;
static uint32_t last_processed; /* according to the latest GOAWAY */

static void put_big_endian(struct buffer *out, uint64_t number, int bytes)
{
    while (bytes-- > 0)
        require(buffer_append(out, (struct span){&(char){(char)(number >> 8 * bytes)}, 1}));
}

static uint32_t take_big_endian(struct span *bytes, size_t count)
{
    uint32_t number = 0;
    for (struct span digits = take(bytes, count); digits.length > 0; take(&digits, 1))
        number = number << 8 | (uint8_t)digits.data[0];
    return number;
}

static void send_frame(unsigned type, unsigned flags, unsigned stream, struct span payload)
{
    if (sends_no_more)
        return;
    put_big_endian(&client->unsent, payload.length, 3);
    put_big_endian(&client->unsent, type << 8 | flags, 2);
    put_big_endian(&client->unsent, stream, 4);
    require(buffer_append(&client->unsent, payload));
    streams[stream].cancelled |= type == NGHTTP2_RST_STREAM;
}

static void send_number(unsigned type, unsigned flags, unsigned stream, uint64_t number, int bytes)
{
    struct buffer payload = {0};
    put_big_endian(&payload, number, bytes);
    send_frame(type, flags, stream, buffer_span(&payload));
    buffer_free(&payload);
}

static void send_initial_window(uint32_t size)
{
    uint64_t setting = (uint64_t)NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE << 32 | size;
    send_number(NGHTTP2_SETTINGS, 0, 0, setting, 6);
}

static void put_string(struct buffer *block, struct span text)
{
    size_t rest = text.length;
    if (rest >= 0x7f) {
        put_big_endian(block, 0x7f, 1);
        for (rest -= 0x7f; rest >= 0x80; rest >>= 7)
            put_big_endian(block, rest | 0x80, 1);
    }
    put_big_endian(block, rest, 1);
    require(buffer_append(block, text));
}

/* An empty field repeats the one before from HPACK's table. */
static void put_fields(struct buffer *block, struct span fields)
{
    enum { LITERAL_INDEXED = 0x40, NEWEST_ENTRY = 0x80 | 62 };
    while (fields.length > 0) {
        struct span value = span_cut(&fields, '|');
        put_big_endian(block, value.length > 0 ? LITERAL_INDEXED : NEWEST_ENTRY, 1);
        if (value.length > 0) {
            put_string(block, span_cut(&value, ' '));
            put_string(block, value);
        }
    }
}

static void send_fields(char action, unsigned flags, unsigned stream, struct span text)
{
    enum { LITERAL_PATH = 4 };
    struct buffer block = {0};
    require(buffer_append(&block, SPAN("")));
    if (action == 'G') {
        put_fields(&block, SPAN(":method GET|:scheme https|:authority a"));
        put_big_endian(&block, LITERAL_PATH, 1);
        put_string(&block, span_cut(&text, '|'));
    }
    put_fields(&block, text);
    unsigned type = action == 'C' ? NGHTTP2_CONTINUATION : NGHTTP2_HEADERS;
    struct span rest = buffer_span(&block);
    for (; rest.length > FRAME_MAX; type = NGHTTP2_CONTINUATION)
        send_frame(type, flags & ~NGHTTP2_FLAG_END_HEADERS, stream, take(&rest, FRAME_MAX));
    send_frame(type, flags, stream, rest);
    buffer_free(&block);
}

static unsigned take_digit(struct span *line, unsigned limit)
{
    struct span digit = take(line, 1);
    if (digit.length == 0)
        return 0;
    int value = hex_digit(digit.data[0]);
    return (value >= 0 ? (unsigned)value : (uint8_t)digit.data[0]) % limit;
}

static uint32_t number_in(struct span text, uint32_t otherwise)
{
    uint64_t number;
    return span_to_number(span_trim(text), &number) ? (uint32_t)number : otherwise;
}

static void send_action(char action, struct span line)
{
    unsigned stream = take_digit(&line, STREAMS);
    stream = stream ? 2 * stream - 1 : 0;
    unsigned flags = take_digit(&line, 256);
    if (action == 'G' || action == 'H' || action == 'C') {
        send_fields(action, flags, stream, line);
    } else if (action == 'D') {
        send_frame(NGHTTP2_DATA, flags, stream, line);
    } else if (action == 'R') {
        send_number(NGHTTP2_RST_STREAM, flags, stream, number_in(line, NGHTTP2_CANCEL), 4);
    } else if (action == 'W') {
        send_number(NGHTTP2_WINDOW_UPDATE, flags, stream, number_in(line, INT32_MAX), 4);
    } else if (action == 'I') {
        send_initial_window(number_in(line, 0));
    } else if (action == 'P') {
        for (uint32_t count = number_in(line, 1) % 400; count > 0; count--)
            send_frame(NGHTTP2_PING, flags, stream, SPAN("\0\0\0\0\0\0\0\0"));
    } else if (action == 'F') {
        unsigned type = take_digit(&line, 256);
        send_frame(type, flags, stream, line);
    }
}

static void act(char action, struct span line)
{
    if (action >= 'A' && action <= 'Z') {
        send_action(action, line);
    } else if (action == 's') {
        client_send(client, number_in(line, UINT32_MAX));
        turn();
    } else if (action == 'r') {
        client_read(client, (size_t)number_in(line, UINT32_MAX) + 1);
    } else if (action == 'a') {
        exchanges_advance(number_in(line, 0));
    } else if (action == 'q') {
        rig_settle();
    } else if (action == 'd') {
        rig_disrupt(number_in(line, 3));
    } else if (action == 'x') {
        client->half_closes = sends_no_more = true;
    } else if (action == 'z') {
        client_leave(client);
    }
}

static void note_field(struct stream_seen *stream, const nghttp2_nv *field)
{
    struct span name = {(const char *)field->name, field->namelen};
    struct span value = {(const char *)field->value, field->valuelen};
    require(nghttp2_check_header_name(field->name, field->namelen));
    require(nghttp2_check_header_value_rfc9113(field->value, field->valuelen));
    if (span_equals(name, SPAN(":status")))
        require(stream->status < 200 && span_to_number(value, &stream->status));
    else if (span_equals(name, SPAN("content-length")))
        stream->has_length = span_to_number(value, &stream->length);
    stream->from_handler |= span_equals(name, SPAN("seen"));
}

static void read_fields(nghttp2_hd_inflater *inflater, struct stream_seen *stream,
                        struct span block, bool last)
{
    for (int flags = NGHTTP2_HD_INFLATE_EMIT; flags & NGHTTP2_HD_INFLATE_EMIT;) {
        nghttp2_nv field;
        ssize_t used = nghttp2_hd_inflate_hd2(inflater, &field, &flags, (const uint8_t *)block.data,
                                              block.length, last);
        require(used >= 0);
        take(&block, (size_t)used);
        if (flags & NGHTTP2_HD_INFLATE_EMIT)
            note_field(stream, &field);
        if (flags & NGHTTP2_HD_INFLATE_FINAL)
            nghttp2_hd_inflate_end_headers(inflater);
    }
}

static void read_content(struct stream_seen *stream, struct span content)
{
    require(stream->status >= 200);
    require(!stream->has_length || stream->received + content.length <= stream->length);
    require(!stream->from_handler ||
            span_equals(content, content_at(stream->received, content.length)));
    stream->received += content.length;
}

static void read_frames(struct span bytes)
{
    nghttp2_hd_inflater *inflater;
    require(nghttp2_hd_inflate_new(&inflater) == 0);
    require(nghttp2_hd_inflate_change_table_size(inflater, UINT32_MAX) == 0);
    while (bytes.length >= FRAME_HEADER) {
        size_t length = take_big_endian(&bytes, 3);
        unsigned type = take_big_endian(&bytes, 1);
        unsigned flags = take_big_endian(&bytes, 1);
        uint32_t id = take_big_endian(&bytes, 4);
        if (bytes.length < length)
            break;
        require(id < COUNT_OF(streams));
        struct stream_seen *stream = &streams[id];
        struct span payload = take(&bytes, length);
        if (type == NGHTTP2_HEADERS || type == NGHTTP2_DATA) {
            require(!stream->ended && !stream->reset);
            stream->ended = flags & NGHTTP2_FLAG_END_STREAM;
        }
        if (type == NGHTTP2_HEADERS || type == NGHTTP2_CONTINUATION)
            read_fields(inflater, stream, payload, flags & NGHTTP2_FLAG_END_HEADERS);
        else if (type == NGHTTP2_DATA)
            read_content(stream, payload);
        else if (type == NGHTTP2_GOAWAY)
            last_processed = take_big_endian(&payload, 4);
        stream->reset |= type == NGHTTP2_RST_STREAM;
    }
    nghttp2_hd_inflate_del(inflater);
}

static void check_streams(bool connected)
{
    uint64_t handled = 0;
    list_each (node, &exchanges) {
        const struct exchange *exchange = container_of(node, struct exchange, node);
        const struct stream_seen *stream = &streams[exchange->stream_id];
        require((uint32_t)exchange->stream_id <= last_processed);
        require(!(handled >> exchange->stream_id & 1));
        handled |= UINT64_C(1) << exchange->stream_id;
        require(stream->ended || stream->reset || stream->cancelled || !connected);
        require(stream->status < 200 || stream->status == (uint64_t)exchange->status);
        require(stream->status != 200 || stream->has_length == !exchange->length_unknown);
        require(stream->received <= exchange->deliverable);
        require(!stream->ended || !exchange->has_content || stream->received == exchange->length);
    }
}

void fuzz(struct span input)
{
    struct span script = stretch(input, INPUT_MAX);
    memset(streams, 0, sizeof streams);
    sends_no_more = false;
    last_processed = UINT32_MAX;
    exchanges_start();
    client = rig_connect(OPEN_HTTP2);
    require(buffer_append(&client->unsent, SPAN(NGHTTP2_CLIENT_MAGIC)));
    send_frame(NGHTTP2_SETTINGS, 0, 0, SPAN(""));
    for (struct span rest = script; rest.length > 0;) {
        struct span line = span_cut(&rest, '\n');
        if (line.length > 0)
            act(line.data[0], span_skip(line, 1));
    }
    send_initial_window(1U << 30);
    send_number(NGHTTP2_WINDOW_UPDATE, 0, 0, 1U << 29, 4);
    exchanges_settle();
    read_frames(buffer_span(&client->received));
    check_streams(client->fd >= 0 && !client->saw_end && !sends_no_more);
    exchanges_finish();
    exchanges_free();
    release(script);
}
