/* phasectl stats, stalls and why: one document, as text or as JSON. */
#include "ctl/display.h"
#include "ctl/watch.h"

// clang-format off
#define WHEN_HELP \
    "\nWHEN is a local time (14:00, 14:00:30), an age (90s, 10m, 1h30m), or a timestamp\n" \
    "(2027-01-02 14:00, 2027-01-02T14:00:00Z). A period ends with the whole minute or second named.\n"

static const char stats_help[] =
    "Usage: phasectl stats [OPTION]...\n"
    "Print each worker's load, lag and time by phase, and where requests spent their time.\n\n"
    ADMIN_OPTION_HELP
    WINDOW_OPTION_HELP
    JSON_OPTION_HELP;

static const char stalls_help[] =
    "Usage: phasectl stalls [OPTION]...\n"
    "List the stalls in the history, oldest first, in local time.\n\n"
    ADMIN_OPTION_HELP
    STATE_DIR_OPTION_HELP
    "  -s, --since WHEN      leave out earlier stalls\n"
    "  -u, --until WHEN      leave out later stalls\n"
    "  -W, --worker N        only this worker's\n"
    "  -n, --count N         only the newest N (1000)\n"
    JSON_OPTION_HELP
    WHEN_HELP;

static const char why_help[] =
    "Usage: phasectl why [OPTION]... [WHEN]\n"
    "Say why requests were slow at that time: the cause, the evidence, the paths and clients, and\n"
    "what to try. Given an age such as 10m, it looks at all the time since. With no time, it lists\n"
    "the incidents of the last day, worst first.\n\n"
    ADMIN_OPTION_HELP
    STATE_DIR_OPTION_HELP
    "  -s, --since WHEN      explain a period that starts then\n"
    "  -u, --until WHEN      explain a period that ends then\n"
    "  -n, --count N         list at most N incidents (100)\n"
    JSON_OPTION_HELP
    WHEN_HELP;
// clang-format on

/* Enough for any figure, and too few to show binary rounding. */
enum { JSON_DIGITS = 15 };

typedef void display_fn(struct display *display, const json_t *document);

static int append_chunk(const char *data, size_t length, void *text)
{
    return buffer_append(text, (struct span){data, length}) ? 0 : -1;
}

/* Takes the document. */
static int show(const struct watch_options *options, json_t *document, display_fn *write_display)
{
    struct display display = {0};
    if (options->json) {
        /* Escaping all but ASCII keeps a request's C1 controls from the terminal. */
        size_t flags = JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(JSON_DIGITS);
        if (json_dump_callback(document, append_chunk, &display.text, flags) < 0)
            display.text.failed = true;
        buffer_append(&display.text, SPAN("\n"));
    } else {
        write_display(&display, document);
    }
    json_decref(document);
    return watch_print(&display.text);
}

int stats_command(int argc, char **argv)
{
    struct watch_options options;
    int status = watch_parse(argc, argv, "awj", stats_help, &options);
    if (status != WATCH_GO_ON)
        return status;
    json_t *stats;
    struct error error;
    int err = watch_fetch_stats(&options, &stats, &error);
    return err < 0 ? admin_fail(err, &error) : show(&options, stats, display_stats);
}

int stalls_command(int argc, char **argv)
{
    struct watch_options options;
    int status = watch_parse(argc, argv, "adsuWnj", stalls_help, &options);
    if (status != WATCH_GO_ON)
        return status;
    json_t *stalls;
    struct error error;
    int err = watch_fetch_stalls(&options, options.count, &stalls, &error);
    return err < 0 ? admin_fail(err, &error) : show(&options, stalls, display_stalls_of_period);
}

int why_command(int argc, char **argv)
{
    struct watch_options options;
    int status = watch_parse(argc, argv, "adsunj" WHEN_ARGUMENT, why_help, &options);
    if (status != WATCH_GO_ON)
        return status;
    bool lists = options.period.since < 0 && options.period.until < 0 && !options.json;
    json_t *answer;
    struct error error;
    int err = lists ? watch_fetch_incidents(&options, &answer, &error)
                    : watch_fetch_why(&options, &answer, &error);
    return err < 0 ? admin_fail(err, &error)
                   : show(&options, answer, lists ? display_incidents : display_why);
}
