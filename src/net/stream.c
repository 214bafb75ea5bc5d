/* A stream's life, from start to close. */
#include "net/net.h"

#include <errno.h>
#include <unistd.h>

enum { INPUT_EVENTS = EV_READ | EV_CLOSED | EV_ET };

int stream_init(struct stream *stream, ph_loop *loop, const char *name,
                const struct stream_ops *ops)
{
    struct net *net = net_of(loop);
    if (!net)
        return -ENOMEM;
    *stream = (struct stream){.ops = ops, .net = net, .fd = -1, .life = LIFE_OPEN};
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
    short events = (short)(INPUT_EVENTS | (for_writing ? EV_WRITE : 0));
    int err = watcher_start(&stream->watcher, stream->fd, events);
    if (err)
        stream_fail(stream, err);
}

void stream_queue_poll(struct stream *stream)
{
    stream->just_reported = false;
    if (!stream_open(stream))
        return;
    if (stream->served)
        read_batch_join(stream);
    else
        task_queue(stream_loop(stream), QUEUE_POLL, &stream->watcher.task);
}

static void note_ready(struct watcher *watcher)
{
    struct stream *stream = container_of(watcher, struct stream, watcher);
    stream->just_reported = !list_linked(&watcher->task.node);
    read_batch_join(stream);
}

void stream_start(struct stream *stream, int fd, unsigned flags)
{
    stream->fd = fd;
    stream->served = flags & STREAM_SERVED;
    if (flags & (STREAM_CONNECTING | STREAM_HANDSHAKING))
        stream->life = flags & STREAM_CONNECTING ? LIFE_CONNECTING : LIFE_HANDSHAKING;
    if (stream_unsent(stream) > 0 || stream->output != OUTPUT_WRITING)
        stream_cork(stream);
    if (!stream->served) {
        stream_watch(stream, stream->life == LIFE_CONNECTING);
        return;
    }
    /* The request usually follows the connection so closely that it is here already. */
    stream->watcher.on_ready = note_ready;
    stream->watcher.ready = EV_READ;
    read_batch_join_now(stream);
}

static void stop_io(struct stream *stream, enum stream_life life)
{
    stream->life = life;
    stream->slot = 0;
    watcher_stop(&stream->watcher);
    list_remove(&stream->cork);
    output_abandon(&stream->queue);
    if (stream->layer)
        output_abandon(&stream->layer->plain);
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
    stop_io(stream, LIFE_FAILED);
    stream->watcher.task.run = report_failure;
    task_queue(stream_loop(stream), QUEUE_PENDING, &stream->watcher.task);
}

static void report_closed(struct task *task)
{
    struct stream *stream = stream_of_task(task);
    struct stream_layer *layer = stream->layer;
    ph_loop_unref(stream_loop(stream));
    stream->ops->closed(stream);
    if (layer)
        layer->ops->free(layer);
}

void stream_close(struct stream *stream)
{
    if (stream->life == LIFE_CLOSED)
        return;
    stop_io(stream, LIFE_CLOSED);
    if (stream->fd >= 0)
        close(stream->fd);
    stream->fd = -1;
    stream->watcher.task.run = report_closed;
    task_queue(stream_loop(stream), QUEUE_CLOSE, &stream->watcher.task);
}

void stream_pause(struct stream *stream)
{
    if (stream->input == INPUT_READING)
        stream->input = INPUT_PAUSED;
}

void stream_resume(struct stream *stream)
{
    if (stream->input != INPUT_PAUSED)
        return;
    stream->input = INPUT_READING;
    if (stream_wants_read(stream))
        stream_queue_poll(stream);
}

void stream_wake(struct stream *stream)
{
    stream->wake_wanted = true;
    stream_queue_poll(stream);
}
