/* The input is a Range field. Each size of file is checked, the small one byte by byte. */
#include "base/list.h"
#include "fuzz.h"
#include "http/syntax/ranges.h"

#include <stdlib.h>

enum { SMALL = 2000 };

/* For a field that the product found well formed. strtoull stops at its largest value. */
static void mark_asked(struct span field, bool asked[SMALL])
{
    char *text = string_of(field);
    char *rest = strchr(text, '=') + 1;
    for (char *item; (item = strtok_r(rest, ", \t", &rest));) {
        const char *after = strchr(item, '-') + 1;
        uint64_t first = strtoull(item, NULL, 10);
        uint64_t last = *after ? strtoull(after, NULL, 10) : UINT64_MAX;
        if (*item == '-') {
            first = last < SMALL ? SMALL - last : 0;
            last = UINT64_MAX;
        }
        if (first < SMALL)
            memset(asked + first, true, (last < SMALL ? last + 1 : SMALL) - first);
    }
    free(text);
}

static void check_bytes(struct span field, const struct ranges *ranges)
{
    bool asked[SMALL] = {0};
    bool given[SMALL] = {0};
    mark_asked(field, asked);
    for (size_t i = 0; i < ranges->count; i++)
        memset(given + ranges->items[i].offset, true, ranges->items[i].length);
    require(memcmp(asked, given, SMALL) == 0);
}

static void check_size(struct span field, uint64_t size)
{
    struct ranges ranges;
    int status = ranges_parse(field, size, &ranges);
    if (status == 200)
        return;
    require(status == (ranges.count > 0 ? 206 : 416) && ranges.count <= RANGES_MAX);
    uint64_t left = size;
    for (size_t i = 0; i < ranges.count; i++) {
        const struct range *range = &ranges.items[i];
        require(range->offset < size && range->length > 0 && range->length <= size - range->offset);
        require(range->length <= left); /* never more bytes than the whole file */
        left -= range->length;
        char line[CONTENT_RANGE_MAX];
        require(put_content_range(line, range, size) <= line + sizeof line);
    }
    if (size == SMALL)
        check_bytes(field, &ranges);
}

void fuzz(struct span input)
{
    static const uint64_t sizes[] = {0, 1, SMALL, UINT64_C(1) << 32, INT64_MAX};
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        check_size(input, sizes[i]);
}
