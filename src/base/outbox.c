#include "base/outbox.h"

#include "base/clock.h"
#include "base/thread.h"

#include <errno.h>
#include <stdlib.h>

static bool is_in_use(const struct outbox *outbox)
{
    return outbox->holders > 0 || outbox->bytes > 0;
}

static void *deliver_all(void *arg)
{
    struct outbox *outbox = arg;
    pthread_detach(pthread_self()); /* nobody can wait for a thread that may be stuck in a write */
    pthread_mutex_lock(&outbox->lock);
    while (is_in_use(outbox)) {
        struct list *node = list_shift(&outbox->queue);
        if (!node) {
            pthread_cond_wait(&outbox->has_work, &outbox->lock);
            continue;
        }
        struct letter *letter = container_of(node, struct letter, node);
        pthread_mutex_unlock(&outbox->lock);
        outbox->deliver(outbox, letter);
        pthread_mutex_lock(&outbox->lock);
        outbox->bytes -= sizeof *letter + letter->length;
        outbox->lines -= letter->lines;
        free(letter);
        if (outbox->bytes == 0)
            pthread_cond_broadcast(&outbox->emptied);
    }
    pthread_mutex_unlock(&outbox->lock);
    if (outbox->ended)
        outbox->ended(outbox);
    return NULL;
}

int outbox_start(struct outbox *outbox, const char *thread_name)
{
    pthread_mutex_init(&outbox->lock, NULL);
    pthread_cond_init(&outbox->has_work, NULL);
    pthread_cond_init(&outbox->emptied, NULL);
    list_init(&outbox->queue);
    outbox->holders = 1;
    pthread_t thread;
    return thread_start(&thread, thread_name, deliver_all, outbox);
}

int outbox_send(struct outbox *outbox, int tag, struct span text, uint64_t lines)
{
    size_t size = sizeof(struct letter) + text.length;
    struct letter *letter = malloc(size + 1);
    int err = letter ? 0 : -ENOMEM;
    if (letter) {
        *letter = (struct letter){.tag = tag, .lines = lines, .length = text.length};
        *put_span(letter->text, text) = '\0';
    }
    pthread_mutex_lock(&outbox->lock);
    if (letter && outbox->bytes + size <= outbox->max_bytes) {
        outbox->bytes += size;
        outbox->lines += lines;
        list_append(&outbox->queue, &letter->node);
        pthread_cond_signal(&outbox->has_work);
        letter = NULL;
    } else if (letter || !list_empty(&outbox->queue)) {
        err = -ENOBUFS;
        if (!list_empty(&outbox->queue))
            container_of(outbox->queue.prev, struct letter, node)->dropped += lines;
    }
    pthread_mutex_unlock(&outbox->lock);
    free(letter);
    return err;
}

uint64_t outbox_flush(struct outbox *outbox, uint32_t patience_ms)
{
    struct timespec deadline = ns_timespec(clock_now() + patience_ms * NS_PER_MS);
    pthread_mutex_lock(&outbox->lock);
    for (int err = patience_ms == 0; outbox->bytes > 0 && !err;)
        err = pthread_cond_clockwait(&outbox->emptied, &outbox->lock, CLOCK_MONOTONIC, &deadline);
    uint64_t left = outbox->lines;
    pthread_mutex_unlock(&outbox->lock);
    return left;
}

bool outbox_hold(struct outbox *outbox)
{
    pthread_mutex_lock(&outbox->lock);
    bool in_use = is_in_use(outbox);
    outbox->holders += in_use;
    pthread_mutex_unlock(&outbox->lock);
    return in_use;
}

void outbox_release(struct outbox *outbox)
{
    pthread_mutex_lock(&outbox->lock);
    outbox->holders--;
    pthread_cond_signal(&outbox->has_work);
    pthread_mutex_unlock(&outbox->lock);
}
