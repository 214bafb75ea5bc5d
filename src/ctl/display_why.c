/* The answers that come from the history, as lines for people. */
#include "ctl/display.h"

#include "base/format.h"
#include "base/period.h"
#include "ctl/ctl.h"
#include "ctl/table.h"

#include <time.h>

enum { GAPS_SHOWN = 5, EVENTS_SHOWN = 10, FRAMES_SHOWN = 12 };

static void append_at(struct buffer *out, const char *prefix, const json_t *object, const char *key)
{
    format_text(out, prefix);
    append_printable(out, text_at(object, key));
}

static bool has_text(const json_t *object, const char *key)
{
    return json_string_length(json_object_get(object, key)) > 0;
}

static struct tm local_time_at(const json_t *object, const char *key)
{
    int64_t ms = 0;
    struct tm fields = {0};
    timestamp_parse(text_at(object, key), &ms);
    localtime_r(&(time_t){ms / 1000}, &fields);
    return fields;
}

/* The date is left out if it is that of `known`. */
static void append_time(struct buffer *out, struct tm time, struct tm known, bool with_zone)
{
    char text[64];
    bool same_day = time.tm_year == known.tm_year && time.tm_yday == known.tm_yday;
    buffer_append(out,
                  (struct span){text, same_day ? 0 : strftime(text, sizeof text, "%F ", &time)});
    buffer_append(out, (struct span){text, strftime(text, sizeof text, "%T", &time)});
    if (with_zone)
        buffer_append(out, (struct span){text, strftime(text, sizeof text, " %Z", &time)});
}

static struct tm today(void)
{
    struct tm fields = {0};
    localtime_r(&(time_t){time(NULL)}, &fields);
    return fields;
}

static void append_period(struct buffer *out, const json_t *object, bool with_zone)
{
    struct tm since = local_time_at(object, "since");
    struct tm until = local_time_at(object, "until");
    append_time(out, since, today(), with_zone && since.tm_gmtoff != until.tm_gmtoff);
    format_text(out, " to ");
    append_time(out, until, since, with_zone);
}

void display_period(struct display *display, const json_t *answer)
{
    struct buffer *out = &display->text;
    if (!has_text(answer, "since"))
        return;
    append_period(out, answer, true);
    append_at(out, ", ", answer, "coverage_text");
    format_text(out,
                json_is_true(json_object_get(answer, "ongoing")) ? ", still going on\n" : "\n");
    const json_t *gaps = json_object_get(answer, "gaps");
    if (span_equals(text_at(answer, "coverage"), SPAN("none")))
        return;
    for (size_t i = 0; i < json_array_size(gaps) && i < GAPS_SHOWN; i++) {
        const json_t *gap = json_array_get(gaps, i);
        struct span reason = text_at(gap, "reason");
        format_text(out, span_equals(reason, SPAN("down"))      ? "  down: "
                         : span_equals(reason, SPAN("dropped")) ? "  dropped: "
                                                                : "  not recorded: ");
        append_period(out, gap, false);
        format_text(out, "\n");
    }
    if (json_array_size(gaps) > GAPS_SHOWN)
        buffer_printf(out, "  and %zu more gaps\n", json_array_size(gaps) - GAPS_SHOWN);
}

static void write_causes(struct buffer *out, const json_t *answer)
{
    const json_t *causes = json_object_get(answer, "causes");
    if (json_array_size(causes) == 0) {
        append_at(out, "Cause: ", answer, "cause");
        append_at(out, ". ", answer, "summary");
        format_text(out, "\n");
    }
    for (size_t i = 0; i < json_array_size(causes); i++) {
        append_at(out, i ? "Also: " : "Cause: ", json_array_get(causes, i), "cause");
        append_at(out, ". ", json_array_get(causes, i), "evidence");
        format_text(out, "\n");
    }
}

static void write_names(struct buffer *out, const char *heading, const json_t *list,
                        const char *key)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *entry = json_array_get(list, i);
        append_at(out, i ? ", " : heading, entry, key);
        if (number_at(entry, "slow_requests") > 0)
            buffer_printf(out, " %s",
                          words_count((uint64_t)number_at(entry, "slow_requests")).text);
    }
    format_text(out, json_array_size(list) ? ".\n" : "");
}

static struct words duration_at(const json_t *object, const char *key)
{
    return words_duration((uint64_t)(number_at(object, key) * 1000));
}

static void write_slowest(struct buffer *out, const json_t *request)
{
    if (!request)
        return;
    append_at(out, "Slowest: ", request, "path");
    if (has_text(request, "client"))
        append_at(out, " for ", request, "client");
    double status = number_at(request, "status");
    if (status > 0)
        buffer_printf(out, ", %s, status %.0f.\n", duration_at(request, "ms").text, status);
    else
        buffer_printf(out, ", still waiting after %s.\n", duration_at(request, "ms").text);
}

static void write_stall(struct buffer *out, const json_t *stall)
{
    if (!stall)
        return;
    buffer_printf(out, "Longest stall: %s on worker %.0f", duration_at(stall, "ms").text,
                  number_at(stall, "worker"));
    append_at(out, ", in \"", stall, "callback");
    format_text(out, "\"");
    if (has_text(stall, "request") && !json_is_true(json_object_get(stall, "request_waited")))
        append_at(out, ", serving ", stall, "request");
    if (has_text(stall, "syscall"))
        append_at(out, ", asleep in ", stall, "syscall");
    format_text(out, json_is_true(json_object_get(stall, "unfinished"))    ? "; it never ended.\n"
                     : json_is_true(json_object_get(stall, "in_progress")) ? "; it goes on.\n"
                                                                           : ".\n");
    const json_t *stack = json_object_get(stall, "stack");
    for (size_t i = 0; i < json_array_size(stack) && i < FRAMES_SHOWN; i++) {
        format_text(out, i ? " < " : "Stack: ");
        append_printable(out, span_of(json_string_value(json_array_get(stack, i))));
    }
    format_text(out, json_array_size(stack) ? "\n" : "");
}

static void write_events(struct buffer *out, const json_t *events)
{
    size_t count = json_array_size(events);
    size_t first = count > EVENTS_SHOWN ? count - EVENTS_SHOWN : 0;
    for (size_t i = first; i < count; i++) {
        const json_t *event = json_array_get(events, i);
        append_at(out, i > first ? ", " : first ? "Last events: " : "Events: ", event, "event");
        format_text(out, " at ");
        append_time(out, local_time_at(event, "time"), today(), false);
        if (has_text(event, "detail")) {
            append_at(out, " (", event, "detail");
            format_text(out, ")");
        }
    }
    format_text(out, count ? ".\n" : "");
}

static void write_incidents(struct buffer *out, const json_t *answer)
{
    const json_t *incidents = json_object_get(answer, "incidents");
    struct table table;
    table_start(&table, "<INCIDENT|<CAUSE|P99|SLOW|<SUMMARY");
    for (size_t i = 0; i < json_array_size(incidents); i++) {
        const json_t *incident = json_array_get(incidents, i);
        struct buffer period = {0};
        append_period(&period, incident, false);
        table_text(&table, buffer_span(&period));
        buffer_free(&period);
        table_text(&table, text_at(incident, "cause"));
        table_printf(&table, "%s",
                     number_at(incident, "p99_ms") > 0 ? duration_at(incident, "p99_ms").text
                                                       : "-");
        table_printf(&table, "%s",
                     words_count((uint64_t)number_at(incident, "slow_requests")).text);
        table_text(&table, text_at(incident, "summary"));
    }
    format_text(out, "\n");
    table_finish(&table, out);
    if (json_is_true(json_object_get(answer, "more")))
        format_text(out, "Smaller incidents are left out.\n");
}

void display_why(struct display *display, const json_t *answer)
{
    struct buffer *out = &display->text;
    display_period(display, answer);
    if (has_text(answer, "headline")) {
        append_at(out, "", answer, "headline");
        format_text(out, "\n");
    }
    write_causes(out, answer);
    write_names(out, "Paths: ", json_object_get(answer, "paths"), "path");
    write_names(out, "Clients: ", json_object_get(answer, "clients"), "address");
    write_slowest(out, json_array_get(json_object_get(answer, "slowest"), 0));
    write_stall(out, json_array_get(json_object_get(answer, "stalls"), 0));
    const json_t *ruled_out = json_object_get(answer, "ruled_out");
    for (size_t i = 0; i < json_array_size(ruled_out); i++) {
        format_text(out, i ? ", " : "Ruled out: ");
        append_printable(out, span_of(json_string_value(json_array_get(ruled_out, i))));
    }
    format_text(out, json_array_size(ruled_out) ? ".\n" : "");
    write_events(out, json_object_get(answer, "events"));
    const json_t *causes = json_object_get(answer, "causes");
    for (size_t i = 0; i < json_array_size(causes); i++) {
        append_at(out, "Try: ", json_array_get(causes, i), "advice");
        format_text(out, "\n");
    }
    if (json_array_size(json_object_get(answer, "incidents")) > 1)
        write_incidents(out, answer);
}

void display_incidents(struct display *display, const json_t *answer)
{
    struct buffer *out = &display->text;
    display_period(display, answer);
    write_events(out, json_object_get(answer, "events"));
    if (json_array_size(json_object_get(answer, "incidents")) == 0) {
        bool has_record = !span_equals(text_at(answer, "coverage"), SPAN("none"));
        format_text(out, has_record ? "No incidents.\n" : "There is no record of this period.\n");
        return;
    }
    write_incidents(out, answer);
    format_text(out, "\nFor one of them, give its time: phasectl why HH:MM:SS\n");
}
