/* phasectl top: stats and recent stalls, kept fresh. */
#include "base/clock.h"
#include "ctl/display.h"
#include "ctl/terminal.h"
#include "ctl/watch.h"

#include <stdio.h>
#include <stdlib.h>

// clang-format off
static const char help[] =
    "Usage: phasectl top [OPTION]...\n"
    "Show the daemon's workers, phases, latency and newest stalls, live.\n\n"
    ADMIN_OPTION_HELP
    WINDOW_OPTION_HELP
    "  -i, --interval TIME   between updates, from 100ms (1s)\n"
    "  -n, --count N         print N updates as plain text, then exit\n"
    "\nKeys: q quits, w changes the window, a shows all workers, space pauses, arrows scroll.\n"
    "Without a terminal, top prints one update as plain text.\n";
// clang-format on

enum {
    STALLS_ON_SCREEN = 50,
    STALLS_IN_TEXT = 5,
    /* The rows that the screen needs whatever the worker count; each worker takes two more. */
    FIXED_ROWS = 22,
    WORKERS_SHOWN_LEAST = 2,
};

struct top {
    struct watch_options options;
    json_t *stats, *stalls; /* NULL while the daemon does not answer */
    struct error error;
    size_t scroll;
    bool paused, all_workers;
};

static void forget(struct top *top)
{
    json_decref(top->stats);
    json_decref(top->stalls);
    top->stats = top->stalls = NULL;
}

static int update(struct top *top, int64_t stall_limit)
{
    forget(top);
    int err = watch_fetch_stats(&top->options, &top->stats, &top->error);
    if (err == 0)
        err = watch_fetch_stalls(&top->options, stall_limit, &top->stalls, &top->error);
    if (err < 0)
        forget(top);
    return err;
}

static int print_updates(struct top *top)
{
    for (int64_t done = 0;;) {
        int err = update(top, STALLS_IN_TEXT);
        if (err < 0)
            return admin_fail(err, &top->error);
        struct display display = {0};
        display_stats(&display, top->stats);
        display_stalls(&display, top->stalls);
        int status = watch_print(&display.text);
        if (status != EXIT_SUCCESS || ++done >= top->options.count)
            return status;
        if (putchar('\n') == EOF || fflush(stdout) != 0)
            return EXIT_FAILURE;
        struct timespec interval = ns_timespec((uint64_t)top->options.interval_ms * NS_PER_MS);
        nanosleep(&interval, NULL);
    }
}

static void write_body(const struct top *top, unsigned rows, struct display *display)
{
    if (!top->stats) {
        buffer_append(&display->text, SPAN(STYLE_ALERT "No answer from phased. Still trying.\n"));
        append_printable(&display->text, span_of(top->error.text));
        buffer_append(&display->text, SPAN("\n"));
        return;
    }
    size_t fitting = rows > FIXED_ROWS ? (rows - FIXED_ROWS) / 2 : 0;
    if (!top->all_workers)
        display->worker_limit = fitting > WORKERS_SHOWN_LEAST ? fitting : WORKERS_SHOWN_LEAST;
    display_stats(display, top->stats);
    display_stalls(display, top->stalls);
}

static size_t count_lines(struct span text)
{
    size_t count = 0;
    for (; text.length; count++)
        span_cut(&text, '\n');
    return count;
}

static void draw(struct top *top)
{
    unsigned rows = terminal_rows();
    struct display display = {.on_screen = true};
    write_body(top, rows, &display);

    struct span body = buffer_span(&display.text);
    size_t lines = count_lines(body), room = rows - 1;
    if (top->scroll + room > lines)
        top->scroll = lines > room ? lines - room : 0;
    struct buffer screen = {0};
    for (size_t line = 0; line < top->scroll + room; line++) {
        struct span text = span_cut(&body, '\n');
        if (line >= top->scroll) {
            buffer_append(&screen, text);
            buffer_append(&screen, SPAN("\n"));
        }
    }
    buffer_printf(&screen, "%sq quit   w window   a %s workers   space %s%s",
                  top->paused ? STYLE_ALERT "PAUSED   " : "", top->all_workers ? "worst" : "all",
                  top->paused ? "resume" : "pause", lines > room ? "   arrows scroll" : "");
    bool failed = screen.failed || display.text.failed;
    terminal_draw(failed ? SPAN("out of memory") : buffer_span(&screen));
    buffer_free(&screen);
    buffer_free(&display.text);
}

static unsigned next_window(unsigned seconds)
{
    static const unsigned windows[] = {1, 10, 60, 300};
    for (size_t i = 0; i < sizeof windows / sizeof *windows; i++)
        if (windows[i] > seconds)
            return windows[i];
    return windows[0];
}

/* Returns whether new figures are wanted now. */
static bool handle(struct top *top, int event)
{
    switch (event) {
    case TERMINAL_TIMEOUT:
        return true;
    case 'w':
        top->options.window_seconds = next_window(top->options.window_seconds);
        top->paused = false;
        return true;
    case ' ':
        top->paused = !top->paused;
        return true;
    case 'a':
        top->all_workers = !top->all_workers;
        return false;
    case TERMINAL_DOWN:
    case 'j':
        top->scroll++;
        return false;
    case TERMINAL_UP:
    case 'k':
        top->scroll -= top->scroll > 0;
        return false;
    default:
        return false;
    }
}

static int run_on_screen(struct top *top)
{
    /* A wrong address or token is better said on the ordinary screen. */
    int err = update(top, STALLS_ON_SCREEN);
    if (err < 0)
        return admin_fail(err, &top->error);
    struct terminal terminal;
    err = terminal_open(&terminal);
    if (err < 0)
        return ctl_fail("cannot use the terminal: %s", strerror(-err));

    uint64_t interval = (uint64_t)top->options.interval_ms * NS_PER_MS;
    for (uint64_t due = clock_now() + interval;;) {
        draw(top);
        int event = terminal_wait(&terminal, due);
        if (event == TERMINAL_QUIT || event == 'q' || event == 'Q')
            break;
        if (!handle(top, event))
            continue;
        if (!top->paused)
            update(top, STALLS_ON_SCREEN);
        due = clock_now() + interval;
    }
    terminal_close(&terminal);
    return EXIT_SUCCESS;
}

int top_command(int argc, char **argv)
{
    struct top top = {0};
    int status = watch_parse(argc, argv, "awin", help, &top.options);
    if (status != WATCH_GO_ON)
        return status;
    bool on_screen = top.options.count < 0 && terminal_is_interactive();
    status = on_screen ? run_on_screen(&top) : print_updates(&top);
    forget(&top);
    return status;
}
