/* Stacks of a real loop that computes, sleeps or is idle. */
#include "base/thread.h"
#include "base/whole_file.h"
#include "loop/meter/read.h"
#include "loop/task.h"
#include "loop_fixture.h"
#include "observe/stacks/stacks.h"

#include <errno.h>
#include <glob.h>
#include <poll.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cmocka.h>

static struct stacks *stacks;
static pthread_t loop_thread;
static atomic_bool released;
static int release_pipe[2];
static atomic_int interruptions;

static void *run_loop(void *arg)
{
    ph_loop_run(arg);
    return NULL;
}

/* The loop's thread starts with every signal blocked, as the daemon's workers do. */
static int set_up(void **state)
{
    released = false;
    if (make_loop(state) || pipe(release_pipe))
        return -1;
    ph_loop_ref(loop);
    return thread_start(&loop_thread, "loop", run_loop, loop) || stacks_start(&loop, 1, &stacks);
}

static void stop_loop(void *arg)
{
    ph_loop_unref(arg);
}

static int tear_down(void **state)
{
    released = true;
    close(release_pipe[1]);
    ph_loop_post(loop, "stop", stop_loop, loop);
    pthread_join(loop_thread, NULL);
    stacks_stop(stacks);
    close(release_pipe[0]);
    return free_loop(state);
}

static struct stack await_stack(ph_fn *stall, unsigned samples)
{
    uint64_t from = clock_now();
    assert_int_equal(ph_loop_post(loop, "stall", stall, NULL), 0);
    struct stack stack;
    while (!stacks_find(stacks, 0, from, UINT64_MAX, &stack) || stack.samples < samples) {
        assert_true(clock_now() - from < 60 * NS_PER_S);
        usleep(10000);
    }
    assert_false(stacks_find(stacks, 0, 0, from, &(struct stack){0}));
    return stack;
}

static size_t depth_of(const struct stack *stack, const char *function)
{
    for (size_t i = 0; i < stack->depth; i++)
        if (strcmp(stack->frames[i], function) == 0)
            return i;
    for (size_t i = 0; i < stack->depth; i++)
        print_error("%s\n", stack->frames[i]);
    fail_msg("no %s in the stack", function);
    return 0;
}

__attribute__((noinline)) static void spin_until_released(void)
{
    while (!atomic_load_explicit(&released, memory_order_relaxed))
        continue;
}

static void compute(void *arg)
{
    (void)arg;
    spin_until_released();
    released = true;
}

static void a_thread_that_computes_is_sampled_while_it_does(void **state)
{
    (void)state;
    struct stack stack = await_stack(compute, 3);
    assert_string_equal(stack.syscall, "");
    assert_int_equal(depth_of(&stack, "compute"), depth_of(&stack, "spin_until_released") + 1);
    assert_true(depth_of(&stack, "run_loop") > depth_of(&stack, "compute"));
}

/* An array of variable length makes it keep a frame pointer, as all do without optimisation. */
__attribute__((noinline)) static void wait_on_pipe(size_t count)
{
    struct pollfd watched[count];
    watched[0] = (struct pollfd){.fd = release_pipe[0]};
    while (poll(watched, count, -1) < 0)
        interruptions++;
}

static void wait_for_release(void *arg)
{
    (void)arg;
    volatile size_t one = 1;
    wait_on_pipe(one);
    released = true;
}

static void a_thread_that_sleeps_gives_its_call_and_sleeps_on(void **state)
{
    (void)state;
    struct stack stack = await_stack(wait_for_release, 3);
    assert_non_null(strstr(stack.syscall, "poll"));
#ifdef __x86_64__
    assert_int_equal(depth_of(&stack, "wait_for_release"), depth_of(&stack, "wait_on_pipe") + 1);
    assert_true(depth_of(&stack, "run_loop") > depth_of(&stack, "wait_for_release"));
#endif
    assert_int_equal(interruptions, 0);
}

static void compute_and_nap(void *arg)
{
    (void)arg;
    while (!released) {
        for (uint64_t end = clock_now() + 300 * NS_PER_US; clock_now() < end;)
            continue;
        interruptions += usleep(100) < 0;
    }
}

static void sampling_cuts_no_sleep_short(void **state)
{
    (void)state;
    await_stack(compute_and_nap, 10);
    assert_int_equal(interruptions, 0);
}

static void without_the_right_to_look_the_kernel_function_is_given(void **state)
{
    (void)state;
    uid_t own = geteuid();
    prctl(PR_SET_DUMPABLE, 0);
    assert_true(own != 0 || seteuid(65534) == 0);
    struct stack stack = await_stack(wait_for_release, 1);
    assert_int_equal(seteuid(own), 0);
    prctl(PR_SET_DUMPABLE, 1);
    interruptions = 0; /* by seteuid's own signal */
    assert_memory_equal(stack.syscall, "kernel:", strlen("kernel:"));
    assert_int_equal(stack.depth, 0);
}

/* The times that the loop and the sampler have been given a CPU. */
static uint64_t others_wake_ups(void)
{
    uint64_t sum = 0;
    glob_t threads;
    assert_int_equal(glob("/proc/self/task/*/comm", 0, NULL, &threads), 0);
    for (size_t i = 0; i < threads.gl_pathc; i++) {
        struct buffer name = {0};
        struct buffer times = {0};
        char path[64];
        snprintf(path, sizeof path, "%.*sschedstat", (int)strlen(threads.gl_pathv[i]) - 4,
                 threads.gl_pathv[i]);
        assert_int_equal(read_whole_file(threads.gl_pathv[i], 64, &name), 0);
        assert_int_equal(read_whole_file(path, 128, &times), 0);
        if (strcmp(name.data, "loop\n") == 0 || strcmp(name.data, "phased stacks\n") == 0)
            sum += strtoull(strrchr(times.data, ' '), NULL, 10);
        buffer_free(&name);
        buffer_free(&times);
    }
    globfree(&threads);
    return sum;
}

static void all_sleep_while_the_loop_is_idle_yet_the_next_stall_is_seen(void **state)
{
    (void)state;
    uint64_t before;
    int tries = 0;
    do {
        assert_true(++tries < 100);
        before = others_wake_ups();
        usleep(300000);
    } while (before == 0 || others_wake_ups() != before);
    struct stack stack = await_stack(compute, 1);
    assert_true(depth_of(&stack, "compute") > 0);
}

static void on_signal(int number)
{
    (void)number;
}

static void a_handler_of_the_program_is_left_alone(void **state)
{
    (void)state;
    struct stacks *refused;
    assert_ptr_equal(signal(SIGURG, on_signal), SIG_DFL);
    assert_int_equal(stacks_start(&loop, 1, &refused), -EBUSY);
    assert_ptr_equal(signal(SIGURG, SIG_DFL), on_signal);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_thread_that_computes_is_sampled_while_it_does),
        TEST(a_thread_that_sleeps_gives_its_call_and_sleeps_on),
        TEST(sampling_cuts_no_sleep_short),
        TEST(without_the_right_to_look_the_kernel_function_is_given),
        TEST(all_sleep_while_the_loop_is_idle_yet_the_next_stall_is_seen),
        cmocka_unit_test_setup_teardown(a_handler_of_the_program_is_left_alone, make_loop,
                                        free_loop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
