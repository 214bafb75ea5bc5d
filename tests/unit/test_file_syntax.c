/* Paths, patterns, ranges and codings: what src/files parses without any I/O. */
#include "base/list.h"
#include "files/site/media_types.h"
#include "files/site/path.h"
#include "files/site/pattern.h"
#include "http/syntax/codings.h"
#include "http/syntax/ranges.h"

#include <fnmatch.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

enum { TRIALS = 20000 };

static unsigned seed = 1;

static size_t roll(size_t sides)
{
    return (size_t)rand_r(&seed) % sides;
}

/* Writes `start` and up to 9 of the words, with a NUL. */
static struct span random_text(char *out, const char *start, const char *const *words, size_t count)
{
    char *end = put_span(out, span_of(start));
    for (size_t left = roll(10); left > 0; left--)
        end = put_span(end, span_of(words[roll(count)]));
    *end = '\0';
    return span_between(out, end);
}

static void cleans_paths(void **state)
{
    (void)state;
    static const struct {
        const char *sent, *clean;
        int status;
    } cases[] = {
        {"/", "/", 0},
        {"//a///b//", "/a/b/", 0},
        {"/a/./b/.", "/a/b/", 0},
        {"/a/b/..", "/a/", 0},
        {"/a/%2e%2E/b", "/b", 0},
        {"/...", "/...", 0},
        {"/%2541+", "/%41+", 0},
        {"/a\\b", "/a\\b", 0},
        {"/..", "", 400},
        {"/a/../..", "", 400},
        {"/a%", "", 400},
        {"/a%4/1", "", 400},
        {"/%00", "", 400},
        {"a", "", 400},
        {"", "", 400},
        {"/a%2fb", "", 404},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct clean_path clean;
        assert_int_equal(path_clean(span_of(cases[i].sent), &clean), cases[i].status);
        if (cases[i].status == 0 && !span_equals(path_span(&clean), span_of(cases[i].clean)))
            fail_msg("%s gave %.*s", cases[i].sent, (int)clean.length, clean.text);
    }
}

static void no_clean_path_climbs_and_encoding_restores_it(void **state)
{
    (void)state;
    static const char *const words[] = {"/", "/",   "/",   ".",   "..",  "a", "%2e",
                                        "%", "%2F", "%25", "%0d", "%ff", "\\"};
    size_t accepted = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        char sent[64];
        struct clean_path clean;
        if (path_clean(random_text(sent, "/", words, COUNT_OF(words)), &clean) != 0)
            continue;
        accepted++;
        for (struct span rest = span_skip(path_span(&clean), 1); rest.length > 0;) {
            struct span segment = span_cut(&rest, '/');
            assert_false(span_starts_with(SPAN(".."), segment));
        }
        struct buffer encoded = {0};
        struct clean_path again;
        path_append_encoded(&encoded, path_span(&clean));
        assert_null(strpbrk(encoded.data, "\r\\\xff"));
        assert_int_equal(path_clean(buffer_span(&encoded), &again), 0);
        assert_true(span_equals(path_span(&again), path_span(&clean)));
        buffer_free(&encoded);
    }
    assert_true(accepted > TRIALS / 4);
}

static void patterns_match_as_fnmatch_does(void **state)
{
    (void)state;
    static const char *const words[] = {"a", "b", "/", "*", "*"};
    for (int trial = 0; trial < TRIALS; trial++) {
        char pattern[16];
        char text[16];
        bool matches =
            glob_matches(random_text(pattern, "", words, 5), random_text(text, "", words, 3));
        if (matches != (fnmatch(pattern, text, 0) == 0))
            fail_msg("pattern %s, text %s", pattern, text);
    }
}

/* Appends a random range, and returns the bytes that it asks for, a bit each. */
static uint64_t append_range(struct buffer *field, size_t size)
{
    size_t first = roll(40);
    size_t last = first + roll(8);
    switch (roll(4)) {
    case 0:
        buffer_printf(field, "%zu-, ", first);
        last = size;
        break;
    case 1:
        buffer_printf(field, "-%zu,", first);
        first = first < size ? size - first : 0;
        last = size;
        break;
    default:
        buffer_printf(field, "%zu-%zu ,,", first, last);
    }
    uint64_t bytes = 0;
    for (size_t at = first; at <= last && at < size; at++)
        bytes |= UINT64_C(1) << at;
    return bytes;
}

static void ranges_cover_exactly_what_was_asked(void **state)
{
    (void)state;
    for (int trial = 0; trial < TRIALS; trial++) {
        size_t size = 1 + roll(48);
        struct buffer field = {0};
        buffer_append(&field, SPAN("Bytes="));
        uint64_t asked = 0;
        int asked_count = 0;
        for (size_t left = 1 + roll(4); left > 0; left--) {
            uint64_t bytes = append_range(&field, size);
            asked |= bytes;
            asked_count += __builtin_popcountll(bytes);
        }
        struct ranges ranges;
        int status = ranges_parse(buffer_span(&field), size, &ranges);
        buffer_free(&field);
        if (status == 200) {
            assert_true((size_t)asked_count > size);
            continue;
        }
        uint64_t given = 0;
        for (size_t i = 0; i < ranges.count; i++)
            given |= ((UINT64_C(1) << ranges.items[i].length) - 1) << ranges.items[i].offset;
        assert_int_equal(status, asked ? 206 : 416);
        assert_int_equal(given, asked);
    }
}

static void bad_or_excessive_ranges_are_ignored(void **state)
{
    (void)state;
    static const char *const fields[] = {"",          "bytes",       "bytes=",     "bytes=,",
                                         "bytes=-",   "bytes=5",     "bytes=+1-2", "bytes=1-2-3",
                                         "bytes=2-1", "bytes=0-1,x", "bytes =0-1"};
    struct ranges ranges;
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        assert_int_equal(ranges_parse(span_of(fields[i]), 1000, &ranges), 200);
    struct buffer field = {0};
    buffer_append(&field, SPAN("bytes="));
    for (int i = 0; i <= RANGES_MAX; i++) {
        buffer_printf(&field, "%d-%d,", 2 * i, 2 * i);
        assert_int_equal(ranges_parse(buffer_span(&field), 1000, &ranges),
                         i < RANGES_MAX ? 206 : 200);
    }
    buffer_free(&field);
}

static void chooses_codings(void **state)
{
    (void)state;
    static const struct {
        const char *field;
        enum coding chosen;
    } cases[] = {
        {NULL, CODING_IDENTITY},
        {"", CODING_IDENTITY},
        {"*", CODING_BR},
        {"zstd", CODING_IDENTITY},
        {"x-gzip", CODING_GZIP},
        {"gzipped, bri", CODING_IDENTITY},
        {" ,gzip ; q=0.001,, ", CODING_GZIP},
        {"identity, gzip", CODING_GZIP},
        {"gzip;q=0.5, *;q=0.4", CODING_GZIP},
        {"gzip;q=0.5, br;q=0, *", CODING_IDENTITY},
        {"br;q=0.999, gzip;q=1.000", CODING_GZIP},
        {"br;q=1.5, gzip;q=-1", CODING_IDENTITY},
        {"br;q=0.x, gzip;level=1", CODING_IDENTITY},
        {"br;q, gzip;q=", CODING_IDENTITY},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (coding_choose(span_of(cases[i].field), 1U << CODING_BR | 1U << CODING_GZIP) !=
            cases[i].chosen)
            fail_msg("Accept-Encoding: %s", cases[i].field);
}

static void knows_media_types(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"/a.7z", "application/x-7z-compressed"},
        {"/a.zst", "application/zstd"},
        {"/a.b/", "text/html"},
        {"/a.min.JS", "text/javascript; charset=utf-8"},
        {"/a.avif", "image/avif"},
        {"/a.webmanifest", "application/manifest+json"},
        {"/a.webmanifests", "application/octet-stream"},
        {"/a.html/b", "application/octet-stream"},
        {"/a.", "application/octet-stream"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(media_type_of(path_extension(span_of(cases[i][0]))).data, cases[i][1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cleans_paths),
        cmocka_unit_test(no_clean_path_climbs_and_encoding_restores_it),
        cmocka_unit_test(patterns_match_as_fnmatch_does),
        cmocka_unit_test(ranges_cover_exactly_what_was_asked),
        cmocka_unit_test(bad_or_excessive_ranges_are_ignored),
        cmocka_unit_test(chooses_codings),
        cmocka_unit_test(knows_media_types),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
