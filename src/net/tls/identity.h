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
    char *chain_file, *key_file;
    uint64_t version; /* of the files as they were before they were read */

    /* For ph_tls_renew: the version that it last could not use, and how often. */
    uint64_t refused_version;
    unsigned refusals;
};

/* Fills `identities`, which start as zeros and need tls_identity_clear even after a failure.
 * Returns 0 or -errno. */
int tls_identities_read(const ph_certificate *files, size_t count, struct tls_identity *identities,
                        struct error *error);
/* Changes whenever one of the files does. 0 if this user may not look. */
uint64_t tls_files_version(const ph_certificate *files);
/* `copy` starts as zeros and needs tls_identity_clear in any case. Returns false without memory. */
bool tls_identity_copy(const struct tls_identity *identity, struct tls_identity *copy);
void tls_identity_clear(struct tls_identity *identity);

/* The first cause in this thread's OpenSSL error queue, which it empties. */
const char *tls_take_reason(void);
