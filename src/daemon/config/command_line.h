/* phased's arguments, and the help that describes them. */
#pragma once

#include "daemon/config/settings.h"

#include <stdio.h>

enum action { ACTION_SERVE, ACTION_CHECK, ACTION_HELP, ACTION_VERSION };

struct command_line {
    enum action action;
    const char *config_path; /* or NULL */
    struct list flags;       /* assignments; free them, also after an error */
};

/* Returns 0, -EINVAL or -ENOMEM. */
int command_line_parse(int argc, char *const *argv, struct command_line *line, struct error *error);
void command_line_help(FILE *out);
