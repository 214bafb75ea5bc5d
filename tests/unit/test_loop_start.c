/* Making a loop when descriptors run out, at each step of the way. */
#include <errno.h>
#include <phased/loop.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cmocka.h>

static struct rlimit usual;
static enum { NEVER, BEFORE_EPOLL, AFTER_EPOLL } rival_strikes;

static void limit_descriptors(rlim_t limit)
{
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit, usual.rlim_max}), 0);
}

static int lowest_free_descriptor(void)
{
    int fd = dup(STDERR_FILENO);
    close(fd);
    return fd;
}

/* Takes the place of libc's for libevent, and plays a thread that takes every descriptor left. */
__attribute__((visibility("default"))) int epoll_create1(int flags)
{
    if (rival_strikes == BEFORE_EPOLL)
        limit_descriptors(0);
    int fd = (int)syscall(SYS_epoll_create1, flags);
    if (rival_strikes == AFTER_EPOLL)
        limit_descriptors(0);
    return fd;
}

/* The sanitizer is not to report the base that libevent was making. */
__attribute__((visibility("default"))) const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void)
{
    return "leak:libevent\n";
}

static void a_full_table_is_an_error_that_leaves_nothing_open(void **state)
{
    (void)state;
    int lowest = lowest_free_descriptor();
    ph_loop *loop;
    int err = -EMFILE;
    for (int room = 0; err; room++) {
        assert_int_equal(err, -EMFILE);
        assert_int_equal(lowest_free_descriptor(), lowest);
        limit_descriptors(lowest + room);
        err = ph_loop_new(1, &loop);
        limit_descriptors(usual.rlim_cur);
    }
    ph_loop_free(loop);
}

static void another_thread_may_take_the_last_descriptor_at_any_time(void **state)
{
    (void)state;
    ph_loop *loop;
    for (rival_strikes = BEFORE_EPOLL; rival_strikes <= AFTER_EPOLL; rival_strikes++) {
        int err = ph_loop_new(1, &loop);
        limit_descriptors(usual.rlim_cur);
        assert_int_equal(err, -EMFILE);
    }
    rival_strikes = NEVER;
    assert_int_equal(ph_loop_new(1, &loop), 0);
    assert_int_equal(ph_loop_run(loop), 0);
    ph_loop_free(loop);
}

int main(void)
{
    getrlimit(RLIMIT_NOFILE, &usual);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_full_table_is_an_error_that_leaves_nothing_open),
        cmocka_unit_test(another_thread_may_take_the_last_descriptor_at_any_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
