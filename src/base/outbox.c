#include "base/outbox.h"

#include "base/clock.h"

#include <stdlib.h>

enum { QUEUED_BYTES_MAX = 256 << 10, CLOSE_PATIENCE_MS = 500 };

struct letter {
    struct list node;
    uint64_t dropped;
    size_t length;
    int tag;
    char text[];
};

static void *deliver_all(void *arg)
{
    struct outbox *outbox = arg;
    pthread_mutex_lock(&outbox->lock);
    while (!outbox->closing || !list_empty(&outbox->queue)) {
        struct list *node = list_shift(&outbox->queue);
        if (!node) {
            pthread_cond_wait(&outbox->changed, &outbox->lock);
            continue;
        }
        struct letter *letter = container_of(node, struct letter, node);
        outbox->queued_bytes -= sizeof *letter + letter->length;
        pthread_mutex_unlock(&outbox->lock);
        outbox->deliver(letter->tag, (struct span){letter->text, letter->length}, letter->dropped);
        free(letter);
        pthread_mutex_lock(&outbox->lock);
    }
    outbox->finished = true;
    pthread_cond_broadcast(&outbox->changed);
    pthread_mutex_unlock(&outbox->lock);
    return NULL;
}

int outbox_start(struct outbox *outbox, const char *thread_name)
{
    list_init(&outbox->queue);
    int err = -pthread_create(&outbox->thread, NULL, deliver_all, outbox);
    if (err)
        return err;
    pthread_setname_np(outbox->thread, thread_name);
    outbox->running = true;
    return 0;
}

void outbox_send(struct outbox *outbox, int tag, struct span message)
{
    if (!outbox->running) {
        outbox->deliver(tag, message, 0);
        return;
    }
    struct letter *letter = malloc(sizeof *letter + message.length + 1);
    pthread_mutex_lock(&outbox->lock);
    /* It may be the one that says that memory has run out, and the reader is keeping up. */
    bool goes_directly = !letter && list_empty(&outbox->queue);
    if (letter && outbox->queued_bytes < QUEUED_BYTES_MAX && !outbox->closing) {
        *letter = (struct letter){.length = message.length, .tag = tag};
        *put_span(letter->text, message) = '\0';
        outbox->queued_bytes += sizeof *letter + message.length;
        list_append(&outbox->queue, &letter->node);
        pthread_cond_broadcast(&outbox->changed);
    } else {
        free(letter);
        if (!list_empty(&outbox->queue))
            container_of(outbox->queue.prev, struct letter, node)->dropped++;
    }
    pthread_mutex_unlock(&outbox->lock);
    if (goes_directly)
        outbox->deliver(tag, message, 0);
}

void outbox_close(struct outbox *outbox)
{
    if (!outbox->running)
        return;
    struct timespec deadline = ns_timespec(clock_now() + CLOSE_PATIENCE_MS * NS_PER_MS);
    pthread_mutex_lock(&outbox->lock);
    outbox->closing = true;
    pthread_cond_broadcast(&outbox->changed);
    while (!outbox->finished &&
           pthread_cond_clockwait(&outbox->changed, &outbox->lock, CLOCK_MONOTONIC, &deadline) == 0)
        continue;
    bool finished = outbox->finished;
    pthread_mutex_unlock(&outbox->lock);
    if (finished)
        pthread_join(outbox->thread, NULL);
}
