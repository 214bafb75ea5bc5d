/* A stream's poll phase: readiness, budgets, and reads made in batches. */
#include "loop/meter.h"
#include "net/net.h"
#include "net/tls.h"

#include <errno.h>
#include <poll.h>

enum {
    HANDSHAKE_BUDGET = 8, /* reads per turn, of which every other one costs about 0.3 ms */
    LONE_SLOT = READ_SLOTS - 1,
};

#define CLOCK_JUMP (5 * NS_PER_MS)

static struct stream *stream_of(struct task *task)
{
    return container_of(task, struct stream, watcher.task);
}

static bool wants_read(const struct stream *stream)
{
    return (stream->watcher.ready & (EV_READ | EV_CLOSED)) && !stream->paused && !stream->ended;
}

static bool joins_batch(const struct stream *stream)
{
    return stream->served && !stream->handshaking && wants_read(stream);
}

static void take_slot(struct stream *stream, size_t index)
{
    struct net *net = stream->net;
    struct read_slot *slot = &net->slots[index];
    slot->vector = (struct iovec){net->buffers[index], READ_BUDGET};
    net->reads[index].fd = stream->fd;
    net->reads[index].message = (struct msghdr){
        .msg_iov = &slot->vector,
        .msg_iovlen = 1,
        .msg_control = &slot->control,
        .msg_controllen = sizeof slot->control,
    };
    slot->control.aligned.cmsg_type = 0;
    stream->slot = (uint8_t)(index + 1);
    net->slots_held++;
}

void stream_release_slot(struct stream *stream)
{
    if (stream->slot)
        stream->net->slots_held--;
    stream->slot = 0;
}

/* The kernel stamps packets with the wall clock, so a jump would pass for a wait. */
static void compare_clocks(struct net *net)
{
    uint64_t wall = clock_read(CLOCK_REALTIME);
    net->read_at = clock_now();
    uint64_t offset = wall - net->read_at;
    if (offset - net->wall_offset + CLOCK_JUMP > 2 * CLOCK_JUMP)
        net->earliest_arrival = net->read_at;
    net->wall_offset = offset;
}

/* Reads for this stream and, while the slots are free, for those whose turn comes next. */
static void read_ahead(struct stream *stream)
{
    struct net *net = stream->net;
    size_t first = net->slots_held == 0 ? 0 : LONE_SLOT;
    size_t count = 0;
    take_slot(stream, first + count++);
    if (first == 0 && joins_batch(stream)) {
        struct list *remaining = poll_remaining(net->loop);
        for (struct list *node = remaining->next; node != remaining && count < SOCKET_CALLS_MAX;
             node = node->next) {
            struct task *task = container_of(node, struct task, node);
            if (task->run == stream_poll && joins_batch(stream_of(task)))
                take_slot(stream_of(task), count++);
        }
    }
    socket_calls_run(&net->ring, SOCKET_RECEIVE, &net->reads[first], count);
    compare_clocks(net);
}

static uint64_t arrival_time(const struct net *net, const struct read_slot *slot)
{
    if (slot->control.aligned.cmsg_type != SCM_TIMESTAMPNS)
        return net->read_at;
    struct timespec stamp;
    memcpy(&stamp, slot->control.bytes + CMSG_LEN(0), sizeof stamp);
    uint64_t arrived_at = timespec_ns(stamp) - net->wall_offset;
    if (arrived_at > net->read_at)
        return net->read_at;
    return arrived_at > net->earliest_arrival ? arrived_at : net->earliest_arrival;
}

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
    stream_release_slot(stream);
    if (result == -EAGAIN) {
        stream->watcher.ready = 0;
    } else if (result == 0) {
        stream->ended = true;
        stream->ops->ended(stream);
    } else if (result > 0) {
        struct span bytes = {net->buffers[index], (size_t)result};
        uint64_t arrived_at = arrival_time(net, &net->slots[index]);
        if (!more_to_read(stream, bytes.length))
            stream->watcher.ready = 0;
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
        read_ahead(stream);
    deliver(stream);
    if (!stream->ending)
        stream_watch(stream, false);
    if (stream_open(stream) && wants_read(stream))
        task_queue(net->loop, QUEUE_POLL, &stream->watcher.task);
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
    if (wants_read(stream)) /* in a callback of its own, after this one's drain */
        task_queue(stream_loop(stream), QUEUE_POLL, &stream->watcher.task);
    if (stream_unsent(stream) > 0 || stream->ending)
        stream_cork(stream);
    if (stream->ops->connected)
        stream->ops->connected(stream);
}

void stream_poll(struct task *task)
{
    struct stream *stream = stream_of(task);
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
    if (stream_open(stream) && (stream->slot || wants_read(stream)))
        receive(stream);
}
