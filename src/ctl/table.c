#include "ctl/table.h"

#include "ctl/ctl.h"

#include <stdarg.h>
#include <stdio.h>
#include <wchar.h>

/* A longer cell pushes its own row to the right, rather than every row. */
enum { PADDED_WIDTH_MAX = 48, FORMATTED_CELL_MAX = 128 };

struct span text_fit(struct span text, size_t limit, size_t *width)
{
    struct span rest = text;
    for (*width = 0; rest.length;) {
        mbstate_t state = {0};
        wchar_t c;
        size_t length = mbrtowc(&c, rest.data, rest.length, &state);
        if (length == 0 || length > rest.length)
            break;
        size_t columns = wcwidth(c) > 0 ? (size_t)wcwidth(c) : 0;
        if (*width + columns > limit)
            break;
        *width += columns;
        rest = span_skip(rest, length);
    }
    return (struct span){text.data, text.length - rest.length};
}

void table_text(struct table *table, struct span text)
{
    size_t start = table->cells.length, width;
    append_printable(&table->cells, text);
    if (!buffer_append(&table->cells, SPAN("\t")))
        return;
    text_fit(span_skip(buffer_span(&table->cells), start), PADDED_WIDTH_MAX, &width);
    size_t column = table->cell_count++ % table->column_count;
    if (width > table->widths[column])
        table->widths[column] = width;
}

void table_printf(struct table *table, const char *format, ...)
{
    char text[FORMATTED_CELL_MAX];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    table_text(table, span_of(text));
}

void table_start(struct table *table, const char *headings)
{
    *table = (struct table){0};
    for (struct span rest = span_of(headings); rest.data;) {
        struct span heading = span_cut(&rest, '|');
        bool left = span_starts_with(heading, SPAN("<"));
        table->left_aligned[table->column_count++] = left;
        table_text(table, span_skip(heading, left));
    }
}

static void append_cell(const struct table *table, size_t column, struct span cell,
                        struct buffer *out)
{
    size_t width;
    text_fit(cell, table->widths[column], &width);
    int padding = (int)(table->widths[column] - width);
    bool left = table->left_aligned[column];
    buffer_printf(out, "%*s%.*s", left ? 0 : padding, "", (int)cell.length, cell.data);
    if (column + 1 == table->column_count)
        buffer_append(out, SPAN("\n"));
    else
        buffer_printf(out, "%*s  ", left ? padding : 0, "");
}

void table_finish(struct table *table, struct buffer *out)
{
    out->failed |= table->cells.failed;
    struct span rest = buffer_span(&table->cells);
    for (size_t i = 0; i < table->cell_count && !out->failed; i++)
        append_cell(table, i % table->column_count, span_cut(&rest, '\t'), out);
    buffer_free(&table->cells);
}
