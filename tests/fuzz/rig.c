#include "rig.h"

#include "http/connection.h"

#include <errno.h>
#include <unistd.h>

enum { QUIET_TURNS = 3, READ_MAX = 64 * 1024, PAST_EVERY_DEADLINE_S = 80 };

static struct {
    ph_http_server *server; /* NULL once it has freed itself */
    const struct http_figures *figures;
    struct client clients[CLIENTS_MAX];
    int server_fds[CLIENTS_MAX];
    enum opening opening;
    size_t client_count;
    uint64_t requests_before;
    bool draining;
} rig;

static uint64_t requests_counted(void)
{
    uint64_t count = 0;
    for (int status = 0; status < STATUS_CODE_LIMIT; status++)
        count += counter_get(&rig.figures->requests[status]);
    return count;
}

ph_http_server *rig_start(ph_http_handler *handler, http_log_fn *log, unsigned flags)
{
    for (size_t i = 0; i < rig.client_count; i++) {
        buffer_free(&rig.clients[i].unsent);
        buffer_free(&rig.clients[i].received);
    }
    memset(&rig, 0, sizeof rig);
    rig.server = http_server_new(turned_loop(), "request", flags, handler, NULL);
    require(rig.server);
    struct http_limits limits = http_default_limits;
    limits.max_output = (size_t)64 << 4 * roll(4);
    limits.max_body = 2000;
    limits.max_streams = 6;
    http_server_set_limits(rig.server, &limits);
    http_server_set_log(rig.server, log, NULL);
    rig.figures = http_server_figures(rig.server);
    rig.requests_before = requests_counted();
    return rig.server;
}

static void adopt(void *arg)
{
    (void)arg;
    size_t number = rig.client_count - 1;
    bool proxied = rig.opening == OPEN_PROXIED_HTTP1;
    struct peer peer = {.family = AF_INET, .bytes = {proxied ? UINT8_MAX : (uint8_t)number}};
    if (proxied)
        require(buffer_printf(&rig.clients[number].unsent, "PROXY TCP4 %zu.0.0.0 0.0.0.0 1 1\r\n",
                              number));
    http_server_adopt(rig.server, rig.server_fds[number], &peer, proxied ? HTTP_PROXY_PROTOCOL : 0);
    if (rig.opening != OPEN_HTTP2)
        return;
    /* What ALPN would do, without a handshake for every input. */
    struct list *newest = rig.server->waits[WAIT_REQUEST].prev;
    require(http2_start(container_of(newest, struct connection, wait_node)) == 0);
}

struct client *rig_connect(enum opening opening)
{
    int fds[2];
    int least = 1; /* so that a few kilobytes fill the socket */
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds) == 0);
    require(setsockopt(fds[1], SOL_SOCKET, SO_SNDBUF, &least, sizeof least) == 0);
    rig.opening = opening;
    rig.server_fds[rig.client_count] = fds[1];
    struct client *client = &rig.clients[rig.client_count++];
    client->fd = fds[0];
    require(ph_next_tick(turned_loop(), "adopt", adopt, NULL) == 0);
    turn();
    return client;
}

size_t client_send(struct client *client, size_t limit)
{
    if (client->fd < 0)
        return 0;
    size_t length = limit < client->unsent.length ? limit : client->unsent.length;
    ssize_t sent = length ? write(client->fd, client->unsent.data, length) : 0;
    if (sent < 0)
        sent = errno == EAGAIN ? 0 : (ssize_t)client->unsent.length;
    buffer_consume(&client->unsent, (size_t)sent);
    if (!client->half_closes || client->unsent.length > 0)
        return (size_t)sent;
    client->half_closes = false;
    shutdown(client->fd, SHUT_WR);
    return (size_t)sent + 1;
}

size_t client_read(struct client *client, size_t limit)
{
    static char bytes[READ_MAX];
    if (client->fd < 0 || client->saw_end)
        return 0;
    ssize_t count = read(client->fd, bytes, limit < READ_MAX ? limit : READ_MAX);
    if (count <= 0) {
        client->saw_end = count == 0 || errno != EAGAIN;
        return 0;
    }
    require(buffer_append(&client->received, (struct span){bytes, (size_t)count}));
    return (size_t)count;
}

struct span response_field(const struct response *response, struct span wanted)
{
    struct span found = {0};
    struct span name;
    struct span value;
    for (struct span lines = response->lines; http_next_field(&lines, &name, &value);) {
        require(http_is_token(name) && http_is_field_value(value));
        if (span_equals_nocase(name, wanted)) {
            require(!found.data);
            found = value;
        }
    }
    return found;
}

bool take_response_head(struct span *bytes, struct response *response)
{
    const char *end = bytes->length ? memmem(bytes->data, bytes->length, "\r\n\r\n", 4) : NULL;
    if (!end)
        return false;
    *response = (struct response){.lines = take(bytes, (size_t)(end - bytes->data) + 2)};
    take(bytes, 2);
    struct span first = span_cut(&response->lines, '\n');
    require(span_equals(span_cut(&first, ' '), SPAN("HTTP/1.1")));
    require(span_to_number(span_cut(&first, ' '), &response->status));
    response->has_length =
        span_to_number(response_field(response, SPAN("Content-Length")), &response->length);
    response->closes = span_equals(response_field(response, SPAN("Connection")), SPAN("close"));
    return true;
}

void client_leave(struct client *client)
{
    if (client->fd >= 0)
        close(client->fd);
    client->fd = -1;
}

void rig_settle(void)
{
    enum { SPIN_TURNS = 2000 };
    for (int still = 0, quiet = 0; quiet < QUIET_TURNS; still++) {
        size_t moved = pool_has_work();
        for (size_t i = 0; i < rig.client_count; i++)
            moved +=
                client_send(&rig.clients[i], SIZE_MAX) + client_read(&rig.clients[i], SIZE_MAX);
        turn();
        quiet = moved || loop_has_work() || pool_has_work() ? 0 : quiet + 1;
        still = moved ? 0 : still;
        require(still < SPIN_TURNS);
    }
}

void rig_pass_time(unsigned seconds)
{
    fake_clock_pass(seconds * NS_PER_S);
    turn();
}

static void note_closed(void *arg)
{
    (void)arg;
    require(rig.server);
    rig.server = NULL;
}

void rig_drain(void)
{
    if (!rig.draining)
        ph_http_close(rig.server, note_closed);
    rig.draining = true;
}

void rig_disrupt(unsigned choice)
{
    static const unsigned seconds[] = {2, 21, 61};
    choice %= 6;
    if (choice < COUNT_OF(seconds))
        rig_pass_time(seconds[choice]);
    else if (choice == 3)
        rig_drain();
    else if (choice == 4 && rig.server && roll(2))
        http_server_make_room(rig.server);
    else if (choice == 4 && rig.server)
        http_server_free_descriptor(rig.server, &(struct peer){0}, 0);
    else if (rig.server)
        http_server_abort(rig.server);
}

uint64_t rig_finish(void)
{
    /* One wait can lead to another: a response's end to an idle wait, and that to lingering. */
    for (int wait = 0; wait < 3 && counter_get(&rig.figures->connections) > 0; wait++)
        rig_pass_time(PAST_EVERY_DEADLINE_S);
    require(counter_get(&rig.figures->connections) == 0);
    rig_drain();
    turn();
    turn();
    require(!rig.server && !loop_is_held());
    for (size_t i = 0; i < rig.client_count; i++) {
        struct client *client = &rig.clients[i];
        while (client_read(client, SIZE_MAX) > 0)
            continue;
        require(client->fd < 0 || client->saw_end);
        client_leave(client);
    }
    return requests_counted() - rig.requests_before;
}
