#include "rig.h"

#include "http/connection.h"
#include "loop/loop.h"

#include <errno.h>
#include <unistd.h>

enum { QUIET_TURNS = 3, READ_MAX = 64 * 1024, PAST_EVERY_DEADLINE_S = 80 };

static uint64_t fake_now = 1000 * NS_PER_S;
static ph_loop *loop;

static struct {
    ph_http_server *server; /* NULL once it has freed itself */
    const struct http_figures *figures;
    struct client clients[CLIENTS_MAX];
    int server_fds[CLIENTS_MAX];
    enum http_version version;
    size_t client_count;
    uint64_t requests_before;
    bool draining;
} rig;

/* The linker sends the server's calls here. */
int __wrap_clock_gettime(clockid_t clock, struct timespec *now);
time_t __wrap_time(time_t *unused);

int __wrap_clock_gettime(clockid_t clock, struct timespec *now)
{
    (void)clock;
    *now = ns_timespec(++fake_now);
    return 0;
}

time_t __wrap_time(time_t *unused)
{
    (void)unused;
    return 1700000000;
}

static void end_turn(void *arg)
{
    ph_loop_stop(arg);
}

void rig_turn(void)
{
    require(ph_loop_run(loop) == 0);
}

static uint64_t requests_counted(void)
{
    uint64_t count = 0;
    for (int status = 0; status < STATUS_CODE_LIMIT; status++)
        count += counter_get(&rig.figures->requests[status]);
    return count;
}

ph_http_server *rig_start(ph_http_handler *handler, http_log_fn *log, unsigned flags)
{
    static ph_hook *hook;
    if (!loop) {
        require(ph_loop_new(1, &loop) == 0);
        require(ph_hook_start(loop, PH_PHASE_IDLE, "end turn", end_turn, loop, &hook) == 0);
    }
    for (size_t i = 0; i < rig.client_count; i++) {
        buffer_free(&rig.clients[i].unsent);
        buffer_free(&rig.clients[i].received);
    }
    memset(&rig, 0, sizeof rig);
    rig.server = http_server_new(loop, "request", flags, handler, NULL);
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
    struct peer peer = {.family = AF_INET, .bytes = {(uint8_t)number}};
    http_server_adopt(rig.server, rig.server_fds[number], &peer, 0);
    if (rig.version != HTTP_2)
        return;
    /* What ALPN would do, without a handshake for every input. */
    struct list *newest = rig.server->waits[WAIT_REQUEST].prev;
    require(http2_start(container_of(newest, struct connection, wait_node)) == 0);
}

struct client *rig_connect(enum http_version version)
{
    int fds[2];
    int least = 1; /* so that a few kilobytes fill the socket */
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds) == 0);
    require(setsockopt(fds[1], SOL_SOCKET, SO_SNDBUF, &least, sizeof least) == 0);
    rig.version = version;
    rig.server_fds[rig.client_count] = fds[1];
    struct client *client = &rig.clients[rig.client_count++];
    client->fd = fds[0];
    require(ph_next_tick(loop, "adopt", adopt, NULL) == 0);
    rig_turn();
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

void client_leave(struct client *client)
{
    if (client->fd >= 0)
        close(client->fd);
    client->fd = -1;
}

static bool loop_has_work(void)
{
    for (int queue = 0; queue < QUEUE_COUNT; queue++)
        if (!list_empty(&loop->queues[queue]))
            return true;
    return false;
}

void rig_settle(void)
{
    enum { SPIN_TURNS = 2000 };
    for (int still = 0, quiet = 0; quiet < QUIET_TURNS; still++) {
        size_t moved = 0;
        for (size_t i = 0; i < rig.client_count; i++)
            moved +=
                client_send(&rig.clients[i], SIZE_MAX) + client_read(&rig.clients[i], SIZE_MAX);
        rig_turn();
        quiet = moved || loop_has_work() ? 0 : quiet + 1;
        still = moved ? 0 : still;
        require(still < SPIN_TURNS);
    }
}

void rig_pass_time(unsigned seconds)
{
    fake_now += seconds * NS_PER_S;
    rig_turn();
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
    else if (choice == 4 && rig.server)
        http_server_make_room(rig.server);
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
    rig_turn();
    rig_turn();
    require(!rig.server && !loop_has_work() && loop->refs == 1);
    for (size_t i = 0; i < rig.client_count; i++) {
        struct client *client = &rig.clients[i];
        while (client_read(client, SIZE_MAX) > 0)
            continue;
        require(client->fd < 0 || client->saw_end);
        client_leave(client);
    }
    return requests_counted() - rig.requests_before;
}
