/* A slow request's own stages say whether it waited for a disk, for its client or for the loop.
 * The first two name their cause. For the third, the question is what held the loop.
 *
 * So the loop's second is divided into stretches, each with a cause: the stalls one by one, and
 * the rest by the kernel's account of the thread. Requests keep arriving, and each waits for what
 * is left of the stretch that it meets. A stretch therefore adds to the waiting in proportion to
 * its length squared, and that is its weight when the slow time is shared out. What the loop was
 * not held long enough to explain stays `unknown`. */
#include "observe/why/blame.h"

#include "base/bounds.h"

#include <math.h>

/* A worker that wants a CPU for this share of the time has a queue. */
#define SATURATED 0.7
/* One that computes for this share of the time may have a queue now and then. */
#define LOADED 0.15
/* With this share of the CPU time that it wanted, a thread was sharing fairly, not starved. */
#define FAIR_SHARE 0.36
/* What a cause keeps of its time when it is only a symptom of another. */
#define SYMPTOM_KEEPS 0.15
/* Requests that one second's stall held up may end in the next. */
#define CARRIED_OVER 0.25
#define CALM_MEMORY_SECONDS 10
#define TROUBLING_WAIT (20 * NS_PER_MS)
/* A client waits this long before it sends a dropped SYN again. */
#define SYN_RETRY_US US_PER_S

/* One call of blame_second. */
struct inquiry {
    struct blame *blame;
    const struct worker_second *second;
    const struct outside *outside;
    struct sample *sample;
    struct findings *findings;

    bool saturated, own_work; /* the latter if the worker's load, not its neighbours, is to blame */
    enum why_cause work;      /* which load */
    double stalled[CAUSE_COUNT], stalled_for[WHY_DOWN];
    double longest_stall, held, weights[WHY_DOWN];
};

void blame_note_stall(struct blame *blame, const struct stall *stall, uint64_t fresh)
{
    if (blame->stall_count < BLAMED_STALLS_MAX)
        blame->stalls[blame->stall_count++] = (struct blamed_stall){*stall, fresh};
}

static double rest_of(double whole, double part)
{
    return fmax(whole - part, 0);
}

static void add_slow_time(struct sample *sample, enum why_cause cause, double ns)
{
    sample->values[COL_SLOW_TIME + cause] += (uint64_t)(ns / NS_PER_US);
}

static int64_t wall_ms(const struct inquiry *inquiry, uint64_t instant)
{
    return (int64_t)(instant / NS_PER_MS) + inquiry->second->wall_offset_ms;
}

static void note_wait(struct inquiry *inquiry, enum waited_for kind, uint64_t ns, uint64_t began,
                      uint64_t ended)
{
    uint64_t *longest = &inquiry->sample->values[COL_LONGEST + kind];
    *longest = larger(*longest, ns / NS_PER_US);
    if (ns < TROUBLING_WAIT)
        return;
    struct interval *trouble = &inquiry->findings->trouble[kind];
    int64_t since = wall_ms(inquiry, began);
    trouble->since = trouble->until ? earlier(trouble->since, since) : since;
    trouble->until = later(trouble->until, wall_ms(inquiry, ended));
}

/* Was it the worker's own load that kept it from its requests, or its neighbours on the CPU? */
static void judge_load(struct inquiry *inquiry)
{
    const struct worker_second *second = inquiry->second;
    const struct blame *blame = inquiry->blame;
    double length = (double)second->length;
    double cpu = (double)second->cpu;
    double wanted = cpu + (double)larger(second->run_queue, inquiry->outside->throttled);
    inquiry->saturated = fmax(wanted, (double)second->busy) >= SATURATED * length;

    double got = cpu / fmax(wanted, 1);
    bool lost_cpu = cpu / length < 0.75 * blame->calm.cpu_share;
    /* Neighbours that were there before are not what has changed. */
    bool surged = blame->calm.is_known && cpu / length > 2 * blame->calm.cpu_share &&
                  got >= fmin(FAIR_SHARE, blame->calm.got) / 2;
    inquiry->own_work = (inquiry->saturated || cpu >= LOADED * length) &&
                        (surged || (got >= FAIR_SHARE && !lost_cpu));
    inquiry->work = second->handshake_work > second->busy / 3 ? WHY_HANDSHAKES : WHY_OVERLOAD;
}

static bool is_named(const struct stall *stall, const char *name)
{
    return span_starts_with(span_of(stall->callback), span_of(name));
}

/* A turn that is long because it served many connections, and not because of one callback. */
static bool is_serving(const struct stall *stall)
{
    if (is_named(stall, OUTPUT_CALLBACK) || is_named(stall, HANDSHAKE_CALLBACK) ||
        is_named(stall, STALL_IN_WAIT))
        return true;
    return (stall->phase == PH_PHASE_POLL || stall->phase == PH_PHASE_CLOSE) &&
           stall->cause_ns[CAUSE_CPU] < stall->callbacks * LONG_CALLBACK &&
           stall->slowest_ns < stall->duration / 2;
}

static enum why_cause cause_of_stall(const struct inquiry *inquiry, const struct stall *stall)
{
    uint64_t cpu = stall->cause_ns[CAUSE_CPU];
    bool computes = !is_serving(stall) && (stall->cause == CAUSE_CPU || cpu >= 10 * LONG_CALLBACK);
    if (stall->cause == CAUSE_STOPPED)
        return WHY_STOPPED;
    if (stall->cause == CAUSE_THROTTLED ||
        (!computes && stall->cause_ns[CAUSE_THROTTLED] > stall->duration / 4) ||
        (stall->cause == CAUSE_DESCHEDULED &&
         inquiry->outside->throttled > inquiry->second->length / 2))
        return WHY_THROTTLED;
    if (stall->cause == CAUSE_BLOCKED) /* outside any callback, only a freeze holds a thread */
        return is_named(stall, STALL_IN_WAIT) ? WHY_STOPPED : WHY_BLOCKED;
    if (computes)
        return WHY_CALLBACK;
    if (stall->cause == CAUSE_DESCHEDULED && !inquiry->own_work)
        return WHY_DESCHEDULED;
    return is_named(stall, HANDSHAKE_CALLBACK) ? WHY_HANDSHAKES : inquiry->work;
}

/* The request that held the loop, and its client, get the time of those that waited for it. */
static void name_culprit(struct inquiry *inquiry, const struct stall *stall, uint64_t ns,
                         bool is_new)
{
    struct ranking *rankings = inquiry->findings->details.waits[FOR_LOOP].rankings;
    ranking_add(&rankings[OF_CALLBACKS], OF_CALLBACKS, stall->callback, 0, ns / NS_PER_US);
    if (stall->request_waited || !stall->request.length)
        return;
    struct span target = {stall->request.bytes, stall->request.length};
    span_cut(&target, ' ');
    char path[REQUEST_TEXT_MAX + 1];
    *put_span(path, span_cut(&target, '?')) = '\0';
    const struct slow_page *page = inquiry->second->page;
    uint64_t others = page ? page->totals[SLOW_LOOP].ns / inquiry->blame->stall_count : 0;
    uint64_t us = (ns + others) / NS_PER_US;
    ranking_add(&rankings[OF_CULPRITS], OF_CULPRITS, path, is_new, us);

    size_t count = page ? smaller(page->totals[SLOW_LOOP].notes, SLOW_EXAMPLES) : 0;
    for (size_t i = 0; count && i <= count; i++) {
        const struct slow_example *example =
            i ? &page->examples[SLOW_LOOP][i - 1] : &page->slowest[SLOW_LOOP];
        if (example->client.family && strcmp(example->path, path) == 0) {
            char client[INET6_ADDRSTRLEN];
            peer_format(&example->client, client);
            ranking_add(&rankings[OF_CLIENTS], OF_CLIENTS, client, 0, us);
            return;
        }
    }
}

static void weigh_stalls(struct inquiry *inquiry)
{
    inquiry->longest_stall = (double)inquiry->outside->frozen;
    for (size_t i = 0; i < inquiry->blame->stall_count; i++) {
        const struct blamed_stall *blamed = &inquiry->blame->stalls[i];
        const struct stall *stall = &blamed->stall;
        enum why_cause cause = cause_of_stall(inquiry, stall);
        double whole = (double)stall->duration;
        for (int part = 0; part < CAUSE_COUNT; part++)
            inquiry->stalled[part] += (double)stall->cause_ns[part] * (double)blamed->fresh / whole;
        inquiry->stalled_for[cause] += (double)blamed->fresh;
        inquiry->weights[cause] += whole * whole;
        inquiry->held += whole;
        inquiry->longest_stall = fmax(inquiry->longest_stall, whole);
        /* It counts as one slow request, so that it is found even if none came. */
        add_slow_time(inquiry->sample, cause, (double)blamed->fresh);
        note_wait(inquiry, FOR_LOOP, stall->duration, stall->start, stall->start + stall->duration);
        if (cause == WHY_CALLBACK || cause == WHY_BLOCKED)
            name_culprit(inquiry, stall, blamed->fresh, blamed->fresh == stall->duration);
    }
}

static void treat_as_symptom(double times[WHY_DOWN], enum why_cause symptom, enum why_cause cause)
{
    times[cause] += (1 - SYMPTOM_KEEPS) * times[symptom];
    times[symptom] *= SYMPTOM_KEEPS;
}

/* The kernel counts throttled time as waiting for a CPU or as sleep, and frozen time as sleep. */
static void divide_the_rest(const struct inquiry *inquiry, double times[WHY_DOWN])
{
    const struct worker_second *second = inquiry->second;
    const double *stalled_for = inquiry->stalled_for;
    double cpu = rest_of((double)second->cpu, inquiry->stalled[CAUSE_CPU]);
    double asleep = rest_of((double)second->busy, (double)(second->cpu + second->run_queue));
    times[WHY_THROTTLED] = rest_of((double)smaller(inquiry->outside->throttled, second->length),
                                   inquiry->stalled[CAUSE_THROTTLED]);
    times[WHY_STOPPED] = rest_of((double)inquiry->outside->frozen, stalled_for[WHY_STOPPED]);
    times[WHY_DESCHEDULED] =
        rest_of((double)second->run_queue,
                inquiry->stalled[CAUSE_DESCHEDULED] + (double)inquiry->outside->throttled);
    double in_long_callbacks = rest_of((double)second->long_callbacks,
                                       stalled_for[WHY_CALLBACK] + stalled_for[WHY_BLOCKED]);
    times[WHY_BLOCKED] =
        fmin(in_long_callbacks, rest_of(asleep, inquiry->stalled[CAUSE_BLOCKED] +
                                                    times[WHY_THROTTLED] + times[WHY_STOPPED]));
    /* Any callback looks long on a thread that seldom gets a CPU. */
    double computing = in_long_callbacks * (double)second->cpu / (double)larger(second->busy, 1);
    if (computing >= (double)(second->long_calls * LONG_CALLBACK) / 2)
        times[WHY_CALLBACK] = fmin(cpu, computing);
    /* Ordinary work keeps requests waiting only if there is a queue, or it comes in long turns. */
    double work = cpu - times[WHY_CALLBACK];
    times[inquiry->work] = inquiry->saturated ? work : fmin(work, (double)second->lagging);

    enum why_cause own = times[WHY_CALLBACK] > work ? WHY_CALLBACK : inquiry->work;
    if (inquiry->own_work || own == WHY_CALLBACK)
        treat_as_symptom(times, WHY_DESCHEDULED, own);
    else if (times[WHY_DESCHEDULED] > work)
        treat_as_symptom(times, inquiry->work, WHY_DESCHEDULED);
    if (times[WHY_THROTTLED] > work / 4)
        treat_as_symptom(times, inquiry->work, WHY_THROTTLED);
}

static void weigh_the_rest(struct inquiry *inquiry)
{
    const struct worker_second *second = inquiry->second;
    double times[WHY_DOWN] = {0};
    divide_the_rest(inquiry, times);
    /* These stretches are short, unless a queue joins them up: then requests show how long. */
    double stretch =
        (double)(inquiry->saturated ? larger(second->mean_loop_wait, NS_PER_MS) : LONG_CALLBACK);
    for (int cause = 0; cause < WHY_DOWN; cause++) {
        inquiry->weights[cause] += times[cause] * (cause == WHY_STOPPED ? times[cause] : stretch);
        inquiry->held += times[cause];
    }
    double in_callbacks = times[WHY_CALLBACK] + times[WHY_BLOCKED];
    if (second->long_callback && in_callbacks > 0)
        ranking_add(&inquiry->findings->details.waits[FOR_LOOP].rankings[OF_CALLBACKS],
                    OF_CALLBACKS, second->long_callback, 0, (uint64_t)in_callbacks / NS_PER_US);
}

static struct slow_record record_of(const struct inquiry *inquiry,
                                    const struct slow_example *example, enum waited_for kind)
{
    const struct request_stages *stages = &example->stages;
    const uint64_t ns[STAGE_COUNT] = {stages->handshake, stages->loop, stages->pool,  stages->disk,
                                      stages->handler,   stages->send, stages->client};
    struct slow_record record = {.status = example->status, .waited_for = kind};
    for (int stage = 0; stage < STAGE_COUNT; stage++)
        record.us += record.stage_us[stage] = ns[stage] / NS_PER_US;
    record.arrived = wall_ms(inquiry, ns_between(record.us * NS_PER_US, example->noted_at));
    detail_text(record.path, example->path);
    detail_text(record.host, example->host);
    detail_text(record.mount, example->mount);
    if (example->client.family)
        peer_format(&example->client, record.client);
    return record;
}

/* Counts the requests of one wait under `kind`. Each example stands for its share of them. */
static void count_requests(struct inquiry *inquiry, enum slow_wait wait, enum waited_for kind)
{
    const struct slow_page *page = inquiry->second->page;
    const struct slow_totals *totals = &page->totals[wait];
    if (!totals->notes)
        return;
    struct wait_details *details = &inquiry->findings->details.waits[kind];
    struct slow_record record = record_of(inquiry, &page->slowest[wait], kind);
    slowest_add(&details->slowest, &record);
    inquiry->sample->values[COL_SLOW_REQUESTS + kind] += totals->requests;
    note_wait(inquiry, kind, totals->longest,
              ns_between(totals->longest, page->slowest[wait].noted_at), totals->last_at);

    const struct slow_example *examples = page->examples[wait];
    size_t count = smaller(totals->notes, SLOW_EXAMPLES);
    size_t firsts = 0;
    for (size_t i = 0; i < count; i++)
        firsts += examples[i].is_first;
    for (const struct slow_example *example = examples; example < examples + count; example++) {
        double requests = example->is_first ? (double)totals->requests / (double)firsts : 0;
        uint64_t us = example->ns / NS_PER_US * totals->notes / count;
        record = record_of(inquiry, example, kind);
        slowest_add(&details->slowest, &record);
        ranking_add(&details->rankings[OF_PATHS], OF_PATHS, record.path, requests, us);
        ranking_add(&details->rankings[OF_CLIENTS], OF_CLIENTS, record.client, requests, us);
        if (kind == FOR_DISK)
            ranking_add(&details->rankings[OF_MOUNTS], OF_MOUNTS, record.mount, requests, us);
    }
}

/* What starves the loop of CPU time starves its pool too, and a stalled loop does not hear that a
 * job is done. Either way the disk only seems slow. */
static bool disk_only_seems_slow(const struct inquiry *inquiry, const double shares[WHY_DOWN])
{
    double disk_wait = (double)inquiry->second->page->totals[SLOW_DISK].longest;
    double stall = fmax(inquiry->longest_stall, inquiry->blame->last_longest_stall);
    double loop_wait = fmax((double)inquiry->second->page->totals[SLOW_LOOP].longest, stall);
    bool starved = shares[WHY_STOPPED] + shares[WHY_THROTTLED] + shares[WHY_DESCHEDULED] > 0.5 ||
                   (inquiry->saturated && inquiry->second->run_queue > 2 * inquiry->second->cpu);
    return disk_wait < (starved ? 2 * loop_wait : 1.25 * stall);
}

static void share_out(struct inquiry *inquiry)
{
    const struct blame *blame = inquiry->blame;
    const struct slow_page *page = inquiry->second->page;
    const struct slow_totals *totals = page->totals;
    double shares[WHY_DOWN];
    double sum = 0;
    for (int cause = 0; cause < WHY_DOWN; cause++)
        sum += shares[cause] = inquiry->weights[cause] + CARRIED_OVER * blame->last_weights[cause];
    for (int cause = 0; cause < WHY_DOWN && sum > 0; cause++)
        shares[cause] /= sum;

    double waited = (double)totals[SLOW_LOOP].ns;
    double explained = sum > 0 ? waited : 0;
    bool had_backlog = inquiry->saturated || blame->was_saturated;
    if (!had_backlog)
        explained = fmin(explained, (double)larger(totals[SLOW_LOOP].notes, 1) *
                                        (inquiry->held + blame->last_held));
    bool queued = inquiry->outside->connections_queued || blame->had_queue;
    add_slow_time(inquiry->sample, queued ? WHY_ACCEPT_QUEUE : WHY_UNKNOWN, waited - explained);
    count_requests(inquiry, SLOW_LOOP, FOR_LOOP);

    /* On a free loop, a handshake's time is the network's and the client's. */
    if (had_backlog || blame->stall_count ||
        inquiry->second->handshake_work > inquiry->second->length / 4) {
        explained += (double)totals[SLOW_HANDSHAKE].ns;
        count_requests(inquiry, SLOW_HANDSHAKE, FOR_LOOP);
    }
    if (disk_only_seems_slow(inquiry, shares)) {
        explained += (double)totals[SLOW_DISK].ns;
        count_requests(inquiry, SLOW_DISK, FOR_LOOP);
    } else {
        add_slow_time(inquiry->sample, WHY_DISK, (double)totals[SLOW_DISK].ns);
        inquiry->sample->values[COL_SLOW_POOL] += page->pool_ns / NS_PER_US;
        count_requests(inquiry, SLOW_DISK, FOR_DISK);
    }
    for (int cause = 0; cause < WHY_DOWN; cause++)
        add_slow_time(inquiry->sample, cause, explained * shares[cause]);

    add_slow_time(inquiry->sample, WHY_UNKNOWN, (double)totals[SLOW_HANDLER].ns);
    count_requests(inquiry, SLOW_HANDLER, FOR_HANDLER);
    add_slow_time(inquiry->sample, WHY_SLOW_CLIENTS, (double)totals[SLOW_CLIENT].ns);
    count_requests(inquiry, SLOW_CLIENT, FOR_CLIENT);
    count_requests(inquiry, SLOW_CRAWLING, FOR_CRAWLING);
    inquiry->sample->values[COL_CRAWLING] += totals[SLOW_CRAWLING].ns / NS_PER_US;
}

static void remember(const struct inquiry *inquiry)
{
    struct blame *blame = inquiry->blame;
    const struct worker_second *second = inquiry->second;
    uint64_t slow = inquiry->sample->values[COL_SLOW_REQUESTS + FOR_LOOP];
    bool is_light = !inquiry->saturated && (double)second->cpu < LOADED * (double)second->length;
    if (second->requests > 20 * slow || (second->requests && is_light)) {
        double pull = blame->calm.is_known ? 1.0 / CALM_MEMORY_SECONDS : 1;
        double cpu = (double)second->cpu;
        blame->calm.cpu_share += pull * (cpu / (double)second->length - blame->calm.cpu_share);
        blame->calm.got +=
            pull * (cpu / fmax(cpu + (double)second->run_queue, 1) - blame->calm.got);
        blame->calm.is_known = true;
    }
    memcpy(blame->last_weights, inquiry->weights, sizeof blame->last_weights);
    blame->last_longest_stall = inquiry->longest_stall;
    blame->last_held = inquiry->held;
    blame->was_saturated = inquiry->saturated;
    blame->had_queue = inquiry->outside->connections_queued;
    blame->stall_count = 0;
}

void blame_second(struct blame *blame, const struct worker_second *second,
                  const struct outside *outside, struct sample *sample, struct findings *findings)
{
    struct inquiry inquiry = {.blame = blame,
                              .second = second,
                              .outside = outside,
                              .sample = sample,
                              .findings = findings};
    judge_load(&inquiry);
    weigh_stalls(&inquiry);
    weigh_the_rest(&inquiry);
    if (second->page)
        share_out(&inquiry);
    remember(&inquiry);
}

void blame_process(const struct outside *outside, struct sample *total)
{
    uint64_t *values = total->values;
    uint64_t frozen_us = outside->frozen / NS_PER_US;
    values[COL_SLOW_TIME + WHY_STOPPED] = larger(values[COL_SLOW_TIME + WHY_STOPPED], frozen_us);
    values[COL_LONGEST + FOR_LOOP] = larger(values[COL_LONGEST + FOR_LOOP], frozen_us);
    values[COL_SLOW_TIME + WHY_ACCEPT_QUEUE] += values[COL_LISTEN_DROPS] * SYN_RETRY_US;
}
