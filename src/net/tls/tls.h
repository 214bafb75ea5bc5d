/* TLS as a layer on a stream. OpenSSL never touches the socket: it reads what the stream has
 * received and hands its records back to the stream, which batches them like any other bytes. */
#pragma once

#include "net/stream.h"
#include "net/tls/context.h"

/* For a stream started with STREAM_HANDSHAKING: adds the layer, and gives it the first bytes that
 * the stream received. Returns 0 or -ENOMEM. */
int tls_start(struct stream *stream, ph_tls *context, struct span bytes, uint64_t arrived_at);

/* Once the handshake is over. */
bool tls_resumed(const struct stream *stream);
/* The protocol chosen by ALPN; empty without one. */
struct span tls_protocol(const struct stream *stream);
