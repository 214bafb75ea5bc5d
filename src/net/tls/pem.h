/* PEM files as people save and join them. OpenSSL passes over whatever it does not take for a
 * block, so a damaged certificate would drop out of a chain unnoticed. */
#pragma once

#include "base/buffer.h"

struct pem_fault {
    unsigned line;
    const char *cause; /* follows "line N"; NULL if there is no fault */
};

/* Copies `text` without byte order marks, CR, indents and blank lines, and parts files that were
 * joined without a newline. Returns the first place where OpenSSL might lose a certificate. */
struct pem_fault pem_tidy(struct span text, struct buffer *tidied);

static inline const char *pem_find(struct span text, struct span part)
{
    return text.length ? memmem(text.data, text.length, part.data, part.length) : NULL;
}
