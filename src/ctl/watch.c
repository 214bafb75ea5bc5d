/* The options and requests that top, stats, stalls and why share. */
#include "ctl/watch.h"

#include "base/units.h"
#include "observe/history/stall_rows.h"
#include "observe/why/answer.h"

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { WINDOW_MAX_MS = 300 * 1000, INTERVAL_MIN_MS = 100, INTERVAL_MAX_MS = 3600 * 1000 };

static const struct option known_options[] = {
    {"admin", required_argument, NULL, 'a'},     {"window", required_argument, NULL, 'w'},
    {"interval", required_argument, NULL, 'i'},  {"count", required_argument, NULL, 'n'},
    {"since", required_argument, NULL, 's'},     {"until", required_argument, NULL, 'u'},
    {"worker", required_argument, NULL, 'W'},    {"json", no_argument, NULL, 'j'},
    {"state-dir", required_argument, NULL, 'd'}, {"help", no_argument, NULL, 'h'},
};
enum { OPTION_COUNT = sizeof known_options / sizeof *known_options };

/* One command's share of the options, in the forms that getopt_long wants. */
struct option_set {
    struct option by_name[OPTION_COUNT + 1];
    char by_letter[2 * OPTION_COUNT + 2];
};

static void choose_options(const char *accepted, struct option_set *set)
{
    *set = (struct option_set){.by_letter = ":"};
    struct option *name = set->by_name;
    char *letter = set->by_letter + 1;
    for (const struct option *known = known_options; known < known_options + OPTION_COUNT;
         known++) {
        if (known->val != 'h' && !strchr(accepted, known->val))
            continue;
        *name++ = *known;
        *letter++ = (char)known->val;
        if (known->has_arg)
            *letter++ = ':';
    }
}

/* A bare number is seconds. */
static bool parse_length(const char *text, int64_t least_ms, int64_t most_ms, int64_t *ms)
{
    uint64_t number;
    if (span_to_number(span_of(text), &number) && number <= UINT32_MAX)
        number *= 1000;
    else if (!units_duration_ms(span_of(text), &number))
        return false;
    *ms = (int64_t)number;
    return *ms >= least_ms && *ms <= most_ms;
}

static bool parse_count(const char *text, uint64_t least, int64_t *count)
{
    uint64_t number;
    if (!span_to_number(span_of(text), &number) || number < least || number > INT32_MAX)
        return false;
    *count = (int64_t)number;
    return true;
}

/* Returns NULL, or what was expected instead. */
static const char *set_number(struct watch_options *options, int letter, const char *value)
{
    if (letter == 'n')
        return parse_count(value, 1, &options->count) ? NULL : "--count takes a number from 1";
    if (letter == 'W')
        return parse_count(value, 0, &options->worker) ? NULL : "--worker takes a number from 0";
    if (letter == 'i')
        return parse_length(value, INTERVAL_MIN_MS, INTERVAL_MAX_MS, &options->interval_ms)
                   ? NULL
                   : "--interval takes 100ms to 1h";
    int64_t ms;
    if (!parse_length(value, 1000, WINDOW_MAX_MS, &ms) || ms % 1000)
        return "--window takes whole seconds from 1s to 5m";
    options->window_seconds = (unsigned)(ms / 1000);
    return NULL;
}

/* `when` is the command's argument, if it has one. Returns as watch_parse does. */
static int set_period(const char *command, const char *when, const char *since, const char *until,
                      struct watch_options *options)
{
    if (when && (since || until))
        return ctl_usage_error(command, "give either a time, or --since and --until");
    uint64_t age;
    if (when && strcasecmp(when, "now") == 0)
        since = "1m";
    else if (when && units_duration_ms(span_of(when), &age))
        since = when;
    else if (when)
        since = until = when;
    options->is_moment = since && until && strcmp(since, until) == 0;
    struct error error;
    if (period_parse(since, until, wall_clock_ms(), &options->period, &error) < 0)
        return ctl_usage_error(command, "%s", error.text + (when ? strlen("--since: ") : 0));
    return WATCH_GO_ON;
}

int watch_parse(int argc, char **argv, const char *accepted, const char *help,
                struct watch_options *options)
{
    *options = (struct watch_options){
        .window_seconds = 10, .interval_ms = 1000, .count = -1, .worker = -1};
    struct option_set set;
    choose_options(accepted, &set);
    const char *since = NULL, *until = NULL, *expected;
    for (int letter; (letter = getopt_long(argc, argv, set.by_letter, set.by_name, NULL)) != -1;) {
        switch (letter) {
        case 'h':
            printf("%s\n" ADMIN_HELP, help);
            return EXIT_SUCCESS;
        case '?':
        case ':':
            return ctl_bad_option(letter, argv);
        case 'a':
            options->admin = optarg;
            break;
        case 'd':
            options->state_dir = optarg;
            break;
        case 's':
            since = optarg;
            break;
        case 'u':
            until = optarg;
            break;
        case 'j':
            options->json = true;
            break;
        default:
            expected = set_number(options, letter, optarg);
            if (expected)
                return ctl_usage_error(argv[0], "%s, not '%s'", expected, optarg);
        }
    }
    const char *when = optind < argc && strstr(accepted, WHEN_ARGUMENT) ? argv[optind++] : NULL;
    if (optind < argc)
        return ctl_usage_error(argv[0], "unexpected argument '%s'", argv[optind]);
    if (options->admin && options->state_dir)
        return ctl_usage_error(argv[0], "give either --admin or --state-dir");
    return set_period(argv[0], when, since, until, options);
}

/* Frees `target`. The document must have an array named `list`. */
static int fetch(const struct watch_options *options, struct buffer *target, const char *list,
                 json_t **json, struct error *error)
{
    struct admin_call call = {.admin = options->admin, .target = target->data};
    int err = target->failed ? error_set(error, -ENOMEM, "out of memory")
                             : admin_fetch_json(&call, json, error);
    buffer_free(target);
    if (err < 0 || json_is_array(json_object_get(*json, list)))
        return err;
    json_decref(*json);
    *json = NULL;
    return error_set(error, -EPROTO, "%s sent no \"%s\": is this the admin listener?",
                     admin_or_default(options->admin), list);
}

int watch_fetch_stats(const struct watch_options *options, json_t **stats, struct error *error)
{
    struct buffer target = {0};
    buffer_printf(&target, "/stats?window=%us", options->window_seconds);
    return fetch(options, &target, "workers", stats, error);
}

static void append_parameter(struct buffer *target, const char *name, int64_t value)
{
    if (value >= 0 && !target->failed)
        buffer_printf(target, "%c%s=%" PRId64,
                      memchr(target->data, '?', target->length) ? '&' : '?', name, value);
}

static void append_instant(struct buffer *target, const char *name, int64_t ms)
{
    if (ms < 0)
        return;
    append_parameter(target, name, ms / 1000);
    buffer_printf(target, ".%03d", (int)(ms % 1000));
}

/* The daemon may be in another time zone, so it gets the minute or second in UTC. */
static bool append_moment(struct buffer *target, struct period period)
{
    int64_t length = period.until + 1 - period.since;
    struct tm fields;
    char text[64];
    if (length == 1)
        append_instant(target, "at", period.since);
    else if ((length == MS_PER_MINUTE || length == MS_PER_S) && period.since % length == 0 &&
             gmtime_r(&(time_t){period.since / MS_PER_S}, &fields) &&
             strftime(text, sizeof text, length == MS_PER_S ? "%FT%TZ" : "%FT%RZ", &fields))
        buffer_printf(target, "?at=%s", text);
    else
        return false;
    return true;
}

/* Gives the daemon's answer, with the daemon's code, from its file. */
static int read_history(const struct watch_options *options, answer_fn *answer, int64_t limit,
                        json_t **json, struct error *error)
{
    struct history_question question = {.now = wall_clock_ms(),
                                        .period = options->period,
                                        .is_moment = options->is_moment,
                                        .worker = (int)options->worker,
                                        .limit = later(limit, 0)};
    struct buffer text = {0};
    struct error problem = {"out of memory"};
    struct database *db = db_new();
    if (db && db_read_folder(db, options->state_dir, error) < 0) {
        db_free(db);
        return -EIO;
    }
    bool answered =
        db && answer(db, &question, &text) == 0 && !db_take_failure(db, &problem) && !text.failed;
    *json = answered ? json_loadb(text.data, text.length, 0, NULL) : NULL;
    db_free(db);
    buffer_free(&text);
    return *json ? 0
                 : error_set(error, -EIO, "cannot read %s/" HISTORY_FILE_NAME ": %s",
                             options->state_dir, answered ? "the file is damaged" : problem.text);
}

/* The document must have an array named `list`. */
static int ask_history(const struct watch_options *options, const char *path, answer_fn *answer,
                       int64_t limit, const char *list, json_t **json, struct error *error)
{
    if (options->state_dir)
        return read_history(options, answer, limit, json, error);
    struct buffer target = {0};
    buffer_append(&target, span_of(path));
    if (!(answer == answer_why && options->is_moment && append_moment(&target, options->period))) {
        append_instant(&target, "since", options->period.since);
        append_instant(&target, "until", options->period.until);
    }
    append_parameter(&target, "worker", options->worker);
    append_parameter(&target, "limit", limit);
    return fetch(options, &target, list, json, error);
}

int watch_fetch_stalls(const struct watch_options *options, int64_t limit, json_t **stalls,
                       struct error *error)
{
    return ask_history(options, "/stalls", answer_stalls, limit, "stalls", stalls, error);
}

int watch_fetch_why(const struct watch_options *options, json_t **answer, struct error *error)
{
    return ask_history(options, "/why", answer_why, options->count, "causes", answer, error);
}

int watch_fetch_incidents(const struct watch_options *options, json_t **answer, struct error *error)
{
    return ask_history(options, "/incidents", answer_incidents, options->count, "incidents", answer,
                       error);
}

int watch_print(struct buffer *text)
{
    int status = text->failed ? ctl_fail("out of memory") : EXIT_SUCCESS;
    if (status == EXIT_SUCCESS && text->length)
        fwrite(text->data, 1, text->length, stdout);
    buffer_free(text);
    return status;
}
