/* Reads for many served streams at once, and when their bytes reached the kernel.
 *
 * Streams that are ready wait on a list. One task reads for up to 64 of them in one system call,
 * and puts their own tasks next in the poll phase; it then runs again for the rest. Handshakes
 * have a list of their own and a budget per turn, so that a flood of them cannot stall the loop.
 *
 * A timestamp makes a read dearer, so the kernel is asked for one only if the bytes may have
 * waited: when the loop is late, or when they are not ones that the poller has just reported.
 * If it is late by under 10 ms, only the first reads of a batch ask. The poller reports streams in
 * order of arrival, so the rest are given the last of those times, which errs toward a long wait.
 */
#include "base/bounds.h"
#include "base/clock.h"
#include "net/net.h"

enum { HANDSHAKE_BUDGET = 8 }; /* reads per turn, of which every other one costs about 0.3 ms */

enum { DATED_WHEN_LATE = 8 };

#define CLOCK_JUMP (5 * NS_PER_MS)
#define HELD_UP_LEAST (20 * NS_PER_MS)

static void take_slot(struct stream *stream, size_t index, bool dated)
{
    struct net *net = stream->net;
    struct read_slot *slot = &net->slots[index];
    slot->vector = (struct iovec){net->buffers[index], READ_BUDGET};
    slot->control.aligned.cmsg_type = 0;
    net->reads[index].fd = stream->fd;
    net->reads[index].message = (struct msghdr){
        .msg_iov = &slot->vector,
        .msg_iovlen = 1,
        .msg_control = dated ? &slot->control : NULL,
        .msg_controllen = dated ? sizeof slot->control : 0,
    };
    stream->slot = (uint8_t)(index + 1);
}

/* The kernel stamps packets with the wall clock, so a jump would pass for a wait. Returns now. */
static uint64_t compare_clocks(struct net *net)
{
    uint64_t wall = clock_read(CLOCK_REALTIME);
    uint64_t now = clock_now();
    uint64_t offset = wall - now;
    if (offset - net->wall_offset + CLOCK_JUMP > 2 * CLOCK_JUMP)
        net->earliest_arrival = now;
    net->wall_offset = offset;
    return now;
}

static uint64_t stamped_time(const struct net *net, const struct read_slot *slot, uint64_t now)
{
    if (slot->control.aligned.cmsg_type != SCM_TIMESTAMPNS)
        return now;
    struct timespec stamp;
    memcpy(&stamp, slot->control.bytes + CMSG_LEN(0), sizeof stamp);
    return larger(smaller(timespec_ns(stamp) - net->wall_offset, now), net->earliest_arrival);
}

static void read_slots(struct net *net, struct stream *const *streams, size_t count, bool late)
{
    socket_calls_run(&net->ring, SOCKET_RECEIVE, net->reads, count);
    uint64_t estimate = loop_arrival_estimate(net->loop);
    uint64_t now = 0;
    for (size_t i = 0; i < count; i++) {
        bool dated = net->reads[i].message.msg_control;
        if (dated && !now)
            now = compare_clocks(net);
        net->slots[i].arrived_at = dated ? stamped_time(net, &net->slots[i], now) : estimate;
        if (late && dated && streams[i]->just_reported && net->reads[i].result > 0)
            estimate = net->slots[i].arrived_at;
    }
}

/* After a long turn, that is when the turn began. A sleep would have ended with the first bytes,
 * unless the process was held up, which the newest bytes show by having waited. Nothing says when
 * that began, so it is taken to be long, within the sleep. */
uint64_t stream_earliest_arrival(const struct stream *stream, uint64_t arrived_at)
{
    enum { HELD_UP_FACTOR = 16 };
    const struct loop_gap *gap = loop_last_gap(stream_loop(stream));
    if (arrived_at < gap->start || arrived_at >= gap->end)
        return arrived_at;
    uint64_t earliest = gap->start;
    if (arrived_at > gap->wait_start) {
        uint64_t waited = gap->end - arrived_at;
        uint64_t held_up = waited < HELD_UP_LEAST ? 0 : HELD_UP_FACTOR * waited;
        earliest = arrived_at - smaller(held_up, arrived_at - gap->wait_start);
    }
    return smaller(larger(earliest, stream->net->earliest_arrival), arrived_at);
}

void read_alone(struct stream *stream)
{
    struct net *net = stream->net;
    take_slot(stream, LONE_SLOT, false);
    socket_calls_run(&net->ring, SOCKET_RECEIVE, &net->reads[LONE_SLOT], 1);
    net->slots[LONE_SLOT].arrived_at = loop_now(net->loop);
}

static struct stream *next_due(struct net *net)
{
    struct list *node = list_shift(&net->due);
    if (!node && net->handshakes_left > 0 && (node = list_shift(&net->handshakes)))
        net->handshakes_left--;
    return node ? stream_of_task(container_of(node, struct task, node)) : NULL;
}

static void read_more(struct task *task)
{
    struct net *net = container_of(task, struct net, read_more);
    if (net->budget_iteration != ph_loop_iteration(net->loop)) {
        net->budget_iteration = ph_loop_iteration(net->loop);
        net->handshakes_left = HANDSHAKE_BUDGET;
    }
    bool late = loop_may_be_late(net->loop);
    size_t dated = loop_may_be_very_late(net->loop) ? SOCKET_CALLS_MAX : late ? DATED_WHEN_LATE : 0;
    struct stream *streams[SOCKET_CALLS_MAX];
    struct stream *readers[SOCKET_CALLS_MAX];
    size_t count = 0;
    size_t reads = 0;
    for (struct stream *stream; count < SOCKET_CALLS_MAX && (stream = next_due(net));) {
        streams[count++] = stream;
        if (!stream_wants_read(stream))
            continue;
        take_slot(stream, reads, reads < dated || !stream->just_reported);
        readers[reads++] = stream;
    }
    read_slots(net, readers, reads, late);
    if (count == SOCKET_CALLS_MAX)
        task_run_next(net->loop, task);
    else if (!list_empty(&net->handshakes))
        task_queue(net->loop, QUEUE_POLL, &net->begin_reading);
    while (count > 0)
        task_run_next(net->loop, &streams[--count]->watcher.task);
}

/* Streams that become ready from here on wait for the next turn, which keeps each to its budget. */
static void begin_reading(struct task *task)
{
    struct net *net = container_of(task, struct net, begin_reading);
    list_append_all(&net->due, &net->ready);
    task_cancel(&net->read_more);
    read_more(&net->read_more);
}

void read_batch_init(struct net *net)
{
    list_init(&net->ready);
    list_init(&net->due);
    list_init(&net->handshakes);
    task_init(&net->begin_reading, "read input", begin_reading);
    task_init(&net->read_more, "read input", read_more);
    net->wall_offset = clock_read(CLOCK_REALTIME) - clock_now();
}

/* Returns false if the stream has a place already. */
static bool enlist(struct stream *stream, struct list *list)
{
    if (list_linked(&stream->watcher.task.node))
        return false;
    if (stream->life == LIFE_HANDSHAKING) {
        list = &stream->net->handshakes;
        stream->just_reported = false;
    }
    list_append(list, &stream->watcher.task.node);
    return true;
}

void read_batch_join(struct stream *stream)
{
    struct net *net = stream->net;
    if (enlist(stream, &net->ready) && !list_linked(&net->begin_reading.node))
        task_queue(net->loop, QUEUE_POLL, &net->begin_reading);
}

void read_batch_join_now(struct stream *stream)
{
    struct net *net = stream->net;
    if (ph_loop_phase(net->loop) != PH_PHASE_POLL)
        read_batch_join(stream);
    else if (enlist(stream, &net->due))
        task_run_last(net->loop, &net->read_more);
}
