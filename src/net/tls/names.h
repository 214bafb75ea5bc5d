/* Finds the certificates for a host name, by the names in them. */
#pragma once

#include "base/span.h"
#include "net/tls/identity.h"

struct tls_name {
    char *text; /* in lower case; a wildcard keeps its "*." */
    int key_type;
    const struct tls_identity *identity;
};

/* All zeros is empty. */
struct tls_names {
    struct tls_name *sorted;
    size_t count, capacity;
    const char *fallback; /* the first name of the first certificate */
};

/* Returns false without memory. The identities must outlive the index. */
bool tls_names_index(struct tls_names *names, const struct tls_identity *identities, size_t count);
/* Points at the entries for the exact name, else for its wildcard, else for the fallback, and
 * returns their number. There is at least one, and each has a different type of key. */
size_t tls_names_find(const struct tls_names *names, struct span host,
                      const struct tls_name **found);
void tls_names_free(struct tls_names *names);
