/* The input is a certificate file. If it is found sound, OpenSSL must read every block or fail
 * aloud. The way that it was saved must change nothing. */
#include "fuzz.h"
#include "net/tls/pem.h"

#include <openssl/err.h>
#include <openssl/pem.h>

static size_t count_lines(struct span text, struct span opening)
{
    size_t count = 0;
    while (text.length > 0)
        count += span_starts_with(span_cut(&text, '\n'), opening);
    return count;
}

static bool openssl_passes_over_a_block(struct span text)
{
    BIO *pem = BIO_new_mem_buf(text.data, (int)text.length);
    require(pem);
    ERR_clear_error();
    size_t blocks = 0;
    char *label;
    char *header;
    unsigned char *der;
    for (long length; PEM_read_bio(pem, &label, &header, &der, &length); blocks++) {
        OPENSSL_free(label);
        OPENSSL_free(header);
        OPENSSL_free(der);
    }
    BIO_free(pem);
    return ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE &&
           (blocks < count_lines(text, SPAN("-----BEGIN ")) ||
            blocks < count_lines(text, SPAN("-----END ")));
}

static void compare_with_resaved(struct span input, struct span tidied, struct pem_fault fault)
{
    struct buffer resaved = {0};
    struct buffer again = {0};
    if (resave(input, SPAN(" \t"), &resaved)) {
        struct pem_fault other = pem_tidy(buffer_span(&resaved), &again);
        require(other.cause == fault.cause && other.line == fault.line);
        require(span_equals(buffer_span(&again), tidied));
    }
    buffer_free(&again);
    buffer_free(&resaved);
}

void fuzz(struct span input)
{
    struct buffer tidied = {0};
    struct pem_fault fault = pem_tidy(input, &tidied);
    require(!tidied.failed && tidied.length <= 2 * input.length);
    require(!fault.cause || (fault.line >= 1 && fault.line <= input.length));
    require(fault.cause || !tidied.length || !openssl_passes_over_a_block(buffer_span(&tidied)));
    compare_with_resaved(input, buffer_span(&tidied), fault);
    buffer_free(&tidied);
}
