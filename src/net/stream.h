/* A connected socket, plain or TLS. It reads in poll, and its output is corked until check. */
#pragma once

#include "loop/task.h"
#include "net/output.h"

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
    STREAM_HANDSHAKING = 4, /* TLS is to come, so its reads wait for the handshake budget */
};

struct stream {
    struct watcher watcher; /* its task is also the deferred error and the close callback */
    struct list cork;
    const struct stream_ops *ops;
    struct net *net;
    struct tls *tls;
    struct output output;
    size_t dropped; /* bytes that were unsent when it failed or closed */
    uint64_t taken; /* by the kernel, in all */
    int fd;
    int error;
    uint8_t slot; /* 1 + the batch slot that holds its next read, or 0 */
    bool served : 1, connecting : 1, paused : 1, wake_wanted : 1, blocked : 1, watching_write : 1;
    bool ended : 1, ending : 1, write_shut : 1, closing : 1, handshaking : 1, backlog : 1;
    bool queued_on_arrival : 1; /* only new input can queue it, so its place tells when that came */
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
/* No more will be written. A FIN follows the queued bytes; then `sent` sees `write_shut`. */
void stream_end(struct stream *stream);
/* Bytes written and not yet taken by the kernel. */
size_t stream_unsent(const struct stream *stream);

/* About how many bytes have left for the peer, in all. */
uint64_t stream_acknowledged(const struct stream *stream);

/* Whether the peer's FIN has come, even if bytes before it are still unread. */
static inline bool stream_peer_has_ended(const struct stream *stream)
{
    return stream->ended || (stream->watcher.ready & EV_CLOSED);
}

static inline ph_loop *stream_loop(const struct stream *stream)
{
    return stream->watcher.loop;
}
