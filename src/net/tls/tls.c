#include "net/tls/tls.h"

#include "net/net.h"
#include "net/tls/memory.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdlib.h>

/* Plaintext per write. More is cheaper, but stays in memory if the client stops reading. */
enum { SEAL_BUDGET = 8 * TLS_RECORD_MAX, GOOD_READER_SEAL_BUDGET = 63 * TLS_RECORD_MAX };

static int read_ciphertext(BIO *bio, char *out, size_t wanted, size_t *count)
{
    struct span *input = &((struct stream *)BIO_get_data(bio))->tls->input;
    BIO_clear_retry_flags(bio);
    if (input->length == 0) {
        BIO_set_retry_read(bio);
        return 0;
    }
    *count = wanted < input->length ? wanted : input->length;
    memcpy(out, input->data, *count);
    *input = span_skip(*input, *count);
    return 1;
}

static int write_ciphertext(BIO *bio, const char *data, size_t length, size_t *count)
{
    struct stream *stream = BIO_get_data(bio);
    struct net *net = stream->net;
    *count = length;
    if (net->claimed.data) /* and now overwritten */
        return 0;
    /* A full record has all the plaintext, so OpenSSL will write no other and free its buffer. */
    if (net->sealing && length > TLS_RECORD_MAX && tls_memory_claim(data)) {
        net->claimed = (struct span){data, length};
        return 1;
    }
    return output_copy(&stream->output, &net->segments, (struct span){data, length});
}

static long control(BIO *bio, int command, long number, void *pointer)
{
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

static BIO *make_bio(struct stream *stream)
{
    struct net *net = stream->net;
    if (!net->bio_method) {
        net->bio_method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "stream");
        if (!net->bio_method)
            return NULL;
        BIO_meth_set_read_ex(net->bio_method, read_ciphertext);
        BIO_meth_set_write_ex(net->bio_method, write_ciphertext);
        BIO_meth_set_ctrl(net->bio_method, control);
    }
    BIO *bio = BIO_new(net->bio_method);
    if (bio) {
        BIO_set_data(bio, stream);
        BIO_set_init(bio, 1);
    }
    return bio;
}

int tls_start(struct stream *stream, struct tls_context *context)
{
    struct tls *tls = calloc(1, sizeof *tls);
    if (!tls)
        return -ENOMEM;
    tls->context = tls_context_hold(context);
    tls->ssl = tls_context_new_session(context);
    BIO *bio = tls->ssl ? make_bio(stream) : NULL;
    if (!bio) {
        ERR_clear_error();
        tls_free(tls);
        return -ENOMEM;
    }
    SSL_set_bio(tls->ssl, bio, bio);
    SSL_set_accept_state(tls->ssl);
    SSL_set_mode(tls->ssl, SSL_MODE_RELEASE_BUFFERS);
    stream->tls = tls;
    return 0;
}

void tls_free(struct tls *tls)
{
    if (!tls)
        return;
    SSL_free(tls->ssl);
    tls_context_drop(tls->context);
    free(tls);
}

/* The thread's error queue is kept empty, as a leftover would fail the next connection's call. */
static void handle_stop(struct stream *stream, int result)
{
    struct tls *tls = stream->tls;
    /* Without memory for a record, OpenSSL reads nothing and leaves the last call's wish standing.
     */
    bool wants_more =
        SSL_want_read(tls->ssl) && tls->input.length == 0 && !SSL_get_shutdown(tls->ssl);
    bool notified = SSL_get_error(tls->ssl, result) == SSL_ERROR_ZERO_RETURN;
    if (ERR_peek_error())
        ERR_clear_error();
    if (notified) {
        stream->ended = true;
        stream->ops->ended(stream);
    } else if (!wants_more) {
        tls->shut = true;
        output_clear(&tls->plain, &stream->net->segments);
        stream_flush(stream); /* the alert, which tells the client why */
        stream->ops->failed(stream, -EPROTO);
    }
}

static void shake_hands(struct stream *stream)
{
    int result = SSL_do_handshake(stream->tls->ssl);
    if (result <= 0) {
        handle_stop(stream, result);
        return;
    }
    ERR_clear_error();
    stream->handshaking = false;
    stream->ops->connected(stream);
}

void tls_receive(struct stream *stream, struct span bytes, uint64_t arrived_at)
{
    struct tls *tls = stream->tls;
    char *decrypted = stream->net->decrypted;
    size_t queued = stream->output.length;
    bool established = !stream->handshaking;
    tls->input = bytes;
    if (stream->handshaking)
        shake_hands(stream);
    /* Without read-ahead, and with room for a whole record, OpenSSL keeps back nothing usable. */
    while (tls->input.length > 0 && !stream->handshaking && stream_open(stream)) {
        size_t length;
        if (!SSL_read_ex(tls->ssl, decrypted, TLS_RECORD_MAX, &length)) {
            handle_stop(stream, 0);
            break;
        }
        stream->ops->received(stream, (struct span){decrypted, length}, arrived_at);
    }
    tls->input = (struct span){0};
    if (stream->output.length <= queued)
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
    if (segment->piece.length >= TLS_RECORD_MAX)
        return (struct span){segment->piece.data, TLS_RECORD_MAX};
    if (!segment->next)
        return (struct span){segment->piece.data, segment->piece.length};
    size_t length = 0;
    for (; segment && length < TLS_RECORD_MAX; segment = segment->next) {
        size_t room = TLS_RECORD_MAX - length;
        size_t count = segment->piece.length < room ? segment->piece.length : room;
        memcpy(record + length, segment->piece.data, count);
        length += count;
    }
    return (struct span){record, length};
}

struct record {
    struct ref ref;
    void *buffer;
};

static void free_record(struct ref *ref)
{
    struct record *record = container_of(ref, struct record, ref);
    OPENSSL_free(record->buffer);
    OPENSSL_free(record);
}

/* Queues a claimed record in the buffer where it was encrypted, which spares a copy. */
static bool queue_claimed(struct stream *stream, struct span bytes)
{
    struct segment_pool *segments = &stream->net->segments;
    void *buffer = tls_memory_end_claim();
    if (!buffer)
        return output_copy(&stream->output, segments, bytes);
    struct record *record = OPENSSL_malloc(sizeof *record);
    if (!record) {
        OPENSSL_free(buffer);
        return false;
    }
    *record = (struct record){{1, free_record}, buffer};
    struct piece piece = {.data = bytes.data, .length = bytes.length, .owner = &record->ref};
    bool queued = output_refer(&stream->output, segments, &piece);
    ref_drop(&record->ref);
    return queued;
}

static bool seal_record(struct stream *stream, struct span text)
{
    struct net *net = stream->net;
    size_t written;
    net->sealing = true;
    bool sealed = SSL_write_ex(stream->tls->ssl, text.data, text.length, &written);
    struct span claimed = net->claimed;
    net->sealing = false;
    net->claimed = (struct span){0};
    return (!claimed.data || queue_claimed(stream, claimed)) && sealed;
}

void tls_seal(struct stream *stream)
{
    struct tls *tls = stream->tls;
    if (stream->handshaking || tls->shut || !stream_open(stream))
        return;
    size_t budget = stream_reads_well(stream) ? GOOD_READER_SEAL_BUDGET : SEAL_BUDGET;
    /* A small remainder goes with this write, rather than cost a turn of its own. */
    while (tls->plain.length > 0 &&
           (stream->output.length < budget || tls->plain.length <= TLS_RECORD_MAX)) {
        struct span text = next_plaintext(&tls->plain, stream->net->record);
        if (!seal_record(stream, text)) {
            ERR_clear_error();
            stream_fail(stream, -EPROTO);
            return;
        }
        output_consume(&tls->plain, &stream->net->segments, text.length);
    }
    if (stream->ending && tls->plain.length == 0) {
        tls->shut = true;
        if (SSL_shutdown(tls->ssl) < 0)
            ERR_clear_error();
    }
}

bool tls_resumed(const struct tls *tls)
{
    return SSL_session_reused(tls->ssl);
}

struct span tls_protocol(const struct tls *tls)
{
    const unsigned char *name;
    unsigned length;
    SSL_get0_alpn_selected(tls->ssl, &name, &length);
    return (struct span){(const char *)name, length};
}
