/* A promise waits for at most one other at a time, so it embeds the one reaction that it needs and
 * settling never allocates. What it waits for holds a reference to it, never the other way round.
 */
#include "loop/promise.h"

#include "base/log.h"
#include "loop/loop.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct outcome {
    bool rejected;
    int error;
    void *value;
};

struct ph_promise {
    /* Among another's reactions, or a queued microtask, or among the owner's rejected. In each
     * place it counts as a reference. */
    struct task hop;
    struct list reactions;
    struct promise_owner *owner;
    size_t refs;
    /* Once settled, its own. Until then, that of the promise that the hop reacts to. */
    struct outcome outcome;
    ph_promise *partner; /* held: a leader, a finally's restorer, or the result of all or race */
    union {              /* set by whatever makes the promise that kind */
        struct {
            ph_fulfilled_fn *on_fulfilled;
            ph_rejected_fn *on_rejected;
            void *arg;
        } then;
        struct {
            ph_finally_fn *fn;
            void *arg;
        } finally;
        struct outcome kept; /* what a finally's restorer puts back */
        size_t inputs_left;  /* of all */
    };
    bool settled;
    bool locked; /* it takes no resolve, reject or follow */
    bool handled;
    bool is_finally;
    struct list owned; /* among all of its owner's */
};

static ph_promise *promise_of(struct task *hop)
{
    return container_of(hop, ph_promise, hop);
}

static ph_promise *shift_promise(struct list *hops)
{
    struct list *node = list_shift(hops);
    return node ? container_of(node, ph_promise, hop.node) : NULL;
}

ph_promise *promise_new(struct promise_owner *owner, const char *name)
{
    ph_promise *promise = malloc(sizeof *promise);
    if (!promise)
        return NULL;
    *promise = (ph_promise){.owner = owner, .refs = 1};
    task_init(&promise->hop, name, NULL);
    list_init(&promise->reactions);
    list_append(&owner->promises, &promise->owned);
    owner->count++;
    return promise;
}

ph_promise *ph_promise_hold(ph_promise *promise)
{
    promise->refs++;
    return promise;
}

static void drop_onto(struct list *dead, ph_promise *promise)
{
    if (promise && --promise->refs == 0)
        list_append(dead, &promise->hop.node);
}

/* A work list rather than recursion, because a chain can be any length. */
void ph_promise_release(ph_promise *promise)
{
    struct list dead;
    list_init(&dead);
    drop_onto(&dead, promise);
    while ((promise = shift_promise(&dead))) {
        for (ph_promise *waiter; (waiter = shift_promise(&promise->reactions));)
            drop_onto(&dead, waiter);
        drop_onto(&dead, promise->partner);
        list_remove(&promise->owned);
        promise->owner->count--;
        free(promise);
    }
}

static void settle(ph_promise *promise, struct outcome outcome)
{
    promise->outcome = outcome;
    promise->settled = promise->locked = true;
    for (ph_promise *waiter; (waiter = shift_promise(&promise->reactions));) {
        list_append(promise->owner->microtasks, &waiter->hop.node);
        waiter->outcome = outcome;
    }
    if (outcome.rejected && !promise->handled) {
        struct promise_owner *owner = promise->owner;
        list_append(&owner->rejected, &ph_promise_hold(promise)->hop.node);
        task_queue(owner->loop, QUEUE_DRAINED, &owner->report);
    }
}

/* Takes over a reference to the waiter. `react` runs once `source` has settled, and releases it. */
static void attach(ph_promise *waiter, ph_promise *source, task_fn *react)
{
    list_append(source->settled ? source->owner->microtasks : &source->reactions,
                &waiter->hop.node);
    if (source->settled)
        waiter->outcome = source->outcome;
    source->handled = true;
    waiter->locked = true;
    waiter->hop.run = react;
}

static ph_promise *take_partner(ph_promise *promise)
{
    ph_promise *partner = promise->partner;
    promise->partner = NULL;
    return partner;
}

static void pass_on(struct task *hop)
{
    ph_promise *promise = promise_of(hop);
    settle(promise, promise->outcome);
    ph_promise_release(promise);
}

static void attach_to_leader(struct task *hop)
{
    ph_promise *follower = promise_of(hop);
    ph_promise *leader = take_partner(follower);
    attach(follower, leader, pass_on);
    ph_promise_release(leader);
}

/* Takes over the reference to `leader`. */
static void start_following(ph_promise *follower, ph_promise *leader)
{
    ph_promise_hold(follower)->locked = true;
    follower->partner = leader;
    follower->hop.run = attach_to_leader;
    list_append(follower->owner->microtasks, &follower->hop.node);
}

static void restore(struct task *hop)
{
    ph_promise *restorer = promise_of(hop);
    settle(restorer, restorer->outcome.rejected ? restorer->outcome : restorer->kept);
    ph_promise_release(restorer);
}

/* What finally returns is `returned.then(restore)`; NULL stands for a fulfilled promise. */
static void end_finally(ph_promise *promise, ph_promise *returned)
{
    ph_promise fulfilled = {.owner = promise->owner, .settled = true};
    ph_promise *restorer = take_partner(promise);
    restorer->kept = promise->outcome;
    attach(ph_promise_hold(restorer), returned ? returned : &fulfilled, restore);
    start_following(promise, restorer);
}

void ph_promise_resolve(ph_promise *promise, void *value)
{
    if (promise->locked)
        return;
    if (promise->is_finally)
        end_finally(promise, NULL);
    else
        settle(promise, (struct outcome){.value = value});
}

void ph_promise_reject(ph_promise *promise, int error)
{
    if (!promise->locked)
        settle(promise, (struct outcome){.rejected = true, .error = error});
}

void ph_promise_follow(ph_promise *promise, ph_promise *leader)
{
    if (promise->locked)
        return;
    if (promise->is_finally)
        end_finally(promise, leader);
    else if (promise == leader)
        ph_promise_reject(promise, -EDEADLK);
    else
        start_following(promise, ph_promise_hold(leader));
}

void *ph_promise_value(const ph_promise *promise)
{
    return promise->settled ? promise->outcome.value : NULL;
}

static void run_callback(struct task *hop)
{
    ph_promise *next = promise_of(hop);
    struct outcome input = next->outcome;
    next->locked = false;
    if (next->is_finally)
        next->finally.fn(next, next->finally.arg);
    else if (!input.rejected && next->then.on_fulfilled)
        next->then.on_fulfilled(next, input.value, next->then.arg);
    else if (input.rejected && next->then.on_rejected)
        next->then.on_rejected(next, input.error, next->then.arg);
    else
        settle(next, input);
    ph_promise_resolve(next, NULL);
    ph_promise_release(next);
}

bool promise_hop_calls_back(struct task *hop)
{
    const ph_promise *next = promise_of(hop);
    if (hop->run != run_callback)
        return false;
    if (next->is_finally)
        return true;
    return next->outcome.rejected ? next->then.on_rejected != NULL
                                  : next->then.on_fulfilled != NULL;
}

static int add_callback(ph_promise *source, ph_promise *made, ph_promise **next)
{
    if (next)
        *next = ph_promise_hold(made);
    attach(made, source, run_callback);
    return 0;
}

int ph_promise_then(ph_promise *promise, const char *name, ph_fulfilled_fn *on_fulfilled,
                    ph_rejected_fn *on_rejected, void *arg, ph_promise **next)
{
    ph_promise *made = promise_new(promise->owner, name);
    if (!made)
        return -ENOMEM;
    made->then.on_fulfilled = on_fulfilled;
    made->then.on_rejected = on_rejected;
    made->then.arg = arg;
    return add_callback(promise, made, next);
}

int ph_promise_finally(ph_promise *promise, const char *name, ph_finally_fn *fn, void *arg,
                       ph_promise **next)
{
    if (!fn)
        return ph_promise_then(promise, name, NULL, NULL, arg, next);
    ph_promise *made = promise_new(promise->owner, name);
    if (!made || !(made->partner = promise_new(promise->owner, name))) {
        ph_promise_release(made);
        return -ENOMEM;
    }
    made->is_finally = true;
    made->finally.fn = fn;
    made->finally.arg = arg;
    return add_callback(promise, made, next);
}

static void decide(ph_promise *link, bool decisive, struct outcome outcome)
{
    if (decisive && !link->partner->settled)
        settle(link->partner, outcome);
    ph_promise_release(link);
}

static void count_towards_all(struct task *hop)
{
    ph_promise *link = promise_of(hop);
    if (link->outcome.rejected)
        decide(link, true, link->outcome);
    else
        decide(link, --link->partner->inputs_left == 0, (struct outcome){0});
}

static void finish_race(struct task *hop)
{
    ph_promise *link = promise_of(hop);
    decide(link, true, link->outcome);
}

/* Each input gets a link to the result. All are made first, so that an error attaches none. */
static int combine(ph_promise *const *inputs, size_t count, const char *name, task_fn *react,
                   ph_promise **result)
{
    if (count == 0)
        return -EINVAL;
    ph_promise *made = promise_new(inputs[0]->owner, name);
    if (!made)
        return -ENOMEM;
    made->locked = true;
    made->inputs_left = 0;
    struct list links;
    list_init(&links);
    for (ph_promise *link; made->inputs_left < count && (link = promise_new(made->owner, name));) {
        link->partner = ph_promise_hold(made);
        list_append(&links, &link->hop.node);
        made->inputs_left++;
    }
    bool complete = made->inputs_left == count;
    for (ph_promise *link; (link = shift_promise(&links)); ph_promise_release(link))
        if (complete)
            attach(ph_promise_hold(link), *inputs++, react);
    if (!complete) {
        ph_promise_release(made);
        return -ENOMEM;
    }
    *result = made;
    return 0;
}

int ph_promise_all(ph_promise *const *inputs, size_t count, const char *name, ph_promise **result)
{
    return combine(inputs, count, name, count_towards_all, result);
}

int ph_promise_race(ph_promise *const *inputs, size_t count, const char *name, ph_promise **result)
{
    return combine(inputs, count, name, finish_race, result);
}

void promise_report(ph_promise *promise)
{
    struct promise_owner *owner = promise->owner;
    if (!promise->handled)
        owner->on_unhandled(promise->hop.name, promise->outcome.error, owner->arg);
}

static void report_unhandled(struct task *report)
{
    struct promise_owner *owner = container_of(report, struct promise_owner, report);
    struct list rejected; /* those rejected from here on get a drain of their own first */
    list_move_all(&rejected, &owner->rejected);
    for (ph_promise *promise; (promise = shift_promise(&rejected)); ph_promise_release(promise))
        if (owner->postpone_report && !promise->handled)
            owner->postpone_report(promise, owner->arg);
        else
            promise_report(promise);
}

void promise_owner_init(struct promise_owner *owner, ph_loop *loop, ph_unhandled_fn *on_unhandled,
                        void *arg)
{
    *owner = (struct promise_owner){.loop = loop, .on_unhandled = on_unhandled, .arg = arg};
    owner->microtasks = &loop->queues[QUEUE_MICROTASK];
    list_init(&owner->promises);
    list_init(&owner->rejected);
    task_init(&owner->report, "unhandled rejections", report_unhandled);
}

void promise_owner_clear(struct promise_owner *owner)
{
    task_cancel(&owner->report);
    list_each (node, &owner->promises)
        task_cancel(&container_of(node, ph_promise, owned)->hop);
    list_each (node, &owner->promises)
        free(container_of(node, ph_promise, owned));
    list_init(&owner->promises);
    owner->count = 0;
}

struct loop_promises {
    struct attachment attachment;
    struct promise_owner owner;
};

static void free_loop_promises(struct attachment *attachment)
{
    struct loop_promises *promises = container_of(attachment, struct loop_promises, attachment);
    promise_owner_clear(&promises->owner);
    free(promises);
}

static void log_unhandled(const char *name, int error, void *arg)
{
    (void)arg;
    log_line(LOG_WARNING, "unhandled rejection of promise '%s': %s", name, strerror(-error));
}

static struct promise_owner *owner_for_loop(ph_loop *loop)
{
    struct attachment *found = loop_attachment(loop, free_loop_promises);
    if (found)
        return &container_of(found, struct loop_promises, attachment)->owner;
    struct loop_promises *promises = malloc(sizeof *promises);
    if (!promises)
        return NULL;
    promise_owner_init(&promises->owner, loop, log_unhandled, NULL);
    loop_attach(loop, &promises->attachment, free_loop_promises);
    return &promises->owner;
}

int ph_promise_new(ph_loop *loop, const char *name, ph_promise **promise)
{
    struct promise_owner *owner = owner_for_loop(loop);
    ph_promise *made = owner ? promise_new(owner, name) : NULL;
    if (!made)
        return -ENOMEM;
    *promise = made;
    return 0;
}

int ph_on_unhandled_rejection(ph_loop *loop, ph_unhandled_fn *fn, void *arg)
{
    struct promise_owner *owner = owner_for_loop(loop);
    if (!owner)
        return -ENOMEM;
    owner->on_unhandled = fn ? fn : log_unhandled;
    owner->arg = arg;
    return 0;
}
