#include "files/compress/store.h"

#include "base/bounds.h"
#include "base/clock.h"
#include "base/table.h"
#include "files/compress/work.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

enum {
    DEFAULT_MEMORY = 32 << 20,
    LEAST_MEMORY = 1 << 20,
    LARGE_FROM = 1 << 20, /* where a visitor would notice the usual effort */
    USES_FOR_GOOD = 3,
    USES_FOR_BEST = 1000,
    ALLOCATOR_OVERHEAD = 64,
};

/* Writes through a shared mapping need not change a file's times, so a body that was made from a
 * large file is compared with it again after this long. A small file's id covers its bytes. */
#define TRUST_TIME (30 * NS_PER_S)
#define FOR_EVER UINT64_MAX

enum record_state {
    RECORD_PENDING, /* a job will answer the subscribers */
    RECORD_READY,
    RECORD_IMPROVING, /* ready, and a job is queued to make its body smaller */
};

struct record {
    struct table_node node; /* its coding and id */
    XXH128_hash_t id;
    enum record_state state;
    enum effort effort;  /* the greatest that was tried on its body */
    struct shelf *shelf; /* NULL while pending */
    struct list place, subscribers;
    struct body *body;
    bool matches;
    uint64_t uses, source_size, digest, trusted_until;
};

/* Records, from the least to the most recently used. */
struct shelf {
    struct list records;
    size_t bytes;
};

struct answer_job {
    struct compress_job job;
    struct record *record;
    enum coding coding;
    bool verifies, settled, reads_file;
    struct input source, sibling;
};

/* It names its record by key, so that a long queue keeps nothing from being evicted. */
struct improve_job {
    struct compress_job job;
    XXH128_hash_t id;
    enum coding coding;
    enum effort effort;
};

static struct {
    pthread_mutex_t lock;
    size_t holders, memory;
    bool has_quota;
    struct table records;
    /* Apart, so that a crawler, which asks for each file once, evicts nothing that is in demand. */
    struct shelf used_once, used_again;
    struct compress_totals totals;
} store = {
    .lock = PTHREAD_MUTEX_INITIALIZER,
    .memory = DEFAULT_MEMORY,
    .used_once.records = {&store.used_once.records, &store.used_once.records},
    .used_again.records = {&store.used_again.records, &store.used_again.records},
};

static struct span id_bytes(const XXH128_hash_t *id)
{
    return (struct span){(const char *)id, sizeof *id};
}

static struct record *find(const XXH128_hash_t *id, enum coding coding)
{
    struct table_node *node = table_find(&store.records, &coding_names[coding], id_bytes(id));
    return node ? container_of(node, struct record, node) : NULL;
}

static size_t bytes_of(const struct record *record)
{
    return sizeof *record + ALLOCATOR_OVERHEAD + (record->body ? record->body->size : 0);
}

static void unshelve(struct record *record)
{
    if (record->shelf)
        record->shelf->bytes -= bytes_of(record);
    record->shelf = NULL;
    list_remove(&record->place);
}

static void shelve(struct record *record)
{
    unshelve(record);
    record->shelf = record->uses > 1 ? &store.used_again : &store.used_once;
    record->shelf->bytes += bytes_of(record);
    list_append(&record->shelf->records, &record->place);
}

static void forget(struct record *record)
{
    unshelve(record);
    table_remove(&store.records, &record->node);
    body_drop(record->body);
    free(record);
}

/* A quarter of the memory is kept for newcomers. `spared` may be NULL. */
static void trim(const struct record *spared)
{
    size_t limit = store.holders ? store.memory : 0;
    while (store.used_once.bytes + store.used_again.bytes > limit) {
        struct list *once = store.used_once.records.next;
        struct list *again = store.used_again.records.next;
        bool has_once = store.used_once.bytes > 0 && (!spared || once != &spared->place);
        bool has_again = store.used_again.bytes > 0 && (!spared || again != &spared->place);
        if (!has_once && !has_again)
            return;
        bool takes_once = has_once && (store.used_once.bytes > limit / 4 || !has_again);
        forget(container_of(takes_once ? once : again, struct record, place));
    }
}

static void replace_body(struct record *record, struct body *body)
{
    unshelve(record);
    body_drop(record->body);
    record->body = body;
    record->state = RECORD_READY;
}

static void free_job(struct compress_job *job)
{
    free(job);
}

static void improve(struct compress_job *job)
{
    const struct improve_job *own = container_of(job, struct improve_job, job);
    pthread_mutex_lock(&store.lock);
    struct record *record = find(&own->id, own->coding);
    struct body *quick =
        record && record->state == RECORD_IMPROVING ? body_hold(record->body) : NULL;
    pthread_mutex_unlock(&store.lock);
    if (!quick)
        return;

    struct body *better;
    int err = work_improve(job, quick, job->size, own->coding, own->effort, &better);

    pthread_mutex_lock(&store.lock);
    record = find(&own->id, own->coding);
    if (record && record->body == quick && record->state != RECORD_PENDING) {
        store.totals.better_forms += better != NULL;
        record->effort = err ? record->effort : own->effort;
        replace_body(record, body_hold(better ? better : quick));
        shelve(record);
    }
    pthread_mutex_unlock(&store.lock);
    body_drop(better);
    body_drop(quick);
}

/* Brotli's best effort works in steps of 0.1 s, which under a quota would freeze the workers. */
static enum effort greatest_effort(const struct record *record)
{
    bool has_room = store.memory >= DEFAULT_MEMORY && !store.has_quota;
    return has_room && record->source_size < LARGE_FROM ? EFFORT_BEST : EFFORT_GOOD;
}

/* A body gets more effort as its uses add up. */
static void count_uses(struct record *record, enum coding coding, uint64_t uses)
{
    record->uses += uses;
    enum effort earned = record->uses >= USES_FOR_BEST ? greatest_effort(record) : EFFORT_GOOD;
    if (record->state != RECORD_READY || !record->body || record->uses < USES_FOR_GOOD ||
        earned <= record->effort)
        return;
    uint64_t size = record->source_size;
    struct improve_job *own = queue_admits(WORK_BACKGROUND, size) ? malloc(sizeof *own) : NULL;
    if (!own)
        return;
    *own = (struct improve_job){
        {.name = "compress smaller",
         .queue = WORK_BACKGROUND,
         .size = size,
         .run = improve,
         .release = free_job},
        record->id,
        coding,
        earned,
    };
    if (queue_submit(&own->job) == 0)
        record->state = RECORD_IMPROVING;
    else
        free(own);
}

/* A quick body's uses are counted here, one by one, until they show demand. */
static struct answer answer_from(const struct record *record)
{
    bool counts_each = record->body && record->uses < USES_FOR_GOOD;
    return (struct answer){.known = true,
                           .matches = record->matches,
                           .may_keep = !counts_each && record->trusted_until > 0,
                           .may_improve = record->body && record->effort < greatest_effort(record),
                           .body = body_hold(record->body)};
}

/* Shelves the record or, after an error, forgets it. The subscribers are woken only once the lock
 * is free: a worker that pushed this thread off its CPU would otherwise wait for it. */
static void publish_and_unlock(struct record *record, int err)
{
    struct list told;
    list_move_all(&told, &record->subscribers);
    list_each (node, &told) {
        struct subscriber *subscriber = container_of(node, struct subscriber, node);
        bool is_news = subscriber->answer.is_news;
        subscriber->answer = err ? (struct answer){.may_keep = true} : answer_from(record);
        subscriber->answer.is_news = is_news;
        subscriber->is_told = true;
    }
    if (err) {
        forget(record);
    } else {
        shelve(record);
        trim(store.holders ? record : NULL);
    }
    pthread_mutex_unlock(&store.lock);
    for (struct list *node; (node = list_shift(&told));) {
        struct subscriber *subscriber = container_of(node, struct subscriber, node);
        task_post(subscriber->loop, &subscriber->task);
    }
}

/* Until it is published, nothing else touches a pending record's body, effort and digest. */
static int make_body(struct answer_job *own, struct body **body)
{
    struct record *record = own->record;
    if (record->body) {
        uint64_t digest = 0;
        int err = work_digest(&own->job, &own->source, &digest);
        if (err || digest == record->digest) {
            *body = err ? NULL : body_hold(record->body);
            return err;
        }
        input_rewind(&own->source);
    }
    record->effort = own->job.size < LARGE_FROM ? EFFORT_QUICK : EFFORT_LEAST;
    return work_compress(&own->job, &own->source, own->coding, record->effort, body,
                         &record->digest);
}

static void find_answer(struct compress_job *job)
{
    struct answer_job *own = container_of(job, struct answer_job, job);
    struct record *record = own->record;
    struct body *body = NULL;
    int err;
    if (queue_is_overdrawn(job))
        err = -EBUSY;
    else if (own->verifies)
        err = work_verify(job, &own->source, &own->sibling, own->coding, &record->matches);
    else
        err = make_body(own, &body);

    pthread_mutex_lock(&store.lock);
    store.totals.siblings_checked += own->verifies && !err;
    store.totals.quick_forms += body && body != record->body;
    replace_body(record, body);
    if (!own->settled)
        record->trusted_until = 0;
    else
        record->trusted_until = own->reads_file && body ? clock_now() + TRUST_TIME : FOR_EVER;
    publish_and_unlock(record, err);
}

static void free_answer_job(struct compress_job *job)
{
    struct answer_job *own = container_of(job, struct answer_job, job);
    input_close(&own->source);
    input_close(&own->sibling);
    free(own);
}

/* Of the origins that have to be read from their files: NULL and those in memory pass. */
static bool is_settled(const struct origin *origin)
{
    return !origin || origin->bytes || origin->version.stamp.settled;
}

static enum work_queue queue_for(const struct origin *origin)
{
    if (!origin || origin->bytes)
        return WORK_SMALL;
    bool huge = origin->version.stamp.size > COMPRESS_FILE_MAX;
    return huge || origin->medium == MEDIUM_REMOTE ? WORK_SLOW : WORK_LARGE;
}

static int start_answering(struct record *record, const struct question *question,
                           enum work_queue queue)
{
    struct answer_job *own = malloc(sizeof *own);
    if (!own)
        return -ENOMEM;
    *own = (struct answer_job){
        .job = {.name = question->sibling ? "verify sibling" : "compress",
                .queue = queue,
                .size = question->source->version.stamp.size,
                .run = find_answer,
                .release = free_answer_job},
        .record = record,
        .coding = question->coding,
        .verifies = question->sibling != NULL,
        .settled = is_settled(question->source) && is_settled(question->sibling),
        .reads_file = !question->source->bytes,
    };
    int err = input_open(&own->source, question->source);
    if (!err && question->sibling)
        err = input_open(&own->sibling, question->sibling);
    if (!err)
        err = queue_submit(&own->job);
    if (err)
        free_answer_job(&own->job);
    return err;
}

static struct record *record_new(const struct question *question)
{
    struct record *record = malloc(sizeof *record);
    if (!record)
        return NULL;
    *record =
        (struct record){.id = question->id, .source_size = question->source->version.stamp.size};
    record->node.scope = &coding_names[question->coding];
    record->node.name = id_bytes(&record->id);
    list_init(&record->place);
    list_init(&record->subscribers);
    table_insert(&store.records, &record->node);
    return record;
}

/* Slow clients can hold on to bodies that have been evicted. */
static bool has_memory(void)
{
    return bodies_bytes() <= store.memory + store.memory / 4;
}

enum store_result store_ask(const struct question *question, struct subscriber *subscriber)
{
    uint64_t size = question->source->version.stamp.size;
    enum work_queue queue = larger(queue_for(question->source), queue_for(question->sibling));
    enum store_result result = STORE_SUBSCRIBED;
    bool starts = false;

    pthread_mutex_lock(&store.lock);
    struct record *record = find(&question->id, question->coding);
    if (record && record->state == RECORD_PENDING) {
        record->uses++;
    } else if (record && clock_now() < record->trusted_until) {
        count_uses(record, question->coding, 1);
        shelve(record);
        subscriber->answer = answer_from(record);
        result = STORE_ANSWERED;
    } else if (!question->sibling && size > store.memory) {
        result = STORE_TOO_LARGE;
    } else if (!queue_admits(queue, size) || (!question->sibling && !has_memory()) ||
               (!record && !(record = record_new(question)))) {
        result = STORE_BUSY;
    } else {
        unshelve(record);
        record->state = RECORD_PENDING;
        record->uses++;
        starts = true;
    }
    if (result == STORE_SUBSCRIBED) {
        subscriber->answer = (struct answer){.is_news = starts};
        list_append(&record->subscribers, &subscriber->node);
    }
    pthread_mutex_unlock(&store.lock);

    int err = starts ? start_answering(record, question, queue) : 0;
    if (err) {
        pthread_mutex_lock(&store.lock);
        publish_and_unlock(record, err);
    }
    return result;
}

void store_count_uses(const XXH128_hash_t *id, enum coding coding, uint64_t uses)
{
    pthread_mutex_lock(&store.lock);
    struct record *record = find(id, coding);
    if (record)
        count_uses(record, coding, uses);
    pthread_mutex_unlock(&store.lock);
}

bool store_unsubscribe(struct subscriber *subscriber)
{
    pthread_mutex_lock(&store.lock);
    bool waits = !subscriber->is_told;
    if (waits)
        list_remove(&subscriber->node);
    pthread_mutex_unlock(&store.lock);
    return waits;
}

uint64_t store_seed(void)
{
    return store.records.seed;
}

void store_hold(void)
{
    pthread_mutex_lock(&store.lock);
    if (!store.records.buckets)
        table_init(&store.records);
    store.holders++;
    pthread_mutex_unlock(&store.lock);
}

void store_drop(void)
{
    pthread_mutex_lock(&store.lock);
    store.holders--;
    trim(NULL);
    pthread_mutex_unlock(&store.lock);
}

void compress_configure(const struct compress_limits *limits)
{
    queues_configure(limits);
    pthread_mutex_lock(&store.lock);
    store.memory = larger(limits->memory, LEAST_MEMORY);
    store.has_quota = limits->has_quota;
    trim(NULL);
    pthread_mutex_unlock(&store.lock);
}

struct compress_totals compress_totals(void)
{
    pthread_mutex_lock(&store.lock);
    struct compress_totals totals = store.totals;
    pthread_mutex_unlock(&store.lock);
    totals.cpu_ns = queues_cpu_ns();
    totals.held_bytes = bodies_bytes();
    return totals;
}
