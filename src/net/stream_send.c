/* A stream's check phase: one write per connection, made in batches.
 *
 * A layer's bytes are made just before the write, in a buffer that the loop's streams share. Only
 * those that the socket does not take are copied to the stream's own queue. */
#include "base/bounds.h"
#include "base/clock.h"
#include "base/thread.h"
#include "net/net.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>

enum {
    VECTORS_MAX = 72,
    WRITE_BUDGET = 1024 * 1024 + 4096, /* per stream and turn */
    ALLOWANCE_STEP = 16 * 1024,
    GOOD_READER = 2 * 1024 * 1024, /* bytes taken, after which large buffers are worth it */
};

static struct output *queue_of(struct stream *stream)
{
    return stream->layer ? &stream->layer->plain : &stream->queue;
}

static bool stream_reads_well(const struct stream *stream)
{
    return stream->taken >= GOOD_READER;
}

size_t stream_allowance(const struct stream *stream)
{
    uint64_t earned = stream->frugal ? 0 : stream->taken / (GOOD_READER / ALLOWANCE_MAX);
    uint64_t least =
        stream->multiplexed ? ALLOWANCE_STEP : 2 * ALLOWANCE_STEP; /* its streams hold more */
    return smaller(larger(earned - earned % ALLOWANCE_STEP, least), ALLOWANCE_MAX);
}

size_t stream_memory(const struct stream *stream)
{
    return output_memory(&stream->queue) +
           (stream->layer ? output_memory(&stream->layer->plain) : 0);
}

bool stream_moved_within(const struct stream *stream, uint32_t recent_ms)
{
    struct tcp_info info;
    socklen_t length = sizeof info;
    return stream->flow == FLOW_BLOCKED &&
           getsockopt(stream->fd, IPPROTO_TCP, TCP_INFO, &info, &length) == 0 &&
           info.tcpi_last_data_sent < recent_ms && info.tcpi_last_ack_recv < recent_ms;
}

static bool may_send(const struct stream *stream)
{
    return stream_open(stream) && stream->fd >= 0 && stream->life != LIFE_CONNECTING &&
           stream->flow != FLOW_BLOCKED;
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
        after_queueing(stream, output_copy(queue_of(stream), bytes));
}

void stream_write_piece(struct stream *stream, const struct piece *piece)
{
    if (stream_open(stream))
        after_queueing(stream, output_refer(queue_of(stream), piece));
}

char *stream_reserve(struct stream *stream, size_t length)
{
    if (!stream_open(stream))
        return NULL;
    char *out = output_reserve(queue_of(stream), length);
    after_queueing(stream, out != NULL);
    return out;
}

void stream_commit(struct stream *stream, size_t length)
{
    output_commit(queue_of(stream), length);
}

void stream_end(struct stream *stream)
{
    if (stream->output == OUTPUT_WRITING)
        stream->output = OUTPUT_ENDING;
    stream_cork(stream);
}

static struct span encoded_so_far(const struct net *net)
{
    return span_between(net->encoded + net->encoding_start, net->encoded + net->encoded_length);
}

bool stream_emit(struct stream *stream, struct span bytes)
{
    struct net *net = stream->net;
    if (net->encoding != stream)
        return output_copy(&stream->queue, bytes);
    if (bytes.length > sizeof net->encoded - net->encoded_length) { /* as padding might cause */
        struct span earlier = encoded_so_far(net);
        net->encoded_length = net->encoding_start;
        net->encoding = NULL;
        return output_copy(&stream->queue, earlier) && output_copy(&stream->queue, bytes);
    }
    memcpy(net->encoded + net->encoded_length, bytes.data, bytes.length);
    net->encoded_length += bytes.length;
    return true;
}

/* One stream's write, from when it is prepared until its result is known. */
struct write {
    struct stream *stream;
    const struct socket_call *call; /* NULL when nothing is sent from memory */
    struct span encoded;            /* follows the stream's queue */
    size_t sent;
};

/* Nothing new is made while earlier bytes wait, but for a few such as a session ticket. */
static struct span encode(struct stream *stream)
{
    struct net *net = stream->net;
    enum { FEW_BYTES = 4096 };
    net->encoding_start = net->encoded_length;
    if (stream->life == LIFE_OPEN && stream->queue.length < FEW_BYTES) {
        net->encoding = stream;
        stream->layer->ops->encode(stream, stream_allowance(stream));
        net->encoding = NULL;
    }
    return encoded_so_far(net);
}

/* Returns the bytes that the call will send from memory, perhaps none. */
static size_t prepare_write(struct write *write, struct socket_call *call, struct iovec *vectors)
{
    struct stream *stream = write->stream;
    size_t length = WRITE_BUDGET;
    size_t count = output_gather(&stream->queue, vectors, VECTORS_MAX - 1, &length);
    /* MSG_MORE lets a file's first bytes, or the FIN, share a packet with these. */
    bool more = stream->output != OUTPUT_WRITING || length < stream->queue.length;
    if (write->encoded.length > 0)
        vectors[count++] = (struct iovec){(void *)write->encoded.data, write->encoded.length};
    call->fd = stream->fd;
    call->flags = MSG_NOSIGNAL | (more ? MSG_MORE : 0);
    call->message = (struct msghdr){.msg_iov = vectors, .msg_iovlen = count};
    length += write->encoded.length;
    write->call = length > 0 ? call : NULL;
    return length;
}

/* Lifts the listener's bound on unsent bytes, which would cost a fast reader more writes. */
static void count_taken(struct stream *stream, size_t count)
{
    bool read_well = stream_reads_well(stream);
    stream->taken += count;
    int bound = stream->multiplexed ? ALLOWANCE_MAX : 0;
    if (!read_well && stream_reads_well(stream))
        setsockopt(stream->fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &bound, sizeof bound);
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
        output_consume(&stream->queue, smaller((size_t)result, stream->queue.length));
        count_taken(stream, (size_t)result);
        return (size_t)result;
    }
    if (result == -EAGAIN) {
        stream->flow = FLOW_BLOCKED;
        stream_watch(stream, true);
    } else if (result != -EINTR) {
        stream_fail(stream, (int)result);
    }
    return 0;
}

static ssize_t transfer_file_piece(const struct stream *stream)
{
    const struct piece *piece = &stream->queue.head->piece;
    off_t offset = (off_t)piece->offset;
    size_t length = smaller(piece->length, WRITE_BUDGET);
    ssize_t result = piece->in_pipe
                         ? splice(piece->fd, NULL, stream->fd, NULL, length, SPLICE_F_NONBLOCK)
                         : sendfile(stream->fd, piece->fd, &offset, length);
    if (result <= 0)
        result = result < 0 ? -errno : -ENODATA; /* the file was truncated */
    return result;
}

/* sendfile and splice have no MSG_NOSIGNAL, and may raise SIGPIPE even after sending a part. */
static size_t send_file_piece(struct stream *stream)
{
    if (thread_blocks_signals())
        return apply_result(stream, transfer_file_piece(stream));
    sigset_t broken_pipe;
    sigset_t saved;
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &broken_pipe, &saved);
    ssize_t result = transfer_file_piece(stream);
    TEMP_FAILURE_RETRY(sigtimedwait(&broken_pipe, NULL, &(struct timespec){0}));
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    return apply_result(stream, result);
}

static void finish_write(struct write *write)
{
    struct stream *stream = write->stream;
    size_t queued = stream->queue.length;
    write->sent = apply_result(stream, write->call ? write->call->result : 0);
    if (write->encoded.length > 0 && stream_open(stream)) {
        struct span rest = span_skip(write->encoded, write->sent - smaller(queued, write->sent));
        if (!output_copy(&stream->queue, rest))
            stream_fail(stream, -ENOMEM);
    }
    if (may_send(stream) && stream->queue.head && stream->queue.head->piece.in_file)
        write->sent += send_file_piece(stream);
    if (stream->flow != FLOW_BLOCKED)
        stream->flow = stream_unsent(stream) > 0 ? FLOW_BACKLOG : FLOW_CLEAR;
    if (stream->flow == FLOW_BACKLOG)
        stream_cork(stream);
}

static void shut_if_ended(struct stream *stream)
{
    if (stream->output != OUTPUT_ENDING || !stream_open(stream) || stream_unsent(stream) > 0)
        return;
    if (stream->layer && !stream->layer->said_goodbye) { /* it ended after this turn's encoding */
        stream_cork(stream);
        return;
    }
    stream->output = OUTPUT_SHUT;
    shutdown(stream->fd, SHUT_WR);
}

void stream_flush(struct stream *stream)
{
    if (!may_send(stream))
        return;
    struct iovec vectors[VECTORS_MAX];
    struct socket_call call = {0};
    struct write write = {.stream = stream};
    if (stream->layer && stream->life == LIFE_OPEN) /* into its queue: a batch may be under way */
        stream->layer->ops->encode(stream, stream_allowance(stream));
    if (!may_send(stream))
        return;
    if (prepare_write(&write, &call, vectors) > 0)
        socket_calls_run(&stream->net->ring, SOCKET_SEND, &call, 1);
    finish_write(&write);
}

struct write_batch {
    size_t write_count, call_count, vector_count, bytes;
    struct write writes[SOCKET_CALLS_MAX];
    struct socket_call calls[SOCKET_CALLS_MAX];
    struct iovec vectors[2 * SOCKET_CALLS_MAX + VECTORS_MAX];
};

static bool batch_full(const struct write_batch *batch, const struct net *net)
{
    return batch->write_count == SOCKET_CALLS_MAX || batch->bytes >= BATCH_BYTES ||
           net->encoded_length >= BATCH_BYTES ||
           batch->vector_count + VECTORS_MAX > COUNT_OF(batch->vectors);
}

static void batch_add(struct write_batch *batch, struct stream *stream)
{
    /* It stays on the list meanwhile, so that these writes do not cork it for the next turn. */
    if (stream->ops->fill && stream->flow == FLOW_CLEAR)
        stream->ops->fill(stream);
    struct span encoded = stream->layer ? encode(stream) : (struct span){0};
    list_remove(&stream->cork);
    if (!may_send(stream))
        return;
    struct write *write = &batch->writes[batch->write_count++];
    struct socket_call *call = &batch->calls[batch->call_count];
    *write = (struct write){.stream = stream, .encoded = encoded};
    batch->bytes += prepare_write(write, call, &batch->vectors[batch->vector_count]);
    batch->call_count += write->call != NULL;
    batch->vector_count += call->message.msg_iovlen;
}

static void batch_send(struct write_batch *batch, struct net *net)
{
    socket_calls_run(&net->ring, SOCKET_SEND, batch->calls, batch->call_count);
    for (size_t i = 0; i < batch->write_count; i++)
        finish_write(&batch->writes[i]);
    net->encoded_length = 0;
    uint64_t now = clock_now();
    for (size_t i = 0; i < batch->write_count; i++) {
        struct stream *stream = batch->writes[i].stream;
        shut_if_ended(stream);
        if (stream->ops->sent && stream_open(stream))
            stream->ops->sent(stream, batch->writes[i].sent, now);
        stream_watch(stream, false);
    }
}

void net_flush(struct task *task)
{
    struct net *net = container_of(task, struct net, flush);
    struct list corked;
    list_move_all(&corked, &net->corked);
    while (!list_empty(&corked)) {
        struct write_batch batch;
        batch.write_count = batch.call_count = batch.bytes = batch.vector_count = 0;
        while (!list_empty(&corked) && !batch_full(&batch, net))
            batch_add(&batch, container_of(corked.next, struct stream, cork));
        batch_send(&batch, net);
    }
}
