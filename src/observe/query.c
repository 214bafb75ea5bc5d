#include "observe/query.h"

#include "base/encoding.h"
#include "base/units.h"
#include "observe/history/chart.h"
#include "observe/window.h"

#include <errno.h>
#include <stdlib.h>

enum { VALUE_MAX = 64 };
enum { WINDOW, SINCE, UNTIL, AT, WORKER, LIMIT, POINTS, BEFORE, ID, STALL, KEY_COUNT };

/* In the order of query_key's bits. */
static const char *const keys[KEY_COUNT] = {"window", "since",  "until",  "at", "worker",
                                            "limit",  "points", "before", "id", "stall"};

/* "+" stays as it is: in a time it is a zone's sign, which people do not escape. */
static bool decode(struct span text, char value[VALUE_MAX])
{
    size_t length = 0;
    while (text.length) {
        int byte = percent_decode(&text);
        if (byte <= 0 || length == VALUE_MAX - 1)
            return false;
        value[length++] = (char)byte;
    }
    value[length] = '\0';
    return true;
}

static int split(struct span text, unsigned allowed, char values[KEY_COUNT][VALUE_MAX],
                 struct error *error)
{
    while (text.length) {
        struct span value = span_cut(&text, '&');
        struct span name = span_cut(&value, '=');
        if (!name.length || span_equals(name, SPAN("_"))) /* the usual way round a cache */
            continue;
        int key = 0;
        while (key < KEY_COUNT && !span_equals(name, span_of(keys[key])))
            key++;
        if (key == KEY_COUNT || !(allowed & 1U << key))
            return error_set(error, -EINVAL, "unknown parameter '%.*s'",
                             (int)(name.length < VALUE_MAX ? name.length : VALUE_MAX), name.data);
        if (!decode(value, values[key]))
            return error_set(error, -EINVAL, "%s: the value is too long or badly escaped",
                             keys[key]);
    }
    return 0;
}

/* A bare number of seconds, which may have a fraction. */
static bool parse_seconds(const char *text, uint64_t *ms)
{
    struct span fraction = span_of(text);
    uint64_t whole;
    if (!span_to_number(span_cut(&fraction, '.'), &whole) || whole > INT64_MAX / MS_PER_S - 1)
        return false;
    *ms = whole * MS_PER_S;
    for (size_t i = 0, scale = MS_PER_S / 10; i < fraction.length; i++, scale /= 10) {
        if (fraction.data[i] < '0' || fraction.data[i] > '9')
            return false;
        *ms += (uint64_t)(fraction.data[i] - '0') * scale;
    }
    return true;
}

static int parse_window(const char *text, bool may_be_long, struct query *query,
                        struct error *error)
{
    uint64_t ms = 0;
    if (!units_duration_ms(span_of(text), &ms) && !parse_seconds(text, &ms))
        ms = 0;
    uint64_t longest = may_be_long ? HISTORY_KEEPS : WINDOW_SECONDS_MAX * MS_PER_S;
    if (*text && (ms < MS_PER_S || ms > longest))
        return error_set(error, -EINVAL, "window: '%s' is not a duration from 1s to %s", text,
                         may_be_long ? "7d" : "5m");
    query->window = ms * NS_PER_MS;
    return 0;
}

static int parse_period(const char *since, const char *until, const char *at, struct query *query,
                        struct error *error)
{
    if (*at && (*since || *until))
        return error_set(error, -EINVAL, "give either at, or since and until");
    if (*at)
        since = until = at;
    query->is_moment = *since && strcmp(since, until) == 0;
    uint64_t since_ms;
    uint64_t until_ms;
    bool since_is_number = parse_seconds(since, &since_ms);
    bool until_is_number = parse_seconds(until, &until_ms);
    struct error problem;
    if (period_parse(*since && !since_is_number ? since : NULL,
                     *until && !until_is_number ? until : NULL, wall_clock_ms(), &query->period,
                     &problem) < 0)
        return *at ? error_set(error, -EINVAL, "at%s", problem.text + strcspn(problem.text, ":"))
                   : error_set(error, -EINVAL, "%s", problem.text + strspn(problem.text, "-"));
    if (since_is_number)
        query->period.since = (int64_t)since_ms;
    if (until_is_number)
        query->period.until = (int64_t)until_ms;
    if (*until && query->period.until < query->period.since)
        return error_set(error, -EINVAL, "until is before since");
    return 0;
}

static int parse_numbers(char values[KEY_COUNT][VALUE_MAX], struct query *query,
                         struct error *error)
{
    uint64_t *const places[KEY_COUNT] = {
        [LIMIT] = &query->limit, [POINTS] = &query->points, [BEFORE] = &query->before,
        [ID] = &query->stall,    [STALL] = &query->stall,
    };
    for (int key = WORKER; key < KEY_COUNT; key++) {
        uint64_t number;
        if (!*values[key])
            continue;
        if (!span_to_number(span_of(values[key]), &number) || (key != WORKER && number == 0))
            return error_set(error, -EINVAL, "%s: '%s' is not a %s number", keys[key], values[key],
                             key == WORKER ? "whole" : "positive");
        if (key == WORKER && number >= query->end_worker)
            return error_set(error, -EINVAL, "worker: there is no worker %s; the last is %zu",
                             values[key], query->end_worker - 1);
        if (key == POINTS && number > CHART_POINTS_MAX)
            return error_set(error, -EINVAL, "points: the most is %d", CHART_POINTS_MAX);
        if (key == WORKER) {
            query->names_worker = true;
            query->first_worker = number;
            query->end_worker = number + 1;
        } else {
            *places[key] = number;
        }
    }
    return 0;
}

int query_parse(struct span text, unsigned allowed, size_t worker_count, struct query *query,
                struct error *error)
{
    *query = (struct query){.end_worker = worker_count};
    char values[KEY_COUNT][VALUE_MAX] = {0};
    int err = split(text, allowed, values, error);
    if (!err)
        err = parse_window(values[WINDOW], allowed & QUERY_SINCE, query, error);
    if (!err)
        err = parse_period(values[SINCE], values[UNTIL], values[AT], query, error);
    return err ? err : parse_numbers(values, query, error);
}
