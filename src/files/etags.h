/* The ETags of compressed forms. Each begins as the plain file's does, so any of them shows which
 * version a client holds: "8c1f0e5b2a7d9c34" becomes "8c1f0e5b2a7d9c34-5e0b71aa.br". */
#pragma once

#include "http/syntax/codings.h"

enum { FORM_ETAG_MAX = 48 };

/* `hash` stands for the compressed bytes. Returns the end. */
char *put_form_etag(char *out, struct span plain, enum coding coding, uint32_t hash);

/* Finds in an If-Match or If-None-Match list the first ETag of this version whose coding is among
 * `codings`, a set of 1 << coding. It is absent if there is none. */
struct span etags_find_form(struct span list, struct span plain, unsigned codings,
                            bool weak_matches);
