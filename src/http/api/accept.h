/* How a server gets its connections from a ph_listener. For the server's thread. */
#pragma once

#include "http/server.h"
#include "net/listener.h"

/* What a server keeps while it is on a listener. */
struct member {
    struct http_acceptor acceptor;
    ph_http_server *server;
    ph_listener *listener;
    bool owns_listener;
    ph_fn *on_close;

    int first_reserved_fd;
    bool (*release_descriptors)(void *arg);
    struct intake *intakes; /* one for each socket, while it accepts */
    size_t next_candidate;

    /* Tasks that other threads have posted to it. It cannot close before they have run. */
    atomic_size_t incoming;
    struct task review;
    bool review_posted; /* under the listener's lock */
    bool leaving;
    bool refuses; /* it is leaving and has cut its connections, so those on their way go too */
};

/* Makes the server the listener's newest member, until ph_http_close. Returns 0 or -errno. */
int member_join(ph_http_server *server, ph_listener *listener, struct member **member);
/* NULL once the server is closing. */
struct member *member_of(const ph_http_server *server);
bool listener_has_tls(const ph_listener *listener);
