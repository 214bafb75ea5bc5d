/* What the streams of one loop share, so that an idle connection holds no buffer. */
#pragma once

#include "net/socket_calls.h"
#include "net/stream.h"

enum {
    READ_BUDGET = 16 * 1024 + 320, /* per stream and turn: the largest TLS record */
    LONE_SLOT = SOCKET_CALLS_MAX,  /* for reads outside a batch */
    READ_SLOTS,
    ALLOWANCE_MAX = 256 * 1024,
    BATCH_BYTES = 128 * 1024, /* send while freshly made bytes are still in the CPU's cache */
};

struct read_slot {
    struct iovec vector;
    uint64_t arrived_at;
    union {
        struct cmsghdr aligned;
        char bytes[CMSG_SPACE(sizeof(struct timespec))];
    } control;
};

struct net {
    struct attachment attachment;
    ph_loop *loop;
    struct socket_ring ring;

    /* stream_send.c */
    struct list corked;
    struct task flush;
    struct stream *encoding; /* whose layer is adding to `encoded` */
    size_t encoding_start, encoded_length;

    /* read_batch.c. The lists hold the tasks of served streams. */
    struct list ready, due,
        handshakes; /* for the next poll phase; this one; as the budget allows */
    struct task begin_reading, read_more;
    uint64_t budget_iteration;
    unsigned handshakes_left;
    uint64_t wall_offset;      /* the wall clock less the monotonic one, at the latest reads */
    uint64_t earliest_arrival; /* time before this was not spent waiting for the loop */
    struct socket_call reads[READ_SLOTS];
    struct read_slot slots[READ_SLOTS];

    /* Never initialised, so that only the pages in use are resident. */
    char encoded[2 * BATCH_BYTES + ALLOWANCE_MAX];
    char buffers[READ_SLOTS][READ_BUDGET];
};

/* Returns NULL without memory. */
struct net *net_of(ph_loop *loop);
/* Bytes that are in the kernel now were left there on purpose, not by a slow loop. */
void net_discount_waiting(ph_loop *loop);

void net_flush(struct task *task);

void stream_poll(struct task *task);
/* Registers with the poller unless that is done. A stream that is served in one turn never is. */
void stream_watch(struct stream *stream, bool for_writing);
/* Runs stream_poll in the next poll phase. */
void stream_queue_poll(struct stream *stream);

void read_batch_init(struct net *net);
/* These give a served stream a place in a batch: of the next poll phase, or of this one if it can.
 */
void read_batch_join(struct stream *stream);
void read_batch_join_now(struct stream *stream);
/* Fills LONE_SLOT. */
void read_alone(struct stream *stream);

static inline struct stream *stream_of_task(struct task *task)
{
    return container_of(task, struct stream, watcher.task);
}

static inline bool stream_wants_read(const struct stream *stream)
{
    return (stream->watcher.ready & (EV_READ | EV_CLOSED)) && stream->input == INPUT_READING;
}
