/* A handler that does what letters in the path tell it, and remembers what it did.
 *   l  answer later           s  stream from a source   w  the source waits now and then
 *   f  the source fails       k  pieces are in a file   e  answer 204
 *   h  add long fields        u  the source does not say its length
 * The query is the content's length. */
#pragma once

#include "rig.h"

struct exchange {
    struct http_source source;
    struct list node;
    ph_request *request;
    unsigned client;
    int32_t stream_id;
    uint64_t fingerprint; /* of all that the server parsed */
    int status;
    size_t length;      /* as declared */
    size_t deliverable; /* less, if the source is to fail or there is no content */
    size_t produced;
    bool has_content, streams, may_wait, in_file, long_fields, length_unknown;
    bool answered, source_waits, source_released, logged;
};

/* In the order of their arrival. */
extern struct list exchanges;

void exchanges_start(void);
/* Answers, or resumes, the waiting exchange with that number. False if none is waiting. */
bool exchanges_advance(size_t number);
/* Settles the rig until no exchange is waiting. */
void exchanges_settle(void);
/* Finishes the rig, and requires that each exchange ended once and gave back what it held. */
void exchanges_finish(void);
void exchanges_free(void);

/* What the content of every response has at that offset. */
struct span content_at(size_t offset, size_t length);
