/* Reads ranges of an open file over a long time, and shows that the bytes are all of one version.
 *
 * After each read the file's stamp is taken again. While it holds, nothing has changed. Once it
 * differs, metadata cannot tell a rewrite from a chmod or an appended line, so the bytes decide:
 * at the end they are read a second time, and must hash to what was read the first time.
 *
 * One thread at a time may use a reader. Errors are negative errnos, and -ECANCELED means that the
 * bytes changed. */
#pragma once

#include "files/disk/calls.h"
#include "files/disk/pinned.h"
#include "http/syntax/ranges.h"

#include <xxhash.h>

/* What is known of one version of a file. */
struct version {
    struct stamp stamp;
    struct edges edges;
    /* Or 0. With it, a read of the whole file need not hash as it goes, which takes 18% more CPU.
     */
    uint64_t whole_hash;
};

struct position {
    const struct range *range;
    uint64_t in_range, in_all;
};

struct reader {
    int fd;
    enum medium medium;
    struct version version;
    const struct range *ranges;
    uint64_t length; /* of them all */

    struct position read, checked;
    bool doubted;       /* the stamp does not vouch for all that was read */
    bool pins;          /* some bytes went by unseen, so only the mtime can decide */
    uint64_t vouched;   /* the bytes read before it changed */
    uint64_t unhashed;  /* the first so many bytes are not in `sent`: whole_hash stands for them */
    XXH3_state_t *sent; /* these are made when first needed */
    XXH3_state_t *again, *whole;
};

/* Borrows `fd` and the ranges, none of which is empty. */
void reader_init(struct reader *reader, int fd, enum medium medium, const struct version *version,
                 const struct range *ranges, size_t range_count);
void reader_destroy(struct reader *reader);

/* The most that the next read may ask for: the rest of its range. */
static inline uint64_t reader_available(const struct reader *reader)
{
    return reader->read.range->length - reader->read.in_range;
}

/* Reads exactly `length` bytes. If `cached`, it gives -EAGAIN rather than wait for a disk. */
int reader_read(struct reader *reader, char *bytes, size_t length, bool cached);

/* Takes the next bytes without reading them, and waits for the disk. -EAGAIN if it cannot, and then
 * they are still to be read. It is not for a reader that is `doubted`. */
int reader_pin(struct reader *reader, struct pinned *pinned);

static inline bool reader_at_end(const struct reader *reader)
{
    return reader->read.in_all == reader->length;
}

/* Whether the last bytes read must be held back until reader_check has finished. */
static inline bool reader_needs_check(const struct reader *reader)
{
    return reader->doubted && reader_at_end(reader);
}

/* Does a bounded part of the second reading. It waits for the disk. */
int reader_check(struct reader *reader);
