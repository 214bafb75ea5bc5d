/* What each client address holds of one server's connections, descriptors and memory, kept so
 * that the address that holds most can be found at once. An IPv6 /64 is one address. */
#pragma once

#include "base/list.h"
#include "base/table.h"
#include "net/address.h"

enum resource {
    RESOURCE_CONNECTIONS,
    RESOURCE_FILES,  /* descriptors that responses read from */
    RESOURCE_MEMORY, /* bytes beyond what every connection may have */
    RESOURCE_COUNT
};

enum { CLIENT_RANKS = 64 };

struct client_account {
    struct table_node node;
    struct peer address;
    struct list holdings; /* those with files or memory come first */
    uint64_t held[RESOURCE_COUNT];
    struct list rank_nodes[RESOURCE_COUNT];
};

/* One connection's part of an account. */
struct holding {
    struct list node;
    struct client_account *account; /* NULL once it has left */
    uint32_t files, memory;
};

struct clients {
    struct table table;
    uint64_t total[RESOURCE_COUNT];
    struct list ranks[RESOURCE_COUNT][CLIENT_RANKS]; /* accounts, by log2 of what they hold */
};

void clients_init(struct clients *clients);
/* Every holding must have left. */
void clients_destroy(struct clients *clients);

/* Counts a connection to the address, or to an account of its own if `peer` is NULL. Returns false
 * without memory. */
bool clients_join(struct clients *clients, struct holding *holding, const struct peer *peer);
/* Gives back all that it holds. Harmless when repeated. */
void clients_leave(struct clients *clients, struct holding *holding);
/* Sets what it holds of RESOURCE_FILES or RESOURCE_MEMORY. Does nothing once it has left. */
void clients_hold(struct clients *clients, struct holding *holding, enum resource resource,
                  uint32_t amount);

uint64_t clients_held_by(const struct clients *clients, const struct peer *peer,
                         enum resource resource);
/* NULL if nobody holds any. Among very many that hold about as much, it may miss the first by
 * less than a factor of two. */
struct client_account *clients_heaviest(const struct clients *clients, enum resource resource);

static inline void holding_move_to_front(struct holding *holding)
{
    list_remove(&holding->node);
    list_prepend(&holding->account->holdings, &holding->node);
}

static inline uint32_t holding_amount(const struct holding *holding, enum resource resource)
{
    if (resource == RESOURCE_CONNECTIONS)
        return 1;
    return resource == RESOURCE_FILES ? holding->files : holding->memory;
}
