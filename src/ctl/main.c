/* phasectl: finds the command and runs it. */
#include "ctl/ctl.h"
#include "ctl/reload.h"
#include "ctl/run.h"
#include "ctl/watch.h"

#include <errno.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>

static const struct command {
    const char *name;
    command_fn *run;
    const char *summary;
} commands[] = {
    /* Watching a daemon. */
    {"why", why_command, "name the cause of a latency spike, or list the day's incidents"},
    {"top", top_command, "show workers, phases, latency and stalls, live"},
    {"stats", stats_command, "print the same figures once"},
    {"stalls", stalls_command, "list the times that a worker's loop was held up, and why"},

    /* Running scenarios. */
    {"run", run_command, "run a scenario on the event loop, here or on a live worker"},

    /* Controlling a daemon. */
    {"reload", reload_command, "apply the config and certificates again, and report the outcome"},

    {NULL, NULL, NULL},
};

static int print_help(void)
{
    puts("Usage: phasectl COMMAND [OPTION]...\n"
         "Watch and control a running phased, or run scenarios on its event loop.\n");
    for (const struct command *command = commands; command->name; command++)
        printf("  %-8s %s\n", command->name, command->summary);
    puts("\n  -h, --help     show this, or after a command, its options\n"
         "  -V, --version  show the version");
    return EXIT_SUCCESS;
}

static int print_version(void)
{
    puts("phasectl " PACKAGE_VERSION);
    return EXIT_SUCCESS;
}

static int dispatch(int argc, char **argv)
{
    if (argc < 2)
        return ctl_usage_error(NULL, "a command is needed");
    const char *name = argv[1];
    if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0)
        return print_help();
    if (strcmp(name, "--version") == 0 || strcmp(name, "-V") == 0)
        return print_version();
    for (const struct command *command = commands; command->name; command++)
        if (strcmp(name, command->name) == 0)
            return command->run(argc - 1, argv + 1);
    return ctl_usage_error(NULL, "unknown %s '%s'", name[0] == '-' ? "option" : "command", name);
}

int main(int argc, char **argv)
{
    setlocale(LC_CTYPE, "");
    int status = dispatch(argc, argv);
    if (fflush(stdout) != 0)
        return ctl_fail("cannot write the output: %s", strerror(errno));
    if (ferror(stdout))
        return ctl_fail("cannot write the output");
    return status;
}
