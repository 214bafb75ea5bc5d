/* A stream's check phase: one write per connection, made in batches. */
#include "base/bounds.h"
#include "base/clock.h"
#include "net/net.h"
#include "net/tls/tls.h"

#include <errno.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>

enum {
    VECTORS_MAX = 72,                  /* WRITE_BUDGET in TLS records */
    WRITE_BUDGET = 1024 * 1024 + 4096, /* per stream and turn */
    BATCH_BYTES = 256 * 1024,          /* send while freshly made bytes are still in cache */
};

static struct output *queue_of(struct stream *stream)
{
    return stream->tls ? &stream->tls->plain : &stream->output;
}

size_t stream_unsent(const struct stream *stream)
{
    return stream->output.length + (stream->tls ? stream->tls->plain.length : 0);
}

static bool may_send(const struct stream *stream)
{
    return stream_open(stream) && stream->fd >= 0 && !stream->connecting && !stream->blocked;
}

void stream_cork(struct stream *stream)
{
    if (list_linked(&stream->cork) || !may_send(stream))
        return;
    struct net *net = stream->net;
    if (list_empty(&net->corked))
        task_queue(net->loop, QUEUE_OUTPUT, &net->flush);
    list_append(&net->corked, &stream->cork);
}

static void after_queueing(struct stream *stream, bool queued)
{
    if (queued)
        stream_cork(stream);
    else
        stream_fail(stream, -ENOMEM);
}

void stream_write(struct stream *stream, struct span bytes)
{
    if (stream_open(stream))
        after_queueing(stream, output_copy(queue_of(stream), &stream->net->segments, bytes));
}

void stream_write_piece(struct stream *stream, const struct piece *piece)
{
    if (stream_open(stream))
        after_queueing(stream, output_refer(queue_of(stream), &stream->net->segments, piece));
}

char *stream_reserve(struct stream *stream, size_t length)
{
    if (!stream_open(stream))
        return NULL;
    char *out = output_reserve(queue_of(stream), &stream->net->segments, length);
    after_queueing(stream, out != NULL);
    return out;
}

void stream_commit(struct stream *stream, size_t length)
{
    output_commit(queue_of(stream), length);
}

void stream_end(struct stream *stream)
{
    stream->ending = true;
    stream_cork(stream);
}

/* Returns the bytes that the call will send from memory, perhaps none. */
static size_t prepare_call(struct stream *stream, struct socket_call *call, struct iovec *vectors)
{
    if (stream->tls)
        tls_seal(stream);
    size_t length;
    size_t count = output_gather(&stream->output, vectors, VECTORS_MAX, &length);
    for (; length > WRITE_BUDGET && length - vectors[count - 1].iov_len >= WRITE_BUDGET; count--)
        length -= vectors[count - 1].iov_len;
    if (length > WRITE_BUDGET) {
        vectors[count - 1].iov_len -= length - WRITE_BUDGET;
        length = WRITE_BUDGET;
    }
    /* MSG_MORE lets a file's first bytes, or the FIN, share a packet with these. */
    bool more = stream->ending || length < stream->output.length;
    call->fd = stream->fd;
    call->flags = MSG_NOSIGNAL | (more ? MSG_MORE : 0);
    call->message = (struct msghdr){.msg_iov = vectors, .msg_iovlen = count};
    return length;
}

/* Lifts the listener's bound on unsent bytes, which would cost a fast reader more writes. */
static void count_taken(struct stream *stream, size_t count)
{
    bool read_well = stream_reads_well(stream);
    stream->taken += count;
    if (!read_well && stream_reads_well(stream))
        setsockopt(stream->fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){0}, sizeof(int));
}

/* Until that bound is lifted, the kernel holds too little to be worth asking about. */
uint64_t stream_acknowledged(const struct stream *stream)
{
    int queued = 0;
    if (stream_reads_well(stream))
        ioctl(stream->fd, SIOCOUTQ, &queued);
    return stream->taken - smaller((uint64_t)queued, stream->taken);
}

/* Returns the bytes that left. */
static size_t apply_result(struct stream *stream, ssize_t result)
{
    if (result >= 0) {
        output_consume(&stream->output, &stream->net->segments, (size_t)result);
        count_taken(stream, (size_t)result);
        return (size_t)result;
    }
    if (result == -EAGAIN) {
        stream->blocked = true;
        stream_watch(stream, true);
    } else if (result != -EINTR) {
        stream_fail(stream, (int)result);
    }
    return 0;
}

static size_t send_file_piece(struct stream *stream)
{
    const struct piece *piece = &stream->output.head->piece;
    off_t offset = (off_t)piece->offset;
    size_t length = piece->length < WRITE_BUDGET ? piece->length : WRITE_BUDGET;
    ssize_t result = sendfile(stream->fd, piece->fd, &offset, length);
    if (result <= 0)
        result = result < 0 ? -errno : -ENODATA; /* the file was truncated */
    return apply_result(stream, result);
}

static size_t finish_write(struct stream *stream, ssize_t result)
{
    size_t count = apply_result(stream, result);
    if (may_send(stream) && stream->output.head && stream->output.head->piece.in_file)
        count += send_file_piece(stream);
    stream->backlog = stream_unsent(stream) > 0;
    if (stream->backlog)
        stream_cork(stream);
    return count;
}

static void shut_if_ended(struct stream *stream)
{
    if (!stream->ending || stream->write_shut || !stream_open(stream) || stream_unsent(stream) > 0)
        return;
    if (stream->tls && !stream->tls->shut) { /* it ended after this turn's records were made */
        stream_cork(stream);
        return;
    }
    stream->write_shut = true;
    shutdown(stream->fd, SHUT_WR);
}

void stream_flush(struct stream *stream)
{
    if (!may_send(stream))
        return;
    struct iovec vectors[VECTORS_MAX];
    struct socket_call call = {0};
    if (prepare_call(stream, &call, vectors) > 0)
        socket_calls_run(&stream->net->ring, SOCKET_SEND, &call, 1);
    if (stream_open(stream))
        finish_write(stream, call.result);
}

struct batch {
    size_t stream_count, call_count, bytes;
    struct {
        struct stream *stream;
        const struct socket_call *call; /* NULL when nothing is sent from memory */
        size_t sent;
    } members[SOCKET_CALLS_MAX];
    struct socket_call calls[SOCKET_CALLS_MAX];
    struct iovec vectors[2 * SOCKET_CALLS_MAX + VECTORS_MAX];
    size_t vector_count;
};

static bool batch_full(const struct batch *batch)
{
    return batch->stream_count == SOCKET_CALLS_MAX || batch->bytes >= BATCH_BYTES ||
           batch->vector_count + VECTORS_MAX > COUNT_OF(batch->vectors);
}

static void batch_add(struct batch *batch, struct stream *stream)
{
    /* It stays on the list meanwhile, so that these writes do not cork it for the next turn. */
    if (stream->ops->fill && !stream->backlog)
        stream->ops->fill(stream);
    struct socket_call *call = &batch->calls[batch->call_count];
    size_t length = prepare_call(stream, call, &batch->vectors[batch->vector_count]);
    list_remove(&stream->cork);
    if (!may_send(stream))
        return;
    batch->members[batch->stream_count].stream = stream;
    batch->members[batch->stream_count++].call = length > 0 ? call : NULL;
    batch->call_count += length > 0;
    batch->vector_count += call->message.msg_iovlen;
    batch->bytes += length;
}

static void batch_send(struct batch *batch, struct net *net)
{
    socket_calls_run(&net->ring, SOCKET_SEND, batch->calls, batch->call_count);
    for (size_t i = 0; i < batch->stream_count; i++) {
        const struct socket_call *call = batch->members[i].call;
        batch->members[i].sent = finish_write(batch->members[i].stream, call ? call->result : 0);
    }
    uint64_t now = clock_now();
    for (size_t i = 0; i < batch->stream_count; i++) {
        struct stream *stream = batch->members[i].stream;
        shut_if_ended(stream);
        if (stream->ops->sent && stream_open(stream))
            stream->ops->sent(stream, batch->members[i].sent, now);
        stream_watch(stream, false);
    }
}

void net_flush(struct task *task)
{
    struct net *net = container_of(task, struct net, flush);
    struct list corked;
    list_move_all(&corked, &net->corked);
    while (!list_empty(&corked)) {
        struct batch batch;
        batch.stream_count = batch.call_count = batch.bytes = batch.vector_count = 0;
        while (!list_empty(&corked) && !batch_full(&batch))
            batch_add(&batch, container_of(corked.next, struct stream, cork));
        batch_send(&batch, net);
    }
}
