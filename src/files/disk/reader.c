#include "files/disk/reader.h"

#include "base/bounds.h"
#include "base/clock.h"

#include <errno.h>
#include <stdlib.h>

enum { CHECK_BUFFER = 128 * 1024, CHECKED_AT_ONCE = 8 * 1024 * 1024 };

void reader_init(struct reader *reader, int fd, enum medium medium, const struct version *version,
                 const struct range *ranges, size_t range_count)
{
    *reader = (struct reader){
        .fd = fd,
        .medium = medium,
        .version = *version,
        .ranges = ranges,
        .read.range = ranges,
        .checked.range = ranges,
        .doubted = !version->stamp.settled,
    };
    for (size_t i = 0; i < range_count; i++)
        reader->length += ranges[i].length;
}

void reader_destroy(struct reader *reader)
{
    XXH3_freeState(reader->sent);
    XXH3_freeState(reader->again);
    XXH3_freeState(reader->whole);
}

static uint64_t offset_of(const struct position *position)
{
    return position->range->offset + position->in_range;
}

static void advance(struct position *position, size_t length)
{
    position->in_all += length;
    position->in_range += length;
    if (position->in_range == position->range->length) {
        position->range++;
        position->in_range = 0;
    }
}

static int hash_more(XXH3_state_t **state, const char *bytes, size_t length)
{
    if (!*state) {
        if (!(*state = XXH3_createState()))
            return -ENOMEM;
        XXH3_64bits_reset(*state);
    }
    XXH3_64bits_update(*state, bytes, length);
    return 0;
}

static int read_exactly(const struct reader *reader, const struct position *at, bool cached,
                        char *out, size_t length)
{
    ssize_t count = disk_read_as(reader->fd, reader->medium, &reader->version.stamp, cached, out,
                                 length, offset_of(at));
    return count < 0 ? (int)count : (size_t)count < length ? -ECANCELED : 0;
}

/* Each check of a remote file is a round trip, so it gets only the last. */
static int check_stamp(struct reader *reader)
{
    bool remote = reader->medium == MEDIUM_REMOTE;
    if (remote && !reader_at_end(reader))
        return 0;
    struct stamp now;
    int err = remote ? stamp_take_from_server(reader->fd, &now) : stamp_take(reader->fd, &now);
    if (err)
        return err;
    reader->version.stamp.atime_due = now.atime_due;
    if (stamp_equals(&reader->version.stamp, &now))
        reader->vouched = reader->read.in_all;
    else if (!reader->pins)
        reader->doubted = true;
    else if (timespec_ns(now.modified) != timespec_ns(reader->version.stamp.modified))
        return -ECANCELED;
    return 0;
}

int reader_read(struct reader *reader, char *bytes, size_t length, bool cached)
{
    int err = read_exactly(reader, &reader->read, cached, bytes, length);
    if (err)
        return err;
    advance(&reader->read, length);
    if ((err = check_stamp(reader)) || reader->pins)
        return err;
    bool whole = reader->ranges[0].length == reader->version.stamp.size;
    bool sure = !reader->doubted && reader->vouched == reader->read.in_all;
    if (sure && (whole ? reader->version.whole_hash != 0 : reader_at_end(reader))) {
        reader->unhashed += length;
        return 0;
    }
    err = hash_more(&reader->sent, bytes, length);
    if (!err && whole && sure && reader_at_end(reader))
        reader->version.whole_hash = XXH3_64bits_digest(reader->sent);
    return err;
}

int reader_pin(struct reader *reader, struct pinned *pinned)
{
    if (!pinned_fill(pinned, reader->fd, offset_of(&reader->read), reader_available(reader)))
        return -EAGAIN;
    reader->pins = true;
    advance(&reader->read, pinned->length);
    return check_stamp(reader);
}

static int read_again(struct reader *reader, char *buffer)
{
    struct position *at = &reader->checked;
    size_t length = (size_t)smaller(at->range->length - at->in_range, CHECK_BUFFER);
    size_t skipped =
        (size_t)smaller(length, reader->unhashed - smaller(reader->unhashed, at->in_all));
    int err = read_exactly(reader, at, false, buffer, length);
    if (!err && reader->unhashed > 0)
        err = hash_more(&reader->whole, buffer, length);
    advance(at, length);
    return err ? err : hash_more(&reader->again, buffer + skipped, length - skipped);
}

/* A file that changed only where it had not been read yet agrees with itself, but the headers
 * describe the version before. If it was replaced before the first read, its start gives that away.
 * If it was rewritten to be longer, and did not merely grow, its end does. */
static bool has_same_edges(const struct reader *reader)
{
    const struct version *version = &reader->version;
    const struct range *last = reader->read.range - 1;
    bool checks_start = reader->vouched < smaller(reader->length, FILE_EDGE);
    bool checks_end = reader->vouched < reader->length && last->length >= FILE_EDGE &&
                      last->offset + last->length == version->stamp.size;
    if (!checks_start && !checks_end)
        return true;
    struct edges now;
    return disk_hash_edges(reader->fd, reader->medium, &version->stamp, false, &now) == 0 &&
           (!checks_start || now.start == version->edges.start) &&
           (!checks_end || now.end == version->edges.end);
}

static bool is_same_version(const struct reader *reader)
{
    return XXH3_64bits_digest(reader->again) == XXH3_64bits_digest(reader->sent) &&
           (!reader->whole || XXH3_64bits_digest(reader->whole) == reader->version.whole_hash) &&
           has_same_edges(reader);
}

int reader_check(struct reader *reader)
{
    char *buffer = malloc(CHECK_BUFFER);
    if (!buffer)
        return -ENOMEM;
    if (reader->checked.in_all == 0)
        disk_await_write(reader->fd);
    uint64_t pause_at = smaller(reader->checked.in_all + CHECKED_AT_ONCE, reader->length);
    int err = 0;
    while (!err && reader->checked.in_all < pause_at)
        err = read_again(reader, buffer);
    free(buffer);
    if (err || reader->checked.in_all < reader->length)
        return err;
    reader->doubted = false;
    return is_same_version(reader) ? 0 : -ECANCELED;
}
