/* The input is an HTML page. One that is labelled UTF-8 must be so to iconv too, and a declaration
 * of another encoding before it must take the label away. */
#include "files/disk/charset.h"
#include "fuzz.h"

#include <iconv.h>
#include <stdlib.h>

static bool converts(struct span page)
{
    iconv_t converter = iconv_open("UTF-16LE", "UTF-8");
    size_t room = 2 * page.length + 2;
    char *converted = malloc(room);
    char *in = (char *)page.data;
    char *out = converted;
    bool valid = page.length == 0 || iconv(converter, &in, &page.length, &out, &room) == 0;
    free(converted);
    iconv_close(converter);
    return valid;
}

void fuzz(struct span input)
{
    require(!page_is_utf8(input) || converts(input));
    struct buffer declared = {0};
    buffer_append(&declared, SPAN("<meta charset=koi8-r>"));
    require(buffer_append(&declared, input) && !page_is_utf8(buffer_span(&declared)));
    buffer_free(&declared);
}
