#include "files/disk/name_set.h"

#include "base/buffer.h"
#include "base/table.h"
#include "files/disk/open.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>

/* Returns 0 for a name that is not ASCII, as a file system may know other spellings of it. */
static uint32_t hash_name(uint64_t seed, struct span name, struct span suffix)
{
    char lower[NAME_MAX];
    size_t length = name.length + suffix.length;
    if (length == 0 || length > sizeof lower)
        return 0;
    put_span(put_span(lower, name), suffix);
    for (size_t i = 0; i < length; i++) {
        if ((unsigned char)lower[i] > 0x7f)
            return 0;
        lower[i] = ascii_lower(lower[i]);
    }
    return (uint32_t)XXH3_64bits_withSeed(lower, length, seed) | 1U << 31;
}

static size_t slot_of(const struct name_set *names, uint32_t hash)
{
    size_t slot = hash & names->mask;
    while (names->slots[slot] != 0 && names->slots[slot] != hash)
        slot = (slot + 1) & names->mask;
    return slot;
}

static unsigned codings_of(struct span name)
{
    unsigned codings = 0;
    for (enum coding coding = 0; coding < CODING_COUNT; coding++) {
        struct span suffix = coding_names[coding].suffix;
        if (name.length >= suffix.length &&
            span_equals_nocase(span_skip(name, name.length - suffix.length), suffix))
            codings |= 1U << coding;
    }
    return codings;
}

static bool read_hashes(DIR *folder, struct name_set *head, size_t max_bytes, struct buffer *hashes)
{
    while (hashes->length <= max_bytes) {
        errno = 0;
        const struct dirent *entry = readdir(folder);
        if (!entry)
            return errno == 0;
        struct span name = span_of(entry->d_name);
        uint32_t hash = hash_name(head->seed, name, SPAN(""));
        head->codings |= codings_of(name);
        if (!buffer_append(hashes, (struct span){(const char *)&hash, sizeof hash}))
            break;
    }
    return false;
}

static struct name_set *build(const struct name_set *head, struct span hashes)
{
    size_t slots = 2;
    while (slots < 2 * hashes.length / sizeof(uint32_t))
        slots *= 2;
    struct name_set *names = calloc(1, sizeof *names + slots * sizeof(uint32_t));
    if (!names)
        return NULL;
    *names = *head;
    names->mask = slots - 1;
    for (uint32_t hash = 0; hashes.length > 0; hashes = span_skip(hashes, sizeof hash)) {
        memcpy(&hash, hashes.data, sizeof hash);
        names->slots[slot_of(names, hash)] = hash;
    }
    return names;
}

struct name_set *name_set_read(int folder_fd, size_t max_bytes)
{
    int fd = disk_open(folder_fd, ".", 0);
    DIR *folder = fd >= 0 ? fdopendir(fd) : NULL;
    if (!folder) {
        disk_close(fd);
        return NULL;
    }
    struct name_set head = {.seed = random_seed()};
    struct buffer hashes = {0};
    bool complete = read_hashes(folder, &head, max_bytes / 4, &hashes); /* slots: up to 4 a name */
    closedir(folder);
    struct name_set *names = complete ? build(&head, buffer_span(&hashes)) : NULL;
    buffer_free(&hashes);
    return names;
}

bool name_set_lacks(const struct name_set *names, struct span name, enum coding coding)
{
    if (!(names->codings & 1U << coding))
        return true;
    uint32_t hash = hash_name(names->seed, name, coding_names[coding].suffix);
    return hash != 0 && names->slots[slot_of(names, hash)] == 0;
}
