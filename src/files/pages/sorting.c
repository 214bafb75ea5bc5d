#include "files/pages/sorting.h"

#include "base/span.h"

#include <endian.h>
#include <limits.h>

enum { FEW = 40, KEY_BYTES = sizeof(uint64_t), SORT_TEXT_MAX = 3 * (NAME_MAX + 1) + KEY_BYTES };

static void sort_few(const uint64_t *keys, uint32_t *order, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        uint32_t row = order[i];
        size_t at = i;
        for (; at > 0 && keys[order[at - 1]] > keys[row]; at--)
            order[at] = order[at - 1];
        order[at] = row;
    }
}

static void sort_by_byte(const struct sorter *sorter, uint32_t *order, size_t count, unsigned shift)
{
    uint32_t starts[256 + 1] = {0};
    for (size_t i = 0; i < count; i++)
        starts[(sorter->keys[order[i]] >> shift & 255) + 1]++;
    for (size_t byte = 1; byte < 256; byte++)
        starts[byte] += starts[byte - 1];
    for (size_t i = 0; i < count; i++)
        sorter->spare[starts[sorter->keys[order[i]] >> shift & 255]++] = order[i];
    memcpy(order, sorter->spare, count * sizeof *order);
}

/* A radix sort, from the lowest byte up, that skips the bytes in which all keys agree. */
void sort_by_key(const struct sorter *sorter, uint32_t *order, size_t count)
{
    if (count <= FEW) {
        sort_few(sorter->keys, order, count);
        return;
    }
    uint64_t differing = 0;
    for (size_t i = 1; i < count; i++)
        differing |= sorter->keys[order[i]] ^ sorter->keys[order[0]];
    for (unsigned shift = 0; shift < 64; shift += 8)
        if (differing >> shift & 255)
            sort_by_byte(sorter, order, count, shift);
}

static size_t count_digits(const char *text)
{
    size_t count = 0;
    while (text[count] >= '0' && text[count] <= '9')
        count++;
    return count;
}

/* A name sorts as a text in which each number has lost its leading zeros, and gained a "0" and its
 * length. Then comes the name as it is, to tell 01 from 1. This gives KEY_BYTES of that text. */
static uint64_t name_key(const char *name, size_t offset)
{
    char text[SORT_TEXT_MAX];
    char *end = text;
    const char *rest = name;
    while (*rest && end < text + offset + KEY_BYTES) {
        size_t digits = count_digits(rest);
        for (; digits > 1 && *rest == '0'; digits--)
            rest++;
        if (digits > 0) {
            *end++ = '0';
            *end++ = (char)digits;
        }
        for (size_t i = 0; i < digits || i == 0; i++)
            *end++ = *rest++;
    }
    if (end < text + offset + KEY_BYTES)
        end = put_span(put_span(end, SPAN("\1")), span_of(name));
    memset(end, 0, KEY_BYTES);
    uint64_t key;
    memcpy(&key, text + offset, KEY_BYTES);
    return be64toh(key);
}

/* Names that agree in one key are sorted again by the next, until their text ends. */
static void sort_from(const struct sorter *sorter, uint32_t *order, size_t count, size_t offset)
{
    uint64_t *keys = sorter->keys;
    for (size_t i = 0; i < count; i++)
        keys[order[i]] = name_key(sorter->name_of(sorter->rows, order[i]), offset);
    sort_by_key(sorter, order, count);
    for (size_t start = 0, end = 0; start < count; start = end) {
        while (end < count && keys[order[end]] == keys[order[start]])
            end++;
        if (end - start > 1 && keys[order[start]] & 255)
            sort_from(sorter, order + start, end - start, offset + KEY_BYTES);
    }
}

void sort_by_name(const struct sorter *sorter, uint32_t *order, size_t count)
{
    sort_from(sorter, order, count, 0);
}
