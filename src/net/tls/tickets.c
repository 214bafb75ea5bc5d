#include "net/tls/tickets.h"

#include <openssl/crypto.h>
#include <openssl/rand.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

struct ticket_keys {
    atomic_size_t holders;
    pthread_mutex_t lock;
    uint64_t period;
    bool has_current, has_previous;
    struct ticket_key current, previous;
};

struct ticket_keys *ticket_keys_new(void)
{
    struct ticket_keys *keys = malloc(sizeof *keys);
    if (keys)
        *keys = (struct ticket_keys){.holders = 1, .lock = PTHREAD_MUTEX_INITIALIZER};
    return keys;
}

struct ticket_keys *ticket_keys_hold(struct ticket_keys *keys)
{
    atomic_fetch_add(&keys->holders, 1);
    return keys;
}

void ticket_keys_drop(struct ticket_keys *keys)
{
    if (!keys || atomic_fetch_sub(&keys->holders, 1) > 1)
        return;
    pthread_mutex_destroy(&keys->lock);
    OPENSSL_cleanse(keys, sizeof *keys);
    free(keys);
}

/* With the lock held. A thread may bring a time that is just behind another's. */
static void rotate(struct ticket_keys *keys, uint64_t now_s)
{
    uint64_t period = now_s / TICKET_PERIOD_S;
    if (period > keys->period) {
        keys->has_previous = keys->has_current && period == keys->period + 1;
        keys->previous = keys->has_previous ? keys->current : (struct ticket_key){0};
        keys->has_current = false;
        keys->period = period;
    }
    if (!keys->has_current)
        keys->has_current =
            RAND_priv_bytes((unsigned char *)&keys->current, sizeof keys->current) == 1;
}

bool ticket_keys_current(struct ticket_keys *keys, uint64_t now_s, struct ticket_key *key)
{
    pthread_mutex_lock(&keys->lock);
    rotate(keys, now_s);
    bool has_current = keys->has_current;
    *key = keys->current;
    pthread_mutex_unlock(&keys->lock);
    return has_current;
}

enum ticket_key_age ticket_keys_find(struct ticket_keys *keys, uint64_t now_s,
                                     const unsigned char *name, struct ticket_key *key)
{
    enum ticket_key_age age = TICKET_KEY_UNKNOWN;
    pthread_mutex_lock(&keys->lock);
    rotate(keys, now_s);
    if (keys->has_current && memcmp(name, keys->current.name, TICKET_NAME_BYTES) == 0) {
        *key = keys->current;
        age = TICKET_KEY_CURRENT;
    } else if (keys->has_previous && memcmp(name, keys->previous.name, TICKET_NAME_BYTES) == 0) {
        *key = keys->previous;
        age = TICKET_KEY_PREVIOUS;
    }
    pthread_mutex_unlock(&keys->lock);
    return age;
}
