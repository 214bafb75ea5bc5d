/* Certificates, ciphers and ticket keys. A context never changes; a reload makes a new one. */
#pragma once

#include "base/log.h"

#include <openssl/types.h>
#include <stddef.h>
#include <time.h>

struct tls_certificate {
    const char *chain_file, *key_file;
};

struct tls_context;

/* SNI chooses among the certificates by the names in them; the first is the default. ALPN offers
 * h2 and http/1.1. Tickets issued by `previous`, which may be NULL, stay valid. Reads the disk.
 * Returns 0 or -errno. */
int tls_context_load(const struct tls_certificate *certificates, size_t count,
                     struct tls_context *previous, struct tls_context **context,
                     struct error *error);

/* Any thread; NULL is allowed. */
struct tls_context *tls_context_hold(struct tls_context *context);
void tls_context_drop(struct tls_context *context);

/* Any thread. A server-side session with no BIO, or NULL. Hold the context while it lives. */
SSL *tls_context_new_session(struct tls_context *context);

/* When certificate number `index`, in the order given to tls_context_load, expires. */
time_t tls_context_expiry(const struct tls_context *context, size_t index);
