/* The view from outside, against real freezes, a real CPU quota and a real full listen queue. The
 * tests that need a control group of their own are skipped where none can be made. */
#include "base/thread.h"
#include "base/whole_file.h"
#include "loop/meter/read.h"
#include "loop/task.h"
#include "loop_fixture.h"
#include "observe/system/system.h"

#include <fcntl.h>
#include <glob.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#define FREEZE (300 * NS_PER_MS)

static struct system_view *view;
static struct system_reading reading;
static pthread_t loop_thread;
static atomic_bool entered, released;
static char group[128], parent_group[64];

static bool put(const char *folder, const char *name, const char *text)
{
    char path[256];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    bool written = fd >= 0 && write(fd, text, strlen(text)) > 0;
    if (fd >= 0)
        close(fd);
    return written;
}

/* Only from the hierarchy's top, so that the process slips no limit that was set for it. */
static bool join_new_group(const char *hierarchy)
{
    char path[128];
    snprintf(path, sizeof path, "%s/cgroup.procs", hierarchy);
    FILE *members = fopen(path, "r");
    bool at_top = false;
    for (char line[32]; members && !at_top && fgets(line, sizeof line, members);)
        at_top = strtol(line, NULL, 10) == getpid();
    if (members)
        fclose(members);
    snprintf(parent_group, sizeof parent_group, "%s", hierarchy);
    snprintf(group, sizeof group, "%s/phased-test-%d", hierarchy, getpid());
    return at_top && mkdir(group, 0755) == 0 && put(group, "cgroup.procs", "0");
}

static void leave_group(void)
{
    if (group[0] && access(group, F_OK) == 0 && put(parent_group, "cgroup.procs", "0"))
        rmdir(group);
}

static void *run_loop(void *arg)
{
    ph_loop_run(arg);
    return NULL;
}

static int set_up(void **state)
{
    entered = released = false;
    if (make_loop(state) || system_view_new(&loop, 1, &view))
        return -1;
    ph_loop_ref(loop);
    system_view_read(view, &reading);
    return thread_start(&loop_thread, "loop", run_loop, loop);
}

static void stop_loop(void *arg)
{
    ph_loop_unref(arg);
}

static int tear_down(void **state)
{
    released = true;
    leave_group();
    ph_loop_post(loop, "stop", stop_loop, loop);
    pthread_join(loop_thread, NULL);
    system_view_free(view);
    return free_loop(state);
}

/* The view's thread measures only a freeze that finds it asleep. */
static bool view_is_asleep(void)
{
    bool asleep = false;
    glob_t threads;
    assert_int_equal(glob("/proc/self/task/*/stat", 0, NULL, &threads), 0);
    for (size_t i = 0; i < threads.gl_pathc; i++) {
        struct buffer stat = {0};
        if (read_whole_file(threads.gl_pathv[i], 4096, &stat) == 0)
            asleep |= strstr(stat.data, "(phased freezes) S") != NULL;
        buffer_free(&stat);
    }
    globfree(&threads);
    return asleep;
}

/* A child freezes this process, by its group's file if `name` is not NULL. */
static void freeze(const char *name, const char *frozen, const char *thawed)
{
    pid_t parent = getpid();
    for (uint64_t began = clock_now(); !view_is_asleep(); usleep(1000))
        assert_true(clock_now() - began < 60 * NS_PER_S);
    pid_t child = fork();
    if (child == 0) {
        bool worked = name ? put(parent_group, "cgroup.procs", "0") && put(group, name, frozen)
                           : kill(parent, SIGSTOP) == 0;
        usleep(2 * FREEZE / NS_PER_US);
        _exit(!(worked && (name ? put(group, name, thawed) : kill(parent, SIGCONT) == 0)));
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

/* A loaded machine adds stalls of its own. */
static struct stall await_stall_in(const char *callback)
{
    struct stall stall;
    for (uint64_t began = clock_now();; usleep(10000)) {
        assert_true(clock_now() - began < 60 * NS_PER_S);
        if (system_view_take_stall(view, 0, &stall) && strcmp(stall.callback, callback) == 0)
            return stall;
    }
}

static void doze(void *arg)
{
    (void)arg;
    for (entered = true; !released;)
        usleep(1000);
}

static void assert_freezes_are_seen(const char *name, const char *frozen, const char *thawed)
{
    uint64_t began = clock_now();
    freeze(name, frozen, thawed);
    system_view_read(view, &reading);
    assert_in_range(reading.frozen_ns, FREEZE, clock_now() - began);

    ph_loop_post(loop, "doze", doze, NULL);
    while (!entered)
        usleep(1000);
    freeze(name, frozen, thawed);
    released = true;
    struct stall stall = await_stall_in("doze");
    assert_string_equal(stall_cause_name(stall.cause), "stopped");
    assert_true(stall.cause_ns[CAUSE_STOPPED] >= FREEZE);
    assert_true(counter_get(&loop_meter(loop)->stalls.ns[CAUSE_STOPPED]) >= stall.duration);
}

static void sigstop_is_seen_when_idle_and_named_in_a_stall(void **state)
{
    (void)state;
    assert_freezes_are_seen(NULL, NULL, NULL);
}

static void so_is_the_freezer_of_version_1(void **state)
{
    (void)state;
    if (!join_new_group("/sys/fs/cgroup/freezer"))
        skip();
    assert_freezes_are_seen("freezer.state", "FROZEN", "THAWED");
}

static void so_is_the_freezer_of_version_2(void **state)
{
    (void)state;
    if (!join_new_group("/sys/fs/cgroup/unified") && !join_new_group("/sys/fs/cgroup"))
        skip();
    assert_freezes_are_seen("cgroup.freeze", "1", "0");
}

static void block(void *arg)
{
    (void)arg;
    usleep(FREEZE / 2 / NS_PER_US);
}

static void a_blocking_call_after_a_freeze_is_not_blamed_on_it(void **state)
{
    (void)state;
    freeze(NULL, NULL, NULL);
    ph_loop_post(loop, "block", block, NULL);
    assert_int_equal(await_stall_in("block").cause_ns[CAUSE_STOPPED], 0);
}

static void compute(void *arg)
{
    (void)arg;
    uint64_t end = clock_read(CLOCK_THREAD_CPUTIME_ID) + 40 * NS_PER_MS;
    while (clock_read(CLOCK_THREAD_CPUTIME_ID) < end)
        continue;
}

static void a_stall_under_a_quota_is_throttled(void **state)
{
    (void)state;
    if (!(join_new_group("/sys/fs/cgroup/cpu") && put(group, "cpu.cfs_quota_us", "5000")) &&
        !(join_new_group("/sys/fs/cgroup") && put(group, "cpu.max", "5000")))
        skip();
    ph_loop_post(loop, "compute", compute, NULL);
    struct stall stall = await_stall_in("compute");
    assert_string_equal(stall_cause_name(stall.cause), "throttled");
    system_view_read(view, &reading);
    assert_int_equal(reading.quota, 50);
    assert_true(reading.throttled_ns >= stall.cause_ns[CAUSE_THROTTLED]);
    assert_true(reading.throttled_periods > 0);
    assert_int_equal(reading.frozen_ns, 0);
    struct worker_times times = system_view_worker(view, 0);
    assert_true(times.cpu_ns >= 40 * NS_PER_MS);
    assert_true(times.run_queue_ns >= stall.cause_ns[CAUSE_THROTTLED]);
}

static enum stall_cause explained(uint64_t cpu, uint64_t run_delay, uint64_t asleep,
                                  uint64_t throttled, uint64_t frozen)
{
    struct stall stall = {.duration = cpu + run_delay + asleep};
    stall.cause = stall_apportion(stall.duration, cpu, run_delay, 50, stall.cause_ns);
    stall_explain(&stall, throttled, frozen, 50);
    uint64_t sum = 0;
    for (int cause = 0; cause < CAUSE_COUNT; cause++)
        sum += stall.cause_ns[cause];
    assert_int_equal(sum, stall.duration);
    return stall.cause;
}

static void a_quota_or_a_freeze_explains_only_its_own_kind_of_time(void **state)
{
    (void)state;
    assert_int_equal(explained(10, 90, 0, 400, 0), CAUSE_THROTTLED);
    assert_int_equal(explained(10, 90, 0, 20, 400), CAUSE_DESCHEDULED);
    assert_int_equal(explained(40, 20, 0, 20, 0), CAUSE_THROTTLED); /* no stall without it */
    assert_int_equal(explained(300, 20, 0, 20, 0), CAUSE_CPU);
    assert_int_equal(explained(10, 0, 90, 400, 20), CAUSE_BLOCKED);
    assert_int_equal(explained(10, 0, 90, 0, 85), CAUSE_STOPPED);
}

static void a_full_listen_queue_shows_its_length_and_drops(void **state)
{
    (void)state;
    enum { BACKLOG = 2, CLIENTS = 6 };
    struct address address;
    assert_int_equal(address_parse("127.0.0.1:0", &address, &(struct error){0}), 0);
    int server = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(bind(server, &address.any, address.length), 0);
    assert_int_equal(listen(server, BACKLOG), 0);
    assert_int_equal(address_of_socket(server, &address), 0);
    struct listed_socket listed[3];
    listen_queue_add(&listed[0], NULL, server); /* by a loop that the view does not watch */
    system_view_read(view, &reading);
    assert_int_equal(reading.listener_count, 0);
    listen_queue_add(&listed[1], loop, server);
    listen_queue_add(&listed[2], loop, server);

    int clients[CLIENTS];
    for (int i = 0; i < CLIENTS; i++) {
        clients[i] = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
        assert_int_equal(connect(clients[i], &address.any, address.length), -1);
    }
    for (int tries = 0; reading.listener_count == 0 || reading.listeners[0].drops == 0; tries++) {
        assert_true(tries < 1000);
        usleep(10000);
        system_view_read(view, &reading);
    }
    char name[ADDRESS_TEXT_MAX];
    address_format(&address, name);
    assert_int_equal(reading.listener_count, 1);
    assert_string_equal(reading.listeners[0].name, name);
    assert_int_equal(reading.listeners[0].limit, BACKLOG);
    assert_int_equal(reading.listeners[0].queued, BACKLOG + 1);

    for (size_t i = 0; i < COUNT_OF(listed); i++)
        listen_queue_remove(&listed[i]);
    for (int i = 0; i < CLIENTS; i++)
        close(clients[i]);
    close(server);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    /* A shell would take the stop of its own child for Ctrl-Z. */
    int status;
    pid_t child = fork();
    if (child != 0)
        return waitpid(child, &status, 0) == child && WIFEXITED(status) ? WEXITSTATUS(status) : 1;
    const struct CMUnitTest tests[] = {
        TEST(sigstop_is_seen_when_idle_and_named_in_a_stall),
        TEST(so_is_the_freezer_of_version_1),
        TEST(so_is_the_freezer_of_version_2),
        TEST(a_blocking_call_after_a_freeze_is_not_blamed_on_it),
        TEST(a_stall_under_a_quota_is_throttled),
        cmocka_unit_test(a_quota_or_a_freeze_explains_only_its_own_kind_of_time),
        TEST(a_full_listen_queue_shows_its_length_and_drops),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
