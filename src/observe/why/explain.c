#include "observe/why/explain.h"

#include "base/bounds.h"
#include "base/format.h"
#include "files/compress/compress.h"

#include <math.h>

enum { WORTH_TELLING_PERCENT = 10, WORTH_TELLING_ALONE_MS = 200 };

#define TIME(us) words_duration(us).text
#define COUNT(count) words_count(count).text

static uint64_t time_of(const struct sample *sum, enum why_cause cause)
{
    return sum->values[COL_SLOW_TIME + cause];
}

uint64_t total_slow_time(const struct sample *sum)
{
    uint64_t total = 0;
    for (int cause = 0; cause < WHY_DOWN; cause++)
        total += time_of(sum, cause);
    return total;
}

enum why_cause main_cause(const struct sample *sum)
{
    enum why_cause most = WHY_UNKNOWN;
    for (enum why_cause cause = 0; cause < WHY_DOWN; cause++)
        if (time_of(sum, cause) > time_of(sum, most))
            most = cause;
    return most;
}

static enum waited_for wait_of(const struct sample *sum, enum why_cause cause)
{
    const uint64_t *longest = &sum->values[COL_LONGEST];
    if (cause == WHY_UNKNOWN && longest[FOR_HANDLER] > longest[FOR_LOOP] / 2)
        return FOR_HANDLER;
    return cause == WHY_DISK ? FOR_DISK : cause == WHY_SLOW_CLIENTS ? FOR_CLIENT : FOR_LOOP;
}

static uint64_t longest_of(const struct sample *sum, enum why_cause cause)
{
    return sum->values[COL_LONGEST + wait_of(sum, cause)];
}

/* A small share is told if it would have been an incident by itself. A little of the others comes
 * with any trouble on a busy machine. */
static bool is_worth_telling(const struct sample *sum, enum why_cause cause)
{
    uint64_t time = time_of(sum, cause);
    if (cause == main_cause(sum) || time > total_slow_time(sum) / 100 * WORTH_TELLING_PERCENT)
        return true;
    uint64_t in_loop = 0;
    for (int other = 0; other <= WHY_HANDSHAKES; other++)
        in_loop += time_of(sum, other);
    uint64_t wait_ms = longest_of(sum, cause) / US_PER_MS;
    switch (cause) {
    case WHY_ACCEPT_QUEUE:
        return sum->values[COL_LISTEN_DROPS] > 1;
    case WHY_DISK:
    case WHY_SLOW_CLIENTS:
        return wait_ms >= WORTH_TELLING_ALONE_MS || time >= US_PER_S;
    case WHY_UNKNOWN:
        return false;
    case WHY_CALLBACK:
    case WHY_BLOCKED:
    case WHY_STOPPED:
        return time >= WORTH_TELLING_ALONE_MS * US_PER_MS && time > in_loop / 5;
    default:
        return time >= 5 * US_PER_S && time > in_loop / 2;
    }
}

size_t rank_causes(const struct sample *sum, enum why_cause causes[WHY_COUNT])
{
    size_t count = 0;
    for (enum why_cause cause = 0; cause < WHY_DOWN; cause++) {
        if (!is_worth_telling(sum, cause))
            continue;
        size_t at = count++;
        for (; at > 0 && time_of(sum, causes[at - 1]) < time_of(sum, cause); at--)
            causes[at] = causes[at - 1];
        causes[at] = cause;
    }
    return count;
}

bool wait_is_explained(const struct sample *sum, enum waited_for kind)
{
    for (enum why_cause cause = 0; cause < WHY_DOWN; cause++)
        if (wait_of(sum, cause) == kind && is_worth_telling(sum, cause))
            return true;
    return false;
}

uint64_t requests_of_causes(const struct sample *sum)
{
    uint64_t count = 0;
    for (enum waited_for kind = 0; kind < FOR_COUNT; kind++)
        count += wait_is_explained(sum, kind) ? sum->values[COL_SLOW_REQUESTS + kind] : 0;
    return count;
}

void explain_summary(enum why_cause cause, const struct sample *sum, struct buffer *out)
{
    static const char *const openings[WHY_DOWN] = {
        [WHY_CALLBACK] = "A callback that computed held up the loop",
        [WHY_BLOCKED] = "A callback that slept in a call held up the loop",
        [WHY_STOPPED] = "The whole process was frozen",
        [WHY_THROTTLED] = "The CPU quota held the workers back",
        [WHY_DESCHEDULED] = "Other processes had the workers' CPUs",
        [WHY_OVERLOAD] = "More requests came than the workers could keep up with",
        [WHY_HANDSHAKES] = "More TLS handshakes came than the workers could keep up with",
        [WHY_ACCEPT_QUEUE] = "Connections waited in the listen queue",
        [WHY_DISK] = "Requests waited for the disk",
        [WHY_SLOW_CLIENTS] = "Clients did not take their responses",
        [WHY_UNKNOWN] = "Requests were slow for a reason that phased cannot see",
    };
    uint64_t drops = sum->values[COL_LISTEN_DROPS];
    if (cause == WHY_ACCEPT_QUEUE && drops)
        buffer_printf(out, "The kernel dropped %s connection attempts from a full listen queue.",
                      COUNT(drops));
    else
        buffer_printf(out, "%s, with waits of up to %s.", openings[cause],
                      TIME(longest_of(sum, cause)));
}

void explain_outage(const struct gap *outage, struct buffer *out)
{
    buffer_printf(out, "The server was not running for %s, after %s.",
                  TIME((uint64_t)interval_length(outage->whole) * US_PER_MS),
                  outage->after_crash ? "it crashed or was killed" : "it was stopped");
}

void explain_headline(const struct evidence *evidence, uint64_t slow_requests, struct buffer *out)
{
    const uint64_t *values = evidence->sum.values;
    uint64_t requests = values[COL_REQUESTS];
    if (!requests) {
        format_text(out, slow_requests ? "No request ended, and some were waiting."
                                       : "There were no requests.");
        return;
    }
    buffer_printf(out, "p99 was %s", TIME(sample_latency(&evidence->sum, 0.99)));
    if (evidence->before.values[COL_REQUESTS])
        buffer_printf(out, ", against %s before", TIME(sample_latency(&evidence->before, 0.99)));
    uint64_t longest = longest_of(&evidence->sum, main_cause(&evidence->sum));
    if (slow_requests && longest > 4 * sample_latency(&evidence->sum, 0.99))
        buffer_printf(out, ", but the longest wait was %s", TIME(longest));
    if (slow_requests)
        buffer_printf(out, ". %s of %s requests %s slow", COUNT(slow_requests),
                      COUNT(larger(requests, slow_requests)), slow_requests == 1 ? "was" : "were");
    else
        buffer_printf(out, ". There %s %s request%s", requests == 1 ? "was" : "were",
                      COUNT(requests), requests == 1 ? "" : "s");
    if (values[COL_STATUS_5XX])
        buffer_printf(out, ", and %s got %s", COUNT(values[COL_STATUS_5XX]),
                      values[COL_STATUS_5XX] == values[COL_STATUS_503] ? "503" : "a 5xx status");
    format_text(out, ".");
}

static unsigned percent(uint64_t part, uint64_t whole)
{
    return whole ? (unsigned)lround(100 * fmin((double)part / (double)whole, 1)) : 0;
}

/* NULL if there is none. */
static const char *top_name(const struct evidence *evidence, enum waited_for kind,
                            enum ranking_of of)
{
    const struct ranking *ranking = &evidence->details.waits[kind].rankings[of];
    const struct ranking_entry *top = NULL;
    for (size_t i = 0; i < ranking->count; i++)
        if (!top || ranking->entries[i].us > top->us)
            top = &ranking->entries[i];
    return top ? top->name : NULL;
}

static bool waited_for_compression(const struct evidence *evidence)
{
    return span_equals(span_of(top_name(evidence, FOR_DISK, OF_MOUNTS)), SPAN(COMPRESS_MOUNT));
}

static double rate_of(const struct sample *sample, int64_t ms, enum column column)
{
    return (double)sample->values[column] * MS_PER_S / (double)later(ms, 1);
}

static double rate_during(const struct evidence *evidence, enum column column)
{
    return rate_of(&evidence->sum, evidence->sum.until - evidence->sum.since, column);
}

static void compare_rates(const struct evidence *evidence, enum column column, const char *what,
                          struct buffer *out)
{
    buffer_printf(out, "%s %s a second", COUNT((uint64_t)llround(rate_during(evidence, column))),
                  what);
    if (evidence->before_ms)
        buffer_printf(
            out, ", against %s before",
            COUNT((uint64_t)llround(rate_of(&evidence->before, evidence->before_ms, column))));
}

static void explain_disk(const struct evidence *evidence, struct buffer *out)
{
    const uint64_t *values = evidence->sum.values;
    const char *mount = top_name(evidence, FOR_DISK, OF_MOUNTS);
    buffer_printf(out, "%s; the longest wait was %s.", mount ? mount : "file system calls",
                  TIME(values[COL_LONGEST + FOR_DISK]));
    unsigned queueing = percent(values[COL_SLOW_POOL], time_of(&evidence->sum, WHY_DISK));
    if (waited_for_compression(evidence))
        buffer_printf(out, " That was compression, not a disk: it used %s of CPU time.",
                      TIME(values[COL_COMPRESSION]));
    else if (queueing >= WORTH_TELLING_PERCENT)
        buffer_printf(out, " Its threads were all busy: %u%% of that time was a wait for one.",
                      queueing);
    else if (values[COL_DISK_THREADS])
        buffer_printf(out, " Up to %s of the pool's threads were in calls to it at once.",
                      COUNT(values[COL_DISK_THREADS]));
}

static void explain_callback(enum why_cause cause, const struct evidence *evidence,
                             struct buffer *out)
{
    const uint64_t *values = evidence->sum.values;
    const char *name = top_name(evidence, FOR_LOOP, OF_CALLBACKS);
    buffer_printf(out, "waiting while the callback \"%s\" %s.", name ? name : "?",
                  cause == WHY_CALLBACK ? "computed" : "slept in a call");
    if (values[COL_STALLS] == 1)
        buffer_printf(out, " The loop stalled once, for %s.", TIME(values[COL_STALLED]));
    else if (values[COL_STALLS])
        buffer_printf(out, " There were %s stalls, of %s in all.", COUNT(values[COL_STALLS]),
                      TIME(values[COL_STALLED]));
    if (cause == WHY_BLOCKED && values[COL_MAJOR_FAULTS])
        buffer_printf(out, " The process had %s major page faults.",
                      COUNT(values[COL_MAJOR_FAULTS]));
}

static void explain_load(enum why_cause cause, const struct evidence *evidence, struct buffer *out)
{
    const uint64_t *values = evidence->sum.values;
    buffer_printf(out, "waiting for a worker; the busiest was %u%% busy. There were ",
                  (unsigned)values[COL_BUSIEST]);
    if (cause == WHY_HANDSHAKES) {
        compare_rates(evidence, COL_HANDSHAKES, "TLS handshakes", out);
        buffer_printf(out, ", and they took %u%% of the workers' busy time.",
                      percent(values[COL_HANDSHAKE_WORK], sample_busy(&evidence->sum)));
    } else {
        compare_rates(evidence, COL_REQUESTS, "requests", out);
        buffer_printf(out, ", on up to %s connections.", COUNT(values[COL_CONNECTIONS]));
    }
}

static void explain_cpu(enum why_cause cause, const struct evidence *evidence, struct buffer *out)
{
    const uint64_t *values = evidence->sum.values;
    if (cause == WHY_THROTTLED) {
        buffer_printf(out, "the cgroup's CPU quota");
        if (values[COL_CPU_QUOTA])
            buffer_printf(out, " of %g CPUs", (double)values[COL_CPU_QUOTA] / 1000);
        buffer_printf(out, ", which held the process back for %s.", TIME(values[COL_THROTTLED]));
    } else {
        buffer_printf(out,
                      "waiting for a CPU: the workers were ready to run for %s, and ran for %s.",
                      TIME(values[COL_RUN_QUEUE] + values[COL_CPU]), TIME(values[COL_CPU]));
    }
    if (values[COL_COMPRESSION] > values[COL_CPU] / 10)
        buffer_printf(out, " Compression used %s of CPU time.", TIME(values[COL_COMPRESSION]));
}

static void explain_queue(const struct evidence *evidence, struct buffer *out)
{
    const uint64_t *values = evidence->sum.values;
    format_text(out, "the listen queue");
    if (values[COL_LISTEN_LIMIT])
        buffer_printf(out, ", which has room for %s connections", COUNT(values[COL_LISTEN_LIMIT]));
    if (values[COL_LISTEN_DROPS])
        buffer_printf(out,
                      ". The kernel dropped %s attempts to connect. Each costs its client a second "
                      "or more, which the request times here do not include.",
                      COUNT(values[COL_LISTEN_DROPS]));
    else
        buffer_printf(out, ". Up to %s waited there while %s were open.",
                      COUNT(values[COL_LISTEN_QUEUE]), COUNT(values[COL_CONNECTIONS]));
}

void explain_evidence(enum why_cause cause, const struct evidence *evidence, struct buffer *out)
{
    const struct sample *sum = &evidence->sum;
    if (cause == WHY_DOWN) {
        explain_outage(&evidence->outage, out);
        return;
    }
    unsigned share = percent(time_of(sum, cause), total_slow_time(sum));
    buffer_printf(out, "%s%u%% of the slow time went to ", share ? "" : "Under ",
                  share ? share : 1);
    uint64_t longest = longest_of(sum, cause);
    switch (cause) {
    case WHY_CALLBACK:
    case WHY_BLOCKED:
        explain_callback(cause, evidence, out);
        break;
    case WHY_STOPPED:
        buffer_printf(out, "a freeze: no thread of the process ran for %s.",
                      TIME(sum->values[COL_FROZEN] ? sum->values[COL_FROZEN] : longest));
        break;
    case WHY_THROTTLED:
    case WHY_DESCHEDULED:
        explain_cpu(cause, evidence, out);
        break;
    case WHY_OVERLOAD:
    case WHY_HANDSHAKES:
        explain_load(cause, evidence, out);
        break;
    case WHY_ACCEPT_QUEUE:
        explain_queue(evidence, out);
        break;
    case WHY_DISK:
        explain_disk(evidence, out);
        break;
    case WHY_SLOW_CLIENTS:
        buffer_printf(out, "waiting for clients to take their responses, for up to %s each.",
                      TIME(longest));
        break;
    default:
        buffer_printf(out, "%s, for up to %s.",
                      wait_of(sum, cause) == FOR_HANDLER
                          ? "handlers that answered late while the loop was free"
                          : "waits that neither the loop's nor the kernel's records explain",
                      TIME(longest));
    }
}

const char *explain_advice(enum why_cause cause, const struct evidence *evidence)
{
    static const char *const advice[WHY_COUNT] = {
        [WHY_CALLBACK] =
            "Split the callback's work, or move it to the pool. The stall's stack shows "
            "where the time went.",
        [WHY_BLOCKED] = "Move the blocking call to the pool. If the stack shows none, look for "
                        "swapping.",
        [WHY_STOPPED] = "Look for SIGSTOP, a debugger, a paused container, or a pause or migration "
                        "of the virtual machine.",
        [WHY_THROTTLED] = "Raise or remove the quota (CPUQuota= in systemd, --cpus in Docker, the "
                          "CPU limit in Kubernetes).",
        [WHY_DESCHEDULED] = "Find what else ran then, and lower its priority or give phased more "
                            "(CPUWeight=, Nice=, CPUAffinity=).",
        [WHY_OVERLOAD] = "Add workers and CPUs, or limit the clients that sent the most.",
        [WHY_HANDSHAKES] = "Use an ECDSA certificate, have clients keep their connections, or add "
                           "workers and CPUs.",
        [WHY_ACCEPT_QUEUE] =
            "Raise net.core.somaxconn and the socket's Backlog=. If the connections "
            "were at their limit, raise max-connections.",
        [WHY_DISK] =
            "Check that disk or its file server. If it is only slow, raise pool-threads or "
            "cache-size.",
        [WHY_SLOW_CLIENTS] =
            "Other clients were not held up. Check those clients' network, or lower "
            "send-timeout to drop them sooner.",
        [WHY_UNKNOWN] =
            "Look at the stages of the slowest requests, and at what their handlers wait "
            "for.",
        [WHY_DOWN] = "See the service's log for that time, such as with journalctl -u phased.",
    };
    if (cause == WHY_DISK && waited_for_compression(evidence))
        return "Put compressed files beside the originals, or set compress = off.";
    return advice[cause];
}

size_t explain_ruled_out(const struct evidence *evidence, const char *phrases[RULED_OUT_MAX])
{
    const struct sample *sum = &evidence->sum;
    double requests_before = rate_of(&evidence->before, evidence->before_ms, COL_REQUESTS);
    const struct {
        const char *phrase;
        enum why_cause cause;
        bool is_absent;
    } checks[] = {
        {"loop stalls", WHY_CALLBACK, !sum->values[COL_STALLS]},
        {"CPU quota", WHY_THROTTLED, !sum->values[COL_THROTTLED]},
        {"a full accept queue", WHY_ACCEPT_QUEUE, !sum->values[COL_LISTEN_DROPS]},
        {"more traffic", WHY_OVERLOAD,
         rate_during(evidence, COL_REQUESTS) < 1.5 * requests_before &&
             !is_worth_telling(sum, WHY_HANDSHAKES) && !is_worth_telling(sum, WHY_ACCEPT_QUEUE)},
        {"the disk", WHY_DISK, !time_of(sum, WHY_DISK)},
        {"slow clients", WHY_SLOW_CLIENTS, !time_of(sum, WHY_SLOW_CLIENTS)},
    };
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(checks); i++)
        if (checks[i].is_absent && !is_worth_telling(sum, checks[i].cause))
            phrases[count++] = checks[i].phrase;
    return count;
}
