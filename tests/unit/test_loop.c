/* The loop through its public API. Node's finer ordering is covered by tests/ordering. */
#include "loop/task.h"
#include "loop_fixture.h"

#include <errno.h>
#include <fcntl.h>
#include <phased/file.h>
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cmocka.h>

static void note_phase(void *arg)
{
    (void)arg;
    buffer_printf(&seen, "%s ", ph_phase_name(ph_loop_phase(loop)));
}

static void note_and_queue_ticks(void *arg)
{
    note_phase(arg);
    assert_int_equal(ph_queue_microtask(loop, "microtask", note_phase, NULL), 0);
    assert_int_equal(ph_next_tick(loop, "tick", note_phase, NULL), 0);
}

static void note_and_close(void *hook)
{
    note_phase(NULL);
    ph_hook_close(*(ph_hook **)hook, note_phase);
    ph_hook_close(*(ph_hook **)hook, note_phase);
}

static void phases_run_in_order_with_a_drain_after_each_callback(void **state)
{
    (void)state;
    ph_hook *idle;
    ph_hook *prepare;
    assert_int_equal(ph_set_immediate(loop, "check", note_and_queue_ticks, NULL, NULL), 0);
    assert_int_equal(ph_loop_post(loop, "poll", note_and_queue_ticks, NULL), 0);
    assert_int_equal(
        ph_hook_start(loop, PH_PHASE_PREPARE, "prepare", note_and_close, &prepare, &prepare), 0);
    assert_int_equal(ph_hook_start(loop, PH_PHASE_IDLE, "idle", note_and_close, &idle, &idle), 0);
    assert_int_equal(ph_queue_pending(loop, "pending", note_phase, NULL), 0);
    assert_int_equal(ph_set_timeout(loop, "timer", 0, note_phase, NULL, NULL), 0);
    usleep(2000);
    assert_int_equal(ph_loop_run(loop), 0);
    assert_string_equal(seen.data, "timers pending idle prepare poll next_tick microtask "
                                   "check next_tick microtask close close ");
    assert_int_equal(ph_loop_iteration(loop), 1);
}

static void a_wait_for_a_timer_is_one_iteration(void **state)
{
    (void)state;
    assert_int_equal(ph_set_timeout(loop, "timer", 60, note_phase, NULL, NULL), 0);
    assert_int_equal(ph_loop_run(loop), 0);
    assert_string_equal(seen.data, "timers ");
    assert_int_equal(ph_loop_iteration(loop), 1);
}

static void unreferenced_handles_do_not_keep_the_loop_alive(void **state)
{
    (void)state;
    ph_timer *timer;
    ph_immediate *immediate;
    ph_hook *hook;
    assert_int_equal(ph_set_interval(loop, "timer", 100000, note_phase, NULL, &timer), 0);
    assert_int_equal(ph_set_immediate(loop, "check", note_phase, NULL, &immediate), 0);
    assert_int_equal(ph_hook_start(loop, PH_PHASE_PREPARE, "hook", note_phase, NULL, &hook), 0);
    ph_timer_unref(timer);
    ph_immediate_unref(immediate);
    ph_hook_unref(hook);
    assert_int_equal(ph_loop_run(loop), 0);
    assert_int_equal(seen.length, 0);

    ph_immediate_ref(immediate);
    assert_int_equal(ph_loop_run(loop), 0);
    assert_string_equal(seen.data, "prepare check ");
}

static void wait_for(void *semaphore)
{
    sem_wait(semaphore);
}

static void run_again_then_stop(void *arg)
{
    *(int *)arg = ph_loop_run(loop);
    ph_loop_stop(loop);
}

static void misuse_is_refused_and_free_drops_what_is_queued(void **state)
{
    (void)state;
    ph_hook *hook;
    int nested = 0;
    sem_t open_gate;
    sem_init(&open_gate, 0, 1);
    assert_int_equal(ph_hook_start(loop, PH_PHASE_POLL, "hook", note_phase, NULL, &hook), -EINVAL);
    assert_null(ph_phase_name(PH_PHASE_MICROTASK + 1));
    assert_int_equal(ph_set_interval(loop, "stop", 1, run_again_then_stop, &nested, NULL), 0);
    assert_int_equal(ph_loop_run(loop), 0);
    assert_int_equal(nested, -EBUSY);

    assert_int_equal(ph_next_tick(loop, "tick", note_phase, NULL), 0);
    assert_int_equal(ph_loop_post(loop, "post", note_phase, NULL), 0);
    assert_int_equal(ph_set_immediate(loop, "check", note_phase, NULL, NULL), 0);
    assert_int_equal(ph_queue_work(loop, "work", wait_for, note_phase, &open_gate), 0);
    assert_int_equal(ph_read_file(loop, "read", "/proc/self/stat", 4096, NULL, NULL), 0);
    ph_loop_free(loop);
    loop = NULL;
    assert_int_equal(seen.length, 0);
}

static void a_lack_of_descriptors_is_an_error_and_not_an_exit(void **state)
{
    (void)state;
    struct rlimit saved;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &saved), 0);
    ph_loop *other = NULL;
    for (rlim_t limit = 3; !other; limit++) {
        assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit, saved.rlim_max}), 0);
        int err = ph_loop_new(0, &other);
        assert_int_equal(setrlimit(RLIMIT_NOFILE, &saved), 0);
        assert_int_equal(err, other ? 0 : -EMFILE);
    }
    ph_loop_free(other);
}

enum { POSTS = 2000 };
static int posts_seen;
static int post_numbers[POSTS];

static void take_post(void *number)
{
    assert_ptr_equal(number, &post_numbers[posts_seen]);
    if (++posts_seen == POSTS)
        ph_loop_unref(loop);
}

static void *post_all(void *arg)
{
    for (int i = 0; i < POSTS; i++)
        assert_int_equal(ph_loop_post(loop, "post", take_post, &post_numbers[i]), 0);
    return arg;
}

static void posts_from_another_thread_arrive_in_order(void **state)
{
    (void)state;
    pthread_t thread;
    ph_loop_ref(loop);
    assert_int_equal(pthread_create(&thread, NULL, post_all, NULL), 0);
    assert_int_equal(ph_loop_run(loop), 0);
    pthread_join(thread, NULL);
    assert_int_equal(posts_seen, POSTS);
}

static _Thread_local sem_t *about_to_wake;
static bool woke_a_closed_descriptor;

/* Takes the place of libc's, and plays a thread that loses its CPU between a post and its end. */
int eventfd_write(int fd, eventfd_t value)
{
    if (about_to_wake) {
        sem_post(about_to_wake);
        usleep(100000);
        woke_a_closed_descriptor = fcntl(fd, F_GETFD) < 0;
    }
    return write(fd, &value, sizeof value) < 0 ? -1 : 0;
}

static void *post_slowly(void *semaphore)
{
    about_to_wake = semaphore;
    assert_int_equal(ph_loop_post(loop, "post", note_phase, NULL), 0);
    return NULL;
}

static void a_loop_is_freed_only_once_its_last_poster_has_let_go(void **state)
{
    (void)state;
    pthread_t thread;
    sem_t posted;
    sem_init(&posted, 0, 0);
    assert_int_equal(pthread_create(&thread, NULL, post_slowly, &posted), 0);
    sem_wait(&posted);
    ph_loop_free(loop);
    pthread_join(thread, NULL);
    loop = NULL;
    assert_false(woke_a_closed_descriptor);
}

static void must_not_work(struct job *job)
{
    (void)job;
    fail();
}

static void a_job_can_be_cancelled_until_it_starts(void **state)
{
    (void)state;
    sem_t gate;
    struct job job;
    sem_init(&gate, 0, 0);
    assert_int_equal(ph_queue_work(loop, "first", wait_for, note_phase, &gate), 0);
    assert_int_equal(job_submit(loop, &job, "second", must_not_work, NULL), 0);
    assert_int_equal(pool_backlog(loop), 1);
    assert_true(job_cancel(loop, &job));
    assert_int_equal(pool_backlog(loop), 0);
    sem_post(&gate);
    assert_int_equal(ph_loop_run(loop), 0);
    assert_string_equal(seen.data, "poll ");
}

static void meet(void *barrier)
{
    pthread_barrier_wait(barrier);
}

/* The first round starts the threads. The later ones must wake them all, or never end. */
static void a_burst_of_jobs_gets_every_thread(void **state)
{
    (void)state;
    enum { THREADS = 8 };
    ph_loop *wide;
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, THREADS);
    assert_int_equal(ph_loop_new(THREADS, &wide), 0);
    for (int round = 0; round < 100; round++) {
        for (int i = 0; i < THREADS; i++)
            assert_int_equal(ph_queue_work(wide, "meet", meet, NULL, &barrier), 0);
        assert_int_equal(ph_loop_run(wide), 0);
    }
    ph_loop_free(wide);
    pthread_barrier_destroy(&barrier);
}

#define LOOP_TEST(test) cmocka_unit_test_setup_teardown(test, make_loop, free_loop)

int main(void)
{
    const struct CMUnitTest tests[] = {
        LOOP_TEST(phases_run_in_order_with_a_drain_after_each_callback),
        LOOP_TEST(a_wait_for_a_timer_is_one_iteration),
        LOOP_TEST(unreferenced_handles_do_not_keep_the_loop_alive),
        LOOP_TEST(misuse_is_refused_and_free_drops_what_is_queued),
        LOOP_TEST(a_lack_of_descriptors_is_an_error_and_not_an_exit),
        LOOP_TEST(posts_from_another_thread_arrive_in_order),
        LOOP_TEST(a_loop_is_freed_only_once_its_last_poster_has_let_go),
        LOOP_TEST(a_job_can_be_cancelled_until_it_starts),
        cmocka_unit_test(a_burst_of_jobs_gets_every_thread),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
