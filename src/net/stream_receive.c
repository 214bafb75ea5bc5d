/* A stream's poll phase: readiness, budgets, and the delivery of what was read. */
#include "loop/meter/meter.h"
#include "net/net.h"
#include "net/tls/tls.h"

#include <errno.h>
#include <poll.h>

enum { HANDSHAKE_BUDGET = 8 }; /* reads per turn, of which every other one costs about 0.3 ms */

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

static void await_arrival(struct stream *stream)
{
    stream->watcher.ready = 0;
    stream->queued_on_arrival = !stream->watching_write;
}

static void deliver(struct stream *stream)
{
    struct net *net = stream->net;
    size_t index = stream->slot - 1U;
    ssize_t result = net->reads[index].result;
    stream_release_slot(stream);
    stream->queued_on_arrival = false;
    if (result == -EAGAIN) {
        await_arrival(stream);
    } else if (result == 0) {
        stream->ended = true;
        stream->ops->ended(stream);
    } else if (result > 0) {
        struct span bytes = {net->buffers[index], (size_t)result};
        uint64_t arrived_at = net->slots[index].arrived_at;
        if (!more_to_read(stream, bytes.length))
            await_arrival(stream);
        if (stream->handshaking) /* requests report their own arrival */
            meter_event_arrived(loop_meter(net->loop), arrived_at);
        if (stream->tls)
            tls_receive(stream, bytes, arrived_at);
        else
            stream->ops->received(stream, bytes, arrived_at);
        bool answers = stream_unsent(stream) > 0;
        if (stream->served && stream->watcher.active && !answers && was_reset(stream))
            stream->watcher.ready |= EV_READ;
    } else if (result != -EINTR) {
        stream->ops->failed(stream, (int)result);
    }
}

static bool take_handshake_budget(struct net *net)
{
    uint64_t iteration = ph_loop_iteration(net->loop);
    if (net->budget_iteration != iteration) {
        net->budget_iteration = iteration;
        net->handshakes_left = HANDSHAKE_BUDGET;
    }
    if (net->handshakes_left == 0)
        return false;
    net->handshakes_left--;
    return true;
}

/* Puts the streams that have waited longest ahead of this turn's newcomers. */
void net_unpark(struct task *task)
{
    struct net *net = container_of(task, struct net, unpark);
    struct list *newcomers = poll_remaining(net->loop)->next;
    for (int i = 0; i < HANDSHAKE_BUDGET && !list_empty(&net->parked); i++)
        list_append(newcomers, list_shift(&net->parked));
    if (!list_empty(&net->parked))
        task_queue(net->loop, QUEUE_POLL, task);
}

static void receive(struct stream *stream)
{
    struct net *net = stream->net;
    if (stream->handshaking) {
        meter_rename(loop_meter(net->loop), "tls handshake");
        if (!take_handshake_budget(net)) {
            task_cancel(&stream->watcher.task);
            list_append(&net->parked, &stream->watcher.task.node);
            task_queue(net->loop, QUEUE_POLL, &net->unpark);
            return;
        }
    }
    if (!stream->slot)
        read_batch_start(stream);
    deliver(stream);
    if (!stream->ending)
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
    stream->connecting = false;
    if (stream_wants_read(stream)) /* in a callback of its own, after this one's drain */
        task_queue(stream_loop(stream), QUEUE_POLL, &stream->watcher.task);
    if (stream_unsent(stream) > 0 || stream->ending)
        stream_cork(stream);
    if (stream->ops->connected)
        stream->ops->connected(stream);
}

void stream_poll(struct task *task)
{
    struct stream *stream = stream_of_task(task);
    bool writable = stream->watcher.ready & EV_WRITE;
    stream->watcher.ready &= ~EV_WRITE;
    if (stream->connecting) {
        if (writable)
            finish_connecting(stream);
        return;
    }
    if (writable && stream->blocked) {
        stream->blocked = false;
        stream_cork(stream);
    }
    if (stream->wake_wanted) {
        stream->wake_wanted = false;
        stream->ops->woken(stream);
    }
    if (stream_open(stream) && (stream->slot || stream_wants_read(stream)))
        receive(stream);
}
