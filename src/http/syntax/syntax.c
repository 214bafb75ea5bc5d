#include "http/syntax/syntax.h"

#include "base/list.h"

#define ALPHANUMERIC ['0' ... '9'] = 1, ['A' ... 'Z'] = 1, ['a' ... 'z'] = 1

const bool http_token_chars[256] = {
    ALPHANUMERIC, ['!'] = 1, ['#' ... '\''] = 1, ['*'] = 1, ['+'] = 1,
    ['-'] = 1,    ['.'] = 1, ['^' ... '`'] = 1,  ['|'] = 1, ['~'] = 1,
};

/* RFC 3986's reg-name, less the comma, which is how two Host lines look once a proxy joins them. */
static const bool host_chars[256] = {
    ALPHANUMERIC, ['!'] = 1, ['$' ... '+'] = 1, ['-'] = 1, ['.'] = 1,
    [';'] = 1,    ['='] = 1, ['_'] = 1,         ['~'] = 1,
};

bool http_is_token(struct span text)
{
    for (size_t i = 0; i < text.length; i++)
        if (!http_is_token_char(text.data[i]))
            return false;
    return text.length > 0;
}

bool http_is_field_value(struct span text)
{
    for (size_t i = 0; i < text.length; i++)
        if (!http_is_value_char(text.data[i]))
            return false;
    return true;
}

bool http_is_host(struct span text)
{
    size_t i = 0;
    if (text.length > 0 && text.data[0] == '[') {
        do
            i++;
        while (i < text.length &&
               (hex_digit(text.data[i]) >= 0 || text.data[i] == ':' || text.data[i] == '.'));
        if (i == 1 || i == text.length || text.data[i++] != ']')
            return false;
    } else {
        while (i < text.length && host_chars[(unsigned char)text.data[i]])
            i++;
    }
    if (i == 0 || (i < text.length && text.data[i++] != ':'))
        return false;
    while (i < text.length && text.data[i] >= '0' && text.data[i] <= '9')
        i++;
    return i == text.length;
}

bool http_is_reserved_field(struct span name)
{
    static const char *const reserved[] = {"connection", "content-length",   "date",
                                           "keep-alive", "proxy-connection", "te",
                                           "trailer",    "upgrade",          "transfer-encoding"};
    for (size_t i = 0; i < COUNT_OF(reserved); i++)
        if (span_equals_nocase(name, span_of(reserved[i])))
            return true;
    return false;
}

bool http_next_field(struct span *lines, struct span *name, struct span *value)
{
    if (lines->length == 0)
        return false;
    struct span line = span_cut(lines, '\n');
    line.length -= line.length > 0;
    *name = span_cut(&line, ':');
    *value = span_trim(line);
    return true;
}

struct span http_reason(int status)
{
    static const struct {
        int status;
        struct span text;
    } reasons[] = {
        {200, SPAN_INIT("OK")},
        {304, SPAN_INIT("Not Modified")},
        {404, SPAN_INIT("Not Found")},
        {206, SPAN_INIT("Partial Content")},
        {201, SPAN_INIT("Created")},
        {202, SPAN_INIT("Accepted")},
        {204, SPAN_INIT("No Content")},
        {301, SPAN_INIT("Moved Permanently")},
        {302, SPAN_INIT("Found")},
        {303, SPAN_INIT("See Other")},
        {307, SPAN_INIT("Temporary Redirect")},
        {308, SPAN_INIT("Permanent Redirect")},
        {400, SPAN_INIT("Bad Request")},
        {401, SPAN_INIT("Unauthorized")},
        {403, SPAN_INIT("Forbidden")},
        {405, SPAN_INIT("Method Not Allowed")},
        {406, SPAN_INIT("Not Acceptable")},
        {408, SPAN_INIT("Request Timeout")},
        {409, SPAN_INIT("Conflict")},
        {410, SPAN_INIT("Gone")},
        {412, SPAN_INIT("Precondition Failed")},
        {413, SPAN_INIT("Content Too Large")},
        {414, SPAN_INIT("URI Too Long")},
        {415, SPAN_INIT("Unsupported Media Type")},
        {416, SPAN_INIT("Range Not Satisfiable")},
        {417, SPAN_INIT("Expectation Failed")},
        {421, SPAN_INIT("Misdirected Request")},
        {422, SPAN_INIT("Unprocessable Content")},
        {429, SPAN_INIT("Too Many Requests")},
        {431, SPAN_INIT("Request Header Fields Too Large")},
        {500, SPAN_INIT("Internal Server Error")},
        {501, SPAN_INIT("Not Implemented")},
        {502, SPAN_INIT("Bad Gateway")},
        {503, SPAN_INIT("Service Unavailable")},
        {504, SPAN_INIT("Gateway Timeout")},
        {505, SPAN_INIT("HTTP Version Not Supported")},
    }; /* the commonest first */
    for (size_t i = 0; i < COUNT_OF(reasons); i++)
        if (reasons[i].status == status)
            return reasons[i].text;
    return SPAN("");
}

/* strftime and strptime would follow the locale of a program that uses the library. */
static const char *const days[] = {"Sunday",   "Monday", "Tuesday", "Wednesday",
                                   "Thursday", "Friday", "Saturday"};
static const char *const months[] = {"Jan", "Feb", "Mar", "Apr", "May", "Jun",
                                     "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"};

static char *put_pair(char *out, int number, struct span after)
{
    *out++ = (char)('0' + number / 10);
    *out++ = (char)('0' + number % 10);
    return put_span(out, after);
}

char *put_http_date(char *out, time_t time)
{
    const time_t year_0 = -62167219200;
    const time_t end_of_9999 = 253402300799;
    time = time < year_0 ? year_0 : time;
    time = time > end_of_9999 ? end_of_9999 : time;
    struct tm tm;
    gmtime_r(&time, &tm);
    out = put_span(put_span(out, (struct span){days[tm.tm_wday], 3}), SPAN(", "));
    out = put_pair(out, tm.tm_mday, SPAN(" "));
    out = put_span(put_span(out, (struct span){months[tm.tm_mon], 3}), SPAN(" "));
    out = put_pair(out, (tm.tm_year + 1900) / 100, SPAN(""));
    out = put_pair(out, (tm.tm_year + 1900) % 100, SPAN(" "));
    out = put_pair(out, tm.tm_hour, SPAN(":"));
    out = put_pair(out, tm.tm_min, SPAN(":"));
    return put_pair(out, tm.tm_sec, SPAN(" GMT"));
}

/* Takes one of the names, whole or by its first three letters. Returns its index, or -1. */
static int take_name(struct span *text, const char *const *names, int count, bool whole)
{
    for (int i = 0; i < count; i++) {
        struct span name = {names[i], whole ? strlen(names[i]) : 3};
        if (span_starts_with(*text, name)) {
            *text = span_skip(*text, name.length);
            return i;
        }
    }
    return -1;
}

/* In a pattern, a and A are a short and a whole weekday, b is a month, each of dyhms is one digit
 * of its field, and e is a digit of the day or a space. All else stands for itself. */
static bool match_date(struct span text, const char *pattern, struct tm *tm)
{
    static const char digit_letters[] = "deyhms";
    *tm = (struct tm){0};
    int *fields[] = {&tm->tm_mday, &tm->tm_mday, &tm->tm_year,
                     &tm->tm_hour, &tm->tm_min,  &tm->tm_sec};
    for (; *pattern && text.length > 0; pattern++) {
        if (*pattern == 'a' || *pattern == 'A') {
            if (take_name(&text, days, COUNT_OF(days), *pattern == 'A') < 0)
                return false;
        } else if (*pattern == 'b') {
            tm->tm_mon = take_name(&text, months, COUNT_OF(months), true);
            if (tm->tm_mon < 0)
                return false;
        } else {
            char c = text.data[0];
            const char *letter = strchr(digit_letters, *pattern);
            text = span_skip(text, 1);
            if (letter && c >= '0' && c <= '9')
                *fields[letter - digit_letters] = *fields[letter - digit_letters] * 10 + (c - '0');
            else if (letter ? *pattern != 'e' || c != ' ' : c != *pattern)
                return false;
        }
    }
    return !*pattern && text.length == 0;
}

/* The latest year with those last two digits that is at most 50 years ahead. */
static int full_year(int two_digits)
{
    time_t now = time(NULL);
    struct tm today;
    gmtime_r(&now, &today);
    int latest = today.tm_year + 1900 + 50;
    return latest - (latest - two_digits) % 100;
}

bool http_parse_date(struct span text, time_t *time)
{
    struct tm tm;
    if (!match_date(text, "a, dd b yyyy hh:mm:ss GMT", &tm) &&
        !match_date(text, "a b ed hh:mm:ss yyyy", &tm)) {
        if (!match_date(text, "A, dd-b-yy hh:mm:ss GMT", &tm))
            return false;
        tm.tm_year = full_year(tm.tm_year);
    }
    if (tm.tm_hour > 23 || tm.tm_min > 59 || tm.tm_sec > 60)
        return false;
    int day = tm.tm_mday;
    int seconds = tm.tm_sec;
    tm.tm_year -= 1900;
    tm.tm_sec = 0; /* so that a leap second does not carry into the day */
    *time = timegm(&tm) + seconds;
    return tm.tm_mday == day;
}
