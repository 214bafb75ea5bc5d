#include "daemon/allocator.h"
#include "daemon/daemon.h"
#include "daemon/logger.h"

#include <errno.h>
#include <stdlib.h>

static int act(const struct command_line *line)
{
    if (line->action == ACTION_SERVE)
        return daemon_run(line, allocator_start);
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
