#include "net/tls/context.h"

#include "base/clock.h"
#include "net/tls/names.h"
#include "net/tls/tickets.h"

#include <errno.h>
#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/kdf.h>
#include <openssl/rand.h>
#include <openssl/ssl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

/* In order of preference, each list ending in NULL. */
static const char *const tls13_ciphers[] = {"TLS_AES_128_GCM_SHA256", "TLS_AES_256_GCM_SHA384",
                                            "TLS_CHACHA20_POLY1305_SHA256", NULL};
static const char *const tls12_ciphers[] = {"ECDHE-ECDSA-AES128-GCM-SHA256",
                                            "ECDHE-RSA-AES128-GCM-SHA256",
                                            "ECDHE-ECDSA-AES256-GCM-SHA384",
                                            "ECDHE-RSA-AES256-GCM-SHA384",
                                            "ECDHE-ECDSA-CHACHA20-POLY1305",
                                            "ECDHE-RSA-CHACHA20-POLY1305",
                                            NULL};
enum { CIPHER_LIST_MAX = 256 };

/* 112 bits: RSA keys of 2048 bits or more, and no signature with SHA-1. */
enum { SECURITY_LEVEL_MIN = 2 };

/* One SSL_CTX serves every name, as each costs far more time and memory than a certificate. */
struct ph_tls {
    atomic_size_t holders;
    SSL_CTX *ssl;
    int (*library_allows)(const SSL *, const SSL_CTX *, int, int, int, void *, void *);
    struct tls_names names;
    struct ticket_keys *ticket_keys;
    EVP_CIPHER *ticket_cipher;
    EVP_MD *name_digest;
    size_t identity_count;
    struct tls_identity identities[];
};

static ph_tls *context_of(const SSL *ssl)
{
    return SSL_CTX_get_app_data(SSL_get_SSL_CTX(ssl));
}

static int choose_protocol(SSL *ssl, const unsigned char **chosen, unsigned char *chosen_length,
                           const unsigned char *offered, unsigned offered_length, void *arg)
{
    (void)ssl, (void)arg;
    static const unsigned char ours[] = "\x02h2\x08http/1.1\x08http/1.0";
    int result = SSL_select_next_proto((unsigned char **)chosen, chosen_length, ours,
                                       sizeof ours - 1, offered, offered_length);
    return result == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

static bool use_identity(SSL *ssl, const struct tls_identity *identity)
{
    return SSL_use_cert_and_key(ssl, identity->leaf, identity->key, identity->chain, 1) == 1;
}

/* Not called for a resumed session. OpenSSL picks among the key types by what the client takes. */
static int choose_certificates(SSL *ssl, void *arg)
{
    const ph_tls *context = arg;
    const struct tls_name *found;
    struct span host = span_of(SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name));
    size_t count = tls_names_find(&context->names, host, &found);
    for (size_t i = 0; i < count; i++)
        if (!use_identity(ssl, found[i].identity))
            return 0;
    return 1;
}

static int acknowledge_name(SSL *ssl, int *alert, void *arg)
{
    (void)ssl, (void)arg;
    *alert = SSL_AD_INTERNAL_ERROR;
    return SSL_TLSEXT_ERR_OK;
}

/* A ticket resumes only under the name that it was issued for (RFC 6066, section 3). */
static int bind_session_to_name(SSL *ssl, int *alert, void *arg)
{
    const ph_tls *context = arg;
    const unsigned char *name;
    size_t length;
    if (!SSL_client_hello_get0_ext(ssl, TLSEXT_TYPE_server_name, &name, &length))
        return SSL_CLIENT_HELLO_SUCCESS;
    unsigned char digest[SHA256_DIGEST_LENGTH];
    if (EVP_Digest(name, length, digest, NULL, context->name_digest, NULL) &&
        SSL_set_session_id_context(ssl, digest, sizeof digest))
        return SSL_CLIENT_HELLO_SUCCESS;
    *alert = SSL_AD_INTERNAL_ERROR;
    return SSL_CLIENT_HELLO_ERROR;
}

/* The system's policy chooses the groups, except that a client may not ask for finite-field
 * Diffie-Hellman: one such handshake would hold the loop for many milliseconds. */
static int allows(const SSL *ssl, const SSL_CTX *ssl_context, int operation, int bits, int nid,
                  void *subject, void *arg)
{
    const ph_tls *context = arg;
    bool is_group = (operation & SSL_SECOP_OTHER_TYPE) == SSL_SECOP_OTHER_CURVE;
    if (is_group && nid >= NID_ffdhe2048 && nid <= NID_ffdhe8192)
        return 0;
    return context->library_allows(ssl, ssl_context, operation, bits, nid, subject, NULL);
}

enum { TICKET_FAILED = -1, TICKET_NONE, TICKET_USE, TICKET_USE_AND_RENEW };

static int key_for_sealing(struct ticket_keys *keys, uint64_t now_s, unsigned char *name,
                           unsigned char *iv, struct ticket_key *key)
{
    if (!ticket_keys_current(keys, now_s, key) || RAND_bytes(iv, EVP_MAX_IV_LENGTH) != 1)
        return TICKET_FAILED;
    memcpy(name, key->name, sizeof key->name);
    return TICKET_USE;
}

static int key_for_opening(SSL *ssl, uint64_t now_s, const unsigned char *name,
                           struct ticket_key *key)
{
    enum ticket_key_age age = ticket_keys_find(context_of(ssl)->ticket_keys, now_s, name, key);
    if (age == TICKET_KEY_UNKNOWN)
        return TICKET_NONE;
    /* Browsers use a TLS 1.3 ticket once, so each needs a successor. */
    bool renew = age == TICKET_KEY_PREVIOUS || SSL_version(ssl) >= TLS1_3_VERSION;
    return renew ? TICKET_USE_AND_RENEW : TICKET_USE;
}

static int set_ticket_key(SSL *ssl, unsigned char *name, unsigned char *iv, EVP_CIPHER_CTX *cipher,
                          EVP_MAC_CTX *mac, int sealing)
{
    const ph_tls *context = context_of(ssl);
    uint64_t now_s = clock_read(CLOCK_BOOTTIME) / NS_PER_S;
    struct ticket_key key;
    int result = sealing ? key_for_sealing(context->ticket_keys, now_s, name, iv, &key)
                         : key_for_opening(ssl, now_s, name, &key);
    char digest[] = OSSL_DIGEST_NAME_SHA2_256;
    const OSSL_PARAM parameters[] = {
        OSSL_PARAM_utf8_string(OSSL_MAC_PARAM_DIGEST, digest, sizeof digest - 1),
        OSSL_PARAM_octet_string(OSSL_MAC_PARAM_KEY, key.mac_key, sizeof key.mac_key),
        OSSL_PARAM_END,
    };
    if (result >= TICKET_USE &&
        (!EVP_MAC_CTX_set_params(mac, parameters) ||
         !EVP_CipherInit_ex2(cipher, context->ticket_cipher, key.cipher_key, iv, sealing, NULL)))
        result = TICKET_FAILED;
    OPENSSL_cleanse(&key, sizeof key);
    return result;
}

/* The system's openssl.cnf has been applied; what it makes stricter stays so. */
static void set_policy(ph_tls *context)
{
    SSL_CTX *ssl = context->ssl;
    SSL_CTX_set_options(ssl, SSL_OP_CIPHER_SERVER_PREFERENCE | SSL_OP_NO_RENEGOTIATION |
                                 SSL_OP_NO_COMPRESSION);
    SSL_CTX_set_mode(ssl, SSL_MODE_NO_AUTO_CHAIN);
    if (SSL_CTX_get_security_level(ssl) < SECURITY_LEVEL_MIN)
        SSL_CTX_set_security_level(ssl, SECURITY_LEVEL_MIN);
    context->library_allows = SSL_CTX_get_security_callback(ssl);
    SSL_CTX_set0_security_ex_data(ssl, context);
    SSL_CTX_set_security_callback(ssl, allows);
}

/* Joins with colons those of `wanted` that openssl.cnf allows. Returns whether there is any. */
static bool list_allowed(const SSL_CTX *ssl, const char *const *wanted, char list[CIPHER_LIST_MAX])
{
    const STACK_OF(SSL_CIPHER) *allowed = SSL_CTX_get_ciphers(ssl);
    char *end = list;
    for (; *wanted; wanted++) {
        int i = 0;
        while (i < sk_SSL_CIPHER_num(allowed) &&
               strcmp(SSL_CIPHER_get_name(sk_SSL_CIPHER_value(allowed, i)), *wanted) != 0)
            i++;
        if (i < sk_SSL_CIPHER_num(allowed))
            end = put_span(put_span(end, span_of(end == list ? "" : ":")), span_of(*wanted));
    }
    *end = '\0';
    return end != list;
}

/* A version with no cipher left is turned off, so that clients fall back on the other. */
static int set_ciphers(SSL_CTX *ssl, struct error *error)
{
    char tls12[CIPHER_LIST_MAX];
    char tls13[CIPHER_LIST_MAX];
    long least = SSL_CTX_get_min_proto_version(ssl);
    long most = SSL_CTX_get_max_proto_version(ssl);
    most = most ? most : TLS1_3_VERSION;
    bool has_12 = list_allowed(ssl, tls12_ciphers, tls12) && least <= TLS1_2_VERSION &&
                  most >= TLS1_2_VERSION;
    bool has_13 = list_allowed(ssl, tls13_ciphers, tls13) && most >= TLS1_3_VERSION;
    if (!has_12 && !has_13)
        return error_set(error, -EINVAL,
                         "openssl.cnf allows no cipher that phased offers: AES-GCM or "
                         "ChaCha20-Poly1305, in TLS 1.3 or with ECDHE in TLS 1.2");
    bool set = SSL_CTX_set_min_proto_version(ssl, has_12 ? TLS1_2_VERSION : TLS1_3_VERSION) &&
               SSL_CTX_set_max_proto_version(ssl, has_13 ? TLS1_3_VERSION : TLS1_2_VERSION) &&
               SSL_CTX_set_ciphersuites(ssl, tls13) &&
               (!has_12 || SSL_CTX_set_cipher_list(ssl, tls12));
    return set ? 0 : error_set(error, -EINVAL, "cannot set TLS ciphers: %s", tls_take_reason());
}

static bool set_resumption(ph_tls *context, const ph_tls *previous)
{
    context->ticket_keys = previous ? ticket_keys_hold(previous->ticket_keys) : ticket_keys_new();
    context->ticket_cipher = EVP_CIPHER_fetch(NULL, "AES-256-CBC", NULL);
    context->name_digest = EVP_MD_fetch(NULL, OSSL_DIGEST_NAME_SHA2_256, NULL);
    SSL_CTX_set_session_cache_mode(context->ssl, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_timeout(context->ssl, TICKET_PERIOD_S);
    SSL_CTX_set_client_hello_cb(context->ssl, bind_session_to_name, context);
    return context->ticket_keys && context->ticket_cipher && context->name_digest &&
           SSL_CTX_set_num_tickets(context->ssl, 1) &&
           SSL_CTX_set_tlsext_ticket_key_evp_cb(context->ssl, set_ticket_key);
}

/* OpenSSL would load these in the first handshake, and never tries again if memory fails it. */
static bool load_key_derivation(void)
{
    EVP_KDF *tls13 = EVP_KDF_fetch(NULL, OSSL_KDF_NAME_TLS1_3_KDF, NULL);
    EVP_KDF *tls12 = EVP_KDF_fetch(NULL, OSSL_KDF_NAME_TLS1_PRF, NULL);
    EVP_MAC *mac = EVP_MAC_fetch(NULL, OSSL_MAC_NAME_HMAC, NULL);
    bool loaded = tls13 && tls12 && mac;
    EVP_KDF_free(tls13);
    EVP_KDF_free(tls12);
    EVP_MAC_free(mac);
    return loaded;
}

static bool set_up(ph_tls *context, const ph_tls *previous)
{
    /* If an allocation fails, OpenSSL may still return a context, without an algorithm that every
     * handshake needs. errno is the only trace of that. */
    errno = 0;
    context->ssl = SSL_CTX_new(TLS_server_method());
    if (!context->ssl || errno == ENOMEM)
        return false;
    SSL_CTX_set_alpn_select_cb(context->ssl, choose_protocol, NULL);
    SSL_CTX_set_tlsext_servername_callback(context->ssl, acknowledge_name);
    SSL_CTX_set_cert_cb(context->ssl, choose_certificates, context);
    set_policy(context);
    return SSL_CTX_set_app_data(context->ssl, context) && set_resumption(context, previous) &&
           load_key_derivation();
}

/* Finds now what would otherwise fail each handshake, such as a key that is too short. */
static int try_identity(const ph_tls *context, const struct tls_identity *identity,
                        struct error *error)
{
    SSL *trial = SSL_new(context->ssl);
    bool usable = trial && use_identity(trial, identity);
    SSL_free(trial);
    if (!usable)
        return error_set(error, -EINVAL, "cannot use the TLS certificate %s with the key %s: %s",
                         identity->chain_file, identity->key_file, tls_take_reason());
    if (identity->expiry < time(NULL)) /* refusing it would take the other sites down too */
        log_line(LOG_WARNING, "the TLS certificate %s has expired", identity->chain_file);
    return 0;
}

/* Its identities are still to be filled in. Give it to `finish` in any case. */
static int begin(size_t count, const ph_tls *previous, ph_tls **context, struct error *error)
{
    ph_tls *made = *context = calloc(1, sizeof *made + count * sizeof *made->identities);
    if (!made)
        return error_set(error, -ENOMEM, "out of memory for TLS");
    made->holders = 1;
    made->identity_count = count;
    if (!set_up(made, previous))
        return error_set(error, -EINVAL, "cannot set up TLS: %s", tls_take_reason());
    return set_ciphers(made->ssl, error);
}

static int finish(ph_tls *made, int err, ph_tls **context, struct error *error)
{
    if (!err && !tls_names_index(&made->names, made->identities, made->identity_count))
        err = error_set(error, -ENOMEM, "cannot list the names in the TLS certificates: %s",
                        tls_take_reason());
    ERR_clear_error();
    if (err)
        ph_tls_release(made);
    else
        *context = made;
    return err;
}

int tls_context_load(const ph_certificate *certificates, size_t count, ph_tls *previous,
                     ph_tls **context, struct error *error)
{
    if (count == 0)
        return error_set(error, -EINVAL, "TLS needs a certificate");
    ph_tls *made;
    int err = begin(count, previous, &made, error);
    if (!err)
        err = tls_identities_read(certificates, count, made->identities, error);
    for (size_t i = 0; !err && i < count; i++)
        err = try_identity(made, &made->identities[i], error);
    return finish(made, err, context, error);
}

int ph_tls_load(const ph_certificate *certificates, size_t count, ph_tls **tls, char *message,
                size_t size)
{
    struct error error;
    int err = tls_context_load(certificates, count, NULL, tls, &error);
    if (err)
        snprintf(message, size, "%s", error.text);
    return err;
}

/* A renewal writes one file after the other, so a first failure is no news. */
static bool read_if_renewed(const ph_tls *context, struct tls_identity *old,
                            struct tls_identity *renewed)
{
    ph_certificate files = {old->chain_file, old->key_file};
    uint64_t version = tls_files_version(&files);
    if (version == old->version || version == 0)
        return false;
    struct error error;
    if (!tls_identities_read(&files, 1, renewed, &error) && !try_identity(context, renewed, &error))
        return true;
    tls_identity_clear(renewed);
    old->refusals = version == old->refused_version ? old->refusals + 1 : 1;
    old->refused_version = version;
    if (old->refusals == 2)
        log_line(LOG_WARNING, "the old certificate stays in use: %s", error.text);
    return false;
}

/* `renewed` has zeros for each pair that stays as it is. */
static int make_successor(const ph_tls *tls, const struct tls_identity *renewed, ph_tls **successor)
{
    struct error error;
    ph_tls *made;
    int err = begin(tls->identity_count, tls, &made, &error);
    for (size_t i = 0; !err && i < tls->identity_count; i++) {
        const struct tls_identity *source = renewed[i].leaf ? &renewed[i] : &tls->identities[i];
        err = tls_identity_copy(source, &made->identities[i]) ? 0 : -ENOMEM;
    }
    return finish(made, err, successor, &error);
}

int ph_tls_renew(ph_tls *tls, ph_tls **renewed)
{
    *renewed = NULL;
    struct tls_identity *fresh = calloc(tls->identity_count, sizeof *fresh);
    if (!fresh)
        return -ENOMEM;
    bool any = false;
    for (size_t i = 0; i < tls->identity_count; i++)
        any |= read_if_renewed(tls, &tls->identities[i], &fresh[i]);
    int err = any ? make_successor(tls, fresh, renewed) : 0;
    for (size_t i = 0; i < tls->identity_count; i++) {
        if (fresh[i].leaf && !err)
            log_line(LOG_INFO, "read the renewed TLS certificate %s", fresh[i].chain_file);
        tls_identity_clear(&fresh[i]);
    }
    free(fresh);
    return err;
}

ph_tls *tls_context_hold(ph_tls *context)
{
    if (context)
        atomic_fetch_add(&context->holders, 1);
    return context;
}

void ph_tls_release(ph_tls *tls)
{
    if (!tls || atomic_fetch_sub(&tls->holders, 1) > 1)
        return;
    SSL_CTX_free(tls->ssl);
    tls_names_free(&tls->names);
    ticket_keys_drop(tls->ticket_keys);
    EVP_CIPHER_free(tls->ticket_cipher);
    EVP_MD_free(tls->name_digest);
    for (size_t i = 0; i < tls->identity_count; i++)
        tls_identity_clear(&tls->identities[i]);
    free(tls);
}

SSL *tls_context_new_session(ph_tls *context)
{
    return SSL_new(context->ssl);
}

time_t tls_context_expiry(const ph_tls *context, size_t index)
{
    return context->identities[index].expiry;
}
