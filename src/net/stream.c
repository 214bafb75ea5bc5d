/* A stream's life, from start to close. */
#include "net/net.h"
#include "net/tls/tls.h"

#include <errno.h>
#include <unistd.h>

enum { INPUT_EVENTS = EV_READ | EV_CLOSED | EV_ET };

int stream_init(struct stream *stream, ph_loop *loop, const char *name,
                const struct stream_ops *ops)
{
    struct net *net = net_of(loop);
    if (!net)
        return -ENOMEM;
    *stream = (struct stream){.ops = ops, .net = net, .fd = -1};
    watcher_init(&stream->watcher, loop, name, stream_poll);
    list_init(&stream->cork);
    ph_loop_ref(loop);
    return 0;
}

void stream_watch(struct stream *stream, bool for_writing)
{
    if (!stream_open(stream) ||
        (stream->watcher.active && (stream->watching_write || !for_writing)))
        return;
    stream->watching_write = for_writing;
    stream->queued_on_arrival &= !for_writing;
    short events = (short)(INPUT_EVENTS | (for_writing ? EV_WRITE : 0));
    int err = watcher_start(&stream->watcher, stream->fd, events);
    if (err)
        stream_fail(stream, err);
}

void stream_queue_poll(struct stream *stream)
{
    stream->queued_on_arrival = false;
    if (stream_open(stream))
        task_queue(stream_loop(stream), QUEUE_POLL, &stream->watcher.task);
}

void stream_start(struct stream *stream, int fd, unsigned flags)
{
    stream->fd = fd;
    stream->connecting = flags & STREAM_CONNECTING;
    stream->served = flags & STREAM_SERVED;
    stream->handshaking = flags & STREAM_HANDSHAKING;
    if (stream_unsent(stream) > 0 || stream->ending)
        stream_cork(stream);
    if (!stream->served) {
        stream_watch(stream, stream->connecting);
        return;
    }
    /* The request usually follows the connection so closely that it is here already. */
    stream->watcher.ready = EV_READ;
    if (ph_loop_phase(stream_loop(stream)) == PH_PHASE_POLL)
        list_append(poll_remaining(stream_loop(stream)), &stream->watcher.task.node);
    else
        stream_queue_poll(stream);
}

static void stop_io(struct stream *stream)
{
    watcher_stop(&stream->watcher);
    list_remove(&stream->cork);
    stream_release_slot(stream);
    stream->dropped += stream_unsent(stream);
    output_clear(&stream->output, &stream->net->segments);
    if (stream->tls)
        output_clear(&stream->tls->plain, &stream->net->segments);
}

static void report_failure(struct task *task)
{
    struct stream *stream = stream_of_task(task);
    stream->ops->failed(stream, stream->error);
}

void stream_fail(struct stream *stream, int error)
{
    if (!stream_open(stream))
        return;
    stream->error = error;
    stop_io(stream);
    stream->watcher.task.run = report_failure;
    task_queue(stream_loop(stream), QUEUE_PENDING, &stream->watcher.task);
}

static void report_closed(struct task *task)
{
    struct stream *stream = stream_of_task(task);
    struct tls *tls = stream->tls;
    ph_loop_unref(stream_loop(stream));
    stream->ops->closed(stream);
    tls_free(tls);
}

void stream_close(struct stream *stream)
{
    if (stream->closing)
        return;
    stream->closing = true;
    stop_io(stream);
    if (stream->fd >= 0)
        close(stream->fd);
    stream->fd = -1;
    stream->watcher.task.run = report_closed;
    task_queue(stream_loop(stream), QUEUE_CLOSE, &stream->watcher.task);
}

void stream_pause(struct stream *stream)
{
    stream->paused = true;
}

void stream_resume(struct stream *stream)
{
    if (stream->paused && (stream->watcher.ready & EV_READ))
        stream_queue_poll(stream);
    stream->paused = false;
}

void stream_wake(struct stream *stream)
{
    stream->wake_wanted = true;
    stream_queue_poll(stream);
}
