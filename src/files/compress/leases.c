#include "files/compress/leases.h"

#include <errno.h>
#include <stdlib.h>

enum { LEASE_MS = 1000 };

static void free_lease(struct ref *ref)
{
    struct lease *lease = container_of(ref, struct lease, ref);
    body_drop(lease->answer.body);
    free(lease);
}

static void keep(struct leases *leases, struct lease *lease)
{
    if (list_empty(&leases->all))
        ph_timer_refresh(leases->expiry);
    lease->leases = leases;
    table_insert(&leases->table, &lease->node);
    list_append(&leases->all, &lease->place);
    ref_hold(&lease->ref);
}

static void let_go(struct lease *lease)
{
    table_remove(&lease->leases->table, &lease->node);
    list_remove(&lease->place);
    lease->leases = NULL;
    ref_drop(&lease->ref);
}

static void release_waiters(struct lease *lease)
{
    for (struct list *node; (node = list_shift(&lease->waiters));) {
        struct lease_waiter *waiter = container_of(node, struct lease_waiter, node);
        waiter->ready(waiter, lease);
    }
}

/* A subscription holds the lease, and keeps the loop alive for its post. */
static void end_subscription(struct lease *lease)
{
    ph_loop_unref(lease->subscriber.loop);
    ref_drop(&lease->ref);
}

static void take_answer(struct task *task)
{
    struct lease *lease = container_of(task, struct lease, subscriber.task);
    lease->answer = lease->subscriber.answer;
    lease->state = LEASE_ANSWERED;
    release_waiters(lease);
    if (lease->leases && !lease->answer.may_keep)
        let_go(lease);
    end_subscription(lease);
}

static void expire(void *arg)
{
    struct leases *leases = arg;
    struct list due;
    list_move_all(&due, &leases->all);
    for (struct list *node; (node = list_shift(&due));) {
        struct lease *lease = container_of(node, struct lease, place);
        if (lease->state == LEASE_ANSWERED) {
            if (lease->answer.may_improve && lease->reuses > 0)
                store_count_uses(&lease->id, lease->coding, lease->reuses);
            let_go(lease);
            continue;
        }
        list_append(&leases->all, node);
        lease->state = lease->state == LEASE_PENDING ? LEASE_LATE : LEASE_OVERDUE;
        if (lease->state == LEASE_OVERDUE)
            release_waiters(lease);
    }
    if (!list_empty(&leases->all))
        ph_timer_refresh(leases->expiry);
}

int leases_init(struct leases *leases, ph_loop *loop)
{
    *leases = (struct leases){.loop = loop};
    table_init(&leases->table);
    list_init(&leases->all);
    store_hold();
    int err = ph_set_timeout(loop, "compress expiry", LEASE_MS, expire, leases, &leases->expiry);
    if (!err) {
        ph_timer_unref(leases->expiry);
        timer_stop(leases->expiry);
    }
    return err;
}

void leases_destroy(struct leases *leases)
{
    if (!leases->loop)
        return;
    for (struct list *node; (node = list_shift(&leases->all));) {
        struct lease *lease = container_of(node, struct lease, place);
        if (lease->state != LEASE_ANSWERED && store_unsubscribe(&lease->subscriber))
            end_subscription(lease);
        let_go(lease);
    }
    if (leases->expiry)
        ph_timer_clear(leases->expiry);
    ph_timer_release(leases->expiry);
    table_destroy(&leases->table);
    store_drop();
}

static int ask(struct leases *leases, const struct question *question, struct lease *lease)
{
    switch (store_ask(question, &lease->subscriber)) {
    case STORE_ANSWERED:
        lease->answer = lease->subscriber.answer;
        lease->state = LEASE_ANSWERED;
        if (lease->answer.may_keep)
            keep(leases, lease);
        return 0;
    case STORE_SUBSCRIBED:
        ph_loop_ref(leases->loop);
        ref_hold(&lease->ref);
        keep(leases, lease);
        return 0;
    case STORE_TOO_LARGE:
        return -EFBIG;
    default:
        return -EBUSY;
    }
}

int lease_take(struct leases *leases, const struct question *question, struct lease **lease)
{
    const void *scope = &coding_names[question->coding];
    struct span id = {(const char *)&question->id, sizeof question->id};
    struct table_node *node = table_find(&leases->table, scope, id);
    if (node) {
        *lease = container_of(node, struct lease, node);
        ref_hold(&(*lease)->ref);
        (*lease)->reuses++;
        return 0;
    }
    struct lease *made = malloc(sizeof *made);
    if (!made)
        return -ENOMEM;
    *made = (struct lease){.ref = {1, free_lease},
                           .node = {.scope = scope, .name = {(const char *)&made->id, id.length}},
                           .id = question->id,
                           .coding = question->coding,
                           .subscriber.loop = leases->loop};
    list_init(&made->waiters);
    task_init(&made->subscriber.task, "compressed response", take_answer);
    int err = ask(leases, question, made);
    if (err)
        free(made);
    else
        *lease = made;
    return err;
}

void lease_wait(struct lease *lease, struct lease_waiter *waiter, lease_ready_fn *ready)
{
    waiter->ready = ready;
    list_append(&lease->waiters, &waiter->node);
}
