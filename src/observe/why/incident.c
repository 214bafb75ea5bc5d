/* A second is troubled if some request waited long, or many waited somewhat. Troubled seconds that
 * lie close together are one incident, once they amount to more than the hiccups of any machine.
 *
 * A slow disk, handler or client can be a fact of life, so those count only well above their usual
 * level. A loop that keeps requests waiting is never taken as usual. */
#include "observe/why/incident.h"

#include "base/bounds.h"
#include "observe/why/explain.h"

#include <stdio.h>

enum {
    /* What troubles a second. */
    LONG_WAIT_MS = 100,
    NOTICEABLE_WAIT_MS = 25, /* on average, for 1% of the requests */
    MANY_SLOW_PERCENT = 15,  /* however little each waited */
    NEVER_USUAL_MS = 1000,
    TIMES_USUAL = 3,

    /* What makes it an incident. */
    VERY_LONG_WAIT_MS = 250,
    LASTING_MS = 2500,
    CALM_AGAIN_MS = 5000,
    BACKDATING_MAX_MS = 2000,

    USUAL_MEMORY_SECONDS = 3600,
    NEW_SERVER_SECONDS = 600,
    NEW_SERVER_MEMORY_SECONDS = 180,
};

static uint64_t slow_time(const struct sample *sample, enum waited_for kind)
{
    const uint64_t *by_cause = &sample->values[COL_SLOW_TIME];
    bool has_handlers = sample->values[COL_LONGEST + FOR_HANDLER] > 0;
    uint64_t loop = has_handlers ? 0 : by_cause[WHY_UNKNOWN];
    switch (kind) {
    case FOR_DISK:
        return by_cause[WHY_DISK];
    case FOR_HANDLER:
        return has_handlers ? by_cause[WHY_UNKNOWN] : 0;
    case FOR_CLIENT:
        return by_cause[WHY_SLOW_CLIENTS];
    default:
        for (int cause = 0; cause <= WHY_ACCEPT_QUEUE; cause++)
            loop += by_cause[cause];
        return loop;
    }
}

/* As a rate: 1 is one request waiting all the time. */
static double per_second(const struct sample *sample, uint64_t us)
{
    return (double)us / US_PER_MS / (double)later(sample->until - sample->since, MS_PER_S / 2);
}

static double slow_share(const struct sample *sample, enum waited_for kind)
{
    uint64_t count = sample->values[COL_SLOW_REQUESTS + kind];
    return (double)count / (double)larger(larger(sample->values[COL_REQUESTS], count), 1);
}

static bool server_is_slow(const struct detector *detector, const struct sample *sample,
                           enum waited_for kind)
{
    uint64_t time = slow_time(sample, kind);
    uint64_t count = sample->values[COL_SLOW_REQUESTS + kind];
    uint64_t longest_ms = sample->values[COL_LONGEST + kind] / US_PER_MS;
    uint64_t requests = sample->values[COL_REQUESTS];
    if (kind == FOR_LOOP && sample->values[COL_LISTEN_DROPS])
        return true;
    if (kind != FOR_LOOP && per_second(sample, time) <= TIMES_USUAL * detector->usual.waits[kind] &&
        (kind == FOR_HANDLER || longest_ms < NEVER_USUAL_MS))
        return false;
    const uint64_t *by_cause = &sample->values[COL_SLOW_TIME];
    bool stalled = kind == FOR_LOOP && sample->values[COL_STALLS] &&
                   by_cause[WHY_CALLBACK] + by_cause[WHY_BLOCKED] > time / 2;
    bool noticeable =
        count > 0 && count * 100 >= requests && time / count >= NOTICEABLE_WAIT_MS * US_PER_MS;
    bool many =
        count >= 5 && slow_share(sample, kind) * 100 >= MANY_SLOW_PERCENT &&
        detector->usual.seconds >= RECENT_SECONDS - 1 &&
        (kind != FOR_LOOP || slow_share(sample, kind) > TIMES_USUAL * detector->usual.slow_share);
    return longest_ms >= LONG_WAIT_MS || stalled || noticeable || many;
}

/* One client that does not read is nothing new on any server. Nor are a few, if they have been
 * there from the start. Those that crawl count only if there are suddenly many more. */
static bool clients_are_slow(const struct detector *detector, const struct sample *sample)
{
    double stuck = per_second(sample, slow_time(sample, FOR_CLIENT));
    double crawling = per_second(sample, sample->values[COL_CRAWLING]);
    if (stuck > (detector->usual.seconds > RECENT_SECONDS ? 1.6 : 3.2) &&
        stuck > TIMES_USUAL * detector->usual.waits[FOR_CLIENT])
        return true;
    return detector->usual.seconds > RECENT_SECONDS + 1 && crawling + stuck > 2.5 &&
           crawling + stuck > (TIMES_USUAL + 1) * detector->usual.crawling;
}

/* Counts the clients that crawl with those that are stuck, and with the last second's newcomers. */
static void gather_clients(struct detector *detector, struct sample *sample,
                           struct findings *findings, bool are_trouble)
{
    uint64_t *values = sample->values;
    struct wait_details *details = &findings->details.waits[FOR_CLIENT];
    wait_details_add(details, &findings->details.waits[FOR_CRAWLING]);
    wait_details_clear(&findings->details.waits[FOR_CRAWLING]);
    uint64_t count =
        values[COL_SLOW_REQUESTS + FOR_CLIENT] + values[COL_SLOW_REQUESTS + FOR_CRAWLING];
    if (are_trouble) {
        wait_details_add(details, &detector->new_client_details);
        values[COL_SLOW_TIME + WHY_SLOW_CLIENTS] += values[COL_CRAWLING];
        values[COL_SLOW_REQUESTS + FOR_CLIENT] = count + detector->new_clients;
        values[COL_LONGEST + FOR_CLIENT] =
            larger(values[COL_LONGEST + FOR_CLIENT], values[COL_LONGEST + FOR_CRAWLING]);
    }
    wait_details_clear(&detector->new_client_details);
    detector->new_clients = are_trouble ? 0 : count;
    if (detector->new_clients)
        wait_details_add(&detector->new_client_details, details);
}

/* Trouble becomes usual only very slowly. On a new server, though, clients that are stuck have
 * probably always been. */
static void learn(struct detector *detector, const struct sample *sample,
                  const bool troubled[FOR_COUNT])
{
    if (!sample->values[COL_REQUESTS] && !sample->values[COL_CRAWLING] &&
        !slow_time(sample, FOR_CLIENT))
        return;
    uint64_t seen = smaller(++detector->usual.seconds, USUAL_MEMORY_SECONDS);
    bool is_hasty = troubled[FOR_CLIENT] && seen < NEW_SERVER_SECONDS;
    uint64_t client_memory = is_hasty ? NEW_SERVER_MEMORY_SECONDS : USUAL_MEMORY_SECONDS;
    detector->usual.until = sample->until;
    for (enum waited_for kind = FOR_DISK; kind <= FOR_CLIENT; kind++) {
        uint64_t memory = kind == FOR_CLIENT ? client_memory : USUAL_MEMORY_SECONDS;
        detector->usual.waits[kind] +=
            (per_second(sample, slow_time(sample, kind)) - detector->usual.waits[kind]) /
            (double)(troubled[kind] ? memory : seen);
    }

    if (!troubled[FOR_LOOP])
        detector->usual.slow_share +=
            (slow_share(sample, FOR_LOOP) - detector->usual.slow_share) / (double)seen;

    double *oldest = &detector->recent_crawling[detector->usual.seconds % RECENT_SECONDS];
    double *most = &detector->usual.crawling;
    double now = per_second(sample, sample->values[COL_CRAWLING] + slow_time(sample, FOR_CLIENT));
    if (*oldest > *most && !troubled[FOR_CLIENT])
        *most = *oldest;
    else
        *most += (now - *most) / (double)client_memory;
    *oldest = troubled[FOR_CLIENT] ? *most : now;
}

/* Or it would be ranked among the causes of any incident that happened meanwhile. */
static void take_out_usual(struct sample *sample, struct findings *findings, enum waited_for kind,
                           enum why_cause cause)
{
    sample->values[COL_SLOW_TIME + cause] = 0;
    sample->values[COL_SLOW_REQUESTS + kind] = 0;
    sample->values[COL_LONGEST + kind] = 0;
    wait_details_clear(&findings->details.waits[kind]);
}

static bool amounts_to_incident(const struct detector *detector)
{
    const struct sample *sum = &detector->sum;
    const uint64_t *by_cause = &sum->values[COL_SLOW_TIME];
    uint64_t longest = 0;
    for (int kind = 0; kind < FOR_CLIENT; kind++)
        longest = larger(longest, sum->values[COL_LONGEST + kind]);
    uint64_t longest_ms = longest / US_PER_MS;
    uint64_t count = sample_slow_requests(sum);
    uint64_t time = total_slow_time(sum);

    bool is_steady = 3 * detector->troubled_ms >= 2 * (sum->until - sum->since);
    bool is_hiccup = main_cause(sum) == WHY_DESCHEDULED || main_cause(sum) == WHY_UNKNOWN ||
                     (longest_ms < LONG_WAIT_MS && !sum->values[COL_STALLS]);
    if (detector->troubled_ms >= LASTING_MS && (is_steady || !is_hiccup) &&
        (count >= 3 || sum->values[COL_STALLS] >= 3))
        return true;
    if (sum->values[COL_LISTEN_DROPS] > 1 || by_cause[WHY_SLOW_CLIENTS] >= 3 * US_PER_S ||
        longest_ms >= NEVER_USUAL_MS)
        return true;
    switch (main_cause(sum)) {
    case WHY_CALLBACK:
    case WHY_BLOCKED:
        return longest_ms >= LONG_WAIT_MS * 4 / 5;
    case WHY_DESCHEDULED:
    case WHY_UNKNOWN:
        return longest_ms >= 2 * VERY_LONG_WAIT_MS;
    case WHY_STOPPED:
        return longest_ms >= 2 * LONG_WAIT_MS;
    default:
        return longest_ms >= VERY_LONG_WAIT_MS ||
               (longest_ms >= LONG_WAIT_MS && time >= US_PER_S) || time >= 10 * US_PER_S;
    }
}

static void extend(struct detector *detector, const struct sample *sample, struct interval trouble)
{
    if (!trouble.until)
        trouble = (struct interval){sample->since, sample->until};
    trouble.since = later(trouble.since, sample->since - BACKDATING_MAX_MS);
    trouble.until = later(earlier(trouble.until, sample->until), sample->since + 1);
    struct interval *period = &detector->period;
    if (!period->until)
        detector->id = sample->until;
    period->since = period->until ? earlier(period->since, trouble.since) : trouble.since;
    period->until = later(period->until, trouble.until);
    period->since = earlier(period->since, period->until - 1);
}

static void describe(const struct detector *detector, struct incident *incident)
{
    const struct sample *sum = &detector->sum;
    *incident = (struct incident){.id = detector->id,
                                  .period = detector->period,
                                  .ongoing = true,
                                  .cause = main_cause(sum),
                                  .slow_us = total_slow_time(sum),
                                  .p99_us = sample_latency(sum, 0.99),
                                  .slow_requests = requests_of_causes(sum)};
    struct buffer text = {0};
    explain_summary(incident->cause, sum, &text);
    snprintf(incident->summary, sizeof incident->summary, "%s", text.failed ? "" : text.data);
    buffer_free(&text);
}

static bool end_trouble(struct detector *detector, struct incident *incident)
{
    bool was_incident = detector->is_incident;
    if (was_incident) {
        describe(detector, incident);
        incident->ongoing = false;
        detector->ended[incident->cause]++;
    }
    detector->period = (struct interval){0};
    detector->sum = (struct sample){0};
    detector->troubled_ms = 0;
    detector->is_incident = false;
    return was_incident;
}

bool detector_add(struct detector *detector, struct sample *sample, struct findings *findings,
                  struct incident *incident)
{
    bool clock_was_set = sample->since != detector->last_until;
    bool was_cut_off = clock_was_set && end_trouble(detector, incident);
    detector->last_until = sample->until;
    bool troubled[FOR_COUNT] = {0};
    bool any = false;
    for (enum waited_for kind = 0; kind <= FOR_CLIENT; kind++) {
        troubled[kind] = kind == FOR_CLIENT ? clients_are_slow(detector, sample)
                                            : server_is_slow(detector, sample, kind);
        any |= troubled[kind];
        if (troubled[kind])
            extend(detector, sample, findings->trouble[kind]);
    }
    learn(detector, sample, troubled);
    gather_clients(detector, sample, findings, troubled[FOR_CLIENT]);
    if (!troubled[FOR_CLIENT])
        take_out_usual(sample, findings, FOR_CLIENT, WHY_SLOW_CLIENTS);
    if (!troubled[FOR_DISK] && !detector->sum.values[COL_SLOW_TIME + WHY_DISK])
        take_out_usual(sample, findings, FOR_DISK, WHY_DISK);

    if (!detector->period.until)
        return was_cut_off;
    sample->values[COL_NOTABLE] = any ? TROUBLED : NEAR_TROUBLE;
    if (!any)
        return sample->until - detector->period.until > CALM_AGAIN_MS &&
               end_trouble(detector, incident);
    sample_add(&detector->sum, sample);
    detector->troubled_ms += sample->until - sample->since;
    detector->is_incident = detector->is_incident || amounts_to_incident(detector);
    if (detector->is_incident && !was_cut_off)
        describe(detector, incident);
    return detector->is_incident || was_cut_off;
}

void incident_write(struct database *db, const void *data)
{
    const struct incident *incident = data;
    db_run(db, "INSERT OR REPLACE INTO main.incidents VALUES (?,?,?,?,?,?,?,?,?,?)", "iiiiiittii",
           incident->id, db->live_run, incident->period.since, incident->period.until,
           (int64_t)incident->ongoing, incident->slow_us, why_cause_names[incident->cause],
           incident->summary, incident->p99_us, incident->slow_requests);
}

void usual_write(struct database *db, const void *data)
{
    const struct usual *usual = data;
    db_run(db, "INSERT OR REPLACE INTO main.usual VALUES (1,?,?,?,?,?,?,?)", "iiddddd",
           usual->until, usual->seconds, usual->waits[FOR_DISK], usual->waits[FOR_HANDLER],
           usual->waits[FOR_CLIENT], usual->crawling, usual->slow_share);
}

int usual_read(struct database *db, const struct history_question *question, struct buffer *out)
{
    enum { UNTIL = 1, SECONDS, LEVELS };
    (void)question;
    sqlite3_stmt *row = db_query(db, "SELECT * FROM all_usual", "");
    if (!db_next(db, row))
        return 0;
    struct usual usual = {.until = db_time(row, UNTIL), .seconds = db_count(row, SECONDS)};
    double *const levels[] = {&usual.waits[FOR_DISK], &usual.waits[FOR_HANDLER],
                              &usual.waits[FOR_CLIENT], &usual.crawling, &usual.slow_share};
    for (size_t i = 0; i < COUNT_OF(levels); i++)
        *levels[i] = sqlite3_column_double(row, LEVELS + (int)i);
    sqlite3_reset(row);
    buffer_append(out, (struct span){(const char *)&usual, sizeof usual});
    return 0;
}
