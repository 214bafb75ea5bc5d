#include "http/clients.h"

#include <stdlib.h>

enum { IPV6_PREFIX_BYTES = 8, COMPARED_MAX = 128 };

void clients_init(struct clients *clients)
{
    table_init(&clients->table);
    for (int resource = 0; resource < RESOURCE_COUNT; resource++) {
        clients->total[resource] = 0;
        for (int rank = 0; rank < CLIENT_RANKS; rank++)
            list_init(&clients->ranks[resource][rank]);
    }
}

void clients_destroy(struct clients *clients)
{
    table_destroy(&clients->table);
}

/* The families differ in length, so they cannot be confused. */
static struct span key_of(const struct peer *peer)
{
    size_t length = peer->family == AF_INET6  ? IPV6_PREFIX_BYTES
                    : peer->family == AF_INET ? sizeof(struct in_addr)
                                              : 0;
    return (struct span){(const char *)peer->bytes, length};
}

static struct client_account *find(const struct clients *clients, const struct peer *peer)
{
    struct table_node *node = table_find(&clients->table, NULL, key_of(peer));
    return node ? container_of(node, struct client_account, node) : NULL;
}

static int rank_of(uint64_t amount)
{
    return amount ? CLIENT_RANKS - 1 - __builtin_clzll(amount) : -1;
}

static void change(struct clients *clients, struct client_account *account, enum resource resource,
                   uint32_t before, uint32_t after)
{
    int old_rank = rank_of(account->held[resource]);
    account->held[resource] += (uint64_t)after - before;
    clients->total[resource] += (uint64_t)after - before;
    int rank = rank_of(account->held[resource]);
    if (rank == old_rank)
        return;
    list_remove(&account->rank_nodes[resource]);
    if (rank >= 0)
        list_append(&clients->ranks[resource][rank], &account->rank_nodes[resource]);
}

static struct client_account *open_account(struct clients *clients, const struct peer *peer,
                                           const void *scope)
{
    struct client_account *account = malloc(sizeof *account);
    if (!account)
        return NULL;
    *account = (struct client_account){.address = *peer, .node.scope = scope};
    account->node.name = key_of(&account->address);
    list_init(&account->holdings);
    for (int resource = 0; resource < RESOURCE_COUNT; resource++)
        list_init(&account->rank_nodes[resource]);
    table_insert(&clients->table, &account->node);
    return account;
}

bool clients_join(struct clients *clients, struct holding *holding, const struct peer *peer)
{
    struct client_account *account = peer ? find(clients, peer) : NULL;
    if (!account)
        account = peer ? open_account(clients, peer, NULL)
                       : open_account(clients, &(struct peer){0}, holding);
    if (!account)
        return false;
    *holding = (struct holding){.account = account};
    list_append(&account->holdings, &holding->node);
    change(clients, account, RESOURCE_CONNECTIONS, 0, 1);
    return true;
}

void clients_leave(struct clients *clients, struct holding *holding)
{
    struct client_account *account = holding->account;
    if (!account)
        return;
    for (int resource = 0; resource < RESOURCE_COUNT; resource++)
        change(clients, account, resource, holding_amount(holding, resource), 0);
    list_remove(&holding->node);
    *holding = (struct holding){0};
    if (list_empty(&account->holdings)) {
        table_remove(&clients->table, &account->node);
        free(account);
    }
}

void clients_hold(struct clients *clients, struct holding *holding, enum resource resource,
                  uint32_t amount)
{
    struct client_account *account = holding->account;
    uint32_t *held = resource == RESOURCE_FILES ? &holding->files : &holding->memory;
    if (!account || amount == *held)
        return;
    change(clients, account, resource, *held, amount);
    *held = amount;
    list_remove(&holding->node);
    if (holding->files || holding->memory)
        list_prepend(&account->holdings, &holding->node);
    else
        list_append(&account->holdings, &holding->node);
}

uint64_t clients_held_by(const struct clients *clients, const struct peer *peer,
                         enum resource resource)
{
    const struct client_account *account = find(clients, peer);
    return account ? account->held[resource] : 0;
}

struct client_account *clients_heaviest(const struct clients *clients, enum resource resource)
{
    struct client_account *heaviest = NULL;
    for (int rank = rank_of(clients->total[resource]); rank >= 0 && !heaviest; rank--) {
        int compared = 0;
        list_each (node, &clients->ranks[resource][rank]) {
            struct client_account *account =
                container_of(node - resource, struct client_account, rank_nodes);
            if (!heaviest || account->held[resource] > heaviest->held[resource])
                heaviest = account;
            if (++compared == COMPARED_MAX)
                break;
        }
    }
    return heaviest;
}
