/* One worker's use of the compressor. For the loop's thread.
 *
 * The worker keeps each of the store's answers for up to a second. So a file in demand costs no
 * lock and no shared write per request, and a body that the store evicts or improves soon goes. */
#pragma once

#include "base/ref.h"
#include "base/table.h"
#include "files/compress/store.h"

struct leases {
    ph_loop *loop;
    struct table table;
    struct list all;
    ph_timer *expiry;
};

struct lease;
struct lease_waiter;
/* `lease` is borrowed. After a long wait it may have no known answer yet. */
typedef void lease_ready_fn(struct lease_waiter *waiter, struct lease *lease);

struct lease {
    struct ref ref;
    struct answer answer; /* not `known` while pending */

    struct table_node node;
    XXH128_hash_t id;
    enum coding coding;
    uint64_t reuses;
    struct leases *leases; /* NULL once it is out of the table */
    struct list place, waiters;
    enum { LEASE_PENDING, LEASE_LATE, LEASE_OVERDUE, LEASE_ANSWERED } state;
    struct subscriber subscriber;
};

struct lease_waiter {
    struct list node;
    lease_ready_fn *ready;
};

/* Returns 0 or -ENOMEM. Destroy them either way; all zeros may be destroyed too. */
int leases_init(struct leases *leases, ph_loop *loop);
void leases_destroy(struct leases *leases);

/* Returns 0 and a reference for the caller; -EBUSY if the compressor is short of CPU time or
 * memory; -EFBIG; or -ENOMEM. */
int lease_take(struct leases *leases, const struct question *question, struct lease **lease);

/* Whether an answer is to come soon. */
static inline bool lease_is_worth_waiting_for(const struct lease *lease)
{
    return lease->state <= LEASE_LATE;
}

/* For such a lease. `ready` runs once, within two seconds. */
void lease_wait(struct lease *lease, struct lease_waiter *waiter, lease_ready_fn *ready);
