/* Finding one's own control group, in trees laid out as hosts and containers have them. */
#include "observe/system/cgroup.h"

#include "base/clock.h"

#include <ftw.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include <cmocka.h>

#define UNIFIED "30 24 0:26 / /sys/fs/cgroup ro,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
#define SLICE "sys/fs/cgroup/system.slice/"
#define UNIT SLICE "phased.service/"

static char root[32];

static int make_root(void **state)
{
    (void)state;
    snprintf(root, sizeof root, "/tmp/phased-cgroup-XXXXXX");
    return mkdtemp(root) ? 0 : -1;
}

static int remove_one(const char *path, const struct stat *st, int kind, struct FTW *walk)
{
    (void)st, (void)kind, (void)walk;
    return remove(path);
}

static int remove_root(void **state)
{
    (void)state;
    return nftw(root, remove_one, 8, FTW_DEPTH | FTW_PHYS);
}

static void put(const char *name, const char *text)
{
    char path[256];
    snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    fclose(file);
}

static void assert_limits(uint64_t millicpus, uint64_t memory_bytes)
{
    struct cgroup_limits limits = cgroup_limits(root);
    assert_int_equal(limits.millicpus, millicpus);
    assert_int_equal(limits.memory_bytes, memory_bytes);
}

static void the_tightest_limit_of_any_level_counts(void **state)
{
    (void)state;
    assert_limits(0, 0);
    put("proc/self/cgroup", "0::/system.slice/phased.service\n");
    put("proc/self/mountinfo", "24 1 8:1 / / rw - ext4 /dev/sda1 rw\n" UNIFIED);
    put(UNIT "cpu.max", "max 100000\n");
    put(UNIT "memory.max", "max\n");
    assert_limits(0, 0);
    put(SLICE "cpu.max", "150000 100000\n");
    put(SLICE "memory.max", "2000\n");
    assert_limits(1500, 2000);
    put(UNIT "cpu.max", "10000 50000\n");
    put(UNIT "memory.high", "1000\n");
    assert_limits(200, 1000);
}

static void a_container_with_its_own_namespace_is_at_the_top(void **state)
{
    (void)state;
    put("proc/self/cgroup", "0::/\n");
    put("proc/self/mountinfo", UNIFIED);
    put("sys/fs/cgroup/cpu.max", "50000 100000\n");
    put("sys/fs/cpu.max", "1000 100000\n");
    assert_limits(500, 0);
    put("proc/self/cgroup", "0::/../outside\n");
    assert_limits(0, 0);
}

static void version_1_is_found_where_only_a_part_is_mounted(void **state)
{
    (void)state;
    put("proc/self/cgroup", "5:cpuset:/\n4:memory:/a b/c\n3:cpu,cpuacct:/a b/c\n0::/\n");
    put("proc/self/mountinfo",
        UNIFIED "31 24 0:27 /a\\040b /cg/cpu\\040x ro - cgroup cgroup rw,cpu,cpuacct\n"
                "32 24 0:27 /a /cg/wrong ro - cgroup cgroup rw,cpu,cpuacct\n"
                "33 24 0:28 / /cg/cpuset ro - cgroup cgroup rw,cpuset\n"
                "34 24 0:29 /a\\040b/c /cg/memory ro master:9 - cgroup cgroup rw,memory\n");
    put("cg/cpu x/c/cpu.cfs_quota_us", "-1\n");
    put("cg/memory/memory.limit_in_bytes", "9223372036854771712\n");
    assert_limits(0, 0);
    put("cg/cpu x/cpu.cfs_quota_us", "250000\n");
    put("cg/cpu x/cpu.cfs_period_us", "100000\n");
    put("cg/memory/memory.limit_in_bytes", "67108864\n");
    assert_limits(2500, 64 << 20);
}

static void assert_throttling(struct cpu_group *group, uint64_t ns, uint64_t periods)
{
    struct throttling throttling = cpu_group_throttling(group);
    assert_int_equal(throttling.ns, ns);
    assert_int_equal(throttling.periods, periods);
}

static void throttling_is_counted_from_the_start_and_across_a_move(void **state)
{
    (void)state;
    put("proc/self/cgroup", "0::/system.slice/phased.service\n");
    put("proc/self/mountinfo", UNIFIED "31 24 0:27 / /cpu ro - cgroup cgroup rw,cpu\n");
    put(UNIT "cpu.stat", "usage_usec 9\n");
    put(SLICE "cpu.stat", "usage_usec 9\nnr_periods 9\nnr_throttled 5\nthrottled_usec 100\n");
    uint64_t began = clock_now();
    struct cpu_group *group = cpu_group_new(root);
    assert_throttling(group, 0, 0);
    put(SLICE "cpu.stat", "");
    assert_throttling(group, 0, 0);
    put(SLICE "cpu.stat", "nr_throttled 7\nthrottled_usec 130\n");
    assert_throttling(group, 30000, 2);

    put("proc/self/cgroup", "1:cpu:/other\n");
    put("cpu/other/cpu.cfs_quota_us", "20000\n");
    put("cpu/other/cpu.cfs_period_us", "100000\n");
    put("cpu/other/cpu.stat", "nr_throttled 90000\nthrottled_time 9000000000000\n");
    assert_int_equal(cpu_group_refresh(group), 200);
    uint64_t after_move = cpu_group_throttling(group).ns;
    assert_in_range(after_move, 30000, 30000 + clock_now() - began);
    put("cpu/other/cpu.stat", "nr_throttled 90001\nthrottled_time 9000000000005\n");
    assert_throttling(group, after_move + 5, 4);
    cpu_group_free(group);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, make_root, remove_root)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_tightest_limit_of_any_level_counts),
        TEST(a_container_with_its_own_namespace_is_at_the_top),
        TEST(version_1_is_found_where_only_a_part_is_mounted),
        TEST(throttling_is_counted_from_the_start_and_across_a_move),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
