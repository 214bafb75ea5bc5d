/* The commands that show a running daemon: top, stats and stalls. */
#pragma once

#include "base/period.h"
#include "ctl/ctl.h"

command_fn top_command, stats_command, stalls_command;

struct watch_options {
    const char *admin;
    unsigned window_seconds;
    int64_t interval_ms;
    int64_t count, worker; /* -1 when not given */
    struct period period;
    bool json;
};

#define ADMIN_OPTION_HELP "  -a, --admin ADMIN     the daemon's admin listener\n"
#define WINDOW_OPTION_HELP "  -w, --window TIME     what the figures cover, from 1s to 5m (10s)\n"
#define JSON_OPTION_HELP "  -j, --json            print the daemon's JSON instead\n"

enum { WATCH_GO_ON = -1 };

/* Takes the options whose letters are in `accepted`. Returns WATCH_GO_ON or an exit code. */
int watch_parse(int argc, char **argv, const char *accepted, const char *help,
                struct watch_options *options);

/* These return as admin_fetch_json does. A `limit` of -1 takes every stall. */
int watch_fetch_stats(const struct watch_options *options, json_t **stats, struct error *error);
int watch_fetch_stalls(const struct watch_options *options, int64_t limit, json_t **stalls,
                       struct error *error);

/* Writes `text` to stdout and frees it. Returns the exit code. */
int watch_print(struct buffer *text);
