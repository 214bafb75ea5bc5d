#include "files/access/users.h"

#include "base/bounds.h"
#include "files/site/password_file.h"

#include <errno.h>
#include <openssl/evp.h>
#include <stdlib.h>

/* Beyond one for each user: the same password can be sent in more than one way. */
enum { RIGHT_VERDICTS_SPARE = 1024, WRONG_VERDICTS_MAX = 256 };

struct user {
    struct span name, hash;
};

static int compare_names(const void *first, const void *second)
{
    struct span a = ((const struct user *)first)->name;
    struct span b = ((const struct user *)second)->name;
    int order = memcmp(a.data, b.data, smaller(a.length, b.length));
    return order ? order : (a.length > b.length) - (a.length < b.length);
}

static int compare_lines(const void *first, const void *second)
{
    const char *a = ((const struct user *)first)->name.data;
    const char *b = ((const struct user *)second)->name.data;
    int order = compare_names(first, second);
    return order ? order : (a > b) - (a < b);
}

/* A line that cannot be used locks out its own user, and no other. */
static int parse(struct users *users, const char *path)
{
    struct buffer all = {0};
    struct span rest = buffer_span(&users->text);
    struct password_line line = {0};
    struct error error;
    bool warned = false;
    for (int found; (found = password_file_next(&rest, &line, &error)) != 0; warned |= found < 0) {
        const struct user user = {line.user, line.hash};
        if (found > 0)
            buffer_append(&all, (struct span){(const char *)&user, sizeof user});
        else if (!warned)
            log_line(LOG_WARNING, "auth-file: %s:%s", path, error.text);
    }
    users->all = (struct user *)(void *)all.data;
    users->count = all.length / sizeof *users->all;
    if (users->count > 0)
        qsort(users->all, users->count, sizeof *users->all, compare_lines);
    return all.failed ? -ENOMEM : 0;
}

static int read_users(struct reading_value *value, const struct site *site, struct span name,
                      uint64_t known_hash)
{
    (void)name;
    struct users *users = container_of(value, struct users, value);
    table_init(&users->verdicts);
    list_init(&users->right.by_age);
    list_init(&users->wrong.by_age);
    struct error unused;
    int err = password_file_read(site->auth_file, &users->text, &unused);
    if (err)
        return err;
    value->hash = XXH3_64bits(users->text.data, users->text.length) | 1;
    if (value->hash == known_hash)
        return 0;
    users->salt[0] = random_seed();
    users->salt[1] = random_seed();
    users->algorithm = EVP_MD_fetch(NULL, "SHA256", NULL);
    users->digest = EVP_MD_CTX_new();
    return users->algorithm && users->digest ? parse(users, site->auth_file) : -ENOMEM;
}

static void free_verdicts(struct verdicts *verdicts)
{
    for (struct list *node; verdicts->count > 0 && (node = list_shift(&verdicts->by_age));)
        free(container_of(node, struct verdict, by_age));
}

static void clear_users(struct reading_value *value)
{
    struct users *users = container_of(value, struct users, value);
    free_verdicts(&users->right);
    free_verdicts(&users->wrong);
    if (users->verdicts.buckets)
        table_destroy(&users->verdicts);
    EVP_MD_CTX_free(users->digest);
    EVP_MD_free(users->algorithm);
    free(users->all);
    buffer_free(&users->text);
}

const struct reading_kind users_kind = {"password file", read_users, clear_users,
                                        sizeof(struct users), 300 * NS_PER_S};

int users_check(const struct users *users, struct span name, const char *password)
{
    if (users->count == 0)
        return 0;
    const struct user wanted = {.name = name};
    const struct user *user =
        bsearch(&wanted, users->all, users->count, sizeof wanted, compare_names);
    while (user && user > users->all && compare_names(user - 1, user) == 0)
        user--; /* of two lines for one name the first counts, as in other servers */
    int matches = password_matches(password, (user ? user : users->all)->hash);
    return user || matches < 0 ? matches : 0;
}

bool users_digest(struct users *users, struct span credentials,
                  char digest[CREDENTIALS_DIGEST_SIZE])
{
    return EVP_DigestInit_ex(users->digest, users->algorithm, NULL) &&
           EVP_DigestUpdate(users->digest, users->salt, sizeof users->salt) &&
           EVP_DigestUpdate(users->digest, credentials.data, credentials.length) &&
           EVP_DigestFinal_ex(users->digest, (unsigned char *)digest, NULL);
}

struct verdict *verdict_find(struct users *users, const char digest[CREDENTIALS_DIGEST_SIZE])
{
    struct table_node *node =
        table_find(&users->verdicts, NULL, (struct span){digest, CREDENTIALS_DIGEST_SIZE});
    return node ? container_of(node, struct verdict, node) : NULL;
}

struct verdict *verdict_begin(struct users *users, ph_loop *loop,
                              const char digest[CREDENTIALS_DIGEST_SIZE])
{
    struct verdict *verdict = calloc(1, sizeof *verdict);
    if (!verdict || ph_promise_new(loop, "password check", &verdict->pending) != 0) {
        free(verdict);
        return NULL;
    }
    memcpy(verdict->digest, digest, sizeof verdict->digest);
    verdict->node.name = (struct span){verdict->digest, sizeof verdict->digest};
    table_insert(&users->verdicts, &verdict->node);
    return verdict;
}

static void forget(struct users *users, struct verdict *verdict)
{
    table_remove(&users->verdicts, &verdict->node);
    free(verdict);
}

void verdict_settle(struct users *users, struct verdict *verdict, int outcome)
{
    ph_promise *promise = verdict->pending;
    verdict->pending = NULL;
    verdict->right = outcome > 0;
    if (outcome < 0) {
        ph_promise_reject(promise, outcome);
        forget(users, verdict);
    } else {
        ph_promise_resolve(promise, NULL);
        struct verdicts *kept = verdict->right ? &users->right : &users->wrong;
        list_append(&kept->by_age, &verdict->by_age);
        size_t most = verdict->right ? users->count + RIGHT_VERDICTS_SPARE : WRONG_VERDICTS_MAX;
        if (kept->count < most)
            kept->count++;
        else
            forget(users, container_of(list_shift(&kept->by_age), struct verdict, by_age));
    }
    ph_promise_release(promise);
}
