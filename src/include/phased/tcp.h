/* Stream sockets, with Node's order of events. The conventions of loop.h apply. */
#ifndef PHASED_TCP_H
#define PHASED_TCP_H

#include <phased/loop.h>

typedef struct ph_tcp ph_tcp;
typedef struct ph_tcp_server ph_tcp_server;

/* Any of these may be NULL. The structure is not copied: make it static. */
typedef struct ph_tcp_events {
    /* Poll. The socket was accepted, or has connected. */
    void (*connected)(ph_tcp *tcp, void *arg);
    /* Poll. The bytes are valid during the call. */
    void (*data)(ph_tcp *tcp, const char *bytes, size_t length, void *arg);
    /* Pending. Writes had to wait, and the kernel has now taken them all. */
    void (*drained)(ph_tcp *tcp, void *arg);
    /* Poll. The peer sends no more; call ph_tcp_end once you are done too. If this is NULL, that
     * call is made for you. */
    void (*ended)(ph_tcp *tcp, void *arg);
    /* Close. Always the last event; the socket is freed after it. `error` is 0, or the negative
     * errno that closed it, such as -ECONNREFUSED or -ECONNRESET. */
    void (*closed)(ph_tcp *tcp, int error, void *arg);
} ph_tcp_events;

/* Listen on "127.0.0.1:8080", "[::1]:8080" or "unix:PATH"; port 0 picks a free one. Each accepted
 * socket starts with this name, these events and this arg.
 * Thread:    the loop's.
 * Ownership: the server lives, and keeps the loop alive, until ph_tcp_server_close.
 * Errors:    -EINVAL for a bad address; -ENOMEM; those of bind(2), such as -EADDRINUSE. */
PH_API int ph_tcp_listen(ph_loop *loop, const char *name, const char *address,
                         const ph_tcp_events *events, void *arg, ph_tcp_server **server);

/* The port that the server listens on.
 * Thread: the loop's. Ownership: unchanged. Errors: 0 for a unix socket. */
PH_API uint16_t ph_tcp_server_port(const ph_tcp_server *server);

/* Stop listening. Once no accepted socket is left open, on_close(arg), if not NULL, runs as a tick:
 * as in Node, that is before the `closed` event of the last one.
 * Thread: the loop's. Ownership: the server is invalid after that tick. Errors: none. */
PH_API void ph_tcp_server_close(ph_tcp_server *server, ph_fn *on_close);

/* Connect, from the next tick, to an address written as for ph_tcp_listen. Names other than
 * "localhost" are not looked up.
 * Thread:    the loop's.
 * Ownership: the socket lives, and keeps the loop alive, until its `closed` event. `tcp` may be
 *            NULL.
 * Errors:    -EINVAL for a bad address; -ENOMEM. A failure to connect arrives through `closed`. */
PH_API int ph_tcp_connect(ph_loop *loop, const char *name, const char *address,
                          const ph_tcp_events *events, void *arg, ph_tcp **tcp);

/* Replace the socket's events and arg, such as to give an accepted socket state of its own.
 * Thread: the loop's. Ownership: arg must live until `closed`. Errors: none. */
PH_API void ph_tcp_set_events(ph_tcp *tcp, const ph_tcp_events *events, void *arg);

/* Send bytes: at once if the kernel takes them, otherwise when connected or when there is room.
 * Nothing bounds what waits: while ph_tcp_unsent is not 0, hold back until `drained`.
 * Thread:    the loop's.
 * Ownership: the bytes are copied.
 * Errors:    -EPIPE after ph_tcp_end, ph_tcp_destroy or a failure. If this write fails, for want
 *            of memory too, its error is returned and the socket closes. */
PH_API int ph_tcp_write(ph_tcp *tcp, const void *bytes, size_t length);

/* Bytes written that the kernel has yet to take.
 * Thread: the loop's. Ownership: unchanged. Errors: none. */
PH_API size_t ph_tcp_unsent(const ph_tcp *tcp);

/* Stop and restart reading, and with it the `data` and `ended` events.
 * Thread: the loop's. Ownership: unchanged. Errors: none. */
PH_API void ph_tcp_pause(ph_tcp *tcp);
PH_API void ph_tcp_resume(ph_tcp *tcp);

/* ph_tcp_end sends a FIN after what was written; the socket closes when the peer has ended too.
 * ph_tcp_destroy closes it now, and drops what is unsent. Both are harmless when repeated.
 * Thread: the loop's. Ownership: the socket is valid until `closed`. Errors: none. */
PH_API void ph_tcp_end(ph_tcp *tcp);
PH_API void ph_tcp_destroy(ph_tcp *tcp);

#endif
