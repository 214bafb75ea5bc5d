#include "net/socket_calls.h"

#include <errno.h>
#include <liburing.h>
#include <stdlib.h>

/* Fewer calls than this are cheaper made directly. */
enum { BATCH_LEAST = 3 };

static bool ring_ready(struct socket_ring *ring)
{
    if (ring->ring || ring->unavailable)
        return !ring->unavailable;
    ring->ring = malloc(sizeof *ring->ring);
    if (!ring->ring)
        return false;
    int err = io_uring_queue_init(SOCKET_CALLS_MAX, ring->ring, IORING_SETUP_SUBMIT_ALL);
    if (err) {
        free(ring->ring);
        *ring = (struct socket_ring){.unavailable = err != -EMFILE && err != -ENFILE};
    }
    return !err;
}

void socket_ring_free(struct socket_ring *ring)
{
    if (ring->ring)
        io_uring_queue_exit(ring->ring);
    free(ring->ring);
    *ring = (struct socket_ring){.unavailable = true};
}

bool socket_calls_are_batched(void)
{
    struct socket_ring ring = {0};
    bool ready = ring_ready(&ring);
    socket_ring_free(&ring);
    return ready;
}

static void prepare(struct io_uring_sqe *entry, enum socket_direction direction,
                    struct socket_call *call)
{
    const struct iovec *first = call->message.msg_iov;
    int flags = call->flags | MSG_DONTWAIT;
    if (direction == SOCKET_RECEIVE && !call->message.msg_control)
        io_uring_prep_recv(entry, call->fd, first->iov_base, first->iov_len, flags);
    else if (direction == SOCKET_RECEIVE)
        io_uring_prep_recvmsg(entry, call->fd, &call->message, (unsigned)flags);
    else if (call->message.msg_iovlen == 1)
        io_uring_prep_send(entry, call->fd, first->iov_base, first->iov_len, flags);
    else
        io_uring_prep_sendmsg(entry, call->fd, &call->message, (unsigned)flags);
    io_uring_sqe_set_data(entry, call);
    call->result = -EIO; /* if its completion is lost, nobody knows what became of the bytes */
}

/* Returns how many of the calls were made. */
static size_t run_on_ring(struct socket_ring *ring, enum socket_direction direction,
                          struct socket_call *calls, size_t count)
{
    for (size_t i = 0; i < count; i++)
        prepare(io_uring_get_sqe(ring->ring), direction, &calls[i]);
    int submitted = io_uring_submit(ring->ring);
    size_t made = submitted > 0 ? (size_t)submitted : 0;
    size_t reaped = 0;
    while (reaped < made) {
        struct io_uring_cqe *completion;
        int err = io_uring_wait_cqe(ring->ring, &completion);
        if (err == -EINTR)
            continue;
        if (err)
            break;
        ((struct socket_call *)io_uring_cqe_get_data(completion))->result = completion->res;
        io_uring_cqe_seen(ring->ring, completion);
        reaped++;
    }
    if (reaped < count) /* the only way to take back entries; later calls are made directly */
        socket_ring_free(ring);
    return made;
}

static void run_directly(enum socket_direction direction, struct socket_call *call)
{
    const struct iovec *first = call->message.msg_iov;
    if (direction == SOCKET_RECEIVE)
        call->result = recvmsg(call->fd, &call->message, call->flags);
    else if (call->message.msg_iovlen == 1)
        call->result = send(call->fd, first->iov_base, first->iov_len, call->flags);
    else
        call->result = sendmsg(call->fd, &call->message, call->flags);
    if (call->result < 0)
        call->result = -errno;
}

void socket_calls_run(struct socket_ring *ring, enum socket_direction direction,
                      struct socket_call *calls, size_t count)
{
    size_t made = 0;
    if (count >= BATCH_LEAST && ring_ready(ring))
        made = run_on_ring(ring, direction, calls, count);
    for (; made < count; made++)
        run_directly(direction, &calls[made]);
}
