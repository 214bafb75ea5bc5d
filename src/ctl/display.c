#include "ctl/display.h"

#include "base/period.h"
#include "ctl/ctl.h"
#include "ctl/table.h"
#include "ctl/terminal.h"

#include <math.h>
#include <stdio.h>
#include <time.h>

#define PHASE_HEADINGS "TIMERS|PENDING|IDLE|PREPARE|POLL|CHECK|CLOSE|TICK|MICRO"
static const char *const phases[] = {"timers", "pending", "idle",      "prepare",  "poll",
                                     "check",  "close",   "next_tick", "microtask"};

enum { BLOCKED_LINES_ON_SCREEN = 3 };

struct short_text {
    char text[48];
};

double number_at(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static double number_in(const json_t *object, const char *outer, const char *key)
{
    return number_at(json_object_get(object, outer), key);
}

struct span text_at(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_string(value)
               ? (struct span){json_string_value(value), json_string_length(value)}
               : SPAN("-");
}

/* About three digits, in the unit that suits. */
static struct short_text duration_text(double ms)
{
    static const struct {
        double below_ms, unit_ms;
        int decimals;
        const char *unit;
    } scales[] = {
        {0.0005, 1, 0, ""},          {0.9995, 1e-3, 0, "us"},  {9.995, 1, 2, "ms"},
        {99.95, 1, 1, "ms"},         {999.5, 1, 0, "ms"},      {9995, 1e3, 2, "s"},
        {120e3, 1e3, 1, "s"},        {7200e3, 60e3, 0, "min"}, {172800e3, 3600e3, 1, "h"},
        {INFINITY, 86400e3, 1, "d"},
    };
    size_t i = 0;
    while (i + 1 < sizeof scales / sizeof *scales && ms >= scales[i].below_ms)
        i++;
    struct short_text out;
    snprintf(out.text, sizeof out.text, "%.*f%s", scales[i].decimals, ms / scales[i].unit_ms,
             scales[i].unit);
    return out;
}

static struct short_text local_time_text(const json_t *object, bool with_date)
{
    struct short_text out = {"-"};
    int64_t ms;
    if (!timestamp_parse(text_at(object, "time"), &ms))
        return out;
    struct tm fields;
    if (!localtime_r(&(time_t){ms / 1000}, &fields))
        return out;
    size_t length = strftime(out.text, sizeof out.text, with_date ? "%F %T" : "%T", &fields);
    snprintf(out.text + length, sizeof out.text - length, ".%03d", (int)(ms % 1000));
    return out;
}

static void add_duration(struct table *table, double ms)
{
    table_text(table, span_of(duration_text(ms).text));
}

static void add_share(struct table *table, double share)
{
    table_printf(table, share > 0 ? "%.1f%%" : "%.0f", 100 * share);
}

static void add_worker_name(struct table *table, const json_t *worker)
{
    if (json_object_get(worker, "id"))
        table_printf(table, "%.0f", number_at(worker, "id"));
    else
        table_text(table, SPAN("all"));
}

static void start_line(struct display *display, const char *style)
{
    if (display->on_screen)
        buffer_append(&display->text, span_of(style));
}

static void finish_table(struct display *display, struct table *table)
{
    if (display->text.length)
        buffer_append(&display->text, SPAN("\n"));
    start_line(display, STYLE_HEADING);
    table_finish(table, &display->text);
}

static void write_summary(struct display *display, const json_t *stats)
{
    struct buffer *out = &display->text;
    size_t workers = json_array_size(json_object_get(stats, "workers"));
    buffer_append(out, SPAN("phased "));
    append_printable(out, text_at(stats, "version"));
    buffer_printf(out, "  %.8s  up %s  %zu worker%s  last %gs%s%s\n",
                  local_time_text(stats, false).text,
                  duration_text(1e3 * number_at(stats, "uptime_seconds")).text, workers,
                  workers == 1 ? "" : "s", number_at(stats, "window_seconds"),
                  json_is_false(json_object_get(stats, "ready")) ? "  NOT READY" : "",
                  json_is_false(json_object_get(stats, "healthy")) ? "  UNHEALTHY" : "");
}

static void write_blocked_worker(struct display *display, const json_t *worker,
                                 const json_t *blocked)
{
    struct buffer *out = &display->text;
    start_line(display, STYLE_ALERT);
    buffer_printf(out, "BLOCKED: worker %.0f for %s in ", number_at(worker, "id"),
                  duration_text(number_at(blocked, "ms")).text);
    append_printable(out, text_at(blocked, "phase"));
    buffer_append(out, SPAN(": "));
    append_printable(out, text_at(blocked, "callback"));
    buffer_append(out, SPAN("\n"));
}

static void write_blocked(struct display *display, const json_t *workers)
{
    size_t limit = display->worker_limit ? BLOCKED_LINES_ON_SCREEN : SIZE_MAX, count = 0;
    for (size_t i = 0; i < json_array_size(workers); i++) {
        const json_t *worker = json_array_get(workers, i);
        const json_t *blocked = json_object_get(worker, "blocked");
        if (json_is_object(blocked) && count++ < limit)
            write_blocked_worker(display, worker, blocked);
    }
    if (count > limit) {
        start_line(display, STYLE_ALERT);
        buffer_printf(&display->text, "BLOCKED: %zu more\n", count - limit);
    }
}

static double worst_lag(const json_t *worker)
{
    return fmax(number_in(worker, "lag_ms", "max"), number_in(worker, "blocked", "ms"));
}

static bool is_listed(const struct display *display, const json_t *workers, size_t index)
{
    if (!display->worker_limit)
        return true;
    double own = worst_lag(json_array_get(workers, index));
    size_t ahead = 0;
    for (size_t i = 0; i < json_array_size(workers); i++) {
        double other = worst_lag(json_array_get(workers, i));
        ahead += other > own || (other == own && i < index);
    }
    return ahead < display->worker_limit;
}

typedef void worker_row_fn(struct table *table, const json_t *worker);

static void write_worker_table(struct display *display, const json_t *stats, const char *headings,
                               worker_row_fn *add_row)
{
    const json_t *workers = json_object_get(stats, "workers");
    struct table table;
    table_start(&table, headings);
    for (size_t i = 0; i < json_array_size(workers); i++)
        if (is_listed(display, workers, i))
            add_row(&table, json_array_get(workers, i));
    if (json_array_size(workers) > 1)
        add_row(&table, json_object_get(stats, "total"));
    finish_table(display, &table);
}

static void add_load_row(struct table *table, const json_t *worker)
{
    const json_t *requests = json_object_get(worker, "requests");
    add_worker_name(table, worker);
    add_share(table, number_at(worker, "utilization"));
    add_duration(table, number_in(worker, "lag_ms", "p99"));
    add_duration(table, number_in(worker, "lag_ms", "max"));
    table_printf(table, "%.0f", number_at(requests, "per_second"));
    add_duration(table, number_in(requests, "duration_ms", "p99"));
    table_printf(table, "%.0f", number_at(worker, "connections"));
    table_printf(table, "%.0f", number_in(worker, "pool", "running"));
    table_printf(table, "%.0f", number_in(worker, "pool", "queued"));
    table_printf(table, "%.0f", number_at(worker, "stalls"));
}

static void add_phase_row(struct table *table, const json_t *worker)
{
    const json_t *times = json_object_get(worker, "phases");
    size_t count = sizeof phases / sizeof *phases;
    double wait_ms = number_at(worker, "wait_ms"), wall_ms = wait_ms;
    for (size_t i = 0; i < count; i++)
        wall_ms += number_in(times, phases[i], "ms");
    double per_ms = wall_ms > 0 ? 1 / wall_ms : 0;
    add_worker_name(table, worker);
    for (size_t i = 0; i < count; i++)
        add_share(table, number_in(times, phases[i], "ms") * per_ms);
    add_share(table, wait_ms * per_ms);
}

static void write_latency(struct display *display, const json_t *total)
{
    static const char *const rows[][2] = {
        {"duration_ms", "whole request"},
        {"loop_wait_ms", "  waiting for the loop"},
        {"pool_wait_ms", "  waiting for the pool"},
        {"disk_ms", "  disk"},
        {"send_ms", "  sending"},
        {"client_ms", "  waiting for the client"},
        {"handshake_ms", "  TLS handshake"},
    };
    enum { ROWS_ALWAYS_SHOWN = 5 };
    static const char *const quantiles[] = {"p50", "p90", "p99", "max"};
    const json_t *requests = json_object_get(total, "requests");
    struct table table;
    table_start(&table, "<LATENCY|P50|P90|P99|MAX");
    for (size_t row = 0; row < sizeof rows / sizeof *rows; row++) {
        if (row >= ROWS_ALWAYS_SHOWN && number_in(requests, rows[row][0], "max") == 0)
            continue;
        table_text(&table, span_of(rows[row][1]));
        for (size_t i = 0; i < sizeof quantiles / sizeof *quantiles; i++)
            add_duration(&table, number_in(requests, rows[row][0], quantiles[i]));
    }
    finish_table(display, &table);
}

void display_stats(struct display *display, const json_t *stats)
{
    const json_t *workers = json_object_get(stats, "workers");
    write_summary(display, stats);
    write_blocked(display, workers);
    if (display->worker_limit && display->worker_limit < json_array_size(workers))
        buffer_printf(&display->text, "Showing the %zu workers with the most lag.\n",
                      display->worker_limit);
    write_worker_table(display, stats,
                       "WORKER|BUSY|LAG P99|LAG MAX|REQ/S|REQ P99|CONNS|JOBS|QUEUED|STALLS",
                       add_load_row);
    write_worker_table(display, stats, "WORKER|" PHASE_HEADINGS "|WAIT", add_phase_row);
    write_latency(display, json_object_get(stats, "total"));
}

static void add_stall_row(struct table *table, const json_t *stall, bool with_date)
{
    table_text(table, span_of(local_time_text(stall, with_date).text));
    table_printf(table, "%.0f", number_at(stall, "worker"));
    bool goes_on = json_is_true(json_object_get(stall, "in_progress"));
    table_printf(table, "%s%s", goes_on ? ">" : "", duration_text(number_at(stall, "ms")).text);
    table_text(table,
               text_at(stall, json_object_get(stall, "exact_cause") ? "exact_cause" : "cause"));
    table_printf(table, "%.0f", number_at(stall, "delayed_requests"));
    table_text(table, text_at(stall, "phase"));
    table_text(table, text_at(stall, "callback"));
    struct buffer request = {0};
    buffer_append(&request, text_at(stall, "request"));
    if (json_is_true(json_object_get(stall, "request_waited")))
        buffer_append(&request, SPAN(" (held up)"));
    table_text(table, buffer_span(&request));
    buffer_free(&request);
}

void display_stalls(struct display *display, const json_t *stalls)
{
    const json_t *list = json_object_get(stalls, "stalls");
    size_t count = json_array_size(list);
    if (count == 0) {
        bool has_record = !span_equals(text_at(stalls, "coverage"), SPAN("none"));
        buffer_printf(&display->text, "%s%s\n", display->text.length ? "\n" : "",
                      has_record ? "No stalls." : "There is no record of this period.");
        return;
    }
    struct table table;
    table_start(&table, "<STALL AT|WORKER|LENGTH|<CAUSE|DELAYED|<PHASE|<CALLBACK|<REQUEST");
    for (size_t i = 0; i < count; i++)
        add_stall_row(&table, json_array_get(list, display->on_screen ? count - 1 - i : i),
                      !display->on_screen);
    finish_table(display, &table);
}

void display_stalls_of_period(struct display *display, const json_t *stalls)
{
    display_period(display, stalls);
    if (number_at(stalls, "dropped") > 0)
        buffer_printf(&display->text, "%.0f shorter stalls were dropped to make room.\n",
                      number_at(stalls, "dropped"));
    if (json_is_true(json_object_get(stalls, "more")))
        buffer_printf(&display->text, "Only the newest %zu are listed: see --count and --until.\n",
                      json_array_size(json_object_get(stalls, "stalls")));
    display_stalls(display, stalls);
}
