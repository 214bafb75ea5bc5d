/* libxcrypt checks most hashes. It lacks Apache's own two, which are built here on OpenSSL's
 * digests: $apr1$ is what htpasswd writes unless told otherwise. */
#include "files/site/password_file.h"

#include "base/bounds.h"
#include "base/encoding.h"
#include "base/list.h"
#include "base/whole_file.h"
#include "files/site/words.h"

#include <crypt.h>
#include <errno.h>
#include <fcntl.h>
#include <openssl/crypto.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <unistd.h>

#define APR1 SPAN("$apr1$")
#define SHA1 SPAN("{SHA}")

enum { MD5_SIZE = 16, APR1_SALT_MAX = 8, APR1_ROUNDS = 1000 };

/* How a hash starts, and the length of what follows its last "$" or "}". */
static const struct scheme {
    struct span prefix;
    size_t digest_length;
} schemes[] = {
    {SPAN_INIT("$2y$"), 53},   {SPAN_INIT("$2b$"), 53}, {SPAN_INIT("$2a$"), 53},
    {SPAN_INIT("$apr1$"), 22}, {SPAN_INIT("$5$"), 43},  {SPAN_INIT("$6$"), 86},
    {SPAN_INIT("$y$"), 43},    {SPAN_INIT("$1$"), 22},  {SPAN_INIT("{SHA}"), 28},
};

int password_file_read(const char *path, struct buffer *text, struct error *error)
{
    /* Without O_NONBLOCK, opening a FIFO waits for a writer. */
    int fd = (int)TEMP_FAILURE_RETRY(open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK));
    int err = fd < 0 ? -errno : read_whole(fd, PASSWORD_FILE_MAX, text);
    if (fd >= 0)
        close(fd);
    if (err == -EFBIG)
        return error_set(error, err, "%s is larger than %d MiB", path, PASSWORD_FILE_MAX >> 20);
    return err ? error_set(error, err, "cannot read %s: %s", path, strerror(-err)) : 0;
}

/* Such as "$argon2id$" or "{SSHA}"; empty if the hash starts with nothing like that. */
static struct span prefix_of(struct span hash)
{
    enum { PREFIX_MAX = 20 };
    bool marked = hash.length > 2 && (hash.data[0] == '$' || hash.data[0] == '{');
    const char *end = marked ? memchr(hash.data + 1, hash.data[0] == '$' ? '$' : '}',
                                      smaller(hash.length, PREFIX_MAX) - 1)
                             : NULL;
    return end ? span_between(hash.data, end + 1) : SPAN("");
}

static bool is_whole(struct span hash, const struct scheme *scheme)
{
    char text[PASSWORD_HASH_MAX + 1];
    if (hash.length > PASSWORD_HASH_MAX || hash.length < scheme->prefix.length + 2)
        return false;
    *put_span(text, hash) = '\0';
    bool is_sha1 = span_equals(scheme->prefix, SHA1);
    const char *digest = strrchr(text, is_sha1 ? '}' : '$') + 1;
    if (strlen(digest) != scheme->digest_length || strpbrk(text, " \t") ||
        (!is_sha1 && digest == text + scheme->prefix.length))
        return false;
    if (is_sha1 || span_equals(scheme->prefix, APR1))
        return true;
    int verdict = crypt_checksalt(text);
    return verdict != CRYPT_SALT_INVALID && verdict != CRYPT_SALT_METHOD_DISABLED;
}

static int check_line(const struct password_line *line, struct error *error)
{
    struct span prefix = prefix_of(line->hash);
    const struct scheme *scheme = schemes;
    while (scheme < schemes + COUNT_OF(schemes) && !span_equals(scheme->prefix, prefix))
        scheme++;
    bool known = scheme < schemes + COUNT_OF(schemes);
    if (known && is_whole(line->hash, scheme))
        return 1;
    struct span kind = prefix.length > 0 ? prefix : SPAN("plain text or DES crypt");
    return error_set(error, -EINVAL,
                     "%u: the password of %.*s is %s%.*s, which is %s; set it with htpasswd -B",
                     line->number, (int)smaller(line->user.length, 64), line->user.data,
                     prefix.length > 0 ? "a hash that starts with " : "", (int)kind.length,
                     kind.data, known ? "damaged" : "not supported");
}

int password_file_next(struct span *text, struct password_line *line, struct error *error)
{
    while (text->length > 0) {
        struct span rest = span_trim(utf8_skip_bom(take_line(text)));
        line->number++;
        if (rest.length == 0 || rest.data[0] == '#')
            continue;
        if (memchr(rest.data, '\0', rest.length))
            return error_set(error, -EINVAL, "%u: a NUL byte: save the file as UTF-8",
                             line->number);
        line->user = span_trim(span_cut(&rest, ':'));
        line->hash = span_trim(span_cut(&rest, ':')); /* a comment may follow */
        if (line->user.length == 0 || line->hash.length == 0)
            return error_set(error, -EINVAL, "%u: expected USER:HASH", line->number);
        return check_line(line, error);
    }
    return 0;
}

int password_file_check(const char *path, struct error *error)
{
    struct buffer text = {0};
    struct error cause;
    int err = password_file_read(path, &text, &cause);
    struct span rest = buffer_span(&text);
    struct password_line line = {0};
    int found = 0;
    while (!err && (found = password_file_next(&rest, &line, &cause)) > 0)
        continue;
    if (err)
        error_set(error, err, "auth-file: %s", cause.text);
    else if (found < 0)
        err = error_set(error, found, "auth-file: %s:%s", path, cause.text);
    else if (!line.user.data)
        err = error_set(error, -EINVAL, "auth-file: %s has no users", path);
    buffer_free(&text);
    return err;
}

/* Failure is sticky. */
struct md5 {
    EVP_MD *algorithm;
    EVP_MD_CTX *context;
    bool works;
};

static void md5_add(struct md5 *md5, struct span bytes)
{
    md5->works = md5->works && EVP_DigestUpdate(md5->context, bytes.data, bytes.length);
}

/* Gives the digest, and begins the next. */
static void md5_finish(struct md5 *md5, char digest[MD5_SIZE])
{
    md5->works = md5->works && EVP_DigestFinal_ex(md5->context, (unsigned char *)digest, NULL) &&
                 EVP_DigestInit_ex(md5->context, md5->algorithm, NULL);
}

/* The steps of MD5-crypt, with Apache's prefix in place of "$1$". */
static void apr1_digest(struct md5 *md5, struct span password, struct span salt,
                        char digest[MD5_SIZE])
{
    const struct span last = {digest, MD5_SIZE};
    md5_add(md5, password);
    md5_add(md5, salt);
    md5_add(md5, password);
    md5_finish(md5, digest);
    md5_add(md5, password);
    md5_add(md5, APR1);
    md5_add(md5, salt);
    for (size_t done = 0; done < password.length; done += MD5_SIZE)
        md5_add(md5, (struct span){digest, smaller(password.length - done, MD5_SIZE)});
    for (size_t bits = password.length; bits; bits >>= 1)
        md5_add(md5, (struct span){bits & 1 ? "" : password.data, 1});
    md5_finish(md5, digest);
    for (int round = 0; round < APR1_ROUNDS; round++) {
        md5_add(md5, round % 2 ? password : last);
        md5_add(md5, round % 3 ? salt : SPAN(""));
        md5_add(md5, round % 7 ? password : SPAN(""));
        md5_add(md5, round % 2 ? last : password);
        md5_finish(md5, digest);
    }
}

/* Its bytes are written in groups of three, in an order of their own, six bits at a time. */
static char *put_apr1_digest(char *out, const char digest[MD5_SIZE])
{
    static const char digits[] = "./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
    static const uint8_t order[MD5_SIZE] = {12, 6, 0, 13, 7, 1, 14, 8, 2, 15, 9, 3, 5, 10, 4, 11};
    unsigned bits = 0;
    unsigned count = 0;
    for (size_t i = 0; i < MD5_SIZE; i++) {
        bits |= (unsigned)(uint8_t)digest[order[i]] << count;
        for (count += 8; count >= 6; count -= 6, bits >>= 6)
            *out++ = digits[bits % 64];
    }
    *out++ = digits[bits];
    return out;
}

/* These write a hash like `known` for the password, and return false if they cannot. */
static bool hash_apr1(char *out, const char *password, struct span known)
{
    struct span rest = span_skip(known, APR1.length);
    struct span salt = span_cut(&rest, '$');
    salt.length = smaller(salt.length, APR1_SALT_MAX);
    struct md5 md5 = {EVP_MD_fetch(NULL, "MD5", NULL), EVP_MD_CTX_new(), false};
    md5.works = md5.algorithm && md5.context && EVP_DigestInit_ex(md5.context, md5.algorithm, NULL);
    char digest[MD5_SIZE] = {0};
    apr1_digest(&md5, span_of(password), salt, digest);
    EVP_MD_CTX_free(md5.context);
    EVP_MD_free(md5.algorithm);
    *put_apr1_digest(put_span(put_span(put_span(out, APR1), salt), SPAN("$")), digest) = '\0';
    return md5.works;
}

static bool hash_sha1(char *out, const char *password)
{
    unsigned char digest[EVP_MAX_MD_SIZE];
    size_t size = 0;
    return EVP_Q_digest(NULL, "SHA1", NULL, password, strlen(password), digest, &size) &&
           EVP_EncodeBlock((unsigned char *)put_span(out, SHA1), digest, (int)size) > 0;
}

static bool hash_crypt(char out[CRYPT_OUTPUT_SIZE], const char *password, struct span known)
{
    char setting[PASSWORD_HASH_MAX + 1];
    *put_span(setting, known) = '\0';
    struct crypt_data *data = calloc(1, sizeof *data);
    const char *made = data ? crypt_rn(password, setting, data, sizeof *data) : NULL;
    bool answered = made || (data && errno != ENOMEM); /* a bad salt matches no password */
    *put_span(out, span_of(made)) = '\0';
    free(data);
    return answered;
}

int password_matches(const char *password, struct span hash)
{
    char made[CRYPT_OUTPUT_SIZE] = "";
    bool hashed = span_starts_with(hash, APR1)   ? hash_apr1(made, password, hash)
                  : span_starts_with(hash, SHA1) ? hash_sha1(made, password)
                                                 : hash_crypt(made, password, hash);
    if (!hashed) {
        ERR_clear_error();
        return -ENOMEM;
    }
    return strlen(made) == hash.length && CRYPTO_memcmp(made, hash.data, hash.length) == 0;
}
