/* Listening sockets, and accepting from them within a budget per turn. */
#pragma once

#include "loop/task.h"
#include "net/address.h"
#include "net/listen_queue.h"

/* Returns a bound, listening, prepared descriptor, or -errno. Replaces a dead unix socket file. */
int listen_on(const struct address *address, struct error *error);
/* The same for an address as users write it. */
int listen_on_text(const char *text, struct error *error);
/* Fails as listen_on would, but takes no client. An address in use passes: a running daemon may
 * have it. */
int listen_check(const struct address *address, struct error *error);
/* Sets on an inherited socket the options that connections inherit. Returns 0 or -errno. */
int listen_prepare(int fd);

struct listener;

struct listener_ops {
    /* Takes over `fd`, which is non-blocking. */
    void (*accepted)(struct listener *listener, int fd, const struct peer *peer);
    /* Optional. Descriptors or memory ran out: return true if some were freed. Otherwise the
     * listener pauses, and retries on a timer. */
    bool (*make_room)(struct listener *listener);
};

struct listener {
    struct watcher watcher;
    const struct listener_ops *ops;
    struct listed_socket listed;
    ph_timer *retry;
    int fd;
    unsigned budget; /* accepts per turn; may be changed after listener_start */
};

/* Keeps the loop alive until listener_stop. `fd` stays the caller's, and several loops may share
 * it. Returns 0 or -errno. */
int listener_start(struct listener *listener, ph_loop *loop, const char *name, int fd,
                   const struct listener_ops *ops);
/* Harmless when repeated. Outside the listener's own callbacks, it may then be freed at once. */
void listener_stop(struct listener *listener);
