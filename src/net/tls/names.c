#include "net/tls/names.h"

#include <openssl/x509v3.h>
#include <stdlib.h>

enum { HOST_NAME_LIMIT = 255 };

/* Writes the name as it is compared: in lower case, without a final dot, and with a NUL. */
static void put_canonical(char *out, struct span name)
{
    if (name.length > 0 && name.data[name.length - 1] == '.')
        name.length--;
    for (size_t i = 0; i < name.length; i++)
        *out++ = ascii_lower(name.data[i]);
    *out = '\0';
}

static bool add_name(struct tls_names *names, struct span name, const struct tls_identity *identity)
{
    if (names->count == names->capacity) {
        size_t capacity = 2 * names->capacity + 4;
        struct tls_name *grown = reallocarray(names->sorted, capacity, sizeof *grown);
        if (!grown)
            return false;
        names->sorted = grown;
        names->capacity = capacity;
    }
    char *text = malloc(name.length + 1);
    if (!text)
        return false;
    put_canonical(text, name);
    names->sorted[names->count++] =
        (struct tls_name){text, EVP_PKEY_get_base_id(identity->key), identity};
    return true;
}

static struct span span_of_asn1(const ASN1_STRING *string)
{
    return (struct span){(const char *)ASN1_STRING_get0_data(string),
                         (size_t)ASN1_STRING_length(string)};
}

static struct span common_name(const X509 *certificate)
{
    const X509_NAME *subject = X509_get_subject_name(certificate);
    int position = X509_NAME_get_index_by_NID(subject, NID_commonName, -1);
    if (position < 0)
        return SPAN("");
    return span_of_asn1(X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, position)));
}

/* As for clients, the common name counts only when there is no DNS name (RFC 6125, 6.4.4). */
static bool add_identity(struct tls_names *names, const struct tls_identity *identity)
{
    int critical; /* -1 if the extension is absent */
    GENERAL_NAMES *others = X509_get_ext_d2i(identity->leaf, NID_subject_alt_name, &critical, NULL);
    size_t before = names->count;
    bool added = others || critical == -1;
    for (int i = 0; added && i < sk_GENERAL_NAME_num(others); i++) {
        const GENERAL_NAME *other = sk_GENERAL_NAME_value(others, i);
        if (other->type == GEN_DNS)
            added = add_name(names, span_of_asn1(other->d.dNSName), identity);
    }
    GENERAL_NAMES_free(others);
    return added &&
           (names->count > before || add_name(names, common_name(identity->leaf), identity));
}

static int compare_slots(const struct tls_name *a, const struct tls_name *b)
{
    int order = strcmp(a->text, b->text);
    return order != 0 ? order : a->key_type - b->key_type;
}

static int compare_names(const void *left, const void *right)
{
    const struct tls_name *a = left;
    const struct tls_name *b = right;
    int order = compare_slots(a, b);
    return order != 0 ? order : (a->identity > b->identity) - (a->identity < b->identity);
}

/* Of the certificates with one name and one type of key, the first listed stays. */
static void drop_shadowed(struct tls_names *names)
{
    size_t kept = 1;
    for (size_t i = 1; i < names->count; i++) {
        struct tls_name *name = &names->sorted[i];
        if (compare_slots(&names->sorted[kept - 1], name) != 0) {
            names->sorted[kept++] = *name;
            continue;
        }
        if (names->fallback == name->text)
            names->fallback = names->sorted[kept - 1].text;
        free(name->text);
    }
    names->count = kept;
}

bool tls_names_index(struct tls_names *names, const struct tls_identity *identities, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!add_identity(names, &identities[i]))
            return false;
    names->fallback = names->sorted[0].text;
    qsort(names->sorted, names->count, sizeof *names->sorted, compare_names);
    drop_shadowed(names);
    return true;
}

static int compare_text(const void *text, const void *name)
{
    return strcmp(text, ((const struct tls_name *)name)->text);
}

static size_t find_exactly(const struct tls_names *names, const char *text,
                           const struct tls_name **found)
{
    const struct tls_name *first =
        bsearch(text, names->sorted, names->count, sizeof *first, compare_text);
    if (!first)
        return 0;
    const struct tls_name *end = first + 1;
    while (first > names->sorted && compare_text(text, first - 1) == 0)
        first--;
    while (end < names->sorted + names->count && compare_text(text, end) == 0)
        end++;
    *found = first;
    return (size_t)(end - first);
}

size_t tls_names_find(const struct tls_names *names, struct span host,
                      const struct tls_name **found)
{
    size_t count = 0;
    if (host.length > 0 && host.length <= HOST_NAME_LIMIT) {
        char text[HOST_NAME_LIMIT + 1];
        put_canonical(text, host);
        count = find_exactly(names, text, found);
        char *dot = strchr(text, '.');
        if (count == 0 && dot && dot > text) {
            dot[-1] = '*';
            count = find_exactly(names, dot - 1, found);
        }
    }
    return count > 0 ? count : find_exactly(names, names->fallback, found);
}

void tls_names_free(struct tls_names *names)
{
    for (size_t i = 0; i < names->count; i++)
        free(names->sorted[i].text);
    free(names->sorted);
}
