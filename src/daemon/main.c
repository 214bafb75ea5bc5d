#include "daemon/allocator.h"
#include "daemon/daemon.h"
#include "daemon/logger.h"
#include "daemon/user.h"

#include <errno.h>
#include <stdlib.h>

/* Takes the steps of a start that leave no trace: it binds nothing, and makes no log. */
static int check(const struct command_line *line)
{
    struct generation generation;
    struct error error;
    bool bad = generation_load(&generation, line->config_path, &line->flags, NULL, &error) ||
               daemon_check_admin(generation.config, &error) ||
               user_become(generation.config->user, &error) ||
               generation_check_roots(&generation, &error);
    if (bad) {
        log_line(LOG_ERR, "%s", error.text);
    } else {
        generation_warn_unreadable(&generation);
        puts("the configuration is valid");
    }
    generation_clear(&generation);
    return bad ? EXIT_BAD_CONFIG : EXIT_SUCCESS;
}

static int act(const struct command_line *line)
{
    if (line->action == ACTION_SERVE)
        return daemon_run(line, allocator_start);
    if (line->action == ACTION_CHECK)
        return check(line);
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
