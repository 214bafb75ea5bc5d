/* The names in a folder that a request could fetch, with their sizes and dates, in each order. A
 * scan's rows never change once it is made, and all the responses for the folder share it. */
#pragma once

#include "files/cache/readings.h"
#include "files/pages/listing_text.h"
#include "http/request.h"

struct folder_scan {
    struct reading_value value;
    struct buffer names, rows;
    size_t count, folder_count;
    uint32_t *orders; /* `count` row numbers for each key: the folders, and then the files */
    uint64_t rows_length[LISTING_FORMATS]; /* once written out */
    struct piece written[LISTING_FORMATS]; /* the loop's: a short listing, in order of name */
};

/* For reading_get, whose name is the folder's clean path. It fails with -EFBIG past
 * SCAN_BYTES_MAX, which is about 450,000 names of 30 bytes. */
extern const struct reading_kind folder_scan_kind;
enum { SCAN_BYTES_MAX = 30 << 20 };

/* Any thread. Folders come first in either direction. */
struct listing_row folder_scan_row(const struct folder_scan *scan, struct listing_view view,
                                   size_t position);
