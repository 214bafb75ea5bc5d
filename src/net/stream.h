/* A connected socket. It reads in poll, and its output is corked until check. A layer, such as
 * TLS, may stand between its owner and the socket. Four small state machines run side by side:
 *
 *   life    CONNECTING or HANDSHAKING --> OPEN --> FAILED --> CLOSED    (either may come early)
 *
 *   input   READING <--> PAUSED           the owner's choice
 *              +------------+--> ENDED    the peer's FIN, or close_notify
 *
 *   output  WRITING --> ENDING --> SHUT   stream_end; then the queue is empty and the FIN is sent
 *
 *   flow    CLEAR <--> BACKLOG <--> BLOCKED
 *                      a write left bytes behind; the next found no room, until the poller does */
#pragma once

#include "loop/task.h"
#include "net/output.h"

enum stream_life { LIFE_CONNECTING, LIFE_HANDSHAKING, LIFE_OPEN, LIFE_FAILED, LIFE_CLOSED };
enum stream_input { INPUT_READING, INPUT_PAUSED, INPUT_ENDED };
enum stream_output { OUTPUT_WRITING, OUTPUT_ENDING, OUTPUT_SHUT };
enum stream_flow { FLOW_CLEAR, FLOW_BACKLOG, FLOW_BLOCKED };

struct stream;

/* No callback but `closed` runs after stream_close. */
struct stream_ops {
    /* Poll. The bytes are valid during the call. `arrived_at` is when the kernel got them. */
    void (*received)(struct stream *stream, struct span bytes, uint64_t arrived_at);
    /* Poll. The peer sends no more, though it may still read. */
    void (*ended)(struct stream *stream);
    /* Poll, or pending for a failed write. Must call stream_close. */
    void (*failed)(struct stream *stream, int error);
    /* Close phase. May free the stream. */
    void (*closed)(struct stream *stream);

    /* The rest are optional. */
    /* Poll. A stream started with STREAM_CONNECTING has connected, or finished its handshake. */
    void (*connected)(struct stream *stream);
    /* Poll, after stream_wake. */
    void (*woken)(struct stream *stream);
    /* Check, just before a write, if the last one left nothing behind: a chance to queue more. */
    void (*fill)(struct stream *stream);
    /* Check, after a write that the kernel took `count` bytes of, or that had nothing to send. */
    void (*sent)(struct stream *stream, size_t count, uint64_t now);
};

enum stream_start_flags {
    STREAM_CONNECTING = 1, /* a non-blocking connect is under way; writes are held */
    /* A server's connection: read at once, in batches with others, and with arrival times. A
     * batch may deliver bytes just after stream_pause. */
    STREAM_SERVED = 2,
    STREAM_HANDSHAKING = 4, /* a layer is to come, so its reads wait for the handshake budget */
};

/* Stands between a stream's owner and its socket. The owner's writes are queued in `plain`. */
struct stream_layer {
    const struct layer_ops *ops;
    struct output plain;
    bool said_goodbye; /* it has made its last bytes, so the FIN may follow them */
};

struct layer_ops {
    /* Runs the stream's `connected`, `received`, `ended` or `failed`, as the bytes call for. */
    void (*decode)(struct stream *stream, struct span bytes, uint64_t arrived_at);
    /* Just before a write: takes about `budget` bytes from `plain`, and passes what it makes of
     * them to stream_emit. */
    void (*encode)(struct stream *stream, size_t budget);
    void (*free)(struct stream_layer *layer);
};

struct stream {
    struct watcher watcher; /* its task is also the deferred error and the close callback */
    struct list cork;
    const struct stream_ops *ops;
    struct net *net;
    struct stream_layer *layer;
    struct output queue;
    uint64_t taken; /* by the kernel, in all */
    int fd;
    int error;
    uint8_t life, input, output, flow;
    uint8_t slot; /* 1 + the batch slot that holds its next read, or 0 */
    bool served : 1, wake_wanted : 1, watching_write : 1;
    bool just_reported : 1; /* by the poller, so its input came since the loop last looked */
    /* The owner may set these two. */
    bool frugal : 1;      /* memory is short: see stream_allowance */
    bool multiplexed : 1; /* keep the kernel's queue short, since urgent bytes may follow */
};

/* The stream keeps the loop alive until it has closed. Returns 0 or -ENOMEM, and after an error
 * it needs no stream_close. */
int stream_init(struct stream *stream, ph_loop *loop, const char *name,
                const struct stream_ops *ops);
/* Takes over `fd`, which must be non-blocking. A failure arrives through `failed`. */
void stream_start(struct stream *stream, int fd, unsigned flags);
/* Closes the descriptor now and drops unsent output. Harmless when repeated. */
void stream_close(struct stream *stream);
/* Drops unsent output and runs `failed` in the next pending phase. */
void stream_fail(struct stream *stream, int error);

void stream_pause(struct stream *stream);
void stream_resume(struct stream *stream);
/* Runs `woken` in the next poll phase. */
void stream_wake(struct stream *stream);

/* Writes go out in check. Without memory the stream fails; a failed or closed one drops them. */
void stream_write(struct stream *stream, struct span bytes);
/* A piece that is only in a file needs a plain stream. */
void stream_write_piece(struct stream *stream, const struct piece *piece);
/* As output_reserve and output_commit. */
char *stream_reserve(struct stream *stream, size_t length);
void stream_commit(struct stream *stream, size_t length);
/* Asks for `fill` and a write in the next check phase. */
void stream_cork(struct stream *stream);
/* Tries to write now, without `fill` or `sent`. What is left goes out in check. */
void stream_flush(struct stream *stream);
/* No more will be written. A FIN follows the queued bytes; then `sent` sees OUTPUT_SHUT. */
void stream_end(struct stream *stream);
/* For a layer: bytes for the socket. Returns false without memory. */
bool stream_emit(struct stream *stream, struct span bytes);

/* Bytes written and not yet taken by the kernel. After a failure or close, those that never left.
 */
static inline size_t stream_unsent(const struct stream *stream)
{
    return stream->queue.length + (stream->layer ? stream->layer->plain.length : 0);
}

static inline bool stream_open(const struct stream *stream)
{
    return stream->life < LIFE_FAILED;
}

/* Whether more may be written. */
static inline bool stream_writable(const struct stream *stream)
{
    return stream_open(stream) && stream->output == OUTPUT_WRITING;
}

/* How many bytes are worth making for one write. Larger writes are cheaper, but what the peer does
 * not take stays in memory, so this grows with what it has taken. A multiple of 16 KiB. */
size_t stream_allowance(const struct stream *stream);
/* The memory that its unsent bytes have to themselves. */
size_t stream_memory(const struct stream *stream);
/* Whether a blocked stream's peer is still taking bytes. A slow reader can take minutes to free
 * enough of the kernel's buffer for another write. */
bool stream_moved_within(const struct stream *stream, uint32_t recent_ms);
/* For `received`: TCP dates a read by its newest bytes. This is the earliest that the ones before
 * them may have come. */
uint64_t stream_earliest_arrival(const struct stream *stream, uint64_t arrived_at);
/* About how many bytes have left for the peer, in all. */
uint64_t stream_acknowledged(const struct stream *stream);

/* Whether the peer's FIN has come, even if bytes before it are still unread. */
static inline bool stream_peer_has_ended(const struct stream *stream)
{
    return stream->input == INPUT_ENDED || (stream->watcher.ready & EV_CLOSED);
}

static inline ph_loop *stream_loop(const struct stream *stream)
{
    return stream->watcher.loop;
}
