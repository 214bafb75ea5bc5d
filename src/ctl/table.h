/* Aligned columns of text. Cells are made printable, so they may hold anyone's bytes. */
#pragma once

#include "base/buffer.h"

enum { TABLE_COLUMNS_MAX = 16 };

struct table {
    struct buffer cells; /* each ends in a tab, which no printable text holds */
    size_t cell_count, column_count;
    size_t widths[TABLE_COLUMNS_MAX];
    bool left_aligned[TABLE_COLUMNS_MAX];
};

/* `headings` are separated by '|'. Columns align right, unless their heading starts with '<'. */
void table_start(struct table *table, const char *headings);
/* Cells fill the rows from left to right. */
void table_text(struct table *table, struct span text);
void table_printf(struct table *table, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
/* Appends the table's lines to `out`, which fails if the table has, and frees the table. */
void table_finish(struct table *table, struct buffer *out);

/* The longest start of printable `text` that fits in `limit` columns, and its width. */
struct span text_fit(struct span text, size_t limit, size_t *width);
