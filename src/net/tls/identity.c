#include "net/tls/identity.h"

#include "base/encoding.h"
#include "base/span.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/decoder.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* OpenSSL takes far longer to set up a decoder, or to parse a certificate, than to use one. So
 * the key decoder is made once, and a chain that repeats the last one shares its certificates. */
struct reader {
    OSSL_DECODER_CTX *key_decoder;
    EVP_PKEY *decoded_key;
    STACK_OF(X509) * last_chain;
    char *text; /* TLS_FILE_MAX + 1 bytes */
    size_t length, high_water;
    struct error *error;
};

const char *tls_take_reason(void)
{
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    ERR_clear_error();
    return reason ? reason : "out of memory";
}

/* Returns 0 or -errno. */
static int read_text(struct reader *reader, int fd)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return -errno;
    if (!S_ISREG(status.st_mode))
        return S_ISDIR(status.st_mode) ? -EISDIR : -EMEDIUMTYPE;
    for (reader->length = 0; reader->length <= TLS_FILE_MAX;) {
        ssize_t count = read(fd, reader->text + reader->length, TLS_FILE_MAX + 1 - reader->length);
        if (count == 0)
            return 0;
        if (count < 0 && errno != EINTR)
            return -errno;
        reader->length += count > 0 ? (size_t)count : 0;
        if (reader->length > reader->high_water)
            reader->high_water = reader->length;
    }
    return -EFBIG;
}

/* Undoes what editors and pasting do to PEM: marks of byte order, CR, indents and blank lines. */
static void tidy_text(struct reader *reader)
{
    for (size_t i = 0; i < reader->length; i++)
        if (reader->text[i] == '\r')
            reader->text[i] = '\n';
    char *out = reader->text;
    for (struct span rest = {reader->text, reader->length}; rest.length > 0;) {
        struct span line = span_trim(utf8_skip_bom(span_cut(&rest, '\n')));
        if (line.length == 0)
            continue;
        memmove(out, line.data, line.length);
        out += line.length;
        *out++ = '\n';
    }
    reader->length = (size_t)(out - reader->text);
}

static bool text_has(const struct reader *reader, struct span part)
{
    return memmem(reader->text, reader->length, part.data, part.length) != NULL;
}

/* `kind` is what the file should hold, for messages. */
static int open_pem(struct reader *reader, const char *kind, const char *path, BIO **pem)
{
    int fd = (int)TEMP_FAILURE_RETRY(open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
    int result = fd < 0 ? -errno : read_text(reader, fd);
    if (fd >= 0)
        close(fd);
    if (result < 0)
        return error_set(reader->error, result, "cannot read the TLS %s %s: %s", kind, path,
                         result == -EMEDIUMTYPE ? "not a regular file" : strerror(-result));
    if (text_has(reader, SPAN("-\0-\0-\0")))
        return error_set(reader->error, -EINVAL, "the TLS %s %s is in UTF-16: save it as UTF-8",
                         kind, path);
    tidy_text(reader);
    if (!text_has(reader, SPAN("-----BEGIN ")))
        return error_set(reader->error, -EINVAL, "the TLS %s %s is %s", kind, path,
                         reader->length ? "not in PEM format: it has no BEGIN line" : "empty");
    *pem = BIO_new_mem_buf(reader->text, (int)reader->length);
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

/* `likely` is NULL or a certificate that this one may repeat. */
static X509 *next_certificate(BIO *pem, X509 *likely)
{
    unsigned char *der;
    long length;
    if (!PEM_bytes_read_bio(&der, &length, NULL, PEM_STRING_X509_TRUSTED, pem, refuse_passphrase,
                            NULL))
        return NULL;
    const unsigned char *cursor = der;
    bool repeats = likely && is_encoded_as(likely, der, length) && X509_up_ref(likely);
    X509 *certificate = repeats ? likely : d2i_X509(NULL, &cursor, length);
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
        return error_set(reader->error, -EINVAL, "the TLS certificate %s is damaged: %s", path,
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

static int check_pair(const struct tls_certificate *files, const struct tls_identity *identity,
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

static int read_identity(struct reader *reader, const struct tls_certificate *files,
                         struct tls_identity *identity)
{
    ERR_clear_error();
    int result = read_certificates(reader, files->chain_file, identity);
    if (result == 0)
        result = read_key(reader, files->key_file, identity);
    return result < 0 ? result : check_pair(files, identity, reader->error);
}

static int no_memory(struct error *error)
{
    return error_set(error, -ENOMEM, "out of memory for TLS certificates");
}

int tls_identities_read(const struct tls_certificate *files, size_t count,
                        struct tls_identity *identities, struct error *error)
{
    /* Freeing so large a block would make malloc keep every smaller one in its heap for good. */
    struct reader reader = {.text = mmap(NULL, TLS_FILE_MAX + 1, PROT_READ | PROT_WRITE,
                                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
                            .error = error};
    if (reader.text == MAP_FAILED)
        return no_memory(error);
    reader.key_decoder = OSSL_DECODER_CTX_new_for_pkey(&reader.decoded_key, "DER", NULL, NULL,
                                                       EVP_PKEY_KEYPAIR, NULL, NULL);
    int result = reader.key_decoder ? 0 : no_memory(error);
    for (size_t i = 0; i < count && result == 0; i++)
        result = read_identity(&reader, &files[i], &identities[i]);
    OPENSSL_cleanse(reader.text, reader.high_water);
    munmap(reader.text, TLS_FILE_MAX + 1);
    OSSL_DECODER_CTX_free(reader.key_decoder);
    ERR_clear_error();
    return result;
}

void tls_identity_clear(struct tls_identity *identity)
{
    X509_free(identity->leaf);
    sk_X509_pop_free(identity->chain, X509_free);
    EVP_PKEY_free(identity->key);
}
