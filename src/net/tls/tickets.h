/* The keys that protect session tickets, shared by all workers and passed on at each reload.
 * Any thread may call these. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A key seals for one period, opens for one more, and is then erased. A ticket lasts a period. */
enum { TICKET_PERIOD_S = 6 * 60 * 60 };
enum { TICKET_NAME_BYTES = 16 };

struct ticket_key {
    unsigned char name[TICKET_NAME_BYTES];
    unsigned char cipher_key[32];
    unsigned char mac_key[32];
};

enum ticket_key_age { TICKET_KEY_UNKNOWN, TICKET_KEY_CURRENT, TICKET_KEY_PREVIOUS };

struct ticket_keys;

/* Returns NULL without memory. */
struct ticket_keys *ticket_keys_new(void);
struct ticket_keys *ticket_keys_hold(struct ticket_keys *keys);
/* NULL is allowed. */
void ticket_keys_drop(struct ticket_keys *keys);

/* These copy a key out, first rotating if `now_s` is in a new period. Without random bytes there
 * is no current key. */
bool ticket_keys_current(struct ticket_keys *keys, uint64_t now_s, struct ticket_key *key);
enum ticket_key_age ticket_keys_find(struct ticket_keys *keys, uint64_t now_s,
                                     const unsigned char *name, struct ticket_key *key);
