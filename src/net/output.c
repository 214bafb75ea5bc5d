#include "net/output.h"

#include "base/bounds.h"
#include "base/list.h"
#include "base/prefetch.h"

#include <stdlib.h>

enum { REFERENCE, SMALL, LARGE };

/* Below this, a copy costs less than one more vector in the system call. */
enum { COPY_BELOW = 4096 };
enum { PREFETCH_MAX = 32 * 1024, PREFETCH_STRIDE = 2048 };

static const struct {
    uint32_t storage;
    unsigned spare_limit; /* enough for a busy turn; the rest goes back to malloc */
} classes[SEGMENT_CLASSES] = {
    [REFERENCE] = {0, 4096},
    [SMALL] = {2048, 4096},
    [LARGE] = {OUTPUT_RESERVE_MAX, 256},
};

static struct segment *append_segment(struct output *output, struct segment_pool *pool,
                                      uint8_t size_class)
{
    struct segment *segment = pool->spare[size_class];
    if (segment) {
        pool->spare[size_class] = segment->next;
        pool->spare_count[size_class]--;
        __builtin_prefetch(segment->next, 1);
    } else if (!(segment = malloc(sizeof *segment + classes[size_class].storage))) {
        return NULL;
    }
    segment->next = NULL;
    segment->piece = (struct piece){.data = segment->storage};
    segment->room = classes[size_class].storage;
    segment->size_class = size_class;
    *(output->head ? &output->tail->next : &output->head) = segment;
    output->tail = segment;
    return segment;
}

static void drop_head(struct output *output, struct segment_pool *pool)
{
    struct segment *segment = output->head;
    uint8_t size_class = segment->size_class;
    output->head = segment->next;
    ref_drop(segment->piece.owner);
    if (pool->spare_count[size_class] == classes[size_class].spare_limit) {
        free(segment);
        return;
    }
    segment->next = pool->spare[size_class];
    pool->spare[size_class] = segment;
    pool->spare_count[size_class]++;
}

char *output_reserve(struct output *output, struct segment_pool *pool, size_t length)
{
    struct segment *tail = output->head ? output->tail : NULL;
    if (!tail || tail->room < length) {
        bool small = length <= classes[SMALL].storage && (!tail || tail->size_class == REFERENCE);
        tail = append_segment(output, pool, small ? SMALL : LARGE);
        if (!tail)
            return NULL;
    }
    return tail->storage + classes[tail->size_class].storage - tail->room;
}

void output_commit(struct output *output, size_t length)
{
    output->tail->piece.length += length;
    output->tail->room -= (uint32_t)length;
    output->length += length;
}

bool output_copy(struct output *output, struct segment_pool *pool, struct span bytes)
{
    while (bytes.length > 0) {
        size_t room = output->head && output->tail->room ? output->tail->room : OUTPUT_RESERVE_MAX;
        size_t length = bytes.length < room ? bytes.length : room;
        char *out = output_reserve(output, pool, length);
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

bool output_refer(struct output *output, struct segment_pool *pool, const struct piece *piece)
{
    if (piece->data && is_worth_copying(output, piece->length))
        return output_copy(output, pool, (struct span){piece->data, piece->length});
    if (piece->length == 0)
        return true;
    struct segment *segment = append_segment(output, pool, REFERENCE);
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
    *length = 0;
    for (const struct segment *segment = output->head;
         segment && !segment->piece.in_file && count < vector_limit; segment = segment->next) {
        vectors[count++] = (struct iovec){(void *)segment->piece.data, segment->piece.length};
        *length += segment->piece.length;
        if (segment->size_class == REFERENCE) /* so that the kernel's copy finds its pages sooner */
            prefetch_bytes(segment->piece.data, smaller(segment->piece.length, PREFETCH_MAX),
                           PREFETCH_STRIDE);
    }
    return count;
}

void output_consume(struct output *output, struct segment_pool *pool, size_t length)
{
    output->length -= length;
    while (output->head && output->head->piece.length <= length) {
        length -= output->head->piece.length;
        drop_head(output, pool);
    }
    if (output->head)
        piece_advance(&output->head->piece, length);
}

void output_clear(struct output *output, struct segment_pool *pool)
{
    output_consume(output, pool, output->length);
}

void segment_pool_free(struct segment_pool *pool)
{
    for (size_t size_class = 0; size_class < SEGMENT_CLASSES; size_class++) {
        for (struct segment *segment; (segment = pool->spare[size_class]);) {
            pool->spare[size_class] = segment->next;
            free(segment);
        }
        pool->spare_count[size_class] = 0;
    }
}
