/* Reads for many streams at once, and when their bytes reached the kernel.
 *
 * Asking for that time is the dearest part of the metrics. The poller reports streams in order of
 * arrival, so in a dense batch only some ask, and the times of those between are interpolated. */
#include "base/bounds.h"
#include "base/clock.h"
#include "net/net.h"

enum {
    LONE_SLOT = READ_SLOTS - 1,
    SAMPLED_FROM = 24, /* streams; fewer do not repay a second system call */
    SAMPLE_STRIDE = 16,
};

#define CLOCK_JUMP (5 * NS_PER_MS)
#define SAMPLE_GAP_MAX (250 * NS_PER_US)
#define INTERPOLATED_WAIT_MAX (10 * NS_PER_MS)

static bool joins_batch(const struct stream *stream)
{
    return stream->served && !stream->handshaking && stream_wants_read(stream);
}

/* An `arrived_at` of 0 asks the kernel. */
static void take_slot(struct stream *stream, size_t index, uint64_t arrived_at)
{
    struct net *net = stream->net;
    struct read_slot *slot = &net->slots[index];
    slot->vector = (struct iovec){net->buffers[index], READ_BUDGET};
    slot->arrived_at = arrived_at;
    slot->control.aligned.cmsg_type = 0;
    net->reads[index].fd = stream->fd;
    net->reads[index].message = (struct msghdr){
        .msg_iov = &slot->vector,
        .msg_iovlen = 1,
        .msg_control = arrived_at ? NULL : &slot->control,
        .msg_controllen = arrived_at ? 0 : sizeof slot->control,
    };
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

static bool is_stamped(const struct read_slot *slot)
{
    return slot->control.aligned.cmsg_type == SCM_TIMESTAMPNS;
}

static uint64_t stamped_time(const struct net *net, const struct read_slot *slot)
{
    if (!is_stamped(slot))
        return net->read_at;
    struct timespec stamp;
    memcpy(&stamp, slot->control.bytes + CMSG_LEN(0), sizeof stamp);
    uint64_t arrived_at = timespec_ns(stamp) - net->wall_offset;
    if (arrived_at > net->read_at)
        return net->read_at;
    return arrived_at > net->earliest_arrival ? arrived_at : net->earliest_arrival;
}

static void read_slots(struct net *net, size_t first, size_t end)
{
    socket_calls_run(&net->ring, SOCKET_RECEIVE, &net->reads[first], end - first);
    compare_clocks(net);
    for (struct read_slot *slot = &net->slots[first]; slot < &net->slots[end]; slot++)
        if (!slot->arrived_at)
            slot->arrived_at = stamped_time(net, slot);
}

/* Two samples must be close, as that bounds the error. After a long wait every request is asked
 * about: a stream's place is that of its first event, which may have come long before the rest. */
static bool may_interpolate(const struct net *net, const struct read_slot *from,
                            const struct read_slot *to)
{
    return is_stamped(from) && is_stamped(to) && from->arrived_at <= to->arrived_at &&
           to->arrived_at - from->arrived_at < SAMPLE_GAP_MAX &&
           net->read_at - from->arrived_at < INTERPOLATED_WAIT_MAX;
}

/* Takes slots for the streams between two that have been read, the first and last of `run`. */
static void take_slots_between(struct stream *const *run, size_t last)
{
    struct net *net = run[0]->net;
    const struct read_slot *from = &net->slots[run[0]->slot - 1];
    const struct read_slot *to = &net->slots[run[last]->slot - 1];
    bool dense = may_interpolate(net, from, to);
    uint64_t step = (to->arrived_at - from->arrived_at) / last;
    for (size_t i = 1; i < last; i++)
        take_slot(run[i], net->slots_held, dense ? from->arrived_at + step * i : 0);
}

static void read_in_order(struct net *net, struct stream *const *streams, size_t count)
{
    bool samples = count >= SAMPLED_FROM;
    for (size_t i = 0; i < count; i++)
        if (!samples || i % SAMPLE_STRIDE == 0 || i == count - 1)
            take_slot(streams[i], net->slots_held, 0);
    size_t sampled = net->slots_held;
    read_slots(net, 0, sampled);
    if (!samples)
        return;
    for (size_t i = 0; i < count - 1; i += SAMPLE_STRIDE)
        take_slots_between(&streams[i], smaller(SAMPLE_STRIDE, count - 1 - i));
    read_slots(net, sampled, net->slots_held);
}

struct batch {
    struct stream *in_order[SOCKET_CALLS_MAX]; /* the others have their slots already */
    size_t count;
};

static void join(struct batch *batch, struct stream *stream)
{
    if (stream->queued_on_arrival)
        batch->in_order[batch->count++] = stream;
    else
        take_slot(stream, stream->net->slots_held, 0);
}

void read_batch_start(struct stream *stream)
{
    struct net *net = stream->net;
    if (net->slots_held > 0 || !joins_batch(stream)) {
        take_slot(stream, LONE_SLOT, 0);
        read_slots(net, LONE_SLOT, READ_SLOTS);
        return;
    }
    struct batch batch;
    batch.count = 0;
    join(&batch, stream);
    struct list *remaining = poll_remaining(net->loop);
    for (struct list *node = remaining->next;
         node != remaining && net->slots_held + batch.count < SOCKET_CALLS_MAX; node = node->next) {
        struct task *task = container_of(node, struct task, node);
        if (task->run == stream_poll && joins_batch(stream_of_task(task)))
            join(&batch, stream_of_task(task));
    }
    read_in_order(net, batch.in_order, batch.count);
}
