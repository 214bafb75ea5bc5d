/* Who gives way when connections, descriptors or memory run short. No address is capped while there
 * is room. After that, the address that holds most loses a connection: one that is idle or stuck if
 * it has any, and otherwise one that is at work, unless that would only swap places with the
 * newcomer. Failing that, an idle or stuck connection of any address that holds as much as the
 * newcomer's goes, and failing that, the newcomer is refused.
 *
 * A search for a newcomer looks at a bounded number of connections, so that a flood stays cheap. */
#include "base/bounds.h"
#include "http/connection.h"

enum {
    LOOKED_AT_MAX = 128,
    /* What a connection may always hold: enough for a download at its smallest allowance. */
    MEMORY_PER_CONNECTION = 64 * 1024,
    MEMORY_PER_SERVER = 32 * 1024 * 1024, /* for what its connections hold beyond that */
    /* Estimates of the state that others keep for a request. */
    NGHTTP2_STREAM_BYTES = 512,
    SOURCE_BYTES = 1024,
};

#define STUCK_AFTER NS_PER_S

struct shortage {
    ph_http_server *server;
    enum resource resource;
    uint64_t newcomer_holds;
    const struct connection *spared; /* the one that asks */
};

static uint64_t age_of(const struct connection *connection)
{
    return loop_now(connection->server->loop) - connection->waiting_since;
}

/* Not one that has yet to be read, nor one that is being answered and takes the answer. */
static bool is_idle_or_stuck(struct connection *connection)
{
    if (!connection_answers(connection))
        return connection->stream.watcher.active;
    if (age_of(connection) <= STUCK_AFTER)
        return false;
    if (connection->stream.flow != FLOW_BLOCKED) {
        const struct protocol *protocol = protocol_of(connection);
        return protocol->is_held_back && protocol->is_held_back(connection);
    }
    if (!stream_moved_within(&connection->stream, STUCK_AFTER / NS_PER_MS))
        return true;
    connection_wait(connection, WAIT_SEND); /* out of the way of the next search */
    return false;
}

static bool would_help(const struct shortage *shortage, const struct connection *connection)
{
    return connection != shortage->spared &&
           holding_amount(&connection->holding, shortage->resource) > 0;
}

/* The idle or stuck connection that has waited longest, among addresses that hold `least`. */
static struct connection *longest_idle(const struct shortage *shortage, uint64_t least)
{
    struct connection *found = NULL;
    for (int wait = 0; wait < WAIT_COUNT; wait++) {
        int looked_at = 0;
        list_each (node, &shortage->server->waits[wait]) {
            struct connection *connection = container_of(node, struct connection, wait_node);
            if (++looked_at > LOOKED_AT_MAX || (found && age_of(connection) <= age_of(found)))
                break;
            if (connection->holding.account->held[shortage->resource] >= least &&
                would_help(shortage, connection) && is_idle_or_stuck(connection))
                found = connection;
        }
    }
    return found;
}

typedef bool connection_test(struct connection *connection);

static bool is_better_to_close(const struct shortage *shortage, const struct connection *connection,
                               const struct connection *other)
{
    uint32_t frees = holding_amount(&connection->holding, shortage->resource);
    uint32_t other_frees = holding_amount(&other->holding, shortage->resource);
    return frees != other_frees ? frees > other_frees : age_of(connection) > age_of(other);
}

/* Looks at both ends of the account's list: the connections that hold most, and the idlest. */
static struct connection *choose_from(const struct shortage *shortage,
                                      const struct client_account *account, connection_test *test)
{
    struct connection *found = NULL;
    uint64_t count = smaller(account->held[RESOURCE_CONNECTIONS], LOOKED_AT_MAX);
    struct list *ends[] = {account->holdings.next, account->holdings.prev};
    for (uint64_t i = 0; i < count; i++) {
        struct list **end = &ends[i % 2];
        struct connection *connection = container_of(*end, struct connection, holding.node);
        *end = i % 2 ? (*end)->prev : (*end)->next;
        if (would_help(shortage, connection) &&
            (!found || is_better_to_close(shortage, connection, found)) &&
            (!test || test(connection)))
            found = connection;
    }
    return found;
}

static struct connection *choose(const struct shortage *shortage)
{
    const struct client_account *heaviest =
        clients_heaviest(&shortage->server->clients, shortage->resource);
    if (!heaviest)
        return NULL;
    uint64_t most = heaviest->held[shortage->resource];
    struct connection *found = longest_idle(shortage, most);
    if (!found)
        found = choose_from(shortage, heaviest, is_idle_or_stuck);
    if (!found && most - 1 > shortage->newcomer_holds)
        found = choose_from(shortage, heaviest, NULL);
    if (!found && shortage->newcomer_holds < most)
        found = longest_idle(shortage, shortage->newcomer_holds);
    return found;
}

/* Its responses let go of their files now, rather than in the close phase. */
static bool evict(struct connection *connection)
{
    if (!connection)
        return false;
    connection_dismiss(connection, false);
    list_each (node, &connection->active)
        request_abort(request_of(node));
    return true;
}

/* Behind a PROXY header, the newcomer's address is not known yet, and is taken to be a new one. */
static struct shortage shortage_at_accept(ph_http_server *server, enum resource resource,
                                          const struct peer *peer, unsigned flags)
{
    bool is_known = !(flags & HTTP_PROXY_PROTOCOL);
    return (struct shortage){
        server, resource, is_known ? clients_held_by(&server->clients, peer, resource) : 0, NULL};
}

bool fairness_admit(ph_http_server *server, const struct peer *peer, unsigned flags)
{
    if (server->clients.total[RESOURCE_CONNECTIONS] < server->limits.max_connections)
        return true;
    count_hit(server, HIT_CONNECTIONS);
    struct shortage shortage = shortage_at_accept(server, RESOURCE_CONNECTIONS, peer, flags);
    return evict(choose(&shortage));
}

static uint64_t most_held(const ph_http_server *server, enum resource resource)
{
    const struct client_account *heaviest = clients_heaviest(&server->clients, resource);
    return heaviest ? heaviest->held[resource] : 0;
}

bool http_server_free_descriptor(ph_http_server *server, const struct peer *newcomer,
                                 unsigned flags)
{
    count_hit(server, HIT_CONNECTIONS);
    struct shortage files = shortage_at_accept(server, RESOURCE_FILES, newcomer, flags);
    struct shortage sockets = shortage_at_accept(server, RESOURCE_CONNECTIONS, newcomer, flags);
    bool files_first = most_held(server, RESOURCE_FILES) > most_held(server, RESOURCE_CONNECTIONS);
    return (files_first && evict(choose(&files))) || evict(choose(&sockets));
}

bool http_server_make_room(ph_http_server *server)
{
    struct shortage shortage = {.server = server, .resource = RESOURCE_CONNECTIONS};
    struct connection *found = longest_idle(&shortage, most_held(server, RESOURCE_CONNECTIONS));
    if (!evict(found ? found : longest_idle(&shortage, 0)))
        return false;
    count_hit(server, HIT_CONNECTIONS);
    return true;
}

/* Many opens fail together, and one connection may hold enough files for them all. So each request
 * first tries once with what the last eviction has left over. */
bool http_free_descriptor(ph_request *request)
{
    ph_http_server *server = request->server;
    const struct connection *connection = request->connection;
    if (!connection || !connection->holding.account)
        return false;
    if (server->files_left_over == 0 || request->eviction_tried == server->evictions) {
        count_hit(server, HIT_DESCRIPTORS);
        struct shortage shortage = {server, RESOURCE_FILES,
                                    connection->holding.account->held[RESOURCE_FILES], connection};
        struct connection *chosen = choose(&shortage);
        if (!chosen)
            return false;
        server->files_left_over = chosen->holding.files;
        server->evictions++;
        evict(chosen);
    }
    server->files_left_over--;
    request->eviction_tried = server->evictions;
    return true;
}

static size_t memory_of_requests(const struct list *requests)
{
    size_t bytes = 0;
    list_each (node, requests) {
        const ph_request *request = request_of(node);
        bytes += sizeof *request + request->head_length + request->joined_fields.capacity;
        bytes += request->stream_id ? NGHTTP2_STREAM_BYTES : 0;
        bytes += request->source ? SOURCE_BYTES : 0;
        if (request->piece.is_private)
            bytes += request->piece.length;
        else if (request->source_waits && !length_unknown(request))
            bytes += request->piece_wanted; /* which is being read */
    }
    return bytes;
}

void fairness_count_memory(struct connection *connection)
{
    ph_http_server *server = connection->server;
    size_t bytes = stream_memory(&connection->stream) + memory_of_requests(&connection->active) +
                   memory_of_requests(&connection->unsent);
    bytes -= smaller(bytes, MEMORY_PER_CONNECTION);
    clients_hold(&server->clients, &connection->holding, RESOURCE_MEMORY,
                 (uint32_t)smaller(bytes, UINT32_MAX));
    /* Smaller writes for all come first, and are usually enough. */
    connection->stream.frugal = server->clients.total[RESOURCE_MEMORY] > MEMORY_PER_SERVER / 4;
}

static bool any_waited_long(const struct list *requests)
{
    list_each (node, requests) {
        const ph_request *request = request_of(node);
        uint64_t waited = request->client_wait;
        if (request->arrived_at && !request->dispatched) /* for its body */
            waited = ns_between(request->arrived_at, loop_now(request->server->loop));
        if (waited > STUCK_AFTER)
            return true;
    }
    return false;
}

/* A burst of requests that the server is still working through is nobody's fault. */
static bool client_is_slow(struct connection *connection)
{
    return (connection->wait == WAIT_REQUEST && age_of(connection) > STUCK_AFTER) ||
           any_waited_long(&connection->unsent) || any_waited_long(&connection->active);
}

/* Puts them where choose_from looks, however many other connections their address has. */
static void bring_slow_holders_forward(ph_http_server *server)
{
    for (int wait = 0; wait < WAIT_COUNT; wait++) {
        list_each (node, &server->waits[wait]) {
            struct connection *connection = container_of(node, struct connection, wait_node);
            if (connection->holding.memory && client_is_slow(connection))
                holding_move_to_front(&connection->holding);
        }
    }
}

bool fairness_reclaim_memory(ph_http_server *server)
{
    const struct clients *clients = &server->clients;
    if (clients->total[RESOURCE_MEMORY] > MEMORY_PER_SERVER)
        bring_slow_holders_forward(server);
    struct shortage shortage = {.server = server, .resource = RESOURCE_MEMORY};
    while (clients->total[RESOURCE_MEMORY] > MEMORY_PER_SERVER) {
        if (!evict(
                choose_from(&shortage, clients_heaviest(clients, RESOURCE_MEMORY), client_is_slow)))
            return false;
        count_hit(server, HIT_MEMORY);
    }
    return true;
}
