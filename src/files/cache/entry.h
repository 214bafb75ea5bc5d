/* What one clean path of a site leads to, with its header lines already rendered. Its variants are
 * the files; the forms that a response can take, which need not be files, are in forms.h. */
#pragma once

#include "base/bounds.h"
#include "files/cache/folders.h"
#include "http/syntax/conditions.h"
#include "net/output.h"

/* The file itself, or one of its precompressed siblings. */
struct variant {
    struct piece content; /* with no data if the file is streamed; its length is the size */
    enum coding coding;
    struct descriptor *descriptor; /* a small file may get one when it is revalidated */
    struct stamp stamp;
    enum medium medium;
    size_t content_bytes; /* the memory that it takes */
    uint64_t tag;
    struct edges edges; /* of a file that is not kept in memory */
    bool utf8_page;
};

/* The plain file's header lines: Content-Type, Content-Encoding, Last-Modified, ETag,
 * Accept-Ranges, Vary, and the site's. Other forms use them with a few changed. */
struct header_lines {
    const char *text;
    uint16_t type_end, etag_start, plain_end, secure_end;
    struct validators validators;
};

enum entry_status { ENTRY_FILE = 200, ENTRY_FOLDER = 301, ENTRY_DENIED = 403, ENTRY_MISSING = 404 };

struct entry {
    struct table_node node; /* its site and path */
    uint64_t fresh_until;
    enum entry_status status;
    bool streams; /* a variant is read from its file as it is sent */
    bool direct;  /* route.c has decided that this file answers requests for this very text */
    /* Sets of 1 << coding: its siblings', and those that the compressor may make. */
    uint8_t siblings, compressible;

    struct header_lines lines;

    struct ref ref;
    const struct tree *tree;
    struct list used, holding; /* in the cache's lists */
    size_t bytes;
    struct folder *folder; /* if the entry follows it, as it was at folder_stamp */
    struct stamp folder_stamp;
    uint64_t lane;       /* of the mount that it took a crossing to reach, or NO_LANE */
    struct mount *mount; /* may be NULL */
    uint64_t looked_up_at;
    uint64_t read_at;    /* of its oldest content */
    uint64_t doubted_at; /* when a check last failed, which the same callback need not repeat */
    unsigned renewals;   /* times that it was found unchanged, or streamed */

    unsigned variant_count;
    struct variant variants[]; /* identity first */
};

/* What an entry is made from. */
struct finding {
    struct span path; /* as in the URL */
    struct lookup lookup;
    struct entry *previous; /* whose versions the lookup knows, or NULL */
    struct folder *folder;  /* the lookup's, or NULL */
    uint64_t lane;          /* that it ran in */
    struct mount *mount;
    bool crossed, was_cached;
    uint64_t looked_up_at, fresh_until;
};

/* Prepares the lookup. It takes no reference to `previous`, and does not copy `path`. */
void finding_init(struct finding *finding, const struct tree *tree, struct span path,
                  struct entry *previous, uint64_t now);
/* Takes what the lookup found, and returns 0 and one reference, or -errno. */
int entry_make(struct descriptors *descriptors, struct buffers *buffers, struct finding *finding,
               struct entry **entry);

/* Writes through a shared mapping need not change a stamp, so no content is believed for ever. */
static inline bool entry_is_recently_read(const struct entry *entry, uint64_t now)
{
    return now < entry->read_at + 30 * NS_PER_S;
}

/* Or treated as such, for want of memory. */
static inline bool variant_is_large(const struct variant *variant)
{
    return variant->content.length > SMALL_FILE_MAX || !variant->content.data;
}

static inline const struct variant *entry_variant(const struct entry *entry, enum coding coding)
{
    for (unsigned i = 0; i < entry->variant_count; i++)
        if (entry->variants[i].coding == coding)
            return &entry->variants[i];
    return NULL;
}

static inline struct span entry_type_line(const struct entry *entry)
{
    return (struct span){entry->lines.text, entry->lines.type_end};
}
