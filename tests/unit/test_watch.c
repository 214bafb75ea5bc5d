/* Watches of descriptors and signals, the loop's clock, and what poll offers to the layers above.
 */
#include "base/clock.h"
#include "loop/task.h"
#include "loop_fixture.h"

#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cmocka.h>

static int pair[2];
static ph_watch *watches[2];
static ph_signal *signal_watch;

static int set_up(void **state)
{
    return socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair) || make_loop(state);
}

static int tear_down(void **state)
{
    free_loop(state);
    close(pair[0]);
    close(pair[1]);
    return 0;
}

static void ask_then_read(unsigned events, void *arg)
{
    (void)arg;
    assert_int_equal(ph_loop_phase(loop), PH_PHASE_POLL);
    char byte;
    if (events == PH_WRITABLE) {
        assert_int_equal(write(pair[1], "ab", 2), 2);
        assert_int_equal(ph_watch_set(watches[0], PH_READABLE), 0);
    } else if (read(pair[0], &byte, 1) == 1) {
        buffer_printf(&seen, "%c", byte);
        shutdown(pair[1], SHUT_WR);
    } else {
        buffer_printf(&seen, " end");
        ph_watch_stop(watches[0]);
    }
}

static void a_watch_runs_while_its_descriptor_is_ready(void **state)
{
    (void)state;
    assert_int_equal(ph_watch_start(loop, "w", pair[0], PH_WRITABLE, ask_then_read, NULL, watches),
                     0);
    assert_int_equal(ph_loop_run(loop), 0);
    assert_string_equal(seen.data, "ab end");
}

static void silence_both(unsigned events, void *stops)
{
    buffer_printf(&seen, "%u", events);
    for (int i = 0; i < 2; i++) {
        if (stops)
            ph_watch_stop(watches[i]);
        else
            assert_int_equal(ph_watch_set(watches[i], PH_READABLE), 0);
    }
    ph_loop_stop(loop);
}

static void events_that_are_no_longer_wanted_are_dropped(void **state)
{
    void *const stops[] = {state, NULL};
    for (size_t round = 0; round < COUNT_OF(stops); round++) {
        for (int i = 0; i < 2; i++)
            assert_int_equal(ph_watch_start(loop, "w", pair[i], PH_WRITABLE, silence_both,
                                            stops[round], &watches[i]),
                             0);
        assert_int_equal(ph_loop_run(loop), 0);
    }
    assert_string_equal(seen.data, "22");
}

static void paused_and_unreferenced_watches_let_the_loop_end(void **state)
{
    (void)state;
    assert_int_equal(ph_watch_start(loop, "w", pair[0], 0, silence_both, NULL, &watches[0]), 0);
    assert_int_equal(
        ph_watch_start(loop, "w", pair[1], PH_READABLE, silence_both, NULL, &watches[1]), 0);
    assert_int_equal(ph_signal_start(loop, "s", SIGUSR2, NULL, NULL, &signal_watch), 0);
    ph_watch_unref(watches[1]);
    ph_signal_unref(signal_watch);
    assert_int_equal(ph_loop_run(loop), 0);
    assert_int_equal(ph_loop_iteration(loop), 0);
}

static void what_cannot_be_watched_is_refused(void **state)
{
    (void)state;
    int file = open("/proc/self/exe", O_RDONLY);
    assert_int_equal(ph_watch_start(loop, "w", file, PH_READABLE, NULL, NULL, watches), -EPERM);
    close(file);
    assert_int_equal(ph_watch_start(loop, "w", file, PH_READABLE, NULL, NULL, watches), -EBADF);
    assert_int_equal(ph_watch_start(loop, "w", -1, PH_READABLE, NULL, NULL, watches), -EBADF);
    assert_int_equal(ph_watch_start(loop, "w", pair[0], 4, NULL, NULL, watches), -EINVAL);
    const int numbers[] = {SIGKILL, SIGSTOP, 0, -1, 1000};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        assert_int_equal(ph_signal_start(loop, "s", numbers[i], NULL, NULL, &signal_watch),
                         -EINVAL);
    assert_int_equal(ph_loop_run(loop), 0);
}

static void note_signal(const ph_signal_info *info, void *arg)
{
    (void)arg;
    assert_int_equal(info->number, SIGRTMIN);
    assert_int_equal(info->pid, getpid());
    assert_int_equal(info->uid, getuid());
    buffer_printf(&seen, "%s %d;", info->queued ? "queued" : "plain", info->value);
    if (!info->queued)
        ph_signal_stop(signal_watch);
}

static void signals_arrive_in_order_with_their_values_and_no_handler(void **state)
{
    (void)state;
    assert_int_equal(ph_signal_start(loop, "s", SIGRTMIN, note_signal, NULL, &signal_watch), 0);
    sigqueue(getpid(), SIGRTMIN, (union sigval){.sival_int = 7});
    sigqueue(getpid(), SIGRTMIN, (union sigval){.sival_int = -8});
    kill(getpid(), SIGRTMIN);
    assert_int_equal(ph_loop_run(loop), 0);
    assert_string_equal(seen.data, "queued 7;queued -8;plain 0;");
    struct sigaction action;
    sigaction(SIGRTMIN, NULL, &action);
    assert_ptr_equal(action.sa_handler, SIG_DFL);
}

static void read_clock(void *arg)
{
    uint64_t *at = arg;
    *at = ph_loop_now(loop);
    usleep(3000);
    assert_int_equal(ph_loop_now(loop), *at);
}

static void the_clock_moves_between_callbacks(void **state)
{
    (void)state;
    usleep(3000);
    uint64_t before = clock_now() / NS_PER_MS;
    uint64_t at[2];
    assert_true(ph_loop_now(loop) >= before);
    ph_set_immediate(loop, "first", read_clock, &at[0], NULL);
    ph_set_immediate(loop, "second", read_clock, &at[1], NULL);
    assert_int_equal(ph_loop_run(loop), 0);
    assert_true(before <= at[0] && at[0] + 3 <= at[1] && at[1] + 3 <= ph_loop_now(loop));
}

static void say_name(struct task *task)
{
    buffer_printf(&seen, "%s@%d ", task->name, (int)ph_loop_iteration(loop));
}

static struct task tasks[4];

static void add_to_pass(struct task *task)
{
    (void)task;
    task_run_last(loop, &tasks[2]);
    task_run_next(loop, &tasks[3]);
}

static void queue_in_place(struct watcher *watcher)
{
    assert_int_equal(watcher->ready, EV_WRITE);
    task_queue(loop, QUEUE_POLL, &tasks[0]);
    task_queue(loop, QUEUE_POLL, &tasks[1]);
    ph_loop_stop(loop);
}

static void a_watcher_may_choose_what_runs_in_the_pass(void **state)
{
    (void)state;
    task_init(&tasks[0], "add", add_to_pass);
    task_init(&tasks[1], "waiting", say_name);
    task_init(&tasks[2], "last", say_name);
    task_init(&tasks[3], "next", say_name);
    struct watcher watcher;
    watcher_init(&watcher, loop, "unused", say_name);
    watcher.on_ready = queue_in_place;
    assert_int_equal(watcher_start(&watcher, pair[0], EV_WRITE), 0);
    ph_loop_ref(loop);
    assert_int_equal(ph_loop_run(loop), 0);
    watcher_stop(&watcher);
    assert_string_equal(seen.data, "next@1 waiting@1 last@1 ");
}

/* Waits until the loop is on time, holds it up, and expects it to be late for some turns. */
static void probe_lateness(struct task *task)
{
    static int turns_since_delay = -1;
    if (turns_since_delay >= 0) {
        assert_true(loop_may_be_late(loop));
        turns_since_delay++;
    } else if (!loop_may_be_late(loop)) {
        assert_true(loop_now(loop) - loop_arrival_estimate(loop) < 2 * NS_PER_MS);
        usleep(2000);
        turns_since_delay = 0;
    }
    if (turns_since_delay < 8)
        task_queue(loop, QUEUE_POLL, task);
}

static void the_passes_after_a_long_turn_may_be_late(void **state)
{
    (void)state;
    task_init(&tasks[0], "probe", probe_lateness);
    task_queue(loop, QUEUE_POLL, &tasks[0]);
    assert_int_equal(ph_loop_run(loop), 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_watch_runs_while_its_descriptor_is_ready),
        TEST(events_that_are_no_longer_wanted_are_dropped),
        TEST(paused_and_unreferenced_watches_let_the_loop_end),
        TEST(what_cannot_be_watched_is_refused),
        TEST(signals_arrive_in_order_with_their_values_and_no_handler),
        TEST(the_clock_moves_between_callbacks),
        TEST(a_watcher_may_choose_what_runs_in_the_pass),
        TEST(the_passes_after_a_long_turn_may_be_late),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
