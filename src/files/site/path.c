#include "files/site/path.h"

#include "base/encoding.h"

#include <limits.h>

/* Appends the decoded segment, with room left for a "/". Returns as path_clean does. */
static int append_decoded(struct clean_path *clean, struct span segment)
{
    while (segment.length > 0) {
        int c = percent_decode(&segment);
        if (c <= 0)
            return 400;
        if (clean->length + 2 > CLEAN_PATH_MAX)
            return 404;
        clean->text[clean->length++] = (char)(c == '/' ? '\0' : c);
    }
    return 0;
}

static int refuse(struct clean_path *clean, int status)
{
    clean->length = 0;
    return status;
}

int path_clean(struct span sent, struct clean_path *clean)
{
    if (!span_starts_with(sent, SPAN("/")))
        return refuse(clean, 400);
    clean->text[0] = '/';
    clean->length = 1;
    bool names_no_file = false;
    for (struct span rest = span_skip(sent, 1); rest.data;) {
        size_t start = clean->length;
        int status = append_decoded(clean, span_cut(&rest, '/'));
        if (status)
            return refuse(clean, status);
        struct span segment = span_skip(path_span(clean), start);
        names_no_file |= segment.length > NAME_MAX || memchr(segment.data, '\0', segment.length);
        if (span_equals(segment, SPAN(".."))) {
            if (start == 1)
                return refuse(clean, 400);
            clean->length = path_folder((struct span){clean->text, start - 1}).length;
        } else if (span_equals(segment, SPAN("."))) {
            clean->length = start;
        } else if (segment.length > 0 && rest.data) {
            clean->text[clean->length++] = '/';
        }
    }
    return names_no_file ? 404 : 0;
}

bool path_is_hidden(struct span path)
{
    const struct span exception = SPAN("/.well-known");
    if (span_equals(path, exception) || span_starts_with(path, SPAN("/.well-known/")))
        path = span_skip(path, exception.length);
    for (size_t i = 1; i < path.length; i++)
        if (path.data[i] == '.' && path.data[i - 1] == '/')
            return true;
    return false;
}

struct span path_folder(struct span path)
{
    while (path.data[path.length - 1] != '/')
        path.length--;
    return path;
}

struct span path_name(struct span path)
{
    struct span name = span_skip(path, path_folder(path).length);
    return name.length > 0 ? name : SPAN(INDEX_NAME);
}

struct span path_extension(struct span path)
{
    struct span name = path_name(path);
    const char *dot = memrchr(name.data, '.', name.length);
    return dot ? span_between(dot + 1, name.data + name.length) : (struct span){0};
}

/* A NUL stands for "%2F". Letters and digits, which are most of any path, need no search. */
static void append_escaping(struct buffer *out, struct span text, const char *escaped)
{
    static const char digits[] = "0123456789ABCDEF";
    char *start = buffer_reserve(out, 3 * text.length);
    if (!start)
        return;
    char *end = start;
    for (size_t i = 0; i < text.length; i++) {
        unsigned char c = (unsigned char)text.data[i];
        bool alphanumeric = (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9');
        if (alphanumeric || (c > ' ' && c < 0x7f && !strchr(escaped, c))) {
            *end++ = (char)c;
        } else {
            c = c ? c : '/';
            end = put_span(end, (struct span){(char[]){'%', digits[c / 16], digits[c % 16]}, 3});
        }
    }
    *end = '\0';
    out->length += (size_t)(end - start);
}

void path_append_encoded(struct buffer *out, struct span path)
{
    append_escaping(out, path, "\"#%<>?[\\]^`{|}");
}

void query_append_encoded(struct buffer *out, struct span path)
{
    append_escaping(out, path, "\"#%<>?[\\]^`{|}:&+;=");
}

void url_append_encoded(struct buffer *out, struct span text)
{
    append_escaping(out, text, "\"#<>\\");
}
