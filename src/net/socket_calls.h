/* Many non-blocking receives or sends for the price of one system call, where io_uring is allowed.
 * Every call completes at once, so libevent remains the only poller. */
#pragma once

#include <stdbool.h>
#include <sys/socket.h>

enum { SOCKET_CALLS_MAX = 64 };

struct socket_call {
    int fd;
    int flags;
    struct msghdr message;
    ssize_t result; /* bytes, or -errno */
};

/* All zeros is ready for use. */
struct socket_ring {
    struct io_uring *ring;
    bool unavailable;
};

enum socket_direction { SOCKET_RECEIVE, SOCKET_SEND };

void socket_calls_run(struct socket_ring *ring, enum socket_direction direction,
                      struct socket_call *calls, size_t count);
void socket_ring_free(struct socket_ring *ring);
/* Whether this process may use io_uring. It asks the kernel, from any thread. */
bool socket_calls_are_batched(void);
