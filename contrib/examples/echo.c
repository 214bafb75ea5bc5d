/* An echo server that reads no faster than its client does.
 *
 *   cc echo.c $(pkg-config --cflags --libs phased) -o echo && ./echo 127.0.0.1:7000 */
#include <phased/phased.h>
#include <stdio.h>
#include <string.h>

static void echo(ph_tcp *tcp, const char *bytes, size_t length, void *arg)
{
    (void)arg;
    ph_tcp_write(tcp, bytes, length); /* a failure closes the socket */
    if (ph_tcp_unsent(tcp) > 0)
        ph_tcp_pause(tcp);
}

static void read_on(ph_tcp *tcp, void *arg)
{
    (void)arg;
    ph_tcp_resume(tcp);
}

int main(int argc, char **argv)
{
    static const ph_tcp_events events = {.data = echo, .drained = read_on};
    const char *address = argc > 1 ? argv[1] : "127.0.0.1:7000";
    ph_loop *loop = NULL;
    ph_tcp_server *server = NULL;
    int err = ph_loop_new(0, &loop);
    if (!err)
        err = ph_tcp_listen(loop, "echo", address, &events, NULL, &server);
    if (!err) {
        fprintf(stderr, "echoing on port %u\n", ph_tcp_server_port(server));
        err = ph_loop_run(loop);
    }
    if (err)
        fprintf(stderr, "echo: %s\n", strerror(-err));
    ph_loop_free(loop);
    return err ? 1 : 0;
}
