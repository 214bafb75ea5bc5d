/* Server-sent events at /events, beside a folder of static files, over HTTPS on two threads.
 *
 *   cc events.c $(pkg-config --cflags --libs phased) -pthread -o events
 *   ./events 127.0.0.1:8443 fullchain.pem privkey.pem /srv/www
 *   curl -kN https://127.0.0.1:8443/events */
#include <phased/files.h>
#include <phased/phased.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { THREADS = 2, TICK_MS = 100 };

static struct worker {
    pthread_t thread;
    ph_loop *loop;
    ph_files *files;
    ph_http_server *server;
} workers[THREADS];

struct subscriber {
    struct worker *worker;
    ph_request *request;
    ph_timer *timer;
    unsigned sent;
};

static void check(int err, const char *what)
{
    if (err < 0) {
        fprintf(stderr, "events: %s: %s\n", what, strerror(-err));
        exit(1);
    }
}

/* The timer starts again only while the client keeps up, or else when it has caught up. */
static void next_event_soon(void *arg)
{
    struct subscriber *subscriber = arg;
    ph_timer_refresh(subscriber->timer);
}

static void send_event(void *arg)
{
    struct subscriber *subscriber = arg;
    char peer[PH_PEER_SIZE];
    char event[128];
    int length = snprintf(event, sizeof event, "id: %u\ndata: hello %s from thread %d\n\n",
                          ++subscriber->sent, ph_request_peer(subscriber->request, peer),
                          (int)(subscriber->worker - workers));
    if (ph_response_write(subscriber->request, event, (size_t)length) == 0)
        next_event_soon(subscriber);
}

static void unsubscribe(void *arg)
{
    struct subscriber *subscriber = arg;
    ph_timer_clear(subscriber->timer);
    ph_timer_release(subscriber->timer);
    ph_response_end(subscriber->request);
    fprintf(stderr, "a client left after %u events\n", subscriber->sent);
    free(subscriber);
}

static void subscribe(ph_request *request, struct worker *worker)
{
    struct subscriber *subscriber = calloc(1, sizeof *subscriber);
    if (!subscriber || ph_set_timeout(worker->loop, "send event", TICK_MS, send_event, subscriber,
                                      &subscriber->timer)) {
        free(subscriber);
        ph_respond(request, 503, NULL, NULL, 0);
        return;
    }
    subscriber->worker = worker;
    subscriber->request = request;
    if (ph_request_on_abort(request, unsubscribe, subscriber) ||
        ph_response_on_drain(request, next_event_soon, subscriber) ||
        ph_response_header(request, "Cache-Control", "no-store") ||
        ph_response_start(request, 200, "text/event-stream"))
        unsubscribe(subscriber);
}

static void handle(ph_request *request, void *arg)
{
    struct worker *worker = arg;
    if (strcmp(ph_request_path(request), "/events") == 0)
        subscribe(request, worker);
    else
        ph_serve_files(request, worker->files);
}

static void free_files(void *arg)
{
    ph_files_free(((struct worker *)arg)->files);
}

static void stop_worker(void *arg)
{
    struct worker *worker = arg;
    ph_http_close(worker->server, free_files);
    ph_http_close_connections(worker->server); /* an event stream never ends by itself */
}

static void stop(const ph_signal_info *info, void *arg)
{
    (void)info;
    ph_signal_stop(*(ph_signal **)arg);
    for (int i = 0; i < THREADS; i++)
        check(ph_loop_post(workers[i].loop, "stop", stop_worker, &workers[i]), "stop");
}

static void *run(void *arg)
{
    check(ph_loop_run(((struct worker *)arg)->loop), "run");
    return NULL;
}

int main(int argc, char **argv)
{
    if (argc != 5) {
        fprintf(stderr, "usage: events ADDRESS CERTIFICATE KEY FOLDER\n");
        return 2;
    }
    ph_http_options options = {.size = sizeof options};
    ph_certificate certificate = {argv[2], argv[3]};
    char message[256];
    if (ph_tls_load(&certificate, 1, &options.tls, message, sizeof message)) {
        fprintf(stderr, "events: %s\n", message);
        return 1;
    }
    check(ph_listener_new(&options.listener), "listen");
    check(ph_listener_bind(options.listener, argv[1], PH_LISTEN_TLS), argv[1]);
    for (struct worker *worker = workers; worker < workers + THREADS; worker++) {
        check(ph_loop_new(0, &worker->loop), "loop");
        check(ph_files_new(worker->loop, argv[4], NULL, &worker->files), argv[4]);
        check(ph_http_open(worker->loop, "request", &options, handle, worker, &worker->server),
              "serve");
    }
    ph_signal *interrupt;
    check(ph_signal_start(workers[0].loop, "stop", SIGINT, stop, &interrupt, &interrupt), "signal");

    fprintf(stderr, "serving on port %u\n", ph_listener_port(options.listener));
    for (int i = 0; i < THREADS; i++)
        check(-pthread_create(&workers[i].thread, NULL, run, &workers[i]), "thread");
    for (int i = 0; i < THREADS; i++)
        pthread_join(workers[i].thread, NULL);
    for (int i = 0; i < THREADS; i++)
        ph_loop_free(workers[i].loop);
    ph_listener_close(options.listener);
    ph_tls_release(options.tls);
    return 0;
}
