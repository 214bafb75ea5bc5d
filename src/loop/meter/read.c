#include "loop/meter/read.h"

#include <errno.h>
#include <sys/eventfd.h>

uint64_t meter_stuck_for(const struct meter *meter)
{
    uint64_t now = clock_now(); /* first, so that a delay here cannot age a turn that has ended */
    uint64_t since = counter_get(&meter->busy_since);
    return ns_between(since ? since : counter_get(&meter->deadline), now);
}

const char *meter_running(const struct meter *meter)
{
    return meter->account == ACCOUNT_WAIT ? NULL : meter->running;
}

void meter_read_accounts(const struct meter *meter, uint64_t now, uint64_t ns[ACCOUNT_COUNT])
{
    unsigned current = meter->account;
    uint64_t charged_until = meter->born_at;
    for (int account = 0; account < ACCOUNT_COUNT; account++) {
        ns[account] = counter_get(&meter->account_ns[account]);
        charged_until += ns[account];
    }
    ns[current] += ns_between(charged_until, now);
}

/* Over a turn of length L, the wait of an arriving event falls evenly from L to 0. So the turn
 * fills every bucket below its own, and its own up to L. */
void meter_read_lag(const struct meter *meter, uint64_t now, uint64_t ns[HISTOGRAM_BUCKETS])
{
    unsigned first = histogram_bucket(NS_PER_US);
    uint64_t longer = 0;
    memset(ns, 0, first * sizeof *ns);
    for (unsigned bucket = HISTOGRAM_BUCKETS - 1; bucket >= first; bucket--) {
        uint64_t width = histogram_floor(bucket + 1) - histogram_floor(bucket);
        ns[bucket] = longer * width + atomic_load(&meter->turns[bucket].excess);
        longer += atomic_load(&meter->turns[bucket].count);
    }
    uint64_t since = counter_get(&meter->busy_since);
    uint64_t so_far = since ? ns_between(since, now) : 0;
    uint64_t lagging = 0;
    for (unsigned bucket = first; bucket < HISTOGRAM_BUCKETS; bucket++) {
        ns[bucket] += ns_between(histogram_floor(bucket), so_far) -
                      ns_between(histogram_floor(bucket + 1), so_far);
        lagging += ns[bucket];
    }
    ns[0] = ns_between(meter->born_at + lagging, now);
}

const struct operation_figures *meter_operation(const struct meter *meter, size_t index)
{
    if (index == 0)
        return &meter->other_operations;
    return index <= meter->operation_count ? meter->operations[index - 1] : NULL;
}

const void *meter_find_figures(const struct meter *meter, const struct figure_table *table)
{
    for (const struct figure_block *block = meter->blocks; block; block = block->next)
        if (block->table == table)
            return block->figures;
    return NULL;
}

int meter_watch(struct meter *meter)
{
    struct stall_watch *watch = &meter->stalls;
    if (atomic_exchange(&watch->watched, true))
        return -EBUSY;
    if (watch->wake_fd < 0)
        watch->wake_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (watch->wake_fd >= 0)
        return watch->wake_fd;
    watch->watched = false;
    return -errno;
}

void meter_unwatch(struct meter *meter)
{
    meter->stalls.watched = false;
}

bool meter_take_stall(struct meter *meter, struct stall *stall)
{
    struct stall_watch *watch = &meter->stalls;
    uint64_t number = atomic_load(&watch->taken);
    if (number == atomic_load(&watch->queued))
        return false;
    *stall = watch->queue[number % STALL_QUEUE_LENGTH];
    atomic_store(&watch->taken, number + 1);
    return true;
}

void meter_read_delayed(const struct meter *meter, const struct stall *stall, uint64_t *delayed)
{
    uint64_t count = atomic_load(&meter->stalls.delayed[stall->number % STALL_QUEUE_LENGTH]);
    if (atomic_load(&meter->stalls.queued) < stall->number + STALL_QUEUE_LENGTH)
        *delayed = count;
}

void meter_name_delayed(const struct meter *meter, struct stall *stall)
{
    const struct stall_watch *watch = &meter->stalls;
    size_t slot = stall->number % STALL_QUEUE_LENGTH;
    if (stall->request.length || atomic_load(&watch->delayed[slot]) == 0)
        return;
    struct request_text text = request_text_read(&watch->first_delayed[slot]);
    if (atomic_load(&watch->queued) < stall->number + STALL_QUEUE_LENGTH)
        stall->request = text;
}

struct request_text meter_running_request(const struct meter *meter)
{
    bool serving = meter_running(meter) && meter->turn.serving;
    return serving ? request_text_read(&meter->turn.request) : (struct request_text){0};
}
