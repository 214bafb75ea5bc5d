/* A queue of bytes to send: copies, and references to bytes kept elsewhere. */
#pragma once

#include "base/ref.h"
#include "base/span.h"

#include <sys/uio.h>

/* Bytes that stay valid while `owner` is held. They are in memory, in a file, or both. */
struct piece {
    const char *data; /* NULL if only in the file */
    size_t length;
    struct ref *owner;
    uint64_t offset;
    int fd;
    bool in_file;    /* sendfile from `fd` at `offset` will not wait for a disk */
    bool in_pipe;    /* with in_file: `fd` is a pipe that holds exactly these bytes */
    bool is_private; /* the memory exists for this piece alone */
};

static inline void piece_advance(struct piece *piece, size_t count)
{
    if (piece->data)
        piece->data += count;
    piece->offset += count;
    piece->length -= count;
}

struct segment {
    struct segment *next;
    struct piece piece;
    uint32_t capacity; /* of the storage; 0 for a reference */
    uint32_t room;     /* free bytes after the piece */
    char storage[];
};

struct output {
    struct segment *head, *tail;
    size_t length;
};

/* Room for that many bytes, or NULL without memory. Then commit what was used. */
char *output_reserve(struct output *output, size_t length);
void output_commit(struct output *output, size_t length);
/* These return false without memory. */
bool output_copy(struct output *output, struct span bytes);
/* Holds the piece's owner, or copies the piece if that is cheaper. */
bool output_refer(struct output *output, const struct piece *piece);
/* Describes the leading bytes that are to be sent from memory, up to `*length`, which it
 * lowers to their number. Returns the vectors used. */
size_t output_gather(const struct output *output, struct iovec *vectors, size_t vector_limit,
                     size_t *length);
void output_consume(struct output *output, size_t length);
/* The memory that the queue has for itself: its copies, and its private pieces. */
size_t output_memory(const struct output *output);
/* Lets go of the bytes for good. `length` still says how many there were. */
void output_abandon(struct output *output);
