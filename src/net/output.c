#include "net/output.h"

#include "base/bounds.h"

#include <stdlib.h>

enum {
    COPY_BELOW = 4096, /* a shorter copy costs less than one more vector in the system call */
    /* Room in a new segment: for a first response, for what stands between two references, such
     * as a frame's header, and for a long run of copies. */
    FIRST_ROOM = 1792 - sizeof(struct segment),
    BETWEEN_ROOM = 128 - sizeof(struct segment),
    RUN_ROOM = 16 * 1024,
};

static struct segment *append_segment(struct output *output, size_t capacity)
{
    struct segment *segment = capacity <= UINT32_MAX ? malloc(sizeof *segment + capacity) : NULL;
    if (!segment)
        return NULL;
    *segment = (struct segment){
        .piece.data = segment->storage, .capacity = (uint32_t)capacity, .room = (uint32_t)capacity};
    *(output->head ? &output->tail->next : &output->head) = segment;
    output->tail = segment;
    return segment;
}

static size_t room_after(const struct segment *tail)
{
    if (tail && tail->capacity == 0)
        return BETWEEN_ROOM;
    return tail && tail->capacity >= FIRST_ROOM ? RUN_ROOM : FIRST_ROOM;
}

char *output_reserve(struct output *output, size_t length)
{
    struct segment *tail = output->head ? output->tail : NULL;
    if (!tail || tail->room < length) {
        tail = append_segment(output, larger(length, room_after(tail)));
        if (!tail)
            return NULL;
    }
    return tail->storage + tail->capacity - tail->room;
}

void output_commit(struct output *output, size_t length)
{
    output->tail->piece.length += length;
    output->tail->room -= (uint32_t)length;
    output->length += length;
}

bool output_copy(struct output *output, struct span bytes)
{
    while (bytes.length > 0) {
        size_t room = output->head ? output->tail->room : 0;
        size_t length = smaller(bytes.length, room ? room : 4 * RUN_ROOM);
        char *out = output_reserve(output, length);
        if (!out)
            return false;
        memcpy(out, bytes.data, length);
        output_commit(output, length);
        bytes = span_skip(bytes, length);
    }
    return true;
}

/* A copy that spills out of a response's first segment would need its own vector all the same. */
static bool is_worth_copying(const struct output *output, size_t length)
{
    bool spills = output->head && output->head == output->tail && output->tail->room < length;
    return length < COPY_BELOW && !spills;
}

bool output_refer(struct output *output, const struct piece *piece)
{
    if (piece->data && is_worth_copying(output, piece->length))
        return output_copy(output, (struct span){piece->data, piece->length});
    if (piece->length == 0)
        return true;
    struct segment *segment = append_segment(output, 0);
    if (!segment)
        return false;
    segment->piece = *piece;
    ref_hold(piece->owner);
    output->length += piece->length;
    return true;
}

size_t output_gather(const struct output *output, struct iovec *vectors, size_t vector_limit,
                     size_t *length)
{
    size_t count = 0;
    size_t wanted = *length;
    *length = 0;
    for (const struct segment *segment = output->head;
         segment && !segment->piece.in_file && count < vector_limit && *length < wanted;
         segment = segment->next) {
        size_t part = smaller(segment->piece.length, wanted - *length);
        vectors[count++] = (struct iovec){(void *)segment->piece.data, part};
        *length += part;
    }
    return count;
}

void output_consume(struct output *output, size_t length)
{
    output->length -= length;
    for (struct segment *head; (head = output->head) && head->piece.length <= length;) {
        length -= head->piece.length;
        output->head = head->next;
        ref_drop(head->piece.owner);
        free(head);
    }
    if (output->head)
        piece_advance(&output->head->piece, length);
}

size_t output_memory(const struct output *output)
{
    size_t bytes = 0;
    for (const struct segment *segment = output->head; segment; segment = segment->next)
        bytes += sizeof *segment + segment->capacity +
                 (segment->piece.is_private ? segment->piece.length : 0);
    return bytes;
}

void output_abandon(struct output *output)
{
    size_t length = output->length;
    output_consume(output, length);
    output->length = length;
}
