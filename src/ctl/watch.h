/* The commands that show a running daemon: top, stats, stalls and why. */
#pragma once

#include "base/period.h"
#include "ctl/ctl.h"

command_fn top_command, stats_command, stalls_command, why_command;

struct watch_options {
    const char *admin, *state_dir;
    unsigned window_seconds;
    int64_t interval_ms;
    int64_t count, worker; /* -1 when not given */
    struct period period;
    bool is_moment; /* the period is one time, such as a minute */
    bool json;
};

#define ADMIN_OPTION_HELP "  -a, --admin ADMIN     the daemon's admin listener\n"
#define STATE_DIR_OPTION_HELP                                                                      \
    "  -d, --state-dir DIR   read the history there, in place of asking the daemon\n"
#define WINDOW_OPTION_HELP "  -w, --window TIME     what the figures cover, from 1s to 5m (10s)\n"
#define JSON_OPTION_HELP "  -j, --json            print the daemon's JSON instead\n"

/* Among the letters of a command's options: it also takes a time as its argument. */
#define WHEN_ARGUMENT "@"

enum { WATCH_GO_ON = -1 };

/* Takes the options whose letters are in `accepted`. Returns WATCH_GO_ON or an exit code. */
int watch_parse(int argc, char **argv, const char *accepted, const char *help,
                struct watch_options *options);

/* These return as admin_fetch_json does. A `limit` of -1 is the default. */
int watch_fetch_stats(const struct watch_options *options, json_t **stats, struct error *error);
int watch_fetch_stalls(const struct watch_options *options, int64_t limit, json_t **stalls,
                       struct error *error);
int watch_fetch_why(const struct watch_options *options, json_t **answer, struct error *error);
int watch_fetch_incidents(const struct watch_options *options, json_t **answer,
                          struct error *error);

/* Writes `text` to stdout and frees it. Returns the exit code. */
int watch_print(struct buffer *text);
