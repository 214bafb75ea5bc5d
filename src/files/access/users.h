/* A site's users as its password file last had them, and the credentials that have been tried
 * against that version. A change to the file starts afresh, so a removed user is out at once. */
#pragma once

#include "base/buffer.h"
#include "files/cache/readings.h"

#include <openssl/types.h>

enum { CREDENTIALS_DIGEST_SIZE = 32 };

/* The outcome of a check, under a salted digest of the credentials: no password is kept. */
struct verdict {
    struct table_node node;
    struct list by_age;
    ph_promise *pending; /* while the check waits or runs */
    bool right;
    char digest[CREDENTIALS_DIGEST_SIZE];
};

struct verdicts {
    struct list by_age;
    size_t count;
};

struct users {
    struct reading_value value;
    struct buffer text;
    struct user *all; /* sorted by name */
    size_t count;
    EVP_MD *algorithm;
    EVP_MD_CTX *digest;
    uint64_t salt[2];
    struct table verdicts;
    struct verdicts right, wrong; /* apart, so that a flood of wrong ones evicts no login */
};

/* For reading_get, with an empty name. It logs what is wrong with the file. */
extern const struct reading_kind users_kind;

/* Any thread. Takes as long for an unknown user as for a wrong password. Returns as
 * password_matches does. */
int users_check(const struct users *users, struct span name, const char *password);

/* Returns false without memory. */
bool users_digest(struct users *users, struct span credentials,
                  char digest[CREDENTIALS_DIGEST_SIZE]);
/* NULL if these credentials have not been tried. */
struct verdict *verdict_find(struct users *users, const char digest[CREDENTIALS_DIGEST_SIZE]);
/* A new verdict, which is pending until verdict_settle. NULL without memory. */
struct verdict *verdict_begin(struct users *users, ph_loop *loop,
                              const char digest[CREDENTIALS_DIGEST_SIZE]);
/* `outcome` is 1 for right, 0 for wrong, or an error, with which the verdict is forgotten. */
void verdict_settle(struct users *users, struct verdict *verdict, int outcome);
