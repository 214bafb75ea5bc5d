/* /proc/self/cgroup gives the group's path within each hierarchy, and /proc/self/mountinfo says
 * where that hierarchy is mounted and which part of it shows there: a container sees only its own
 * part. A controller that a version 1 hierarchy has taken is absent from version 2, so version 1
 * is tried first. */
#include "observe/system/cgroup.h"

#include "base/bounds.h"
#include "base/clock.h"
#include "base/whole_file.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

enum { TABLE_MAX = 16 << 20, SETTING_MAX = 4096 };

/* Version 1 writes "no limit" as the largest count of pages. */
#define UNLIMITED_MEMORY (UINT64_C(1) << 62)

/* A group's folder. Its first `top` bytes name the highest group that can be seen. */
struct group_folder {
    char path[PATH_MAX];
    size_t top;
    bool version_1;
};

/* An unreadable file is empty. Free the result. */
static struct buffer read_text(struct span folder, const char *name, size_t max_length)
{
    char path[PATH_MAX];
    struct buffer text = {0};
    int length = snprintf(path, sizeof path, "%.*s/%s", (int)folder.length, folder.data, name);
    if (length >= (int)sizeof path || read_whole_file(path, max_length, &text) < 0)
        buffer_free(&text);
    return text;
}

static struct span nth_part(struct span text, char separator, int index)
{
    while (index-- > 0)
        span_cut(&text, separator);
    return span_cut(&text, separator);
}

static bool lists(struct span names, const char *name)
{
    while (names.data)
        if (span_equals(span_cut(&names, ','), span_of(name)))
            return true;
    return false;
}

/* Lines are ID:CONTROLLERS:PATH. Version 2 names no controller. The result may be absent. */
static struct span find_group(struct span table, const char *controller, bool *version_1)
{
    struct span unified = {0};
    *version_1 = false;
    while (table.length) {
        struct span line = span_cut(&table, '\n');
        span_cut(&line, ':');
        struct span controllers = span_cut(&line, ':');
        if ((*version_1 = lists(controllers, controller)))
            return line;
        if (controllers.length == 0)
            unified = line;
    }
    return unified;
}

/* mountinfo writes a space, tab, newline or backslash as three octal digits. */
static void append_unescaped(struct buffer *out, struct span text)
{
    for (size_t i = 0; i < text.length; i++) {
        const char *at = &text.data[i];
        char c = *at;
        if (c == '\\' && i + 3 < text.length) {
            c = (char)((at[1] - '0') * 64 + (at[2] - '0') * 8 + (at[3] - '0'));
            i += 3;
        }
        buffer_append(out, (struct span){&c, 1});
    }
}

/* After "-" come the type, the source and the options. */
static bool mounts_controller(struct span line, const char *controller, bool version_1)
{
    while (line.data && !span_equals(span_cut(&line, ' '), SPAN("-")))
        continue;
    if (!version_1)
        return span_equals(nth_part(line, ' ', 0), SPAN("cgroup2"));
    return span_equals(nth_part(line, ' ', 0), SPAN("cgroup")) &&
           lists(nth_part(line, ' ', 2), controller);
}

/* Changes `folder` only if the mount of that line shows the group. */
static void place_group(struct group_folder *folder, const char *root, struct span line,
                        struct span group)
{
    enum { SHOWN_FIELD = 3, MOUNT_POINT_FIELD = 4 };
    struct buffer shown = {0};
    struct buffer path = {0};
    if (!span_equals(nth_part(line, ' ', SHOWN_FIELD), SPAN("/")))
        append_unescaped(&shown, nth_part(line, ' ', SHOWN_FIELD));
    if (span_starts_with(group, buffer_span(&shown))) {
        struct span rest = span_skip(group, shown.length);
        buffer_append(&path, span_of(root));
        append_unescaped(&path, nth_part(line, ' ', MOUNT_POINT_FIELD));
        size_t top = path.length;
        if (rest.length > 1)
            buffer_append(&path, rest);
        bool inside =
            rest.length == 0 || (rest.data[0] == '/' && !span_starts_with(rest, SPAN("/..")));
        if (inside && !shown.failed && !path.failed && path.length < sizeof folder->path) {
            *put_span(folder->path, buffer_span(&path)) = '\0';
            folder->top = top;
        }
    }
    buffer_free(&shown);
    buffer_free(&path);
}

/* The path is empty if there is no such folder. A later mount hides an earlier one. */
static void find_folder(struct group_folder *folder, const char *root, struct span groups,
                        const char *controller)
{
    *folder = (struct group_folder){0};
    struct span group = find_group(groups, controller, &folder->version_1);
    if (!group.data)
        return;
    struct buffer mounts = read_text(span_of(root), "proc/self/mountinfo", TABLE_MAX);
    for (struct span rest = buffer_span(&mounts); rest.length;) {
        struct span line = span_cut(&rest, '\n');
        if (mounts_controller(line, controller, folder->version_1))
            place_group(folder, root, line, group);
    }
    buffer_free(&mounts);
}

/* The folder of the group above, or an empty one past the top. */
static struct span parent_of(struct span level, size_t top)
{
    if (level.length <= top)
        return (struct span){0};
    return span_between(level.data, memrchr(level.data, '/', level.length));
}

/* Returns 0 for a word that is no number, such as "max" or "-1". */
static uint64_t read_number(struct span level, const char *name, int word)
{
    struct buffer text = read_text(level, name, SETTING_MAX);
    uint64_t number = 0;
    span_to_number(nth_part(nth_part(buffer_span(&text), '\n', 0), ' ', word), &number);
    buffer_free(&text);
    return number;
}

static uint64_t tighter(uint64_t a, uint64_t b)
{
    return a && b ? smaller(a, b) : larger(a, b);
}

static uint64_t read_millicpus(struct span level, bool version_1)
{
    uint64_t quota = read_number(level, version_1 ? "cpu.cfs_quota_us" : "cpu.max", 0);
    if (!quota)
        return 0;
    uint64_t period =
        version_1 ? read_number(level, "cpu.cfs_period_us", 0) : read_number(level, "cpu.max", 1);
    return period ? larger(quota * 1000 / period, 1) : 0;
}

/* Past memory.high the kernel slows the process down, so that is a limit too. */
static uint64_t read_memory_limit(struct span level, bool version_1)
{
    if (!version_1)
        return tighter(read_number(level, "memory.max", 0), read_number(level, "memory.high", 0));
    uint64_t bytes = read_number(level, "memory.limit_in_bytes", 0);
    return bytes < UNLIMITED_MEMORY ? bytes : 0;
}

struct cgroup_limits cgroup_limits(const char *root)
{
    struct cgroup_limits limits = {0};
    struct buffer groups = read_text(span_of(root), "proc/self/cgroup", TABLE_MAX);
    struct group_folder folder;
    find_folder(&folder, root, buffer_span(&groups), "cpu");
    for (struct span level = span_of(folder.path); level.length;
         level = parent_of(level, folder.top))
        limits.millicpus = tighter(limits.millicpus, read_millicpus(level, folder.version_1));
    find_folder(&folder, root, buffer_span(&groups), "memory");
    for (struct span level = span_of(folder.path); level.length;
         level = parent_of(level, folder.top))
        limits.memory_bytes =
            tighter(limits.memory_bytes, read_memory_limit(level, folder.version_1));
    buffer_free(&groups);
    return limits;
}

struct cpu_group {
    const char *root;
    struct buffer groups; /* /proc/self/cgroup, as it was when `folder` was found */
    struct group_folder folder;
    bool moved;                        /* since the last reading */
    uint64_t read_at;                  /* 0 before the first */
    struct throttling baseline, total; /* the kernel's at the last reading, and our own */
};

struct cpu_group *cpu_group_new(const char *root)
{
    struct cpu_group *group = calloc(1, sizeof *group);
    if (group) {
        group->root = root;
        cpu_group_refresh(group);
        cpu_group_throttling(group);
    }
    return group;
}

void cpu_group_free(struct cpu_group *group)
{
    if (group)
        buffer_free(&group->groups);
    free(group);
}

uint64_t cpu_group_refresh(struct cpu_group *group)
{
    struct buffer groups = read_text(span_of(group->root), "proc/self/cgroup", TABLE_MAX);
    if (groups.length && !span_equals(buffer_span(&groups), buffer_span(&group->groups))) {
        find_folder(&group->folder, group->root, buffer_span(&groups), "cpu");
        buffer_free(&group->groups);
        if (group->folder.path[0]) /* otherwise look again: descriptors may have run out */
            buffer_append(&group->groups, buffer_span(&groups));
        group->moved = true;
    }
    buffer_free(&groups);
    uint64_t millicpus = 0;
    for (struct span level = span_of(group->folder.path); level.length;
         level = parent_of(level, group->folder.top))
        millicpus = tighter(millicpus, read_millicpus(level, group->folder.version_1));
    return millicpus;
}

/* Returns false if the file could not be read. */
static bool add_throttling(struct span level, struct throttling *sum)
{
    struct buffer text = read_text(level, "cpu.stat", SETTING_MAX);
    for (struct span rest = buffer_span(&text); rest.length;) {
        struct span value = span_cut(&rest, '\n');
        struct span key = span_cut(&value, ' ');
        uint64_t number = 0;
        span_to_number(value, &number);
        if (span_equals(key, SPAN("nr_throttled")))
            sum->periods += number;
        else if (span_equals(key, SPAN("throttled_time")))
            sum->ns += number;
        else if (span_equals(key, SPAN("throttled_usec")))
            sum->ns += number * NS_PER_US;
    }
    bool was_read = text.length > 0;
    buffer_free(&text);
    return was_read;
}

/* The kernel counts throttling in the group that has the quota, not in those below it. */
struct throttling cpu_group_throttling(struct cpu_group *group)
{
    struct throttling sum = {0};
    for (struct span level = span_of(group->folder.path); level.length;
         level = parent_of(level, group->folder.top))
        if (!add_throttling(level, &sum) && level.length > group->folder.top)
            return group->total; /* only the root group may lack the file */
    uint64_t now = clock_now();
    if (!group->moved) {
        group->total.ns += ns_between(group->baseline.ns, sum.ns);
        group->total.periods += ns_between(group->baseline.periods, sum.periods);
    } else if (group->read_at) { /* of the new group's past, only the latest part can be ours */
        group->total.ns += smaller(sum.ns, now - group->read_at);
        group->total.periods += sum.periods > 0;
    }
    group->baseline = sum;
    group->read_at = now;
    group->moved = false;
    return group->total;
}
