#include "net/tls_context.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdatomic.h>
#include <stdlib.h>

struct tls_context {
    atomic_size_t holders;
    SSL_CTX *ssl;
    time_t expiry;
};

static int choose_protocol(SSL *ssl, const unsigned char **chosen, unsigned char *chosen_length,
                           const unsigned char *offered, unsigned offered_length, void *arg)
{
    (void)ssl, (void)arg;
    static const unsigned char ours[] = "\x02h2\x08http/1.1\x08http/1.0";
    int result = SSL_select_next_proto((unsigned char **)chosen, chosen_length, ours,
                                       sizeof ours - 1, offered, offered_length);
    return result == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

int tls_context_load(const struct tls_certificate *certificates, size_t count,
                     struct tls_context *previous, struct tls_context **context,
                     struct error *error)
{
    (void)previous;
    if (count != 1)
        return error_set(error, -EINVAL, "TLS needs exactly one certificate");
    struct tls_context *made = calloc(1, sizeof *made);
    if (!made)
        return error_set(error, -ENOMEM, "out of memory for TLS");
    made->holders = 1;
    made->ssl = SSL_CTX_new(TLS_server_method());
    if (!made->ssl || !SSL_CTX_use_certificate_chain_file(made->ssl, certificates->chain_file) ||
        !SSL_CTX_use_PrivateKey_file(made->ssl, certificates->key_file, SSL_FILETYPE_PEM)) {
        tls_context_drop(made);
        ERR_clear_error();
        return error_set(error, -EINVAL, "cannot use %s with %s", certificates->chain_file,
                         certificates->key_file);
    }
    struct tm end;
    if (ASN1_TIME_to_tm(X509_get0_notAfter(SSL_CTX_get0_certificate(made->ssl)), &end))
        made->expiry = timegm(&end);
    SSL_CTX_set_min_proto_version(made->ssl, TLS1_2_VERSION);
    SSL_CTX_set_alpn_select_cb(made->ssl, choose_protocol, NULL);
    *context = made;
    return 0;
}

struct tls_context *tls_context_hold(struct tls_context *context)
{
    if (context)
        atomic_fetch_add(&context->holders, 1);
    return context;
}

void tls_context_drop(struct tls_context *context)
{
    if (!context || atomic_fetch_sub(&context->holders, 1) > 1)
        return;
    SSL_CTX_free(context->ssl);
    free(context);
}

SSL *tls_context_new_session(struct tls_context *context)
{
    return SSL_new(context->ssl);
}

time_t tls_context_expiry(const struct tls_context *context, size_t index)
{
    (void)index;
    return context->expiry;
}
