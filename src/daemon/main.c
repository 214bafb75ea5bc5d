#include "daemon/allocator.h"
#include "daemon/daemon.h"
#include "daemon/logger.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

/* A stack counts in full against RLIMIT_DATA and strict overcommit, and the usual is 8 MiB. */
static void size_thread_stacks(void)
{
    enum { STACK_BYTES = 2 << 20 }; /* glibc's own choice where RLIMIT_STACK is unlimited */
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_setattr_default_np(&attributes);
    pthread_attr_destroy(&attributes);
}

static int act(const struct command_line *line)
{
    if (line->action == ACTION_SERVE) {
        size_thread_stacks();
        return daemon_run(line, allocator_start);
    }
    if (line->action == ACTION_CHECK)
        return daemon_check(line);
    if (line->action == ACTION_HELP)
        command_line_help(stdout);
    else
        puts("phased " PACKAGE_VERSION);
    if (fflush(stdout) == 0)
        return EXIT_SUCCESS;
    log_line(LOG_ERR, "cannot write the output: %s", strerror(errno));
    return EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    logger_install();
    struct command_line line;
    struct error error;
    int status = EXIT_BAD_CONFIG;
    if (command_line_parse(argc, argv, &line, &error))
        log_line(LOG_ERR, "%s", error.text);
    else
        status = act(&line);
    assignments_free(&line.flags);
    return status;
}
