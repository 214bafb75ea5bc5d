/* Asks the daemon to reload, over the admin listener or by signal, and waits for the outcome. */
#include "ctl/reload.h"

#include "base/clock.h"
#include "base/units.h"
#include "daemon/reload_signal.h"

#include <errno.h>
#include <getopt.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

enum { DEFAULT_TIMEOUT_MS = 60000, LIVENESS_CHECK_MS = 100, STATUS_BAD_CONFIG = 422 };

static int print_help(void)
{
    fputs("Usage: phasectl reload [-a ADMIN | -p PID] [-t TIME]\n"
          "Apply the config and certificates again, and wait for the outcome. If that fails, the\n"
          "old ones stay in force, and the exit status is 1.\n\n"
          "  -a, --admin ADMIN   ask over this admin listener\n"
          "  -p, --pid PID       ask this process by signal; needs no admin listener\n"
          "  -t, --timeout TIME  give up waiting after this long (default 60s)\n\n" ADMIN_HELP,
          stdout);
    return EXIT_SUCCESS;
}

static int report(bool done, struct span text)
{
    text = span_cut(&text, '\n');
    if (!done)
        return ctl_fail("reload failed, so the old settings stay: %.*s", (int)text.length,
                        text.data);
    struct buffer line = {0};
    append_printable(&line, text);
    puts(line.data ? line.data : "");
    buffer_free(&line);
    return EXIT_SUCCESS;
}

static int reload_by_request(const char *admin, unsigned timeout_ms)
{
    struct admin_call call = {admin, "POST", "/reload", SPAN(""), timeout_ms};
    struct admin_reply reply;
    struct error error;
    int err = admin_send(&call, &reply, &error);
    if (err)
        return admin_fail(err, &error);
    json_t *json = json_loadb(reply.body.data, reply.body.length, 0, NULL);
    const char *cause = json_string_value(json_object_get(json, "error"));
    int status;
    if (reply.status == 200)
        status = report(true, buffer_span(&reply.body));
    else if (reply.status == STATUS_BAD_CONFIG && cause)
        status = report(false, span_of(cause));
    else
        status = admin_fail(admin_refusal(&call, &reply, &error), &error);
    json_decref(json);
    buffer_free(&reply.body);
    return status;
}

/* The signal would end most other programs. A name that cannot be read proves nothing. */
static bool is_another_program(pid_t pid)
{
    char path[32];
    char name[32];
    snprintf(path, sizeof path, "/proc/%d/comm", pid);
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    bool other = fgets(name, sizeof name, file) && !strstr(name, "phased");
    fclose(file);
    return other;
}

static bool readable(int fd, int timeout_ms)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, timeout_ms) > 0;
}

/* Returns the packet's length, or 0 if none came from `pid`. */
static size_t receive_from(int listener, pid_t pid, char *packet, size_t size)
{
    int fd = readable(listener, LIVENESS_CHECK_MS) ? accept4(listener, NULL, NULL, 0) : -1;
    if (fd < 0)
        return 0;
    struct ucred sender;
    socklen_t length = sizeof sender;
    ssize_t count = 0;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &sender, &length) == 0 && sender.pid == pid &&
        readable(fd, DEFAULT_TIMEOUT_MS))
        count = recv(fd, packet, size, 0);
    close(fd);
    return count > 0 ? (size_t)count : 0;
}

static int signal_and_wait(int listener, pid_t pid, unsigned timeout_ms)
{
    int number;
    if (getrandom(&number, sizeof number, 0) != sizeof number)
        return ctl_fail("cannot get a random number: %s", strerror(errno));
    struct address address = reload_reply_address(number);
    if (bind(listener, &address.any, address.length) < 0 || listen(listener, SOMAXCONN) < 0)
        return ctl_fail("cannot listen for the answer: %s", strerror(errno));
    if (sigqueue(pid, RELOAD_SIGNAL, (union sigval){.sival_int = number}) < 0)
        return ctl_fail("cannot signal process %d: %s", pid, strerror(errno));
    for (uint64_t deadline = clock_now() + timeout_ms * NS_PER_MS; clock_now() < deadline;) {
        char packet[1 + sizeof(struct error)];
        bool gone = kill(pid, 0) < 0;
        size_t length = receive_from(listener, pid, packet, sizeof packet);
        if (length)
            return report(packet[0] == RELOAD_DONE, (struct span){packet + 1, length - 1});
        if (gone)
            return ctl_fail("process %d ended before it answered", pid);
    }
    return ctl_fail("process %d did not answer within %u ms; see its log", pid, timeout_ms);
}

static int reload_by_signal(const char *pid_text, unsigned timeout_ms)
{
    uint64_t pid;
    if (!span_to_number(span_of(pid_text), &pid) || pid == 0 || pid > INT32_MAX)
        return ctl_usage_error("reload", "'%s' is not a process id", pid_text);
    if (is_another_program((pid_t)pid))
        return ctl_fail("process %s is not phased", pid_text);
    int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0);
    if (listener < 0)
        return ctl_fail("cannot make a socket: %s", strerror(errno));
    int status = signal_and_wait(listener, (pid_t)pid, timeout_ms);
    close(listener);
    return status;
}

int reload_command(int argc, char **argv)
{
    static const struct option options[] = {{"admin", required_argument, NULL, 'a'},
                                            {"pid", required_argument, NULL, 'p'},
                                            {"timeout", required_argument, NULL, 't'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    const char *admin = NULL;
    const char *pid = NULL;
    uint64_t timeout_ms = DEFAULT_TIMEOUT_MS;
    for (int option; (option = getopt_long(argc, argv, ":a:p:t:h", options, NULL)) != -1;) {
        if (option == 'a')
            admin = optarg;
        else if (option == 'p')
            pid = optarg;
        else if (option == 'h')
            return print_help();
        else if (option != 't')
            return ctl_bad_option(option, argv);
        else if (!units_duration_ms(span_of(optarg), &timeout_ms) || timeout_ms == 0 ||
                 timeout_ms > INT32_MAX)
            return ctl_usage_error("reload", "'%s' is not a duration such as 30s", optarg);
    }
    if (optind < argc)
        return ctl_usage_error("reload", "unexpected argument '%s'", argv[optind]);
    if (admin && pid)
        return ctl_usage_error("reload", "give either --admin or --pid");
    return pid ? reload_by_signal(pid, (unsigned)timeout_ms)
               : reload_by_request(admin, (unsigned)timeout_ms);
}
