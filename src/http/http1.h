/* HTTP/1.1 on a connection: one request at a time, and their responses in one write.
 *
 *      +--------------------------- whole response queued ---------------------------+
 *      v                                                                             |
 *     HEAD --> BODY or CHUNKS --> HANDLING --> STREAMING <--> SOURCE_WAITS           |
 *      |                           ^   |           |                                 |
 *      +------- no body -----------+   +-----------+---------------------------------+
 *
 * Requests that arrive from HANDLING on, or while the output is full, wait in the connection's
 * input buffer, and the socket is not read meanwhile. */
#pragma once

#include "http/request.h"
#include "http/syntax/chunked.h"

enum http1_state {
    HTTP1_HEAD,         /* between requests, or part of the way through a head */
    HTTP1_BODY,         /* reading a body of known length */
    HTTP1_CHUNKS,       /* reading a chunked body */
    HTTP1_HANDLING,     /* the handler has the request */
    HTTP1_STREAMING,    /* the response's source has more, once the socket has taken this */
    HTTP1_SOURCE_WAITS, /* the source will call http_resume */
};

/* All zeros is a new connection. */
struct http1 {
    ph_request *current; /* NULL in HTTP1_HEAD */
    union {
        uint32_t parsed;        /* HTTP1_HEAD: length of the incomplete head at the last try */
        uint64_t content_left;  /* HTTP1_BODY */
        struct chunked chunked; /* HTTP1_CHUNKS */
    };
    uint8_t state;
    bool input_waits; /* for the responses before it to leave */
    bool lingers;     /* the client may still send when the last response has left */
};

extern const struct protocol http1_protocol;
