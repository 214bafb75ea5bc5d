/* A stream's poll phase: readiness, and the delivery of what was read. */
#include "loop/meter/meter.h"
#include "net/net.h"

#include <errno.h>
#include <poll.h>

static bool was_reset(const struct stream *stream)
{
    return poll(&(struct pollfd){.fd = stream->fd}, 1, 0) > 0;
}

/* A short read empties the socket, but a FIN or reset that came with the data gives no new edge.
 * A served stream learns of a reset when it answers, or else in deliver. */
static bool more_to_read(const struct stream *stream, size_t length)
{
    if (length == READ_BUDGET || (stream->watcher.ready & EV_CLOSED))
        return true;
    return !stream->served && was_reset(stream);
}

static void deliver(struct stream *stream)
{
    struct net *net = stream->net;
    size_t index = stream->slot - 1U;
    ssize_t result = net->reads[index].result;
    stream->slot = 0;
    if (result == -EAGAIN) {
        stream->watcher.ready = 0;
    } else if (result == 0) {
        stream->input = INPUT_ENDED;
        stream->ops->ended(stream);
    } else if (result > 0) {
        struct span bytes = {net->buffers[index], (size_t)result};
        uint64_t arrived_at = net->slots[index].arrived_at;
        if (stream->watcher.ready & EV_CLOSED) /* the FIN may be what dated them */
            arrived_at = stream_earliest_arrival(stream, arrived_at);
        if (!more_to_read(stream, bytes.length))
            stream->watcher.ready = 0;
        if (stream->life == LIFE_HANDSHAKING) /* requests report their own arrival */
            meter_event_arrived(loop_meter(net->loop), arrived_at);
        if (stream->layer)
            stream->layer->ops->decode(stream, bytes, arrived_at);
        else
            stream->ops->received(stream, bytes, arrived_at);
        bool answers = stream_unsent(stream) > 0;
        if (stream->served && stream->watcher.active && !answers && was_reset(stream))
            stream->watcher.ready |= EV_READ;
    } else if (result != -EINTR) {
        stream->ops->failed(stream, (int)result);
    }
}

static void receive(struct stream *stream)
{
    if (stream->life == LIFE_HANDSHAKING)
        meter_rename(loop_meter(stream_loop(stream)), "tls handshake");
    if (!stream->served)
        read_alone(stream);
    if (stream->slot)
        deliver(stream);
    if (stream->output == OUTPUT_WRITING)
        stream_watch(stream, false);
    if (stream_wants_read(stream))
        stream_queue_poll(stream);
}

static void finish_connecting(struct stream *stream)
{
    int error = 0;
    socklen_t length = sizeof error;
    if (getsockopt(stream->fd, SOL_SOCKET, SO_ERROR, &error, &length) < 0)
        error = errno;
    if (error) {
        stream->ops->failed(stream, -error);
        return;
    }
    stream->life = LIFE_OPEN;
    if (stream_wants_read(stream)) /* in a callback of its own, after this one's drain */
        task_queue(stream_loop(stream), QUEUE_POLL, &stream->watcher.task);
    if (stream_unsent(stream) > 0 || stream->output != OUTPUT_WRITING)
        stream_cork(stream);
    if (stream->ops->connected)
        stream->ops->connected(stream);
}

void stream_poll(struct task *task)
{
    struct stream *stream = stream_of_task(task);
    bool writable = stream->watcher.ready & EV_WRITE;
    stream->watcher.ready &= ~EV_WRITE;
    if (stream->life == LIFE_CONNECTING) {
        if (writable)
            finish_connecting(stream);
        return;
    }
    if (writable && stream->flow == FLOW_BLOCKED) {
        stream->flow = FLOW_BACKLOG;
        stream_cork(stream);
    }
    if (stream->wake_wanted) {
        stream->wake_wanted = false;
        stream->ops->woken(stream);
    }
    if (stream_open(stream) && (stream->slot || stream_wants_read(stream)))
        receive(stream);
}
