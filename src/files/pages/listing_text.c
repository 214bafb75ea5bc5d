#include "files/pages/listing_text.h"

#include "base/format.h"
#include "files/site/path.h"

#include <limits.h>

enum { ROW_END_MAX = 128 }; /* what follows the name: markup, a size and a date */

const char *const listing_key_names[LISTING_KEYS] = {"name", "size", "date"};

static const char style[] =
    ":root{color-scheme:light dark;--text:#1c2026;--soft:#5d6672;--line:#e3e6ea;--link:#0b5cc4;"
    "--back:#fff;--hover:#f3f5f8}"
    "@media(prefers-color-scheme:dark){:root{--text:#e4e7eb;--soft:#98a1ad;--line:#2a2f37;"
    "--link:#7db4ff;--back:#14171c;--hover:#1d2128}}"
    "body{max-width:58rem;margin:0 auto;padding:2rem 1rem;font:15px/1.45 system-ui,sans-serif;"
    "color:var(--text);background:var(--back)}"
    "h1{margin:0 .6rem;font-size:1.35rem;font-weight:600;overflow-wrap:anywhere}"
    "p{margin:.2rem .6rem 1.2rem;color:var(--soft)}"
    "a{color:var(--link);text-decoration:none}a:hover{text-decoration:underline}"
    "table{width:100%;border-collapse:collapse;table-layout:fixed}"
    "th,td{padding:.45rem .6rem;border-bottom:1px solid var(--line);text-align:right;"
    "vertical-align:top;color:var(--soft);font-variant-numeric:tabular-nums}"
    "tr>:first-child{text-align:left;overflow-wrap:anywhere}"
    "th{font-size:.85rem;font-weight:600;white-space:nowrap}th a{color:inherit}"
    "th:nth-child(2){width:5.5rem}th:nth-child(3){width:9.5rem}"
    "[aria-sort]{color:var(--text)}[aria-sort] a:after{content:' \\2191'}"
    "[aria-sort=descending] a:after{content:' \\2193'}"
    "td a{display:block}td a[href$='/']{font-weight:600}tbody tr:hover{background:var(--hover)}"
    "@media(max-width:36rem){body{padding:1.2rem .4rem}td{padding-block:.65rem}"
    "td+td{font-size:.8rem}th:nth-child(2){width:3.9rem}th:nth-child(3){width:5.2rem}}";

/* A name has at most NAME_MAX bytes. Those that are not printable UTF-8 show as %XX. */
static void append_name(struct buffer *out, struct span name)
{
    char printable[NAME_MAX * PRINTABLE_GROWTH + 1];
    *put_printable(printable, name) = '\0';
    for (const char *rest = printable; *rest;) {
        size_t plain = strcspn(rest, "&<>\"");
        buffer_append(out, (struct span){rest, plain});
        rest += plain;
        if (*rest)
            format_text(out, *rest == '&'   ? "&amp;"
                             : *rest == '<' ? "&lt;"
                             : *rest == '>' ? "&gt;"
                                            : "&quot;");
        rest += *rest != '\0';
    }
}

/* With `links`, each folder above the last leads there. */
static void append_path(struct buffer *out, struct span path, bool links)
{
    enum { LINKED_LEVELS_MAX = 16 };
    size_t above = 0;
    for (size_t i = 1; i < path.length; i++)
        above += path.data[i] == '/';
    for (struct span rest = path; rest.length > 0; above--) {
        bool linked = links && above > 0 && above <= LINKED_LEVELS_MAX;
        format_text(out, linked ? "<a href=\"" : "");
        for (size_t i = 0; linked && i < above; i++)
            format_text(out, "../");
        format_text(out, linked ? "\">" : "");
        append_name(out, span_cut(&rest, '/'));
        format_text(out, linked ? "/</a>" : "/");
    }
}

/* A first click shows the largest or newest first. nofollow keeps crawlers to one order. */
static void append_column(struct buffer *out, struct listing_view view, enum listing_key key)
{
    static const char *const titles[] = {"Name", "Size", "Modified"};
    bool descends = key == view.key ? !view.descending : key != BY_NAME;
    const char *sorted = view.descending ? " aria-sort=descending" : " aria-sort=ascending";
    buffer_printf(out, "<th%s><a href=\"?sort=%s&amp;order=%s\" rel=\"nofollow\">%s</a></th>",
                  key == view.key ? sorted : "", listing_key_names[key], descends ? "desc" : "asc",
                  titles[key]);
}

void listing_append_head(struct buffer *out, struct listing_view view, struct span path,
                         size_t count)
{
    if (view.format == LISTING_JSON) {
        format_json_text(out, "{\"path\":", path);
        format_text(out, ",\"entries\":[\n");
        return;
    }
    format_text(out, "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
                     "<meta name=\"viewport\" content=\"width=device-width,initial-scale=1\">\n"
                     "<title>Index of ");
    append_path(out, path, false);
    format_text(out, "</title>\n<style>");
    format_text(out, style);
    format_text(out, "</style>\n<h1>Index of ");
    append_path(out, path, true);
    format_count(out, "</h1>\n<p>", count);
    format_text(out, count == 1 ? " item" : " items");
    format_text(out, ", with times in UTC</p>\n<table>\n<thead><tr>");
    for (enum listing_key key = 0; key < LISTING_KEYS; key++)
        append_column(out, view, key);
    format_text(out, "</tr></thead>\n<tbody>\n");
    if (path.length > 1)
        format_text(out, "<tr><td><a href=\"../\">../</a></td><td></td><td></td></tr>\n");
}

static char *put_size(char *out, uint64_t size)
{
    static const char *const units[] = {" B", " KiB", " MiB", " GiB", " TiB", " PiB", " EiB"};
    size_t unit = 0;
    uint64_t tenths = 0;
    for (; size >= 1024; size /= 1024, unit++)
        tenths = size % 1024 * 10 / 1024;
    out = put_number(out, size);
    if (unit > 0 && size < 100)
        out = put_number(put_span(out, SPAN(".")), tenths);
    return put_span(out, span_of(units[unit]));
}

static char *put_two_digits(char *out, char before, uint64_t number)
{
    *out++ = before;
    *out++ = (char)('0' + number / 10);
    *out++ = (char)('0' + number % 10);
    return out;
}

/* gmtime_r takes a lock that the loops need too, and a large folder would hold it most of the time.
 * This counts from 1 March of the year 0, so that a leap day ends its year. */
static char *put_day(char *out, uint64_t days_since_1970)
{
    enum { DAYS_TO_1970 = 719468, DAYS_IN_400_YEARS = 146097, DAYS_IN_4_YEARS = 1461 };
    uint64_t quarters = 4 * (days_since_1970 + DAYS_TO_1970) + 3;
    uint64_t in_century = quarters % DAYS_IN_400_YEARS | 3;
    uint64_t year = quarters / DAYS_IN_400_YEARS * 100 + in_century / DAYS_IN_4_YEARS;
    uint64_t fifths = in_century % DAYS_IN_4_YEARS / 4 * 5 + 2; /* five months have 153 days */
    uint64_t month = fifths / 153 + 2;
    out = put_two_digits(put_number(out, year + month / 12), '-', month % 12 + 1);
    return put_two_digits(out, '-', fifths % 153 / 5 + 1);
}

static char *put_date(char *out, enum listing_format format, int64_t time)
{
    const int64_t year_10000 = 253402300800;
    bool json = format == LISTING_JSON;
    if (time <= 0 || time >= year_10000)
        return json ? put_span(out, SPAN("null")) : out;
    uint64_t seconds = (uint64_t)time;
    out = put_day(json ? put_span(out, SPAN("\"")) : out, seconds / 86400);
    out = put_two_digits(out, json ? 'T' : ' ', seconds / 3600 % 24);
    out = put_two_digits(out, ':', seconds / 60 % 60);
    return json ? put_span(put_two_digits(out, ':', seconds % 60), SPAN("Z\"")) : out;
}

/* Most names are wholly of characters that no link, page or JSON text has to escape. */
struct row_name {
    struct span plain, rest;
};

static struct row_name split_name(const char *name)
{
    const char *end = name;
    while ((*end >= 'a' && *end <= 'z') || (*end >= '-' && *end <= '9') ||
           (*end >= 'A' && *end <= 'Z') || *end == '_')
        end++;
    return (struct row_name){span_between(name, end), *end ? span_of(end) : SPAN("")};
}

/* Relative to the folder. With ":" escaped, no name can pass for a scheme. */
static void append_link(struct buffer *out, struct row_name name)
{
    buffer_append(out, name.plain);
    if (name.rest.length > 0)
        query_append_encoded(out, name.rest);
}

static void append_json_row(struct buffer *out, const struct listing_row *row, bool is_last)
{
    struct row_name name = split_name(row->name);
    if (name.rest.length > 0) {
        format_json_text(out, "{\"name\":", span_of(row->name));
        format_text(out, ",\"href\":\"");
    } else {
        format_text(out, "{\"name\":\"");
        buffer_append(out, name.plain);
        format_text(out, "\",\"href\":\"");
    }
    append_link(out, name);
    char text[ROW_END_MAX];
    char *end = row->is_folder
                    ? put_span(text, SPAN("/\",\"type\":\"directory\",\"size\":null"))
                    : put_number(put_span(text, SPAN("\",\"type\":\"file\",\"size\":")), row->size);
    end = put_date(put_span(end, SPAN(",\"modified\":")), LISTING_JSON, row->modified);
    buffer_append(out, span_between(text, put_span(end, is_last ? SPAN("}\n") : SPAN("},\n"))));
}

static void append_html_row(struct buffer *out, const struct listing_row *row)
{
    struct row_name name = split_name(row->name);
    format_text(out, "<tr><td><a href=\"");
    append_link(out, name);
    buffer_append(out, row->is_folder ? SPAN("/\">") : SPAN("\">"));
    buffer_append(out, name.plain);
    if (name.rest.length > 0)
        append_name(out, name.rest);
    char text[ROW_END_MAX];
    char *end = row->is_folder ? put_span(text, SPAN("/</a></td><td>"))
                               : put_size(put_span(text, SPAN("</a></td><td>")), row->size);
    end = put_date(put_span(end, SPAN("</td><td>")), LISTING_HTML, row->modified);
    buffer_append(out, span_between(text, put_span(end, SPAN("</td></tr>\n"))));
}

void listing_append_row(struct buffer *out, enum listing_format format,
                        const struct listing_row *row, bool is_last)
{
    if (format == LISTING_JSON)
        append_json_row(out, row, is_last);
    else
        append_html_row(out, row);
}

struct span listing_tail(enum listing_format format)
{
    return format == LISTING_JSON ? SPAN("]}\n") : SPAN("</tbody>\n</table>\n</html>\n");
}
