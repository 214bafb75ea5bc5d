#include "net/tls/tls.h"

#include "base/bounds.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdlib.h>

enum { RECORD_MAX = SSL3_RT_MAX_PLAIN_LENGTH };

/* What the TLS streams of one loop share. */
struct tls_shared {
    struct attachment attachment;
    BIO_METHOD *bio_method;
    char decrypted[RECORD_MAX], joined[RECORD_MAX];
};

struct tls {
    struct stream_layer layer;
    SSL *ssl;
    ph_tls *context;
    struct tls_shared *shared;
    struct span input; /* ciphertext that OpenSSL has yet to take, during `decode` */
};

static struct tls *tls_of(const struct stream *stream)
{
    return container_of(stream->layer, struct tls, layer);
}

static int read_ciphertext(BIO *bio, char *out, size_t wanted, size_t *count)
{
    struct span *input = &tls_of(BIO_get_data(bio))->input;
    BIO_clear_retry_flags(bio);
    if (input->length == 0) {
        BIO_set_retry_read(bio);
        return 0;
    }
    *count = smaller(wanted, input->length);
    memcpy(out, input->data, *count);
    *input = span_skip(*input, *count);
    return 1;
}

static int write_ciphertext(BIO *bio, const char *data, size_t length, size_t *count)
{
    *count = length;
    return stream_emit(BIO_get_data(bio), (struct span){data, length});
}

static long control(BIO *bio, int command, long number, void *pointer)
{
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

static void free_shared(struct attachment *attachment)
{
    struct tls_shared *shared = container_of(attachment, struct tls_shared, attachment);
    BIO_meth_free(shared->bio_method);
    free(shared);
}

/* Returns NULL without memory. */
static struct tls_shared *shared_of(ph_loop *loop)
{
    struct attachment *attached = loop_attachment(loop, free_shared);
    if (attached)
        return container_of(attached, struct tls_shared, attachment);
    struct tls_shared *shared = malloc(sizeof *shared);
    if (!shared || !(shared->bio_method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "stream"))) {
        free(shared);
        return NULL;
    }
    BIO_meth_set_read_ex(shared->bio_method, read_ciphertext);
    BIO_meth_set_write_ex(shared->bio_method, write_ciphertext);
    BIO_meth_set_ctrl(shared->bio_method, control);
    loop_attach(loop, &shared->attachment, free_shared);
    return shared;
}

/* The thread's error queue is kept empty, as a leftover would fail the next connection's call. */
static void handle_stop(struct stream *stream, int result)
{
    struct tls *tls = tls_of(stream);
    /* Without memory for a record, OpenSSL reads nothing and leaves the last call's wish standing.
     */
    bool wants_more = SSL_want_read(tls->ssl) && tls->input.length == 0 &&
                      !(SSL_get_shutdown(tls->ssl) & SSL_RECEIVED_SHUTDOWN);
    bool notified = SSL_get_error(tls->ssl, result) == SSL_ERROR_ZERO_RETURN;
    if (ERR_peek_error())
        ERR_clear_error();
    if (notified) {
        stream->input = INPUT_ENDED;
        stream->ops->ended(stream);
    } else if (!wants_more) {
        tls->layer.said_goodbye = true;
        stream_flush(stream); /* the alert, which tells the client why */
        stream->ops->failed(stream, -EPROTO);
    }
}

static void shake_hands(struct stream *stream)
{
    int result = SSL_do_handshake(tls_of(stream)->ssl);
    if (result <= 0) {
        handle_stop(stream, result);
        return;
    }
    ERR_clear_error();
    stream->life = LIFE_OPEN;
    stream->ops->connected(stream);
}

static void decode(struct stream *stream, struct span bytes, uint64_t arrived_at)
{
    struct tls *tls = tls_of(stream);
    char *decrypted = tls->shared->decrypted;
    size_t queued = stream->queue.length;
    bool established = stream->life == LIFE_OPEN;
    tls->input = bytes;
    if (stream->life == LIFE_HANDSHAKING)
        shake_hands(stream);
    /* Without read-ahead, and with room for a whole record, OpenSSL keeps back nothing usable. */
    while (tls->input.length > 0 && stream->life == LIFE_OPEN) {
        size_t length;
        if (!SSL_read_ex(tls->ssl, decrypted, RECORD_MAX, &length)) {
            handle_stop(stream, 0);
            break;
        }
        bool is_newest = tls->input.length == 0;
        stream->ops->received(stream, (struct span){decrypted, length},
                              is_newest ? arrived_at : stream_earliest_arrival(stream, arrived_at));
    }
    tls->input = (struct span){0};
    if (stream->queue.length <= queued)
        return;
    stream_cork(stream);
    /* OpenSSL refuses each request to renegotiate with an alert, and would do so without end. */
    if (established && stream_open(stream) && SSL_version(tls->ssl) < TLS1_3_VERSION) {
        stream_flush(stream);
        stream_fail(stream, -EPROTO);
    }
}

/* Small pieces are joined, since each record has a fixed cost. */
static struct span next_plaintext(const struct output *plain, char *record)
{
    const struct segment *segment = plain->head;
    if (segment->piece.length >= RECORD_MAX)
        return (struct span){segment->piece.data, RECORD_MAX};
    if (!segment->next)
        return (struct span){segment->piece.data, segment->piece.length};
    size_t length = 0;
    for (; segment && length < RECORD_MAX; segment = segment->next) {
        size_t count = smaller(segment->piece.length, RECORD_MAX - length);
        memcpy(record + length, segment->piece.data, count);
        length += count;
    }
    return (struct span){record, length};
}

static void encode(struct stream *stream, size_t budget)
{
    struct tls *tls = tls_of(stream);
    struct output *plain = &tls->layer.plain;
    if (tls->layer.said_goodbye)
        return;
    /* A small remainder goes with this write, rather than cost a turn of its own. */
    size_t left = plain->length <= budget + RECORD_MAX ? plain->length : budget;
    if (left > RECORD_MAX)
        SSL_clear_mode(tls->ssl, SSL_MODE_RELEASE_BUFFERS);
    for (size_t written; left > 0; left -= smaller(written, left)) {
        struct span text = next_plaintext(plain, tls->shared->joined);
        if (text.length >= left) /* one buffer serves all these records */
            SSL_set_mode(tls->ssl, SSL_MODE_RELEASE_BUFFERS);
        if (!SSL_write_ex(tls->ssl, text.data, text.length, &written)) {
            ERR_clear_error();
            stream_fail(stream, -EPROTO);
            return;
        }
        output_consume(plain, written);
    }
    if (plain->length > 0)
        return;
    if (stream->output == OUTPUT_ENDING) {
        tls->layer.said_goodbye = true;
        if (SSL_shutdown(tls->ssl) < 0)
            ERR_clear_error();
    }
}

static void free_layer(struct stream_layer *layer)
{
    struct tls *tls = container_of(layer, struct tls, layer);
    SSL_free(tls->ssl);
    ph_tls_release(tls->context);
    free(tls);
}

int tls_start(struct stream *stream, ph_tls *context, struct span bytes, uint64_t arrived_at)
{
    static const struct layer_ops ops = {decode, encode, free_layer};
    struct tls_shared *shared = shared_of(stream_loop(stream));
    struct tls *tls = shared ? malloc(sizeof *tls) : NULL;
    if (!tls)
        return -ENOMEM;
    *tls = (struct tls){.layer.ops = &ops,
                        .ssl = tls_context_new_session(context),
                        .context = tls_context_hold(context),
                        .shared = shared};
    BIO *bio = tls->ssl ? BIO_new(shared->bio_method) : NULL;
    if (!bio) {
        ERR_clear_error();
        free_layer(&tls->layer);
        return -ENOMEM;
    }
    BIO_set_data(bio, stream);
    BIO_set_init(bio, 1);
    SSL_set_bio(tls->ssl, bio, bio);
    SSL_set_accept_state(tls->ssl);
    SSL_set_mode(tls->ssl, SSL_MODE_RELEASE_BUFFERS);
    stream->layer = &tls->layer;
    decode(stream, bytes, arrived_at);
    return 0;
}

bool tls_resumed(const struct stream *stream)
{
    return SSL_session_reused(tls_of(stream)->ssl);
}

struct span tls_protocol(const struct stream *stream)
{
    const unsigned char *name;
    unsigned length;
    SSL_get0_alpn_selected(tls_of(stream)->ssl, &name, &length);
    return (struct span){(const char *)name, length};
}
