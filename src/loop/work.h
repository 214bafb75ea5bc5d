/* Pool work that a library user holds a handle to. Each kind begins its own structure with this. */
#pragma once

#include "loop/task.h"

struct work_kind {
    void (*run)(struct job *job); /* on the pool */
    void (*report)(ph_work *work, int error);
    void (*discard)(struct job *job); /* frees the whole structure */
};

struct ph_work {
    struct job job;
    const struct work_kind *kind;
    bool cancelled;
};

/* Discards the work if it cannot be submitted. `handle` may be NULL. Returns 0 or -errno. */
int work_submit(ph_loop *loop, const char *name, ph_work *work, const struct work_kind *kind,
                ph_work **handle);
