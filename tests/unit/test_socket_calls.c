/* Batched socket calls when the ring goes wrong. */
#include "net/socket_calls.h"

#include <errno.h>
#include <liburing.h>
#include <setjmp.h>
#include <stdarg.h>
#include <unistd.h>

#include <cmocka.h>

enum { CALLS = 4 };

/* Takes the place of liburing's own, which waits for a completion. */
int __io_uring_get_cqe(struct io_uring *ring, struct io_uring_cqe **cqe_ptr,
                       unsigned submit, /* NOLINT */
                       unsigned wait_nr, sigset_t *sigmask)
{
    (void)ring, (void)cqe_ptr, (void)submit, (void)wait_nr, (void)sigmask;
    return -EBADR;
}

static void send_batch(struct socket_ring *ring, int fd, struct socket_call calls[CALLS])
{
    static struct iovec vector = {"x", 1};
    for (int i = 0; i < CALLS; i++)
        calls[i] = (struct socket_call){.fd = fd, .message = {.msg_iov = &vector, .msg_iovlen = 1}};
    socket_calls_run(ring, SOCKET_SEND, calls, CALLS);
}

static void test_a_lasting_error_fails_its_batch_and_no_later_one(void **state)
{
    (void)state;
    if (!socket_calls_are_batched())
        skip();
    int fds[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds), 0);
    struct socket_ring ring = {0};
    struct socket_call calls[CALLS];
    send_batch(&ring, fds[0], calls);
    assert_int_equal(calls[CALLS - 1].result, 1);

    /* liburing now finds no completions, and so asks the kernel for them. */
    ring.ring->cq.ktail = ring.ring->cq.khead;
    alarm(30); /* ends a test that spins */
    send_batch(&ring, fds[0], calls);
    assert_int_equal(calls[CALLS - 1].result, -EIO);

    send_batch(&ring, fds[0], calls);
    assert_int_equal(calls[CALLS - 1].result, 1);
    socket_ring_free(&ring);
    close(fds[0]);
    close(fds[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_lasting_error_fails_its_batch_and_no_later_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
