/* TLS over a stream. OpenSSL never touches the socket: it reads what the stream has received and
 * writes to the stream's queue, so records are batched like any other bytes. */
#pragma once

#include "net/stream.h"
#include "net/tls/context.h"

struct tls {
    SSL *ssl;
    struct tls_context *context;
    struct span input;   /* ciphertext that OpenSSL has yet to take, during tls_receive */
    struct output plain; /* written and not yet encrypted */
    bool shut;
};

/* For a stream started with STREAM_HANDSHAKING. Pass what it has received to tls_receive.
 * Returns 0 or -ENOMEM. */
int tls_start(struct stream *stream, struct tls_context *context);
void tls_free(struct tls *tls);

/* Runs the stream's `connected`, `received`, `ended` or `failed`, as the bytes call for. */
void tls_receive(struct stream *stream, struct span bytes, uint64_t arrived_at);
/* Encrypts one write's worth of output. */
void tls_seal(struct stream *stream);

bool tls_resumed(const struct tls *tls);
/* The protocol chosen by ALPN; empty without one. */
struct span tls_protocol(const struct tls *tls);
