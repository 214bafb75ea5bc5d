/* What the streams of one loop share, so that an idle connection holds no buffer. */
#pragma once

#include "net/socket_calls.h"
#include "net/stream.h"

#include <openssl/bio.h>

enum {
    READ_BUDGET =
        16 * 1024 + 320, /* per stream and turn: one TLS record; odd, to spread in cache */
    TLS_RECORD_MAX = 16 * 1024,
    READ_SLOTS = SOCKET_CALLS_MAX + 1, /* the last is for reads outside a batch */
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
    struct segment_pool segments;
    struct socket_ring ring;

    struct list corked;
    struct task flush;

    struct list parked; /* tasks of streams that wait for the handshake budget */
    struct task unpark;
    uint64_t budget_iteration;
    unsigned handshakes_left;
    BIO_METHOD *bio_method;
    bool sealing;        /* within SSL_write */
    struct span claimed; /* the record that it made, still in OpenSSL's buffer */

    uint64_t read_at;          /* when the latest reads returned */
    uint64_t wall_offset;      /* the wall clock less the monotonic one, then */
    uint64_t earliest_arrival; /* time before this was not spent waiting for the loop */
    unsigned slots_held;
    struct socket_call reads[READ_SLOTS];
    struct read_slot slots[READ_SLOTS];

    /* Never initialised, so that only the pages in use are resident. */
    char decrypted[TLS_RECORD_MAX], record[TLS_RECORD_MAX];
    char buffers[READ_SLOTS][READ_BUDGET];
};

/* Returns NULL without memory. */
struct net *net_of(ph_loop *loop);
/* Bytes that are in the kernel now were left there on purpose, not by a slow loop. */
void net_discount_waiting(ph_loop *loop);

void net_flush(struct task *task);
void net_unpark(struct task *task);

void stream_poll(struct task *task);
/* Registers with the poller unless that is done. A stream that is served in one turn never is. */
void stream_watch(struct stream *stream, bool for_writing);
void stream_queue_poll(struct stream *stream);

/* Reads for this stream and, while the slots are free, for those whose turn comes next. */
void read_batch_start(struct stream *stream);
void stream_release_slot(struct stream *stream);

static inline struct stream *stream_of_task(struct task *task)
{
    return container_of(task, struct stream, watcher.task);
}

static inline bool stream_wants_read(const struct stream *stream)
{
    return (stream->watcher.ready & (EV_READ | EV_CLOSED)) && !stream->paused && !stream->ended;
}

/* Whether the client has taken enough to be trusted with large buffers. */
static inline bool stream_reads_well(const struct stream *stream)
{
    return stream->taken >= 2 * 1024 * 1024;
}

static inline bool stream_open(const struct stream *stream)
{
    return !stream->closing && !stream->error;
}
