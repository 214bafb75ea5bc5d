/* A strict, incremental decoder of the chunked transfer coding (RFC 9112 section 7.1). */
#pragma once

#include "base/span.h"

/* All zeros is the start of a message's content. */
struct chunked {
    uint64_t size;     /* of the chunk, or what is left of it */
    uint32_t overhead; /* bytes since the last data */
    uint8_t state;
};

enum chunked_result { CHUNKED_MORE, CHUNKED_DONE, CHUNKED_MALFORMED };

/* Takes bytes off `input` until it has some `content`, the message ends, or the input does.
 * Extensions and trailers are checked and dropped. */
enum chunked_result chunked_decode(struct chunked *chunked, struct span *input,
                                   struct span *content);
