/* The process's own series. One that the system will not tell is left out. */
#include "base/whole_file.h"
#include "files/disk/open.h"
#include "net/socket_calls.h"
#include "observe/observer.h"

#include <dirent.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

/* Fields of /proc/self/stat, numbered as in proc(5). */
enum { STAT_NAME = 2, STAT_THREADS = 20, STAT_VIRTUAL_BYTES = 23, STAT_RESIDENT_PAGES = 24 };
enum { STAT_SIZE_MAX = 4096 };

static bool read_stat(uint64_t fields[STAT_RESIDENT_PAGES + 1])
{
    struct buffer text = {0};
    const char *name_end =
        read_whole_file("/proc/self/stat", STAT_SIZE_MAX, &text) ? NULL : strrchr(text.data, ')');
    struct span rest = span_of(name_end);
    for (int field = STAT_NAME; field <= STAT_RESIDENT_PAGES; field++)
        if (!span_to_number(span_cut(&rest, ' '), &fields[field]))
            fields[field] = 0;
    bool found = name_end != NULL;
    buffer_free(&text);
    return found;
}

/* Returns 0 if it cannot tell. */
static uint64_t count_descriptors(void)
{
    struct stat st;
    if (stat("/proc/self/fd", &st) == 0 && st.st_size > 0) /* since Linux 6.2 */
        return (uint64_t)st.st_size;
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        return 0;
    uint64_t count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    closedir(folder);
    return count ? count - 1 : 0; /* less the folder's own */
}

void report_process(const struct observer *observer, struct buffer *out)
{
    format_family(
        out, "phased_build_info", "gauge",
        "Always 1, labelled with the versions, and with whether openat2 and io_uring are in use.");
    format_string(out, "phased_build_info{version=", PACKAGE_VERSION);
    format_string(out, ",libevent=", event_get_version());
    format_string(out, ",openat2=", disk_has_openat2() ? "yes" : "no");
    format_string(out, ",io_uring=", socket_calls_are_batched() ? "yes" : "no");
    format_text(out, "} 1\n");

    format_series(out, "process_cpu_seconds_total", "counter", "User and system CPU time.",
                  clock_read(CLOCK_PROCESS_CPUTIME_ID), NS_PER_S);
    format_series(out, "process_start_time_seconds", "gauge", "Start time, since the epoch.",
                  observer->start_time, NS_PER_S);
    uint64_t fields[STAT_RESIDENT_PAGES + 1];
    if (read_stat(fields)) {
        format_series(out, "process_resident_memory_bytes", "gauge", "Resident memory.",
                      fields[STAT_RESIDENT_PAGES] * (uint64_t)sysconf(_SC_PAGESIZE), 1);
        format_series(out, "process_virtual_memory_bytes", "gauge", "Virtual memory.",
                      fields[STAT_VIRTUAL_BYTES], 1);
        format_series(out, "process_threads", "gauge", "Threads.", fields[STAT_THREADS], 1);
    }
    uint64_t descriptors = count_descriptors();
    if (descriptors)
        format_series(out, "process_open_fds", "gauge", "Open file descriptors.", descriptors, 1);
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        format_series(out, "process_max_fds", "gauge", "The limit on open file descriptors.",
                      limit.rlim_cur, 1);
}
