/* Certificates for HTTPS. The conventions of loop.h apply. */
#ifndef PHASED_TLS_H
#define PHASED_TLS_H

#include <phased/loop.h>

/* Certificates with their keys, and the keys of session tickets. It never changes, and servers on
 * any number of threads may share it. */
typedef struct ph_tls ph_tls;

/* PEM files: the server's certificate followed by its intermediates, and its private key. */
typedef struct ph_certificate {
    const char *chain_file, *key_file;
} ph_certificate;

/* Read `count` pairs. A client gets the one that has the name it asks for, or else the first.
 * Thread:    any; it waits for the disk.
 * Ownership: the names are copied. Give up `tls` with ph_tls_release.
 * Errors:    -EINVAL for a file that cannot be used; -ENOMEM; those of open(2). `message`, unless
 *            `size` is 0, then receives a sentence that names the file and its fault. */
PH_API int ph_tls_load(const ph_certificate *certificates, size_t count, ph_tls **tls,
                       char *message, size_t size);

/* Look for files that have changed, as after a renewal; call it every few seconds or minutes. If a
 * changed pair can be used, `renewed` receives a successor for ph_http_configure, under which
 * sessions still resume. Otherwise it receives NULL. A pair that cannot be used keeps its old
 * certificate, and is logged to stderr when a second call finds it the same.
 * Thread:    any, one at a time; it waits for the disk.
 * Ownership: both `tls` and its successor need ph_tls_release.
 * Errors:    -ENOMEM; -EINVAL if OpenSSL fails. */
PH_API int ph_tls_renew(ph_tls *tls, ph_tls **renewed);

/* NULL is allowed.
 * Thread: any. Ownership: it is freed once no server or connection uses it. Errors: none. */
PH_API void ph_tls_release(ph_tls *tls);

#endif
