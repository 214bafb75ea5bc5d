/* The input is a request's path, and on a second line a pattern to match it against. */
#include "files/site/path.h"
#include "files/site/pattern.h"
#include "fuzz.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdlib.h>

static void check_clean(struct span path)
{
    require(span_starts_with(path, SPAN("/")) && path.length <= CLEAN_PATH_MAX);
    require(!contains(path, SPAN("\0")));
    bool hidden = false;
    for (struct span rest = span_skip(path, 1); rest.data;) {
        struct span segment = span_cut(&rest, '/');
        require(segment.length <= NAME_MAX && (segment.length > 0 || !rest.data));
        require(!span_equals(segment, SPAN(".")) && !span_equals(segment, SPAN("..")));
        bool excepted = segment.data == path.data + 1 && span_equals(segment, SPAN(".well-known"));
        hidden |= span_starts_with(segment, SPAN(".")) && !excepted;
    }
    require(path_is_hidden(path) == hidden);
    require(path_name(path).length > 0 && !contains(path_name(path), SPAN("/")));
    require(!contains(path_extension(path), SPAN(".")));
}

/* A redirect's Location must lead back to the same path, and to no other host or field. */
static void check_encoding(struct span path)
{
    struct buffer encoded = {0};
    path_append_encoded(&encoded, path);
    for (size_t i = 0; i < encoded.length; i++)
        require(encoded.data[i] > ' ' && encoded.data[i] < 0x7f &&
                !strchr("\\?#", encoded.data[i]));
    struct clean_path again;
    require(path_clean(buffer_span(&encoded), &again) == 0);
    require(span_equals(path_span(&again), path));
    buffer_free(&encoded);
}

static void check_pattern(struct span pattern, struct span path)
{
    char *pattern_text = string_of(pattern);
    char *path_text = string_of(path);
    bool matches = glob_matches(span_of(pattern_text), path);
    if (!strpbrk(pattern_text, "?[") && pattern.length < 64 && path.length < 256)
        require(matches == (fnmatch(pattern_text, path_text, FNM_NOESCAPE) == 0));
    free(pattern_text);
    free(path_text);
}

void fuzz(struct span input)
{
    struct span sent = stretch(span_cut(&input, '\n'), 2 * CLEAN_PATH_MAX);
    struct clean_path clean;
    int status = path_clean(sent, &clean);
    require(status == 0 || status == 400 || status == 404);
    if (status == 0) {
        struct span path = isolate(path_span(&clean));
        check_clean(path);
        check_encoding(path);
        check_pattern(input, path);
        release(path);
    }
    release(sent);
}
