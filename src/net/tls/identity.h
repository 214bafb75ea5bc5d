/* A certificate with its chain and private key, read from PEM files. */
#pragma once

#include "net/tls/context.h"

#include <openssl/x509.h>

enum { TLS_FILE_MAX = 1 << 20 };

struct tls_identity {
    X509 *leaf;
    STACK_OF(X509) * chain;
    EVP_PKEY *key;
    time_t expiry;
};

/* Fills `identities`, which start as zeros and need tls_identity_clear even after a failure.
 * Returns 0 or -errno. */
int tls_identities_read(const struct tls_certificate *files, size_t count,
                        struct tls_identity *identities, struct error *error);
void tls_identity_clear(struct tls_identity *identity);

/* The first cause in this thread's OpenSSL error queue, which it empties. */
const char *tls_take_reason(void);
