/* A bounded queue of text on its way to a reader that may stall, such as a disk, a pipe or the
 * journal. A thread of the outbox's own delivers it, so that no sender waits. That thread ends when
 * nobody holds the outbox and all is delivered. Any thread may make these calls. */
#pragma once

#include "base/list.h"
#include "base/span.h"

#include <pthread.h>

struct letter {
    struct list node;
    int tag;
    uint64_t lines;
    uint64_t dropped; /* lines that were refused just after this letter */
    size_t length;
    char text[]; /* followed by a NUL */
};

struct outbox {
    /* The owner sets these three. `ended` is optional, and may free the outbox. */
    void (*deliver)(struct outbox *outbox, const struct letter *letter);
    void (*ended)(struct outbox *outbox);
    size_t max_bytes;

    pthread_mutex_t lock;
    pthread_cond_t has_work, emptied;
    struct list queue;
    size_t holders;
    size_t bytes; /* this and `lines` include the letter being delivered */
    uint64_t lines;
};

/* The caller holds it. Returns 0 or -errno. */
int outbox_start(struct outbox *outbox, const char *thread_name);
/* Copies the text. Returns 0; or -ENOBUFS if too much is waiting, or -ENOMEM. */
int outbox_send(struct outbox *outbox, int tag, struct span text, uint64_t lines);
/* Waits up to `patience_ms` for all to be delivered, and returns the number of lines left. */
uint64_t outbox_flush(struct outbox *outbox, uint32_t patience_ms);
/* Returns false if its thread has ended. */
bool outbox_hold(struct outbox *outbox);
void outbox_release(struct outbox *outbox);
