#include "daemon/config/config_file.h"

#include "base/buffer.h"
#include "base/encoding.h"
#include "daemon/config/config.h"

#include <errno.h>
#include <ini.h>

#define NO_BREAK_SPACE "\xc2\xa0" /* comes with text pasted from the web */

struct reading {
    struct span rest;
    struct span folder; /* of the file, with its last slash */
    unsigned line;
    struct list *assignments;
    struct error cause;
    int err;
};

static bool is_blank(char c)
{
    return c == ' ' || c == '\t';
}

static bool is_comment(struct span text)
{
    text = span_trim(text);
    return !text.length || text.data[0] == '#' || text.data[0] == ';';
}

static struct span before_comment(struct span value)
{
    for (size_t i = 0; i < value.length; i++)
        if ((i == 0 || is_blank(value.data[i - 1])) && strchr("#;", value.data[i]))
            return span_trim((struct span){value.data, i});
    return value;
}

/* Takes off the quotes around a value, or the comment after it. */
static int bare_value(const struct setting *setting, struct span *value, struct error *error)
{
    if (value->length && (value->data[0] == '"' || value->data[0] == '\'')) {
        for (size_t end = 1; end < value->length; end++) {
            if (value->data[end] == value->data[0] && is_comment(span_skip(*value, end + 1)) &&
                !(setting->flags & SETTING_VERBATIM && end + 1 < value->length &&
                  value->data[end + 1] == ';')) {
                *value = (struct span){value->data + 1, end - 1};
                return 0;
            }
        }
        return error_set(error, -EINVAL, "%s: the value must end with the quote that opens it",
                         setting->name);
    }
    if (!(setting->flags & SETTING_VERBATIM))
        *value = before_comment(*value);
    else if (memmem(value->data, value->length, " # ", 3))
        return error_set(error, -EINVAL,
                         "%s: put the comment on a line of its own, or the value in quotes",
                         setting->name);
    return 0;
}

/* Where the config's folder goes in the value, or SIZE_MAX if it holds no relative path. */
static size_t relative_path_at(const struct setting *setting, struct span value)
{
    size_t at = SIZE_MAX;
    if (setting->flags & SETTING_ADDRESS && span_starts_with(value, SPAN("unix:")))
        at = strlen("unix:");
    else if (setting->flags & SETTING_PATH && !span_equals(value, SPAN("-")) &&
             !span_equals_nocase(value, SPAN("off")))
        at = 0;
    return at < value.length && value.data[at] != '/' ? at : SIZE_MAX;
}

static int add_value(struct reading *reading, const char *name, struct span value)
{
    if (strstr(name, NO_BREAK_SPACE) || span_starts_with(value, SPAN(NO_BREAK_SPACE)))
        return error_set(&reading->cause, -EINVAL, "replace the no-break space with a plain one");
    const struct setting *setting = setting_find(span_of(name), "", &reading->cause);
    int err = setting ? bare_value(setting, &value, &reading->cause) : -EINVAL;
    if (err)
        return err;
    size_t at = relative_path_at(setting, value);
    if (at == SIZE_MAX)
        return assignment_add(reading->assignments, setting, reading->line, value, &reading->cause);
    struct buffer joined = {0};
    buffer_append(&joined, (struct span){value.data, at});
    buffer_append(&joined, reading->folder);
    err = buffer_append(&joined, span_skip(value, at))
              ? assignment_add(reading->assignments, setting, reading->line, buffer_span(&joined),
                               &reading->cause)
              : error_set(&reading->cause, -ENOMEM, "out of memory");
    buffer_free(&joined);
    return err;
}

static int on_value(void *arg, const char *section, const char *name, const char *value)
{
    (void)section;
    struct reading *reading = arg;
    reading->err = add_value(reading, name, span_of(value));
    return !reading->err;
}

static int add_heading(struct reading *reading, struct span line)
{
    struct span after = span_skip(line, 1);
    struct span inside = span_trim(span_cut(&after, ']'));
    struct span word = SPAN("site");
    if (!after.data || !is_comment(after) || inside.length <= word.length ||
        !span_equals_nocase((struct span){inside.data, word.length}, word) ||
        !is_blank(inside.data[word.length]))
        return error_set(&reading->cause, -EINVAL,
                         "the only heading is [site HOST...], as in [site example.com]; other "
                         "settings go above the first one");
    return assignment_add(reading->assignments, NULL, reading->line, span_skip(inside, word.length),
                          &reading->cause);
}

static struct span next_line(struct span *rest)
{
    struct span line = {rest->data, 0};
    while (line.length < rest->length && line.data[line.length] != '\n' &&
           line.data[line.length] != '\r')
        line.length++;
    *rest = span_skip(*rest, line.length);
    while (rest->length > 1 && span_starts_with(*rest, SPAN("\r\r\n")))
        *rest = span_skip(*rest, 1);
    if (span_starts_with(*rest, SPAN("\r\n")))
        *rest = span_skip(*rest, 1);
    if (rest->length)
        *rest = span_skip(*rest, 1);
    return span_trim(line);
}

/* inih has no line numbers, splits long lines, shortens headings and hides empty sections, so
 * those are dealt with here. Trimming keeps it from taking indented lines as continuations. */
static char *read_line(char *out, int size, void *arg)
{
    struct reading *reading = arg;
    if (!reading->rest.length)
        return NULL;
    struct span line = next_line(&reading->rest);
    reading->line++;
    if (memchr(line.data, '\0', line.length))
        reading->err = error_set(&reading->cause, -EINVAL, "a NUL byte: save the file as UTF-8");
    else if (line.length >= (size_t)size)
        reading->err =
            error_set(&reading->cause, -EINVAL, "the line is longer than %d bytes", size - 1);
    else if (span_starts_with(line, SPAN("[")))
        reading->err = add_heading(reading, line);
    if (reading->err)
        return NULL;
    *put_span(out, span_starts_with(line, SPAN("[")) ? SPAN("") : line) = '\0';
    return out;
}

int config_file_parse(struct span text, const char *path, struct list *assignments,
                      struct error *error)
{
    text = utf8_skip_bom(text);
    const char *slash = strrchr(path, '/');
    struct reading reading = {.rest = text,
                              .folder = span_between(path, slash ? slash + 1 : path),
                              .assignments = assignments};
    ini_allow_inline_comments = false;
    ini_stop_on_first_error = true;
    ini_max_line = CONFIG_LINE_MAX + 1;
    if (ini_parse_stream(read_line, &reading, on_value, &reading) != 0 && !reading.err)
        reading.err = error_set(&reading.cause, -EINVAL, "expected 'name = value'");
    if (reading.err)
        return error_set(error, reading.err, "%s:%u: %s", path, reading.line, reading.cause.text);
    return 0;
}
