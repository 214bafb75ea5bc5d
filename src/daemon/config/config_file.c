/* Each line is "name = value", a [site] heading or a comment. An included file is read where its
 * line stands, and goes on with the section that it is included in. Its own headings end with it,
 * so the lines after an include stay in their section. */
#include "daemon/config/config_file.h"

#include "base/encoding.h"
#include "base/whole_file.h"
#include "files/site/words.h"

#include <errno.h>
#include <glob.h>

#define NO_BREAK_SPACE "\xc2\xa0" /* comes with text pasted from the web */

enum { INCLUDE_DEPTH_MAX = 8, INCLUDED_FILES_MAX = 20000 };

/* What all the files of one config share. */
struct config_parser {
    struct config *config;
    size_t bytes, files;
    bool may_include;
    struct error *error;
    bool error_has_place;
};

struct cursor {
    struct config_parser *parser;
    struct place place;
    struct span folder; /* of the file, with its last slash */
    unsigned depth;
    struct list **section_end; /* the last node of the section that lines are added to */
    struct list *own_section_end;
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

/* Where a word starts with one of `marks`, outside quotes; or the length if none does. */
static size_t find_mark(struct span value, const char *marks, bool alone)
{
    for (size_t i = 0; i < value.length; i++) {
        if (i > 0 && !is_blank(value.data[i - 1]))
            continue;
        bool stands_alone = i > 0 && i + 1 < value.length && value.data[i + 1] == ' ';
        if (strchr(marks, value.data[i]) && (stands_alone || !alone))
            return i;
        size_t quoted = quoted_length(span_skip(value, i));
        i += quoted ? quoted - 1 : 0;
    }
    return value.length;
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
        *value = span_trim((struct span){value->data, find_mark(*value, "#;", false)});
    else if (find_mark(*value, "#", true) < value->length)
        return error_set(error, -EINVAL,
                         "%s: put the comment on a line of its own, or the value in quotes",
                         setting->name);
    return 0;
}

static int no_memory(const struct cursor *cursor)
{
    return error_set(cursor->parser->error, -ENOMEM, "out of memory");
}

/* Appends the value, with the file's folder in front of a relative path in it. */
static void append_anchored(struct buffer *out, const struct setting *setting, struct span value,
                            struct span folder)
{
    struct span path = {0};
    if (setting->flags & SETTING_ADDRESS && span_starts_with(value, SPAN("unix:"))) {
        path = span_skip(value, strlen("unix:"));
    } else if (setting->flags & SETTING_PATH && !span_equals(value, SPAN("-")) && !is_off(value)) {
        path = value;
    } else if (setting->flags & SETTING_WORD_AND_PATH) {
        path = value;
        take_word(&path);
    }
    buffer_append(out, (struct span){value.data, value.length - path.length});
    if (setting->flags & SETTING_WORD_AND_PATH)
        path = without_quotes(path);
    if (path.length > 0 && !span_starts_with(path, SPAN("/")))
        buffer_append(out, folder);
    buffer_append(out, path);
}

static int add_value(struct cursor *cursor, const struct setting *setting, struct span value)
{
    struct buffer anchored = {0};
    append_anchored(&anchored, setting, value, cursor->folder);
    struct list *next = (*cursor->section_end)->next;
    int err = anchored.failed ? no_memory(cursor)
                              : assignment_add(next, setting, cursor->place, buffer_span(&anchored),
                                               cursor->parser->error);
    *cursor->section_end = next->prev;
    buffer_free(&anchored);
    return err;
}

static int add_heading(struct cursor *cursor, struct span line)
{
    struct config_parser *parser = cursor->parser;
    struct span after = span_skip(line, 1);
    struct span hosts = span_trim(span_cut(&after, ']'));
    if (!after.data || !is_comment(after) || !span_equals_nocase(take_word(&hosts), SPAN("site")) ||
        hosts.length == 0)
        return error_set(parser->error, -EINVAL,
                         "the only heading is [site HOST...], as in [site example.com]; other "
                         "settings go above the first one");
    struct list *all = &parser->config->assignments;
    int err = assignment_add(all, NULL, cursor->place, hosts, parser->error);
    cursor->own_section_end = all->prev;
    cursor->section_end = &cursor->own_section_end;
    return err;
}

static int read_text(struct config_parser *parser, struct span text, const char *path,
                     unsigned depth, struct list **section_end);

// NOLINTBEGIN(misc-no-recursion): includes nest, up to INCLUDE_DEPTH_MAX
static int include_file(struct cursor *cursor, const char *path)
{
    struct config_parser *parser = cursor->parser;
    if (cursor->depth == INCLUDE_DEPTH_MAX)
        return error_set(parser->error, -EINVAL,
                         "include: nested more than %d deep; does %s include itself?",
                         INCLUDE_DEPTH_MAX, path);
    if (++parser->files > INCLUDED_FILES_MAX)
        return error_set(parser->error, -EINVAL, "include: more than %d files", INCLUDED_FILES_MAX);
    struct buffer text = {0};
    int err = read_whole_file(path, CONFIG_SIZE_MAX - parser->bytes, &text);
    if (err == -EFBIG)
        error_set(parser->error, err, "include: with %s, the config is larger than %d MiB", path,
                  CONFIG_SIZE_MAX >> 20);
    else if (err)
        error_set(parser->error, err, "include: cannot read %s: %s", path, strerror(-err));
    else
        err = read_text(parser, buffer_span(&text), path, cursor->depth + 1, cursor->section_end);
    buffer_free(&text);
    return err;
}

/* A pattern may match nothing, but a plain name must exist, and so must a pattern's folder. */
static int include(struct cursor *cursor, struct span value)
{
    struct error *error = cursor->parser->error;
    if (value.length == 0)
        return error_set(error, -EINVAL, "include: the value is missing");
    if (!cursor->parser->may_include)
        return error_set(error, -EINVAL, "include: this config does not come from a file");
    struct buffer pattern = {0};
    for (size_t i = 0; value.data[0] != '/' && i < cursor->folder.length; i++)
        buffer_printf(&pattern, strchr("*?[\\", cursor->folder.data[i]) ? "\\%c" : "%c",
                      cursor->folder.data[i]);
    size_t folder_length = pattern.length;
    glob_t found = {0};
    int result = buffer_append(&pattern, value)
                     ? glob(pattern.data, GLOB_ERR | GLOB_MARK, NULL, &found)
                     : GLOB_NOSPACE;
    int err = result == GLOB_NOSPACE ? no_memory(cursor) : 0;
    bool plain = !err && !strpbrk(pattern.data + folder_length, "*?[");
    if (result == GLOB_ABORTED || (result == GLOB_NOMATCH && plain))
        err = error_set(error, -EINVAL, "include: cannot read %s: %m", pattern.data);
    for (size_t i = 0; !err && i < found.gl_pathc; i++)
        if (plain || strrchr(found.gl_pathv[i], '\0')[-1] != '/')
            err = include_file(cursor, found.gl_pathv[i]);
    globfree(&found);
    buffer_free(&pattern);
    return err;
}

static int read_line(struct cursor *cursor, struct span line)
{
    struct error *error = cursor->parser->error;
    if (memchr(line.data, '\0', line.length))
        return error_set(error, -EINVAL, "a NUL byte: save the file as UTF-8");
    if (line.length > CONFIG_LINE_MAX)
        return error_set(error, -EINVAL, "the line is longer than %d bytes", CONFIG_LINE_MAX);
    if (is_comment(line))
        return 0;
    if (line.data[0] == '[')
        return add_heading(cursor, line);
    struct span name = {line.data, 0};
    while (name.length < line.length && !strchr("=:", line.data[name.length]))
        name.length++;
    if (name.length == line.length)
        return error_set(error, -EINVAL, "expected 'name = value'");
    struct span value = span_trim(span_skip(line, name.length + 1));
    if (memmem(name.data, name.length, NO_BREAK_SPACE, strlen(NO_BREAK_SPACE)) ||
        span_starts_with(value, SPAN(NO_BREAK_SPACE)))
        return error_set(error, -EINVAL, "replace the no-break space with a plain one");
    const struct setting *setting = setting_find(span_trim(name), "", error);
    int err = setting ? bare_value(setting, &value, error) : -EINVAL;
    if (err)
        return err;
    return setting->flags & SETTING_INCLUDES ? include(cursor, value)
                                             : add_value(cursor, setting, value);
}

static int read_text(struct config_parser *parser, struct span text, const char *path,
                     unsigned depth, struct list **section_end)
{
    struct list *files = &parser->config->files;
    int err = assignment_add(files, NULL, (struct place){0}, span_of(path), parser->error);
    if (err)
        return err;
    const char *slash = strrchr(path, '/');
    struct cursor cursor = {.parser = parser,
                            .place.file = assignment_of(files->prev)->value,
                            .folder = span_between(path, slash ? slash + 1 : path),
                            .depth = depth,
                            .section_end = section_end};
    parser->bytes += text.length;
    for (text = utf8_skip_bom(text); !err && text.length > 0;) {
        cursor.place.line++;
        err = read_line(&cursor, take_line(&text));
    }
    if (err && !parser->error_has_place) {
        struct error cause = *parser->error;
        error_set(parser->error, err, "%s:%u: %s", path, cursor.place.line, cause.text);
        parser->error_has_place = true;
    }
    return err;
}
// NOLINTEND(misc-no-recursion)

int config_file_parse(struct config *config, struct span text, const char *path, bool may_include,
                      struct error *error)
{
    struct config_parser parser = {.config = config, .may_include = may_include, .error = error};
    struct list *top_end = &config->assignments;
    return read_text(&parser, text, path, 0, &top_end);
}
