/* usage: phased ADDRESS. The same service as node.js, on libphased. */
#include <phased/phased.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void handle(ph_request *request, void *arg)
{
    (void)arg;
    char text[256];
    if (strcmp(ph_request_path(request), "/stream") != 0) {
        const char *host = ph_request_header(request, "Host");
        int length = snprintf(text, sizeof text, "{\"hello\":\"%.64s\"}", host ? host : "");
        ph_respond(request, 200, "application/json", text, (size_t)length);
        return;
    }
    ph_response_start(request, 200, "text/event-stream");
    long events = strtol(ph_request_query(request), NULL, 10);
    for (long n = 0; n < events; n++)
        ph_response_write(request, text, (size_t)snprintf(text, sizeof text, "data: %ld\n\n", n));
    ph_response_end(request);
}

int main(int argc, char **argv)
{
    ph_loop *loop;
    ph_http_server *server;
    if (argc != 2 || ph_loop_new(0, &loop) != 0)
        return 1;
    return ph_http_listen(loop, "http", argv[1], handle, NULL, &server) || ph_loop_run(loop);
}
