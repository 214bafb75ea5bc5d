/* Messages on their way to a reader that may stall, such as a pipe or the journal. A thread of the
 * outbox's own delivers them, so that no sender waits. */
#pragma once

#include "base/list.h"
#include "base/span.h"

#include <pthread.h>

/* `dropped` counts the messages lost just after this one. `message` is followed by a NUL. */
typedef void outbox_deliver_fn(int tag, struct span message, uint64_t dropped);

struct outbox {
    outbox_deliver_fn *deliver;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    pthread_t thread;
    struct list queue;
    size_t queued_bytes;
    bool running, closing, finished;
};

#define OUTBOX_INIT(function)                                                                      \
    {                                                                                              \
        .deliver = (function), .lock = PTHREAD_MUTEX_INITIALIZER,                                  \
        .changed = PTHREAD_COND_INITIALIZER                                                        \
    }

/* Until this succeeds, senders deliver their own messages. Returns 0 or -errno. */
int outbox_start(struct outbox *outbox, const char *thread_name);
/* Any thread. Drops the message if too much is waiting. */
void outbox_send(struct outbox *outbox, int tag, struct span message);
/* Gives what is waiting a moment to leave. Later messages are dropped. */
void outbox_close(struct outbox *outbox);
