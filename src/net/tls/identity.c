#include "net/tls/identity.h"

#include "base/list.h"
#include "base/whole_file.h"
#include "net/tls/pem.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/decoder.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

/* OpenSSL takes far longer to set up a decoder, or to parse a certificate, than to use one. So
 * the key decoder is made once, and a chain that repeats the last one shares its certificates. */
struct reader {
    OSSL_DECODER_CTX *key_decoder;
    EVP_PKEY *decoded_key;
    STACK_OF(X509) * last_chain;
    struct buffer text; /* of the file at hand, tidied */
    struct error *error;
};

const char *tls_take_reason(void)
{
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    ERR_clear_error();
    return reason ? reason : "out of memory";
}

static void wipe(struct buffer *text)
{
    if (text->data)
        OPENSSL_cleanse(text->data, text->capacity);
    buffer_free(text);
}

/* O_NONBLOCK, so that a FIFO is refused and not waited for. Returns 0 or -errno. */
static int read_regular(const char *path, struct buffer *text)
{
    int fd = (int)TEMP_FAILURE_RETRY(open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
    if (fd < 0)
        return -errno;
    struct stat status;
    int err = fstat(fd, &status) < 0 ? -errno : 0;
    if (!err && !S_ISREG(status.st_mode))
        err = S_ISDIR(status.st_mode) ? -EISDIR : -EMEDIUMTYPE;
    if (!err)
        err = read_whole(fd, TLS_FILE_MAX, text);
    close(fd);
    return err;
}

static bool text_has(const struct reader *reader, struct span part)
{
    return pem_find(buffer_span(&reader->text), part) != NULL;
}

/* `kind` is what the file should hold, for messages. */
static int tidy(struct reader *reader, const char *kind, const char *path, struct span raw)
{
    if (pem_find(raw, SPAN("-\0-\0-\0")))
        return error_set(reader->error, -EINVAL, "the TLS %s %s is in UTF-16: save it as UTF-8",
                         kind, path);
    struct pem_fault fault = pem_tidy(raw, &reader->text);
    if (reader->text.failed)
        return error_set(reader->error, -ENOMEM, "out of memory for %s", path);
    if (!text_has(reader, SPAN("-----BEGIN ")))
        return error_set(reader->error, -EINVAL, "the TLS %s %s is %s", kind, path,
                         reader->text.length ? "not in PEM format: it has no BEGIN line" : "empty");
    /* A key that is passed over is missed at once, but an intermediate only by some clients. */
    if (fault.cause && strcmp(kind, "certificate") == 0)
        return error_set(reader->error, -EINVAL, "the TLS %s %s is damaged: line %u %s", kind, path,
                         fault.line, fault.cause);
    return 0;
}

static int open_pem(struct reader *reader, const char *kind, const char *path, BIO **pem)
{
    wipe(&reader->text);
    struct buffer raw = {0};
    int err = read_regular(path, &raw);
    if (err)
        error_set(reader->error, err, "cannot read the TLS %s %s: %s", kind, path,
                  err == -EMEDIUMTYPE ? "not a regular file" : strerror(-err));
    else
        err = tidy(reader, kind, path, buffer_span(&raw));
    wipe(&raw);
    if (err)
        return err;
    *pem = BIO_new_mem_buf(reader->text.data, (int)reader->text.length);
    return *pem ? 0 : error_set(reader->error, -ENOMEM, "out of memory for %s", path);
}

static int refuse_passphrase(char *out, int size, int writing, void *arg)
{
    (void)writing, (void)arg;
    memset(out, 0, (size_t)size);
    return -1;
}

static bool found_no_block(void)
{
    unsigned long code = ERR_peek_last_error();
    return ERR_GET_LIB(code) == ERR_LIB_PEM && ERR_GET_REASON(code) == PEM_R_NO_START_LINE;
}

static bool is_encoded_as(const X509 *certificate, const unsigned char *der, long length)
{
    unsigned char *own = NULL;
    bool same = i2d_X509(certificate, &own) == length && memcmp(own, der, (size_t)length) == 0;
    OPENSSL_free(own);
    return same;
}

/* `likely` is NULL or a certificate that this one may repeat. d2i_X509 would ignore a second
 * certificate in the same block; d2i_X509_AUX takes only trust settings there. */
static X509 *next_certificate(BIO *pem, X509 *likely)
{
    unsigned char *der;
    long length;
    if (!PEM_bytes_read_bio(&der, &length, NULL, PEM_STRING_X509_TRUSTED, pem, refuse_passphrase,
                            NULL))
        return NULL;
    const unsigned char *cursor = der;
    bool repeats = likely && is_encoded_as(likely, der, length) && X509_up_ref(likely);
    X509 *certificate = repeats ? likely : d2i_X509_AUX(NULL, &cursor, length);
    OPENSSL_free(der);
    return certificate;
}

static bool parse_certificates(struct reader *reader, BIO *pem, struct tls_identity *identity)
{
    identity->chain = sk_X509_new_null();
    identity->leaf = identity->chain ? next_certificate(pem, NULL) : NULL;
    if (!identity->leaf)
        return false;
    for (int position = 0;; position++) {
        X509 *next = next_certificate(pem, sk_X509_value(reader->last_chain, position));
        if (!next)
            return found_no_block();
        if (!sk_X509_push(identity->chain, next)) {
            X509_free(next);
            return false;
        }
    }
}

static int read_certificates(struct reader *reader, const char *path, struct tls_identity *identity)
{
    BIO *pem = NULL;
    int result = open_pem(reader, "certificate", path, &pem);
    if (result < 0)
        return result;
    bool parsed = parse_certificates(reader, pem, identity);
    BIO_free(pem);
    if (!parsed && found_no_block())
        return error_set(reader->error, -EINVAL, "the TLS certificate %s holds no certificate%s",
                         path, text_has(reader, SPAN("PRIVATE KEY")) ? ", only a private key" : "");
    struct tm end;
    if (!parsed || !ASN1_TIME_to_tm(X509_get0_notAfter(identity->leaf), &end))
        return error_set(reader->error, -EINVAL,
                         "the TLS certificate %s is damaged: certificate number %d: %s", path,
                         parsed || !identity->leaf ? 1 : sk_X509_num(identity->chain) + 2,
                         tls_take_reason());
    ERR_clear_error();
    identity->expiry = timegm(&end);
    reader->last_chain = identity->chain;
    return 0;
}

static EVP_PKEY *parse_key(struct reader *reader, BIO *pem)
{
    unsigned char *der;
    long length;
    if (!PEM_bytes_read_bio_secmem(&der, &length, NULL, PEM_STRING_EVP_PKEY, pem, refuse_passphrase,
                                   NULL))
        return NULL;
    const unsigned char *cursor = der;
    size_t left = (size_t)length;
    reader->decoded_key = NULL;
    OSSL_DECODER_from_data(reader->key_decoder, &cursor, &left);
    OPENSSL_secure_clear_free(der, (size_t)length);
    return reader->decoded_key;
}

static int read_key(struct reader *reader, const char *path, struct tls_identity *identity)
{
    BIO *pem = NULL;
    int result = open_pem(reader, "key", path, &pem);
    if (result < 0)
        return result;
    bool encrypted =
        text_has(reader, SPAN("BEGIN ENCRYPTED")) || text_has(reader, SPAN("DEK-Info:"));
    identity->key = encrypted ? NULL : parse_key(reader, pem);
    BIO_free(pem);
    if (identity->key)
        return 0;
    if (encrypted)
        return error_set(reader->error, -EINVAL,
                         "the TLS key %s is encrypted: remove its passphrase with `openssl pkey`",
                         path);
    if (found_no_block())
        return error_set(reader->error, -EINVAL, "the TLS key %s holds no private key%s", path,
                         text_has(reader, SPAN("CERTIFICATE")) ? ", only a certificate" : "");
    return error_set(reader->error, -EINVAL, "the TLS key %s is damaged: %s", path,
                     tls_take_reason());
}

static int check_pair(const ph_certificate *files, const struct tls_identity *identity,
                      struct error *error)
{
    if (X509_check_private_key(identity->leaf, identity->key))
        return 0;
    for (int i = 0; i < sk_X509_num(identity->chain); i++)
        if (X509_check_private_key(sk_X509_value(identity->chain, i), identity->key))
            return error_set(error, -EINVAL,
                             "the TLS key %s matches certificate number %d in %s: "
                             "the server's own certificate must come first",
                             files->key_file, i + 2, files->chain_file);
    return error_set(error, -EINVAL, "the TLS key %s does not match the certificate %s",
                     files->key_file, files->chain_file);
}

static int no_memory(struct error *error)
{
    return error_set(error, -ENOMEM, "out of memory for TLS certificates");
}

uint64_t tls_files_version(const ph_certificate *files)
{
    const char *paths[] = {files->chain_file, files->key_file};
    uint64_t version = 0;
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        struct stat st = {0};
        if (stat(paths[i], &st) < 0 && errno == EACCES)
            return 0;
        const uint64_t facts[] = {st.st_dev, st.st_ino, (uint64_t)st.st_size,
                                  (uint64_t)st.st_ctim.tv_sec, (uint64_t)st.st_ctim.tv_nsec};
        version = XXH64(facts, sizeof facts, version);
    }
    return version | 1;
}

static bool name_files(struct tls_identity *identity, const char *chain_file, const char *key_file)
{
    identity->chain_file = strdup(chain_file);
    identity->key_file = strdup(key_file);
    return identity->chain_file && identity->key_file;
}

static int read_identity(struct reader *reader, const ph_certificate *files,
                         struct tls_identity *identity)
{
    ERR_clear_error();
    if (!name_files(identity, files->chain_file, files->key_file))
        return no_memory(reader->error);
    identity->version = tls_files_version(files);
    int result = read_certificates(reader, files->chain_file, identity);
    if (result == 0)
        result = read_key(reader, files->key_file, identity);
    return result < 0 ? result : check_pair(files, identity, reader->error);
}

int tls_identities_read(const ph_certificate *files, size_t count, struct tls_identity *identities,
                        struct error *error)
{
    struct reader reader = {.error = error};
    reader.key_decoder = OSSL_DECODER_CTX_new_for_pkey(&reader.decoded_key, "DER", NULL, NULL,
                                                       EVP_PKEY_KEYPAIR, NULL, NULL);
    int result = reader.key_decoder ? 0 : no_memory(error);
    for (size_t i = 0; i < count && result == 0; i++)
        result = read_identity(&reader, &files[i], &identities[i]);
    wipe(&reader.text);
    OSSL_DECODER_CTX_free(reader.key_decoder);
    ERR_clear_error();
    return result;
}

bool tls_identity_copy(const struct tls_identity *identity, struct tls_identity *copy)
{
    *copy = *identity;
    X509_up_ref(copy->leaf);
    EVP_PKEY_up_ref(copy->key);
    copy->chain = X509_chain_up_ref(identity->chain);
    return name_files(copy, identity->chain_file, identity->key_file) && copy->chain;
}

void tls_identity_clear(struct tls_identity *identity)
{
    X509_free(identity->leaf);
    sk_X509_pop_free(identity->chain, X509_free);
    EVP_PKEY_free(identity->key);
    free(identity->chain_file);
    free(identity->key_file);
    *identity = (struct tls_identity){0};
}
