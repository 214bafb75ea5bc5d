/* Certificates, ciphers and ticket keys. A context never changes; a reload makes a new one. */
#pragma once

#include "base/log.h"

#include <openssl/types.h>
#include <phased/tls.h>
#include <time.h>

/* SNI chooses among the certificates by the names in them; the first is the default. ALPN offers
 * h2 and http/1.1. Tickets issued by `previous`, which may be NULL, stay valid. Reads the disk.
 * Returns 0 or -errno. */
int tls_context_load(const ph_certificate *certificates, size_t count, ph_tls *previous,
                     ph_tls **context, struct error *error);

/* Any thread; NULL is allowed. */
ph_tls *tls_context_hold(ph_tls *context);

/* Any thread. A server-side session with no BIO, or NULL. Hold the context while it lives. */
SSL *tls_context_new_session(ph_tls *context);

/* When certificate number `index`, in the order given to tls_context_load, expires. */
time_t tls_context_expiry(const ph_tls *context, size_t index);
