#include "files/site/pattern.h"

#include "base/buffer.h"
#include "base/encoding.h"
#include "files/site/store.h"

#include <errno.h>

enum { GLOBS_MAX = 64, CHOICES_MAX = 16, PATTERN_LENGTH_MAX = 4096 };

struct compiler {
    struct sites *sites;
    const char *starts;
    const struct glob **globs;
    size_t count;
    struct buffer made; /* the glob so far, still escaped */
    const char *problem;
};

static bool has(struct span text, const char *part)
{
    return text.length > 0 && memmem(text.data, text.length, part, strlen(part));
}

struct span pattern_take(struct span *rest)
{
    struct span pattern = {rest->data, 0};
    for (bool in_braces = false, after_comma = false; pattern.length < rest->length;) {
        char c = pattern.data[pattern.length];
        bool blank = c == ' ' || c == '\t';
        if (blank && !after_comma)
            break;
        in_braces = c == '{' || (in_braces && c != '}');
        struct span next = span_trim(span_skip(*rest, ++pattern.length));
        after_comma =
            blank || (c == ',' && next.length && (in_braces || strchr("/*.", *next.data)));
    }
    *rest = span_trim(span_skip(*rest, pattern.length));
    return pattern;
}

static const char *find_problem(struct span glob, const char *starts)
{
    const char *star = glob.length ? memchr(glob.data, '*', glob.length) : NULL;
    if (glob.length == 0 || !strchr(starts, glob.data[0]))
        return strchr(starts, '.') ? "it must start with a dot, / or *"
                                   : "it must start with / or *";
    if (has(glob, "{") || has(glob, "}"))
        return "braces must come in pairs, and not within others; %7B and %7D stand for themselves";
    if (has(glob, "?"))
        return "a query is no part of a path, and ? is no wildcard; %3F stands for itself";
    if (has(glob, "|") || has(glob, "\\") || has(glob, ".[") || glob.data[glob.length - 1] == '$')
        return "it is no regular expression: write choices as in *.{js,css}, and a character that "
               "is meant as itself as a percent escape";
    if (star && has(span_between(star, glob.data + glob.length), ","))
        return "write choices as in *.{js,css} or *.js,*.css; %2C stands for a comma";
    if (has(glob, "//") || has(glob, "/./") || has(glob, "/../") || has(glob, "%2F") ||
        has(glob, "%2f") || has(glob, "%00"))
        return "no file's path has //, /./, /../, %2F or %00 in it";
    return NULL;
}

static int add_glob(struct compiler *compiler)
{
    struct span text = buffer_span(&compiler->made);
    if (compiler->made.failed)
        return -ENOMEM;
    compiler->problem = ++compiler->count > GLOBS_MAX ? "it stands for more than 64 patterns"
                                                      : find_problem(text, compiler->starts);
    if (compiler->problem)
        return -EINVAL;
    struct glob *glob = sites_allocate(compiler->sites, sizeof *glob + text.length + 1);
    if (!glob)
        return -ENOMEM;
    char *start = (char *)(glob + 1);
    char *end = start;
    while (text.length > 0) {
        int c = percent_decode(&text);
        *end++ = (char)(c < 0 ? '%' : c);
        text = span_skip(text, c < 0);
    }
    if (end - start > 1 && end[-1] == '/')
        *end++ = '*';
    *glob = (struct glob){*compiler->globs, span_between(start, end)};
    *compiler->globs = glob;
    return 0;
}

/* Takes the group of choices that starts `rest`, if one does. A "**" between slashes is one: as in
 * a shell, it stands for any number of folders, or none. */
static struct span take_choices(struct span *rest)
{
    if (span_starts_with(*rest, SPAN("/**/"))) {
        *rest = span_skip(*rest, strlen("/**"));
        return SPAN(",/*");
    }
    const char *end = rest->data[0] == '{' ? memchr(rest->data, '}', rest->length) : NULL;
    if (!end)
        return (struct span){0};
    struct span choices = span_between(rest->data + 1, end);
    *rest = span_skip(*rest, choices.length + 2);
    return choices;
}

// NOLINTNEXTLINE(misc-no-recursion): once for each group of choices, up to CHOICES_MAX
static int expand(struct compiler *compiler, struct span rest, unsigned depth)
{
    struct span choices = {0};
    while (rest.length > 0 && !(choices = take_choices(&rest)).data) {
        buffer_append(&compiler->made, (struct span){rest.data, 1});
        rest = span_skip(rest, 1);
    }
    if (!choices.data)
        return add_glob(compiler);
    compiler->problem = "it has too many braces";
    int err = depth == CHOICES_MAX ? -EINVAL : 0;
    for (size_t length = compiler->made.length; !err && choices.data;) {
        compiler->made.length = length;
        buffer_append(&compiler->made, span_trim(span_cut(&choices, ',')));
        err = expand(compiler, rest, depth + 1);
    }
    return err;
}

/* A comma ends a pattern only if another one starts after it: names have commas too. */
static struct span take_member(struct span *list, const char *starts)
{
    struct span whole = *list;
    bool in_braces = false;
    for (size_t i = 0; i < whole.length; i++) {
        in_braces = whole.data[i] == '{' || (in_braces && whole.data[i] != '}');
        *list = span_trim(span_skip(whole, i + 1));
        if (whole.data[i] == ',' && !in_braces && list->length && strchr(starts, list->data[0]))
            return (struct span){whole.data, i};
    }
    *list = (struct span){0};
    return whole;
}

int pattern_compile(struct sites *sites, struct span pattern, const char *starts,
                    const struct glob **globs, struct error *error)
{
    if (pattern.length > PATTERN_LENGTH_MAX)
        return error_set(error, -EINVAL, "the pattern is longer than %d bytes", PATTERN_LENGTH_MAX);
    struct compiler compiler = {.sites = sites, .starts = starts, .globs = globs};
    int err = 0;
    for (struct span list = pattern; !err && list.data;) {
        compiler.made.length = 0;
        err = expand(&compiler, take_member(&list, starts), 0);
    }
    buffer_free(&compiler.made);
    if (err == -EINVAL)
        return error_set(error, err, "the pattern \"%.*s\" cannot match: %s",
                         (int)(pattern.length < 200 ? pattern.length : 200), pattern.data,
                         compiler.problem);
    return err ? sites_no_memory(error) : 0;
}

bool glob_matches(struct span glob, struct span text)
{
    struct span part = span_cut(&glob, '*');
    if (!glob.data)
        return span_equals(part, text);
    if (!span_starts_with(text, part))
        return false;
    text = span_skip(text, part.length);
    for (part = span_cut(&glob, '*'); glob.data; part = span_cut(&glob, '*')) {
        const char *found = memmem(text.data, text.length, part.data, part.length);
        if (!found)
            return false;
        text = span_skip(text, (size_t)(found - text.data) + part.length);
    }
    return text.length >= part.length &&
           span_equals(span_skip(text, text.length - part.length), part);
}
