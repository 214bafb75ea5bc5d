/* Promises with an owner other than the loop, which hears of their unhandled rejections and can
 * free them all at once. A promise made from another has the same owner. */
#pragma once

#include "loop/task.h"

#include <phased/promise.h>

struct promise_owner {
    ph_loop *loop;
    struct list *microtasks;
    struct list promises, rejected;
    size_t count;
    struct task report;
    ph_unhandled_fn *on_unhandled;
    /* Optional: hears of the rejection instead, and may hold the promise for promise_report. */
    void (*postpone_report)(ph_promise *promise, void *arg);
    void *arg;
};

void promise_owner_init(struct promise_owner *owner, ph_loop *loop, ph_unhandled_fn *on_unhandled,
                        void *arg);
/* Frees every promise, whoever refers to it, so cycles too. Not from one of their callbacks. */
void promise_owner_clear(struct promise_owner *owner);

/* As ph_promise_new. Returns NULL without memory. */
ph_promise *promise_new(struct promise_owner *owner, const char *name);

/* Calls on_unhandled for a rejected promise, unless it has a handler by now. */
void promise_report(ph_promise *promise);

/* Whether a queued hop will call a callback, rather than only pass an outcome on. */
bool promise_hop_calls_back(struct task *hop);
