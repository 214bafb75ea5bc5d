#include "base/period.h"

#include "base/units.h"

#include <errno.h>
#include <time.h>

enum { SECOND = 1000, MINUTE = 60 * SECOND, HOUR = 60 * MINUTE };

/* Each take function consumes what it names from the front of `text`, or returns false. */
static bool take_char(struct span *text, char c)
{
    if (!text->length || ascii_lower(text->data[0]) != c)
        return false;
    *text = span_skip(*text, 1);
    return true;
}

static bool take_number(struct span *text, size_t fewest, size_t most, int limit, int *number)
{
    size_t count = 0;
    while (count < text->length && count < most && text->data[count] >= '0' &&
           text->data[count] <= '9')
        count++;
    uint64_t value;
    if (count < fewest || !span_to_number((struct span){text->data, count}, &value) ||
        value > (uint64_t)limit)
        return false;
    *number = (int)value;
    *text = span_skip(*text, count);
    return true;
}

struct civil_time {
    struct tm fields;
    int ms;
    enum { TO_THE_DAY, TO_THE_MINUTE, TO_THE_SECOND, EXACT } precision;
};

/* The last millisecond of the day, minute or second that was named. */
static void move_to_end(struct civil_time *time)
{
    if (time->precision == TO_THE_DAY) {
        time->fields.tm_hour = 23;
        time->fields.tm_min = 59;
    }
    if (time->precision <= TO_THE_MINUTE)
        time->fields.tm_sec = 59;
    if (time->precision <= TO_THE_SECOND)
        time->ms = SECOND - 1;
}

static bool take_clock(struct span *text, struct civil_time *time)
{
    time->fields.tm_sec = time->ms = 0;
    if (!take_number(text, 1, 2, 23, &time->fields.tm_hour) || !take_char(text, ':') ||
        !take_number(text, 2, 2, 59, &time->fields.tm_min))
        return false;
    time->precision = TO_THE_MINUTE;
    if (!take_char(text, ':'))
        return true;
    if (!take_number(text, 2, 2, 60, &time->fields.tm_sec))
        return false;
    time->precision = TO_THE_SECOND;
    if (!take_char(text, '.'))
        return true;
    time->precision = EXACT;
    size_t before = text->length;
    for (int scale = SECOND / 10, digit; take_number(text, 1, 1, 9, &digit); scale /= 10)
        time->ms += digit * scale;
    return text->length < before;
}

static bool take_date(struct span *text, struct tm *fields)
{
    int year, month, day;
    if (!take_number(text, 4, 4, 9999, &year) || !take_char(text, '-') ||
        !take_number(text, 1, 2, 12, &month) || !take_char(text, '-') ||
        !take_number(text, 1, 2, 31, &day))
        return false;
    *fields = (struct tm){.tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day};
    /* timegm carries a day that does not exist into another month. */
    return timegm(fields) != -1 && fields->tm_mon == month - 1;
}

static bool parse_zone(struct span text, int64_t *offset)
{
    *offset = 0;
    if (span_equals_nocase(text, SPAN("Z")) || span_equals_nocase(text, SPAN("UTC")))
        return true;
    bool west = take_char(&text, '-');
    int hours, minutes = 0;
    if (!(west || take_char(&text, '+')) || !take_number(&text, 2, 2, 23, &hours))
        return false;
    if ((take_char(&text, ':') || text.length) && !take_number(&text, 2, 2, 59, &minutes))
        return false;
    *offset = (west ? -1 : 1) * ((int64_t)hours * HOUR + (int64_t)minutes * MINUTE);
    return text.length == 0;
}

static int64_t from_local(struct civil_time time, int days_later)
{
    time.fields.tm_mday += days_later;
    time.fields.tm_isdst = -1;
    return (int64_t)mktime(&time.fields) * SECOND + time.ms;
}

static bool parse_timestamp(struct span text, bool is_end, int64_t *instant)
{
    struct civil_time time = {0};
    if (!take_date(&text, &time.fields))
        return false;
    if (text.length &&
        !((take_char(&text, 't') || take_char(&text, ' ')) && take_clock(&text, &time)))
        return false;
    if (is_end)
        move_to_end(&time);
    if (!text.length) {
        *instant = from_local(time, 0);
        return true;
    }
    int64_t offset;
    if (!parse_zone(span_trim(text), &offset))
        return false;
    *instant = (int64_t)timegm(&time.fields) * SECOND + time.ms - offset;
    return true;
}

bool timestamp_parse(struct span text, int64_t *instant)
{
    return parse_timestamp(text, false, instant);
}

/* The time of day in `text`, on the local date of `day`. */
static bool parse_time_of_day(struct span text, int64_t day, struct civil_time *time)
{
    time_t seconds = (time_t)(day / SECOND);
    return localtime_r(&seconds, &time->fields) && take_clock(&text, time) && !text.length;
}

static int parse_instant(bool is_end, struct span text, int64_t now, int64_t *instant,
                         struct error *error)
{
    uint64_t age = 0;
    if (span_equals_nocase(text, SPAN("now")) ||
        units_duration_ms(span_skip(text, span_starts_with(text, SPAN("-"))), &age))
        *instant = now - (int64_t)age;
    else if (!parse_timestamp(text, is_end, instant))
        return error_set(error, -EINVAL,
                         "%s: '%.*s' is not a time such as 14:00, 10m or 2027-01-02T14:00:00Z",
                         is_end ? "--until" : "--since", (int)text.length, text.data);
    if (*instant < 0)
        *instant = 0;
    return 0;
}

int period_parse(const char *since, const char *until, int64_t now, struct period *period,
                 struct error *error)
{
    *period = (struct period){-1, -1};
    struct span from = span_trim(span_of(since)), to = span_trim(span_of(until));
    struct civil_time time;
    int err = 0;

    bool since_is_time_of_day = since && parse_time_of_day(from, now, &time);
    if (since_is_time_of_day)
        period->since = from_local(time, from_local(time, 0) > now ? -1 : 0);
    else if (since)
        err = parse_instant(false, from, now, &period->since, error);
    if (err < 0 || !until)
        return err;

    if (parse_time_of_day(to, since_is_time_of_day ? period->since : now, &time)) {
        move_to_end(&time);
        period->until =
            from_local(time, since_is_time_of_day && from_local(time, 0) < period->since);
    } else {
        err = parse_instant(true, to, now, &period->until, error);
    }
    if (err == 0 && period->until < period->since)
        return error_set(error, -EINVAL, "--until %s is before --since %s", until, since);
    return err;
}
