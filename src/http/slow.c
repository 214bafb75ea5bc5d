/* A note divides the time that a request has waited since its last note among the kinds of wait,
 * and adds it to the current page. Time that a large response needs in any case is set apart as
 * transfer, so that a download is slow only when it hardly moves.
 *
 * There are two pages. The loop marks the current one as busy while it writes, and the collector
 * swaps them only when it is not. */
#include "http/slow.h"

#include "base/bounds.h"
#include "loop/meter/read.h"

enum {
    KIB = 1024,
    /* The server is expected to supply a response at 10 MB/s or more... */
    SERVER_NS_PER_KIB = 100 * 1000,
    /* ...and a client is stuck under 32 KB/s, and crawls under 250 KB/s. */
    STUCK_MS_PER_KIB = 32,
    CRAWLING_MS_PER_KIB = 4,
    /* A client that limits its rate, or a video player, takes megabytes and then pauses. */
    CREDIT_MAX_MS = 60000,
    /* A client's kernel may take this much though nothing is ever read. */
    UNREAD_KIB = 256,
};

enum { STATE_PAGE = 1, STATE_BUSY = 2 };

struct slow_recorder {
    _Atomic unsigned state;
    uint64_t random;
    struct slow_page pages[2];
};

static const struct figure_table recorder_table = {.size = sizeof(struct slow_recorder)};

struct slow_recorder *slow_recorder_of(struct meter *meter)
{
    return meter_figures(meter, &recorder_table);
}

/* The part of `total` that has not been counted, which it then is. */
static uint64_t take_new(uint32_t *counted_ms, uint64_t total)
{
    uint64_t fresh = ns_between(*counted_ms * NS_PER_MS, total);
    *counted_ms += (uint32_t)(fresh / NS_PER_MS);
    return fresh;
}

/* Each byte that the client takes earns it time, and waiting for it spends that time. Returns
 * whether it had enough. */
static bool spend_credit(uint16_t *credit_ms, uint64_t earned_ms, uint64_t waited_ms)
{
    uint64_t credit = *credit_ms + earned_ms;
    *credit_ms = (uint16_t)smaller(ns_between(waited_ms, credit), CREDIT_MAX_MS);
    return credit >= waited_ms;
}

/* The first look only sets the mark: the connection's earlier bytes may be other responses'. */
static enum slow_wait judge_client(const struct slow_request *request,
                                   struct slow_progress *progress, uint64_t waited_ms)
{
    if (request->status || !waited_ms)
        return progress->client_seen ? progress->client_pace : SLOW_TRANSFER;
    uint32_t acknowledged_kib = (uint32_t)(request->acknowledged / KIB);
    uint64_t taken_kib = (uint32_t)(acknowledged_kib - progress->acknowledged_kib);
    if (!progress->client_seen) {
        taken_kib =
            ns_between(UNREAD_KIB, smaller(request->acknowledged, request->body_sent) / KIB);
        waited_ms = 0;
    }
    progress->acknowledged_kib = acknowledged_kib;
    progress->client_seen = true;
    bool moves = spend_credit(&progress->stuck_credit_ms, taken_kib * STUCK_MS_PER_KIB, waited_ms);
    bool keeps_up =
        spend_credit(&progress->crawling_credit_ms, taken_kib * CRAWLING_MS_PER_KIB, waited_ms);
    progress->client_pace = keeps_up ? SLOW_TRANSFER : moves ? SLOW_CRAWLING : SLOW_CLIENT;
    return progress->client_pace;
}

/* Moves to transfer the time that the server may take to supply the bytes sent since the last
 * note. Nothing excuses a wait for the start of the response. */
static void allow_for_size(const struct slow_request *request, struct slow_progress *progress,
                           uint64_t waits[SLOW_WAIT_COUNT])
{
    uint32_t sent_kib = (uint32_t)(request->body_sent / KIB);
    uint64_t allowed = (uint64_t)(uint32_t)(sent_kib - progress->sent_kib) * SERVER_NS_PER_KIB;
    progress->sent_kib = sent_kib;
    uint64_t server_time =
        waits[SLOW_LOOP] + waits[SLOW_HANDSHAKE] + waits[SLOW_DISK] + waits[SLOW_HANDLER];
    uint64_t before = take_new(&progress->until_response_ms, request->until_response);
    allowed = smaller(allowed, ns_between(before, server_time));
    static const enum slow_wait excused[] = {SLOW_LOOP, SLOW_DISK};
    for (size_t i = 0; i < sizeof excused / sizeof *excused; i++) {
        uint64_t moved = smaller(allowed, waits[excused[i]]);
        waits[excused[i]] -= moved;
        waits[SLOW_TRANSFER] += moved;
        allowed -= moved;
    }
}

static void copy_text(char *out, size_t size, struct span text)
{
    *put_span(out, (struct span){text.data, smaller(text.length, size - 1)}) = '\0';
}

static void fill_example(struct slow_example *example, const struct slow_request *request,
                         uint64_t ns, bool is_first)
{
    example->stages = request->stages;
    example->ns = ns;
    example->noted_at = clock_read(CLOCK_MONOTONIC_COARSE);
    example->client = request->client ? *request->client : (struct peer){0};
    example->status = (uint16_t)request->status;
    example->is_first = is_first;
    struct span target = request->path;
    copy_text(example->path, sizeof example->path, span_cut(&target, '?'));
    copy_text(example->host, sizeof example->host, request->host);
    copy_text(example->mount, sizeof example->mount, span_of(request->mount));
}

/* Reservoir sampling: the nth note replaces an example with a chance of SLOW_EXAMPLES in n. */
static uint64_t choose_slot(struct slow_recorder *recorder, uint64_t earlier_notes)
{
    if (earlier_notes < SLOW_EXAMPLES)
        return earlier_notes;
    recorder->random = recorder->random * UINT64_C(6364136223846793005) + 1;
    return (recorder->random >> 32) * (earlier_notes + 1) >> 32;
}

static uint64_t whole_wait(const struct request_stages *stages, enum slow_wait wait)
{
    switch (wait) {
    case SLOW_LOOP:
        return stages->loop + stages->send;
    case SLOW_HANDSHAKE:
        return stages->handshake;
    case SLOW_DISK:
        return stages->pool + stages->disk;
    case SLOW_HANDLER:
        return stages->handler;
    default:
        return stages->client;
    }
}

void slow_note(struct slow_recorder *recorder, const struct slow_request *request,
               struct slow_progress *progress)
{
    const struct request_stages *stages = &request->stages;
    uint64_t pool = take_new(&progress->pool_ms, stages->pool);
    uint64_t client = take_new(&progress->client_ms, stages->client);
    uint64_t waits[SLOW_WAIT_COUNT] = {
        [SLOW_LOOP] = take_new(&progress->loop_ms, stages->loop + stages->send),
        [SLOW_HANDSHAKE] = take_new(&progress->handshake_ms, stages->handshake),
        /* An open wait is all the disk's, until its end shows how much was the pool's. */
        [SLOW_DISK] = take_new(&progress->disk_ms, stages->pool + stages->disk),
        [SLOW_HANDLER] = take_new(&progress->handler_ms, stages->handler),
    };
    waits[judge_client(request, progress, client / NS_PER_MS)] = client;
    allow_for_size(request, progress, waits);

    enum slow_wait most = SLOW_LOOP;
    for (enum slow_wait wait = 0; wait < SLOW_WAIT_COUNT; wait++)
        if (waits[wait] > waits[most])
            most = wait;
    unsigned bit = 1U << (most == SLOW_CRAWLING ? SLOW_CLIENT : most);
    bool is_first = !(progress->counted_as & bit);
    progress->counted_as |= bit;
    /* A long download's stages hold much that was excused. */
    bool is_under_way = progress->counted_as >= 1U << SLOW_CLIENT && most < SLOW_CLIENT;
    uint64_t longest = is_under_way ? waits[most] : whole_wait(stages, most);

    unsigned state = atomic_fetch_or(&recorder->state, STATE_BUSY);
    struct slow_page *page = &recorder->pages[state & STATE_PAGE];
    page->pool_ns += most == SLOW_DISK ? pool : 0;
    for (enum slow_wait wait = 0; wait < SLOW_WAIT_COUNT; wait++)
        page->totals[wait].ns += waits[wait];
    struct slow_totals *totals = &page->totals[most];
    if (longest >= totals->longest / 2)
        totals->last_at = clock_read(CLOCK_MONOTONIC_COARSE);
    if (longest >= totals->longest) {
        totals->longest = longest;
        fill_example(&page->slowest[most], request, waits[most], is_first);
    }
    totals->requests += is_first;
    uint64_t slot = choose_slot(recorder, totals->notes++);
    if (slot < SLOW_EXAMPLES)
        fill_example(&page->examples[most][slot], request, waits[most], is_first);
    atomic_store_explicit(&recorder->state, state, memory_order_release);
}

const struct slow_page *slow_collect(const struct meter *meter)
{
    struct slow_recorder *recorder = (void *)meter_find_figures(meter, &recorder_table);
    if (!recorder)
        return NULL;
    unsigned current = atomic_load(&recorder->state) & STATE_PAGE;
    struct slow_page *next = &recorder->pages[!current];
    memset(next, 0, offsetof(struct slow_page, slowest));
    if (!atomic_compare_exchange_strong(&recorder->state, &current, !current))
        return NULL;
    return &recorder->pages[current];
}
