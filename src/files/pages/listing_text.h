/* How a folder's listing is written: as a page that needs no script, or as JSON. Any thread. */
#pragma once

#include "base/buffer.h"

enum listing_format { LISTING_HTML, LISTING_JSON, LISTING_FORMATS };
enum listing_key { BY_NAME, BY_SIZE, BY_DATE, LISTING_KEYS };

/* As the query has them. */
extern const char *const listing_key_names[LISTING_KEYS];

struct listing_view {
    enum listing_format format;
    enum listing_key key;
    bool descending;
};

struct listing_row {
    const char *name;
    uint64_t size;
    int64_t modified; /* 0 if it is not known */
    bool is_folder;
};

/* A listing is its head, a row for each name, and its tail. `path` is clean. */
void listing_append_head(struct buffer *out, struct listing_view view, struct span path,
                         size_t count);
/* A row's length does not depend on the order, but for whether it is the last. */
void listing_append_row(struct buffer *out, enum listing_format format,
                        const struct listing_row *row, bool is_last);
struct span listing_tail(enum listing_format format);
