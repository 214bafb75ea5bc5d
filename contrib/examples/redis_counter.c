/* Counts HTTP requests by path in Redis. It shows how to drive another library's socket, here
 * hiredis's, from the loop.
 *
 *   cc redis_counter.c $(pkg-config --cflags --libs phased hiredis) -o redis_counter
 *   ./redis_counter localhost 6379 127.0.0.1:8080 */
#include <hiredis/async.h>
#include <phased/phased.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static ph_loop *loop;
static ph_http_server *server;
static ph_signal *stop_signal;
static redisAsyncContext *redis; /* NULL once the connection has ended */
static ph_watch *watch;
static unsigned wanted; /* the events that hiredis waits for */
static int redis_port, exit_status;

/* Once all three are closed, nothing keeps the loop alive. */
static void stop(void)
{
    ph_signal_stop(stop_signal);
    stop_signal = NULL;
    if (server)
        ph_http_close(server, NULL);
    server = NULL;
    redisAsyncContext *connection = redis;
    redis = NULL;
    if (connection)
        redisAsyncDisconnect(connection); /* after the replies that are still to come */
}

static void fail(const char *action, const char *reason)
{
    fprintf(stderr, "redis_counter: cannot %s: %s\n", action, reason);
    exit_status = 1;
    stop();
}

/* hiredis says which events it wants through these four, and that it is done through the fifth. */

static void want(unsigned events)
{
    wanted = events;
    int err = ph_watch_set(watch, events);
    if (err)
        fprintf(stderr, "redis_counter: cannot watch the socket: %s\n", strerror(-err));
}

static void add_read(void *arg)
{
    (void)arg;
    want(wanted | PH_READABLE);
}

static void del_read(void *arg)
{
    (void)arg;
    want(wanted & ~(unsigned)PH_READABLE);
}

static void add_write(void *arg)
{
    (void)arg;
    want(wanted | PH_WRITABLE);
}

static void del_write(void *arg)
{
    (void)arg;
    want(wanted & ~(unsigned)PH_WRITABLE);
}

static void clean_up(void *connection)
{
    const redisAsyncContext *ended = connection;
    ph_watch_stop(watch); /* before hiredis closes the socket */
    redis = NULL;
    if (ended->err)
        fail("talk to Redis", ended->errstr);
}

/* Either call may free the connection, so make only one. The other event comes again. */
static void on_ready(unsigned events, void *connection)
{
    if (events & PH_READABLE)
        redisAsyncHandleRead(connection);
    else
        redisAsyncHandleWrite(connection);
}

static void send_count(redisAsyncContext *connection, void *answer, void *request)
{
    (void)connection;
    const redisReply *reply = answer;
    char text[32];
    if (reply && reply->type == REDIS_REPLY_INTEGER)
        ph_respond(request, 200, "text/plain", text,
                   (size_t)snprintf(text, sizeof text, "%lld\n", reply->integer));
    else
        ph_respond(request, 502, NULL, NULL, 0);
}

static void count(ph_request *request, void *arg)
{
    (void)arg;
    const char *path = ph_request_path(request);
    if (!redis || redisAsyncCommand(redis, send_count, request, "INCR hits:%s", path) != REDIS_OK)
        ph_respond(request, 502, NULL, NULL, 0);
}

static void on_signal(const ph_signal_info *info, void *arg)
{
    (void)info, (void)arg;
    stop();
}

/* hiredis would look a name up by itself, but it would block the loop to do so. */
static void start(int err, const char *const *addresses, size_t found, void *listen_address)
{
    (void)found;
    if (err) {
        fail("find Redis", strerror(-err));
        return;
    }
    redisAsyncContext *made = redisAsyncConnect(addresses[0], redis_port);
    if (!made || made->err ||
        (err = ph_watch_start(loop, "redis", made->c.fd, 0, on_ready, made, &watch))) {
        fail("talk to Redis", err ? strerror(-err) : made ? made->errstr : "no memory");
        if (made)
            redisAsyncFree(made);
        return;
    }
    redis = made->ev.data = made;
    redis->ev.addRead = add_read;
    redis->ev.delRead = del_read;
    redis->ev.addWrite = add_write;
    redis->ev.delWrite = del_write;
    redis->ev.cleanup = clean_up;
    add_write(NULL); /* a socket becomes writable when it has connected, or failed to */

    err = ph_signal_start(loop, "stop", SIGTERM, on_signal, NULL, &stop_signal);
    if (!err)
        err = ph_http_listen(loop, "count", listen_address, count, NULL, &server);
    if (err)
        fail("serve", strerror(-err));
    else
        fprintf(stderr, "counting on port %u\n", ph_http_port(server));
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        fprintf(stderr, "usage: redis_counter REDIS-HOST REDIS-PORT ADDRESS\n");
        return 2;
    }
    signal(SIGPIPE, SIG_IGN); /* hiredis uses write(2) */
    redis_port = (int)strtol(argv[2], NULL, 10);
    int err = ph_loop_new(0, &loop);
    if (!err)
        err = ph_resolve(loop, "find redis", argv[1], 0, start, argv[3], NULL);
    if (!err)
        err = ph_loop_run(loop);
    if (err)
        fail("run", strerror(-err));
    ph_loop_free(loop);
    return exit_status;
}
