/* The input is a file's name. In a listing it stays text, and its link leads back to it. */
#include "files/pages/listing_text.h"
#include "files/site/path.h"
#include "fuzz.h"

#include <jansson.h>
#include <limits.h>
#include <stdlib.h>

static size_t markup_in(const struct listing_row *row)
{
    struct buffer text = {0};
    listing_append_row(&text, LISTING_HTML, row, true);
    size_t count = 0;
    for (size_t i = 0; i < text.length; i++)
        count += strchr("<>\"\n", text.data[i]) != NULL;
    buffer_free(&text);
    return count;
}

static void check_json(const struct listing_row *row, struct span path)
{
    struct buffer text = {0};
    listing_append_head(&text, (struct listing_view){.format = LISTING_JSON}, path, 1);
    listing_append_row(&text, LISTING_JSON, row, true);
    buffer_append(&text, listing_tail(LISTING_JSON));
    json_t *listing = json_loadb(text.data, text.length, JSON_DECODE_INT_AS_REAL, NULL);
    const char *link = NULL;
    require(listing && json_unpack(listing, "{s:[{s:s}]}", "entries", "href", &link) == 0);
    require(link && !strpbrk(link, ":?#\\&\"<"));
    text.length = 0;
    buffer_printf(&text, "/%s", link);
    struct clean_path clean;
    require(path_clean(buffer_span(&text), &clean) == 0);
    require(
        span_equals(path_span(&clean), (struct span){path.data, path.length - !row->is_folder}));
    json_decref(listing);
    buffer_free(&text);
}

void fuzz(struct span input)
{
    struct span text = stretch(input, NAME_MAX);
    char *name = string_of(take(&(struct span){text.data, text.length}, NAME_MAX));
    if (*name && !strchr(name, '/') && strcmp(name, ".") != 0 && strcmp(name, "..") != 0) {
        uint64_t bits = hash_more(0, text);
        struct listing_row row = {name, bits >> roll(64), (int64_t)(bits >> roll(64)), roll(2)};
        struct buffer path = {0};
        buffer_printf(&path, "/%s/", name);
        check_json(&row, buffer_span(&path));
        size_t markup = markup_in(&row);
        row.name = "a";
        require(markup == markup_in(&row));
        buffer_free(&path);
    }
    free(name);
    release(text);
}
