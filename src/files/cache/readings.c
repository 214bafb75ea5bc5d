#include "files/cache/readings.h"

#include <errno.h>
#include <stdlib.h>

/* Past the limit, only small values are still read: there is at most one for each request. */
enum { READINGS_BYTES_MAX = 64 << 20, SMALL_VALUE_MAX = 64 << 10, TIDIED_AT_ONCE = 4 };

struct reading {
    struct table_node node; /* its site and name */
    struct list in_all;
    struct readings *readings;
    const struct reading_kind *kind;
    struct sites *sites;
    struct reading_value *value; /* the outcome of the last read is this, or else `error` */
    int error;
    uint64_t fresh_until;
    bool forgotten;

    ph_promise *pending; /* while a read is under way; the pool then has what follows */
    uint64_t began_at;
    struct disk_job_kind job_kind;
    struct disk_job job;
    struct reading_value *next_value;
    int next_error;
    uint64_t known_hash;
    char name[];
};

void readings_init(struct readings *readings, struct disk_queues *queues)
{
    readings->queues = queues;
    table_init(&readings->table);
    list_init(&readings->all);
    atomic_init(&readings->bytes, 0);
}

bool reading_charge(struct reading_value *value, size_t bytes)
{
    value->bytes += bytes;
    return atomic_fetch_add(&value->readings->bytes, bytes) + bytes <= READINGS_BYTES_MAX ||
           value->bytes <= SMALL_VALUE_MAX;
}

static void free_value(struct ref *ref)
{
    struct reading_value *value = container_of(ref, struct reading_value, ref);
    struct files_context *context = value->readings->queues->context;
    value->kind->clear(value);
    atomic_fetch_sub(&value->readings->bytes, value->bytes);
    free(value);
    ref_drop(&context->ref);
}

static void drop_value(struct reading_value *value)
{
    ref_drop(value ? &value->ref : NULL);
}

/* A reading that is under way stays until it is done, so that the sweep can see it hang. */
static void forget(struct reading *reading)
{
    reading->forgotten = true;
    if (reading->pending)
        return;
    table_remove(&reading->readings->table, &reading->node);
    list_remove(&reading->in_all);
    drop_value(reading->value);
    sites_drop(reading->sites);
    free(reading);
}

/* A value that a response holds is kept, so that the next read can share it if nothing changed. */
static bool is_unused(const struct reading *reading, uint64_t now)
{
    return !reading->pending && now >= reading->fresh_until + reading->kind->keep_time &&
           (!reading->value || reading->value->ref.count == 1);
}

static void work(struct disk_job *job)
{
    struct reading *reading = container_of(job, struct reading, job);
    reading->next_error = reading->kind->read(reading->next_value, reading->node.scope,
                                              reading->node.name, reading->known_hash);
}

static void done(struct disk_job *job)
{
    struct reading *reading = container_of(job, struct reading, job);
    reading->error = reading->next_error;
    reading->fresh_until = job->job.started_at + FRESH_TIME;
    if (!reading->error && reading->value && reading->next_value->hash == reading->known_hash) {
        drop_value(reading->next_value);
    } else {
        drop_value(reading->value);
        drop_value(reading->error ? reading->next_value : NULL);
        reading->value = reading->error ? NULL : reading->next_value;
    }
    ph_promise_resolve(reading->pending, NULL);
    ph_promise_release(reading->pending);
    reading->pending = NULL;
    if (reading->forgotten)
        forget(reading);
}

static int start(struct reading *reading, uint64_t lane)
{
    struct disk_queues *queues = reading->readings->queues;
    int err = disk_job_admit(queues, lane);
    if (err)
        return err;
    struct reading_value *value = calloc(1, reading->kind->value_size);
    if (!value)
        return -ENOMEM;
    *value = (struct reading_value){.ref = {1, free_value},
                                    .kind = reading->kind,
                                    .readings = reading->readings,
                                    .job = &reading->job};
    ref_hold(&queues->context->ref);
    reading->next_value = value;
    reading->known_hash = reading->value ? reading->value->hash : 0;
    reading->began_at = loop_now(queues->context->loop);
    err = ph_promise_new(queues->context->loop, reading->kind->name, &reading->pending);
    if (err || (err = disk_job_submit(queues, &reading->job, &reading->job_kind, lane))) {
        ph_promise_release(reading->pending);
        reading->pending = NULL;
        drop_value(value);
    }
    return err;
}

/* Each new reading looks at a few old ones, so that a crawler leaves no trail. */
static void tidy(struct readings *readings)
{
    uint64_t now = loop_now(readings->queues->context->loop);
    for (int i = 0; i < TIDIED_AT_ONCE && !list_empty(&readings->all); i++) {
        struct reading *oldest = container_of(list_shift(&readings->all), struct reading, in_all);
        list_append(&readings->all, &oldest->in_all);
        if (is_unused(oldest, now))
            forget(oldest);
    }
}

static struct reading *find_or_add(struct readings *readings, const struct reading_kind *kind,
                                   const struct site *site, struct span name)
{
    struct table_node *node = table_find(&readings->table, site, name);
    if (node)
        return container_of(node, struct reading, node);
    tidy(readings);
    struct reading *reading = malloc(sizeof *reading + name.length);
    if (!reading)
        return NULL;
    *reading = (struct reading){
        .node.scope = site, .readings = readings, .kind = kind, .sites = sites_hold(site->sites)};
    reading->job_kind = (struct disk_job_kind){kind->name, work, done};
    reading->node.name = span_between(reading->name, put_span(reading->name, name));
    table_insert(&readings->table, &reading->node);
    list_append(&readings->all, &reading->in_all);
    files_schedule_sweep(readings->queues->context, SWEEP_PERIOD_MS);
    return reading;
}

static bool hangs(const struct reading *reading, uint64_t now)
{
    return reading->pending && now > reading->began_at + DISK_TIMEOUT &&
           disk_job_is_stuck(&reading->job, now - DISK_TIMEOUT);
}

int reading_get(struct readings *readings, const struct reading_kind *kind, const struct site *site,
                struct span name, uint64_t lane, uint64_t asked_at, struct reading_result *result)
{
    *result = (struct reading_result){0};
    struct reading *reading = find_or_add(readings, kind, site, name);
    if (!reading)
        return -ENOMEM;
    if (asked_at < reading->fresh_until) {
        result->value = reading->value;
        return reading->error;
    }
    if (hangs(reading, loop_now(readings->queues->context->loop)))
        return -ETIMEDOUT;
    int err = reading->pending ? 0 : start(reading, lane);
    result->pending = reading->pending;
    return err;
}

bool readings_sweep(struct readings *readings, uint64_t now)
{
    list_each (node, &readings->all) {
        struct reading *reading = container_of(node, struct reading, in_all);
        if (hangs(reading, now))
            ph_promise_reject(reading->pending, -ETIMEDOUT);
        else if (is_unused(reading, now))
            forget(reading);
    }
    return !list_empty(&readings->all);
}

void readings_clear(struct readings *readings)
{
    list_each (node, &readings->all)
        forget(container_of(node, struct reading, in_all));
}
